"""The exact flow of a learner, in steps that adapt to their error."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Self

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
_LOW_ORDER_SLACK = 10.0  # ROS2's estimate is the error of a step of first order, far above that of the step it takes
_FIRST_REACH = 0.5  # the first step, times the fastest rate
_REVIEW_EVERY = 24  # steps between choices of the scheme
_STABLE = 0.9  # of the limit of stability. At the limit, ROS2's errors would grow to all that its slack allows.
_HELD_BACK = 0.6  # explicit steps that average this share of the stable length are limited by it
_NO_GAIN = 0.4  # Heun's steps of this share of their stable length cost as much as those of high order
# If fewer steps than these remain, the scheme stays explicit. With many outputs an attempt costs far more.
_EXPLICIT_STEPS, _EXPLICIT_STEPS_OF_MANY = 100, 3000
_PATIENCE = 3  # after an attempt that did not pay, the next waits for this many times the tries so far
_NUDGE, _POWER_ITERATIONS = 1e-7, 5  # for the Jacobian by differences; the first is relative
_OUTPUT_STAGES = 0.6  # the work of an output without the velocity
_NOISE = 3  # the random stream


@dataclass(eq=False)
class FlowState(LearningState):
    dt: float = 0.0  # wanted for the next step
    implicit: bool = False
    low_order: bool = False  # Heun's steps cover most time for each stage where stability is all that limits them
    modes: Modes | None = None  # the implicit ones, where the outputs are many
    tries: int = 0
    reviewed_at: float = 0.0  # the time when the scheme was last chosen
    rate: float = 0.0  # the stiffness then
    next_attempt: int = 0  # at another scheme, in tries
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
    _longest_step = math.inf
    glances: Array  # times that are only looked at. Steps of high order pass over them.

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
        self._implicit, self._high_order = ROS2 if self.is_rough else ROS34PW2, DormandPrince()
        self._path: tuple[int, BrownianPath] | None = None
        self.state = FlowState(float(time), *self._begin(y, shared), reviewed_at=time, span_start=time)
        self.glances = np.empty(0)
        self._passed: tuple[float, Callable[[float], Array] | None] = time, None  # the last step's start and path
        self.move(y)
        self.state.dt = _FIRST_REACH / max(self.stiffness(), 1e-300)

    def within(self, longest_step: float) -> Self:
        """Limit the steps, against errors that no estimate of a step would show."""
        self._longest_step = longest_step
        return self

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
        scheme = self._implicit if state.implicit else self._explicit
        state.dt = min(state.dt, self._longest_step)
        ahead = self.glances[self.glances > state.time]
        if scheme is not self._high_order and len(ahead):
            stop = min(stop, float(ahead[0]))
        if scheme is ROS2 and not state.implicit and state.rate:
            state.dt = min(state.dt, _STABLE * ROS2.reach / state.rate)
        if self.equation.is_noisy:
            length = stop - state.span_start
            share = next_half(state.span_done, state.dt / length)
            end = stop if state.span_done + share == 1 else state.span_start + (state.span_done + share) * length
            force = self._increment(share) / (share * math.sqrt(length))
        else:
            end = next_time(state.time, stop, state.dt)
        dt = end - state.time
        step = self._step(dt, force)
        error = self._error(step) / (self.accuracy * (_LOW_ORDER_SLACK if scheme is ROS2 else 1.0))
        cut_short = end == stop or force is not None
        accepted, state.dt = judge_step(error, scheme.error_order, dt, state.dt, cut_short)
        state.stages += scheme.stages
        state.seconds += self._step_cost(scheme, state.implicit) * self.learner.stage_seconds
        state.tries += 1
        if accepted:
            self._passed = state.time, step.within
            self.y, self.slope, self.output = step.y, step.slope, step.output
            if force is not None:
                state.span_done = (state.span_done + share) % 1
                if end == stop:
                    state.span, state.span_start = state.span + 1, stop
            self._arrive(end)
        if state.stages > _STAGES_ALWAYS_ALLOWED and state.seconds > BUDGET_SHARE * self.problem.budget:
            raise Breakdown(Ending.OVER_BUDGET)
        if state.tries % _REVIEW_EVERY == 0:
            self._review(max(until, self.problem.times[-1]))

    def glanced(self) -> Iterator[tuple[float, Array, Array]]:
        """The time, y and the output at each of the `glances` in the step just taken. Collective."""
        start, within = self._passed
        for time in self.glances[(start < self.glances) & (self.glances <= self.time)].tolist():
            if within is None or time == self.time:
                yield time, self.y, self.output
            else:
                self.state.seconds += _OUTPUT_STAGES * self.learner.stage_seconds
                y = within((time - start) / (self.time - start))
                yield time, y, self.learner.output(y)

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
        """The local error, in the tolerance's measure."""
        if (embedded := step.embedded_output) is None:
            embedded = step.output - self.learner.tangent(step.y, step.error)
        if not np.isfinite(embedded).all():
            return math.inf
        judged = self.problem.drive.judged
        in_output = self.equation.gap(step.output, embedded) / max(self.scale, np.abs(judged(self.output)).max())
        return float(np.maximum(in_output, self.learner.relative_error(step.y, step.error)))

    @property
    def _explicit(self) -> DormandPrince | Rosenbrock:
        return ROS2 if self.is_rough or self.state.low_order else self._high_order

    def _step_cost(self, scheme: DormandPrince | Rosenbrock, implicit: bool = False) -> float:
        """In stages. An error in the output takes about half of one, and each implicit solve about one."""
        cost, modes = scheme.stages + (0.0 if scheme is ROS2 else 0.5), self.state.modes
        if not implicit:
            return cost
        size = modes.shapes.shape[1] if modes else self.equation.size
        return cost + scheme.stages + self.learner.linearise_stages(size, modes is not None)

    def _whole_rate(self) -> float:
        """About the spectral radius of the whole Jacobian, which also holds each neuron's own contraction."""
        ranks, probe, rate = self.learner.ranks, self.slope, 0.0

        def norm(vector: Array) -> float:
            return math.sqrt(ranks.sum(vector[:-1] @ vector[:-1]))

        nudge = _NUDGE * norm(self.y)
        for _ in range(_POWER_ITERATIONS):
            if not nudge or not 0 < (size := norm(probe)) < math.inf:
                return 0.0
            self._field(self.y + nudge / size * probe, probe := np.empty_like(probe))
            probe -= self.slope
            rate = norm(probe) / nudge
        return rate

    def _review(self, end: float) -> None:
        """Once stability holds the steps back, try a scheme that suits that better, for as long as it pays."""
        state, many = self.state, self.equation.size > FEW_OUTPUTS
        mean_dt, state.reviewed_at = (state.time - state.reviewed_at) / _REVIEW_EVERY, state.time
        state.rate = self.stiffness()
        is_far = end - state.time > _EXPLICIT_STEPS * mean_dt
        rate = max(state.rate, self._whole_rate() if is_far and self._explicit is not ROS2 else 0.0, 1e-300)
        stable = _STABLE * self._explicit.reach / rate
        if state.implicit:
            # Steps that are still growing get the benefit of the doubt.
            pace = max(mean_dt, state.dt) / self._step_cost(self._implicit, implicit=True)
            if is_far and pace < stable / self._step_cost(self._explicit):
                state.implicit, state.next_attempt = False, _PATIENCE * state.tries
        elif state.low_order and mean_dt < _NO_GAIN * stable:
            state.low_order, state.next_attempt = False, _PATIENCE * state.tries
        elif state.tries >= state.next_attempt and _HELD_BACK * stable < mean_dt:
            if many and self._explicit is not ROS2:
                state.low_order = True
            else:
                state.implicit = end - state.time > _EXPLICIT_STEPS_OF_MANY * mean_dt if many else is_far
        state.modes = None
        if state.implicit and many:
            longest = max(state.dt, stable * self._implicit.stages)
            state.modes = fastest_modes(self.learner, self.y, self._coupling(), self.equation.size, longest)
            state.seconds += 4 * self.learner.linearise_stages(MOST_MODES, True) * self.learner.stage_seconds
