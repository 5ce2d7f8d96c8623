"""TD for any parametric model: dw/dt = DV_wᵀ c(αV_w) / α, where the value learned is V = αV_w."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.integrate import DOP853, LSODA
from scipy.optimize import brentq

from meanfield.arrays import Array
from meanfield.errors import InputError
from meanfield.model import checks
from meanfield.model.equation import DIVERGENCE
from meanfield.model.parametric import ParametricModel
from meanfield.model.problem import checked_times
from meanfield.model.processes.process import Process
from meanfield.model.rules.drive import Rule
from meanfield.model.rules.td import TD
from meanfield.results.result import Status
from meanfield.stepping.agreement import until_agreed

_MAX_IMPLICIT_WEIGHTS = 300  # LSODA's stiff steps build a p × p matrix by differences
_COARSEST = 1e-6  # longer steps can jump over a blow-up, and two such runs could agree
_TIGHTER = 30.0  # each run's steps are this many times more accurate
_FINEST = 1e-13  # about the least relative error that scipy's integrators accept
_STIFF = 2000.0  # the initial rate times the horizon, beyond which steps are implicit from the start
_EXPLICIT_STEPS = 20_000  # a flow that needs more has turned stiff
_MAX_STEPS = 500_000


@dataclass(frozen=True, eq=False)
class Trajectory:
    """A parametric model at the T saved times that it reached."""

    status: Status
    error_estimate: float  # of max |V − V_exact|, divided by the largest of ‖V*‖∞, ‖V_0‖∞ and ‖V_t‖∞
    time: Array  # (T,)
    weights: Array  # (T, p)
    value: Array  # (T, S): αV_w
    error: Array  # (T,): ‖V − V*‖_μ
    diverged_at: float | None  # when max |V| passed DIVERGENCE times the size of V* and V_0
    message: str


def parametric_td(
    process: Process,
    model: ParametricModel,
    times: ArrayLike,
    alpha: float = 1.0,
    rule: Rule | None = None,
    tolerance: float = 1e-6,
) -> Trajectory:
    """Train `model` by `rule` (TD(0) unless given), tightening the steps until two runs agree to `tolerance`."""
    saved = checked_times(np.asarray(times))
    if model.size != process.size:
        raise InputError(f"The model gives {model.size} values for {process.size} states. Give one for each state.")
    alpha = checks.number(alpha, "alpha", checks.TINY, 1e300, "Give a positive number.")
    tolerance = checks.number(tolerance, "tolerance", 1e-10, 0.999, "Give one from 1e-10 to below 1, such as 1e-6.")
    flow, first = _Flow(process, model, alpha, rule or TD()), min(tolerance / _TIGHTER, _COARSEST)
    if len(flow.drive.inputs) != process.size or flow.drive.by_action(np.zeros(process.size)):
        raise InputError("A parametric model has one value for each state, so it takes no control. Use mf.TD().")
    accuracies = np.append(np.exp(np.arange(np.log(first), np.log(_FINEST), -np.log(_TIGHTER))), _FINEST)

    def miss(coarser: _Run, finer: _Run) -> float:
        return finer.distance(coarser, flow.scale) + finer.accuracy

    runs: list[_Run] = []
    until_agreed(
        runs,
        lambda level: flow.run(saved, accuracies[level]),
        lambda coarser, finer: bool(finer.fault) or miss(coarser, finer) <= tolerance,
        len(accuracies),
    )
    last, estimate = runs[-1], miss(*runs[-2:])
    status: Status = "ok"
    message = ""
    if last.diverged_at is not None:
        status, message = "diverged", f"Learning diverges at t = {last.diverged_at:.6g}."
    elif estimate > tolerance:
        status = "unresolved"
        message = last.fault or f"The error estimate {estimate:.1e} misses the tolerance: loosen it, or end earlier."
    time, error = saved[: len(last.value)], process.norm(last.value - process.true_value)
    return Trajectory(status, estimate, time, last.weights, last.value, error, last.diverged_at, message)


@dataclass(frozen=True, eq=False)
class _Run:
    weights: Array
    value: Array
    diverged_at: float | None
    fault: str
    accuracy: float

    def distance(self, other: "_Run", scale: float) -> float:
        """The largest relative difference, in V or in the time of divergence."""
        if self.fault or len(self.value) != len(other.value) or bool(self.diverged_at) != bool(other.diverged_at):
            return np.inf
        gaps = np.abs(self.value - other.value).max(axis=1) / np.abs(self.value).max(axis=1).clip(scale)
        return float(gaps.max(initial=abs((other.diverged_at or 1.0) / (self.diverged_at or 1.0) - 1)))


class _Flow:
    """The flow in u = α(w − w_0), whose size does not shrink as α grows."""

    def __init__(self, process: Process, model: ParametricModel, alpha: float, rule: Rule) -> None:
        self.model, self.alpha, self.drive = model, alpha, rule.drive(process)
        self.scale = float(np.abs([process.true_value, alpha * model.value(model.start)]).max()) or 1.0
        jacobian = model.jacobian(model.start)
        # How far u moves before V changes by its own size, or w by 1.
        self.reach = self.scale / np.abs(jacobian).max(axis=0).clip(self.scale / alpha)
        self.rate = abs(
            np.vdot(jacobian, self.drive.coupling(alpha * model.value(model.start))(jacobian))
        )  # the trace of K M

    def value(self, u: Array) -> Array:
        return self.alpha * self.model.value(self.model.start + u / self.alpha)

    def velocity(self, time: float, u: Array) -> Array:
        return self.model.jacobian(self.model.start + u / self.alpha).T @ self.drive(self.value(u))

    def excess(self, u: Array) -> float:
        return np.abs(self.value(u)).max() - DIVERGENCE * self.scale

    @np.errstate(all="ignore")  # a step that overflows is rejected
    def run(self, times: Array, accuracy: float) -> _Run:
        start, options = np.zeros_like(self.model.start), {"rtol": accuracy, "atol": accuracy * self.reach}
        solver = DOP853(self.velocity, 0.0, start, times[-1], **options)
        turns_implicit = 0 if self.rate * times[-1] > _STIFF else _EXPLICIT_STEPS
        saved, steps, diverged_at, fault = [start] * int(times[0] == 0), 0, None, ""
        while len(saved) < len(times) and diverged_at is None:
            if steps == turns_implicit and len(start) <= _MAX_IMPLICIT_WEIGHTS:
                solver = LSODA(self.velocity, solver.t, solver.y, times[-1], **options)
            solver.step()
            steps, excess = steps + 1, self.excess(solver.y)
            if solver.status == "failed" or not np.isfinite(excess) or steps > _MAX_STEPS:
                fault = f"The steps do not get past t = {solver.t:.6g}: there the model is not finite, or not smooth."
                break
            if excess > 0:
                diverged_at = brentq(
                    lambda t, path: self.excess(path(t)), solver.t_old, solver.t, (solver.dense_output(),)
                )
            if len(due := times[len(saved) : np.searchsorted(times, diverged_at or solver.t, "right")]):
                saved.extend(solver.dense_output()(due).T)
        moved = np.reshape(saved, (-1, len(start)))
        value = np.reshape([self.value(u) for u in saved], (-1, self.model.size))
        return _Run(self.model.start + moved / self.alpha, value, diverged_at, fault, accuracy)
