"""The error of an attempt, measured against characteristics."""

from dataclasses import dataclass

import numpy as np

from meanfield.arrays import Array
from meanfield.solvers.clouds.characteristics import Characteristics
from meanfield.solvers.fem.adapt.attempt import Attempt

MOMENT_TOLERANCE = 0.012
WALL_WEIGHT, MOST_WALL_MASS = 0.2, 0.01
_ROUNDS, _ROUND = 24, 0.9  # each lowers the uncertainty by this factor, since the gap changes with it
_FINEST, _USUAL = 0.15, 0.6  # in tolerances: the least that is sought, and what a good mesh needs
_CHEAP_SECONDS = 0.17


@dataclass(frozen=True, eq=False)
class Outcome:
    """An attempt with its errors at the saved times that it reached, in the tolerance's measure."""

    attempt: Attempt
    gap: Array  # to characteristics
    uncertainty: Array  # of characteristics
    wall_mass: Array  # of the true solution, outside the mesh at some time so far
    moment_gap: float  # relative, beyond the uncertainty of characteristics

    @property
    def estimate(self) -> Array:
        # The gap holds what the walls do to V. Their mass is an error of the density, even where V hides it.
        return np.maximum(self.gap + self.uncertainty, WALL_WEIGHT * self.wall_mass)

    def merit(self, tolerance: float) -> tuple[int, int, float]:
        holds = int(np.logical_and.accumulate(self.estimate <= tolerance).sum())
        return holds, len(self.gap), -max(self.estimate.max(initial=0) / tolerance, self.moment_gap / MOMENT_TOLERANCE)


def compare(done: Attempt, reference: Characteristics) -> Outcome:
    level, value = reference.level, done.series("value")
    count = min(len(value), len(level.value))
    if count == 0:
        return Outcome(done, np.empty(0), np.empty(0), np.empty(0), np.inf)
    moments = np.array([run.second_moment[:count] for run in level.tracks])
    mean, noise = moments.mean(axis=0), 2 * moments.std(axis=0, ddof=1) / np.sqrt(len(moments))
    return Outcome(
        done,
        np.abs(value[:count] - level.value[:count]).max(axis=1) / level.scale,
        level.uncertainty[:count],
        done.plan.outside[:count],
        float(((np.abs(done.series("second_moment")[:count] - mean) - noise) / mean).max()),
    )


def sharpen(reference: Characteristics, done: Attempt, next_mesh: float, budget: float) -> None:
    """Refine the characteristics for as long as that may change the verdict, or is needed to state a miss.

    They stop short where a finer mesh, which takes `next_mesh` nominal seconds, is the cheaper way.
    """
    tolerance = reference.problem.tolerance
    for _ in range(_ROUNDS):
        level, outcome = reference.level, compare(done, reference)
        gap, uncertainty = outcome.gap, outcome.uncertainty
        if not (undecided := gap + uncertainty > tolerance).any():
            # An estimate far above the error says little, so it is tightened where that costs next to nothing.
            obstacle = reference.obstacle
            reference.refine(max(gap.max() / 2, tolerance / 300), _CHEAP_SECONDS)
            reference.obstacle = obstacle
            return
        room = tolerance - gap + uncertainty / 6  # part of the gap is their own error
        wanted = np.where(undecided, np.minimum(0.95 * room, _ROUND * uncertainty), tolerance)
        # The square of the uncertainty falls at least as 1/work.
        gained = next_mesh / reference.level_work / max(uncertainty.max(), 1e-16) ** 2
        finest = ((_USUAL * tolerance) ** -2 + gained) ** -0.5
        least = (_FINEST if room[undecided].min() > finest else _USUAL) * tolerance
        least = max(least, gap.max() / 2 if gap.max() > tolerance else 0.0)
        wanted = np.maximum(wanted, least)
        later = min(1.0, float((wanted / uncertainty.clip(1e-300)).min()) / _ROUND)
        unreached = len(reference.problem.times) - len(gap)
        reference.refine(np.pad(wanted / later, (0, unreached), constant_values=np.inf), budget, later)
        if reference.level is level:
            return
