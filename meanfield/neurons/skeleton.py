"""A few states whose σ spans that of all the others, so that work need not grow with the number of states."""

from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from meanfield.arrays import Array
from meanfield.neurons.activations import RELU
from meanfield.neurons.features import Features, Responses

CLOUD_ACCURACY = 1e-11
_WORTH_TRYING, _WORTH_TRYING_FOR_CLOUDS = 40, 600  # states
_MOST_RANK, _MOST_RANK_FOR_CLOUDS = 1024, 256
_MOST_ENTRIES = 2e7
_PROBES = 16


def skeleton(
    features: Features, box: Array, visited: Array, accuracy: float, most: int = _MOST_RANK
) -> tuple[Array, Array | None]:
    """`states` (R,) and `spread` (S, R) with σ ≈ spread @ σ[states] to `accuracy`, relative to σ's own size.

    It is fitted on inner weights from the `box` (d, 2) and from `visited` (n, d), and checked on others. Where
    few states would not do, they are all kept and `spread` is None.
    """
    size, rng, count = len(features.inputs), np.random.default_rng(0), 128
    while size > _WORTH_TRYING and features.kind != RELU and count <= min(4 * size, most, _MOST_ENTRIES / size):
        fitted, unseen = (_sample(features, box, visited, count, rng) for _ in range(2))
        if not np.isfinite(fitted).all():
            break
        modes, sizes, _ = np.linalg.svd(fitted, full_matrices=False)
        rank = max(1, int((sizes > accuracy / 16 * np.linalg.norm(fitted, axis=1).max()).sum()))
        if rank > size / 2:
            break
        if rank < 1.5 * count:
            states, spread = _interpolative(modes[:, :rank])
            misfit = np.linalg.norm(unseen - spread @ unseen[states], axis=1).max()
            if misfit <= accuracy * np.linalg.norm(unseen, axis=1).max():
                return states, spread
        count *= 2
    return np.arange(size), None


def _sample(features: Features, box: Array, visited: Array, count: int, rng: np.random.Generator) -> Array:
    # The arcsine law favours the edges of the box, where σ is least smooth.
    inside = box[:, 0] + np.ptp(box, axis=1) * rng.beta(0.5, 0.5, (count * 3 // 2, len(box)))
    return features.evaluate(np.vstack([inside, rng.choice(visited, count // 2)])[:, 1:].T)[0]


def _interpolative(modes: Array) -> tuple[Array, Array]:
    from scipy.linalg import qr

    states = qr(modes.T, mode="r", pivoting=True)[1][: modes.shape[1]]
    return states, modes @ np.linalg.inv(modes[states])


class _Fit(NamedTuple):
    box: Array  # (D, 2)
    features: Features | None  # on the skeleton's states, and then on the `probes`
    probes: Array
    spread: Array | None


_ALL_STATES = _Fit(np.array([[-np.inf, np.inf]]), None, np.empty(0, dtype=int), None)
_fits: WeakKeyDictionary[Features, list[_Fit]] = WeakKeyDictionary()


def responses(features: Features, weights: Array, exact: bool) -> "Responses | SkeletalResponses":
    """The quickest way to sum over a cloud. Unless it is `exact`, σ may be off by CLOUD_ACCURACY."""
    many = len(features.inputs) >= _WORTH_TRYING_FOR_CLOUDS and len(weights) and features.kind != RELU
    return SkeletalResponses(features, weights) if many and not exact else Responses(features, weights)


class SkeletalResponses:
    """`Responses` through a skeleton, which is fitted anew when the neurons leave its box.

    Each output is also summed directly on a few other states. Once those disagree, all states are used.
    """

    def __init__(self, features: Features, weights: Array) -> None:
        self._features, self._weights = features, weights
        self._fit: _Fit | None = None
        self._inner: Responses

    def output(self, theta: Array) -> Array:
        fit = self._fitted(theta)
        sums = self._inner.output(theta)
        value = self._spread(fit, sums)
        size = np.abs(sums).max() + np.abs(theta[0]) @ self._weights
        if len(fit.probes) and np.abs(value[fit.probes] - sums[-_PROBES:]).max() > 10 * CLOUD_ACCURACY * size:
            self._use(_ALL_STATES)
            return self._inner.output(theta)
        return value

    def velocity(self, theta: Array, c: Array, out: Array | None = None) -> Array:
        inner, c = self.direct(theta, c)
        return inner.velocity(theta, c, out)

    def direct(self, theta: Array, c: Array) -> tuple[Responses, Array]:
        spread = self._fitted(theta).spread
        return self._inner, c if spread is None else np.concatenate([spread.T @ c, np.zeros((_PROBES, *c.shape[1:]))])

    def on_all_states(self, sums: Array) -> Array:
        return self._spread(self._fit or _ALL_STATES, sums)

    @property
    def states(self) -> int:
        return self._inner.states if self._fit else len(self._features.inputs)

    def tangent(self, theta: Array, direction: Array) -> Array:
        fit = self._fitted(theta)
        return self._spread(fit, self._inner.tangent(theta, direction))

    @staticmethod
    def _spread(fit: _Fit, sums: Array) -> Array:
        return sums if fit.spread is None else fit.spread @ sums[:-_PROBES]

    def _fitted(self, theta: Array) -> _Fit:
        low, high = theta[1:].min(axis=1), theta[1:].max(axis=1)

        def covers(fit: _Fit) -> bool:
            return not ((low < fit.box[:, 0]) | (high > fit.box[:, 1])).any()

        if self._fit and covers(self._fit):
            return self._fit
        known = _fits.setdefault(self._features, [])
        if not any(map(covers, known)):
            known.append(self._new_fit(theta))
        return self._use(next(filter(covers, known)))

    def _new_fit(self, theta: Array) -> _Fit:
        box = np.column_stack([theta.min(axis=1), theta.max(axis=1)])
        box += 0.3 * np.ptp(box, axis=1, keepdims=True) * [-1, 1]
        states, spread = skeleton(self._features, box, theta.T, CLOUD_ACCURACY, _MOST_RANK_FOR_CLOUDS)
        if spread is None:
            return _ALL_STATES
        others = np.setdiff1d(np.arange(len(spread)), states)
        probes = others[np.linspace(0, len(others) - 1, _PROBES).astype(int)]
        return _Fit(box[1:], self._features.on(np.append(states, probes)), probes, spread)

    def _use(self, fit: _Fit) -> _Fit:
        self._fit, self._inner = fit, Responses(fit.features or self._features, self._weights)
        return fit
