"""The fem method: what it accepts, and how a solve goes from characteristics through meshes to a result."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import compress

import numpy as np

from meanfield.compute.memory import gigabytes, memory_limit, require_memory
from meanfield.compute.ranks import Ranks
from meanfield.errors import InputError
from meanfield.mesh.basis import BOXES
from meanfield.mesh.grid import Grid
from meanfield.model.problem import Problem
from meanfield.neurons.skeleton import skeleton
from meanfield.passive.kinks import has_density
from meanfield.results.folder import load
from meanfield.results.result import Result
from meanfield.solvers.clouds.characteristics import Characteristics, CharacteristicsState
from meanfield.solvers.clouds.track import default_film_times
from meanfield.solvers.fem.adapt import advice, cost
from meanfield.solvers.fem.adapt.attempt import Attempt, Log
from meanfield.solvers.fem.adapt.conclusion import continuation, mesh_of, mesh_result
from meanfield.solvers.fem.adapt.limits import FAIR_PILOT, USUAL_MESH_SECONDS, refusal
from meanfield.solvers.fem.adapt.meshes.prescribed import check_covers, file_grid, uniform_grid
from meanfield.solvers.fem.adapt.pilot import pilot_seconds, run_pilot
from meanfield.solvers.fem.adapt.planning import SKELETON_SHARE, Planner, freedom_of, make_plan
from meanfield.solvers.fem.adapt.policy import Stop
from meanfield.solvers.fem.adapt.refinement import Refinement, Search
from meanfield.solvers.fem.noisy import method as noisy
from meanfield.solvers.fem.operator.sigma import counted_states
from meanfield.solvers.fem.space import LANES
from meanfield.solvers.fem.stepper import StepperState
from meanfield.solvers.verdict import DIVERGENCE_ADVICE, conclude
from meanfield.stepping.context import Context
from meanfield.stepping.ending import Ending

_TYPICAL_CELLS = {2: (32, 64), 3: (16, 20, 20), 4: (8, 10, 10, 10)}
_LARGE_TABLE = 1e6  # cells times states, from which the table of σ matters to the memory
_SKELETON_NEURONS = 1024


@dataclass(eq=False)
class MeshState:
    reference: CharacteristicsState = field(default_factory=CharacteristicsState)
    before_breakdown: CharacteristicsState = field(default_factory=CharacteristicsState)
    search: Search = field(default_factory=Search)


def check(problem: Problem, ranks: Ranks) -> None:
    dofs, needed = ranks.first(lambda: _size(problem))
    if problem.mesh.cells is not None or problem.mesh.file is not None:
        require_memory(needed, f"A mesh of {dofs:,} unknowns", "use fewer cells or a lower mesh.degree", ranks)


def forecast(problem: Problem) -> str:
    dofs, needed = _size(problem)
    size = f"{dofs:,} unknowns, {gigabytes(needed)}"
    return size if problem.mesh.cells is not None else f"typically {size}, refined until the tolerance is met"


def first_mesh_seconds(problem: Problem, most: float) -> float | None:
    """The nominal work of the first mesh, if a pilot can tell within the `most` nominal seconds."""
    problem = problem.replace(dynamics=replace(problem.dynamics, noise=0.0))  # which a pilot cannot measure through
    if (pilot := run_pilot(problem, most)).ending is not Ending.DONE:
        return None
    planner = Planner(problem, pilot, pilot.time, memory_limit(Ranks()), Ranks())
    return pilot.work + planner.cost(planner.first).seconds()


def solve(problem: Problem, context: Context) -> Result:
    if problem.equation.is_noisy:
        return noisy.solve(problem, context)
    with context.keeping("fem", MeshState) as state:
        context = context.within("fem")
        with context.display.followed_by(USUAL_MESH_SECONDS):
            reference = Characteristics(problem, context.within("reference"), state.reference, "error estimate")
        reached = len(reference.level.output)
        if reached == len(problem.times):
            refinement = Refinement(problem, reference, context, state.search)
            return _result(problem, refinement, _refine(problem, refinement))
        # Characteristics need no mesh, so where they break down it is the dynamics. The mesh covers the times before.
        diverged_at, none = reference.level.diverged_at, np.empty(0)
        fault = reference.level.fault or "Learning diverges from some samples of ν_0 and not from others."
        if not reached:
            return conclude(problem, "fem", none, none, none, DIVERGENCE_ADVICE * bool(diverged_at), diverged_at, fault)
        shorter, context = problem.replace(times=problem.times[:reached]), replace(context, earlier=None)
        before = Characteristics(shorter, context.within("before"), state.before_breakdown, "error estimate")
        refinement = Refinement(shorter, before, context, state.search, most_attempts=2)
        return _result(problem, refinement, _refine(problem, refinement), diverged_at, fault)


def solve_if_fair(problem: Problem, characteristics: Callable[[], Characteristics], context: Context) -> Result | str:
    """The mesh's result, if it is `ok` at a fair cost beside that of `characteristics`. If not, a clause on why."""
    if problem.equation.is_noisy:  # they are random then, and check no mesh
        return noisy.solve_if_fair(problem, context)
    with context.display.followed_by(USUAL_MESH_SECONDS):
        reference = characteristics()
    if len(reference.level.output) < len(problem.times):
        return "No mesh can follow this problem to its end"
    if pilot_seconds(problem, reference.level) > FAIR_PILOT:
        return "Even planning a mesh would take too long"
    with context.keeping("fem", MeshState) as state:
        refinement = Refinement(problem, reference, context.within("fem"), state.search, frugal=True)
        if (stop := _refine(problem, refinement)).obstacle is not None:
            return advice.why_not_the_mesh(refinement, stop)
        result = _result(problem, refinement, stop)
        return result if result.status == "ok" else "The mesh fell short"


def taken_over(problem: Problem, name: str, grid: Grid, log: Log, last: StepperState | None) -> MeshState:
    """The state of a solve that has one attempt and nothing else. `last` is its stepper's, if that has finished."""
    film_times, freedom = default_film_times(problem), freedom_of(problem, file_grid(problem))
    scale = problem.scale(log.film_output[0] if log.film_output else np.zeros(problem.equation.size))
    judged = np.isin(log.film_time, film_times)  # characteristics will stop at no other times
    log.film_time = list(compress(log.film_time, judged))
    for series in log.film_output, log.marginals, log.signed_mass:
        series[:] = compress(series, judged)
    attempt = Attempt(make_plan(name, problem, grid, film_times, scale, freedom), log)
    return MeshState(search=Search(attempts=[replace(attempt, ending=Ending.DONE, last=last) if last else attempt]))


def _refine(problem: Problem, refinement: Refinement) -> Stop:
    context, attempts = refinement.context, refinement.search.attempts
    if context.earlier and not attempts:
        earlier = replace(load(context.earlier), problem=problem)
        if grid := mesh_of(earlier):
            attempts.append(continuation(earlier, refinement.planner.plan("mesh-1", grid), context))
    with context.if_stopped(lambda: _so_far(problem, refinement)):
        stop = refinement.run()
    if context.earlier and attempts:
        best = _best(refinement)
        context.display.say(
            f"Continued from t = {best.began:g} on the same mesh."
            if best.start
            else "The earlier mesh does not suffice for the later times, so the run started again from t = 0."
        )
    return stop


def _best(refinement: Refinement) -> Attempt:
    return max(refinement.search.attempts, key=lambda attempt: refinement.errors(attempt).merit)


def _result(
    problem: Problem, refinement: Refinement, stop: Stop, diverged_at: float | None = None, breakdown: str = ""
) -> Result:
    if not refinement.search.attempts:
        none, cause = np.empty(0), f"{advice.why_not_the_mesh(refinement, stop)}."
        return conclude(problem, "fem", none, none, none, "Use --method characteristics.", diverged_at, cause)
    best, level = _best(refinement), refinement.reference.level
    if best.density_error is None and best.log.output:
        refinement.measure_density(best)
    errors = refinement.errors(best)
    remedy = advice.advice(refinement, stop, errors)
    return mesh_result(
        problem,
        best,
        errors.estimate,
        errors.wall_mass,
        [(attempt, refinement.errors(attempt).largest_gap) for attempt in refinement.search.attempts],
        refinement.context,
        remedy if diverged_at is None else f"Characteristics, which need no mesh, give that time. {DIVERGENCE_ADVICE}",
        diverged_at,
        level.fault or advice.fault(best, errors) or breakdown,
        level.drive_history,
    )


def _so_far(problem: Problem, refinement: Refinement) -> Result | None:
    if not any(attempt.log.output for attempt in refinement.search.attempts):
        return None
    best = _best(refinement)
    errors = refinement.errors(best)
    return mesh_result(
        problem, best, errors.estimate, errors.wall_mass, [(best, errors.largest_gap)], refinement.context
    )


def _size(problem: Problem) -> tuple[int, float]:
    """Unknowns and bytes of the given mesh, or of a typical one. Refuses what a mesh cannot hold."""
    mesh, size, states = problem.mesh, problem.dimension, problem.equation.size
    if reason := refusal(problem):
        raise InputError(f"{reason}. Use --method characteristics.")
    if problem.density_tolerance is not None and not has_density(problem):
        raise InputError(
            "solve.density_tolerance is given, but neurons gather on this activation's kinks, so ν_t has no density. "
            "Remove the key."
        )
    if mesh.box is not None:
        check_covers(problem, uniform_grid(np.array(mesh.box), np.ones(size), 1), "mesh.box")
    a_cells, *in_w = (int(n) for n in (_TYPICAL_CELLS[size] if mesh.cells is None else mesh.cells))
    cell, cells, nodes = BOXES[size - 2], float(np.prod(in_w, dtype=float)), mesh.degree + 1
    dofs, a_unknowns = int(cells * a_cells * nodes**size), -(-a_cells // LANES) * LANES * nodes
    if grid := file_grid(problem):
        check_covers(problem, grid, str(mesh.file))
        cell, cells = grid.cell, len(grid.cells)
        dofs, a_unknowns = (grid.dofs * a_cells, a_unknowns) if grid.is_product else (grid.dofs, 1)
    if cells * states > _LARGE_TABLE:  # so see how far it compresses
        neurons = problem.initial.draw(_SKELETON_NEURONS, 0)
        box = np.column_stack([neurons.min(axis=0), neurons.max(axis=0)]) if mesh.box is None else np.array(mesh.box)
        states = len(skeleton(problem.features, box, neurons, SKELETON_SHARE * problem.tolerance)[0])
    return dofs, cost.memory(cell, mesh.degree, cells, a_unknowns, counted_states(problem.features, states))
