"""The density in time: which step to take, on the cells that hold mass."""

from dataclasses import replace

import numpy as np

from meanfield.arrays import Array
from meanfield.compute.shards import Shards
from meanfield.mesh.basis import BOXES
from meanfield.mesh.grid import Grid
from meanfield.model.equation import Shared
from meanfield.model.problem import Problem
from meanfield.solvers.fem import integrators
from meanfield.solvers.fem.balance import expected_work
from meanfield.solvers.fem.controls import Controls as Controls
from meanfield.solvers.fem.controls import StepperState as StepperState
from meanfield.solvers.fem.integrators import Iterate
from meanfield.solvers.fem.operator.coupling import Coupling
from meanfield.solvers.fem.operator.launch import Operator, Walls
from meanfield.solvers.fem.operator.stage import Blend
from meanfield.solvers.fem.operator.tables import courant_number
from meanfield.solvers.fem.region import Region
from meanfield.solvers.fem.space import LANES, Space, widest_lanes
from meanfield.solvers.fem.stabilised import Stabilised, diffusion_rate
from meanfield.stepping.context import Context
from meanfield.stepping.control import judge_step, next_time
from meanfield.stepping.ending import Breakdown, Ending

BLOW_UP = 8.0  # ringing keeps the L¹ norm under about 3; an instability passes 13 on its way up
COUPLED_STEP = 1.6  # the largest dt × λ
_COURANT_SAFETY = 0.97  # speeds change a little within a step
_SURVEY_EVERY = 2  # steps, in which mass crosses well under one cell
_FILTER_STAGES = 0.5  # the work of filtering once
_TINY = 1e-300


class DensityStepper:
    """`u` holds the unknowns and `output` is the network's, both at `time`. All methods are collective."""

    def __init__(self, problem: Problem, grid: Grid, controls: Controls, context: Context) -> None:
        self.problem, self.equation, self.controls, self.state = problem, problem.equation, controls, StepperState()
        scheme, ranks = controls.scheme, context.ranks
        # Noise reaches every cell at once.
        frozen_mass = controls.frozen_mass if scheme.frozen_cells and not self.equation.is_noisy else None
        work = expected_work(grid, problem.initial, controls.visited, frozen_mass) if ranks.size > 1 else None
        # Only where no choice of a mesh rests on the work, which must be the same on every processor.
        is_settled = problem.mesh.cells is not None or frozen_mass is None
        lanes = min(ranks.gather(widest_lanes(grid))) if is_settled else LANES
        self.space = space = Space(grid, ranks, work, lanes)
        self.coupling = Coupling(self.equation, space, controls.skeleton, context.threads)
        self.region = Region(space, frozen_mass, context.threads)
        walls = Walls.ABSORBING if controls.absorbing else Walls.SOFT if scheme.soft_walls else Walls.CLOSED
        damped = scheme.damping and grid.cell in BOXES
        self.operator = Operator(
            self.equation.motion, self.region, self.coupling.velocity, walls, damped, context.threads
        )
        self._courant = _COURANT_SAFETY * courant_number(grid.degree, damped)
        self._now, self._next, self._spare = (Iterate(space.zeros(), np.zeros(self.equation.size)) for _ in range(3))
        self._driven: tuple[Array | None, Array] = None, np.empty(0)  # the output that set the velocity, and its α c
        self.stabilised = Stabilised(problem, controls, self.operator)
        self.diffusion_rate = 0.0
        if self.equation.is_noisy:
            self.coupling.drive(np.zeros(self.equation.size))
            self.diffusion_rate = diffusion_rate(self.operator, self._next.u, self._spare.u)

    @property
    def time(self) -> float:
        return self.state.time

    @property
    def u(self) -> Array:
        return self._now.u

    @property
    def output(self) -> Array:
        return self._now.output

    @property
    def shared(self) -> Shared:
        return Shared(self.state.bias, self.state.target)

    @property
    def drive(self) -> Array:
        """α c"""
        return self.equation.drive(self.shared)(self.output)

    def start(self) -> None:
        """Begin from ν_0, renormalised on the cells that are updated."""
        space, u = self.space, self.u
        space.project(self.problem.initial, u)
        self.region.surround(u)
        if not self.controls.absorbing:
            u /= max(space.total_mass(u), _TINY)
        self._resume()
        shared = self.equation.start(self.output)
        self.state.bias, self.state.target = shared.bias, shared.target
        self._now = Iterate(u, self.output + shared.bias, shared.bias)

    def rows(self) -> tuple[Array, dict[str, Array]]:
        space = self.space
        return space.partition.keys, space.stored(self.u, self.region.active)

    def restore(self, state: StepperState, shards: Shards, name: str = "") -> None:
        """Go on from a frame or a checkpoint on this mesh, written by any number of ranks; see `Space.load`."""
        self.state = state
        self.space.load(shards, self.u, self.region.active, name)
        self._resume()

    continue_from = restore

    def advance(self, until: float) -> None:
        state, renewal = self.state, self.equation.next_renewal(self.time)
        until = min(until, renewal)
        if state.at_rest:
            state.time = until
            return
        ssp_dt = min(self._stable_step(), state.dt)
        with np.errstate(all="ignore"):  # a step that overflows is rejected
            if self.diffusion_rate and self.stabilised.is_cheaper(state, until, rate := self._decay_rate(), ssp_dt):
                iterates = self._now, self._next, self._spare
                end, error, accepted = self.stabilised.step(state, until, rate, self.stage, iterates)
            else:
                end, error, accepted = self._ssp_step(until, ssp_dt)
        state.tries += 1
        if not accepted:
            self.operator.forget()
            return
        self._now, self._next = self._next, self._now
        if self.controls.scheme.filtering:
            self._filter(end - state.time)
        state.time, state.bias, state.step_error = end, self._now.bias, max(state.step_error, error)
        if end == renewal:
            state.target = self.equation.renewed(self.shared, self.output).target
            self._driven = None, self._driven[1]

    def stage(self, out: Iterate, source: Iterate, base: Iterate, blend: Blend) -> None:
        """See `integrators.Stage`."""
        bias = source.bias + blend.dt * self.equation.bias_velocity(self._drive_by(source.output), source.bias)
        out.bias = blend.new * bias + blend.kept * base.bias
        out.output = self.coupling.output(self.operator.apply(out.u, source.u, base.u, blend)) + out.bias
        self.state.stages += 1
        self.state.updates += self.state.updated

    def _filter(self, dt: float) -> None:
        now = self._now
        now.output = self.coupling.output(self.operator.filter(now.u, dt)) + now.bias
        self.state.updates += _FILTER_STAGES * self.state.updated

    def _drive_by(self, output: Array) -> Array:
        """Set the velocity that belongs to `output`, and return α c. A rule is never asked about an overflow."""
        if output is not self._driven[0] and np.isfinite(output).all():
            self._driven = output, self.equation.drive(self.shared)(output)
            self.coupling.drive(self._driven[1])
        return self._driven[1]

    def _stable_step(self) -> float:
        """The longest SSP step that transport, decay, diffusion and the coupling through V allow."""
        state, controls, region = self.state, self.controls, self.region
        self._drive_by(self.output)
        if surveying := state.tries % _SURVEY_EVERY == 0:
            self._survey()
        fastest = region.fastest(self.coupling.speeds)
        if surveying and controls.scheme.slowing:
            state.heeded = region.heeded(self.coupling.speeds, fastest, controls.slowed)
        moving = state.heeded * fastest / self._courant + self._drive_free_rate()
        return 1 / max(moving, controls.stiffness(state.time) / COUPLED_STEP, _TINY)

    def _drive_free_rate(self) -> float:
        """In SSP steps per unit time."""
        return (
            self.operator.drive_free.crossing_rate / self._courant + self.diffusion_rate / integrators.SSP_DECAY_LIMIT
        )

    def _ssp_step(self, until: float, wanted: float) -> tuple[float, float, bool]:
        state = self.state
        end = next_time(state.time, until, wanted)
        dt = end - state.time
        if self.controls.scheme.slowing:
            self.region.slow_to(self.coupling.speeds, self._courant * max(1 / dt - self._drive_free_rate(), _TINY))
        change = integrators.ssp_step(self.stage, self._now, self._next, self._spare, dt)
        error = integrators.size_of(change, self.output, self.equation)
        accepted, state.dt = judge_step(error / self.controls.accuracy, 3, dt, state.dt, end == until)
        self.stabilised.note_ssp_step(state, dt, wanted)
        return end, error, accepted

    def _decay_rate(self) -> float:
        """A bound on how fast any mode decays: by diffusion, by the upwinding of transport, or through V."""
        crossing = self.region.last_fastest + self.operator.drive_free.crossing_rate
        upwinding = integrators.SSP_DECAY_LIMIT * crossing / self._courant
        return max(self.diffusion_rate + upwinding, 2 * self.controls.stiffness(self.time))

    def _resume(self) -> None:
        space, bias = self.space, self.state.bias
        space.partition.exchange(self.u)
        space.partition.exchange(self.region.active)
        self.operator.share_out()
        self._now = replace(self._now, output=self.coupling.output(space.moments(self.u)) + bias, bias=bias)

    def _survey(self) -> None:
        state = self.state
        if not self.region.survey(self.u) < BLOW_UP:
            raise Breakdown(Ending.BLEW_UP)
        if state.updates > self.controls.most_updates:
            raise Breakdown(Ending.OVER_BUDGET)
        before, state.updated = state.updated, self.region.grow()
        if state.updated != before:
            self.operator.share_out()
