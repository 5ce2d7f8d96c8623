"""Paths of any number of passive neurons, in blocks that stay in the cache."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from meanfield.arrays import Array
from meanfield.compute.threads import side_by_side
from meanfield.model.problem import Problem
from meanfield.passive.block import Accuracy, Block, Scheme
from meanfield.passive.field import Field
from meanfield.passive.history import DriveHistory
from meanfield.passive.kinks import has_kinks

FOR_PICTURES = Accuracy(1e-4)  # leaves a small part of a pixel
FOR_AVERAGES = Accuracy(3e-6)
FOR_PATHS = Accuracy(1e-6, of_each=True)  # below the error of the drive itself
# A neuron that slides along a kink chatters by about the tolerance, and no order of scheme helps with that.
_OVER_KINKS = Accuracy(1e-4, Scheme.THIRD_ORDER)

_CACHED_NUMBERS = 1 << 20  # fits the last cache. In smaller blocks, threads mostly wait for the interpreter's lock.
_NUMBERS_FOR_A_PARAMETER = 10  # the state, the slopes and temporaries
_BLOCK_SIZES = (256, 16384)  # the first spreads Python's overhead
_WORK_OF_A_PARAMETER = 4  # in a stage, in pairs of a neuron and a state
_TRIAL = 128  # neurons that show what one costs


@dataclass(frozen=True, eq=False)
class Paths:
    """Moves neurons through the drive `history`. The results do not depend on `threads`."""

    problem: Problem
    history: DriveHistory
    threads: int = 1

    def positions(
        self, theta: Array, times: Array, accuracy: Accuracy, axes: Sequence[int] | None = None, kind: type = np.float64
    ) -> Array:
        """(T, n, axes) at increasing `times`, for neurons that are at `theta` (n, d) at time 0."""
        return self._moved(theta, 0.0, times, accuracy, range(theta.shape[1]) if axes is None else axes, kind)

    def with_volumes(
        self, theta: Array, times: Array, accuracy: Accuracy, start: float = 0.0, limit: Array | None = None
    ) -> tuple[Array, Array]:
        """Positions (T, n, d), and the logarithm (T, n) of how much the volume around each has grown since `start`.

        The density along a path falls by that factor. The `times` may lead backwards; see `Block` for `limit`.
        """
        state = np.column_stack([theta, np.zeros(len(theta))])
        moved = self._moved(state, start, times, accuracy, range(state.shape[1]), np.float64, limit)
        return moved[..., :-1], moved[..., -1]

    def affordable(self, pairs: float, accuracy: Accuracy, least: int, most: int) -> int:
        """How many neurons get through the history for the work of `pairs` of a neuron and a state: a power of two."""
        problem = self.problem
        block = Block(problem, self.history, self._usable(accuracy), problem.initial.draw(_TRIAL, 0).T)
        list(block.states(0.0, self.history.edges[-1:]))
        work = (block.field.pairs / _TRIAL + block.field.stages * _WORK_OF_A_PARAMETER * problem.dimension) or 1.0
        return int(np.clip(2 ** np.floor(np.log2(pairs / work)), least, most))

    @cached_property
    def _summed_states(self) -> int:
        """About how many a stage sums over, which are few where a skeleton spans the rest."""
        theta = self.problem.initial.draw(_TRIAL, 0).T.copy()
        field = Field(self.problem, _TRIAL, FOR_PICTURES.tolerance)
        field(theta, np.zeros(self.problem.equation.size), np.empty_like(theta))
        return field.pairs // _TRIAL

    def _usable(self, accuracy: Accuracy) -> Accuracy:
        return _OVER_KINKS if has_kinks(self.problem) else accuracy

    def _moved(
        self,
        state: Array,
        start: float,
        times: Array,
        accuracy: Accuracy,
        rows: Sequence[int],
        kind: type,
        limit: Array | None = None,
    ) -> Array:
        problem, accuracy, kept = self.problem, self._usable(accuracy), list(rows)
        fitting = _CACHED_NUMBERS // (self._summed_states + _NUMBERS_FOR_A_PARAMETER * problem.dimension)
        size = int(np.clip(1 << fitting.bit_length() >> 1, *_BLOCK_SIZES))
        out: Array = np.empty((len(times), len(kept), len(state)), kind)

        def move(first: int) -> None:
            block = Block(problem, self.history, accuracy, state[first : first + size].T, limit)
            for index, moved in enumerate(block.states(start, times)):
                out[index, :, first : first + size] = moved[kept]

        side_by_side(move, range(0, len(state) if len(times) else 0, size), self.threads)
        return out.transpose(0, 2, 1)
