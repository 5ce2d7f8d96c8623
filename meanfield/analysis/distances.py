"""The sliced Wasserstein distance W₁ between laws of neurons."""

import numpy as np

from meanfield.arrays import Array
from meanfield.errors import InputError
from meanfield.model import checks
from meanfield.model.initial import Gaussian
from meanfield.passive.starts import even_draw
from meanfield.results.result import Result
from meanfield.results.sources import Source, best_source

_EVEN_DIRECTIONS, _NEURONS = 256, 1 << 15  # for a distance between results: each leaves about a percent
_DIRECTIONS = 32
_LEVELS = (np.arange(4096) + 0.5) / 4096


class SlicedWasserstein:
    """Distances to the measure that `sample` (n, d) was drawn from, in units of its spread along each axis."""

    def __init__(self, sample: Array) -> None:
        directions = np.random.default_rng(0).standard_normal((_DIRECTIONS, sample.shape[1]))
        spread = np.where(np.ptp(sample, axis=0) > 0, sample.std(axis=0), 1.0)
        self._directions = directions / np.linalg.norm(directions, axis=1, keepdims=True) / spread
        self._quantiles = self._quantiles_of(sample)

    def __call__(self, points: Array, weights: Array | None = None) -> float:
        """W₁ on a line is the mean distance between quantile functions."""
        return float(np.abs(self._quantiles_of(points, weights) - self._quantiles).mean())

    def _quantiles_of(self, points: Array, weights: Array | None = None) -> Array:
        projected = self._directions @ points.T
        if weights is None:
            return np.sort(projected, axis=1)[:, (_LEVELS * len(points)).astype(int)]
        return np.array([np.quantile(line, _LEVELS, weights=weights, method="inverted_cdf") for line in projected])


def distance(one: Result, other: Result, t: float) -> float:
    """The sliced W₁ distance between two results at a time that both saved, in the units of the parameters.

    It is the mean, over directions, of the W₁ distance between the two laws as seen along each direction.
    """
    for name, result in (("one", one), ("other", other)):
        checks.instance(result, name, Result, "mf.solve(problem) returns")
    if one.parameters != other.parameters:
        raise InputError(
            f"One result has the parameters {', '.join(one.parameters)} and the other {', '.join(other.parameters)}. "
            "Compare results whose neurons have the same ones."
        )
    clouds, size = [_cloud(result, t) for result in (one, other)], len(one.parameters)
    directions = even_draw(Gaussian(np.zeros(size), np.ones(size)), _EVEN_DIRECTIONS)
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    return float(np.mean([_on_a_line(*((theta @ line, weights) for theta, weights in clouds)) for line in directions]))


def _cloud(result: Result, t: float) -> tuple[Array, Array]:
    """Passive neurons start at the same points in every result, so that chance cancels between two."""
    index = result.time_index(t)
    if result.can_move_neurons:
        theta = result.passive_neurons([t], min(_NEURONS, result.passive.count))[0]
    elif best_source(result, index) == Source.MESH:
        theta = result.sample(t, 4 * _NEURONS)  # random neurons, which need to be more
    else:
        return result.neurons(t)
    return theta, np.full(len(theta), 1 / len(theta))


def _on_a_line(one: tuple[Array, Array], other: tuple[Array, Array]) -> float:
    """W₁ between weighted points, which is the area between their distribution functions."""
    places = np.concatenate([one[0], other[0]])
    order = np.argsort(places)
    return float(np.abs(np.concatenate([one[1], -other[1]])[order].cumsum()[:-1]) @ np.diff(places[order]))
