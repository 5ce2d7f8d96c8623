"""When to take a Chebyshev step, how long it may be, and when a noisy density has settled for good."""

import numpy as np

from meanfield.arrays import Array
from meanfield.model.problem import Problem
from meanfield.model.rules.td import TD
from meanfield.solvers.fem import integrators
from meanfield.solvers.fem.controls import Controls, StepperState
from meanfield.solvers.fem.integrators import Iterate, Stage, size_of
from meanfield.solvers.fem.operator.launch import Operator
from meanfield.solvers.fem.operator.stage import Blend
from meanfield.stepping.control import judge_step, next_time

_POWER_ITERATIONS, _POWER_MARGIN = 20, 1.12  # they find the fastest rate of diffusion to within a tenth, from below
_OWN_SHARE = 0.25  # of the accuracy: the estimate is of the step's own error, and not of a lower order's as in SSP
_RETRY, _RETRY_REACH = 1.03, 100.0  # unused, the step grows by this in each SSP step, up to this many of those
_ERROR_IN_CHANGE = 0.2  # a step's error may be this share of what it changes, so a density that settles does so fully
_ROUND_OFF = 1e-15  # of a step in L¹, over the square of its stages
_FULL_STEP = 6.0  # a step that is this many times shorter than the next may be was cut short by a stop
_TINY = 1e-300


class Stabilised:
    """A `rate` is the fastest at which any mode decays. All methods are collective."""

    def __init__(self, problem: Problem, controls: Controls, operator: Operator) -> None:
        self.equation, self.controls, self.region = problem.equation, controls, operator.region
        self.longest = np.inf  # step that it may take
        self._horizon, motion = float(problem.times[-1]), problem.equation.motion
        self._largest_output = problem.network.alpha * float(np.abs(operator.space.grid.box[0]).max())
        # The steady state of on-policy TD is stable. Any other may be left again after a long rest.
        is_td = type(problem.rule) is TD and problem.process.is_on_policy and problem.dynamics.target_period is None
        self._may_settle = bool(is_td and motion.diffusion.all() and motion.decay.all())

    def is_cheaper(self, state: StepperState, until: float, rate: float, ssp_dt: float) -> bool:
        """Whether it would take fewer stages in unit time than SSP steps."""
        dt = min(state.chebyshev_dt, self.longest, until - state.time)
        stages = integrators.chebyshev_stages(dt * rate) + integrators.ESTIMATING_STAGES
        return stages * min(ssp_dt, until - state.time) < integrators.SSP_STAGES * dt

    @staticmethod
    def note_ssp_step(state: StepperState, dt: float, wanted: float) -> None:
        """So that a Chebyshev step is tried again once the flow has slowed."""
        state.chebyshev_dt = min(_RETRY * max(state.chebyshev_dt, dt), _RETRY_REACH * max(dt, wanted))
        state.chebyshev_taken = np.inf

    def step(
        self, state: StepperState, until: float, rate: float, stage: Stage, iterates: tuple[Iterate, Iterate, Iterate]
    ) -> tuple[float, float, bool]:
        """The step's end, its error in the output, and whether it is accepted.

        Its error in the density is watched too, since that alone shows where transport makes it unstable.
        """
        (start, end, spare), controls, norm = iterates, self.controls, self.region.norm
        stable = integrators.chebyshev_limit(integrators.MOST_CHEBYSHEV_STAGES) / rate
        time = next_time(state.time, until, min(state.chebyshev_dt, self.longest, stable))
        dt = state.chebyshev_taken = time - state.time
        stages = integrators.chebyshev_stages(dt * rate)
        self.region.pace[:] = 1.0
        change = integrators.chebyshev_step(stage, start, end, spare, dt, stages, norm)
        error, round_off = size_of(spare.output, start.output, self.equation), _ROUND_OFF * stages**2
        in_density = norm(spare.u) / min(controls.density_accuracy, _ERROR_IN_CHANGE * change + round_off)
        excess = float(np.max([error / (_OWN_SHARE * controls.accuracy), in_density]))
        accepted, state.chebyshev_dt = judge_step(excess, 3, dt, state.chebyshev_dt, time == until)
        if accepted and self._may_settle and dt >= state.chebyshev_dt / _FULL_STEP:
            in_output = max(change * self._largest_output, float(self.equation.gap(end.output, start.output)))
            share = max(in_output / controls.accuracy, change / controls.density_accuracy)
            # All steps that are still to come would change less than the error of one.
            state.at_rest = bool(share * (self._horizon - time) <= dt or change <= round_off)
        return time, error, accepted


def diffusion_rate(operator: Operator, u: Array, rate: Array) -> float:
    """The fastest decay rate of an operator with no drive, by the power method in two spare arrays. Collective."""
    space = operator.space
    operator.region.active[:] = 0, space.chunks
    operator.share_out()
    space.scramble(u)
    growth = 1.0
    for _ in range(_POWER_ITERATIONS):
        operator.apply(rate, u, u, Blend(1 / growth, 1.0, -1.0))
        growth *= max(np.sqrt(space.square_norm(rate) / max(space.square_norm(u), _TINY)), _TINY)
        u, rate = rate, u
    u[:] = rate[:] = operator.moments[:] = 0.0
    return _POWER_MARGIN * float(growth)
