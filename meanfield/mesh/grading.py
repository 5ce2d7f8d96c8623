"""The widths of cells along one axis.

A cell of width h forgets where in it a neuron is, which spoils a share min(1, (h × roughness)^(p+1)) of what that
neuron adds to the answer. Cells get the width at which the neurons near them spoil the same amount, the allowance.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from meanfield.arrays import Array

_SAMPLES = 8192  # along the axis, at which widths are worked out
_HALVINGS = 12  # of the axis, down to the narrowest cell; the samples resolve no more
_FEWEST_CELLS = 6  # fewer cannot hold a Gaussian
_NARROWEST = 1 / 64  # of the mean width, since the narrowest cell sets the step
_SATURATION = 4.0  # a polynomial follows a function over this many of its scales


@dataclass(frozen=True, eq=False)
class Demand:
    """What n neurons at F times ask of an axis."""

    place: Array  # (F, n)
    roughness: Array  # (F, n)
    importance: Array  # (n,)


class Grading:
    """From `low` to `high`. Widths change by at most `growth` times the distance."""

    def __init__(self, demand: Demand, low: float, high: float, degree: int, growth: float) -> None:
        self.low, self.high, self._growth = low, high, growth
        self._spoilt = _log_spoilt(demand, low, high, degree)

    def edges(self, allowance: float, pinned: Iterable[float] = (), multiple: int = 1) -> Array:
        """With edges at the `pinned` places, and a `multiple` of cells."""
        x, counted = self.counted(allowance)
        ends = np.unique([self.low, self.high, *(end for end in pinned if self.low < end < self.high)])
        at_ends = np.interp(ends, x, counted)
        counts = np.maximum(1, np.round(np.diff(at_ends))).astype(int)
        counts[counts.argmax()] += -counts.sum() % multiple
        levels = [np.linspace(at_ends[k], at_ends[k + 1], n + 1)[1:] for k, n in enumerate(counts)]
        return np.interp(np.concatenate([[0], *levels]), counted, x)

    def counted(self, allowance: float) -> tuple[Array, Array]:
        """Places along the axis, and the number of cells up to each."""
        x = np.linspace(self.low, self.high, _SAMPLES + 1)
        return x, np.concatenate([[0], np.cumsum(np.diff(x) / self._widths(allowance))])

    def _widths(self, allowance: float) -> Array:
        length, spoilt, level = self.high - self.low, self._spoilt, np.log(allowance)
        enough = spoilt <= level
        enough[-1] = True
        fine = np.maximum(enough.argmax(axis=0), 1)
        before, after = (spoilt[k, np.arange(_SAMPLES)] for k in (fine - 1, fine))
        halvings = fine - 1 + ((before - level) / np.maximum(before - after, 1e-9)).clip(0, 1)
        widths = (length / 2**halvings).clip(max=length / _FEWEST_CELLS)
        widths = widths.clip(min=_NARROWEST / np.mean(1 / widths))
        ramp = self._growth * length / _SAMPLES * np.arange(_SAMPLES)
        rightward = np.minimum.accumulate(widths - ramp) + ramp
        return np.minimum.accumulate((rightward + ramp)[::-1])[::-1] - ramp


def upper_bound(x: Array, weights: Array, spared: float) -> float:
    """The largest x, once the largest that weigh `spared` together are left out."""
    order = np.argsort(-x)
    return float(x[order[min(int(np.searchsorted(np.cumsum(weights[order]), spared)), len(x) - 1)]])


def _log_spoilt(demand: Demand, low: float, high: float, degree: int) -> Array:
    """(halvings, samples): the most that a cell of each width at each place spoils at any time."""
    place, frames = ((demand.place - low) / (high - low)).clip(0, 1 - 1e-12), len(demand.place)
    spoilt = np.empty((_HALVINGS + 1, _SAMPLES))
    for halving in range(_HALVINGS + 1):
        width = (high - low) / 2**halving
        share = (demand.roughness * width / _SATURATION).clip(max=1) ** (degree + 1)
        bins = 2 ** (halving + 1)  # half cells, summed in threes so that no choice of edges is favoured
        index = (place * bins).astype(int) + bins * np.arange(frames)[:, None]
        sums = np.bincount(index.ravel(), (share * demand.importance).ravel(), frames * bins).reshape(frames, bins)
        padded = np.pad(sums, ((0, 0), (1, 1)))
        worst = (sums + (padded[:, :-2] + padded[:, 2:]) / 2).max(axis=0)
        spoilt[halving] = worst[((np.arange(_SAMPLES) + 0.5) * bins / _SAMPLES).astype(int)]
    return np.log(spoilt + 1e-30)
