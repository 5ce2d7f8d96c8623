"""The exact flow of a learner, in steps that adapt to their error."""

import math
from dataclasses import dataclass

import numpy as np

from meanfield.arrays import Array
from meanfield.model.equation import Shared
from meanfield.model.problem import Problem
from meanfield.model.rules.drive import Linear
from meanfield.stepping.control import judge_step, next_half, next_time
from meanfield.stepping.ending import Breakdown, Ending
from meanfield.stepping.learning.brownian import BrownianPath
from meanfield.stepping.learning.implicit import FEW_OUTPUTS, MOST_MODES, Modes, fastest_modes, fastest_rate, resolvent
from meanfield.stepping.learning.learner import Learner, LearningState, LearningStepper, Seed
from meanfield.stepping.schemes import ROS2, ROS34PW2, DormandPrince, Rosenbrock, Step

BUDGET_SHARE = 0.25  # of solve.budget, for one march
_STAGES_ALWAYS_ALLOWED = 10_000  # a wide network may take as long as it needs; the budget stops ever shorter steps
_ROUGH_SLACK = 10.0  # ROS2's estimate is the error of a step of first order, far above that of the step it takes
_FIRST_REACH = 0.5  # the first step, times the fastest rate
_REVIEW_EVERY = 24  # steps between choices of the scheme
_STABLE = 0.9  # of the limit of stability. At the limit, errors would stay as large as they are allowed to be.
_HELD_BACK = 0.6  # explicit steps that average this share of the stable length are limited by it
_EXPLICIT_STEPS = 100  # if fewer than these remain, the scheme stays explicit
_NOISE = 3  # the random stream


@dataclass(eq=False)
class FlowState(LearningState):
    dt: float = 0.0  # wanted for the next step
    implicit: bool = False
    modes: Modes | None = None  # the implicit ones, where the outputs are many
    tries: int = 0
    reviewed_at: float = 0.0  # the time when the scheme was last chosen
    stable: float = math.inf  # the longest explicit step, as of then
    next_attempt: int = 0  # at implicit steps, in tries
    # With noise, each span between two stops has its own Brownian path, and steps are its halves, quarters, and so on.
    span: int = 0
    span_start: float = 0.0
    span_done: float = 0.0  # as a fraction


class AdaptiveStepper(LearningStepper[FlowState]):
    """The flow, with a local error of `accuracy` in the tolerance's measure.

    A smooth flow takes steps of high order. Kinks and noise would waste them, so they get steps of order 2. Either
    turns linearly implicit where the coupling through the output is all that limits the step.
    """

    slope: Array  # dy/dt, without the noise

    def __init__(
        self,
        problem: Problem,
        learner: Learner,
        y: Array,
        accuracy: float,
        *,
        shared: Shared | None = None,
        time: float = 0.0,
        seed: Seed = 0,
    ) -> None:
        super().__init__(problem, learner, seed)
        self.accuracy, self.is_rough = accuracy, self.equation.is_noisy or not learner.is_smooth
        self._explicit: DormandPrince | Rosenbrock = ROS2 if self.is_rough else DormandPrince()
        self._implicit = ROS2 if self.is_rough else ROS34PW2
        self._path: tuple[int, BrownianPath] | None = None
        self.state = FlowState(float(time), *self._begin(y, shared), reviewed_at=time, span_start=time)
        self.move(y)
        self.state.dt = _FIRST_REACH / max(self.stiffness(), 1e-300)

    def stiffness(self) -> float:
        """About the fastest rate of the coupling through the output, or of the decay. Collective."""
        learner, y = self.learner, self.y
        return fastest_rate(
            self.equation, lambda drive: learner.tangent(y, learner.push(y, drive, np.empty_like(y))), self._coupling()
        )

    def move(self, y: Array) -> None:
        self.y, self.slope = y, np.empty_like(y)
        self.output = self._field(y, self.slope)

    @np.errstate(all="ignore")  # a step that overflows is rejected
    def advance(self, until: float) -> None:
        state, stop, force = self.state, self._next_stop(until), None
        if not state.implicit:
            state.dt = min(state.dt, state.stable)
        if self.equation.is_noisy:
            length = stop - state.span_start
            share = next_half(state.span_done, state.dt / length)
            end = stop if state.span_done + share == 1 else state.span_start + (state.span_done + share) * length
            force = self._increment(share) / (share * math.sqrt(length))
        else:
            end = next_time(state.time, stop, state.dt)
        dt, scheme = end - state.time, self._implicit if state.implicit else self._explicit
        step = self._step(dt, force)
        cut_short = end == stop or force is not None
        accepted, state.dt = judge_step(self._error(step), scheme.error_order, dt, state.dt, cut_short)
        state.stages += scheme.stages
        state.seconds += self._step_cost(state.implicit) * self.learner.stage_seconds
        state.tries += 1
        if accepted:
            self.y, self.slope, self.output, _ = step
            if force is not None:
                state.span_done = (state.span_done + share) % 1
                if end == stop:
                    state.span, state.span_start = state.span + 1, stop
            self._arrive(end)
        if state.stages > _STAGES_ALWAYS_ALLOWED and state.seconds > BUDGET_SHARE * self.problem.budget:
            raise Breakdown(Ending.OVER_BUDGET)
        if state.tries % _REVIEW_EVERY == 0:
            self._review(max(until, self.problem.times[-1]))

    def _field(self, y: Array, out: Array) -> Array:
        output = self.learner.output(y)
        self._drift(y, self.equation.drive(self.state.shared)(output), out)
        return output

    def _coupling(self) -> Linear:
        return self.equation.drive(self.shared).coupling(self.output)

    def _increment(self, share: float) -> Array:
        """Of the present span's path, over the next `share` of it."""
        span = self.state.span
        if self._path is None or self._path[0] != span:
            self._path = span, BrownianPath(lambda *node: self.learner.noise((*self.seed, _NOISE, span, *node)))
        return self._path[1].increment(round(-math.log2(share)), round(self.state.span_done / share))

    def _step(self, dt: float, force: Array | None) -> Step:
        if self.state.implicit:
            part = self._implicit.diagonal * dt
            solve = resolvent(self.learner, self.y, self.drive, self._coupling(), part, self.state.modes)
            return self._implicit(self._field, self.y, self.slope, dt, solve, force)
        if force is not None:
            return ROS2(self._field, self.y, self.slope, dt, None, force)
        return self._explicit(self._field, self.y, self.slope, dt)

    def _error(self, step: Step) -> float:
        """The local error over the allowed one."""
        embedded = step.output - self.learner.tangent(step.y, step.error)
        if not np.isfinite(embedded).all():
            return math.inf
        judged = self.problem.drive.judged
        in_output = self.equation.gap(step.output, embedded) / max(self.scale, np.abs(judged(self.output)).max())
        error = float(np.maximum(in_output, self.learner.relative_error(step.y, step.error)))
        return error / (self.accuracy * (_ROUGH_SLACK if self.is_rough else 1.0))

    def _step_cost(self, implicit: bool) -> float:
        """In stages. The error takes about half of one, and each implicit solve about one."""
        if not implicit:
            return self._explicit.stages + 0.5
        modes = self.state.modes
        size = modes.shapes.shape[1] if modes else self.equation.size
        return 2 * self._implicit.stages + 0.5 + self.learner.linearise_stages(size, modes is not None)

    def _review(self, end: float) -> None:
        """Try implicit steps once stability holds the explicit ones back, and keep them for as long as they pay."""
        state = self.state
        state.stable = stable = self._stable_step()
        mean_dt, state.reviewed_at = (state.time - state.reviewed_at) / _REVIEW_EVERY, state.time
        if state.implicit:
            # Steps that are still growing get the benefit of the doubt.
            state.implicit = max(mean_dt, state.dt) / self._step_cost(True) > stable / self._step_cost(False)
            if not state.implicit:
                state.next_attempt = 2 * state.tries  # so attempts that do not pay take ever less of the work
        elif state.tries >= state.next_attempt:
            state.implicit = mean_dt > _HELD_BACK * stable and end - state.time > _EXPLICIT_STEPS * stable
        state.modes = None
        if state.implicit and self.equation.size > FEW_OUTPUTS:
            longest = max(state.dt, stable * self._implicit.stages)
            state.modes = fastest_modes(self.learner, self.y, self._coupling(), self.equation.size, longest)
            state.seconds += 4 * self.learner.linearise_stages(MOST_MODES, True) * self.learner.stage_seconds

    def _stable_step(self) -> float:
        return _STABLE * self._explicit.reach / max(self.stiffness(), 1e-300)
