"""The test of sampled legs, against honest simulations from the same frames with the same step and batch.

Sampling noise enters through the drive, so it moves the neurons in few directions. Measuring a residual in the
covariance of the simulations, and not by its length, shows faults that are smaller than the noise.
"""

from collections.abc import Sequence

import numpy as np

from meanfield.analysis.validation.dynamics import Dynamics
from meanfield.analysis.validation.faults import probes
from meanfield.analysis.validation.legs import Leg
from meanfield.analysis.validation.trial import Trial, watched
from meanfield.arrays import Array

_ROUNDS = (24, 64, 199)  # simulations so far; a clear case stops early
_LONG_ROUNDS = (24, 49)
_LONG = 2e8  # the work of one simulation, in neuron-state pairs, from which there are fewer
_STEP_OVERHEAD = 2e4
_CLEARLY_INSIDE, _LOWEST_LIMIT, _CLEARLY_OUTSIDE = 3.0, 3.5, 2.5
_RIDGE = 0.003  # the share of the total variance that is granted to every direction, seen or not
_LEAST_SPREAD = 0.5  # of a whitened statistic, which matters where the ridge outweighs the noise


class Unstable(Exception):
    """Honest simulations blow up, so they set no standard."""


class _Spread:
    """The regularised covariance C of one leg's simulated residuals, which are the rows of `samples`."""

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

    They are the whitened length of each leg's residual, that of all legs, and its part along each common fault.
    """

    borderline = 1.0

    def __init__(self, dynamics: Dynamics, legs: Sequence[Leg], rounds: int = len(_ROUNDS)) -> None:
        super().__init__(dynamics, legs)
        directions = [self.shifts(probe) for probe in probes(dynamics)]
        directions.append([leg.start * (leg.end - leg.begin) for leg in legs])  # weight decay
        self._directions = [shifts for shifts in directions if all(np.isfinite(shift).all() for shift in shifts)]
        self._samples: list[list[Array]] = [[] for _ in legs]
        pairs = dynamics.problem.process.size
        work = sum(dynamics.cost(leg) * (pairs * leg.run.width + _STEP_OVERHEAD) for leg in legs)
        for self.simulations in (_LONG_ROUNDS if work > _LONG else _ROUNDS)[:rounds]:
            self._calibrate()
            excess = self.excess(self.residuals)
            if excess * self.limit < _CLEARLY_INSIDE or excess > _CLEARLY_OUTSIDE:
                break
        self.sure = 1 + 1.3 / self.limit  # nine times in ten

    def leg_excess(self, residuals: Sequence[Array]) -> Array:
        lengths = np.array([np.linalg.norm(part) for part in self._white(residuals)])
        return lengths / (self._centre + self.limit * self._scale)[: len(lengths)]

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
        return [spread.whiten(watched(r)) for spread, r in zip(self._spreads, residuals, strict=True)]

    def _calibrate(self) -> None:
        for k, (leg, samples) in enumerate(zip(self.legs, self._samples, strict=True)):
            for m in range(len(samples), self.simulations):
                end = self.dynamics.sample(leg, self.paces[k], k * _ROUNDS[-1] + m)
                samples.append(watched(end - self.sketches[k]))
                if not np.isfinite(samples[-1]).all():
                    raise Unstable
        self._spreads = [_Spread(np.array(s), allowed) for s, allowed in zip(self._samples, self.allowed, strict=True)]
        along = np.array([self.whiten(shifts) for shifts in self._directions])
        self._along = along / np.linalg.norm(along, axis=1, keepdims=True).clip(1e-100)
        lengths = np.transpose([(s.white**2).sum(axis=1) / s.left_out for s in self._spreads])
        parts = np.hstack([s.white / s.left_out[:, None] for s in self._spreads]) @ self._along.T
        honest = self._statistics(lengths, parts)
        self._centre, self._scale = honest.mean(axis=0), honest.std(axis=0, ddof=1).clip(_LEAST_SPREAD)
        self._drift = np.where(np.arange(honest.shape[1]) > len(self.legs), self._centre, 0.0)
        others = self.simulations - 1
        scores = self._standardised(honest)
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
        scores[..., len(self.legs) + 1 :] = np.abs(scores[..., len(self.legs) + 1 :])  # a fault has either sign
        return scores


def try_legs(dynamics: Dynamics, legs: Sequence[Leg]) -> Trial:
    """The right test for legs that are all sampled or all full-batch. Raises Unstable."""
    if not legs[0].run.batch:
        return Trial(dynamics, legs)
    try:
        return NoisyTrial(dynamics, legs)
    except Unstable:
        # Where even the full-batch replay diverges and the run does not, noise is not the reason.
        trial = Trial(dynamics, legs)
        if trial.excess(trial.residuals) < np.inf:
            raise
        return trial
