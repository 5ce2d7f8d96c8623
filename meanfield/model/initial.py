"""Initial laws ν_0 on Θ, with coordinates in the order a, input weights, bias.

Every law is a mixture of products of marginals, which is all that the solvers use.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr

from meanfield.arrays import Array, finite_array
from meanfield.errors import InputError

_DRAW_BLOCK = 4096  # neurons per random stream, so that a rank draws only its own


class Marginal(Protocol):
    """The law of one coordinate."""

    @property
    def mean(self) -> float: ...
    @property
    def std(self) -> float: ...
    @property
    def support(self) -> tuple[float, float]: ...
    @property
    def symmetric(self) -> bool: ...

    def pdf(self, x: Array) -> Array: ...

    def from_normal(self, z: Array) -> Array:
        """The increasing map that carries a standard normal to this law."""


@dataclass(frozen=True)
class _Normal:
    mean: float
    std: float
    support = (-np.inf, np.inf)
    symmetric = True

    def pdf(self, x: Array) -> Array:
        return np.exp(-0.5 * ((x - self.mean) / self.std) ** 2) / (self.std * np.sqrt(2 * np.pi))

    def from_normal(self, z: Array) -> Array:
        return self.mean + self.std * z


@dataclass(frozen=True)
class _Flat:
    mean: float
    std: float
    support: tuple[float, float]
    symmetric = True

    def pdf(self, x: Array) -> Array:
        low, high = self.support
        return ((low <= x) & (x <= high)) / (high - low)

    def from_normal(self, z: Array) -> Array:
        low, high = self.support
        return low + (high - low) * ndtr(z)


class _FromScipy:
    def __init__(self, law: Any, index: int) -> None:
        try:
            self.mean, self.std = float(law.mean()), float(law.std())
            self.pdf, self._law = law.pdf, law
        except (AttributeError, TypeError):
            raise InputError(
                f"Marginal {index} is {law!r}. Give a frozen continuous law, such as scipy.stats.laplace(0, 1)."
            ) from None
        if not 0 < self.std < np.inf:
            raise InputError(f"Marginal {index} has standard deviation {self.std}. Give a law with a finite variance.")
        self.support = (float(law.support()[0]), float(law.support()[1]))
        z = np.linspace(0.1, 4, 14)
        self.symmetric = np.allclose(self.from_normal(z) + self.from_normal(-z), 2 * self.mean, 0, 1e-8 * self.std)

    def from_normal(self, z: Array) -> Array:
        tail = ndtr(-np.abs(z))
        return np.where(z < 0, self._law.ppf(tail), self._law.isf(tail))


@dataclass(frozen=True)
class Component:
    weight: float
    marginals: tuple[Marginal, ...]

    def from_normal(self, z: Array) -> Array:
        """Standard normals (n, d) to neurons (n, d)."""
        return np.column_stack([law.from_normal(column) for law, column in zip(self.marginals, z.T, strict=True)])

    def pdf(self, points: Array, first: int = 0) -> Array:
        """The joint density of the coordinates from `first` on, at `points` of shape (..., d − first)."""
        return np.prod([law.pdf(points[..., j]) for j, law in enumerate(self.marginals[first:])], axis=0)


class InitialLaw:
    """ν_0. Build one with `Gaussian`, `Uniform`, `Independent` or `Mixture`."""

    def __init__(self, components: Sequence[Component]) -> None:
        self.components = tuple(components)
        self.dimension = len(self.components[0].marginals)
        self._weights = np.array([part.weight for part in self.components])
        means = np.array([[law.mean for law in part.marginals] for part in self.components])
        stds = np.array([[law.std for law in part.marginals] for part in self.components])
        self.mean: Array = self._weights @ means
        self.std: Array = np.sqrt(self._weights @ (stds**2 + (means - self.mean) ** 2))

    def pdf(self, points: Array) -> Array:
        return np.sum([part.weight * part.pdf(points) for part in self.components], axis=0)

    @property
    def can_double(self) -> bool:
        """Whether ν_0 is its own mirror image in a about the mean of a."""

        def outline(part: Component, side: float) -> Array:
            z = np.outer(np.linspace(-3, 3, 13), [side, *np.ones(self.dimension - 1)])
            quantiles = part.from_normal(z) - self.mean
            quantiles[:, 0] *= side
            return np.append(quantiles / self.std, part.weight)

        mirrored = [outline(part, -1.0) for part in self.components]
        return all(any(np.allclose(outline(part, 1.0), m, 0, 1e-8) for m in mirrored) for part in self.components)

    def draw(self, width: int, seed: int | Sequence[int], doubled: bool = False, rows: slice | None = None) -> Array:
        """The `rows` of a network of `width` independent neurons, as (n, d). Doubled, neuron 2i + 1 mirrors 2i."""
        index = np.arange(*(rows or slice(width)).indices(width))
        if not len(index):
            return np.empty((0, self.dimension))
        distinct = index // 2 if doubled else index
        blocks = range(distinct[0] // _DRAW_BLOCK, distinct[-1] // _DRAW_BLOCK + 1)
        drawn = np.concatenate([self._draw_block(np.random.default_rng([*np.ravel(seed), k])) for k in blocks])
        theta = drawn[distinct - blocks[0] * _DRAW_BLOCK]
        if doubled:
            theta[index % 2 == 1, 0] = 2 * self.mean[0] - theta[index % 2 == 1, 0]
        return theta

    def _draw_block(self, rng: np.random.Generator) -> Array:
        theta = rng.standard_normal((_DRAW_BLOCK, self.dimension))
        chosen = rng.choice(len(self.components), _DRAW_BLOCK, p=self._weights)
        for k, part in enumerate(self.components):
            theta[chosen == k] = part.from_normal(theta[chosen == k])
        return theta


class Gaussian(InitialLaw):
    """Independent Gaussians."""

    def __init__(self, mean: ArrayLike, std: ArrayLike) -> None:
        means, stds = _paired(mean, "mean", std, "std")
        if (stds <= 0).any():
            raise InputError(f"initial.std is {stds.tolist()}, so ν_0 has no density. Make every entry positive.")
        super().__init__([Component(1.0, tuple(map(_Normal, means, stds)))])


class Uniform(InitialLaw):
    """Uniform on the box from `low` to `high`."""

    def __init__(self, low: ArrayLike, high: ArrayLike) -> None:
        self.low, self.high = lows, highs = _paired(low, "low", high, "high")
        if (highs <= lows).any():
            raise InputError(
                f"initial.low is {lows.tolist()} and initial.high is {highs.tolist()}, so ν_0 has no density. "
                "Make each high greater than its low."
            )
        marginals = [_Flat((a + b) / 2, (b - a) / np.sqrt(12), (a, b)) for a, b in zip(lows, highs, strict=True)]
        super().__init__([Component(1.0, tuple(marginals))])


class Independent(InitialLaw):
    """Independent coordinates, each a frozen continuous `scipy.stats` distribution."""

    def __init__(self, marginals: Sequence[Any]) -> None:
        super().__init__([Component(1.0, tuple(_FromScipy(law, j) for j, law in enumerate(marginals)))])


class Mixture(InitialLaw):
    """A mixture of other laws. The weights are normalised, and equal by default."""

    def __init__(self, laws: Sequence[InitialLaw], weights: ArrayLike | None = None) -> None:
        shares = finite_array(np.ones(len(laws)) if weights is None else weights, "A mixture's weights")
        if not laws or shares.shape != (len(laws),) or (shares <= 0).any():
            raise InputError(f"A mixture of {len(laws)} laws has weights {shares.tolist()}. Give each a positive one.")
        if len(sizes := {law.dimension for law in laws}) > 1:
            raise InputError(f"A mixture's laws have {sorted(sizes)} coordinates. Give them all the same number.")
        self.laws, self.weights = tuple(laws), shares / shares.sum()
        pairs = zip(self.weights, laws, strict=True)
        super().__init__([Component(w * part.weight, part.marginals) for w, law in pairs for part in law.components])


def _paired(first: ArrayLike, first_name: str, second: ArrayLike, second_name: str) -> tuple[Array, Array]:
    a, b = finite_array(first, f"initial.{first_name}"), finite_array(second, f"initial.{second_name}")
    if a.ndim != 1 or a.shape != b.shape or not a.size:
        raise InputError(
            f"initial.{first_name} has {a.size} entries and initial.{second_name} has {b.size}. "
            "Give two lists with one entry each for a, the input weights and the bias."
        )
    return a, b
