"""A few states whose σ spans that of all the others, so that work need not grow with the number of states."""

import threading
from collections.abc import Callable
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from meanfield.arrays import Array
from meanfield.neurons.features import Features, Responses
from meanfield.neurons.sectors import SectorResponses

CLOUD_ACCURACY, COARSEST_ACCURACY = 1e-11, 1e-6
_WORTH_TRYING, _WORTH_TRYING_FOR_CLOUDS = 40, 600  # states
_MOST_RANK, _MOST_RANK_FOR_CLOUDS = 1024, 256
_MOST_ENTRIES = 2e7
_STATES_PER_NEURON, _DIRECTIONS, _OUTERMOST = 8, 32, 8  # for a fit; the last in each direction
_PROBES, _PROBE_SLACK = 16, 10.0  # the second in units of the accuracy
_CUTS, _ROUND_OFF = (16, 256, 4096), 1e-14  # modes are kept down to the accuracy over each cut in turn, until it is met
_PIECE = 512  # states whose σ stays in the cache
_RUNG = 1.5  # each rung costs a fit, and each is this much wider than it need be at worst


def skeleton(
    features: Features, box: Array, visited: Array, accuracy: float, most: int = _MOST_RANK
) -> tuple[Array, Array | None]:
    """`states` (R,) and `interpolation` (S, R) with σ ≈ interpolation @ σ[states] to `accuracy`, relative to σ.

    It is fitted on inner weights from the `box` (d, 2) and from `visited` (n, d), and checked on others. Where
    few states would not do, they are all kept and `interpolation` is None.
    """
    size, rng, count = len(features.inputs), np.random.default_rng(0), 128
    while size > _WORTH_TRYING and not features.has_kinks and count <= min(4 * size, most, _MOST_ENTRIES / size):
        neurons = np.hstack([_sample(box, visited, count, rng) for _ in range(2)])  # to fit on, and to check on
        # A share of the states shows the modes, and the check is on all of them.
        rows = _some_states(features.inputs, _STATES_PER_NEURON * count, rng)
        fitted, unseen = np.hsplit(features.on(rows).evaluate(neurons)[0], 2)
        if not np.isfinite(fitted).all():
            break
        modes, sizes, mixes = np.linalg.svd(fitted, full_matrices=False)
        unit, allowed = np.linalg.norm(fitted, axis=1).max(), accuracy * np.linalg.norm(unseen, axis=1).max()
        ranks = [max(1, int((sizes > max(accuracy / cut, _ROUND_OFF) * unit).sum())) for cut in _CUTS]
        if ranks[0] > size / 2 or not sizes[0]:
            break
        # Twice the neurons at best square the last mode's share. The last fit is the costliest, so skip it if hopeless.
        if 4 * count > most and sizes[-1] > np.sqrt(accuracy) / _CUTS[0] * unit:
            break
        for rank in (rank for rank in ranks if rank < 1.5 * count and rank <= size / 2):
            pivots, to_modes = _pivots(modes[:, :rank]), mixes[:rank].T / sizes[:rank]
            from_modes = np.linalg.inv(fitted[pivots] @ to_modes)
            interpolation = np.empty((size, rank))
            for piece in np.array_split(np.arange(size), -(-size // _PIECE)):
                known, other = np.hsplit(features.on(piece).evaluate(neurons)[0], 2)
                interpolation[piece] = block = known @ to_modes @ from_modes
                if not np.linalg.norm(other - block @ unseen[pivots], axis=1).max() <= allowed:
                    break
            else:
                return rows[pivots], interpolation
        count *= 2
    return np.arange(size), None


def _sample(box: Array, visited: Array, count: int, rng: np.random.Generator) -> Array:
    """Inner weights (D, 2 × `count`). The arcsine law favours the edges of the box, where σ is least smooth."""
    inside = box[:, 0] + np.ptp(box, axis=1) * rng.beta(0.5, 0.5, (count * 3 // 2, len(box)))
    return np.vstack([inside, rng.choice(visited, count // 2)])[:, 1:].T


def _some_states(inputs: Array, count: int, rng: np.random.Generator) -> Array:
    """About `count` at random, and the outermost, beyond which a skeleton would have to extrapolate."""
    if len(inputs) <= count:
        return np.arange(len(inputs))
    along = rng.standard_normal((_DIRECTIONS, inputs.shape[1])) @ inputs.T
    outermost = np.argpartition(along, _OUTERMOST, axis=1)[:, :_OUTERMOST]
    return np.union1d(rng.choice(len(inputs), count, replace=False), outermost)


def _pivots(modes: Array) -> Array:
    from scipy.linalg import qr

    return qr(modes.T, mode="r", pivoting=True)[1][: modes.shape[1]]


class _Fit(NamedTuple):
    radii: Array  # (D,): it holds for inner weights up to these sizes
    features: Features | None  # on the skeleton's states, and then on the `probes`; None stands for all states
    probes: Array
    interpolation: Array | None


# A fit depends only on its key, so sharing them among clouds and threads changes no number.
_fits: WeakKeyDictionary[Features, dict[tuple[float, ...], _Fit]] = WeakKeyDictionary()
_fitting = threading.Lock()


def responses(
    features: Features,
    weights: Array,
    exact: bool,
    accuracy: float = CLOUD_ACCURACY,
    largest: Callable[[Array], Array] = np.asarray,
) -> "Responses | SkeletalResponses":
    """The quickest way to sum over a cloud. Unless it is `exact`, σ may be off by `accuracy`.

    Where ranks share the cloud, `largest` takes the maximum over them, and `output` is then collective.
    """
    if SectorResponses.suit(features):
        return SectorResponses(features, weights)
    many = len(features.inputs) >= _WORTH_TRYING_FOR_CLOUDS and not features.has_kinks
    return (
        SkeletalResponses(features, weights, accuracy, largest) if many and not exact else Responses(features, weights)
    )


class SkeletalResponses:
    """`Responses` through a skeleton, which is fitted for the neurons' sizes, rounded up to a fixed ladder.

    Each output is also summed directly on a few other states. Where those disagree, all states are used.
    """

    table_work = 1.0

    def __init__(self, features: Features, weights: Array, accuracy: float, largest: Callable[[Array], Array]) -> None:
        self._features, self._weights, self._accuracy, self._largest = features, weights, accuracy, largest
        self._fit = _all_states(np.full(features.inputs.shape[1], -1.0))
        self._inner: Responses | None = None
        self._counted_states = len(features.inputs)
        self._too_wide = np.full(features.inputs.shape[1], np.inf)  # radii that have no skeleton, so no larger ones do

    def output(self, theta: Array) -> Array:
        fit = self._fit_for(self._largest(_sizes(theta)))
        if fit.features is None and fit.radii.all() and (fit.radii <= self._too_wide).all():
            self._too_wide = fit.radii
        self._counted_states = len((fit.features or self._features).inputs)
        sums = self._use(fit).output(theta)
        output = self.on_all_states(sums)
        allowed = _PROBE_SLACK * self._accuracy * (np.abs(sums).max() + np.abs(theta[0]) @ self._weights)
        if len(fit.probes) and np.abs(output[fit.probes] - sums[-_PROBES:]).max() > allowed:
            return self._use(_all_states(fit.radii)).output(theta)
        return output

    def velocity(self, theta: Array, c: Array, out: Array | None = None) -> Array:
        inner, c = self.direct(theta, c)
        return inner.velocity(theta, c, out)

    def tangent(self, theta: Array, direction: Array) -> Array:
        return self.on_all_states(self._covering(theta).tangent(theta, direction))

    def direct(self, theta: Array, c: Array) -> tuple[Responses, Array]:
        inner = self._covering(theta)
        if (interpolation := self._fit.interpolation) is None:
            return inner, c
        return inner, np.concatenate([interpolation.T @ c, np.zeros((_PROBES, *c.shape[1:]))])

    def on_all_states(self, sums: Array) -> Array:
        return sums if self._fit.interpolation is None else self._fit.interpolation @ sums[:-_PROBES]

    @property
    def counted_states(self) -> int:
        return self._counted_states

    def _covering(self, theta: Array) -> Responses:
        sizes = _sizes(theta)
        return self._use(self._fit if (sizes <= self._fit.radii).all() else self._fit_for(sizes))

    def _fit_for(self, sizes: Array) -> _Fit:
        if not np.isfinite(sizes).all():
            return _all_states(np.zeros_like(sizes))
        # Small weights share the rung of the largest, which costs few states and saves many fits.
        sizes = np.maximum(sizes, max(sizes.max() / _RUNG**2, 1e-300))
        radii = _RUNG ** np.ceil(np.log(sizes) / np.log(_RUNG))
        if (radii >= self._too_wide).all():
            return _all_states(radii)
        with _fitting:
            known, key = _fits.setdefault(self._features, {}), (self._accuracy, *radii)
            if key not in known:
                known[key] = self._new_fit(radii)
            return known[key]

    def _new_fit(self, radii: Array) -> _Fit:
        width = self._features.width
        if width and np.prod(np.maximum(1.0, radii / width)) > _MOST_RANK_FOR_CLOUDS:
            return _all_states(radii)  # the neurons of a fit might all miss so narrow a bump
        box = np.outer(np.append(1.0, radii), [-1, 1])
        usual = np.random.default_rng(0).normal(0, 1 / 3, (_MOST_RANK, len(box))).clip(-1, 1) * box[:, 1]
        states, interpolation = skeleton(self._features, box, usual, self._accuracy, _MOST_RANK_FOR_CLOUDS)
        if interpolation is None:
            return _all_states(radii)
        others = np.setdiff1d(np.arange(len(interpolation)), states)
        probes = others[np.linspace(0, len(others) - 1, _PROBES).astype(int)]
        return _Fit(radii, self._features.on(np.append(states, probes)), probes, interpolation)

    def _use(self, fit: _Fit) -> Responses:
        if self._inner is None or fit.features is not self._fit.features:
            self._inner = Responses(fit.features or self._features, self._weights)
        self._fit = fit
        return self._inner


def _all_states(radii: Array) -> _Fit:
    return _Fit(radii, None, np.empty(0, dtype=int), None)


def _sizes(theta: Array) -> Array:
    return np.abs(theta[1:]).max(axis=1, initial=0.0)
