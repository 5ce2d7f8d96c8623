"""The output at the saved and the film's times under one kernel, with its errors."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from meanfield.arrays import Array
from meanfield.errors import InputError
from meanfield.model.equation import DIVERGENCE
from meanfield.model.problem import Problem
from meanfield.solvers.lazy.flow import LazyFlow
from meanfield.solvers.lazy.frozen import ROUND_OFF, Frozen
from meanfield.stepping.film import film_times

_STANDARD_ERRORS = 4.0
_STEP_SHARE = 1e-4  # of the tolerance, for the local error of a step; steps are cheap beside the kernel
_FINEST_STEP = 3e-14  # the least relative error that LSODA accepts
_LOOSER_STEP = 10.0  # for the second solution, whose distance from the first is the error of both
_NEARLY = 0.1  # of the threshold of divergence, which every variant of the kernel must pass


@dataclass(frozen=True, eq=False)
class Evolution:
    """Errors are in the tolerance's measure. That at a saved time covers the film's times since the one before."""

    output: Array  # (T, K), at the saved times before any divergence
    sampling: Array  # (T,): from the quadrature of the kernel
    round_off: Array  # (T,): from round-off and steps
    scale: float
    diverged_at: float | None
    beyond_round_off: bool  # the output grows, but so late that round-off could be the cause
    film_time: Array
    film_output: Array


def evolve(problem: Problem, kernel: Array, initial: Array, scrambles: Sequence[tuple[Array, Array]] = ()) -> Evolution:
    """`kernel` and `initial` are the neurons' part. They are the mean of the `scrambles`, if there are any."""
    if not np.isfinite(kernel).all():
        raise InputError("The tangent kernel of ν_0 is not finite. Scale the inputs or initial.std down.")
    equation = problem.equation
    scale = problem.scale(initial + equation.initial_bias)

    def flow_of(kernel: Array, start: Array, lifted: bool = False) -> LazyFlow:
        accuracy = max(_STEP_SHARE * problem.tolerance, _FINEST_STEP) * (_LOOSER_STEP if lifted else 1)
        frozen = Frozen(kernel, problem.drive, start + equation.initial_bias, equation, lifted)
        return LazyFlow(frozen, equation, accuracy, scale)

    flow, limit = flow_of(kernel, initial), DIVERGENCE * scale
    filmed = film_times(problem.times, flow.fastest)
    stops = np.union1d(problem.times, filmed)
    output = flow(stops)
    passed = _passes(output, limit)
    end = flow.first_passage(limit, stops[passed][0]) if passed.any() else np.inf
    lifted, *others = (run(stops) for run in (flow_of(kernel, initial, True), *(flow_of(*one) for one in scrambles)))
    beyond_round_off = bool(passed.any() and end * flow.fastest * ROUND_OFF > 1)
    diverged = passed.any() and not beyond_round_off
    diverged = diverged and all(_passes(run, _NEARLY * limit).any() for run in (lifted, *others))

    times = problem.times[problem.times < end]
    kept = stops <= times.max(initial=-1)
    with np.errstate(all="ignore"):
        judged = problem.drive.judged(output[kept])
        round_off = equation.gap(lifted[kept], output[kept]) + ROUND_OFF * np.abs(judged).max(axis=1)
        sampling = np.zeros(len(judged))
        if others:
            # The output is not linear in K, so scrambles share a bias that their spread does not show.
            each = problem.drive.judged(np.array(others)[:, kept])
            noise = _STANDARD_ERRORS * each.std(axis=0, ddof=1) / math.sqrt(len(others))
            sampling = (noise + np.abs(each.mean(axis=0) - judged)).max(axis=1)
    saved, shown = np.searchsorted(stops, times), np.isin(stops, filmed) & (stops < end)
    first = np.append(0, saved + 1)[:-1]
    return Evolution(
        output[saved],
        np.maximum.reduceat(sampling, first) / scale,
        np.maximum.reduceat(round_off, first) / scale,
        scale,
        end if diverged else None,
        beyond_round_off,
        stops[shown],
        output[shown],
    )


def _passes(output: Array, limit: float) -> Array:
    return ~(np.abs(output).max(axis=1) < limit)
