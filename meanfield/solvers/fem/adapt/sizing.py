"""Choose a graded rectilinear mesh from the pilot.

A cell of width h forgets where in it a neuron is, which spoils a share min(1, (h × roughness)^(p+1)) of what that
neuron adds to V. Along each axis, cells get the width at which the neurons near them spoil the same amount.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from meanfield.arrays import Array
from meanfield.mesh.grid import Grid
from meanfield.model.problem import Problem
from meanfield.solvers.fem.adapt.pilot import Pilot
from meanfield.solvers.fem.space import LANES

_SAMPLES = 8192  # along an axis, at which widths are worked out
_HALVINGS = 12  # of the box, down to the narrowest cell
_FEWEST_CELLS = 6
_NARROWEST = 1 / 64  # of the mean width
_SATURATION = 4.0  # a polynomial follows a function over this many of its scales
_LEEWAY_IN_A = 8.0  # V is linear in a, so errors along it count less
_MOST_COMPRESSION = 10.0


class _Style(NamedTuple):
    focus: float
    margin: float  # of the pilot's range, on each side
    growth: float  # widths change by at most this times the distance
    outliers: float  # the share of V whose roughness is not believed


_STYLES = (_Style(0.0, 0.12, 0.3, 0.05), _Style(0.2, 0.27, 0.4, 0.07), _Style(0.4, 0.52, 0.5, 0.14))


class Sizer:
    """Each `retry` has a wider box, in case the pilot missed the few neurons that go farthest, and more focus.

    Cells of w shrink towards the width of the filaments, by the power of the focus. They also move from the
    separatrices to the neurons of large |a|, whose errors grow fastest. The first is needed because roughness is a
    derivative, and is blind to a separatrix a short way from a filament.
    """

    def __init__(self, problem: Problem, pilot: Pilot, retry: int = 0) -> None:
        self.problem, self.pilot, self.degree = problem, pilot, problem.mesh.degree
        self._style = _STYLES[min(retry, len(_STYLES) - 1)]
        given = problem.mesh.box
        self.box = choose_box(problem, pilot, self._style.margin) if given is None else np.array(given, dtype=float)
        # Where ν is squeezed onto filaments, the ringing around them adds errors that roughness does not see.
        squeezed = np.log((pilot.sharpness / pilot.sharpness[0]).max(axis=(0, 2)))
        self._compression = min(np.exp(np.average(squeezed, weights=pilot.importance + 1e-300)), _MOST_COMPRESSION)
        self._spoilt = [self._log_spoilt(axis) for axis in range(problem.dimension)]

    def grid(self, allowance: float, most: float) -> Grid:
        """The mesh on which the neurons near a cell spoil about `allowance` of V, in the tolerance's measure.

        It is coarser where it would have more than `most` unknowns, since even its list of cells might not fit.
        """
        for looser in allowance * 2.0 ** np.arange(200):
            edges = [self.edges(axis, looser) for axis in range(len(self.box))]
            if math.prod((len(axis) - 1) * (self.degree + 1) for axis in edges) <= most:
                break
        return Grid.rectilinear(edges, self.degree)

    def edges(self, axis: int, allowance: float) -> Array:
        low, high = self.box[axis]
        x, widths = np.linspace(low, high, _SAMPLES + 1), self._widths(axis, allowance)
        counted = np.concatenate([[0], np.cumsum(np.diff(x) / widths)])
        # A jump of ν_0 belongs on a cell's edge.
        supports = (end for part in self.problem.initial.components for end in part.marginals[axis].support)
        pinned = np.interp(np.unique([low, high, *(end for end in supports if low < end < high)]), x, counted)
        counts = np.maximum(1, np.round(np.diff(pinned))).astype(int)
        if axis == 0:
            counts[counts.argmax()] += -counts.sum() % LANES  # a part of a chunk costs as much as a whole one
        levels = [np.linspace(pinned[k], pinned[k + 1], n + 1)[1:] for k, n in enumerate(counts)]
        return np.interp(np.concatenate([[0], *levels]), counted, x)

    def _widths(self, axis: int, allowance: float) -> Array:
        length, spoilt = np.ptp(self.box[axis]), self._spoilt[axis]
        level = np.log(allowance / self._compression * (_LEEWAY_IN_A if axis == 0 else 1))
        enough = spoilt <= level
        enough[-1] = True
        fine = np.maximum(enough.argmax(axis=0), 1)
        before, after = (spoilt[k, np.arange(_SAMPLES)] for k in (fine - 1, fine))
        halvings = fine - 1 + ((before - level) / np.maximum(before - after, 1e-9)).clip(0, 1)
        widths = (length / 2**halvings).clip(max=length / _FEWEST_CELLS)
        widths = widths.clip(min=_NARROWEST / np.mean(1 / widths))
        ramp = self._style.growth * length / _SAMPLES * np.arange(_SAMPLES)
        rightward = np.minimum.accumulate(widths - ramp) + ramp
        return np.minimum.accumulate((rightward + ramp)[::-1])[::-1] - ramp

    def _log_spoilt(self, axis: int) -> Array:
        """(halvings, samples): the most that a cell of each width at each place spoils at any time."""
        pilot, (low, high), focus = self.pilot, self.box[axis], self._style.focus
        place, frames = ((pilot.theta[..., axis] - low) / (high - low)).clip(0, 1 - 1e-12), len(pilot.time)
        importance = pilot.importance * np.abs(pilot.theta[..., 0]).max(axis=0) ** (2.5 * focus)
        importance *= pilot.importance.sum() / (importance.sum() + 1e-300)
        # A lone neuron on a separatrix stands for far less mass than it weighs.
        outliers = self._style.outliers * importance.sum()
        ceilings = [_upper_bound(r, importance, outliers) for r in pilot.roughness[..., axis]]
        roughness = np.minimum(pilot.roughness[..., axis], np.array(ceilings)[:, None])
        if axis > 0:
            roughness *= (pilot.sharpness[..., axis] / roughness).clip(1, 1e3) ** focus
        spoilt = np.empty((_HALVINGS + 1, _SAMPLES))
        for halving in range(_HALVINGS + 1):
            width = (high - low) / 2**halving
            share = (roughness * width / _SATURATION).clip(max=1) ** (self.degree + 1)
            bins = 2 ** (halving + 1)  # half cells, summed in threes so that no choice of edges is favoured
            index = (place * bins).astype(int) + bins * np.arange(frames)[:, None]
            sums = np.bincount(index.ravel(), (share * importance).ravel(), frames * bins).reshape(frames, bins)
            padded = np.pad(sums, ((0, 0), (1, 1)))
            worst = (sums + (padded[:, :-2] + padded[:, 2:]) / 2).max(axis=0)
            spoilt[halving] = worst[((np.arange(_SAMPLES) + 0.5) * bins / _SAMPLES).astype(int)]
        return np.log(spoilt + 1e-30)


def choose_box(problem: Problem, pilot: Pilot, margin: float = _STYLES[0].margin) -> Array:
    """(d, 2): all that the pilot visited, a margin, and the tails of ν_0 as far as they matter."""
    # What is cut from the tails of a does not cancel in V, and α magnifies it.
    output = problem.network.alpha * problem.initial.std[0] / float(pilot.scale)
    tails = problem.tolerance / 300 / np.array([max(1.0, output), *np.ones(problem.dimension - 1)])
    reach = np.clip(-ndtri(tails), 4.5, 8.0)
    corners = [part.from_normal(np.array([-reach, reach])) for part in problem.initial.components]
    # The few neurons that go farthest may be left to meet a wall, if they carry next to nothing.
    carried, spared = pilot.weights + pilot.importance, problem.tolerance / 100
    low, high = (
        side * np.array([_upper_bound(x, carried, spared) for x in (side * pilot.theta).max(axis=0).T])
        for side in (-1, 1)
    )
    start = pilot.theta[0]
    # The margin grows with how far mass travels, so that neurons which stay put get no empty cells.
    room = np.minimum(margin * (high - low), 2 * np.abs(pilot.theta - start).max(axis=(0, 1)) + 0.02 * (high - low))
    extent = np.vstack([*corners, low - room, high + room])
    return np.column_stack([extent.min(axis=0), extent.max(axis=0)])


def _upper_bound(x: Array, weights: Array, spared: float) -> float:
    order = np.argsort(-x)
    return float(x[order[min(int(np.searchsorted(np.cumsum(weights[order]), spared)), len(x) - 1)]])
