"""From a solver's series and error estimates to a result with its status."""

from typing import Any

import numpy as np

from meanfield.arrays import Array
from meanfield.model.equation import DIVERGENCE
from meanfield.model.problem import Problem
from meanfield.results.result import Result, Status
from meanfield.solvers.lazy.rest import growth_from_rest


def conclude(
    problem: Problem,
    method: str,
    output: Array,
    second_moment: Array,
    estimates: Array,
    advice: str = "",
    diverged_at: float | None = None,
    fault: str = "",
    mass: Array | None = None,
    **fields: Any,
) -> Result:
    """The result for the first len(`output`) saved times, with the network's output and an error estimate for each.

    It is `ok` only if it reached every time within the tolerance and has no `fault`. Otherwise the message
    gives the `fault` or the miss, then `advice`.
    """
    process, count = problem.process, len(output)
    drive, output = problem.drive, np.reshape(output, (count, problem.equation.size))
    by_action = drive.by_action(output)
    times = problem.times[:count]
    estimates = np.nan_to_num(estimates[:count], nan=np.inf, posinf=np.inf)
    holds = np.logical_and.accumulate(estimates <= problem.tolerance)
    valid_until = float(times[holds][-1]) if holds.any() else None
    complete = count == len(problem.times)
    estimate = float(estimates.max()) if count and (complete or diverged_at is not None) else np.inf
    extent = "at no saved time" if valid_until is None else f"up to t = {valid_until:g}"
    status: Status = "ok"
    message = ""
    if diverged_at is not None:
        status = "diverged"
        message = (
            f"Learning diverges: at t = {diverged_at:.4g}, max |V| passes {DIVERGENCE:g} times the size of V* and V_0. "
            f"The tolerance holds {extent}. {advice}"
        )
    elif fault or not complete or not holds.all():
        status = "unresolved"
        miss = f"The error estimate {estimate:.1e} misses the tolerance {problem.tolerance:.1e}."
        message = f"{fault or miss} The tolerance holds {extent}. {advice}"
    if status == "ok" and (rate := growth_from_rest(problem, output)):
        message = (
            f"V does not move, and that is exact. But this rest point is unstable: a small departure grows as "
            f"exp({rate:.3g} t), so a real network will leave it. See that with --method particles."
        )
        fields["details"] = fields.get("details", {}) | {"unstable_rate": rate}
    return Result(
        method=method,
        status=status,
        error_estimate=estimate,
        tolerance=problem.tolerance,
        time=times,
        value=drive.value(output),
        true_value=drive.true_value,
        mu=process.mu,
        mass=np.ones(count) if mass is None else mass,
        second_moment=np.reshape(second_moment, (count, problem.dimension)),
        states=tuple(process.names),
        parameters=problem.parameter_names,
        actions=process.required_choices.action_names if by_action else (),
        output=by_action.get("output"),
        policy=by_action.get("policy"),
        density_tolerance=problem.density_tolerance,
        valid_until=valid_until,
        diverged_at=diverged_at,
        message=message.strip(),
        series={"value_error_estimate": estimates} | fields.pop("series", {}),
        problem=problem,
        **fields,
    )


DIVERGENCE_ADVICE = (
    "This is the dynamics, not the numerics. An off-policy μ is the usual cause; "
    'the invariant μ or learning.rule = "residual-gradient" avoids it.'
)
