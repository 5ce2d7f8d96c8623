"""The density in time: the four-stage, third-order SSP Runge–Kutta method on the cells that hold mass."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from meanfield.arrays import Array
from meanfield.compute.shards import Shards
from meanfield.model.problem import Problem
from meanfield.solvers.fem.operator.coupling import Coupling
from meanfield.solvers.fem.operator.stage import Cells, stage_kernel
from meanfield.solvers.fem.operator.tables import courant_number, stencil
from meanfield.solvers.fem.region import Region
from meanfield.solvers.fem.space import Space
from meanfield.stepping.context import Record, Snapshot
from meanfield.stepping.control import next_time
from meanfield.stepping.ending import Breakdown, Ending
from meanfield.stepping.journal import step_factor

BLOW_UP = 8.0  # ringing keeps the L¹ norm under about 3; an instability passes 13 on its way up
COUPLED_STEP = 1.6  # the largest dt × λ
_SURVEY_EVERY = 2  # steps, in which mass crosses well under one cell


@dataclass(frozen=True)
class Controls:
    accuracy: float  # the local error of a step in V, absolute
    negligible: float  # the mass of a cell below which its neighbours need no update
    stiffness: Callable[[float], float]  # λ(t), the fastest rate of the coupling through V
    slowed: float = 0.0  # the share of learning that mass too fast for the step may carry; see Region
    most_updates: float = np.inf


class DensityStepper:
    """`u` holds the unknowns and `value` is V, both at `time`. All methods are collective."""

    value: Array
    _saved = ("time", "stages", "dt", "tries", "updates", "updated", "heeded")

    def __init__(self, problem: Problem, space: Space, coupling: Coupling, controls: Controls) -> None:
        self.problem, self.space, self.coupling, self.controls = problem, space, coupling, controls
        grid, partition = space.grid, space.partition
        self.u, self._odd, self._even = space.zeros(), space.zeros(), space.zeros()
        self.region = Region(space, controls.negligible)
        even = space.integrals / space.measure[: space.owned].sum(axis=1, keepdims=True)
        # The solver's own box leaves only ringing to meet a wall. A user's may cut off mass that V needs.
        soft_walls = problem.mesh.box is None and problem.mesh.file is None
        self._cells = Cells(
            partition.neighbour, partition.match, 1 / space.mass, even, self.region.active, self.region.pace, soft_walls
        )
        self._kernel, self._stencil = (
            stage_kernel(grid.cell, grid.degree, grid.a_nodes, space.lanes),
            stencil(grid.cell, grid.degree, space.top),
        )
        self._moments = np.zeros((space.owned, space.basis.size))
        self._courant = 0.97 * courant_number(grid.degree, space.top)
        self.time, self.stages, self.dt, self.tries = 0.0, 0, np.inf, 0
        self.heeded = 1.0  # the part of the fastest crossing rate that limits the step
        self.updates, self.updated = 0.0, 0.0  # unknowns updated in all stages, and in each stage now

    def start(self) -> None:
        """Begin from ν_0, renormalised on the cells that are updated."""
        space = self.space
        space.project(self.problem.initial, self.u)
        self.region.surround(self.u)
        mass = space.ranks.sum(sum(space.point_masses(self.u, piece).sum() for piece in space.pieces()))
        self.u /= max(mass, 1e-300)
        self._resume()

    def advance(self, until: float) -> None:
        controls, start = self.controls, self.value
        self.coupling.drive(self.problem.drive(start))
        speeds = self.coupling.speeds
        if surveying := self.tries % _SURVEY_EVERY == 0:
            self._survey()
        fastest = self.region.fastest(speeds)
        if surveying:
            self.heeded = self.region.heeded(speeds, fastest, controls.slowed)
        rate = max(self.heeded * fastest / self._courant, controls.stiffness(self.time) / COUPLED_STEP, 1e-300)
        end = next_time(self.time, until, min(1 / rate, self.dt))
        half = (end - self.time) / 2
        self.region.slow_to(speeds, self._courant / (2 * half))
        with np.errstate(all="ignore"):  # a step that overflows is rejected
            value = self.stage(self._odd, self.u, half)
            value = self.stage(self._even, self._odd, half, value)
            midway = self.stage(self._odd, self._even, half, value, blend=2 / 3)
            value = self.stage(self._even, self._odd, half, midway)
            # V is linear in the density, so this is V of the difference to the embedded second-order solution.
            error = float(np.abs((start + value) / 2 - midway).max()) / controls.accuracy
        factor = step_factor(error, 3)
        self.dt = max(self.dt, 2 * half * factor) if end == until and factor > 1 else 2 * half * factor
        if error <= 1:
            self.time, self.value, self.u, self._even = end, value, self._even, self.u
        self.tries += 1

    def stage(self, out: Array, u: Array, dt: float, value: Array | None = None, blend: float = 0.0) -> Array:
        """out = blend × self.u + (1 − blend)(u + dt L u), driven by `value` or else as before. Returns V of `out`."""
        if value is not None:
            self.coupling.drive(self.problem.drive(value))
        velocity = self.coupling.velocity
        self._kernel(out, u, self.u, blend, dt, self._moments, velocity, self._cells, self.space.axis, self._stencil)
        self.space.partition.exchange(out)
        self.stages += 1
        self.updates += self.updated
        return self.coupling.value(self._moments)

    def snapshot(self) -> Snapshot:
        rows = {"coefficients": self.space.by_interval(self.u), "active": self.region.active[: self.space.owned]}
        return Snapshot({name: np.array(getattr(self, name)) for name in self._saved}, self.space.partition.keys, rows)

    def restore(self, shared: Record, shards: Shards) -> None:
        for name in self._saved:
            setattr(self, name, shared[name].item())
        self.continue_from(self.time, shards)

    def continue_from(self, time: float, shards: Shards) -> None:
        """Begin from a frame or a checkpoint on this mesh, written by any number of ranks."""
        self.time, keys = time, self.space.partition.keys
        shards.take("coefficients", keys, out=self.space.by_interval(self.u))
        shards.take("active", keys, out=self.region.active[: self.space.owned])
        self._resume()

    def _resume(self) -> None:
        space = self.space
        space.partition.exchange(self.u)
        space.partition.exchange(self.region.active)
        self.value = self.coupling.value(np.einsum("ckinl,knl->ci", self.u[: space.owned], space.axis.moment))

    def _survey(self) -> None:
        if not self.region.survey(self.u) < BLOW_UP:
            raise Breakdown(Ending.BLEW_UP)
        if self.updates > self.controls.most_updates:
            raise Breakdown(Ending.OVER_BUDGET)
        self.updated = self.region.grow()
