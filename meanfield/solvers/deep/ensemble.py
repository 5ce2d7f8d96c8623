"""The ensemble method: the infinite-width limit of a deep network, from many networks at growing widths."""

from dataclasses import replace
from functools import partial

import numpy as np

from meanfield.arrays import Array
from meanfield.compute.memory import memory_limit
from meanfield.compute.ranks import Ranks
from meanfield.errors import InputError
from meanfield.model.problem import Problem
from meanfield.results.frames import Frames
from meanfield.results.result import Film, Result
from meanfield.solvers.clouds.particles import least_accuracy
from meanfield.solvers.clouds.verdict import round_off, round_off_fault
from meanfield.solvers.deep.learner import require_fit, weight_count
from meanfield.solvers.deep.limit import RATIO, Level, Limit
from meanfield.solvers.deep.members import Member, even_start, film_times_of, in_batches, trained
from meanfield.solvers.deep.rare import rarest_share
from meanfield.solvers.deep.refinement import FIRST_WIDTH, Ensemble, refine
from meanfield.solvers.deep.scope import check_deep, motion_series, with_scaling_note
from meanfield.solvers.verdict import DIVERGENCE_ADVICE, conclude
from meanfield.stepping.context import Context

_FIRST_ACCURACY = 0.04  # of the tolerance, for the local error of a step
_STEP_SHARE = 0.15  # of the tolerance, for all steps together
_TIGHTENING, _MOST_TIGHTENINGS = 4.0, 4
_STEP_TRIALS = 4  # networks that are trained twice, to measure the error of the steps
_STEP_SAFETY = 2.0  # they are few and narrow, and the tighter run errs too
_FILM_STRIDE = 4  # every network must stop at every frame, so there are fewer than usual
_ALWAYS_AFFORDED = 60.0  # nominal seconds: a small budget limits refinement, and refuses no small problem
_STREAM = 19  # keeps these networks independent of those of other methods


def check(problem: Problem, ranks: Ranks) -> None:
    _refuse(problem)
    require_fit(problem, FIRST_WIDTH, "use --method particles with a small particles.width", ranks)


def forecast(problem: Problem) -> str:
    _refuse(problem)
    first = Ensemble(0.0)
    seconds, widths = first.pending_seconds(problem), first.widths
    return (
        f"first networks of widths {widths[0]} to {widths[-1]}, in about {seconds:.0f} s; "
        "then more and wider ones until the tolerance is met"
    )


def solve(problem: Problem, context: Context) -> Result:
    film = film_times_of(problem)[::_FILM_STRIDE]
    times, memory = np.unique([0.0, *problem.times, *film]), memory_limit(context.ranks) / context.ranks.size
    with (
        context.keeping("ensemble", Ensemble, partial(_begun, problem)) as ensemble,
        context.if_stopped(lambda: _result_so_far(ensemble, problem, times, film)),
    ):
        if ensemble.step_error is None:
            _choose_accuracy(ensemble, problem, times, context)
        while ensemble.advice is None:
            for level in ensemble.current():
                _fill(level, ensemble, problem, times, context)
            refine(ensemble, problem, memory)
    result = _result(ensemble, problem, times, film)
    if context.frames is None or ensemble.neurons is None:
        return result
    share = context.ranks.share(FIRST_WIDTH)
    for index, theta in enumerate(ensemble.neurons[np.searchsorted(times, result.time)]):
        rows = {"theta": theta[share], "weight": np.full(FIRST_WIDTH, 1 / FIRST_WIDTH)[share]}
        context.ranks.write(context.frames / str(index), np.arange(FIRST_WIDTH)[share], rows)
    return replace(result, frames=Frames(context.frames))


def _refuse(problem: Problem) -> None:
    if problem.network.layers == 1:
        raise InputError(
            "The ensemble method is for two hidden layers or more. Leave out --method: with one, the limit is a PDE, "
            "which the other methods solve far more accurately."
        )
    check_deep(problem)
    if (seconds := Ensemble(0.0).pending_seconds(problem)) > max(problem.budget, _ALWAYS_AFFORDED):
        raise InputError(
            f"The first networks of the ensemble would take {seconds:,.0f} s for {problem.equation.size:,} inputs, and "
            f"solve.budget is {problem.budget:g}. Raise it, or train one network with --method particles."
        )


def _begun(problem: Problem) -> Ensemble:
    return Ensemble(max(_FIRST_ACCURACY * problem.tolerance, least_accuracy(problem)), rarest_share(problem))


def _member(problem: Problem, width: int, accuracy: float, times: Array, seed: int) -> Member:
    start = even_start(problem, width, (problem.particles.seed, _STREAM, width, seed))
    return trained(problem, start, accuracy, times, keep_neurons=(width, seed) == (FIRST_WIDTH, 0))


def _choose_accuracy(ensemble: Ensemble, problem: Problem, times: Array, context: Context) -> None:
    """Tighten the steps until that hardly moves the mean of a few networks."""
    width = FIRST_WIDTH // RATIO

    def mean_output(accuracy: float) -> Array:
        level = Level(width, _STEP_TRIALS)
        train = partial(_member, problem, width, accuracy, times)
        for batch in in_batches(train, range(_STEP_TRIALS), problem, width, context):
            for member in batch:
                level.add(member, problem)
        ensemble.other_seconds += level.seconds
        return level.mean[:, : problem.equation.size]

    context.display.expect(
        2 * _STEP_TRIALS * ensemble.network_seconds(problem, width), ensemble.pending_seconds(problem)
    )
    context.display.progress("ensemble, trying the steps", 0.0)
    coarser = mean_output(ensemble.accuracy)
    for turn in range(1, _MOST_TIGHTENINGS + 1):
        finer = mean_output(ensemble.accuracy / _TIGHTENING)
        reached = int(np.isfinite(coarser + finer).all(axis=1).sum())
        size = np.maximum(problem.scale(finer[0]), np.abs(problem.drive.value(finer[:reached])).max(axis=1))
        errors = _STEP_SAFETY * problem.equation.gap(coarser[:reached], finer[:reached]) / size
        if errors.max() <= _STEP_SHARE * problem.tolerance or turn == _MOST_TIGHTENINGS:
            # Where the stops keep steps short, both runs take the same ones and their gap says nothing.
            errors = np.maximum(np.pad(errors, (0, len(times) - reached)), ensemble.accuracy * (times > 0))
            ensemble.step_error = np.maximum.accumulate(errors)
            return
        coarser, ensemble.accuracy = finer, ensemble.accuracy / _TIGHTENING


def _fill(level: Level, ensemble: Ensemble, problem: Problem, times: Array, context: Context) -> None:
    """Train the networks that `level` lacks."""
    if not (seeds := range(level.count, level.wanted)):
        return
    seconds = len(seeds) * ensemble.network_seconds(problem, level.width)
    context.display.expect(seconds, ensemble.pending_seconds(problem) - seconds)
    train = partial(_member, problem, level.width, ensemble.accuracy, times)
    for batch in in_batches(train, seeds, problem, level.width, context):
        for member in batch:
            level.add(member, problem)
            ensemble.neurons = ensemble.neurons if member.neurons is None else member.neurons
        label = f"ensemble, {level.wanted:,} networks of width {level.width:,}"
        context.display.progress(label, (level.count - seeds.start) / len(seeds))
        context.checkpoints.offer(context.place)


def _result_so_far(ensemble: Ensemble, problem: Problem, times: Array, film: Array) -> Result | None:
    """From the widest three levels that were filled."""
    return (
        _result(replace(ensemble, width=ensemble.judged_width), problem, times, film) if ensemble.judged_width else None
    )


def _result(ensemble: Ensemble, problem: Problem, times: Array, film: Array) -> Result:
    assert ensemble.step_error is not None
    limit, widest = Limit(problem, ensemble.current()), ensemble.current()[-1]
    sampling, bias = (problem.tolerance * limit.by_time(x)[0] for x in (limit.sampling(limit.counts), limit.bias))
    in_output, in_moments = limit.by_time(limit.bias + limit.sampling(limit.counts))
    reached = times[np.isfinite(limit.output).all(axis=1)][-1]
    saved = np.searchsorted(times, problem.times[problem.times <= reached])
    filmed = np.searchsorted(times, np.union1d(film[film <= reached], [reached]))

    def since_last_saved(errors: Array) -> Array:
        """The estimate at a saved time covers the film's frames before it."""
        return np.array([part.max() for part in np.split(errors, saved + 1)[:-1]])

    estimates = problem.tolerance * in_output + ensemble.step_error + round_off(problem, limit.scale)
    unseen = (times > 0) & ensemble.misses_neurons
    diverged_at = float(np.median(widest.diverged_at)) if len(widest.diverged_at) == widest.count else None
    result = conclude(
        problem,
        "ensemble",
        limit.output[saved],
        limit.second_moment[saved],
        since_last_saved(np.where(unseen, np.inf, estimates)),
        (ensemble.advice or "") if diverged_at is None else DIVERGENCE_ADVICE,
        diverged_at,
        round_off_fault(problem, limit.scale) or _fault(ensemble, in_output, in_moments),
        dofs=weight_count(problem, widest.width),
        stages=sum(level.stages for level in ensemble.levels.values()),
        series=motion_series(limit.feature_motion[saved])
        | {"sampling_error": since_last_saved(sampling), "width_error": since_last_saved(bias)},
        details={"widths": ensemble.widths, "networks": limit.counts.tolist(), "nominal_seconds": ensemble.seconds},
        film=Film(
            times[filmed],
            problem.drive.value(limit.output[filmed]),
            None if ensemble.neurons is None else ensemble.neurons[filmed].astype(np.float32),
        ),
    )
    return with_scaling_note(result, problem)


def _fault(ensemble: Ensemble, in_output: Array, in_moments: Array) -> str:
    for level in ensemble.current()[::-1]:
        if level.stuck:
            return f"The steps of a network of width {level.width:,} gave out ({level.stuck})."
        if level.diverged_at:
            return f"{len(level.diverged_at):,} of {level.count:,} networks of width {level.width:,} diverge."
    if ensemble.misses_neurons:
        return (
            f"A share of {ensemble.rarest_share:.0e} of the neurons can matter, and the networks hold too few of them."
        )
    if in_moments.max() > 1 >= in_output.max():
        return "V meets the tolerance, but the second moments or the motion of the features do not."
    return ""
