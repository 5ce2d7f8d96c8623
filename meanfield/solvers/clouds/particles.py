"""The particle method: one network of finite width, drawn at random from ν_0."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from meanfield.arrays import Array
from meanfield.compute.memory import gigabytes, require_memory
from meanfield.compute.ranks import Ranks
from meanfield.errors import InputError
from meanfield.model.problem import Problem
from meanfield.results.frames import Frames
from meanfield.results.result import Result
from meanfield.solvers.clouds.learner import Cloud
from meanfield.solvers.clouds.steppers import FlowStepper, GradientStepper
from meanfield.solvers.clouds.track import Neurons, Track, default_film_times, track
from meanfield.solvers.clouds.verdict import Errors, breakdown, film_of, round_off, round_off_fault, with_moments
from meanfield.solvers.clouds.wedges import longest_step
from meanfield.solvers.verdict import DIVERGENCE_ADVICE, conclude
from meanfield.solvers.work import stage_seconds
from meanfield.stepping.agreement import until_agreed
from meanfield.stepping.context import Context
from meanfield.stepping.learning.descent import WHOLE_STEP

MAX_GRADIENT_STEPS = 1e8
MAX_TRANSITIONS = 1e12  # sampled in one run; drawing them takes about a day
_FIRST_ACCURACY, _TIGHTENING, _MOST_PASSES = 0.1, 8.0, 5  # the first in tolerances
_USUAL_STAGES = 600  # of a first pass, for the progress bar
_BYTES_PER_TRANSITION = 100


@dataclass(eq=False)
class ParticlesState:
    passes: list[Track] = field(default_factory=list)  # along the flow, in ever shorter steps


def cloud_bytes(neurons: int, dimension: int) -> float:
    """The slopes of a step, the state, and the temporaries beside them."""
    return 8.0 * neurons * (16 * dimension + 4)


def least_accuracy(problem: Problem) -> float:
    """Steps cannot be made more accurate than round-off."""
    return min(0.1, round_off(problem, problem.scale(np.zeros(problem.equation.size))))


def check(problem: Problem, ranks: Ranks) -> None:
    width = problem.particles.width
    require_memory(cloud_bytes(width, problem.dimension), f"A width of {width:,}", "lower particles.width", ranks)
    check_steps(problem, ranks)


def check_steps(problem: Problem, ranks: Ranks) -> None:
    step, batch = problem.particles.step, problem.particles.batch
    if step and (steps := problem.times[-1] / step) > MAX_GRADIENT_STEPS:
        raise InputError(
            f"particles.step is {step}, which makes {steps:.1e} steps; the limit is "
            f"{MAX_GRADIENT_STEPS:.0e}. Lengthen it, or leave it out to follow the exact flow."
        )
    if step and batch:
        if steps * batch > MAX_TRANSITIONS:
            raise InputError(
                f"particles.batch is {batch:,}, which makes {steps * batch:.1e} transitions in all; the limit is "
                f"{MAX_TRANSITIONS:.0e}. Lower it, or leave it out to train on all transitions at once."
            )
        require_memory(_BYTES_PER_TRANSITION * batch * ranks.size, f"A batch of {batch:,}", "lower it", ranks)


def forecast(problem: Problem) -> str:
    width = problem.particles.width
    return f"{width:,} neurons, {gigabytes(cloud_bytes(width, problem.dimension))}"


def random_cloud(problem: Problem, width: int, seed: int | Sequence[int], doubled: bool, ranks: Ranks) -> Cloud:
    """This rank's share of a random network. The draw does not depend on the number of ranks."""
    share = ranks.share(width)
    keys = np.arange(share.start, share.stop)
    return Cloud(problem.initial.draw(width, seed, doubled, share), np.full(len(keys), 1 / width), keys)


def solve(problem: Problem, context: Context) -> Result:
    settings, ranks = problem.particles, context.ranks
    cloud = random_cloud(problem, settings.width, settings.seed, settings.doubled, ranks)
    return train(
        problem,
        context,
        lambda accuracy: FlowStepper(problem, cloud, accuracy, ranks, seed=settings.seed).within(longest_step(problem)),
        lambda step: GradientStepper(
            problem, cloud, step, settings.batch, settings.seed, ranks, sampling=settings.sampling
        ),
        default_film_times(problem),
        stage_seconds(problem, settings.width),
        dofs=settings.width * problem.dimension,
    )


def train[S: Neurons](
    problem: Problem,
    context: Context,
    along_flow: Callable[[float], S],
    by_steps: Callable[[float], S],
    film: Array,
    stage: float,
    measure: Callable[[S], Any] | None = None,
    series: Callable[[Track], dict[str, Array]] = lambda _: {},
    **fields: Any,
) -> Result:
    """One network, by the stepper that `along_flow` makes for an accuracy, or `by_steps` for the problem's step.

    A `stage` takes that many nominal seconds. `series` gives the result's further series, from what `measure` saw.
    """
    settings, frames, least = problem.particles, context.frames, least_accuracy(problem)
    details = {"width": settings.width, "seed": settings.seed, "doubled": settings.doubled} | fields.pop("details", {})

    def result(run: Track, estimates: Array, stages: int, advice: str = "") -> Result:
        lost = round_off_fault(problem, run.scale)
        fault = lost or breakdown(problem, run)
        return conclude(
            problem,
            "particles",
            np.array(run.output),
            np.array(run.second_moment),
            estimates + round_off(problem, run.scale),
            "" if fault else advice,
            None if lost else run.diverged_at,
            fault,
            np.array(run.mass),
            stages=stages,
            details=details,
            series=series(run),
            film=film_of(problem, run.film_time, run.film_output, run),
            frames=Frames(frames) if frames else None,
            **fields,
        )

    def follow(place: str, label: str, stepper: S, times: Array) -> Track:
        def so_far(run: Track) -> Result:
            return result(run, np.full(len(run.output), np.inf), stepper.state.stages)

        within = context.within("particles").within(place)
        return track(label, problem, stepper, within, times, frames, measure, show_neurons=True, so_far=so_far)

    if settings.step is not None:
        context.display.expect(problem.times[-1] / settings.step * stage, 0.0)
        run = follow("steps", "gradient steps", by_steps(settings.step), _on_steps(film, problem, settings.step))
        advice = "If the exact flow does not diverge, shorten particles.step or raise particles.batch."
        # Discrete steps are their own exact solution, up to round-off.
        estimates = np.full(len(run.output), np.finfo(float).eps * (run.stages + 1))
        return _with_note(result(run, estimates, run.stages, advice if run.diverged_at is not None else ""), problem)

    def accuracy(index: int) -> float:
        return max(problem.tolerance * _FIRST_ACCURACY / _TIGHTENING**index, least)

    def one_pass(index: int) -> Track:
        expected = 2 * state.passes[-1].seconds if index else _USUAL_STAGES * stage
        context.display.expect(expected, 0.0 if index else 2 * expected)
        return follow(f"pass-{index}", f"particles, pass {index + 1}", along_flow(accuracy(index)), film)

    def agree(coarse: Track, fine: Track) -> bool:
        return len(fine.output) < len(problem.times) or _gaps(problem, coarse, fine).max() <= room()

    def room() -> float:
        return problem.tolerance - accuracy(len(state.passes) - 1) if least < problem.tolerance / 2 else np.inf

    with context.keeping("particles", ParticlesState) as state:
        until_agreed(state.passes, one_pass, agree, _MOST_PASSES)
    run = state.passes[-1]
    estimates = _gaps(problem, *state.passes[-2:]) + accuracy(len(state.passes) - 1)
    advice = "This network is too sensitive to follow that closely: loosen solve.tolerance or end earlier."
    stages = sum(each.stages for each in state.passes)
    return _with_note(result(run, estimates, stages, advice if run.diverged_at is None else DIVERGENCE_ADVICE), problem)


def _gaps(problem: Problem, coarse: Track, fine: Track) -> Array:
    errors = Errors.between(problem, coarse, fine)
    return with_moments(problem, errors.covering_film(problem, fine.film_time), errors.moments)


def _with_note(result: Result, problem: Problem) -> Result:
    """Say what the estimate of a random run leaves out."""
    chances = [("the batches", problem.particles.batch), ("the noise", problem.equation.is_noisy)]
    if not (random := " and ".join(name for name, present in chances if present)):
        return result
    note = (
        f"The error estimate is for this one draw of {random}. It leaves out the sampling error: "
        "compare runs with other values of particles.seed to see that."
    )
    return replace(result, message=f"{result.message} {note}".strip())


def _on_steps(film: Array, problem: Problem, step: float) -> Array:
    """Move film times back onto whole steps, so that filming cuts no step short."""
    stops, period = np.union1d([0.0], problem.times), problem.dynamics.target_period
    origin = stops[np.searchsorted(stops, film, side="right") - 1]
    if period:
        origin = np.maximum(origin, np.floor(film / period) * period)
    moved = origin + np.floor((film - origin) / step) * step
    nearest = stops[np.abs(moved[:, None] - stops).argmin(axis=1)]
    return np.unique(np.where(np.abs(moved - nearest) < WHOLE_STEP * step, nearest, moved))
