"""The errors of a checked attempt, from its distance to its companion."""

from dataclasses import dataclass

import numpy as np

from meanfield.arrays import Array
from meanfield.model.problem import Problem
from meanfield.passive.kinks import has_kinks
from meanfield.solvers.clouds.verdict import moment_tolerance
from meanfield.solvers.fem.adapt.errors import MOST_WALL_MASS, WALL_WEIGHT
from meanfield.solvers.fem.noisy.checked import companion_degree
from meanfield.solvers.fem.noisy.trial import Trial
from meanfield.stepping.ending import Ending

RESOLVED = 0.1  # in L¹. Beyond it a higher degree need not be better, so the distance says nothing of the error.
# Errors over the distance to the companion. If a degree more leaves the share r of the error, the higher degree has
# r / (1 − r) times the distance and the lower 1 / (1 − r). So 1 and 2 hold up to r = ½; it is usually near 0.2.
_OF_THE_HIGHER, _OF_THE_LOWER = 1.0, 2.0
_WITH_KINKS = 3.0  # times as much, since the error then falls only as a low power of the degree


@dataclass(frozen=True, eq=False)
class Estimate:
    """At the saved times that were reached."""

    value: Array  # in the tolerance's measure
    moments: Array  # relative
    density: Array  # in L¹
    wall_mass: Array
    is_complete: bool
    # The largest of each over what is allowed.
    value_excess: float
    moment_excess: float
    density_excess: float

    @property
    def is_resolved(self) -> bool:
        return bool(self.density.max(initial=0) <= RESOLVED)

    @property
    def is_wall_bound(self) -> bool:
        return bool(self.wall_mass.max(initial=0) > MOST_WALL_MASS)

    @property
    def excess(self) -> float:
        worst = max(self.value_excess, self.moment_excess, self.density_excess)
        return worst if self.is_complete else np.inf

    @property
    def holds(self) -> bool:
        return self.excess <= 1 and not self.is_wall_bound


def estimate(trial: Trial, problem: Problem, scale: float) -> Estimate:
    gaps, degree, wall_mass = trial.gaps, trial.grid.degree, np.array(trial.lost)
    assert gaps is not None
    factor = _OF_THE_HIGHER if companion_degree(degree) < degree else _OF_THE_LOWER
    moments, density = factor * np.array(gaps.moments), np.minimum(factor * np.array(gaps.density), 2.0)
    factor *= _WITH_KINKS if has_kinks(problem) else 1.0
    value = (factor * np.array(gaps.output) + trial.attempt.last.step_error) / scale
    if problem.mesh.box is not None or problem.mesh.file is not None:
        # Mass at a user's wall is an error of the density, even where V hides it.
        value = np.maximum(value, WALL_WEIGHT * wall_mass)
    return Estimate(
        value,
        moments,
        density,
        wall_mass,
        trial.attempt.ending is Ending.DONE,
        value.max(initial=0) / problem.tolerance,
        moments.max(initial=0) / moment_tolerance(problem),
        density.max(initial=0) / min(problem.density_tolerance or RESOLVED, RESOLVED),
    )
