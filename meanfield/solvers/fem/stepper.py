"""The density in time: the four-stage, third-order SSP Runge–Kutta method on the cells that hold mass."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numba import njit

from meanfield.arrays import Array
from meanfield.model.problem import Problem
from meanfield.results.shards import Shards
from meanfield.solvers.fem.coupling import Coupling
from meanfield.solvers.fem.kernel import Cells, stage_kernel
from meanfield.solvers.fem.space import Space
from meanfield.solvers.fem.tables import courant_number, stencil
from meanfield.solvers.march import Breakdown, next_time, step_factor
from meanfield.solvers.watcher import Record, Snapshot

BLOW_UP = 8.0  # ringing keeps the L¹ norm under about 3; an instability passes 13 on its way up
COUPLED_STEP = 1.6  # the largest dt × λ
_SURVEY_EVERY = 2  # steps, in which mass crosses well under one cell


@dataclass(frozen=True)
class Controls:
    accuracy: float  # the local error of a step in V, absolute
    negligible: float  # the mass of a cell below which its neighbours need no update
    stiffness: Callable[[float], float]  # λ(t), the fastest rate of the coupling through V
    most_updates: float = np.inf


class DensityStepper:
    """`u` holds the unknowns and `value` is V, both at `time`. All methods are collective."""

    _saved = ("time", "stages", "dt", "tries", "updates", "updated")

    def __init__(self, problem: Problem, space: Space, coupling: Coupling, controls: Controls) -> None:
        self.problem, self.space, self.coupling, self.controls = problem, space, coupling, controls
        grid, partition = space.grid, space.partition
        self.u, self._odd, self._even = space.zeros(), space.zeros(), space.zeros()
        self.active = np.zeros((partition.local, 2), dtype=np.int64)
        self._cells = Cells(partition.neighbour, partition.match, 1 / space.mass, self.active)
        self._kernel, self._stencil = stage_kernel(grid.a_nodes, space.lanes), stencil(grid.cell, grid.degree)
        self._moments = np.zeros((space.owned, space.basis.size))
        self._weights = space.chunked(space.a_weights)
        self._sizes = np.sqrt(space.mass * space.measure[: space.owned].sum(axis=1, keepdims=True))
        if len(space.basis.points) == space.basis.size:
            self._sizes = space.mass  # a nodal basis gives the L¹ norm itself; otherwise this bounds it
        self._reach = np.column_stack([space.axis.inverse_width.max(axis=1), np.abs(space.axis.a).max(axis=(1, 2))])
        self._courant = 0.97 * courant_number(grid.degree)
        self.time, self.stages, self.dt, self.tries = 0.0, 0, np.inf, 0
        self.updates, self.updated = 0.0, 0.0  # unknowns updated in all stages, and in each stage now

    def start(self) -> None:
        """Begin from ν_0, renormalised on the cells that are updated."""
        space = self.space
        space.project(self.problem.initial, self.u)
        self.active[:] = 0, space.chunks
        occupied = self._occupied()[0]
        self.active[:] = space.chunks, 0
        self._activate(occupied)
        chunk = np.arange(space.chunks)
        self.u[(chunk < self.active[:, :1]) | (chunk >= self.active[:, 1:])] = 0
        mass = space.team.sum(sum(space.point_masses(self.u, piece).sum() for piece in space.pieces()))
        self.u /= max(mass, 1e-300)
        self._resume()

    def advance(self, until: float) -> None:
        controls, start = self.controls, self.value
        self.coupling.drive(self.problem.drive(start))
        crossing = float(self.space.team.max(_crossing_rate(self.coupling.speeds, self.active, self._reach)))
        stable = 1 / max(crossing / self._courant, controls.stiffness(self.time) / COUPLED_STEP, 1e-300)
        end = next_time(self.time, until, min(stable, self.dt))
        half = (end - self.time) / 2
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
        if self.tries % _SURVEY_EVERY == 0:
            self._survey()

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
        rows = {"coefficients": self.space.by_interval(self.u), "active": self.active[: self.space.owned]}
        return Snapshot({name: np.array(getattr(self, name)) for name in self._saved}, self.space.partition.keys, rows)

    def restore(self, shared: Record, shards: Shards) -> None:
        for name in self._saved:
            setattr(self, name, shared[name].item())
        self.continue_from(self.time, shards)

    def continue_from(self, time: float, shards: Shards) -> None:
        """Begin from a frame or a checkpoint on this mesh, written by any number of ranks."""
        self.time, keys = time, self.space.partition.keys
        shards.take("coefficients", keys, out=self.space.by_interval(self.u))
        shards.take("active", keys, out=self.active[: self.space.owned])
        self._resume()

    def _resume(self) -> None:
        space = self.space
        space.partition.exchange(self.u)
        space.partition.exchange(self.active)
        self.value = self.coupling.value(np.einsum("ckinl,knl->ci", self.u[: space.owned], space.axis.moment))

    def _survey(self) -> None:
        occupied, norm = self._occupied()
        if not norm < BLOW_UP:
            raise Breakdown("blew up")
        if self.updates > self.controls.most_updates:
            raise Breakdown("over budget")
        self._activate(occupied)

    def _occupied(self) -> tuple[Array, float]:
        """Each local cell's range of intervals that hold mass, and the L¹ norm."""
        occupied = np.empty_like(self.active)
        norm = _survey_cells(self.u, self._sizes, self._weights, self.active, self.controls.negligible, occupied)
        return self.space.partition.exchange(occupied), float(self.space.team.sum(norm))

    def _activate(self, occupied: Array) -> None:
        """Extend the updated region one cell beyond the mass. It never shrinks, so outside it all arrays are zero."""
        space = self.space
        intervals = _grow(self.active, occupied, space.partition.neighbour, space.lanes, space.grid.a_cells)
        space.partition.exchange(self.active)
        self.updated = float(space.team.sum(intervals)) * space.basis.size * space.grid.a_nodes


@njit(cache=True, fastmath={"reassoc", "contract"})
def _survey_cells(u: Array, sizes: Array, weights: Array, active: Array, negligible: float, occupied: Array) -> float:
    chunks, size, nodes, lanes = u.shape[1:]
    flat, sums, norm = u.reshape(len(u), chunks, size, nodes * lanes), np.empty(nodes * lanes), 0.0
    for cell in range(len(sizes)):
        low, high = chunks * lanes, 0
        for chunk in range(active[cell, 0], active[cell, 1]):
            sums[:] = 0.0
            for i in range(size):
                row, factor = flat[cell, chunk, i], sizes[cell, i]
                for k in range(len(sums)):
                    sums[k] += factor * abs(row[k])
            for lane in range(lanes):
                mass = 0.0
                for n in range(nodes):
                    mass += sums[n * lanes + lane] * weights[chunk, n, lane]
                norm += mass
                if mass > negligible:
                    low, high = min(low, chunk * lanes + lane), chunk * lanes + lane + 1
        occupied[cell, 0], occupied[cell, 1] = low, high
    return norm


@njit(cache=True)
def _grow(active: Array, occupied: Array, neighbour: Array, lanes: int, intervals: int) -> int:
    count = 0
    for cell in range(len(neighbour)):
        low, high = occupied[cell, 0], occupied[cell, 1]
        if low < high:
            low, high = max(low - 1, 0), min(high + 1, intervals)
        for other in neighbour[cell]:
            if other >= 0:
                low, high = min(low, occupied[other, 0]), max(high, occupied[other, 1])
        if low < high:
            active[cell, 0] = min(active[cell, 0], low // lanes)
            active[cell, 1] = max(active[cell, 1], (high - 1) // lanes + 1)
        count += max(0, min(active[cell, 1] * lanes, intervals) - active[cell, 0] * lanes)
    return count


@njit(cache=True)
def _crossing_rate(speeds: Array, active: Array, reach: Array) -> float:
    """The most cells that mass can cross in unit time, anywhere in the updated region."""
    rate = 0.0
    for cell in range(len(active)):
        for chunk in range(active[cell, 0], active[cell, 1]):
            rate = max(rate, speeds[cell, 0] * reach[chunk, 0] + speeds[cell, 1] * reach[chunk, 1])
    return rate
