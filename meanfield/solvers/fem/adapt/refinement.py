"""Meet the tolerances: solve on a mesh, measure its errors, and do as the policy says while the means last."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import count

import numpy as np

from meanfield.arrays import Array
from meanfield.compute.memory import memory_limit
from meanfield.mesh.grid import Grid
from meanfield.model.problem import Problem
from meanfield.results.mesh.error import DensityCheck
from meanfield.results.mesh.frames import MeshFrames
from meanfield.solvers.clouds.characteristics import Characteristics
from meanfield.solvers.clouds.verdict import moment_tolerance
from meanfield.solvers.fem.adapt.attempt import Attempt, Watch, carry_out
from meanfield.solvers.fem.adapt.comparison import USUAL_UNCERTAINTY, Comparison, Request
from meanfield.solvers.fem.adapt.cost import Cost, Means
from meanfield.solvers.fem.adapt.errors import Errors, Tolerances
from meanfield.solvers.fem.adapt.limits import USUAL_MESH_SECONDS, fair_seconds
from meanfield.solvers.fem.adapt.pilot import Pilot, run_pilot
from meanfield.solvers.fem.adapt.planning import Planner
from meanfield.solvers.fem.adapt.policy import MOST_ATTEMPTS, Freedom, Obstacle, Refine, Stop, decide
from meanfield.solvers.fem.stepper import DensityStepper
from meanfield.stepping.context import Context
from meanfield.stepping.ending import Breakdown, Ending

_FIRST_UNCERTAINTY = 1.2  # of the tolerance: enough to see a plain miss, and often enough for the verdict
_REFERENCE_SHARE = 0.5  # of the budget
_CHEAP_ATTEMPT, _CHEAP_SHARE = 5.0, 1 / 16  # nominal seconds, or the share that one refinement can make up
_BOLD_ATTEMPT = 30.0  # nominal seconds. Beyond them, overshooting costs more than one more attempt would.
_NEXT_MESH = 4.0  # about, in the work of the mesh before
_OVERRUN = 1.5  # an attempt that is nearly done may pass the means by this factor rather than be wasted
_LAST_CHANCE = 0.2  # of the budget, which an attempt gets even if the characteristics have used it all
_FORECAST_ERROR = 3.0  # forecasts of work are seldom too high by more than this factor


@dataclass(eq=False)
class Search:
    """All that a checkpoint needs to go on."""

    pilot: Pilot | None = None
    attempts: list[Attempt] = field(default_factory=list)
    judged: int = 0  # attempts whose errors are settled
    alone: float | None = None  # the work that characteristics took before any mesh asked for more
    work: list[float] = field(default_factory=list)  # of each attempt that has ended
    correction: float = 1.0  # see Means
    stop: Stop | None = None


class Refinement:
    """Work is counted in nominal seconds, so a resumed run makes the same choices. All methods are collective.

    It is `frugal` where characteristics will take over from a mesh that costs more than is fair.
    """

    def __init__(
        self,
        problem: Problem,
        reference: Characteristics,
        context: Context,
        search: Search,
        frugal: bool = False,
        most_attempts: int = MOST_ATTEMPTS,
    ) -> None:
        self.problem, self.reference, self.context = problem, reference, context
        self.search, self.frugal, self.most_attempts = search, frugal, most_attempts
        self.tolerances = Tolerances(problem.tolerance, moment_tolerance(problem), problem.density_tolerance)
        self._memory = memory_limit(context.ranks)
        self._density_check: tuple[float, DensityCheck] | None = None
        self._escaped: dict[str, Array] = {}  # by the name of the plan

    def run(self) -> Stop:
        search = self.search
        with self.context.display.followed_by(USUAL_MESH_SECONDS):
            self._prepare()
        while search.stop is None:
            if search.judged < len(search.attempts):
                self._complete(search.attempts[-1])
            elif isinstance(step := self._next(), Stop):
                search.stop = step
            else:
                taken = {attempt.plan.name for attempt in search.attempts}
                name = next(name for k in count(len(taken) + 1) if (name := f"mesh-{k}") not in taken)
                search.attempts.append(Attempt(self.planner.plan(name, step, len(self._from_start))))
        return search.stop

    @cached_property
    def pilot(self) -> Pilot:
        if self.search.pilot is None:
            self.context.display.progress("pilot", 0.0)
            seconds = self._means.seconds if self.frugal else np.inf
            # One rank runs it, so that the mesh does not depend on the number of ranks.
            self.search.pilot = self.context.ranks.first(lambda: run_pilot(self.problem, seconds))
        return self.search.pilot

    @cached_property
    def planner(self) -> Planner:
        return Planner(self.problem, self.pilot, self.reference.film_times, self._memory, self.context.ranks)

    def errors(self, attempt: Attempt) -> Errors:
        if (name := attempt.plan.name) not in self._escaped:
            self._escaped[name] = self.pilot.escaped(attempt.plan.grid, self.problem.times)
        return self._comparison().errors(attempt, self._escaped[name])

    def measure_density(self, attempt: Attempt) -> None:
        """Against neurons that move in the characteristics' drive, whose error is independent of the mesh's."""
        context, reference = self.context, self.reference
        if (frames := attempt.frames(context)) and (drive := reference.level.drive_history):
            if self._density_check is None or self._density_check[0] != reference.work:
                check = DensityCheck(self.problem, drive, context.threads)
                self._density_check = reference.work, check
            errors = self._density_check[1].errors(MeshFrames(frames), len(attempt.log.output), context.ranks)
            attempt.density_error = errors

    def _prepare(self) -> None:
        problem, reference = self.problem, self.reference
        if self.search.alone is None:
            if problem.mesh.cells is None:  # a given mesh is solved to the end however far it misses
                # If characteristics may take over, the work is not lost. If not, the meshes may never need it.
                budget = min(_REFERENCE_SHARE * problem.budget, np.inf if self.frugal else _CHEAP_ATTEMPT)
                reference.refine(_FIRST_UNCERTAINTY * problem.tolerance, budget, USUAL_UNCERTAINTY)
                reference.obstacle = ""
            self.search.alone = reference.work

    def _next(self) -> Grid | Stop:
        attempts, mesh = self._from_start, self.problem.mesh
        if self.frugal and (self.reference.level.fault or self.pilot.ending is not Ending.DONE):
            return Stop(Obstacle.REFERENCE if self.reference.level.fault else Obstacle.BUDGET)
        if not attempts and self.search.attempts:
            continued = decide([self.errors(self.search.attempts[0])], Freedom.NOTHING)
            same_again = self.planner.freedom is Freedom.NOTHING and (mesh.box is not None or mesh.file is not None)
            if isinstance(continued, Stop) and (continued.obstacle is None or same_again):
                return continued
        if not attempts:
            return self._first()
        step = decide([self.errors(attempt) for attempt in attempts], self.planner.freedom, self.most_attempts)
        return step if isinstance(step, Stop) else self._finer(step)

    def _first(self) -> Grid | Stop:
        planner, means = self.planner, self._means
        if planner.freedom is Freedom.NOTHING:
            return planner.first
        if self.pilot.rests_on_rare_mass:
            return Stop(Obstacle.RARE_MASS)
        cost = planner.cost(planner.first)
        if (refusal := means.refusal(cost)) and self.frugal:
            return refusal
        if not refusal and cost.seconds() <= _CHEAP_ATTEMPT:
            return planner.first
        # The pilot asks for too much where ν is squeezed hard, so a cheaper mesh goes first.
        grids = [planner.first, *planner.coarser()]
        seconds = min(means.seconds, max(_CHEAP_ATTEMPT, _CHEAP_SHARE * cost.seconds()))
        if isinstance(cheap := self._affordable(grids, replace(means, seconds=seconds)), Grid):
            return cheap
        # If not even the coarsest gets to the end, go as far as a fair one can.
        is_hopeless = means.refusal(planner.cost(grids[-1])) is not None
        return planner.first if is_hopeless and cost.memory <= means.memory else grids[-1]

    def _finer(self, step: Refine) -> Grid | Stop:
        work, power = self.search.work[-1], self.problem.dimension + 1  # the steps get shorter too
        if (least_work := work * step.least**power) > self._means.seconds:
            return Stop(Obstacle.BUDGET, least_work)
        boldest = max(_NEXT_MESH, _BOLD_ATTEMPT / work) ** (1 / power)
        step = replace(step, growth=min(step.growth, max(boldest, step.least)))
        tried = [attempt.plan.grid for attempt in self._from_start]
        return self._affordable(self.planner.finer(tried, step), self._means)

    def _affordable(self, grids: Iterable[Grid], means: Means) -> Grid | Stop:
        """The first of the `grids` that the means allow, or else why the very first is refused."""
        reason = None
        for grid in grids:
            if not (refusal := means.refusal(self.planner.cost(grid))):
                return grid
            reason = reason or refusal
        return reason or Stop(Obstacle.NO_PROGRESS)

    def _complete(self, attempt: Attempt) -> None:
        search, cost = self.search, self.planner.cost(attempt.plan.grid)
        if attempt.ending is None:
            self._solve(attempt, cost)
        search.work[search.judged :] = [cost.spent(attempt.last)]
        search.correction = search.work[-1] / cost.seconds(attempt.began, attempt.last.time)
        if attempt.ending in (Ending.DONE, Ending.OVER_BUDGET) and attempt.log.output:
            self._sharpen(attempt)
        if attempt.ending is Ending.DONE and self.tolerances.density is not None:
            self.measure_density(attempt)
        search.judged += 1

    def _solve(self, attempt: Attempt, cost: Cost) -> None:
        means = self._means
        seconds = means.seconds if self.frugal else _OVERRUN * max(means.seconds, _LAST_CHANCE * self.problem.budget)
        is_given = self.planner.freedom is Freedom.NOTHING
        self.context.display.expect(means.correction * cost.seconds(attempt.began), self.reference.level_work)
        carry_out(
            attempt,
            self.problem,
            self.planner.controls(attempt.plan),
            self.context,
            None if is_given else self._watch(attempt, cost, means, seconds),
            cost.effort,
            is_over_budget=lambda state: not is_given and cost.spent(state) > seconds,
        )

    def _watch(self, attempt: Attempt, cost: Cost, means: Means, seconds: float) -> Watch:
        """Stops an attempt that has missed, or that cannot reach the next saved time in these `seconds`."""
        comparison, times, expected = self._comparison(), self.problem.times, means.correction * cost.seconds()
        # The last mesh that can be afforded runs on, so that the result at least has every saved time.
        is_last = not self.frugal and expected <= means.seconds < (1 + _NEXT_MESH) * expected

        def watch(stepper: DensityStepper, time: float) -> None:
            if time == times[-1]:
                return
            if not is_last and comparison.has_missed(time, stepper.output, attempt.log.second_moment):
                raise Breakdown(Ending.MISSED)
            if means.correction * cost.seconds(time, times[times > time][0]) > _FORECAST_ERROR * seconds:
                raise Breakdown(Ending.OVER_BUDGET)

        return watch

    def _sharpen(self, attempt: Attempt) -> None:
        """Refine the characteristics for as long as that may change the verdict."""
        reference, is_growing = self.reference, True
        while is_growing:  # the gap changes with each few scrambles, so the verdict is taken again after each
            request, obstacle = self._request(attempt), reference.obstacle
            is_growing = reference.refine_once(request.target, request.budget, request.later, request.moments)
            if request.is_optional:
                reference.obstacle = obstacle

    def _request(self, attempt: Attempt) -> Request:
        reference, left, next_mesh = self.reference, self._means.seconds, _NEXT_MESH * self.search.work[-1]
        if self.planner.freedom is Freedom.NOTHING or next_mesh > left:
            next_mesh = np.inf
        share = 1.0 if np.isinf(next_mesh) else _REFERENCE_SHARE  # the rest is kept for the next mesh
        budget = max(reference.work + share * left, _REFERENCE_SHARE * self.problem.budget)
        budget = reference.work + left if self.frugal else budget
        in_levels = next_mesh / reference.level_work if reference.level_work else np.inf
        return self._comparison().request(self.errors(attempt), in_levels, budget)

    def _comparison(self) -> Comparison:
        return Comparison(self.problem, self.reference.level, self.tolerances)

    @property
    def _from_start(self) -> list[Attempt]:
        return [attempt for attempt in self.search.attempts if attempt.start is None]

    @property
    def _means(self) -> Means:
        search, budget = self.search, self.problem.budget
        if self.frugal:
            budget = min(budget, fair_seconds(search.alone or 0.0))
        spent = self.reference.work + sum(search.work) + (search.pilot.work if search.pilot else 0.0)
        return Means(budget - spent, self._memory, search.correction)
