"""The density in time: which step to take, on the cells that hold mass."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from meanfield.arrays import Array
from meanfield.compute.shards import Shards
from meanfield.mesh.basis import BOXES
from meanfield.mesh.grid import Grid
from meanfield.model.equation import Shared
from meanfield.model.problem import Problem, Scheme
from meanfield.solvers.fem import integrators
from meanfield.solvers.fem.balance import expected_work
from meanfield.solvers.fem.integrators import Iterate
from meanfield.solvers.fem.operator.coupling import Coupling
from meanfield.solvers.fem.operator.launch import Operator, Walls
from meanfield.solvers.fem.operator.stage import Blend
from meanfield.solvers.fem.operator.tables import courant_number
from meanfield.solvers.fem.region import Region
from meanfield.solvers.fem.space import Space
from meanfield.stepping.context import Context
from meanfield.stepping.control import judge_step, next_time
from meanfield.stepping.ending import Breakdown, Ending

BLOW_UP = 8.0  # ringing keeps the L¹ norm under about 3; an instability passes 13 on its way up
COUPLED_STEP = 1.6  # the largest dt × λ
_COURANT_SAFETY = 0.97  # speeds change a little within a step
_SURVEY_EVERY = 2  # steps, in which mass crosses well under one cell
_POWER_ITERATIONS, _POWER_MARGIN = 20, 1.12  # they find the fastest rate of diffusion to within a tenth, from below
_CHEBYSHEV_SHARE = 0.25  # of the accuracy: its estimate is of its own error, and not of a lower order's as in SSP
_CHEBYSHEV_RETRY = 1.03  # its step grows by this in each SSP step, so that it is tried again once the flow has slowed
_TINY = 1e-300


@dataclass(frozen=True, eq=False)
class Controls:
    """Each amount counts only if the `scheme` has its device."""

    scheme: Scheme
    accuracy: float  # the local error of a step in the output, absolute
    stiffness: Callable[[float], float] = lambda _: 0.0  # λ(t), the fastest rate of the coupling through V
    frozen_mass: float = 0.0  # the mass of a cell below which its neighbours need no update
    slowed: float = 0.0  # the share of learning that mass too fast for the step may carry; see Region
    most_updates: float = np.inf
    skeleton: tuple[Array, Array | None] | None = None  # the inputs on which σ is tabulated, if not all; see Coupling
    visited: Array | None = None  # (..., d): where mass is expected, by which ranks get equal work
    density_accuracy: float = 1e-4  # the local error of a Chebyshev step in L¹
    absorbing: bool = False  # mass that meets a wall, or starts beyond one, is lost


@dataclass
class StepperState:
    time: float = 0.0
    stages: int = 0
    dt: float = np.inf  # the longest SSP step that its error allows
    tries: int = 0
    updates: float = 0.0  # unknowns updated in all stages
    updated: float = 0.0  # and in each stage now
    heeded: float = 1.0  # the part of the fastest crossing rate that limits the step
    bias: float = 0.0
    target: Array | None = None
    chebyshev_dt: float = 0.0  # as `dt`; 0 before the first step
    step_error: float = 0.0  # the largest that a step has made in the output, by its own estimate


class DensityStepper:
    """`u` holds the unknowns and `output` is the network's, both at `time`. All methods are collective."""

    def __init__(self, problem: Problem, grid: Grid, controls: Controls, context: Context) -> None:
        self.problem, self.equation, self.controls, self.state = problem, problem.equation, controls, StepperState()
        scheme, ranks = controls.scheme, context.ranks
        frozen_mass = controls.frozen_mass if scheme.frozen_cells else None
        work = expected_work(grid, problem.initial, controls.visited, frozen_mass) if ranks.size > 1 else None
        self.space = space = Space(grid, ranks, work)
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
        self.diffusion_rate = self._measure_diffusion() if self.equation.is_noisy else 0.0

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
        shared = self.equation.start(self.output - self.state.bias)
        self.state.bias, self.state.target = shared.bias, shared.target
        self._now = Iterate(u, self.output - self._now.bias + shared.bias, shared.bias)

    def rows(self) -> tuple[Array, dict[str, Array]]:
        space = self.space
        return space.partition.keys, space.stored(self.u, self.region.active)

    def restore(self, state: StepperState, shards: Shards) -> None:
        """Go on from a frame or a checkpoint on this mesh, written by any number of ranks."""
        self.state = state
        self.space.load(shards, self.u, self.region.active)
        self._resume()

    continue_from = restore

    def advance(self, until: float) -> None:
        state, renewal = self.state, self.equation.next_renewal(self.time)
        until = min(until, renewal)
        ssp_dt = min(self._stable_step(), state.dt)
        with np.errstate(all="ignore"):  # a step that overflows is rejected
            if self._prefers_chebyshev(min(ssp_dt, until - state.time), until):
                end, error, accepted = self._chebyshev_step(until)
            else:
                end, error, accepted = self._ssp_step(until, ssp_dt)
        state.tries += 1
        if not accepted:
            self.operator.forget()
            return
        self._now, self._next = self._next, self._now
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
        error = self._size_of(integrators.ssp_step(self.stage, self._now, self._next, self._spare, dt))
        accepted, state.dt = judge_step(error / self.controls.accuracy, 3, dt, state.dt, end == until)
        state.chebyshev_dt = _CHEBYSHEV_RETRY * max(state.chebyshev_dt, dt)
        return end, error, accepted

    def _prefers_chebyshev(self, ssp_dt: float, until: float) -> bool:
        """Whether it would take fewer stages per unit time. Only diffusion makes it stable for long steps."""
        if not (self.diffusion_rate and self.state.chebyshev_dt):
            return False
        dt = min(self.state.chebyshev_dt, until - self.time)
        stages = integrators.chebyshev_stages(dt * self._decay_rate()) + integrators.ESTIMATING_STAGES
        return stages * ssp_dt < integrators.SSP_STAGES * dt

    def _chebyshev_step(self, until: float) -> tuple[float, float, bool]:
        """Its error in the density is watched too, since that alone shows where transport makes it unstable."""
        state, controls, rate = self.state, self.controls, self._decay_rate()
        longest = integrators.chebyshev_limit(integrators.MOST_CHEBYSHEV_STAGES) / rate
        end = next_time(state.time, until, min(state.chebyshev_dt, longest))
        dt = end - state.time
        self.region.pace[:] = 1.0
        stages = integrators.chebyshev_stages(dt * rate)
        integrators.chebyshev_step(self.stage, self._now, self._next, self._spare, dt, stages)
        error = self._size_of(self._spare.output)
        shares = (
            error / (_CHEBYSHEV_SHARE * controls.accuracy),
            self.region.norm(self._spare.u) / controls.density_accuracy,
        )
        accepted, state.chebyshev_dt = judge_step(float(np.max(shares)), 3, dt, state.chebyshev_dt, end == until)
        return end, error, accepted

    def _decay_rate(self) -> float:
        """A bound on how fast any mode decays: by diffusion, by the upwinding of transport, or through V."""
        crossing = self.region.last_fastest + self.operator.drive_free.crossing_rate
        upwinding = integrators.SSP_DECAY_LIMIT * crossing / self._courant
        return max(self.diffusion_rate + upwinding, 2 * self.controls.stiffness(self.time))

    def _size_of(self, change: Array) -> float:
        """Of a small change of the output, in all that the tolerance covers."""
        if not np.isfinite(change).all():
            return np.inf
        return float(self.equation.gap(self.output + change, self.output))

    def _measure_diffusion(self) -> float:
        """The fastest decay rate of the drive-free terms, by the power method. It leaves no trace in the state."""
        space, region, (u, rate) = self.space, self.region, (self._next.u, self._spare.u)
        region.active[:] = 0, space.chunks
        self.operator.share_out()
        self.coupling.drive(np.zeros(self.equation.size))
        space.scramble(u)
        growth = 1.0
        for _ in range(_POWER_ITERATIONS):
            self.operator.apply(rate, u, u, Blend(1 / growth, 1.0, -1.0))
            growth *= max(np.sqrt(space.square_norm(rate) / max(space.square_norm(u), _TINY)), _TINY)
            u, rate = rate, u
        u[:] = rate[:] = self.operator.moments[:] = 0.0
        return _POWER_MARGIN * float(growth)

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
