"""A stepper with a companion of another degree, whose distance from it is the estimate of its error.

The companion differs in all that can go wrong. Besides the degree, it takes looser steps, and its walls absorb mass
where the first's hold it back, so the true solution lies between the two.
"""

from dataclasses import dataclass, field, replace

import numpy as np

from meanfield.arrays import Array
from meanfield.compute.shards import Shards
from meanfield.mesh.basis import basis
from meanfield.mesh.grid import Grid
from meanfield.model.problem import Problem
from meanfield.solvers.fem.stepper import Controls, DensityStepper, StepperState
from meanfield.stepping.context import Context

LEAST_DEGREE_TO_LOWER = 3  # a companion of degree 1 or 0 would say next to nothing, so it is raised instead
_LOOSER = 4.0  # its steps' errors over the first's; its whole error in time is then 2.5 times as large or more
_SHORTER = 0.8  # a Chebyshev step of the first is at most this share of the companion's last
_STORED_AS = "companion_"


def companion_degree(degree: int) -> int:
    return degree - 1 if degree >= LEAST_DEGREE_TO_LOWER else degree + 1


@dataclass
class CheckedState(StepperState):
    companion: StepperState = field(default_factory=StepperState)


class CheckedStepper(DensityStepper):
    """The `companion` is at the same time wherever a step lands on its `until`."""

    state: CheckedState

    def __init__(self, problem: Problem, grid: Grid, controls: Controls, context: Context) -> None:
        super().__init__(problem, grid, controls, context)
        looser = replace(
            controls,
            accuracy=_LOOSER * controls.accuracy,
            density_accuracy=_LOOSER * controls.density_accuracy,
            slowed=_LOOSER * controls.slowed,
            absorbing=True,
        )
        self.companion = DensityStepper(problem, replace(grid, degree=companion_degree(grid.degree)), looser, context)
        self.state = CheckedState(companion=self.companion.state)

    @property
    def by_degree(self) -> list[DensityStepper]:
        return sorted([self, self.companion], key=lambda stepper: stepper.space.grid.degree)

    def start(self) -> None:
        super().start()
        self.companion.start()

    def advance(self, until: float) -> None:
        companion = self.companion
        while companion.time <= self.time and companion.time < until:
            companion.advance(until)
        # Stops can cut both steps to one length, and the two would then make the same error in time.
        self.stabilised.longest = _SHORTER * companion.state.chebyshev_taken
        super().advance(until)
        while companion.time < self.time:
            companion.advance(until)

    def rows(self) -> tuple[Array, dict[str, Array]]:
        keys, rows = super().rows()
        return keys, rows | {_STORED_AS + name: array for name, array in self.companion.rows()[1].items()}

    def restore(self, state: StepperState, shards: Shards, name: str = "") -> None:
        assert isinstance(state, CheckedState)
        super().restore(state, shards, name)
        self.companion.restore(state.companion, shards, name + _STORED_AS)

    def density_gap(self) -> float:
        """The L¹ distance between the two densities."""
        low, high = self.by_degree
        grid, degree = high.space.grid, low.space.grid.degree
        in_w = _raising(grid.cell, degree, grid.degree)
        in_a = _raising("interval", degree, grid.degree) if grid.is_product else np.ones((1, 1))
        difference = high.space.zeros()
        for piece in high.space.pieces():
            theirs, own = low.space.by_interval(low.u)[piece], high.space.by_interval(high.u)[piece]
            raised = in_w @ (theirs @ in_a.T).reshape(*theirs.shape[:2], -1)
            high.space.by_interval(difference)[piece] = own - raised.reshape(own.shape)
        return high.region.norm(difference)


def _raising(cell: str, low: int, high: int) -> Array:
    """The matrix that writes polynomials of the `low` degree in the basis of the `high` one."""
    space = basis(cell, high)
    return np.linalg.lstsq(space.at_points, basis(cell, low).values(space.points))[0]
