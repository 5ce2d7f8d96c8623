"""What a mesh will cost, before anything is allocated."""

from dataclasses import dataclass

import numpy as np

from meanfield.arrays import Array
from meanfield.mesh.basis import BOXES, basis
from meanfield.mesh.grid import Grid
from meanfield.solvers.fem.adapt.pilot import Pilot
from meanfield.solvers.fem.operator.tables import courant_number, facets
from meanfield.solvers.fem.stepper import COUPLED_STEP
from meanfield.solvers.work import SECONDS_PER_STAGE, UNKNOWNS_PER_SECOND

_BEYOND_PILOT = 2.2  # the updated region reaches faster places than the pilot's neurons do
_NEURONS = 2048  # of the pilot's, at most
_FILM_STAGES = 400  # the film's stops and pictures cost about as much as this


@dataclass(frozen=True, eq=False)
class Cost:
    time: Array
    stages: Array  # expected by each `time`
    stage_seconds: float  # nominal

    def seconds(self, stages: float | None = None) -> float:
        return (_FILM_STAGES + (self.stages[-1] if stages is None else stages)) * self.stage_seconds

    def stages_by(self, time: float) -> float:
        return float(np.interp(time, self.time, self.stages))

    def effort(self, time: float) -> float:
        return self.stages_by(time) / max(self.stages[-1], 1e-300)


def predict(grid: Grid, pilot: Pilot, states: int, top: float) -> Cost:
    """Count the steps from how fast the pilot's neurons cross cells."""
    theta, speed = (x[:, :: -(-x.shape[1] // _NEURONS)].reshape(-1, x.shape[2]) for x in (pilot.theta, pilot.velocity))
    cell, _, interval, _ = grid.locate(theta)
    widths = np.ptp(grid.nodes[grid.cells], axis=1)[cell] / (1 if grid.cell in BOXES else 2)
    if grid.a_edges is not None:
        widths = np.column_stack([np.diff(grid.a_edges)[interval], widths])
    crossing = ((np.abs(speed) / widths).sum(axis=1) * (cell >= 0)).reshape(len(pilot.time), -1).max(axis=1)
    rate = 4 * np.maximum(_BEYOND_PILOT * crossing / courant_number(grid.degree, top), pilot.stiffness / COUPLED_STEP)
    stages = np.concatenate([[0], np.cumsum(np.diff(pilot.time) * (rate[1:] + rate[:-1]) / 2)])
    # Work that does not shrink with the intervals of a: the table of σ, and the velocity at the points.
    in_w = grid.dofs / grid.a_cells / grid.a_nodes
    work = grid.dofs * (1 if grid.cell in BOXES else 2.5) + in_w * (states / 4 + 4 * grid.nodes.shape[1] ** 2)
    return Cost(pilot.time, stages, work / UNKNOWNS_PER_SECOND + SECONDS_PER_STAGE)


def memory(cell: str, degree: int, cells: float, a_unknowns: float, states: int) -> float:
    """Bytes over all ranks: three arrays of unknowns, masses and paces, the table of σ, geometry and velocities."""
    space, rule = basis(cell, degree), facets(cell, degree)
    size, points = rule.points.shape[1], len(space.points) + len(rule.points)
    table = states * (degree + 1) ** size * (1 if cell in BOXES else 0.6)
    per_node = 3.15 * space.size + 2 + 6 / (degree + 1)
    return 8 * cells * (a_unknowns * per_node + table + points * (8 + 6 * size))
