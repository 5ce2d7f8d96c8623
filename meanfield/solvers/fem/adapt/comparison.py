"""Measure an attempt against characteristics, and say how much sharper those must be for a verdict."""

from dataclasses import dataclass

import numpy as np

from meanfield.arrays import Array
from meanfield.model.problem import Problem
from meanfield.solvers.clouds.level import Level
from meanfield.solvers.fem.adapt.attempt import Attempt
from meanfield.solvers.fem.adapt.errors import Errors, Tolerances
from meanfield.stepping.ending import Ending

# Shares of the tolerance.
_FINEST = 0.15  # the least uncertainty that is sought
USUAL_UNCERTAINTY = 0.6  # what a good mesh leaves room for
_NEGLIGIBLE = 1 / 300  # no one needs an estimate below this
_SURE_MISS = 0.9  # a gap that surely passes this leaves too little for the uncertainty
_PLAIN_MISS = 2.0  # from here on the next mesh is as much finer as it may be, so there is no more to learn

_LIKELY_ERROR = 0.7  # the uncertainty is three standard errors, so this share of it is two
_OWN_SHARE = 1 / 6  # of the uncertainty, by which the gap is likely to fall as the characteristics get better
_ROUND = 0.9  # the gap changes with the uncertainty, so that is lowered by this factor at a time
_MARGIN = 0.95  # aim a little below what is needed
_CHEAP_SECONDS = 0.17  # nominal; less than starting Python takes


@dataclass(frozen=True, eq=False)
class Request:
    """The arguments of Characteristics.refine_once."""

    target: Array | float
    moments: Array | None
    budget: float
    later: float = 1.0
    is_optional: bool = False  # the verdict does not depend on it


class Comparison:
    """With one level of characteristics, at the saved times and the film's."""

    def __init__(self, problem: Problem, level: Level, tolerances: Tolerances) -> None:
        self.problem, self.level, self.tolerances = problem, level, tolerances
        saved = problem.times[: len(level.output)]
        # Where a time is both, the film's uncertainty is of that time alone, and comes first.
        self._times, first = np.unique(np.concatenate([level.film_time, saved]), return_index=True)
        self._output = np.array([*level.film_output, *level.output])[first]
        self._uncertainty = np.concatenate([level.film_uncertainty, level.uncertainty])[first]

    def errors(self, attempt: Attempt, wall_mass: Array) -> Errors:
        """`wall_mass` has an entry for every saved time."""
        log, level, count = attempt.log, self.level, len(attempt.log.output)
        times, first = np.unique([*log.film_time, *self.problem.times[:count]], return_index=True)
        # A finished run that this one continues has judged its own film, whose times were others.
        judged = (times > attempt.began) | np.isin(times, self._times)
        times, outputs = times[judged], np.array([*log.film_output, *log.output])[first[judged]]
        gap, uncertainty = self._at(times, outputs)
        since = np.searchsorted(self.problem.times, times)
        worst = [max(np.flatnonzero(since == k), key=(gap + uncertainty).__getitem__) for k in range(count)]
        inherited = np.pad(attempt.inherited_estimate, (0, count - len(attempt.inherited_estimate)))
        moments = np.reshape(log.second_moment, (count, self.problem.dimension)) / level.second_moment[:count]
        close = np.logical_and.accumulate(gap <= self.tolerances.value)
        return Errors(
            self.tolerances,
            attempt.ending or Ending.MISSED,
            np.maximum(gap[worst], inherited - uncertainty[worst]),
            uncertainty[worst],
            np.abs(moments - 1),
            level.moment_uncertainty[:count],
            wall_mass[:count],
            float(gap.max(initial=0)),
            float(times[close].max(initial=0)),
            attempt.density_error,
        )

    def has_missed(self, time: float, output: Array, moments: list[Array]) -> bool:
        """Whether an attempt had better stop, with this output now and these moments at the saved times so far."""
        if last := len(moments):
            beyond = (
                np.abs(moments[-1] / self.level.second_moment[last - 1] - 1) - self.level.moment_uncertainty[last - 1]
            )
            if not beyond.max() < _PLAIN_MISS * self.tolerances.moments:
                return True
        gap, uncertainty = self._at(np.array([time]), output[None])
        least = (gap - _LIKELY_ERROR * uncertainty)[0] / self.tolerances.value
        return bool(least > (_SURE_MISS if time in self.problem.times else _PLAIN_MISS))

    def request(self, errors: Errors, next_mesh: float, budget: float) -> Request:
        """The next round of refinement that may change the verdict, or is needed to state a miss.

        It stops short where a finer mesh, which takes `next_mesh` times the work of this level, is the cheaper way.
        """
        tolerances, count = self.tolerances, len(errors.gap)
        gap, uncertainty = errors.gap / tolerances.value, errors.uncertainty / tolerances.value
        if (gap + uncertainty <= 1).all() and errors.moment_excess <= 1:
            # An estimate far above the error says little, so it is tightened where that costs next to nothing.
            target = max(gap.max() / 2, _NEGLIGIBLE) * tolerances.value
            return Request(target, None, _CHEAP_SECONDS, is_optional=True)
        for_value = _factor(gap, uncertainty, next_mesh)
        moment_gap, moment_uncertainty = np.divide([errors.moment_gap, errors.moment_uncertainty], tolerances.moments)
        for_moments = _factor(moment_gap, moment_uncertainty, next_mesh).min(axis=1)
        later = min(1.0, float(min(for_value.min(), for_moments.min())) / _ROUND)

        def wanted(factor: Array, present: Array, tolerance: float) -> Array:
            lowered = np.maximum(factor / later * present, _NEGLIGIBLE * tolerance)
            return np.pad(lowered, (0, len(self.problem.times) - count), constant_values=np.inf)

        return Request(
            wanted(for_value, self.level.uncertainty[:count], tolerances.value),
            wanted(for_moments, errors.moment_uncertainty.max(axis=1), tolerances.moments),
            budget,
            later,
        )

    def _at(self, times: Array, outputs: Array) -> tuple[Array, Array]:
        """The gap and the uncertainty."""
        index, size = np.searchsorted(self._times, times), self.problem.equation.size
        gap = self.problem.equation.gap(outputs.reshape(-1, size), self._output[index]) / self.level.scale
        return np.nan_to_num(gap, nan=np.inf), self._uncertainty[index]


def _factor(gap: Array, uncertainty: Array, next_mesh: float) -> Array:
    """By what to multiply each uncertainty, where both are in units of their tolerance."""
    uncertainty = uncertainty.clip(1e-16, 1e16)
    if not (undecided := gap + uncertainty > 1).any():
        return 1 / uncertainty
    room = 1 - gap + _OWN_SHARE * uncertainty
    # The square of the uncertainty falls at least as 1/work.
    affordable = (USUAL_UNCERTAINTY**-2 + next_mesh / uncertainty.max() ** 2) ** -0.5
    least = _FINEST if room[undecided].min() > affordable else USUAL_UNCERTAINTY
    least = max(least, gap.max() / 2 if gap.max() > 1 else 0.0)  # a plain miss need only be stated roughly
    wanted = np.where(undecided, np.minimum(_MARGIN * room, _ROUND * uncertainty), 1.0)
    return np.maximum(wanted, least) / uncertainty
