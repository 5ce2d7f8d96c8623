"""The L¹ error of a mesh's density, measured on passive neurons that carry the true one."""

from functools import cached_property

import numpy as np

from meanfield.arrays import Array
from meanfield.compute.ranks import Ranks
from meanfield.model.problem import Problem
from meanfield.passive.history import DriveHistory
from meanfield.passive.kinks import has_density
from meanfield.passive.paths import FOR_AVERAGES, Paths
from meanfield.passive.starts import log_density
from meanfield.results.mesh.frames import MeshFrames

_NEURONS = (256, 2048)  # the least, and the most without a density tolerance
_WORK = 3e8  # pairs of a neuron and a state: a small part of any solve
_LOOKUPS, _MOST_LOOKUPS = 1 << 16, 1 << 21  # neurons times saved times, without a density tolerance and with one
# A tolerance ε may be spent on a few neurons that the mesh misses altogether. With this over ε neurons, the
# allowance for chance is at most a fifth of it.
_NEURONS_TIMES_TOLERANCE = 200
_STANDARD_ERRORS = 2.0  # are added, so that chance seldom passes a mesh that it should not


class DensityCheck:
    """‖ρ_h − ρ‖₁ = 2 E[max(0, 1 − ρ_h/ρ)] over neurons of the drive `history`. One serves any number of meshes."""

    def __init__(self, problem: Problem, history: DriveHistory, threads: int = 1) -> None:
        self._problem, self._paths = problem, Paths(problem, history, threads)
        self._times = problem.times[problem.times <= (history.end if has_density(problem) else 0.0)]

    def errors(self, frames: MeshFrames, count: int, ranks: Ranks | None = None) -> Array:
        """At the first `count` saved times. Collective."""
        ranks = ranks or Ranks()
        mine = ranks.each(lambda: [self.error(frames, index) for index in range(count)[ranks.share(count)]])
        return np.concatenate(ranks.gather(np.array(mine)))

    def error(self, frames: MeshFrames, index: int) -> float:
        """At one saved time. It is NaN where ν_t has no density, and where the history ends earlier."""
        if index >= len(self._times):
            return np.nan
        theta, log_true = (series[index] for series in self._neurons)
        with np.errstate(divide="ignore"):
            lacks = 1 - np.exp(np.minimum(0.0, np.log(frames.density(index, theta)) - log_true))
        return float(2 * min(1.0, lacks.mean() + _STANDARD_ERRORS * lacks.std() / np.sqrt(len(lacks))))

    @cached_property
    def _neurons(self) -> tuple[Array, Array]:
        """Their positions (T, n, d), and log ρ there (T, n)."""
        problem, (least, most) = self._problem, _NEURONS
        count = max(least, min(most, _LOOKUPS // len(self._times)))
        if self._times[-1] > 0:
            count = self._paths.affordable(_WORK, FOR_AVERAGES, least, count)
        if tolerance := problem.density_tolerance:
            most = _MOST_LOOKUPS // len(self._times)
            count = max(count, min(most, int(_NEURONS_TIMES_TOLERANCE / tolerance)))
        start = problem.initial.draw(count, 0)
        theta, growth = self._paths.with_volumes(start, self._times, FOR_AVERAGES)
        return theta, log_density(problem.initial, start) - growth
