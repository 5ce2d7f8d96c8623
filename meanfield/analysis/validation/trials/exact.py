"""The test of segments whose replay is exact. Residuals are lists of arrays like the network, one for each segment."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from meanfield.analysis.validation.replay.replayer import Replayer
from meanfield.analysis.validation.replay.segments import Segment, mean_length
from meanfield.arrays import Array
from meanfield.readers.snapshots.run import SINGLE

# The share of a segment's motion by which a replay may miss. An undeclared step has an error of its own.
_WITH_STEP, _WITHOUT_STEP = 1e-3, 5e-3
_AT_REST = 0.02  # a segment counts as moving at least this share of its run's longest one
_USUAL_STEPS = 1000
_DOUBLE, _DOUBLE_SUMS = 1e-14, 1e-11  # the round-off of double precision: in one frame, and over all the steps between
_ROUND_OFF_MARGIN = 1.5
_WATCHED_NUMBERS, _FEWEST_WATCHED, _MOST_WATCHED = 2048, 64, 512


class Trial:
    """The test of full-batch segments without noise. An `excess` above 1 is more than correct runs show."""

    borderline = 4.0  # an excess up to here is not enough to condemn a run
    sure = 1.0  # the excess at which a fault is reliably seen

    def __init__(self, replayer: Replayer, segments: Sequence[Segment]) -> None:
        self.replayer, self.segments = replayer, segments
        self.residuals = residuals(replayer, segments)
        self.paces = [replayer.pace(segment) for segment in segments]
        ends = [segment.finish - residual for segment, residual in zip(segments, self.residuals, strict=True)]
        self.sketches = replayer.sketch(segments, self.paces) if any(self.paces) else ends
        motions = [(segment.run, segment.motion) for segment in segments]
        longest = dict(sorted(motions, key=lambda pair: pair[1]))
        shares = [(_WITH_STEP if run.step else _WITHOUT_STEP) * (x + _AT_REST * longest[run]) for run, x in motions]
        self.allowed = np.add(shares, self._round_off())

    def segment_excess(self, residuals: Sequence[Array]) -> Array:
        return np.array([mean_length(residual) for residual in residuals]) / self.allowed

    def excess(self, residuals: Sequence[Array]) -> float:
        return float(self.segment_excess(residuals).max())

    @property
    def own_excess(self) -> float:
        return self.excess(self.residuals)

    def signal(self, shifts: Sequence[Array]) -> float:
        """The excess of a typical correct run whose frames were moved by `shifts`."""
        return self.excess(shifts)

    def whiten(self, residuals: Sequence[Array]) -> Array:
        """A linear map to one vector, in whose length all errors of correct runs weigh about the same."""
        return np.concatenate([watched(r) / allowed for r, allowed in zip(residuals, self.allowed, strict=True)])

    def shifts(self, other: Replayer) -> list[Array]:
        """About how far each segment would end from its replay under a training that is not much faster."""
        return [end - own for end, own in zip(other.sketch(self.segments, self.paces), self.sketches, strict=True)]

    def _round_off(self) -> list[float]:
        # Training carries the first frame's round-off along, and near instability magnifies it without bound.
        rng, jittered, allowed = np.random.default_rng(0), [], []
        for segment in self.segments:
            jitter = 1 + max(segment.run.rounding, _DOUBLE) * rng.uniform(-1, 1, segment.start.shape)
            jittered.append(replace(segment, start=segment.start * jitter))
        for segment, end, own in zip(
            self.segments, self.replayer.sketch(jittered, self.paces), self.sketches, strict=True
        ):
            run, size, carried = segment.run, mean_length(segment.finish), mean_length(end - own)
            # Rounding a nearly constant update errs the same way at each step, and can stop a slow neuron altogether.
            steps = (segment.end - segment.begin) / run.step if run.step else _USUAL_STEPS
            arithmetic = SINGLE * (4 + min(steps / 2, 20 * np.sqrt(steps))) if run.rounding else _DOUBLE_SUMS
            stored = run.rounding * size / 2 + (carried if carried < np.inf else 0.0)
            allowed.append(size * arithmetic + _ROUND_OFF_MARGIN * stored + 1e-100)
        return allowed


def residuals(replayer: Replayer, segments: Sequence[Segment]) -> list[Array]:
    return [segment.finish - end for segment, end in zip(segments, replayer.follow(segments), strict=True)]


def watched(shift: Array) -> Array:
    """A flat sample of the neurons, whose length is their root-mean-square shift."""
    count = max(_FEWEST_WATCHED, min(_MOST_WATCHED, _WATCHED_NUMBERS // shift.shape[1]))
    rows = shift[:: -(-len(shift) // count) | 1]  # an odd stride meets both neurons of a doubled start
    return rows.ravel() / np.sqrt(len(rows))
