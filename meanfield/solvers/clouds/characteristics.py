"""The PDE by its characteristics: particles from the points of a randomised quadrature, in any dimension.

Independent scrambles give the answer (their mean) and its error (their scatter). With noise, each has its own.
"""

import numpy as np

from meanfield.compute.memory import gigabytes
from meanfield.compute.ranks import Ranks
from meanfield.model.problem import Problem
from meanfield.results.frames import Frames
from meanfield.results.result import Result
from meanfield.solvers.clouds.level import STANDARD_ERRORS
from meanfield.solvers.clouds.particles import cloud_bytes
from meanfield.solvers.clouds.refinement import SCRAMBLES, first_points, neuron_count
from meanfield.solvers.clouds.refinement import Characteristics as Characteristics
from meanfield.solvers.clouds.refinement import CharacteristicsState as CharacteristicsState
from meanfield.solvers.clouds.verdict import film_of, moment_tolerance, scale_hint, with_moments
from meanfield.solvers.verdict import DIVERGENCE_ADVICE, conclude
from meanfield.solvers.work import stage_seconds
from meanfield.stepping.context import Context

_AIM = 0.95  # of the tolerances, since the uncertainty is itself an estimate
_USUAL_STAGES, _USUAL_TOLERANCE = 1000, 1e-3  # of one scramble, and what the first level usually reaches


def check(problem: Problem, ranks: Ranks) -> None:
    """The first level always fits, and each later one is checked when it is planned."""


def forecast(problem: Problem) -> str:
    neurons = neuron_count(problem, first_points(problem))
    size = gigabytes(cloud_bytes(neurons, problem.dimension))
    return f"{SCRAMBLES} scrambles of {neurons:,} points ({size}), then more until the tolerance is met"


def expected_seconds(problem: Problem) -> float:
    """Nominal, for a problem of the usual difficulty. It may be off by a factor of ten."""
    first_level = _USUAL_STAGES * stage_seconds(problem, neuron_count(problem, first_points(problem)))
    rate = 0.5 if problem.equation.is_noisy else 1.0
    more = max(1.0, 3 * _USUAL_TOLERANCE / problem.tolerance) ** (1 / rate)
    return min((SCRAMBLES * more + 3) * first_level, problem.budget)


def solve(problem: Problem, context: Context) -> Result:
    with context.keeping("characteristics", CharacteristicsState) as state:
        return finish(Characteristics(problem, context.within("characteristics"), state, keep=True))


def finish(solution: Characteristics) -> Result:
    """Refine `solution` to the problem's tolerance, and conclude."""
    problem = solution.problem
    with solution.context.if_stopped(lambda: _result(solution)):
        solution.refine(_AIM * problem.tolerance, problem.budget, moments=_AIM * moment_tolerance(problem))
    return _result(solution)


def _result(solution: Characteristics) -> Result:
    problem, level = solution.problem, solution.level
    frames, neurons = solution.frames(level.points), neuron_count(problem, level.points)
    by_steps = f"Shorter time steps no longer lower the error: try {level.looser_than(problem.tolerance)}."
    advice = "" if level.fault else f"{solution.obstacle or by_steps} {scale_hint(problem)}"
    series = {"standard_error": level.sampling_error / STANDARD_ERRORS}
    series["step_error"] = np.nan_to_num(level.uncertainty - level.sampling_error, nan=np.inf, posinf=np.inf)
    return conclude(
        problem,
        "characteristics",
        level.output,
        level.second_moment,
        with_moments(problem, level.uncertainty, level.moment_uncertainty),
        advice if level.diverged_at is None else DIVERGENCE_ADVICE,
        level.diverged_at,
        level.fault,
        level.mass,
        dofs=len(level.tracks) * neurons * problem.dimension,
        stages=solution.stages,
        details={"scrambles": len(level.tracks), "points": neurons},
        series=series,
        film=film_of(problem, level.film_time, level.film_output, level.tracks[0]),
        frames=Frames(frames) if frames else None,
        drive_history=level.drive_history,
    )
