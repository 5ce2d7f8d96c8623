"""Do networks of growing width converge to the PDE's solution, at the rate N^(−1/2)?"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from meanfield.analysis import depth, rates
from meanfield.analysis.distances import SlicedWasserstein
from meanfield.analysis.finite_size import FiniteSize
from meanfield.arrays import Array, finite_array
from meanfield.compute.memory import require_memory
from meanfield.compute.threads import thread_count
from meanfield.errors import InputError
from meanfield.model import checks
from meanfield.model.problem import Problem
from meanfield.model.settings import Particles
from meanfield.results.result import CrossCheck, Film, Result
from meanfield.solvers.clouds.particles import cloud_bytes, random_cloud
from meanfield.solvers.clouds.steppers import FlowStepper
from meanfield.solvers.clouds.tails import tail_cloud
from meanfield.solvers.clouds.track import track
from meanfield.solvers.deep.scope import is_degenerate
from meanfield.solvers.work import stage_seconds
from meanfield.stepping.context import Context
from meanfield.stepping.together import fill

WIDTHS = (64, 256, 1024, 4096)
SEEDS = 16
_FEWEST_SEEDS, _MOST_SEEDS = 4, 10_000
_MOST_TIMES = 32
_SAMPLES = 1 << 15
_FLOOR_POINTS, _FLOOR_SCRAMBLE = 8192, 200
_FILM_WIDTH, _FILM_ACCURACY = 512, 1e-4
_ACCURACY, _STEP_ERROR = 1 / 30, 1 / 10  # in tolerances: of one step, and of all that the steps leave
_ROUGH_TOLERANCE = 1e-3  # over kinks and noise, closer steps would cost much and be lost among the networks' own gaps
_PREDICTION_SECONDS, _WIDE = 1.0, 10**6  # at this width only the leading term of the gap is left
_USUAL_STAGES = 500  # of one network, for the progress bar


@dataclass(eq=False)
class CrossCheckState:
    gaps: list[Array | None]  # of each network, by width and then by seed


def cross_check(
    result: Result,
    widths: Sequence[int] | None = None,
    seeds: int | None = None,
    networks: Problem | None = None,
    context: Context | None = None,
) -> CrossCheck:
    """Train independent, undoubled networks of each width, and measure their gaps to `result` after time 0.

    The networks follow the result's problem, or `networks` where it is given. At each time, the gaps of the
    narrower half of the widths predict those of the wider half, down to the PDE's own error. The check fails where
    a gap exceeds its prediction by more than sampling explains.
    """
    context = context or Context(threads=thread_count())
    checks.instance(result, "result", Result, "mf.solve(problem)")
    if result.problem is None or not _is_checkable(result):
        raise InputError("A cross-check needs a solution of the PDE with its problem, and a saved time after 0.")
    is_deep = result.problem.network.layers > 1
    usual_widths, usual_seeds = (depth.WIDTHS, depth.SEEDS) if is_deep else (WIDTHS, SEEDS)
    sizes = _checked_widths(usual_widths if widths is None else widths)
    seeds = checks.whole(usual_seeds if seeds is None else seeds, "seeds", _FEWEST_SEEDS, _MOST_SEEDS)
    needed = context.threads * cloud_bytes(sizes[-1], result.problem.dimension)
    require_memory(needed, f"A width of {sizes[-1]:,}", "give lower widths", context.ranks)
    later = _checked_times(result.time)
    problem = _followed(result.problem, result.time[later])
    trained = problem if networks is None else _followed(_checked_like(networks, problem), problem.times)
    scale = max(np.abs(result.true_value).max(), np.abs(result.value[0]).max()) or 1.0
    value_floor = scale * (result.series["value_error_estimate"][later] + _STEP_ERROR * problem.tolerance)
    if is_deep:
        return depth.cross_check(trained, result.value[later], value_floor, sizes, seeds, context)
    distances = context.ranks.first(lambda: _distances(result, problem.times))
    costs = np.repeat([_USUAL_STAGES * stage_seconds(problem, width) for width in sizes], seeds)

    def one_network(index: int, context: Context) -> Array:
        context.display.expect(costs[index], costs[index + 1 :].sum() / context.threads)
        return _gaps(trained, sizes[index // seeds], index % seeds, result.value[later], scale, distances, context)

    with context.keeping("cross-check", CrossCheckState, lambda: CrossCheckState([None] * len(costs))) as state:
        within = context.within("cross-check")
        gaps = np.reshape(fill(state.gaps, one_network, within), (len(sizes), seeds, 2, len(later)))
        measure_floor = _measure_floor(problem, distances, within.within("floor"))
    failures = [
        failure
        for kind, (name, floor) in enumerate({"V": value_floor, "the measure": measure_floor}.items())
        for failure in rates.failures(name, gaps[:, :, kind], floor, np.array(sizes), problem.times)
    ]
    value_gap, measure_gap = np.sqrt((gaps**2).mean(axis=(1, 3))).T
    slope, measure_slope = (rates.slope(np.array(sizes), gap) for gap in (value_gap, measure_gap))
    return CrossCheck(
        sizes, value_gap.tolist(), slope, measure_gap.tolist(), measure_slope, not failures, seeds, failures
    )


def with_cross_check(result: Result, context: Context) -> Result:
    """`result` with its cross-check, and with one network's neurons in its film. It is unchanged if not `ok`."""
    problem, film = result.problem, result.film
    if problem is None or result.status != "ok" or result.cross_check or not (result.time > 0).any():
        return result
    if is_degenerate(problem):  # finite networks leave that limit, as the result's message says
        return result
    if film and film.particles is None:
        film = _with_neurons(film, problem, context.within("film"))
    check = cross_check(result, context=context)
    return replace(result, film=film, cross_check=_with_prediction(check, problem, context))


def expected_seconds(problem: Problem) -> float:
    """Of `with_cross_check`, nominal, for a problem of the usual difficulty."""
    if problem.network.layers > 1:
        return depth.expected_seconds(problem)
    widths = [*WIDTHS * SEEDS, 2 * _FLOOR_POINTS, _FILM_WIDTH]
    return _USUAL_STAGES * sum(stage_seconds(problem, width) for width in widths) + _PREDICTION_SECONDS


def _is_checkable(result: Result) -> bool:
    """Whether it holds a law of neurons after time 0, and not just one network of some width."""
    return result.frames is not None and "width" not in result.details and bool((result.time > 0).any())


def _checked_times(times: Array) -> Array:
    """The indices of those that a cross-check looks at."""
    later = np.flatnonzero(times > 0)
    return later[np.unique(np.linspace(len(later) - 1, 0, _MOST_TIMES).astype(int))]


def _with_prediction(check: CrossCheck, problem: Problem, context: Context) -> CrossCheck:
    """With the gap in V that the theory of finite width expects, if a little work reaches every time."""

    if problem.network.layers > 1:
        return check

    def predict() -> list[float]:
        undoubled = problem.replace(times=problem.times[_checked_times(problem.times)], particles=Particles())
        laws = FiniteSize(undoubled, _PREDICTION_SECONDS)
        return [float(np.sqrt(_WIDE * np.mean(gap**2))) for gap in (laws.gap(_WIDE), laws.gap_error(_WIDE))]

    gap, error = np.outer(context.ranks.first(predict), np.array(check.widths) ** -0.5)
    if not np.isfinite(gap + error).all():
        return check
    return replace(check, predicted_gap=gap.tolist(), predicted_gap_error=error.tolist())


def _checked_widths(widths: Sequence[int]) -> list[int]:
    given = finite_array(widths, "widths")
    if given.ndim != 1 or len(given) < 2 or given[0] < 1 or (given % 1).any() or (np.diff(given) <= 0).any():
        raise InputError(f"A cross-check got widths {given.tolist()}. Give 2 or more rising whole numbers from 1 up.")
    return [int(width) for width in given]


def _checked_like(networks: Problem, problem: Problem) -> Problem:
    checks.instance(networks, "networks", Problem, "result.problem.replace(...)")
    if (networks.process.size, networks.dimension) != (problem.process.size, problem.dimension):
        raise InputError("networks has other states or parameters than the result. Give a problem with the same ones.")
    return networks


def _followed(problem: Problem, times: Array) -> Problem:
    """`problem` at the `times`, with the tolerance that its networks are followed to."""
    is_rough = problem.equation.is_noisy or problem.features.has_kinks
    return problem.replace(times=times, tolerance=max(problem.tolerance, _ROUGH_TOLERANCE if is_rough else 0.0))


def _distances(result: Result, times: Array) -> dict[float, SlicedWasserstein]:
    moved = result.passive_neurons(times, _SAMPLES).astype(float) if result.can_move_neurons else None
    samples = (result.sample(t, _SAMPLES) for t in times) if moved is None else moved
    return {float(t): SlicedWasserstein(sample) for t, sample in zip(times, samples, strict=True)}


def _with_neurons(film: Film, problem: Problem, context: Context) -> Film:
    seed, ranks = problem.particles.seed, context.ranks
    stepper = FlowStepper(problem, random_cloud(problem, _FILM_WIDTH, seed, False, ranks), _FILM_ACCURACY, ranks)
    shown = track("neurons for the film", problem, stepper, context, film.time, show_neurons=True).film_neurons
    return replace(film, particles=np.array(shown)) if len(shown) == len(film.time) else film


def _gaps(
    problem: Problem,
    width: int,
    seed: int,
    value: Array,
    scale: float,
    distances: dict[float, SlicedWasserstein],
    context: Context,
) -> Array:
    """(2, times): one network's gap in V and in the measure; infinite once it has diverged."""
    ranks, stream = context.ranks, (problem.particles.seed, width, seed)
    cloud = random_cloud(problem, width, stream, False, ranks)
    stepper = FlowStepper(problem, cloud, _ACCURACY * problem.tolerance, ranks, seed=stream)
    stepper.accuracy *= min(1.0, scale / stepper.scale)  # its own V_0 is noise of size α/√N
    label, context = f"cross-check, width {width:,}, seed {seed + 1}", context.within(f"width-{width}-seed-{seed}")
    run = track(label, problem, stepper, context, measure=_measuring(distances, weighted=False))
    gaps = np.full((2, len(value)), np.inf)
    if count := len(run.output):
        gaps[:, :count] = problem.process.norm(problem.drive.value(np.array(run.output)) - value[:count]), run.measured
    return gaps


def _measure_floor(problem: Problem, distances: dict[float, SlicedWasserstein], context: Context) -> Array:
    """The PDE's own error in the measure, as its distance from a wide quadrature."""
    cloud = tail_cloud(problem, _FLOOR_POINTS, _FLOOR_SCRAMBLE, context.ranks)
    stepper = FlowStepper(problem, cloud, _ACCURACY * problem.tolerance, context.ranks, seed=_FLOOR_SCRAMBLE)
    context.display.expect(_USUAL_STAGES * stepper.learner.stage_seconds, 0.0)
    label = "cross-check, the measure by quadrature"
    found = track(label, problem, stepper, context, measure=_measuring(distances, weighted=True)).measured
    return np.pad(np.array(found, dtype=float), (0, len(problem.times) - len(found)))


def _measuring(distances: dict[float, SlicedWasserstein], weighted: bool) -> Callable[[FlowStepper], float]:
    def distance(stepper: FlowStepper) -> float:
        theta, weights = (np.concatenate(stepper.learner.ranks.gather(x)) for x in (stepper.theta.T, stepper.weights))
        return distances[stepper.time](theta, weights if weighted else None)

    return distance
