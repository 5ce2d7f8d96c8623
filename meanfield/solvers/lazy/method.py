"""The lazy limit α → ∞: dV/dt = K_0 c(V), with the tangent kernel of ν_0. No neuron moves.

The equation is solved exactly in time. What errs is the quadrature of K_0 and, at very late times, its round-off.
"""

import math
from collections.abc import Sequence

import numpy as np

from meanfield.arrays import Array
from meanfield.compute.memory import gigabytes, memory_limit
from meanfield.compute.ranks import Ranks
from meanfield.errors import InputError
from meanfield.model.equation import DIVERGENCE
from meanfield.model.problem import Problem
from meanfield.results.result import Film, Result
from meanfield.solvers.clouds.characteristics import SCRAMBLES, neuron_count
from meanfield.solvers.lazy.frozen import ROUND_OFF, FrozenFlow
from meanfield.solvers.lazy.initial_kernel import (
    FIRST_POINTS,
    FLOPS_PER_SECOND,
    MAX_POINTS,
    closed_form,
    has_closed_form,
    quadrature,
    quadrature_seconds,
)
from meanfield.solvers.verdict import DIVERGENCE_ADVICE, conclude
from meanfield.stepping.context import Context, Record, Snapshot
from meanfield.stepping.film import film_times

_STANDARD_ERRORS = 4.0
_GROWTH = 4  # of the points, from one level to the next
_ALWAYS_AFFORDED = 60.0  # nominal seconds: a small budget limits refinement, and refuses no small problem
_OTHER_METHODS = "Use --method characteristics or particles with a large network.alpha: they keep the chain sparse."
_ROUND_OFF_ADVICE = "So late, V depends on eigenvalues of K_0 that are lost to round-off: end earlier."


def check(problem: Problem, ranks: Ranks) -> None:
    _refuse_slow(problem)
    if _bytes(problem) > (limit := memory_limit(ranks) / ranks.size):
        raise InputError(
            f"The kernel method needs {gigabytes(_bytes(problem))} on each rank for {problem.process.size:,} states, "
            f"and a rank has {gigabytes(limit)}. {_OTHER_METHODS}"
        )


def forecast(problem: Problem) -> str:
    _refuse_slow(problem)
    size, source = problem.process.size, "in closed form" if has_closed_form(problem) else "by quadrature"
    return f"a {size:,} × {size:,} kernel {source}, {gigabytes(_bytes(problem))}"


def solve(problem: Problem, context: Context) -> Result:
    law, details = problem.initial, {"kernel": "closed form"}
    if has_closed_form(problem):
        level, advice = context.ranks.first(lambda: _evolve(problem, *closed_form(problem))), _ROUND_OFF_ADVICE
    else:
        level, points, advice = _refine(problem, context)
        details = {"kernel": f"{SCRAMBLES} scrambles of {neuron_count(problem, points):,} points"}
    diverged_at = float(level["diverged_at"]) if np.isfinite(level["diverged_at"]) else None
    cut_short = diverged_at is None and len(level["value"]) < len(problem.times)
    return conclude(
        problem,
        "kernel",
        level["value"],
        np.tile(law.mean**2 + law.std**2, (len(level["value"]), 1)),
        level["sampling"] + level["round_off"],
        advice if diverged_at is None else DIVERGENCE_ADVICE,
        diverged_at,
        "V grows without bound, but the errors of K_0 could be the cause." if cut_short else "",
        dofs=problem.process.size,
        details=details,
        film=Film(level["film_time"], level["film_value"]),
    )


def _refine(problem: Problem, context: Context) -> tuple[Record, int, str]:
    """Add points until the tolerance is met. Returns the last level, its points, and what kept it from going on."""
    points, work, floor = FIRST_POINTS, 0.0, np.zeros(len(problem.times))
    while True:
        level = dict(_level(problem, points, context))
        work += _seconds(problem, points)
        count, sampled = len(level["value"]), level["sampling"]
        # A few scrambles can agree by luck, so trust no fall that is faster than 1/points.
        level["sampling"] = np.maximum(sampled, floor[:count])
        floor[:count] = np.nan_to_num(sampled, nan=0.0, posinf=0.0) / _GROWTH
        settled = count == len(problem.times) or np.isfinite(level["diverged_at"])
        missed = ~(level["sampling"] + level["round_off"] <= problem.tolerance)
        if np.isfinite(level["diverged_at"]):
            # Errors grow with V as it diverges, and no number of points would follow it to the end.
            missed &= np.abs(level["value"]).max(axis=1) < 10 * level["scale"]
        if settled and not (missed & (level["round_off"] < problem.tolerance / 2)).any():
            return level, points, _ROUND_OFF_ADVICE
        if points * _GROWTH > MAX_POINTS or level["beyond_round_off"]:
            return level, points, "More points would not help enough: loosen solve.tolerance or end earlier."
        if (needed := work + _seconds(problem, points * _GROWTH)) > problem.budget:
            advice = f"try --set solve.budget={math.ceil(2 * needed)}, or loosen solve.tolerance."
            return level, points, f"More points would pass the budget: {advice}"
        points *= _GROWTH


def _level(problem: Problem, points: int, context: Context) -> Record:
    task = f"kernel, {points:,} points"
    if (level := context.journal.recall(task)) is None:
        context.display.progress(task, 0.0)
        kernels, values = quadrature(problem, points, context.ranks)
        scrambles = list(zip(kernels, values, strict=True))
        level = context.ranks.first(lambda: _evolve(problem, kernels.mean(axis=0), values.mean(axis=0), scrambles))
        context.journal.remember(task, level)
        context.display.progress(task, 1.0)
        context.journal.offer(task, lambda: Snapshot({}, np.empty(0, int), {}))  # only a chance to stop
    return level


def _evolve(problem: Problem, kernel: Array, initial: Array, scrambles: Sequence[tuple[Array, Array]] = ()) -> Record:
    """V at the saved times before any divergence, and its two errors in the tolerance's measure."""
    if not np.isfinite(kernel).all():
        raise InputError("The tangent kernel of ν_0 is not finite. Scale the inputs or initial.std down.")
    flow, scale = FrozenFlow(kernel, problem.drive, initial), problem.scale(initial)
    filmed = film_times(problem.times, flow.fastest)
    stops = np.union1d(problem.times, filmed)
    value = flow(stops)
    passed = _passes(value, scale)
    end = flow.first_passage(DIVERGENCE * scale, stops[passed][0]) if passed.any() else np.inf
    saved, shown = (np.isin(stops, times) & (stops < end) for times in (problem.times, filmed))

    lifted = FrozenFlow(kernel, problem.drive, initial, lifted=True)(stops)
    others = np.array([FrozenFlow(K, problem.drive, start)(stops) for K, start in scrambles])
    with np.errstate(all="ignore"):
        round_off = np.abs(lifted - value).max(axis=1) + ROUND_OFF * np.abs(value).max(axis=1)
        sampling = np.zeros(len(stops))
        if scrambles:
            # V is not linear in K, so scrambles share a bias that their spread does not show.
            bias = np.abs(others.mean(axis=0) - value)
            sampling = (_STANDARD_ERRORS * others.std(axis=0, ddof=1) / math.sqrt(len(others)) + bias).max(axis=1)
    beyond_round_off = passed.any() and end * flow.fastest * ROUND_OFF > 1
    diverged = not beyond_round_off and all(_passes(run, scale / 10).any() for run in (lifted, *others))
    return {
        "value": value[saved],
        "sampling": sampling[saved] / scale,
        "round_off": round_off[saved] / scale,
        "scale": np.array(scale),
        "diverged_at": np.array(end if diverged else np.inf),
        "beyond_round_off": np.array(beyond_round_off),
        "film_time": stops[shown],
        "film_value": value[shown],
    }


def _passes(value: Array, scale: float) -> Array:
    return ~(np.abs(value).max(axis=1) < DIVERGENCE * scale)


def _refuse_slow(problem: Problem) -> None:
    if (seconds := _seconds(problem, FIRST_POINTS)) > max(problem.budget, _ALWAYS_AFFORDED):
        raise InputError(
            f"The kernel method works on dense matrices, and {problem.process.size:,} states would take "
            f"{seconds:,.0f} s where solve.budget is {problem.budget:g}. {_OTHER_METHODS}"
        )


def _seconds(problem: Problem, points: int) -> float:
    """Nominal seconds for one level: each solve is an eigendecomposition, a Taylor series and the squarings."""
    size, squarings = float(problem.process.size), 5 + math.log2(1 + problem.times[-1])
    one = 2 * size**2 * (size * (16 + squarings) + len(problem.times) * squarings) / FLOPS_PER_SECOND
    return 2 * one if has_closed_form(problem) else (2 + SCRAMBLES) * one + quadrature_seconds(problem, points)


def _bytes(problem: Problem) -> float:
    size, copies = float(problem.process.size), 2 if has_closed_form(problem) else 2 + SCRAMBLES
    return 8 * size * ((10 + copies) * size + 3 * copies * len(problem.times))
