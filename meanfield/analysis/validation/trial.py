"""Compare legs with their replays. Residuals are lists of (N, d) arrays, one for each leg."""

from collections.abc import Sequence

import numpy as np

from meanfield.analysis.validation.dynamics import Dynamics
from meanfield.analysis.validation.legs import Leg, mean_length
from meanfield.arrays import Array
from meanfield.readers.snapshots.run import SINGLE

# The share of a leg's motion by which a replay may miss. An undeclared step has an error of its own.
_WITH_STEP, _WITHOUT_STEP = 1e-3, 5e-3
_AT_REST = 0.02  # a leg counts as moving at least this share of its run's longest leg
_USUAL_STEPS = 1000


class Trial:
    """The test of full-batch legs, whose replay is exact. An `excess` above 1 is more than honest runs show."""

    borderline = 4.0  # an excess up to here is not enough to condemn a run
    sure = 1.0  # the excess at which a fault is reliably seen

    def __init__(self, dynamics: Dynamics, legs: Sequence[Leg]) -> None:
        self.dynamics, self.legs = dynamics, legs
        self.residuals = residuals(dynamics, legs)
        self.paces = [dynamics.pace(leg) for leg in legs]
        self.sketches = [
            dynamics.sketch(leg, pace) if pace else leg.finish - residual
            for leg, pace, residual in zip(legs, self.paces, self.residuals, strict=True)
        ]
        motions = [(leg.run, leg.motion) for leg in legs]
        longest = dict(sorted(motions, key=lambda pair: pair[1]))
        self.allowed = np.array(
            [
                (_WITH_STEP if run.step else _WITHOUT_STEP) * (motion + _AT_REST * longest[run]) + self._round_off(k)
                for k, (run, motion) in enumerate(motions)
            ]
        )

    def leg_excess(self, residuals: Sequence[Array]) -> Array:
        return np.array([mean_length(residual) for residual in residuals]) / self.allowed

    def excess(self, residuals: Sequence[Array]) -> float:
        return float(self.leg_excess(residuals).max())

    def signal(self, shifts: Sequence[Array]) -> float:
        """The excess of a typical honest run whose frames were moved by `shifts`."""
        return self.excess(shifts)

    def whiten(self, residuals: Sequence[Array]) -> Array:
        """A linear map to one vector, in whose length all errors of honest runs weigh about the same."""
        return np.concatenate([watched(r) / allowed for r, allowed in zip(residuals, self.allowed, strict=True)])

    def shifts(self, other: Dynamics) -> list[Array]:
        """About how far each leg would end from its replay under a dynamics that is not much faster."""
        sketches = zip(self.legs, self.paces, self.sketches, strict=True)
        return [other.sketch(leg, pace) - sketch for leg, pace, sketch in sketches]

    def _round_off(self, k: int) -> float:
        leg, run = self.legs[k], self.legs[k].run
        size = mean_length(leg.finish)
        # Rounding a nearly constant update errs the same way at each step, and can stop a slow neuron altogether.
        steps = (leg.end - leg.begin) / run.step if run.step else _USUAL_STEPS
        arithmetic = size * (SINGLE * (4 + min(steps / 2, 20 * np.sqrt(steps))) if run.rounding else 1e-11) + 1e-100
        # The dynamics carry the first frame's round-off along, and near instability they magnify it without bound.
        jitter = 1 + max(run.rounding, 1e-14) * np.random.default_rng(k).uniform(-1, 1, leg.start.shape)
        jittered = Leg(run, leg.begin, leg.end, leg.start * jitter, leg.finish)
        carried = mean_length(self.dynamics.sketch(jittered, self.paces[k]) - self.sketches[k])
        return arithmetic + 1.5 * (run.rounding * size / 2 + (carried if carried < np.inf else 0.0))


def residuals(dynamics: Dynamics, legs: Sequence[Leg]) -> list[Array]:
    return [leg.finish - dynamics.follow(leg) for leg in legs]


def watched(shift: Array) -> Array:
    """A flat sample of at most 512 neurons, whose length is their root-mean-square shift."""
    rows = shift[:: -(-len(shift) // max(64, min(512, 2048 // shift.shape[1]))) | 1]
    return rows.ravel() / np.sqrt(len(rows))
