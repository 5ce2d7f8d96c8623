"""The lazy limit α → ∞: df/dt = K_0 α c(f), with the tangent kernel of ν_0. No neuron moves.

For TD the equation is solved exactly in time. What errs is the quadrature of K_0 and, very late, its round-off.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from meanfield.arrays import Array
from meanfield.compute.memory import gigabytes, memory_limit
from meanfield.compute.ranks import Ranks
from meanfield.errors import InputError
from meanfield.model.problem import Problem
from meanfield.results.result import Film, Result
from meanfield.solvers.deep.lazy import check_lazy
from meanfield.solvers.lazy.evolution import Evolution, evolve
from meanfield.solvers.lazy.initial_kernel import (
    FIRST_POINTS,
    FLOPS_PER_SECOND,
    MAX_POINTS,
    SCRAMBLES,
    closed_form,
    has_closed_form,
    neuron_count,
    quadrature,
    quadrature_seconds,
)
from meanfield.solvers.verdict import DIVERGENCE_ADVICE, conclude
from meanfield.stepping.context import Context

_GROWTH = 4  # of the points, from one level to the next
_ALWAYS_AFFORDED = 60.0  # nominal seconds: a small budget limits refinement, and refuses no small problem
_FOLLOWED = 10.0  # of the scale: errors grow with a diverging V, and no number of points would follow it further
_PERIOD_SECONDS = 4e-5  # nominal, for one renewal of a target network
_OTHER_METHODS = "Use --method characteristics or particles with a large network.alpha: they keep the chain sparse."
_ROUND_OFF_ADVICE = "So late, V depends on eigenvalues of K_0 that are lost to round-off: end earlier."


@dataclass
class _Progress:
    """The next level to solve, and what the one before says of its error."""

    floor: Array  # (T,): a few scrambles can agree by luck, so no fall is trusted that is faster than 1/points
    points: int = FIRST_POINTS
    work: float = 0.0


def check(problem: Problem, ranks: Ranks) -> None:
    _refuse(problem)
    if _bytes(problem) > (limit := memory_limit(ranks) / ranks.size):
        raise InputError(
            f"The kernel method needs {gigabytes(_bytes(problem))} on each rank for {problem.process.size:,} states, "
            f"and a rank has {gigabytes(limit)}. {_OTHER_METHODS}"
        )


def forecast(problem: Problem) -> str:
    _refuse(problem)
    size, source = problem.equation.size, "in closed form" if has_closed_form(problem) else "by quadrature"
    return f"a {size:,} × {size:,} kernel {source}, {gigabytes(_bytes(problem))}"


def solve(problem: Problem, context: Context) -> Result:
    law, details = problem.initial, {"kernel": "closed form"}
    if has_closed_form(problem):
        level, advice = context.ranks.first(lambda: evolve(problem, *closed_form(problem))), _ROUND_OFF_ADVICE
    else:
        with context.keeping("kernel", _Progress, lambda: _Progress(np.zeros(len(problem.times)))) as progress:
            level, advice = _refine(problem, progress, context)
        details = {"kernel": f"{SCRAMBLES} scrambles of {neuron_count(problem, progress.points):,} points"}
    film_value = problem.drive.value(level.film_output)
    cut_short = level.diverged_at is None and len(level.output) < len(problem.times)
    return conclude(
        problem,
        "kernel",
        level.output,
        np.tile(law.mean**2 + law.std**2, (len(level.output), 1)),
        level.sampling + level.round_off,
        advice if level.diverged_at is None else DIVERGENCE_ADVICE,
        level.diverged_at,
        "V grows without bound, but the errors of K_0 could be the cause." if cut_short else "",
        dofs=problem.equation.size,
        details=details,
        film=Film(level.film_time, film_value, output=None if film_value is level.film_output else level.film_output),
    )


def _refine(problem: Problem, progress: _Progress, context: Context) -> tuple[Evolution, str]:
    """Add points until the tolerance is met. Returns the last level, and what kept it from going on."""
    while True:
        points = progress.points
        context.checkpoints.offer(context.place)
        level = _level(problem, points, context)
        count, sampled = len(level.output), level.sampling
        level = replace(level, sampling=np.maximum(sampled, progress.floor[:count]))
        missed = ~(level.sampling + level.round_off <= problem.tolerance)
        if level.diverged_at is not None:
            missed &= np.abs(level.output).max(axis=1) < _FOLLOWED * level.scale
        settled = count == len(problem.times) or level.diverged_at is not None
        if settled and not (missed & (level.round_off < problem.tolerance / 2)).any():
            return level, _ROUND_OFF_ADVICE
        if points * _GROWTH > MAX_POINTS or level.beyond_round_off:
            return level, "More points would not help enough: loosen solve.tolerance or end earlier."
        progress.work += _seconds(problem, points)
        if (needed := progress.work + _seconds(problem, points * _GROWTH)) > problem.budget:
            advice = f"try --set solve.budget={math.ceil(2 * needed)}, or loosen solve.tolerance."
            return level, f"More points would pass the budget: {advice}"
        progress.floor[:count] = np.nan_to_num(sampled, nan=0.0, posinf=0.0) / _GROWTH
        progress.points *= _GROWTH


def _level(problem: Problem, points: int, context: Context) -> Evolution:
    label = f"kernel, {points:,} points"
    context.display.expect(_seconds(problem, points), 0.0)
    context.display.progress(label, 0.0)
    kernels, outputs = quadrature(problem, points, context.ranks)
    scrambles = list(zip(kernels, outputs, strict=True))
    level = context.ranks.first(lambda: evolve(problem, kernels.mean(axis=0), outputs.mean(axis=0), scrambles))
    context.display.progress(label, 1.0)
    return level


def _refuse(problem: Problem) -> None:
    check_lazy(problem)
    if problem.dynamics.noise or problem.dynamics.decay:
        raise InputError(
            "learning.noise and learning.decay move the neurons at every α, so the tangent kernel does not stay fixed. "
            "Remove them, or leave out --method kernel and give a large network.alpha."
        )
    if (seconds := _seconds(problem, FIRST_POINTS)) > max(problem.budget, _ALWAYS_AFFORDED):
        raise InputError(
            f"The kernel method works on dense matrices, and {problem.process.size:,} states would take "
            f"{seconds:,.0f} s where solve.budget is {problem.budget:g}. {_OTHER_METHODS}"
        )


def _seconds(problem: Problem, points: int) -> float:
    """Nominal seconds for one level: each solve is an eigendecomposition, a Taylor series and the squarings."""
    size, squarings = float(problem.equation.size), 5 + math.log2(1 + problem.times[-1])
    one = 2 * size**2 * (size * (16 + squarings) + len(problem.times) * squarings) / FLOPS_PER_SECOND
    one += _PERIOD_SECONDS * problem.times[-1] / (problem.dynamics.target_period or np.inf)
    return 2 * one if has_closed_form(problem) else (2 + SCRAMBLES) * one + quadrature_seconds(problem, points)


def _bytes(problem: Problem) -> float:
    size, copies = float(problem.equation.size), 2 if has_closed_form(problem) else 2 + SCRAMBLES
    return 8 * size * ((10 + copies) * size + 3 * copies * len(problem.times))
