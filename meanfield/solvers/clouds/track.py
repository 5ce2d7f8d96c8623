"""Follow one cloud of neurons through a problem's saved times and the film's."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from meanfield.arrays import Array
from meanfield.compute.ranks import Ranks
from meanfield.model.equation import Shared
from meanfield.model.problem import Problem
from meanfield.passive.history import DriveHistory
from meanfield.passive.recorder import DriveRecorder, recording_stops
from meanfield.solvers.clouds.flow import Flow
from meanfield.stepping.context import Context, Stepper
from meanfield.stepping.ending import Ending
from meanfield.stepping.film import film_times
from meanfield.stepping.learning.flow import AdaptiveStepper
from meanfield.stepping.march import march

_FILM_NEURONS = 1024
_PACING_NEURONS = 256  # enough for the initial rate to a few per cent
_EFFORT_RANGE = 1000  # steps lengthen as learning settles, so work goes with log t over about three decades


class Neurons(Stepper, Protocol):
    """A LearningStepper with neurons `theta` (d, n) on this rank, and their `weights` and `keys`."""

    output: Array

    @property
    def theta(self) -> Array: ...
    @property
    def weights(self) -> Array: ...
    @property
    def keys(self) -> Array: ...
    @property
    def shared(self) -> Shared: ...
    def theta_in(self, y: Array) -> Array: ...


@dataclass(eq=False)
class Track:
    """What one march of a cloud recorded. Its series stop early if the march broke down."""

    scale: float = 1.0
    output: list[Array] = field(default_factory=list)  # these four at the saved times
    second_moment: list[Array] = field(default_factory=list)
    mass: list[float] = field(default_factory=list)
    measured: list[Any] = field(default_factory=list)
    film_time: list[float] = field(default_factory=list)
    film_output: list[Array] = field(default_factory=list)
    film_neurons: list[Array] = field(default_factory=list)  # empty unless they were asked for
    recorder: DriveRecorder | None = None  # while the march lasts; then it gives the history
    drive_history: DriveHistory | None = None
    stages: int = 0
    seconds: float = 0.0  # nominal
    reached: float = 0.0
    ending: Ending | None = None  # until the march ends

    @property
    def diverged_at(self) -> float | None:
        return self.reached if self.ending == Ending.DIVERGED else None

    @property
    def broke_down(self) -> bool:
        """Whether the steps gave out, though learning does not diverge."""
        return self.ending not in (None, Ending.DONE, Ending.DIVERGED)


def track[S: Neurons](
    label: str,
    problem: Problem,
    stepper: S,
    context: Context,
    film: Array | None = None,
    frames: Path | None = None,
    measure: Callable[[S], Any] | None = None,
    *,
    show_neurons: bool = False,
    record_drive: bool = False,
    so_far: Callable[[Track], Any] = lambda _: None,
) -> Track:
    """March `stepper`, under a `context` with a place of its own.

    At the saved times, store the neurons under `frames` and keep what `measure` returns. At the times `film`, keep the
    output, and a few neurons to `show_neurons`. A stop carries the result that `so_far` makes of the track.
    """
    ranks, saved = context.ranks, {float(t): k for k, t in enumerate(problem.times)}
    filmed = set() if film is None else set(map(float, film))
    stops = np.unique([0.0, *saved, *filmed, *(recording_stops(problem) if record_drive else ())])
    glancing: AdaptiveStepper | None = stepper if isinstance(stepper, AdaptiveStepper) else None
    if glancing:  # landing on every time of the film would double its steps
        needed = np.isin(stops, [0.0, *problem.times, *(recording_stops(problem) if record_drive else ())])
        glancing.glances, stops = stops[~needed], stops[needed]
    chosen = cache(lambda: _evenly_by_weight(stepper.weights, ranks))
    unit = stops[-1] / _EFFORT_RANGE or 1.0

    def fresh() -> Track:
        return Track(stepper.state.scale, recorder=DriveRecorder() if record_drive else None)

    def record(stepper: S) -> None:
        if seen.recorder:
            seen.recorder.add(problem.equation, stepper.time, stepper.output, stepper.shared)

    def add_frame(time: float, theta: Array, output: Array) -> None:
        seen.film_time.append(time)
        seen.film_output.append(output)
        if show_neurons:
            shown = theta.T[chosen()].clip(-1e38, 1e38).astype(np.float32)
            seen.film_neurons.append(np.concatenate(ranks.gather(shown)))

    def after_step(stepper: S) -> None:
        for time, y, output in glancing.glanced() if glancing else []:
            add_frame(time, stepper.theta_in(y), output)
            if seen.recorder and time < stepper.time:
                seen.recorder.add(problem.equation, time, output, seen.recorder.shared or stepper.shared)
        record(stepper)

    def observe(stepper: S, time: float) -> None:
        theta, weights = stepper.theta, stepper.weights
        record(stepper)
        if time in saved:
            seen.output.append(stepper.output)
            seen.second_moment.append(ranks.sum(theta**2 @ weights))
            seen.mass.append(float(ranks.sum(weights @ np.isfinite(theta).all(axis=0))))
            if measure:
                seen.measured.append(measure(stepper))
            if frames:
                ranks.write(frames / str(saved[time]), stepper.keys, {"theta": theta.T, "weight": weights})
        if time in filmed:
            add_frame(time, theta, stepper.output)

    def effort(time: float) -> float:
        return np.log1p(time / unit) / np.log1p(_EFFORT_RANGE)

    with context.keeping("track", Track, fresh) as seen, context.if_stopped(lambda: so_far(seen)):
        if seen.ending is None:
            seen.ending = march(stepper, stops, observe, context, label, effort, after_step)
            seen.stages, seen.seconds, seen.reached = stepper.state.stages, stepper.state.seconds, stepper.time
        if seen.recorder:
            seen.drive_history, seen.recorder = seen.recorder.history(), None
    return seen


def default_film_times(problem: Problem) -> Array:
    """Film times paced by the initial rate of learning."""
    theta = np.ascontiguousarray(problem.initial.draw(_PACING_NEURONS, 0).T)
    return film_times(problem.times, Flow(problem, np.full(_PACING_NEURONS, 1 / _PACING_NEURONS)).stiffness(theta, 4))


def _evenly_by_weight(weights: Array, ranks: Ranks) -> Array:
    """This rank's part of a systematic sample of the whole cloud."""
    totals, counts = np.transpose(ranks.gather((weights.sum(), len(weights))))
    bounds = np.concatenate([[0.0], np.cumsum(totals)])
    shown = int(min(_FILM_NEURONS, counts.sum()))
    # Irregular offsets within the strata keep the sample from taking only one neuron of each mirrored pair.
    levels = (np.arange(shown) + np.random.default_rng(0).uniform(0.01, 0.99, shown)) / shown * bounds[-1]
    mine = levels[(bounds[ranks.rank] <= levels) & (levels < bounds[ranks.rank + 1])]
    return np.searchsorted(np.cumsum(weights), mine - bounds[ranks.rank]).clip(max=len(weights) - 1)
