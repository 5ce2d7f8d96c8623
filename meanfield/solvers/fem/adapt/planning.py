"""Which meshes there are to try, and how each is to be stepped."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from meanfield.arrays import Array
from meanfield.compute.ranks import Ranks
from meanfield.mesh.grid import Grid
from meanfield.model.problem import Problem, Scheme
from meanfield.neurons.skeleton import skeleton
from meanfield.solvers.fem.adapt import cost
from meanfield.solvers.fem.adapt.attempt import Plan
from meanfield.solvers.fem.adapt.meshes.boxes import DensitySizer, Sizer
from meanfield.solvers.fem.adapt.meshes.fans import FarSizer, KinkSizer
from meanfield.solvers.fem.adapt.meshes.prescribed import file_grid, uniform_grid
from meanfield.solvers.fem.adapt.pilot import Pilot
from meanfield.solvers.fem.adapt.policy import Freedom, Refine
from meanfield.solvers.fem.operator.sigma import counted_states
from meanfield.solvers.fem.stepper import Controls

SKELETON_SHARE = 1e-3  # of the tolerance, to which a few states must span σ on the rest
_STEP_SHARE = 0.05  # of the tolerance, for one step's error in V; the flow contracts, so these hardly add up
# The scheme's savings. Each retry allows less, in case they caused the miss.
_SLOWED, _SLOWED_POWER, _SLOWED_PER_RETRY = 0.3, 2 / 3, 0.5  # the error goes about as (share slowed)^(3/2)
_FROZEN, _FROZEN_PER_RETRY = 3e-5, 0.25  # of the tolerance, in each of the thousands of cells at the region's edge
_ORDINARY_OUTPUT = 10.0  # of the neuron of largest |a|, in the tolerance's unit
_ROUND_OFF_MASS = 1e-17
_LEAST_DAMPED_DEGREE = 3  # below it, the highest mode is part of the second moments
# From an allowance that gives the coarsest mesh to one below round-off, in steps of a tenth of a cell's width.
_ALLOWANCES = 1e3 / 1.5 ** np.arange(110)
_PLAIN_RETRIES = 2  # after a cheap first mesh: one to get to the pilot's, and one to pass it
_LEAST_AXES = 3  # in a plane cells are cheap, so the unknowns grow as boldly as in space


class Planner:
    """Its answers depend only on the problem and the pilot, so they are the same on every rank and after a resume."""

    def __init__(self, problem: Problem, pilot: Pilot, film_times: Array, memory: float, ranks: Ranks) -> None:
        self.problem, self.pilot, self.film_times = problem, pilot, film_times
        self._memory, self._ranks = memory, ranks
        self._from_file = ranks.first(lambda: file_grid(problem))
        self.freedom = freedom_of(problem, self._from_file)
        self._plain = Sizer(problem, pilot)

    @cached_property
    def first(self) -> Grid:
        """The mesh that the pilot expects to meet the tolerance, or the user's."""
        return self._grid(self._plain, self.problem.tolerance)

    def coarser(self) -> Iterator[Grid]:
        """From the first mesh down to the coarsest."""
        yield from self._ladder(self._plain, 0, self.first.dofs)

    def finer(self, tried: list[Grid], step: Refine) -> Iterator[Grid]:
        """Meshes to follow those that were `tried`, the preferred first."""
        axes = 1 if self.freedom is Freedom.ALONG_A else max(_LEAST_AXES, self.problem.dimension)
        least, wanted = (tried[-1].dofs * growth**axes for growth in (min(step.least, step.growth), step.growth))
        sizer = self._sizer(step, tried)
        if sizer is self._plain and least < self.first.dofs:  # the pilot's own choice has not been refuted yet
            wanted = min(wanted, self.first.dofs)
        if isinstance(sizer, KinkSizer):  # its unknowns say little about its error
            yield self._grid(sizer, sizer.allowance)
        else:
            yield from self._ladder(sizer, least, wanted)
        # Where the narrow cells of a focused mesh cost too many steps, a plain one may still fit.
        yield from self._ladder(self._plain, least, wanted)

    def plan(self, name: str, grid: Grid, retry: int = 0) -> Plan:
        return make_plan(name, self.problem, grid, self.film_times, self.pilot.scale, self.freedom, retry)

    def cost(self, grid: Grid) -> cost.Cost:
        return cost.predict(grid, self.pilot, self._states, _scheme(self.problem, self.freedom).damping)

    def controls(self, plan: Plan) -> Controls:
        return Controls(
            plan.scheme,
            _STEP_SHARE * self.problem.tolerance * self.pilot.scale,
            self.pilot.stiffness_near,
            plan.frozen_mass,
            plan.slowed,
            skeleton=self._skeleton,
            visited=self.pilot.theta,
        )

    @property
    def _states(self) -> int:
        return counted_states(self.problem.features, len(self._skeleton[0]))

    @cached_property
    def _skeleton(self) -> tuple[Array, Array | None]:
        problem, visited = self.problem, self.pilot.theta.reshape(-1, self.problem.dimension)
        accuracy = SKELETON_SHARE * problem.tolerance
        return self._ranks.first(lambda: skeleton(problem.features, self._plain.box, visited, accuracy))

    def _sizer(self, step: Refine, tried: list[Grid]) -> Sizer:
        """For a mesh after the first. That one has boxes, which cost less where few neurons reach a kink or go far."""
        problem, pilot = self.problem, self.pilot
        if step.for_density:
            return DensitySizer(problem, pilot)
        if self.freedom is Freedom.EVERYTHING and KinkSizer.suits(problem, pilot):
            return KinkSizer(problem, pilot, len(tried) - 1)
        if self.freedom is Freedom.EVERYTHING and FarSizer.suits(problem, pilot):
            return FarSizer(problem, pilot)
        # A mesh that was coarser than the pilot asked for says nothing against the pilot's grading.
        retry = len(tried) - (_PLAIN_RETRIES if tried[0].dofs < self.first.dofs else 0)
        return Sizer(problem, pilot, retry) if retry > 0 else self._plain

    def _grid(self, sizer: Sizer, allowance: float) -> Grid:
        mesh = self.problem.mesh
        if mesh.cells is not None:
            return uniform_grid(sizer.box, np.array(mesh.cells), mesh.degree)
        if self._from_file is None:
            return sizer.grid(allowance, most=self._memory / np.float64().itemsize)
        if self._from_file.is_product:
            return replace(self._from_file, a_edges=sizer.edges(0, allowance))
        return self._from_file

    def _ladder(self, sizer: Sizer, least: float, wanted: float) -> list[Grid]:
        """From the coarsest mesh of `wanted` unknowns, or the first that passes the memory, down to `least`."""
        grids: dict[int, Grid] = {}
        for allowance in _ALLOWANCES:
            if (grid := self._grid(sizer, allowance)).dofs >= least:
                grids.setdefault(grid.dofs, grid)
            if grid.dofs >= wanted or cost.memory_of(grid, self._states) > self._memory:
                break
        return list(grids.values())[::-1]


def freedom_of(problem: Problem, from_file: Grid | None) -> Freedom:
    if from_file is not None:
        return Freedom.ALONG_A if from_file.is_product else Freedom.NOTHING
    return Freedom.EVERYTHING if problem.mesh.cells is None else Freedom.NOTHING


def make_plan(
    name: str, problem: Problem, grid: Grid, film_times: Array, scale: float, freedom: Freedom, retry: int = 0
) -> Plan:
    """`scale` is the tolerance's unit."""
    scheme, tolerance = _scheme(problem, freedom, retry), problem.tolerance
    # Mass that is held back does not cancel in V, so less may be where a neuron can put out more.
    output = max(1.0, problem.network.alpha * float(np.abs(grid.box[0]).max()) / scale / _ORDINARY_OUTPUT)
    frozen_mass = _FROZEN * tolerance / output * _FROZEN_PER_RETRY**retry
    slowed = _SLOWED * tolerance**_SLOWED_POWER * _SLOWED_PER_RETRY**retry
    return Plan(
        name,
        grid,
        scheme,
        film_times,
        _ROUND_OFF_MASS if freedom is Freedom.NOTHING else frozen_mass,
        slowed if scheme.slowing else 0.0,
    )


def _scheme(problem: Problem, freedom: Freedom, retry: int = 0) -> Scheme:
    """What the user allows, less what does not suit the mesh. A mesh that is given gets the plain scheme's answer."""
    mesh, allowed = problem.mesh, problem.mesh.scheme
    has_mode_to_spare = freedom is Freedom.EVERYTHING and mesh.degree >= _LEAST_DAMPED_DEGREE
    return replace(
        allowed,
        slowing=allowed.slowing and freedom is not Freedom.NOTHING,
        damping=allowed.damping and has_mode_to_spare,
        # It costs time, and only a density that is not resolved needs it.
        filtering=allowed.filtering and has_mode_to_spare and retry > 0 and problem.density_tolerance is None,
        # The solver's own walls meet only ringing. A user's may cut off mass that V needs.
        soft_walls=allowed.soft_walls and mesh.box is None and mesh.file is None,
    )
