"""A run, cut into legs: the stretches between neighbouring frames, each of which is replayed on its own."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from meanfield.arrays import Array
from meanfield.readers.snapshots.run import Run

MAX_FRAMES = 33


@dataclass(frozen=True, eq=False)
class Leg:
    """The neurons `start` (N, d) at the time `begin` became `finish` at `end`."""

    run: Run
    begin: float
    end: float
    start: Array
    finish: Array

    @property
    def motion(self) -> float:
        return mean_length(self.finish - self.start)


def mean_length(shift: Array) -> float:
    """The mean length of the rows, or infinity if any is NaN. Unlike a mean square, a few strays do not rule it."""
    return float(np.nan_to_num(np.linalg.norm(shift, axis=1).mean(), nan=np.inf, posinf=np.inf))


def spaced(count: int, most: int = MAX_FRAMES) -> Array:
    """At most `most` evenly spaced indices below `count`, with both ends."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(int)


def legs_of(run: Run, frames: int) -> list[Leg]:
    """The legs between the first `frames` frames."""
    return [Leg(run, run.time[i], run.time[j], run.theta[i], run.theta[j]) for i, j in pairwise(spaced(frames))]
