"""Initial laws ν_0 on Θ, with coordinates in the order a, input weights, bias.

Every law is a mixture of products of marginals, which is all that the solvers use.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from meanfield.arrays import Array, finite_array
from meanfield.errors import InputError
from meanfield.model import checks
from meanfield.model.marginals import Marginal as Marginal
from meanfield.model.marginals import flat, given, normal

MAX_WIDTH = 10**12  # neurons; no memory holds more
LARGEST_WEIGHT = 1e12  # a step of ordinary size is lost in the round-off of a larger one
_SMALLEST_SPREAD = 1e-30  # its powers, in densities and moments, must not underflow
_SMALLEST_RELATIVE_SPREAD = 1e-12  # of the mean, beside which it must survive round-off
_DRAW_BLOCK = 4096  # neurons per random stream, so that a rank draws only its own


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
    """ν_0. Build one with `Gaussian`, `Uniform`, `Independent`, `Mixture` or `PyTorchDefault`."""

    bias_rate_unit = 1.0  # the k₀ that learning.output_bias_rate = 1 stands for

    def __init__(self, components: Sequence[Component]) -> None:
        self.components = tuple(components)
        self.dimension = len(self.components[0].marginals)
        self._weights = np.array([part.weight for part in self.components])
        means = np.array([[law.mean for law in part.marginals] for part in self.components])
        stds = np.array([[law.std for law in part.marginals] for part in self.components])
        _check_range(means, stds)
        self.has_density = bool(stds.all())
        self.mean: Array = self._weights @ means
        shared = np.ptp(means, axis=0) == 0
        self.mean[shared] = means[0, shared]  # exactly, so that a spread of 0 stays 0
        self.std: Array = np.sqrt(self._weights @ (stds**2 + (means - self.mean) ** 2))

    def require_density(self, user: str) -> None:
        """Refuse a spread of 0 on behalf of `user`, such as "the mesh"."""
        if not self.has_density:
            raise InputError(
                f"The initial law has a spread of 0, so it has no density, and {user} needs one. Use the method "
                "characteristics, or make every initial.std positive (and each initial.high greater than its low)."
            )

    def pdf(self, points: Array) -> Array:
        return np.sum([part.weight * part.pdf(points) for part in self.components], axis=0)

    @property
    def can_double(self) -> bool:
        """Whether ν_0 is its own mirror image in a about the mean of a."""

        def outline(part: Component, side: float) -> Array:
            z = np.outer(np.linspace(-3, 3, 13), [side, *np.ones(self.dimension - 1)])
            quantiles = part.from_normal(z) - self.mean
            quantiles[:, 0] *= side
            return np.append(quantiles / np.where(self.std > 0, self.std, 1.0), part.weight)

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
    """Independent Gaussians. A `std` of 0 starts every neuron at that `mean`."""

    def __init__(self, mean: ArrayLike, std: ArrayLike) -> None:
        means, stds = _paired(mean, "mean", std, "std")
        if (stds < 0).any():
            raise InputError(f"initial.std is {stds.tolist()}. Give no negative entry.")
        super().__init__([Component(1.0, tuple(map(normal, means, stds)))])


class Uniform(InitialLaw):
    """Uniform on the box from `low` to `high`."""

    def __init__(self, low: ArrayLike, high: ArrayLike) -> None:
        self.low, self.high = lows, highs = _paired(low, "low", high, "high")
        if (highs < lows).any():
            raise InputError(
                f"initial.low is {lows.tolist()} and initial.high is {highs.tolist()}. Put no high below its low."
            )
        super().__init__([Component(1.0, tuple(map(flat, lows, highs)))])


class PyTorchDefault(Uniform):
    """How PyTorch starts `Sequential(Linear(inputs, width), f, Linear(width, 1))`, with θ the weights as it holds them.

    Its forward pass has no factor α/N, so α is the `width`. A `Problem` sets that, and fills in `inputs` and `bias`.
    """

    def __init__(self, width: int, inputs: int = 1, bias: bool = True) -> None:
        self.width = checks.whole(width, "initial.width", 1, MAX_WIDTH)
        self.bias_rate_unit = 1 / self.width  # the clock runs α²/N = N times faster than one rate for all moves b₀
        reach = np.array([self.width, *[inputs] * (inputs + bias)]) ** -0.5
        super().__init__(-reach, reach)


class Independent(InitialLaw):
    """Independent coordinates, each a continuous `scipy.stats` distribution or a fixed number."""

    def __init__(self, marginals: Sequence[Any]) -> None:
        laws = _listed(marginals, "marginals")
        super().__init__([Component(1.0, tuple(given(law, f"Marginal {j}") for j, law in enumerate(laws)))])


class Mixture(InitialLaw):
    """A mixture of other laws. The weights are normalised, and equal by default."""

    def __init__(self, laws: Sequence[InitialLaw], weights: ArrayLike | None = None) -> None:
        laws = _listed(laws, "laws")
        for index, law in enumerate(laws):
            checks.instance(law, f"A mixture's law {index}", InitialLaw, "mf.Gaussian(mean, std)")
        stated = np.ones(len(laws)) if weights is None else weights
        shares = finite_array(stated, "A mixture's weights", largest=np.finfo(float).max / len(laws))
        if shares.shape != (len(laws),) or (shares <= 0).any():
            raise InputError(f"A mixture of {len(laws)} laws has weights {shares.tolist()}. Give each a positive one.")
        if len(sizes := {law.dimension for law in laws}) > 1:
            raise InputError(f"A mixture's laws have {sorted(sizes)} coordinates. Give them all the same number.")
        self.laws, self.weights = tuple(laws), shares / shares.sum()
        pairs = zip(self.weights, laws, strict=True)
        super().__init__([Component(w * part.weight, part.marginals) for w, law in pairs for part in law.components])


def _listed(laws: Any, name: str) -> list[Any]:
    if not np.iterable(laws) or not (listed := list(laws)):
        raise checks.refusal(laws, name, "Give a list of one law or more.")
    return listed


def _check_range(means: Array, stds: Array) -> None:
    finite_array([means, stds], "The initial law", LARGEST_WEIGHT)
    least = np.maximum(_SMALLEST_SPREAD, _SMALLEST_RELATIVE_SPREAD * np.abs(means))
    if (lost := (stds > 0) & (stds < least)).any():
        raise InputError(
            f"The initial law has a spread of {stds[lost][0]:g} about {means[lost][0]:g}, which round-off would lose. "
            f"Give at least {least[lost][0]:g}, or 0 to start every neuron at the mean."
        )


def _paired(first: ArrayLike, first_name: str, second: ArrayLike, second_name: str) -> tuple[Array, Array]:
    a = finite_array(first, f"initial.{first_name}", LARGEST_WEIGHT)
    b = finite_array(second, f"initial.{second_name}", LARGEST_WEIGHT)
    if a.ndim != 1 or a.shape != b.shape or not a.size:
        raise InputError(
            f"initial.{first_name} has {a.size} entries and initial.{second_name} has {b.size}. "
            "Give two lists with one entry each for a, the input weights and the bias."
        )
    return a, b
