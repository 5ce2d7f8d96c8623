"""Follow one cloud of neurons through a problem's saved times."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from meanfield.arrays import Array
from meanfield.compute.ranks import Ranks
from meanfield.model.problem import Problem
from meanfield.results.result import Film
from meanfield.solvers.clouds.flow import Flow
from meanfield.solvers.clouds.steppers import Cloud, CloudStepper
from meanfield.stepping.context import Context, Record
from meanfield.stepping.film import film_times
from meanfield.stepping.journal import march

_FILM_NEURONS = 1024


@dataclass(frozen=True, eq=False)
class Track:
    """What one march of a cloud recorded. Its series stop early if the march broke down."""

    record: Record

    @property
    def value(self) -> Array:
        return self.record.get("value", np.empty((0, 1)))

    @property
    def second_moment(self) -> Array:
        return self.record.get("second_moment", np.empty((0, 1)))

    @property
    def scale(self) -> float:
        return float(self.record["scale"][0])

    @property
    def stages(self) -> int:
        return int(self.record["stages"])

    @property
    def diverged_at(self) -> float | None:
        return float(self.record["reached"]) if self.record["ended"] == "diverged" else None

    @property
    def fault(self) -> str:
        at = f"at t = {self.record['reached']:.4g}"
        return {
            "stalled": f"The time step shrank to nothing {at}: the velocity is not finite.",
            "over budget": f"The work passed the budget {at}: raise solve.budget, or end earlier. Neurons that stick "
            "on a kink keep steps short; the particle method with particles.step passes over kinks.",
        }.get(str(self.record["ended"]), "")

    @property
    def film(self) -> Film:
        return Film(self.record["film_time"], self.record["film_value"], self.record["film_particles"])

    def distance(self, other: "Track") -> Array:
        """max |V − V_other| at each saved time in the tolerance's measure; infinite where `other` did not get."""
        gaps, shared = np.full(len(self.value), np.inf), min(len(self.value), len(other.value))
        if shared:
            gaps[:shared] = np.abs(self.value[:shared] - other.value[:shared]).max(axis=1) / self.scale
        return gaps


def track(
    task: str,
    problem: Problem,
    start: Callable[[], CloudStepper],
    context: Context,
    film: Array | None = None,
    frames: Path | None = None,
    measure: Callable[[CloudStepper], Record] | None = None,
) -> Track:
    """March the stepper that `start` builds. At the saved times, store the neurons under `frames` and record what
    `measure` returns; at the times `film`, keep a few neurons for animations."""
    ranks, saved = context.ranks, {float(t): k for k, t in enumerate(problem.times)}
    filmed = np.empty(0) if film is None else film
    stepper: CloudStepper

    def begin() -> CloudStepper:
        nonlocal stepper
        stepper = start()
        return stepper

    def observe(time: float) -> Record:
        seen: Record = {"scale": np.array(stepper.scale)} if time == 0 else {}
        theta, weights = stepper.theta, stepper.flow.weights
        if time in saved:
            seen |= {"value": stepper.value, "second_moment": ranks.sum(theta**2 @ weights)}
            seen |= measure(stepper) if measure else {}
            if frames:
                ranks.write(frames / str(saved[time]), stepper.keys, {"theta": theta.T, "weight": weights})
        if time in filmed:
            shown = np.concatenate(ranks.gather(theta.T[_evenly_by_weight(weights, ranks)].astype(np.float32)))
            seen |= {"film_time": np.array(time), "film_value": stepper.value, "film_particles": shown}
        return seen

    stops = np.unique([0.0, *problem.times, *filmed])
    unit = stops[-1] / 1000 or 1.0  # steps lengthen as learning settles, so work goes roughly with log t
    return Track(march(task, begin, stops, observe, context, effort=lambda t: np.log1p(t / unit) / np.log(1001)))


def default_film_times(problem: Problem) -> Array:
    """Film times paced by the initial rate of learning."""
    cloud = Cloud.of(problem.initial.draw(256, 0))
    return film_times(problem.times, Flow(problem, cloud.weights).stiffness(np.ascontiguousarray(cloud.theta.T), 4))


def _evenly_by_weight(weights: Array, ranks: Ranks) -> Array:
    """This rank's part of a systematic sample of the whole cloud."""
    totals, counts = np.transpose(ranks.gather((weights.sum(), len(weights))))
    bounds = np.concatenate([[0.0], np.cumsum(totals)])
    shown = int(min(_FILM_NEURONS, counts.sum()))
    # Irregular offsets within the strata keep the sample from taking only one neuron of each mirrored pair.
    levels = (np.arange(shown) + np.random.default_rng(0).uniform(0.01, 0.99, shown)) / shown * bounds[-1]
    mine = levels[(bounds[ranks.rank] <= levels) & (levels < bounds[ranks.rank + 1])]
    return np.searchsorted(np.cumsum(weights), mine - bounds[ranks.rank]).clip(max=len(weights) - 1)
