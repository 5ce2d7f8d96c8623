"""The mean of independent scrambles, with its uncertainty."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from meanfield.arrays import Array
from meanfield.model.problem import Problem
from meanfield.passive.history import DriveHistory
from meanfield.solvers.clouds.learner import least_moments
from meanfield.solvers.clouds.track import Track
from meanfield.solvers.clouds.trials import Steps
from meanfield.solvers.clouds.verdict import Errors, breakdown, round_off, round_off_fault

STANDARD_ERRORS = 3.0


@dataclass(frozen=True, eq=False)
class Level:
    """All scrambles at one number of points. Arrays cover the saved times and film times that every one reached."""

    points: int
    tracks: list[Track]
    scale: float
    output: Array  # (T, K)
    second_moment: Array  # (T, d)
    mass: Array  # (T,)
    film_time: Array  # (F,)
    film_output: Array  # (F, K)
    # These are in the tolerance's measure. Each entry of a (T,) also covers the film since the saved time before.
    scatter: Array  # (T,): the standard deviation over the scrambles
    sampling_error: Array  # (T,): the part of the uncertainty that more points remove
    uncertainty: Array  # (T,): with the error of the time steps, and round-off
    film_uncertainty: Array  # (F,)
    moment_sampling_error: Array  # (T, d), relative
    moment_uncertainty: Array  # (T, d), relative
    fault: str  # why the answer is not to be trusted, whatever its uncertainty

    @classmethod
    def of(
        cls, problem: Problem, points: int, tracks: list[Track], steps: Steps, least_scatter: Array, fault: str = ""
    ) -> "Level":
        """`least_scatter` has an entry for each of the problem's times, and the scatter counts as at least that."""
        size, scale = problem.equation.size, min(run.scale for run in tracks)
        count, filmed = min(len(run.output) for run in tracks), _filmed_alike(tracks)
        frames = min(len(run.film_time) for run in filmed)
        film_time, in_turn = np.array(filmed[0].film_time[:frames]), len(steps.accuracies) > 1

        def judged(outputs: Array) -> Array:
            return problem.drive.judged(outputs) / scale

        def relative(moments: Array) -> Array:
            return (moments / (moments.mean(axis=0) + least_moments(problem)))[..., None]

        saved = _Sample.of([run.output for run in tracks], count, judged, steps.errors.output, in_turn)
        film = _Sample.of([run.film_output for run in filmed], frames, judged, steps.errors.film, in_turn)
        moments = _Sample.of([run.second_moment for run in tracks], count, relative, steps.errors.moments, in_turn)

        def covering(at_saved: Array, at_film: Array) -> Array:
            return Errors(at_saved, at_film, moments.error).covering_film(problem, film_time)

        saved_error = np.maximum(saved.error, STANDARD_ERRORS * least_scatter[:count] / np.sqrt(len(tracks)))
        lost = np.inf if fault else round_off(problem, scale)  # mass that is not seen may do anything
        film_uncertainty = film.error + film.bias + lost
        broken = next((breakdown(problem, run) for run in tracks if run.broke_down), "")
        return cls(
            points,
            tracks,
            scale,
            saved.mean.reshape(count, size),
            moments.mean.reshape(count, problem.dimension),
            np.mean([run.mass[:count] for run in tracks], axis=0),
            film_time,
            film.mean.reshape(frames, size),
            covering(saved.scatter, film.scatter),
            covering(saved_error, film.error),
            covering(saved_error + saved.bias + lost, film_uncertainty),
            film_uncertainty,
            moments.error,
            moments.error + moments.bias,
            round_off_fault(problem, scale) or broken or fault,
        )

    @property
    def diverged_at(self) -> float | None:
        times = [run.diverged_at for run in self.tracks if run.diverged_at is not None]
        return float(np.median(times)) if len(times) == len(self.tracks) and not self.fault else None

    def looser_than(self, tolerance: float) -> str:
        """The option for a tolerance that this level would meet."""
        return f"--set solve.tolerance={min(0.5, 2 * self.uncertainty.max(initial=tolerance)):.1e}"

    @cached_property
    def drive_history(self) -> DriveHistory | None:
        """c(t), as the mean over the scrambles that recorded it."""
        histories = [run.drive_history for run in self.tracks if run.drive_history is not None]
        return DriveHistory.mean(histories) if histories else None


def _filmed_alike(tracks: list[Track]) -> list[Track]:
    """A track from an older release's checkpoint may have another film, or none."""
    latest = tracks[-1].film_time
    return [run for run in tracks if run.film_time and all(map(float.__eq__, run.film_time, latest))] or tracks[-1:]


class _Sample(NamedTuple):
    """A quantity over the scrambles, by time. All but the mean are the largest along the judged last axis."""

    mean: Array
    scatter: Array
    error: Array  # from sampling
    bias: Array  # from the steps

    @classmethod
    def of(
        cls, series: list[list[Array]], count: int, judged: Callable[[Array], Array], trial_gaps: Array, in_turn: bool
    ) -> "_Sample":
        """At the first `count` times. The scrambles may have taken two accuracies `in_turn`; see Steps."""
        scrambles, shape = len(series), (count, *trial_gaps.shape[1:])
        means, scatter, bias = [], np.full(shape, np.inf), np.full(shape, np.inf)
        bias[: len(trial_gaps)] = trial_gaps[:count]
        for k in range(count):  # one time at once, since all of them may be large
            found = np.array([one[k] for one in series])
            means.append(found.mean(axis=0))
            if scrambles > 1:
                found = judged(found)
                scatter[k] = found.std(axis=0, ddof=1).max(axis=-1)
            if in_turn and scrambles > 3:
                halves = found[::2], found[1::2]
                chance = np.sqrt(sum(half.var(axis=0, ddof=1) / len(half) for half in halves)).max(axis=-1)
                apart = np.abs(halves[0].mean(axis=0) - halves[1].mean(axis=0)).max(axis=-1)
                bias[k] = np.clip(apart - STANDARD_ERRORS * chance, 0.0, bias[k])
        return cls(np.array(means), scatter, STANDARD_ERRORS * scatter / np.sqrt(scrambles), bias)
