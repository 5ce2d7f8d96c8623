"""What a mesh will cost, before anything is allocated, and whether that can be afforded."""

from dataclasses import dataclass

import numpy as np

from meanfield.arrays import Array
from meanfield.mesh.basis import BOXES, basis, lagrange
from meanfield.mesh.grid import Grid, jacobians
from meanfield.solvers.fem.adapt.pilot import Pilot
from meanfield.solvers.fem.adapt.policy import Obstacle, Stop
from meanfield.solvers.fem.operator.tables import courant_number, facets
from meanfield.solvers.fem.stepper import COUPLED_STEP, StepperState
from meanfield.solvers.work import SECONDS_PER_STAGE, UNKNOWNS_PER_SECOND

_BEYOND_PILOT = 2.2  # the updated region reaches faster places than the pilot's neurons do
_NEURONS = 2048  # of the pilot's, at most
_STAGES_PER_STEP = 4
_FILM_STAGES = 400  # the film's stops and pictures cost about as much as this
_FROZEN_WORK = 0.15  # a cell that is not updated still costs this share of one that is
_SIMPLEX_STEPS, _SIMPLEX_WORK = 2.0, 2.5  # over a box's: shorter steps, and tables that are not sparse
_STATES_PER_UNKNOWN = 4  # rows of the table of σ that cost as much as updating one unknown
_ARRAYS = 3.15  # of unknowns: three, and their ghosts
_SIMPLEX_NODES = 0.6  # of σ's interpolant, over a box's


@dataclass(frozen=True, eq=False)
class Cost:
    dofs: int
    time: Array
    stages: Array  # expected by each `time`
    stage_seconds: float  # nominal, with every cell updated
    memory: float  # bytes

    def seconds(self, start: float = 0.0, end: float = np.inf) -> float:
        """To step from `start` to `end`."""
        return (_FILM_STAGES + self._stages_by(end) - self._stages_by(start)) * self.stage_seconds

    def spent(self, state: StepperState) -> float:
        """The nominal seconds that a stepper has taken."""
        updated = state.updates / max(state.stages, 1) / self.dofs
        return (_FROZEN_WORK + (1 - _FROZEN_WORK) * updated) * (_FILM_STAGES + state.stages) * self.stage_seconds

    def effort(self, time: float) -> float:
        """The share of the work that is done by `time`."""
        return self._stages_by(time) / max(self.stages[-1], 1e-300)

    def _stages_by(self, time: float) -> float:
        return float(np.interp(time, self.time, self.stages))


@dataclass(frozen=True)
class Means:
    """What is left to spend."""

    seconds: float
    memory: float
    correction: float = 1.0  # the last attempt's work over its forecast

    def refusal(self, cost: Cost, start: float = 0.0) -> Stop | None:
        if cost.memory > self.memory:
            return Stop(Obstacle.MEMORY, cost.memory)
        seconds = self.correction * cost.seconds(start)
        return Stop(Obstacle.BUDGET, seconds) if seconds > self.seconds else None


def predict(grid: Grid, pilot: Pilot, states: int, damped: bool) -> Cost:
    """Count the steps from how fast the pilot's neurons cross cells."""
    transport = _BEYOND_PILOT * _fastest_crossing(grid, pilot) / courant_number(grid.degree, damped)
    rate = _STAGES_PER_STEP * np.maximum(transport, pilot.stiffness / COUPLED_STEP)
    stages = np.concatenate([[0], np.cumsum(np.diff(pilot.time) * (rate[1:] + rate[:-1]) / 2)])
    # Work that does not shrink with the intervals of a: the table of σ, and the velocity at the points.
    in_w = grid.dofs / grid.a_cells / grid.a_nodes * (states / _STATES_PER_UNKNOWN + (2 * grid.nodes.shape[1]) ** 2)
    work = grid.dofs * (1 if grid.cell in BOXES else _SIMPLEX_WORK) + in_w
    return Cost(grid.dofs, pilot.time, stages, work / UNKNOWNS_PER_SECOND + SECONDS_PER_STAGE, memory_of(grid, states))


def memory_of(grid: Grid, states: int) -> float:
    return memory(grid.cell, grid.degree, len(grid.cells), grid.a_cells * grid.a_nodes, states)


def memory(cell: str, degree: int, cells: float, a_unknowns: float, states: int) -> float:
    """Bytes over all ranks."""
    space, sides = basis(cell, degree), facets(cell, degree)
    size, points = sides.points.shape[1], len(space.points) + len(sides.points)
    table = states * (degree + 1) ** size * (1 if cell in BOXES else _SIMPLEX_NODES)
    masses_and_paces, geometry_and_velocity = 2 + 6 / (degree + 1), points * (8 + 6 * size)
    return 8 * cells * (a_unknowns * (_ARRAYS * space.size + masses_and_paces) + table + geometry_and_velocity)


def _fastest_crossing(grid: Grid, pilot: Pilot) -> Array:
    """The most cells that a neuron crosses in unit time, at each of the pilot's times."""
    theta, speed = (x[:, :: -(-x.shape[1] // _NEURONS)].reshape(-1, x.shape[2]) for x in (pilot.theta, pilot.velocity))
    cell, _, interval, _ = grid.locate(theta)
    met, which = np.unique(cell, return_inverse=True)
    centre = lagrange(grid.cell, 1).points.mean(axis=0, keepdims=True)
    inverse = np.linalg.inv(jacobians(grid.cell, grid.nodes[grid.cells[met]], centre)[:, 0])
    crossing = np.abs(np.einsum("nij,nj->ni", inverse[which], speed[:, int(grid.is_product) :])).sum(axis=1)
    crossing *= 1 if grid.cell in BOXES else _SIMPLEX_STEPS
    if grid.a_edges is not None:
        crossing += np.abs(speed[:, 0]) / np.diff(grid.a_edges)[interval]
    return (crossing * (cell >= 0)).reshape(len(pilot.time), -1).max(axis=1)
