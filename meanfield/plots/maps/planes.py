"""Planes of Θ, and images on them."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from meanfield.arrays import Array
from meanfield.results.result import Film


@dataclass(frozen=True)
class Plane:
    """Coordinates `x` and `y` of θ. It shows the marginal of ν, or if `signed` that of a ν."""

    x: int
    y: int
    signed: bool = False

    @property
    def pair(self) -> list[int]:
        return [self.x, self.y]


@dataclass(frozen=True, eq=False)
class Image:
    """Averages over equal pixels, (y, x) or (F, y, x). `box` (2, 2) has the ends of x, then of y."""

    values: Array
    box: Array

    def centres(self, side: int) -> Array:
        return centres(self.box[side], self.values.shape[-1 - side])

    def frames(self, chosen: Array | int) -> "Image":
        return Image(self.values[chosen], self.box)


def filmed_images(film: Film, plane: Plane) -> Image:
    """The mesh's own, over all of its box."""
    stack = film.signed_mass if plane.signed else film.marginals
    assert stack is not None and film.box is not None
    pairs = list(combinations(range(1 if plane.signed else 0, len(film.box)), 2))
    chosen = np.nan_to_num(stack[:, pairs.index((min(plane.pair), max(plane.pair)))], posinf=0, neginf=0)
    return Image(chosen.swapaxes(1, 2) if plane.x < plane.y else chosen, film.box[plane.pair])


def centres(span: Array, count: int) -> Array:
    """The midpoints of `count` equal parts of an interval."""
    return span[0] + (np.arange(count) + 0.5) * (span[1] - span[0]) / count
