"""Do networks of growing width converge to the PDE's solution, at the rate N^(−1/2)?"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.special import stdtrit

from meanfield.analysis.distances import SlicedWasserstein
from meanfield.arrays import Array
from meanfield.errors import InputError
from meanfield.model.problem import Problem
from meanfield.results.result import CrossCheck, Result
from meanfield.solvers.clouds.particles import random_cloud
from meanfield.solvers.clouds.quadrature import quadrature_cloud
from meanfield.solvers.clouds.steppers import CloudStepper, FlowStepper
from meanfield.solvers.clouds.track import track
from meanfield.stepping.context import Context, Record

WIDTHS = (64, 256, 1024, 4096)
SEEDS = 16
_MOST_TIMES = 32
_SAMPLES = 1 << 15
_FALSE_ALARMS = 0.002  # the chance that sampling alone fails a check
_FILM_WIDTH = 512


def cross_check(
    result: Result,
    widths: Sequence[int] = WIDTHS,
    seeds: int = SEEDS,
    networks: Problem | None = None,
    context: Context | None = None,
) -> CrossCheck:
    """Train independent, undoubled networks of each width, and measure their gaps to `result` after time 0.

    The networks follow the result's problem, or `networks` where it is given. At each time, the gaps of the
    narrower half of the widths predict those of the wider half, down to the PDE's own error. The check fails where
    a gap exceeds its prediction by more than sampling explains.
    """
    context = context or Context()
    later = np.flatnonzero(result.time > 0)
    if result.problem is None or result.method not in ("fem", "characteristics") or not len(later):
        raise InputError("A cross-check needs a solution of the PDE with its problem, and a saved time after 0.")
    if len(widths) < 2 or seeds < 4 or min(widths) < 1 or (np.diff(widths) <= 0).any():
        raise InputError(
            f"A cross-check got widths {list(widths)} and {seeds} seeds. Give 2 rising widths and 4 seeds or more."
        )
    later = later[np.unique(np.linspace(len(later) - 1, 0, _MOST_TIMES).astype(int))]
    problem = result.problem.replace(times=result.time[later])
    distance = context.ranks.first(lambda: {t: SlicedWasserstein(result.sample(t, _SAMPLES)) for t in problem.times})
    trained = networks.replace(times=problem.times) if networks else problem
    gaps = np.array(
        [[_gaps(trained, n, k, result.value[later], distance, context) for k in range(seeds)] for n in widths]
    )

    scale = problem.scale(result.value[0])
    value_floor = scale * (result.series["value_error_estimate"][later] + problem.tolerance / 10)
    floors = {"V": value_floor, "the measure": _measure_floor(problem, distance, context)}
    failures = [
        failure
        for kind, (name, floor) in enumerate(floors.items())
        for failure in _failures(name, gaps[:, :, kind], floor, np.array(widths), problem.times)
    ]
    value_gap, measure_gap = np.sqrt((gaps**2).mean(axis=(1, 3))).T
    slope, measure_slope = (
        float(np.polyfit(np.log(widths), np.log(gap + 1e-300), 1)[0]) for gap in (value_gap, measure_gap)
    )
    return CrossCheck(
        list(widths), value_gap.tolist(), slope, measure_gap.tolist(), measure_slope, not failures, seeds, failures
    )


def with_cross_check(result: Result, context: Context) -> Result:
    """`result` with its cross-check, and with one network's neurons in its film. It is unchanged if not `ok`."""
    problem, film = result.problem, result.film
    if problem is None or result.status != "ok" or result.cross_check or not (result.time > 0).any():
        return result
    if film and film.particles is None:
        cloud = random_cloud(problem, _FILM_WIDTH, problem.particles.seed, False, context.ranks)
        shown = track(
            "neurons for the film",
            problem,
            lambda: FlowStepper(problem, cloud, 1e-4, context.ranks),
            context,
            film.time,
        ).film
        film = replace(film, particles=shown.particles) if len(shown.time) == len(film.time) else film
    return replace(result, film=film, cross_check=cross_check(result, context=context))


def _gaps(
    problem: Problem, width: int, seed: int, value: Array, distance: dict[float, SlicedWasserstein], context: Context
) -> Array:
    """(2, times): one network's gap in V and in the measure; infinite once it has diverged."""
    ranks = context.ranks

    def start() -> FlowStepper:
        cloud = random_cloud(problem, width, (problem.particles.seed, width, seed), False, ranks)
        stepper = FlowStepper(problem, cloud, problem.tolerance / 30, ranks)
        stepper.accuracy *= min(1.0, problem.scale(value[0]) / stepper.scale)  # its own V_0 is noise of size α/√N
        return stepper

    def measure(stepper: CloudStepper) -> Record:
        return {"distance": np.array(distance[stepper.time](np.concatenate(ranks.gather(stepper.theta.T))))}

    run = track(f"cross-check, width {width:,}, seed {seed + 1}", problem, start, context, measure=measure)
    gaps = np.full((2, len(value)), np.inf)
    if count := len(run.value):
        gaps[:, :count] = problem.process.norm(run.value - value[:count]), run.record["distance"]
    return gaps


def _measure_floor(problem: Problem, distance: dict[float, SlicedWasserstein], context: Context) -> Array:
    """The PDE's own error in the measure, as its distance from characteristics: filaments are thinner than cells."""
    ranks = context.ranks

    def start() -> FlowStepper:
        return FlowStepper(problem, quadrature_cloud(problem.initial, 8192, 200, ranks), problem.tolerance / 30, ranks)

    def measure(stepper: CloudStepper) -> Record:
        theta, weights = (np.concatenate(ranks.gather(x)) for x in (stepper.theta.T, stepper.flow.weights))
        return {"distance": np.array(distance[stepper.time](theta, weights))}

    found = track("cross-check, the measure by quadrature", problem, start, context, measure=measure).record.get(
        "distance", np.empty(0)
    )
    return np.pad(found, (0, len(problem.times) - len(found)))


def _failures(name: str, gaps: Array, floor: Array, widths: Array, times: Array) -> list[str]:
    """`gaps` is (widths, seeds, times)."""
    if not np.isfinite(gaps).all():
        return [f"Some networks diverged, so the gap in {name} has no rate."]
    squares, narrow, seeds = gaps**2 + 1e-300, len(widths) // 2, gaps.shape[1]
    mean = squares.mean(axis=1)
    # Of log(mean), pooled over the narrow widths: a bias makes the wide ones look steadier than sampling is.
    variance = (
        np.maximum(
            (squares / mean[:, None]).var(axis=1, ddof=1),
            (squares / mean[:, None])[:narrow].var(axis=1, ddof=1).mean(axis=0),
        )
        / seeds
    )
    constant = np.exp(np.log(mean[:narrow] * widths[:narrow, None]).mean(axis=0))
    expected = np.sqrt(constant / widths[narrow:, None] + floor**2)
    noise = np.sqrt(variance[narrow:] + variance[:narrow].mean(axis=0) / narrow) / 2
    allowed = expected * np.exp(noise * stdtrit(2 * (seeds - 1), 1 - _FALSE_ALARMS / (2 * expected.size)))
    measured = np.sqrt(mean[narrow:])
    return [
        f"At t = {times[t]:g} and N = {widths[narrow + n]:,}, the gap in {name} is {measured[n, t]:.2g}; "
        f"the rate N^(−1/2) gives {expected[n, t]:.2g} and sampling allows {allowed[n, t]:.2g}."
        for n, t in np.argwhere(measured > allowed)
    ]
