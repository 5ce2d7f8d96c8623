"""The particle method: one network of finite width, drawn at random from ν_0."""

from collections.abc import Sequence

import numpy as np

from meanfield.arrays import Array
from meanfield.compute.memory import gigabytes, require_memory
from meanfield.compute.ranks import Ranks
from meanfield.errors import InputError
from meanfield.model.problem import Problem
from meanfield.results.frames import Frames
from meanfield.results.result import Result
from meanfield.solvers.clouds.steppers import Cloud, FlowStepper, GradientStepper
from meanfield.solvers.clouds.track import Track, default_film_times, track
from meanfield.solvers.verdict import DIVERGENCE_ADVICE, conclude
from meanfield.stepping.context import Context

MAX_GRADIENT_STEPS = 1e8
_TIGHTENINGS = 4


def cloud_bytes(neurons: int, dimension: int) -> float:
    """The slopes of a step, the state, and the temporaries beside them."""
    return 8.0 * neurons * (16 * dimension + 4)


def check(problem: Problem, ranks: Ranks) -> None:
    width, step = problem.particles.width, problem.particles.step
    require_memory(cloud_bytes(width, problem.dimension), f"A width of {width:,}", "lower particles.width", ranks)
    if step and problem.times[-1] / step > MAX_GRADIENT_STEPS:
        raise InputError(
            f"particles.step is {step}, which makes {problem.times[-1] / step:.1e} steps; the limit is "
            f"{MAX_GRADIENT_STEPS:.0e}. Lengthen it, or leave it out to follow the exact flow."
        )


def forecast(problem: Problem) -> str:
    width = problem.particles.width
    return f"{width:,} neurons, {gigabytes(cloud_bytes(width, problem.dimension))}"


def random_cloud(problem: Problem, width: int, seed: int | Sequence[int], doubled: bool, ranks: Ranks) -> Cloud:
    """This rank's share of a random network. The draw does not depend on the number of ranks."""
    share = ranks.share(width)
    keys = np.arange(share.start, share.stop)
    return Cloud(problem.initial.draw(width, seed, doubled, share), np.full(len(keys), 1 / width), keys)


def solve(problem: Problem, context: Context) -> Result:
    settings = problem.particles
    cloud = random_cloud(problem, settings.width, settings.seed, settings.doubled, context.ranks)
    film = default_film_times(problem)
    diverged_advice = DIVERGENCE_ADVICE
    too_sensitive = "This network is too sensitive to follow that closely: loosen solve.tolerance or end earlier."
    if settings.step is None:
        run, estimates, stages = _follow_flow(problem, cloud, film, context)
    else:
        step = settings.step
        run = track(
            "gradient steps",
            problem,
            lambda: GradientStepper(problem, cloud, step, settings.batch, settings.seed, context.ranks),
            context,
            _on_steps(film, problem.times, step),
            context.frames,
        )
        # Discrete steps are their own exact solution, up to round-off.
        stages, estimates = run.stages, np.full(len(run.value), np.finfo(float).eps * (run.stages + 1))
        diverged_advice = "If the exact flow does not diverge, shorten particles.step or raise particles.batch."
    return conclude(
        problem,
        "particles",
        run.value,
        run.second_moment,
        estimates,
        diverged_advice if run.diverged_at is not None else "" if run.fault else too_sensitive,
        run.diverged_at,
        run.fault,
        dofs=settings.width * problem.dimension,
        stages=stages,
        details={"width": settings.width, "seed": settings.seed, "doubled": settings.doubled},
        film=run.film,
        frames=Frames(context.frames) if context.frames else None,
    )


def _follow_flow(problem: Problem, cloud: Cloud, film: Array, context: Context) -> tuple[Track, Array, int]:
    """Tighten the steps until two runs agree. Returns the last, its distance from the one before, and all stages."""

    def run(level: int) -> Track:
        accuracy = problem.tolerance / 10 / 8**level
        return track(
            f"particles, pass {level + 1}",
            problem,
            lambda: FlowStepper(problem, cloud, accuracy, context.ranks),
            context,
            film if level else None,
            context.frames if level else None,
        )

    last = run(0)
    stages = last.stages
    for level in range(1, _TIGHTENINGS + 1):
        before, last = last, run(level)
        stages += last.stages
        estimates = last.distance(before) + problem.tolerance / 10 / 8**level
        if (estimates <= problem.tolerance).all() or len(last.value) < len(problem.times):
            break
    return last, estimates, stages


def _on_steps(film: Array, times: Array, step: float) -> Array:
    """Move film times back onto whole steps, so that filming cuts no step short."""
    origins = np.union1d([0.0], times)
    origin = origins[np.searchsorted(origins, film, side="right") - 1]
    return np.unique(origin + np.floor((film - origin) / step) * step)
