"""What the verdict on a cloud covers, and the remedies where it is not `ok`."""

from dataclasses import dataclass

import numpy as np

from meanfield.arrays import Array
from meanfield.model.problem import Problem
from meanfield.results.result import Film
from meanfield.solvers.clouds.learner import least_moments
from meanfield.solvers.clouds.track import Track
from meanfield.stepping.ending import Ending
from meanfield.stepping.learning.flow import BUDGET_SHARE

_MOMENT_TOLERANCE, _MOMENT_TOLERANCES = 0.012, 3.0  # relative; or this many times the tolerance on V, if that is more
_ROUND_OFF = 2 * np.finfo(float).eps
_PROBED_NEURONS, _PROBED_OUTPUTS = 64, 32
_UNSCALED = 10.0  # inputs this large make learning a hundred times stiffer than inputs of size one
ADVICE_MARGIN = 3.0  # a budget that we advise is this many times what the work so far predicts


def moment_tolerance(problem: Problem) -> float:
    """On the relative error of each E θ_j²."""
    return max(_MOMENT_TOLERANCE, _MOMENT_TOLERANCES * problem.tolerance)


@dataclass(frozen=True, eq=False)
class Errors:
    """Of a cloud, at the saved times and the film's times that it reached."""

    output: Array  # (T,), in the tolerance's measure
    film: Array  # (F,), likewise
    moments: Array  # (T, d), relative

    @classmethod
    def between(cls, problem: Problem, coarse: Track, fine: Track) -> "Errors":
        """Wherever `fine` got. They are infinite where `coarse` did not."""
        outputs = dict(zip(problem.times, coarse.output, strict=False))
        outputs |= dict(zip(coarse.film_time, coarse.film_output, strict=True))

        def gaps(times: Array | list[float], found: list[Array]) -> Array:
            pairs = zip(times, found, strict=False)
            return np.array([problem.equation.gap(f, outputs[t]) if t in outputs else np.inf for t, f in pairs])

        moments, least = np.full((len(fine.output), problem.dimension), np.inf), least_moments(problem)
        for k, (one, other) in enumerate(zip(coarse.second_moment, fine.second_moment, strict=False)):
            moments[k] = np.abs(one - other) / (other + least)
        return cls(
            gaps(problem.times, fine.output) / fine.scale, gaps(fine.film_time, fine.film_output) / fine.scale, moments
        )

    def covering_film(self, problem: Problem, film_time: Array | list[float]) -> Array:
        """(T,): the error in the output at each saved time, or the largest in the film since the one before."""
        covered = np.append(self.output, 0.0)
        np.maximum.at(covered, np.searchsorted(problem.times[: len(self.output)], film_time), self.film)
        return covered[:-1]


def with_moments(problem: Problem, errors: Array, moment_errors: Array) -> Array:
    """`errors` (T,), raised above the tolerance wherever the moments miss theirs, and by as much."""
    excess = moment_errors.max(axis=1) / moment_tolerance(problem)
    return np.where(excess <= 1, errors, np.maximum(errors, excess * problem.tolerance))


def round_off(problem: Problem, scale: float) -> float:
    """The error that no number of neurons or steps removes, in the tolerance's measure.

    A neuron cannot move by less than the last digit of its weights, and the output is α times a sum that cancels.
    """
    return max(_lost_motion(problem) / scale, _lost_spread(problem))


def round_off_fault(problem: Problem, scale: float) -> str:
    """Why round-off leaves no room within the tolerance, if it does not."""
    if round_off(problem, scale) < problem.tolerance / 2:
        return ""
    if _lost_spread(problem) >= problem.tolerance / 2:
        least = problem.initial.std.max() * _lost_spread(problem) / problem.tolerance * 100
        return f"The neurons start closer together than round-off can follow. Raise initial.std to {least:.0e} or more."
    return (
        "The neurons move by less than round-off can follow, because α is so large beside V. "
        "So small a motion is the lazy limit: use --method kernel."
    )


def breakdown(problem: Problem, run: Track) -> str:
    """Why the steps gave out, with the remedy. It is empty if they did not."""
    if not run.broke_down:
        return ""
    if run.ending == Ending.OVER_BUDGET:
        needed = ADVICE_MARGIN * run.seconds * problem.times[-1] / max(run.reached, 1e-300) / BUDGET_SHARE
        cause = f"The work passed the budget at t = {run.reached:.4g}: try --set solve.budget={needed:.1e}"
        return f"{cause}, or end earlier. {scale_hint(problem)}".strip()
    cause = f"The time step shrank to nothing at t = {run.reached:.4g}: the velocity is not finite."
    return f"{cause} End earlier. {scale_hint(problem)}".strip()


def scale_hint(problem: Problem) -> str:
    """A sentence on the inputs' size, if that is likely to be why a solve is hard."""
    largest = np.abs(problem.drive.inputs).max()
    if largest < _UNSCALED * max(1.0, problem.network.width or 1.0):
        return ""
    return f"The likely cause is the scale of the inputs, which reach {largest:.3g}: rescale them to about −1 to 1."


def film_of(problem: Problem, time: Array | list[float], output: Array | list[Array], shown: Track) -> Film | None:
    """With the neurons of the track `shown`, if it has them at all of these times."""
    if not len(time):
        return None
    outputs, whole = np.array(output), shown.film_time[: len(time)] == list(time) and shown.film_neurons
    value = problem.drive.value(outputs)
    neurons = np.array(shown.film_neurons[: len(time)]) if whole and len(shown.film_neurons) >= len(time) else None
    return Film(np.array(time), value, neurons, output=None if np.array_equal(value, outputs) else outputs)


def _lost_motion(problem: Problem) -> float:
    """By how much the output changes if each weight does in its last digit."""
    theta, size = problem.initial.draw(_PROBED_NEURONS, 0).T, problem.equation.size
    features = problem.features.on(np.arange(0, size, -(-size // _PROBED_OUTPUTS)))
    changes = np.abs(features.gradients(theta) * theta[:, None]).sum(axis=0)
    return float(_ROUND_OFF * problem.network.alpha * changes.mean(axis=1).max())


def _lost_spread(problem: Problem) -> float:
    """The share of the differences between neurons that is lost once they have grown to an ordinary size."""
    law = problem.initial
    return float(_ROUND_OFF * max(1.0, np.abs(law.mean).max()) / law.std.max()) if law.std.any() else 0.0
