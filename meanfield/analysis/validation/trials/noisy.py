"""The test of sampled or noisy segments, against correct simulations from the same frames.

Sampling noise enters through the drive, so it moves the neurons in few directions. Measuring a residual in the
covariance of the simulations, and not by its length, shows faults that are smaller than the noise.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from meanfield.analysis.validation.replay.replayer import Replayer
from meanfield.analysis.validation.replay.segments import Segment
from meanfield.analysis.validation.replay.variants import common_faults, discounts
from meanfield.analysis.validation.trials.exact import Trial, watched
from meanfield.arrays import Array
from meanfield.model.processes.sampling import Sampling
from meanfield.model.rules.policy_gradient import PolicyGradient
from meanfield.readers.snapshots.run import Run

_ROUNDS = (24, 64, 199)  # simulations so far; a clear case stops early
_LONG_ROUNDS = (24, 49)
_LONG = 2e8  # the work of one simulation, in neuron-state pairs, from which there are fewer
_STEP_OVERHEAD = 2e4  # what a step costs at any size, in pairs
_CLEARLY_INSIDE, _LOWEST_LIMIT = 3.0, 3.5  # standard deviations
_CLEARLY_OUTSIDE = 2.5  # times the limit
_RIDGE = 0.003  # the share of the total variance that is granted to every direction, seen or not
_LEAST_SPREAD = 0.5  # of a whitened statistic, which matters where the ridge outweighs the noise


class Unstable(Exception):
    """Correct simulations blow up, so they set no standard."""


class _Covariance:
    """The regularised covariance C of one segment's simulated residuals, which are the rows of `samples`."""

    def __init__(self, samples: Array, allowed: float) -> None:
        count = len(samples)
        self.ridge = _RIDGE * (samples**2).sum() / count + allowed**2
        variance, vectors = np.linalg.eigh(samples @ samples.T / count)
        kept = variance > 1e-6 * self.ridge
        self.axes = vectors[:, kept].T @ samples / np.sqrt(count * variance[kept, None])
        self.shrink = 1 - np.sqrt(self.ridge / (self.ridge + variance[kept]))
        self.white = self.whiten(samples)
        # Dividing a product with C⁻¹ by this leaves the sample out of C, as the user's residual is.
        self.left_out = 1 - (self.white**2).sum(axis=1) / count

    def whiten(self, rows: Array) -> Array:
        return (rows - (rows @ self.axes.T * self.shrink) @ self.axes) / np.sqrt(self.ridge)


class NoisyTrial(Trial):
    """The largest of several standardised statistics, over the largest that any simulation reached.

    They are the whitened length of each segment's residual, that of all segments, and its part along each common fault.
    """

    borderline = 1.0

    def __init__(self, replayer: Replayer, segments: Sequence[Segment], rounds: int = len(_ROUNDS)) -> None:
        super().__init__(replayer, segments)
        directions = [self.shifts(fault) for fault in common_faults(replayer)]
        directions.append([segment.start * (segment.end - segment.begin) for segment in segments])  # weight decay
        self._directions = [shifts for shifts in directions if all(np.isfinite(shift).all() for shift in shifts)]
        self._samples: list[list[Array]] = []  # by simulation, then by segment
        outputs = replayer.problem.equation.size
        work = sum(replayer.cost(segment) * (outputs * segment.run.width + _STEP_OVERHEAD) for segment in segments)
        for self.simulations in (_LONG_ROUNDS if work > _LONG else _ROUNDS)[:rounds]:
            self._calibrate()
            excess = self.own_excess
            if excess * self.limit < _CLEARLY_INSIDE or excess > _CLEARLY_OUTSIDE:
                break
        self.sure = 1 + 1.3 / self.limit  # nine times in ten

    def segment_excess(self, residuals: Sequence[Array]) -> Array:
        lengths = np.array([np.linalg.norm(part) for part in self._white(residuals)])
        centre, room = self._centre[: len(lengths)], self.limit * self._scale[: len(lengths)]
        too_quiet = (centre - room) / lengths.clip(1e-100) if self.replayer.problem.equation.is_noisy else 0.0
        return np.maximum(lengths / (centre + room), too_quiet)

    @property
    def loudness(self) -> float:
        """The length of the residuals, over that of correct runs."""
        own = np.mean([sum(row @ row for row in rows) for rows in self._samples])
        return float(np.sqrt(sum(np.sum(watched(residual) ** 2) for residual in self.residuals) / own))

    def excess(self, residuals: Sequence[Array]) -> float:
        return float(self._scores(residuals).max() / self.limit)

    def signal(self, shifts: Sequence[Array]) -> float:
        white = self._white(shifts)
        lengths = np.array([part @ part for part in white]) + self._centre[: len(white)] ** 2
        statistics = self._statistics(lengths, self._along @ np.concatenate(white)) + self._drift
        return float(self._standardised(statistics).max() / self.limit)

    def whiten(self, residuals: Sequence[Array]) -> Array:
        return np.concatenate(self._white(residuals))

    def _white(self, residuals: Sequence[Array]) -> list[Array]:
        return [one.whiten(watched(r)) for one, r in zip(self._covariances, residuals, strict=True)]

    def _calibrate(self) -> None:
        for seed in range(len(self._samples), self.simulations):
            ends = self.replayer.sketch(self.segments, self.paces, seed)
            self._samples.append([watched(end - own) for end, own in zip(ends, self.sketches, strict=True)])
            if not all(np.isfinite(row).all() for row in self._samples[-1]):
                raise Unstable
        by_segment = zip(zip(*self._samples, strict=True), self.allowed, strict=True)
        self._covariances = [_Covariance(np.array(rows), allowed) for rows, allowed in by_segment]
        along = np.array([self.whiten(shifts) for shifts in self._directions])
        self._along = along / np.linalg.norm(along, axis=1, keepdims=True).clip(1e-100)
        lengths = np.transpose([(s.white**2).sum(axis=1) / s.left_out for s in self._covariances])
        parts = np.hstack([s.white / s.left_out[:, None] for s in self._covariances]) @ self._along.T
        correct = self._statistics(lengths, parts)
        self._centre, self._scale = correct.mean(axis=0), correct.std(axis=0, ddof=1).clip(_LEAST_SPREAD)
        self._drift = np.where(np.arange(correct.shape[1]) > len(self.segments), self._centre, 0.0)
        others = self.simulations - 1
        scores = self._standardised(correct)
        # Each simulation's score against the mean and spread of the others alone.
        rest = ((others - scores**2 * self.simulations / others) / (others - 1)).clip(0.25)
        self.limit = max(_LOWEST_LIMIT, float((scores * self.simulations / others / np.sqrt(rest)).max()))

    def _scores(self, residuals: Sequence[Array]) -> Array:
        white = self._white(residuals)
        lengths = np.array([part @ part for part in white])
        return self._standardised(self._statistics(lengths, self._along @ np.concatenate(white)))

    @staticmethod
    def _statistics(squared_lengths: Array, parts: Array) -> Array:
        total = squared_lengths.sum(axis=-1, keepdims=True)
        return np.concatenate([np.sqrt(squared_lengths), np.sqrt(total), parts], axis=-1)

    def _standardised(self, statistics: Array) -> Array:
        scores = np.nan_to_num((statistics - self._centre) / self._scale, nan=np.inf, posinf=np.inf)
        # A fault has either sign. So has a length, where each neuron's own noise fixes how far it must stray.
        signed = 0 if self.replayer.problem.equation.is_noisy else len(self.segments) + 1
        scores[..., signed:] = np.abs(scores[..., signed:])
        return scores


def trials_of(declared: Replayer, segments: Sequence[Segment], rounds: int = len(_ROUNDS)) -> list[Trial]:
    """The tests of segments that are all sampled alike: one for each way in which they may be, the best fit first.

    Raises Unstable.
    """
    if not (segments[0].run.batch or declared.problem.equation.is_noisy):
        return [Trial(declared, segments)]
    trials: list[Trial] = []
    for sampling in _samplings(declared, segments[0].run):
        with suppress(Unstable):
            trials.append(NoisyTrial(replace(declared, sampling=sampling), segments, rounds))
    if trials:
        return sorted(trials, key=lambda trial: trial.own_excess)
    # Where even the full-batch replay diverges and the run does not, noise is not the reason.
    trial = Trial(declared, segments)
    if trial.own_excess < np.inf:
        raise Unstable
    return [trial]


def can_follow_a_path(declared: Replayer) -> bool:
    """Whether one trajectory visits the states as the rule weighs them."""
    return declared.process.is_on_policy or isinstance(declared.rule, PolicyGradient)


def _samplings(declared: Replayer, run: Run) -> list[Sampling]:
    if not (run.batch and discounts(declared) and can_follow_a_path(declared)):
        return [Sampling.INDEPENDENT]
    return [Sampling(run.training.sampling)] if run.training.sampling else list(Sampling)
