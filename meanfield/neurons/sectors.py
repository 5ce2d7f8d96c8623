"""ReLU sums for two inner weights, in time that does not grow with the product of states and neurons.

Order the states by their direction in the plane. A neuron is then on for one run of them, those within a right angle of
its w, and is linear there. So every sum over states or neurons is a difference of running sums.
"""

import numpy as np

from meanfield.arrays import Array
from meanfield.compute.compiling import compiled
from meanfield.neurons.activations import RELU
from meanfield.neurons.features import Features, Responses, packed

SEARCH_STATES = 80  # finding a neuron's run costs about as much as summing over this many states
_TURN = 4.0  # in the units of `_direction`

_compiled = compiled(error_model="numpy")


class SectorResponses(Responses):
    def __init__(self, features: Features, weights: Array) -> None:
        super().__init__(features, weights, whole=False)
        self._order, self._directions = _in_order(features)
        self.table_work = len(features.inputs) / SEARCH_STATES
        self._last: tuple[Array | None, Array] = None, np.empty(0)

    @staticmethod
    def suit(features: Features) -> bool:
        states, size = features.inputs.shape
        return features.kind == RELU and size == 2 and states > SEARCH_STATES

    def output(self, theta: Array) -> Array:
        return self._summed(theta, self.weights * theta[0] * theta[1:])

    def tangent(self, theta: Array, direction: Array) -> Array:
        return self._summed(theta, self.weights * (direction[0] * theta[1:] + theta[0] * direction[1:]))

    def velocity(self, theta: Array, c: Array, out: Array | None = None) -> Array:
        out = np.empty(theta.shape) if out is None else out
        _write_velocities(self._order, self.features.inputs, self._runs(theta), packed(theta), packed(c), out)
        return out

    @property
    def counted_states(self) -> int:
        return SEARCH_STATES

    def _summed(self, theta: Array, slopes: Array) -> Array:
        return _sum_over_runs(self._order, self.features.inputs, self._runs(theta), packed(slopes))

    def _runs(self, theta: Array) -> Array:
        if theta is not self._last[0]:
            self._last = theta, _find_runs(self._directions, packed(theta[1:]))
        return self._last[1]


def _in_order(features: Features) -> tuple[Array, Array]:
    """The states by their direction, and those directions. Both go round twice, so that no run wraps."""
    directions = _directions(features.inputs)
    order = np.argsort(directions, kind="stable")
    return np.tile(order, 2), np.concatenate([directions[order], directions[order] + _TURN])


@compiled(error_model="numpy", inline="always")
def _direction(x: float, y: float) -> float:
    """It rises with the angle of (x, y), by 1 for each right angle, and needs no arc tangent."""
    sine = y / (abs(x) + abs(y)) if x or y else 0.0
    return 2 - sine if x < 0 else _TURN + sine if y < 0 else sine


@_compiled
def _directions(inputs: Array) -> Array:
    return np.array([_direction(x, y) for x, y in inputs])


@_compiled
def _find_runs(directions: Array, w: Array) -> Array:
    """(2, n): each neuron is on from the first place in the order up to, but not at, the second."""
    count = w.shape[1]
    runs, edges, span = np.zeros((2, count), np.intp), np.empty((2, count)), len(directions) + 1
    for i in range(count):
        edges[0, i] = edge = _direction(w[1, i], -w[0, i])
        edges[1, i] = edge + _TURN / 2 if w[0, i] or w[1, i] else edge
    # Bisection for all neurons at once, which has no branch to mispredict.
    while span > 1:
        half, span = span // 2, span - span // 2
        for i in range(count):
            runs[0, i] += half * (directions[np.uintp(runs[0, i] + half - 1)] <= edges[0, i])
            runs[1, i] += half * (directions[np.uintp(runs[1, i] + half - 1)] < edges[1, i])
    runs[1] = np.maximum(runs[0], runs[1])
    return runs


@_compiled
def _sum_over_runs(order: Array, inputs: Array, runs: Array, slopes: Array) -> Array:
    """For each state s, s · the sum of the `slopes` (2, n) of the neurons that are on there."""
    changes, out = np.zeros((len(order) + 1, 2)), np.zeros(len(inputs))
    for i in range(runs.shape[1]):
        first, stop = runs[0, i], runs[1, i]
        for d in range(2):
            slope = slopes[d, i] * (first < stop)  # a dead neuron leaves no round-off, and an overflow still shows
            changes[first, d] += slope
            changes[stop, d] -= slope
    x = y = 0.0
    for place, state in enumerate(order):
        x, y = x + changes[place, 0], y + changes[place, 1]
        out[state] += x * inputs[state, 0] + y * inputs[state, 1]
    return out


@_compiled
def _write_velocities(order: Array, inputs: Array, runs: Array, theta: Array, c: Array, out: Array) -> None:
    pulls = np.zeros((len(order) + 1, 2))  # Σ c_s s up to each place
    for place, state in enumerate(order):
        for d in range(2):
            pulls[place + 1, d] = pulls[place, d] + c[state] * inputs[state, d]
    for i in range(runs.shape[1]):
        x, y = pulls[runs[1, i], 0] - pulls[runs[0, i], 0], pulls[runs[1, i], 1] - pulls[runs[0, i], 1]
        out[0, i], out[1, i], out[2, i] = x * theta[1, i] + y * theta[2, i], theta[0, i] * x, theta[0, i] * y
