"""Choose a graded mesh of boxes from the pilot."""

import math
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from meanfield.arrays import Array
from meanfield.mesh.grading import Demand, Grading, upper_bound
from meanfield.mesh.grid import Grid
from meanfield.model.problem import Problem
from meanfield.solvers.fem.adapt.pilot import Pilot
from meanfield.solvers.fem.space import LANES

_LEEWAY_IN_A = 8.0  # V is linear in a, so errors along it count less
_MOST_COMPRESSION = 10.0  # beyond it a filament is thinner than any cell, and thinner still changes nothing
_HEAVY_POWER = 2.5  # the errors of a neuron grow about as this power of its |a|
_MOST_SHARPENING = 1e3  # a filament may be infinitely thin
_CUT_SHARE, _SPARED_SHARE = 1 / 300, 1 / 100  # of the tolerance: cut from each tail of ν_0, and left to meet a wall
_REACH = 4.5, 8.0  # in standard deviations: enough for the moments, and as far as round-off lets a tail be seen
_LEAST_MARGIN = 0.02  # of the pilot's range


class _Style(NamedTuple):
    focus: float
    margin: float  # of the pilot's range, on each side
    growth: float  # see Grading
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
        heavy = pilot.importance * np.abs(pilot.theta[..., 0]).max(axis=0) ** (_HEAVY_POWER * self._style.focus)
        self._importance = heavy * pilot.importance.sum() / (heavy.sum() + 1e-300)

    def grid(self, allowance: float, most: float) -> Grid:
        """The mesh on which the neurons near a cell spoil about `allowance` of V, in the tolerance's measure.

        It is coarser where it would have more than `most` unknowns, since even its list of cells might not fit.
        """
        while math.prod((len(axis) - 1) * (self.degree + 1) for axis in self._all_edges(allowance)) > most:
            allowance *= 2
            if math.isinf(allowance):
                break
        return self._build(self._all_edges(allowance))

    def edges(self, axis: int, allowance: float) -> Array:
        # A jump of ν_0 belongs on a cell's edge. A part of a chunk of a costs as much as a whole one.
        jumps = [end for part in self.problem.initial.components for end in part.marginals[axis].support]
        leeway, multiple = (_LEEWAY_IN_A, LANES) if axis == 0 else (1, 1)
        return self._axes[axis].edges(leeway * allowance / self._compression, jumps, multiple)

    def _all_edges(self, allowance: float) -> list[Array]:
        return [self.edges(axis, allowance) for axis in range(len(self.box))]

    def _build(self, edges: list[Array]) -> Grid:
        return Grid.rectilinear(edges, self.degree)

    @cached_property
    def _axes(self) -> list[Grading]:
        pilot = self.pilot
        return [
            self._grading(pilot.theta[..., j], pilot.roughness[..., j], pilot.sharpness[..., j] if j else None, *ends)
            for j, ends in enumerate(self.box)
        ]

    def _grading(self, place: Array, roughness: Array, sharpness: Array | None, low: float, high: float) -> Grading:
        # A lone neuron on a separatrix stands for far less mass than it weighs.
        outliers = self._style.outliers * self._importance.sum()
        ceilings = [upper_bound(frame, self._importance, outliers) for frame in roughness]
        roughness = np.minimum(roughness, np.array(ceilings)[:, None])
        if sharpness is not None:
            roughness = roughness * (sharpness / roughness).clip(1, _MOST_SHARPENING) ** self._style.focus
        return Grading(Demand(place, roughness, self._importance), low, high, self.degree, self._style.growth)


class DensitySizer(Sizer):
    """For the density itself. All mass counts alike, and cells follow how sharp ν is, not what it adds to V."""

    def __init__(self, problem: Problem, pilot: Pilot) -> None:
        roughness = np.maximum(pilot.roughness, pilot.sharpness)
        super().__init__(problem, replace(pilot, roughness=roughness, importance=pilot.weights))
        self.box = Sizer(problem, pilot).box


def choose_box(problem: Problem, pilot: Pilot, margin: float = _STYLES[0].margin) -> Array:
    """(d, 2): all that the pilot visited, a margin, and the tails of ν_0 as far as they matter."""
    # What is cut from the tails of a does not cancel in V, and α magnifies it.
    output = problem.network.alpha * problem.initial.std[0] / pilot.scale
    tails = _CUT_SHARE * problem.tolerance / np.array([max(1.0, output), *np.ones(problem.dimension - 1)])
    reach = np.clip(-ndtri(tails), *_REACH)
    corners = [part.from_normal(np.array([-reach, reach])) for part in problem.initial.components]
    # The few neurons that go farthest may be left to meet a wall, if they carry next to nothing.
    carried = pilot.weights + pilot.importance
    low, high = (
        side * np.array([upper_bound(x, carried, spared_mass(problem)) for x in (side * pilot.theta).max(axis=0).T])
        for side in (-1, 1)
    )
    # The margin grows with how far mass travels, so that neurons which stay put get no empty cells.
    travel = np.abs(pilot.theta - pilot.theta[0]).max(axis=(0, 1))
    room = np.minimum(margin * (high - low), 2 * travel + _LEAST_MARGIN * (high - low))
    extent = np.vstack([*corners, low - room, high + room])
    return np.column_stack([extent.min(axis=0), extent.max(axis=0)])


def spared_mass(problem: Problem) -> float:
    """The weight and importance of the neurons that may be left to meet a wall."""
    return _SPARED_SHARE * problem.tolerance
