"""A result's passive neurons, which are moved when they are first asked for and then remembered."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from meanfield.arrays import Array
from meanfield.compute.memory import require_memory
from meanfield.compute.ranks import Ranks
from meanfield.passive.backward import Backward
from meanfield.passive.paths import FOR_PICTURES, Paths
from meanfield.passive.starts import even_draw, focused_draw

_CLOUD = (1 << 10, 1 << 18)  # neurons in a picture: the least, and the most, which has four to a pixel at 256²
_WORK = 1.5e10  # pairs of a neuron and a state, which is some fifteen seconds of one core
_REMEMBERED = 1 << 24  # numbers
_FEW = 0.2  # of the neurons: a window that holds fewer is worth two more passes
_COMPARED = 1024  # neurons that show how far the drive's error moves them


class PassiveNeurons:
    def __init__(self, paths: Paths, saved: Array) -> None:
        self.paths, self._saved = paths, saved
        self._clouds: dict[float, Array] = {}
        self._backward: dict[float, Backward] = {}

    @cached_property
    def count(self) -> int:
        """Of the neurons in a picture."""
        least, most = _CLOUD
        fitting = 1 << (_REMEMBERED // self.paths.problem.dimension).bit_length() >> 1
        return self.paths.affordable(_WORK, FOR_PICTURES, least, min(most, fitting))

    def even(self, times: Array, count: int | None = None, axes: list[int] | None = None) -> Array:
        """(T, count, axes) in single precision: neurons that cover ν_t evenly."""
        problem, count = self.paths.problem, self.count if count is None else count
        size = count * (4 * len(times) * len(axes or range(problem.dimension)) + 32 * problem.dimension)
        require_memory(size, f"Moving {count:,} neurons", "ask for fewer neurons or times", Ranks())
        moved = self.paths.positions(even_draw(problem.initial, count), times, FOR_PICTURES, axes, np.float32)
        if axes is None and "count" in vars(self) and count == self.count:
            for index in np.flatnonzero(np.isin(times, self._saved))[: self._room]:
                self._remember(times[index], moved[index].copy(order="K"))
        return moved

    def cloud(self, time: float) -> Array:
        """`even` at one time. The steps pass the other saved times anyway, so those are kept if there is room."""
        if time not in self._clouds:
            times = np.union1d(self._saved if len(self._saved) < self._room else [], [time])
            self._remember(time, self.even(times)[np.searchsorted(times, time)].copy(order="K"))
        return self._clouds[time]

    def focused(self, time: float, wanted: Array) -> tuple[Array, Array | None]:
        """Neurons and weights like the `cloud`, but with many more near those of it that are `wanted`, if that pays."""
        draw = focused_draw(self.paths.problem.initial, wanted) if wanted.mean() < _FEW else None
        if draw is None:
            return self.cloud(time), None
        return self.paths.positions(draw[0], np.array([time]), FOR_PICTURES)[0], draw[1]

    def under_rivals(self, time: float, wanted: Array) -> tuple[Array, list[Array]]:
        """A few `wanted` neurons (n, d) of the `cloud` under the run's drive, and the same ones under each rival."""
        chosen, history = np.flatnonzero(wanted)[:_COMPARED], self.paths.history
        start = even_draw(self.paths.problem.initial, int(chosen[-1]) + 1)[chosen]
        own, *others = (
            replace(self.paths, history=one).positions(start, np.array([time]), FOR_PICTURES)[0]
            for one in (history, *history.rivals)
        )
        return own, others

    def backward(self, time: float) -> Backward:
        return self._backward.setdefault(time, Backward(self.paths, time))

    @property
    def _room(self) -> int:
        return max(1, _REMEMBERED // (self.count * self.paths.problem.dimension))

    def _remember(self, time: float, cloud: Array) -> None:
        self._clouds[time] = cloud
        while len(self._clouds) > self._room:
            del self._clouds[next(iter(self._clouds))]
