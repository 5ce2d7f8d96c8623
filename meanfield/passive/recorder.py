"""Keep the drive while a run goes on, in little room however many steps it takes."""

from copy import copy
from dataclasses import dataclass, field

import numpy as np

from meanfield.arrays import Array
from meanfield.model.equation import Equation, Shared
from meanfield.model.problem import Problem
from meanfield.passive.history import END, MEAN, START, DriveHistory, integral_weights

_BATCH = 32  # steps that are turned into pieces at once
_OVERLAP = 3  # later steps that a batch's interpolation also sees
_NODES = np.array([0, 1, -1, -2, 2, 3])  # of a step's polynomial, counted from its start, in order of preference
_CROWDED = 0.1  # a step this much shorter than the one beside it would magnify the noise in c
# The error that merging pieces may leave in Σ_s |∫ c_s dt|, by about which a neuron of ordinary size is displaced.
_ACCURACY = 1e-5
_MOST_NUMBERS, _LEAST_ROOM = 1 << 21, 32  # the accuracy gives way to keep a history within these; the second in pieces
_CACHED_NUMBERS = 1 << 15
_CHECKED = np.array([0.25, 0.5, 0.75])  # where in each of two pieces their merger is compared with them


def recording_stops(problem: Problem) -> Array:
    """Times that a recorded run must step on. Between two renewals, two values of c would not show its curve."""
    period = problem.dynamics.target_period
    return np.empty(0) if period is None else np.arange(period / 2, problem.times[-1], period)


@dataclass
class DriveRecorder:
    """Plain state for a checkpoint, and the same on every rank. Call `add` at the start and after every step."""

    times: list[float] = field(default_factory=list)  # of the steps that are not yet in pieces
    values: list[Array] = field(default_factory=list)
    shared: Shared | None = None  # as it holds after the last of the times
    edges: Array = field(default_factory=lambda: np.zeros(1))
    pieces: Array | None = None  # (n, 3, K), as in DriveHistory
    errors: Array = field(default_factory=lambda: np.zeros(0))  # (n,): what merging has cost each piece
    accuracy: float = _ACCURACY
    merge_at: int = _LEAST_ROOM  # pieces

    @classmethod
    def continuing(cls, history: DriveHistory) -> "DriveRecorder":
        """For a run that goes on from the end of `history`. Call `add` at that time first."""
        return cls(edges=history.edges, pieces=history.curves[0], errors=np.full(len(history.edges) - 1, _ACCURACY))

    def add(self, equation: Equation, time: float, output: Array, shared: Shared) -> None:
        """Note the `output` (K,) at `time`. At a renewal, `shared` may be from before it or from after it."""
        if self.times and time <= self.times[-1]:
            return
        if self.shared is not None and time >= equation.next_renewal(self.times[-1]):
            self._note(time, equation.drive(self.shared)(output) / equation.alpha)
            self._close(len(self.times) - 1)
            self.times, self.values, shared = [], [], equation.renewed(shared, output)
        self.shared = shared
        self._note(time, equation.drive(shared)(output) / equation.alpha)
        if len(self.times) > _BATCH + _OVERLAP:
            self._close(_BATCH)

    def history(self) -> DriveHistory:
        """The drive so far. The recording can go on afterwards."""
        closed = copy(self)
        closed._close(len(self.times) - 1)
        closed._merge()
        assert closed.pieces is not None
        return DriveHistory(closed.edges, closed.pieces[None])

    def _note(self, time: float, value: Array) -> None:
        if np.isfinite(value).all() or not self.times:
            self.times, self.values = [*self.times, time], [*self.values, value]

    def _close(self, steps: int) -> None:
        """Turn the first `steps` steps into pieces."""
        times, values = np.array(self.times), np.array(self.values)
        new = np.stack([values[:steps], _step_means(times, values)[:steps], values[1 : steps + 1]], axis=1)
        self.pieces = new if self.pieces is None else np.concatenate([self.pieces, new])
        self.edges, self.errors = np.append(self.edges, times[1 : steps + 1]), np.append(self.errors, np.zeros(steps))
        self.times, self.values = self.times[steps:], self.values[steps:]
        if len(self.errors) >= self.merge_at:
            self._merge()

    def _merge(self) -> None:
        assert self.pieces is not None
        room = max(_LEAST_ROOM, _MOST_NUMBERS // (3 * self.pieces.shape[2]))
        while True:
            while self._merge_pairs(0) + self._merge_pairs(1):
                pass
            if len(self.errors) <= room:
                break
            self.accuracy *= 2
        self.merge_at = len(self.errors) + max(_BATCH, len(self.errors) // 2)

    def _merge_pairs(self, offset: int) -> int:
        """Merge the pieces offset + 2i and offset + 2i + 1 wherever the accuracy allows, and count the mergers."""
        assert self.pieces is not None
        first, widths = np.arange(offset, len(self.errors) - 1, 2), np.diff(self.edges)
        pairs = self.pieces[offset : offset + 2 * len(first)].reshape(len(first), 6, self.pieces.shape[2])
        to_merged, to_misses = _merging(widths[first], widths[first + 1])
        errors = np.maximum(self.errors[first], self.errors[first + 1]) + _largest_sums(to_misses, pairs)
        # A lazy network's neurons hardly move, so there the accuracy is relative to how far they have.
        impulse = np.cumsum(widths * np.abs(self.pieces[:, MEAN]).sum(axis=1))
        allowed = errors <= self.accuracy * np.minimum(1.0, impulse[first + 1])
        if len(gone := first[allowed] + 1):
            self.pieces, self.errors = np.delete(self.pieces, gone, axis=0), np.delete(self.errors, gone)
            self.edges, places = np.delete(self.edges, gone), gone - 1 - np.arange(len(gone))
            self.pieces[places], self.errors[places] = to_merged[allowed] @ pairs[allowed], errors[allowed]
        return len(gone)


def _step_means(times: Array, values: Array) -> Array:
    """The mean of c over each step, from the polynomial through its ends and up to two more values on each side."""
    steps, first = np.diff(times), np.arange(len(times) - 1)[:, None]
    nodes = (first + _NODES).clip(0, len(times) - 1)
    x, used = (times[nodes] - times[first]) / steps[:, None], nodes == first + _NODES
    for j in range(2, len(_NODES)):
        used[:, j] &= ~(used[:, :j] & (np.abs(x[:, :j] - x[:, j, None]) <= _CROWDED)).any(axis=1)
    # A very short step has the same mean on any curve, and far values would make its system singular.
    used &= np.abs(x) < _CROWDED**-2
    # Each used node has an equation for one power, and each other node one that gives it no weight.
    powers, both = used.cumsum(axis=1) - 1, used[:, :, None] & used[:, None]
    matrices = np.where(both, (x * used)[:, None] ** powers[:, :, None], np.eye(len(_NODES)))
    weights = np.linalg.solve(matrices, (used / (powers + 1))[..., None])[..., 0]
    return sum((weight[:, None] * values[node] for weight, node in zip(weights.T, nodes.T, strict=True)), np.zeros(1))


def _merging(left_width: Array, right_width: Array) -> tuple[Array, Array]:
    """Maps from the six rows of each pair of pieces: to one piece (m, 3, 6), and to what that changes ∫ c dt by."""
    left, right, width = np.eye(6)[:3], np.eye(6)[3:], (left_width + right_width)[:, None, None]
    share = left_width[:, None] / width[:, 0]
    mean = share * left[MEAN] + (1 - share) * right[MEAN]
    merged = np.stack(np.broadcast_arrays(left[START], mean, right[END]), axis=1)
    within, share = integral_weights(_CHECKED), share[:, None]
    in_left = share * (within @ left) - integral_weights(share[:, 0] * _CHECKED) @ merged
    in_right = share * left[MEAN] + (1 - share) * (within @ right)
    in_right -= integral_weights(share[:, 0] + (1 - share[:, 0]) * _CHECKED) @ merged
    return merged, width * np.concatenate([in_left, in_right], axis=1)


def _largest_sums(maps: Array, pairs: Array) -> Array:
    """For each of the `pairs` (m, 6, K), the largest Σ_s |row| among the rows that its map makes of it."""
    sums, step = np.zeros(maps.shape[:2]), max(1, _CACHED_NUMBERS // (6 * max(1, len(pairs))))
    for start in range(0, pairs.shape[2], step):
        sums += np.abs(maps @ pairs[..., start : start + step]).sum(axis=2)
    return sums.max(axis=1)
