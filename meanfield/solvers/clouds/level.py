"""The mean of independent scrambles, with its uncertainty."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from meanfield.arrays import Array
from meanfield.model.problem import Problem
from meanfield.passive.history import DriveHistory
from meanfield.solvers.clouds.learner import least_moments
from meanfield.solvers.clouds.track import Track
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
        cls, problem: Problem, points: int, tracks: list[Track], steps: Errors, least_scatter: Array, fault: str = ""
    ) -> "Level":
        """`steps` and `least_scatter` cover all of the problem's times. The scatter counts as at least the latter."""
        size, scale = problem.equation.size, min(run.scale for run in tracks)
        count, root = min(len(run.output) for run in tracks), np.sqrt(len(tracks))
        filmed = _filmed_alike(tracks)
        frames = min(len(run.film_time) for run in filmed)
        film_time = np.array(filmed[0].film_time[:frames])
        output, scatter = _mean_and_scatter(problem, [run.output for run in tracks], count, scale)
        film_output, film_scatter = _mean_and_scatter(problem, [run.film_output for run in filmed], frames, scale)
        moments = np.reshape([run.second_moment[:count] for run in tracks], (len(tracks), count, problem.dimension))
        moment_error = moments.std(axis=0, ddof=1) / (moments.mean(axis=0) + least_moments(problem))
        moment_error *= STANDARD_ERRORS / root

        def covering(saved: Array, film: Array) -> Array:
            return Errors(saved, film, moment_error).covering_film(problem, film_time)

        saved_error, film_error = (
            STANDARD_ERRORS * scatter / root,
            STANDARD_ERRORS * film_scatter / np.sqrt(len(filmed)),
        )
        least = STANDARD_ERRORS * least_scatter[:count] / root
        sampling_error, lost = np.maximum(covering(saved_error, film_error), least), round_off(problem, scale)
        lost = np.inf if fault else lost  # mass that is not seen may do anything
        film_uncertainty = film_error + steps.film[:frames] + lost
        uncertainty = covering(np.maximum(saved_error, least) + steps.output[:count] + lost, film_uncertainty)
        broken = next((breakdown(problem, run) for run in tracks if run.broke_down), "")
        return cls(
            points,
            tracks,
            scale,
            output.reshape(count, size),
            moments.mean(axis=0),
            np.mean([run.mass[:count] for run in tracks], axis=0),
            film_time,
            film_output.reshape(frames, size),
            covering(scatter, film_scatter),
            sampling_error,
            uncertainty,
            film_uncertainty,
            moment_error,
            moment_error + steps.moments[:count],
            round_off_fault(problem, scale) or broken or fault,
        )

    @property
    def diverged_at(self) -> float | None:
        times = [run.diverged_at for run in self.tracks if run.diverged_at is not None]
        return float(np.median(times)) if len(times) == len(self.tracks) and not self.fault else None

    @cached_property
    def drive_history(self) -> DriveHistory | None:
        """c(t), as the mean over the scrambles that recorded it."""
        histories = [run.drive_history for run in self.tracks if run.drive_history is not None]
        return DriveHistory.mean(histories) if histories else None


def _filmed_alike(tracks: list[Track]) -> list[Track]:
    """A track from an older release's checkpoint may have another film, or none."""
    latest = tracks[-1].film_time
    return [run for run in tracks if run.film_time and all(map(float.__eq__, run.film_time, latest))] or tracks[-1:]


def _mean_and_scatter(problem: Problem, series: list[list[Array]], count: int, scale: float) -> tuple[Array, Array]:
    """At the first `count` times: the mean output, and the largest standard deviation in all that is judged."""
    means, scatter = [], np.full(count, np.inf)
    for k in range(count):  # one time at once, since all of them may be large
        outputs = np.array([one[k] for one in series])
        means.append(outputs.mean(axis=0))
        if len(series) > 1:
            scatter[k] = problem.drive.judged(outputs).std(axis=0, ddof=1).max() / scale
    return np.array(means), scatter
