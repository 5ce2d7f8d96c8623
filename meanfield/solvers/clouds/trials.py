"""How short the steps of characteristics must be, from trials on one small cloud."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from meanfield.model.problem import Problem
from meanfield.solvers.clouds.particles import least_accuracy
from meanfield.solvers.clouds.track import Track
from meanfield.solvers.clouds.verdict import Errors, moment_tolerance
from meanfield.stepping.agreement import until_agreed

_FIRST_ACCURACY, _TIGHTENING, _MOST_TRIALS = 1 / 30, 5.0, 6  # the first in tolerances
# The steps may take this share of the tolerance. Where they are of low order, shortening them costs more than points.
_SHARE, _ROUGH_SHARE = 0.1, 0.3
_ROUGH_GAPS = 1.5  # two trials of low order share part of their error, so the coarser is off by this many gaps
_PROGRESS = 0.6  # tightening leaves less than this share of an error of the steps, whatever their order


@dataclass(eq=False)
class Trials:
    runs: list[Track] = field(default_factory=list)  # in ever shorter steps
    other: Track | None = None  # another scramble, if it was needed


@dataclass(frozen=True, eq=False)
class Steps:
    """The scrambles take the `accuracies` in turn.

    There are two where a small cloud is so sensitive that shorter steps change it about as another scramble would.
    Its gaps are then chance, which the scatter of the scrambles holds already, and only bound the steps' bias.
    The bias itself shows between the scrambles of the one accuracy and those of the other.
    """

    accuracies: tuple[float, ...]
    errors: Errors  # from the trials, at all of the problem's times
    like: Track  # the trial that a scramble resembles

    def accuracy(self, scramble: int) -> float:
        return self.accuracies[scramble % len(self.accuracies)]


def choose_steps(problem: Problem, trials: Trials, run: Callable[[str, int, float], Track]) -> Steps:
    """`run(name, scramble, accuracy)` marches the small cloud. `trials` is kept for checkpoints."""
    runs, least = trials.runs, least_accuracy(problem)
    is_rough = problem.equation.is_noisy or problem.features.has_kinks

    def accuracy(trial: int) -> float:
        return max(problem.tolerance * _FIRST_ACCURACY / _TIGHTENING**trial, least)

    def gap(coarse: Track, fine: Track) -> float:
        """In tolerances."""
        errors = Errors.between(problem, coarse, fine)
        in_output = errors.covering_film(problem, fine.film_time).max() / problem.tolerance
        return max(in_output, errors.moments.max() / moment_tolerance(problem)) * (_ROUGH_GAPS if is_rough else 1.0)

    def will_do(coarse: Track, fine: Track) -> bool:
        no_use = len(fine.output) < len(problem.times) or accuracy(len(runs) - 2) == least
        return no_use or gap(coarse, fine) < (_ROUGH_SHARE if is_rough else _SHARE)

    def is_sensitive() -> bool:
        if len(runs) < 3 or not np.inf > gap(*runs[-2:]) > _PROGRESS * gap(*runs[-3:-1]):
            return False
        trials.other = trials.other or run("trial-other", 1, accuracy(0))
        return gap(*runs[-3:-1]) < gap(trials.other, runs[-1]) < np.inf

    def one_trial(trial: int) -> Track:
        return run(f"trial-{trial}", 0, accuracy(trial))

    settled = until_agreed(runs, one_trial, lambda *pair: will_do(*pair) or is_sensitive(), _MOST_TRIALS)
    last = len(runs) - 1
    if settled and not will_do(*runs[-2:]):
        return Steps((accuracy(last - 2), accuracy(last - 1)), _errors(problem, runs[:-1], is_rough), runs[-2])
    chosen = last - 1 if settled else last
    return Steps((accuracy(chosen),), _errors(problem, runs, is_rough), runs[chosen])


def _errors(problem: Problem, runs: list[Track], is_rough: bool) -> Errors:
    """Between the last two runs. Where the last did not get, the error of still longer steps stands in."""
    count, frames = len(problem.times), max(len(run.film_time) for run in runs)
    errors = Errors(np.full(count, np.inf), np.full(frames, np.inf), np.full((count, problem.dimension), np.inf))
    for coarse, fine in zip(runs[-3:-1], runs[-3:][1:], strict=True):
        found = Errors.between(problem, coarse, fine)
        for whole, part in (errors.output, found.output), (errors.film, found.film), (errors.moments, found.moments):
            whole[: len(part)] = part * (_ROUGH_GAPS if is_rough else 1.0)
    return errors
