"""How far an attempt is from the truth, as plain numbers."""

from dataclasses import dataclass

import numpy as np

from meanfield.arrays import Array
from meanfield.stepping.ending import Ending

# The gap in V holds what the walls do to V. The mass that meets them is an error of the density even where V hides it,
# so this share of it is a floor on the estimate, and no tolerance excuses more than the most.
WALL_WEIGHT, MOST_WALL_MASS = 0.2, 0.01


@dataclass(frozen=True)
class Tolerances:
    value: float
    moments: float  # relative
    density: float | None = None  # in L¹

    @property
    def wall_mass(self) -> float:
        return min(self.value / WALL_WEIGHT, MOST_WALL_MASS)


@dataclass(frozen=True, eq=False)
class Errors:
    """Arrays have an entry for each saved time that the attempt reached. V's errors are in the tolerance's measure.

    `gap` and `uncertainty` are those of the worst time since the saved one before, the film's times included.
    """

    tolerances: Tolerances
    ending: Ending
    gap: Array  # in V, to characteristics
    uncertainty: Array  # of their V
    moment_gap: Array
    moment_uncertainty: Array
    wall_mass: Array  # of the true solution, outside the mesh at some time so far
    largest_gap: float  # at any time, also after the last saved one that was reached
    close_until: float  # the time up to which the gap alone is within the tolerance
    density: Array | None = None  # in L¹, where it has been measured

    @property
    def estimate(self) -> Array:
        return np.maximum(self.gap + self.uncertainty, WALL_WEIGHT * self.wall_mass)

    @property
    def moment_estimate(self) -> Array:
        return self.moment_gap + self.moment_uncertainty

    @property
    def value_excess(self) -> float:
        """Each excess is the largest error over its tolerance."""
        return float(self.estimate.max(initial=0)) / self.tolerances.value

    @property
    def moment_excess(self) -> float:
        return float(self.moment_estimate.max(initial=0)) / self.tolerances.moments

    @property
    def density_excess(self) -> float:
        if self.density is None or self.tolerances.density is None:
            return 0.0
        return float(np.nan_to_num(self.density, nan=np.inf).max(initial=0)) / self.tolerances.density

    @property
    def excess(self) -> float:
        return max(self.value_excess, self.moment_excess, self.density_excess)

    @property
    def is_wall_bound(self) -> bool:
        return bool(self.wall_mass.max(initial=0) > self.tolerances.wall_mass)

    @property
    def holds(self) -> bool:
        return self.ending is Ending.DONE and self.excess <= 1 and not self.is_wall_bound

    @property
    def merit(self) -> tuple[int, int, float]:
        """The best attempt holds for longest, then gets farthest, then misses by least."""
        held = np.logical_and.accumulate(self.estimate <= self.tolerances.value)
        return int(held.sum()), len(held), -self.excess
