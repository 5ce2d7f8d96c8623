"""Meet the tolerance: solve, compare with characteristics, and refine until they agree or the means run out."""

from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np

from meanfield.arrays import Array
from meanfield.compute.memory import gigabytes, memory_limit
from meanfield.mesh.grid import Grid
from meanfield.model.problem import Problem
from meanfield.neurons.skeleton import skeleton
from meanfield.solvers.clouds.characteristics import Characteristics
from meanfield.solvers.fem.adapt import cost
from meanfield.solvers.fem.adapt.attempt import Plan, attempt
from meanfield.solvers.fem.adapt.comparison import (
    MOMENT_TOLERANCE,
    MOST_WALL_MASS,
    WALL_WEIGHT,
    Outcome,
    compare,
    sharpen,
)
from meanfield.solvers.fem.adapt.pilot import Pilot
from meanfield.solvers.fem.adapt.prescribed import file_grid, uniform_grid
from meanfield.solvers.fem.adapt.sizing import Sizer
from meanfield.stepping.context import Context, Record

_ATTEMPTS = 8
_NEXT_MESH = 4.0  # about, in the work of the mesh before
_EASED_TOP = 0.5
_REFERENCE_SHARE = 0.5  # of the budget


class Refinement:
    """Work is counted in nominal seconds, so the same choices are made on any machine and after a resume."""

    def __init__(self, problem: Problem, pilot: Pilot, reference: Characteristics, context: Context) -> None:
        self.problem, self.pilot, self.reference, self.context = problem, pilot, reference, context
        self.sizer = Sizer(problem, pilot)
        self.outcomes: list[Outcome] = []
        self.obstacle = ""
        self._work, self._slowdown = 0.0, 1.0
        self._memory = memory_limit(context.ranks)
        self._from_file = context.ranks.first(lambda: file_grid(problem))
        whole_file = self._from_file is not None and not self._from_file.is_product
        self.fixed = whole_file or problem.mesh.cells is not None
        # Below degree 3, the highest mode is part of the second moments.
        self._top = 1.0 if self.fixed or self._from_file or problem.mesh.degree < 3 else _EASED_TOP

    @property
    def best(self) -> Outcome:
        return max(self.outcomes, key=lambda outcome: outcome.merit(self.problem.tolerance))

    def run(self, attempts: int = _ATTEMPTS) -> None:
        problem = self.problem
        grid = self._grid(self.sizer, problem.tolerance)
        if self.fixed:
            self.solve(self.plan(grid))
            return
        self.reference.refine(1.2 * problem.tolerance, _REFERENCE_SHARE * problem.budget, later=0.6)
        if self._obstacle(grid):
            coarsest = self._grid(self.sizer, 1e9)
            if (affordable := self._affordable(self.sizer, grid.dofs, coarsest.dofs)) is None:
                # No mesh gets to the end, so go as far as a fair one holds and the budget lasts.
                plan = self.plan(grid if self._bytes(grid) <= self._memory else coarsest)
                self.solve(self._within(plan, max(self._remaining(), 0.2 * problem.budget)), may_give_up=True)
                return
            grid = affordable
        for number in range(1, attempts + 1):
            plan, spare = self.plan(grid), max(self._remaining(), 0.2 * problem.budget)
            room_for_more = number < attempts and 5 * plan.cost.seconds() * self._slowdown < self._remaining()
            outcome = self.solve(self._within(plan, 1.5 * spare), room_for_more)
            growth = self._growth_needed(outcome)
            if not growth:
                return
            if number == attempts:
                self.obstacle = f"{attempts} meshes did not reach it: try --method characteristics."
                return
            axes = 1 if self._from_file else max(3, problem.dimension)  # in a plane, cells are cheap: grow boldly
            sizer = Sizer(problem, self.pilot, number)
            # Where the narrow cells of a focused mesh cost too many steps, a less focused one may still fit.
            wanted, least = grid.dofs * growth**axes, grid.dofs * 1.12**axes
            finer = self._affordable(sizer, wanted, least) or self._affordable(self.sizer, wanted, least)
            if finer is None:
                if outcome.attempt.ended == "doomed":  # nothing finer follows after all, so see this one to its end
                    self.solve(self._within(plan, 1.5 * spare))
                return
            grid = finer

    def plan(self, grid: Grid, earlier: Record | None = None) -> Plan:
        problem, pilot = self.problem, self.pilot
        # Mass that is held back does not cancel in V, so the threshold falls with what a neuron can put out.
        output = max(1.0, problem.network.alpha * float(np.abs(grid.box[0]).max() / pilot.scale) / 10)
        negligible = 1e-17 if self.fixed else 3e-5 * problem.tolerance / output / 4 ** len(self.outcomes)
        states, spread = self._skeleton
        escaped = grid.locate(pilot.theta.reshape(-1, problem.dimension))[0].reshape(len(pilot.time), -1) < 0
        frame = np.searchsorted(pilot.time, problem.times).clip(max=len(pilot.time) - 1)
        outside = (np.logical_or.accumulate(escaped) @ pilot.weights)[frame]
        return Plan(
            grid,
            states,
            spread,
            self._cost(grid),
            outside,
            negligible,
            0.0 if self.fixed else 0.3 * problem.tolerance ** (2 / 3) / 2 ** len(self.outcomes),
            self._top,
            earlier=earlier or {},
        )

    def solve(self, plan: Plan, may_give_up: bool = False) -> Outcome:
        problem, context, level = self.problem, self.context, self.reference.level
        frames = context.frames / f"mesh-{len(self.outcomes) + 1}" if context.frames else None
        if frames and (begun := self._begun(frames)) and begun.mark != plan.grid.mark:
            plan = replace(self.plan(begun, plan.earlier), most_updates=plan.most_updates)

        def doomed(index: int, value: Array) -> bool:
            gap = np.abs(value - level.value[index]).max() / level.scale
            return bool(gap - 0.7 * level.uncertainty[index] > 0.9 * problem.tolerance)

        done = attempt(
            self._task(plan.grid), problem, self.pilot, plan, context, frames, doomed if may_give_up else None
        )
        # Cells outside the updated region still cost a little.
        updated = 0.15 + 0.85 * done.record.get("updated", np.ones(1))[-1]
        work = updated * plan.cost.seconds(float(done.record["stages"]))
        self._work += work
        self._slowdown = work / plan.cost.seconds(plan.cost.stages_by(float(done.record["reached"])))
        if done.ended in ("done", "over budget") and len(done.series("value")):
            budget = max(self.reference.work + _REFERENCE_SHARE * self._remaining(), _REFERENCE_SHARE * problem.budget)
            last = self.fixed or _NEXT_MESH * work > self._remaining()
            sharpen(self.reference, done, np.inf if last else _NEXT_MESH * work, budget)
        self.outcomes = [compare(earlier, self.reference) for earlier in [*(o.attempt for o in self.outcomes), done]]
        return self.outcomes[-1]

    def _task(self, grid: Grid) -> str:
        # The name carries the mesh's mark, so that a checkpoint is never restored onto another mesh.
        return f"mesh {len(self.outcomes) + 1} ({grid.mark}), {grid.dofs:,} unknowns"

    def _begun(self, frames: Path) -> Grid | None:
        """The mesh on which a checkpoint holds this attempt, which another release may have chosen."""
        path = frames / "mesh.npz"
        grid = self.context.ranks.first(lambda: Grid.read(path) if path.exists() else None)
        return grid if grid and self.context.journal.knows(self._task(grid)) else None

    @cached_property
    def _skeleton(self) -> tuple[Array, Array | None]:
        problem, visited = self.problem, self.pilot.theta.reshape(-1, self.problem.dimension)
        accuracy = problem.tolerance * 1e-3
        return self.context.ranks.first(lambda: skeleton(problem.features, self.sizer.box, visited, accuracy))

    def _growth_needed(self, outcome: Outcome) -> float:
        """By what factor to multiply the cells along each axis, or 0 if finer cells would not help."""
        tolerance, ended = self.problem.tolerance, outcome.attempt.ended
        if ended == "over budget":
            self.obstacle = f"The budget ran out: try --set solve.budget={4 * self.problem.budget:.0f}."
            return 0.0
        if ended not in ("done", "doomed"):
            return 1.7
        moments = outcome.moment_gap / max(MOMENT_TOLERANCE, tolerance)
        if ended == "done" and outcome.estimate.max() <= tolerance:
            met = sum(len(o.gap) == len(outcome.gap) and o.estimate.max() <= tolerance for o in self.outcomes)
            return 1.3 if moments > 1 and met < 3 else 0.0
        if outcome.wall_mass.max() > min(tolerance / WALL_WEIGHT, MOST_WALL_MASS):
            return 0.0
        if ended == "done" and outcome.uncertainty.max() > max(0.9 * tolerance, outcome.gap.max()):
            self.obstacle = f"The characteristics that check the mesh are too coarse. {self.reference.obstacle}"
            return 0.0
        if (
            self._from_file is not None
            and len(self.outcomes) > 1
            and outcome.gap.max() > 0.6 * self.outcomes[-2].gap.max()
        ):
            return 0.0  # only a is ours to refine, and the error lies in w
        excess = outcome.gap.max() / (0.35 * tolerance) * (2 if ended == "doomed" else 1)
        return float(np.clip(excess ** (1 / 3.5), 1.25, 2.0))

    def _grid(self, sizer: Sizer, allowance: float) -> Grid:
        mesh = self.problem.mesh
        if mesh.cells is not None:
            return uniform_grid(sizer.box, np.array(mesh.cells), mesh.degree)
        if self._from_file is None:
            return sizer.grid(allowance, most=self._memory / 8)
        return self._from_file if self.fixed else replace(self._from_file, a_edges=sizer.edges(0, allowance))

    def _affordable(self, sizer: Sizer, wanted: float, least: float) -> Grid | None:
        """The coarsest grid of `wanted` unknowns or, if that does not fit, the finest that does and has `least`."""
        grids: list[Grid] = []
        for allowance in 1e3 / 1.5 ** np.arange(110):
            if (grid := self._grid(sizer, allowance)).dofs >= least and not (grids and grid.dofs == grids[-1].dofs):
                grids.append(grid)
            if grid.dofs >= wanted or self._bytes(grid) > self._memory:
                break
        for grid in reversed(grids):
            if not (obstacle := self._obstacle(grid)):
                return grid
            self.obstacle = obstacle if grid is grids[-1] else self.obstacle
        return None

    def _obstacle(self, grid: Grid) -> str:
        if (needed := self._bytes(grid)) > self._memory:
            return f"A finer mesh needs {gigabytes(needed)}: run on more nodes, or try --method characteristics."
        seconds = self._cost(grid).seconds() * self._slowdown
        if seconds > self._remaining():
            budget = 2 * (self.problem.budget - self._remaining() + seconds)
            return (
                f"A finer mesh would pass the budget: try --set solve.budget={budget:.0f}, or --method characteristics."
            )
        return ""

    def _cost(self, grid: Grid) -> cost.Cost:
        return cost.predict(grid, self.pilot, len(self._skeleton[0]), self._top)

    def _bytes(self, grid: Grid) -> float:
        return cost.memory(grid.cell, grid.degree, len(grid.cells), grid.a_cells * grid.a_nodes, len(self._skeleton[0]))

    @staticmethod
    def _within(plan: Plan, seconds: float) -> Plan:
        return replace(plan, most_updates=seconds / plan.cost.stage_seconds * plan.grid.dofs)

    def _remaining(self) -> float:
        return self.problem.budget - self._work - self.reference.work
