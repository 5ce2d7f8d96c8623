"""Meshes of rings and rays for two inner weights, where the filaments run outwards and boxes would cut across them.

Sizes are given at a coarseness of 1, and all shrink with it.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import replace

import numpy as np

from meanfield.arrays import Array
from meanfield.mesh.fan import KINK_INTERPOLANT_DEGREE, WIDEST_SECTOR, fan, fitted_rays, kink_angles
from meanfield.mesh.grading import upper_bound
from meanfield.mesh.grid import Grid
from meanfield.model.problem import Problem
from meanfield.solvers.fem.adapt.meshes.boxes import Sizer, choose_box, spared_mass
from meanfield.solvers.fem.adapt.pilot import Pilot
from meanfield.solvers.fem.space import LANES

_USUAL_ALLOWANCE = 1e-3  # which a coarseness of 1 about meets
_COARSEST = 1.5  # beyond this the rings cannot hold ν_0
_EVEN_RINGS = 3.0  # spreads of ν_0, within which the rings are about equally wide
_SPREADS_PER_SECTOR = 2.0  # at the mean of a start that is off centre
_EVENING = 0.3  # a power of the importance. Far neurons are rare, but ringing among them grows fastest.

_MOST_KINKS = 80  # more lie so close together that boxes average over them
_WEDGE, _THINNEST_WEDGE = 0.08, 0.02  # radians. The error goes as the width, but thinner ones ring too much.
_ALLOWANCE_PER_RETRY = 2.5  # the other sizes shrink slowly, since small cells at the centre ring most
_CENTRE = 0.5  # of the first ring, which the central cells take: they cannot follow the kinks

_FAR = 8.0  # in the distance over which σ changes: neurons that go farther than this see it as a step
_FAR_SECTOR = 0.25  # radians
_FAR_WIDTH = 0.7  # of a cell across a filament, in the distance over which σ changes
_SECTOR_GROWTH = 0.25  # sectors widen by at most this times the angle from a narrow one
_DIRECTIONS = 720  # at which their widths are worked out


class _FanSizer(Sizer, ABC):
    """Rings widen in proportion to their radius, so a few of them reach far."""

    intervals: int  # of a
    ring: float  # the share by which each ring is wider than the one before

    def __init__(self, problem: Problem, pilot: Pilot) -> None:
        super().__init__(problem, pilot)
        self._importance = pilot.importance**_EVENING * pilot.importance.sum() / (pilot.importance**_EVENING).sum()
        farthest = upper_bound(_polar(pilot)[0].max(axis=0), pilot.weights + pilot.importance, spared_mass(problem))
        # The rings are polygons, and come nearer than their corners.
        self._reach = max(np.abs(self.box[1:]).max(), farthest * (1 + self._style.margin)) / np.cos(WIDEST_SECTOR / 2)
        self._spread, distance = problem.initial.std[1:].min(), np.linalg.norm(problem.initial.mean[1:])
        self._widest = _SPREADS_PER_SECTOR * self._spread / max(float(distance), self._spread)

    @abstractmethod
    def _rays(self, coarseness: float) -> Array: ...

    def _all_edges(self, allowance: float) -> list[Array]:
        coarseness = min((allowance / _USUAL_ALLOWANCE) ** (1 / (self.degree + 1)), _COARSEST)
        a, counted = self._axes[0].counted(self.problem.tolerance)
        levels = np.linspace(0, counted[-1], LANES * math.ceil(self.intervals / coarseness / LANES) + 1)
        even = _EVEN_RINGS * self._spread
        span = np.log1p(self._reach / even)
        radii = even * np.expm1(np.linspace(0, span, math.ceil(span / self.ring / coarseness) + 1))
        radii[0] = _CENTRE * radii[1]
        return [np.interp(levels, counted, a), radii, self._rays(coarseness)]

    def _build(self, edges: list[Array]) -> Grid:
        a_edges, radii, rays = edges
        return fan(a_edges, radii, rays, self.degree)


class KinkSizer(_FanSizer):
    """For ReLU, with a wedge on each kink. The error is mostly the wedges', so each `retry` halves them."""

    intervals, ring = 8, 0.3

    def __init__(self, problem: Problem, pilot: Pilot, retry: int = 0) -> None:
        super().__init__(problem, pilot)
        self._wedge = _WEDGE / 2**retry
        self.allowance = problem.tolerance / _ALLOWANCE_PER_RETRY**retry

    @staticmethod
    def suits(problem: Problem, pilot: Pilot) -> bool:
        if problem.network.activation != "relu" or not _is_central(problem, pilot):
            return False
        return 0 < len(kink_angles(problem.features.inputs)) <= _MOST_KINKS

    def _rays(self, coarseness: float) -> Array:
        sector = min(WIDEST_SECTOR, coarseness * min(WIDEST_SECTOR, self._widest))
        return fitted_rays(self.problem.features.inputs, max(self._wedge * coarseness, _THINNEST_WEDGE), sector)

    def _build(self, edges: list[Array]) -> Grid:
        return replace(super()._build(edges), most_interpolant_degree=KINK_INTERPOLANT_DEGREE)


class FarSizer(_FanSizer):
    """For large V, which drives a few heavy filaments far out along rays.

    Sectors are so narrow that σ is resolved wherever a neuron goes, however rare. Where it is not, the velocity
    oscillates within a cell, and a large |a| turns that into a blow-up.
    """

    intervals, ring = 20, 0.18

    @staticmethod
    def suits(problem: Problem, pilot: Pilot) -> bool:
        if problem.network.activation in ("relu", "linear", "gaussian") or not _is_central(problem, pilot):
            return False
        travel = np.linalg.norm((pilot.theta - pilot.theta[0])[..., 1:], axis=2).max()
        return bool(travel > _FAR * _sigma_length(problem))

    def _rays(self, coarseness: float) -> Array:
        radius, angle = _polar(self.pilot)
        directions, farthest = np.linspace(0, 2 * np.pi, _DIRECTIONS + 1), np.full(_DIRECTIONS, 1e-300)
        np.maximum.at(farthest, np.searchsorted(directions[1:-1], angle), radius)
        widths = coarseness * (_FAR_WIDTH * _sigma_length(self.problem) / farthest).clip(
            0, min(_FAR_SECTOR, self._widest)
        )
        apart = np.abs((directions[1:, None] - directions[1:] + np.pi) % (2 * np.pi) - np.pi)
        counted = np.append(0, np.cumsum(directions[1] / (widths + _SECTOR_GROWTH * apart).min(axis=1)))
        levels = np.linspace(0, counted[-1], 2 * math.ceil(counted[-1] / 2), endpoint=False)
        return np.interp(levels, counted, directions)


def _is_central(problem: Problem, pilot: Pilot) -> bool:
    """Whether there are two inner weights, with mass about their origin. Otherwise most of a fan would be empty."""
    if problem.dimension != 3 or problem.mesh.box is not None:
        return False
    box = choose_box(problem, pilot)[1:]
    return bool((np.abs(box.mean(axis=1)) < np.ptp(box, axis=1).max()).all())


def _polar(pilot: Pilot) -> tuple[Array, Array]:
    w = pilot.theta[..., 1:]
    return np.linalg.norm(w, axis=2), np.arctan2(w[..., 1], w[..., 0]) % (2 * np.pi)


def _sigma_length(problem: Problem) -> float:
    """The distance in w over which σ changes."""
    return 1 / max(float(np.abs(problem.features.inputs).max()), 1e-300)
