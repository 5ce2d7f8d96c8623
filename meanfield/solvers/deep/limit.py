"""From the means of networks at three widths N/16, N/4 and N to the limit, with its error.

The mean of many networks is off by about c/N, so m_N + (m_N − m_{N/4})/3 is nearer the limit than m_N. The same
extrapolation from the two narrower widths tells how far off it still is: their difference equals its bias if that falls
as N^(−1/2), and exceeds it if it falls faster.
"""

from dataclasses import dataclass, field

import numpy as np
from scipy.special import stdtrit

from meanfield.arrays import Array
from meanfield.model.problem import Problem
from meanfield.solvers.clouds.verdict import moment_tolerance
from meanfield.solvers.deep.members import Member
from meanfield.stepping.ending import Ending

RATIO = 4  # between the widths
EXTRAPOLATION = np.array([0, -1, RATIO]) / (RATIO - 1)
BIAS = EXTRAPOLATION - np.roll(EXTRAPOLATION, -1)
_CONFIDENCE = 0.99  # that sampling moves one number by less than its allowance; the noise in the bias adds to that


@dataclass
class Level:
    """The running mean and variance of the networks of one width, as (F, columns)."""

    width: int
    wanted: int
    count: int = 0
    mean: Array = field(default_factory=lambda: np.zeros(()))
    squares: Array = field(default_factory=lambda: np.zeros(()))  # the sum of squared distances from the mean
    diverged_at: list[float] = field(default_factory=list)
    stuck: Ending | None = None  # why some network could not be followed
    stages: int = 0
    seconds: float = 0.0

    def add(self, member: Member, problem: Problem) -> None:
        columns = np.hstack(
            [member.output, _judged(problem, member.output), member.second_moment, member.feature_motion]
        )
        self.count, self.stages, self.seconds = (
            self.count + 1,
            self.stages + member.stages,
            self.seconds + member.seconds,
        )
        before = columns - self.mean
        self.mean = self.mean + before / self.count
        self.squares = self.squares + before * (columns - self.mean)
        if member.ending == Ending.DIVERGED:
            self.diverged_at.append(member.reached)
        elif member.ending != Ending.DONE:
            self.stuck = member.ending


class Limit:
    """The estimate from three `levels`, narrowest first, at their F times.

    Errors are (F, columns), over the judged outputs, the second moments and the motion of the features. Each is in
    units of what the tolerance allows it, and infinite from where a network broke down.
    """

    def __init__(self, problem: Problem, levels: list[Level]) -> None:
        self.levels, size, layers = levels, problem.equation.size, problem.network.layers
        means = np.array([level.mean for level in levels])
        limit, self._judged_count = np.tensordot(EXTRAPOLATION[1:], means[1:], 1), means.shape[-1] - size
        self._judged_count -= problem.dimension + layers
        self.output, self.second_moment = limit[:, :size], limit[:, -layers - problem.dimension : -layers].clip(0)
        self.feature_motion = limit[:, -layers:].clip(0)
        self.scale = problem.scale(self.output[0])
        allowed = np.hstack(
            [
                np.full((len(limit), self._judged_count), problem.tolerance * self.scale),
                moment_tolerance(problem) * np.maximum(self.second_moment, np.finfo(float).tiny),
                moment_tolerance(problem) * np.maximum(self.feature_motion, 1.0),  # features are about 1 in size
            ]
        )
        self.bias = _infinite_if_unknown(np.abs(np.tensordot(BIAS, means[..., size:], 1)) / allowed)
        spreads = np.array([np.sqrt(level.squares[:, size:] / (level.count - 1)) for level in levels])
        self._variances = _infinite_if_unknown(spreads / allowed) ** 2
        # Neurons that all start on a kink leave a bias as slow as N^(−1/2), so its estimate's noise counts in full.
        start_on_kink = problem.features.has_kinks and problem.network.parametrisation == "mean-field"
        self._noisy = EXTRAPOLATION + BIAS * start_on_kink

    @property
    def counts(self) -> Array:
        return np.array([level.count for level in self.levels])

    def sampling(self, counts: Array) -> Array:
        """The allowance for sampling, if the levels had so many networks."""
        return stdtrit(counts[1:].min() - 1, (1 + _CONFIDENCE) / 2) * self._standard_error(self._noisy, counts)

    def bias_noise(self, counts: Array) -> Array:
        """The standard error of `bias`."""
        return self._standard_error(BIAS, counts)

    def by_time(self, errors: Array) -> tuple[Array, Array]:
        """The largest of the `errors` in the output, and in the rest, as (F,)."""
        return errors[:, : self._judged_count].max(axis=1), errors[:, self._judged_count :].max(axis=1)

    def _standard_error(self, weights: Array, counts: Array) -> Array:
        used = weights != 0
        return np.sqrt(np.tensordot((weights**2 / counts)[used], self._variances[used], 1))


def _judged(problem: Problem, output: Array) -> Array:
    reached = np.isfinite(output).all(axis=1, keepdims=True)
    return np.where(reached, problem.drive.judged(np.where(reached, output, 0.0)), np.nan)


def _infinite_if_unknown(errors: Array) -> Array:
    return np.where(np.isnan(errors), np.inf, errors)
