"""Planes of Θ: which ones a film can show, what it holds on each, and the window worth looking at."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from meanfield.arrays import Array
from meanfield.results.result import Film

_MOST_COORDINATES = 4
_TAIL = 5e-4  # the mass that a window may leave out on each side, in any frame
_MARGIN = 0.05
_PROFILE_BINS = 64


@dataclass(frozen=True)
class Plane:
    """Coordinates `x` and `y` of θ. It shows the marginal of ν, or if `signed` that of a ν."""

    x: int
    y: int
    signed: bool = False


def planes(film: Film) -> list[Plane]:
    """Every picture worth showing, with a upright. Of many inner weights, those that move most."""
    if film.box is not None:
        inner = list(range(1, len(film.box)))
    elif film.particles is not None:
        moved = np.abs(film.particles[-1, :, 1:] - film.particles[0, :, 1:]).mean(axis=0)
        inner = sorted(1 + int(j) for j in np.argsort(-moved, kind="stable")[: _MOST_COORDINATES - 1])
    else:
        return []
    # Neurons alone are coloured by the sign of a, so their two pictures of an inner plane would be the same.
    kinds = (True,) if film.marginals is None else (True, False)
    return [Plane(j, 0) for j in inner] + [Plane(i, j, signed) for signed in kinds for i, j in combinations(inner, 2)]


def images(film: Film, plane: Plane) -> Array | None:
    """The film's images (F, y, x) of a plane, over `film.box`."""
    stack = film.signed_mass if plane.signed else film.marginals
    if stack is None or film.box is None:
        return None
    pairs = list(combinations(range(1 if plane.signed else 0, len(film.box)), 2))
    chosen = stack[:, pairs.index((min(plane.x, plane.y), max(plane.x, plane.y)))]
    return chosen.swapaxes(1, 2) if plane.x < plane.y else chosen


def centres(span: Array, count: int) -> Array:
    """The midpoints of `count` equal parts of an interval."""
    return span[0] + (np.arange(count) + 0.5) * (span[1] - span[0]) / count


def window(film: Film, j: int) -> Array:
    """The interval (2,) of coordinate j that holds nearly all the mass in every frame. A mesh's box is far larger."""
    stack = images(film, Plane(j, 0 if j else 1))
    if stack is None or film.box is None:
        assert film.particles is not None
        low, high = np.quantile(film.particles[..., j], [_TAIL, 1 - _TAIL], axis=1)
        return padded(low.min(), high.max())
    below = np.nan_to_num(stack, posinf=0).sum(axis=1, dtype=float).cumsum(axis=1)
    edges = np.linspace(film.box[j, 0], film.box[j, 1], below.shape[1] + 1)
    first = (below > _TAIL * below[:, -1:]).any(axis=0).argmax()
    last = (below >= (1 - _TAIL) * below[:, -1:]).all(axis=0).argmax()
    return padded(edges[first], edges[last + 1]).clip(*film.box[j])


def padded(low: float, high: float) -> Array:
    """An interval with a margin, and never empty."""
    margin = _MARGIN * (high - low) or max(abs(low), 1.0) / 2
    return np.array([low - margin, high + margin], dtype=float)


def signed_profile(film: Film, span: Array) -> tuple[Array, Array]:
    """With one inner weight: points w (n,) and ∫ a ν(da, w) there (F, n). Neurons are binned over `span`."""
    stack = images(film, Plane(1, 0))
    if stack is not None and film.box is not None:
        a, w = centres(film.box[0], stack.shape[1]), centres(film.box[1], stack.shape[2])
        return w, a @ stack * (a[1] - a[0])
    assert film.particles is not None
    w = centres(span, _PROFILE_BINS)
    sums = [np.histogram(theta[:, 1], len(w), tuple(span), weights=theta[:, 0])[0] for theta in film.particles]
    return w, np.array(sums) / (film.particles.shape[1] * (w[1] - w[0]))
