"""The fem method: what it accepts, and how its attempts become a result."""

import os
import shutil
from dataclasses import asdict
from pathlib import Path

import numpy as np

from meanfield.compute.memory import gigabytes, require_memory
from meanfield.compute.ranks import Ranks
from meanfield.errors import InputError
from meanfield.mesh.basis import BOXES
from meanfield.mesh.grid import Grid
from meanfield.model.problem import Problem
from meanfield.neurons.skeleton import skeleton
from meanfield.results.density import MeshFrames
from meanfield.results.folder import load
from meanfield.results.result import Result
from meanfield.solvers.clouds.characteristics import Characteristics
from meanfield.solvers.fem.adapt import cost
from meanfield.solvers.fem.adapt.comparison import MOST_WALL_MASS, Outcome
from meanfield.solvers.fem.adapt.pilot import Pilot, run_pilot
from meanfield.solvers.fem.adapt.prescribed import check_covers, file_grid, uniform_grid
from meanfield.solvers.fem.adapt.refinement import Refinement
from meanfield.solvers.fem.adapt.sizing import choose_box
from meanfield.solvers.fem.space import LANES
from meanfield.solvers.verdict import DIVERGENCE_ADVICE, conclude
from meanfield.stepping.context import Context, Record

MAX_STATES = 20_000
MAX_DIMENSION = 4
_TYPICAL_CELLS = {2: (32, 64), 3: (16, 20, 20), 4: (8, 10, 10, 10)}


def check(problem: Problem, ranks: Ranks) -> None:
    dofs, needed = ranks.first(lambda: _size(problem))
    if problem.mesh.cells is not None or problem.mesh.file is not None:
        require_memory(needed, f"A mesh of {dofs:,} unknowns", "use fewer cells or a lower mesh.degree", ranks)


def forecast(problem: Problem) -> str:
    dofs, needed = _size(problem)
    size = f"{dofs:,} unknowns, {gigabytes(needed)}"
    return size if problem.mesh.cells is not None else f"typically {size}, refined until the tolerance is met"


def _size(problem: Problem) -> tuple[int, float]:
    """Unknowns and bytes of the given mesh, or of a typical one. Refuses what a mesh cannot hold."""
    mesh, size, states = problem.mesh, problem.dimension, problem.process.size
    if size > MAX_DIMENSION:
        raise InputError(f"Θ has {size} dimensions, and fem handles {MAX_DIMENSION}. Use --method characteristics.")
    if states > MAX_STATES:
        raise InputError(f"The process has {states:,} states, and fem handles {MAX_STATES:,}. Use --method particles.")
    if mesh.box is not None:
        check_covers(problem, uniform_grid(np.array(mesh.box), np.ones(size), 1), "mesh.box")
    counts = [int(n) for n in (_TYPICAL_CELLS[size] if mesh.cells is None else mesh.cells)]
    cell, cells, a_cells = BOXES[size - 2], float(np.prod(counts[1:], dtype=float)), counts[0]
    dofs, a_unknowns = (
        int(cells * a_cells * (mesh.degree + 1) ** size),
        -(-a_cells // LANES) * LANES * (mesh.degree + 1),
    )
    if grid := file_grid(problem):
        check_covers(problem, grid, str(mesh.file))
        cell, cells = grid.cell, len(grid.cells)
        dofs, a_unknowns = (grid.dofs * a_cells, a_unknowns) if grid.is_product else (grid.dofs, 1)
    if cells * states > 1e6:  # the table of σ matters, so see how far it compresses
        neurons = problem.initial.draw(1024, 0)
        box = np.column_stack([neurons.min(axis=0), neurons.max(axis=0)]) if mesh.box is None else np.array(mesh.box)
        states = len(skeleton(problem.features, box, neurons, problem.tolerance * 1e-3)[0])
    return dofs, cost.memory(cell, mesh.degree, cells, a_unknowns, states)


def solve(problem: Problem, context: Context) -> Result:
    reference = Characteristics(problem, context, "error estimate")
    diverged_at, reached = reference.level.diverged_at, len(reference.level.value)
    if reached < len(problem.times):
        return _solve_until_breakdown(problem, reference, context) if reached else _nothing(problem, reference)
    refinement = Refinement(problem, _pilot(problem, context), reference, context)
    if not (context.earlier and _extend(load(context.earlier), refinement, context)):
        refinement.run()
    return _result(problem, refinement, diverged_at)


def _solve_until_breakdown(problem: Problem, reference: Characteristics, context: Context) -> Result:
    """Characteristics need no mesh, so where they break down it is the dynamics. The mesh covers the times before."""
    shorter = problem.replace(times=problem.times[: len(reference.level.value)])
    refinement = Refinement(
        shorter, _pilot(shorter, context), Characteristics(shorter, context, "error estimate before"), context
    )
    refinement.run(attempts=2)
    return _result(problem, refinement, reference.level.diverged_at, _breakdown(reference))


def _nothing(problem: Problem, reference: Characteristics) -> Result:
    none, diverged_at = np.empty(0), reference.level.diverged_at
    return conclude(
        problem, "fem", none, none, none, DIVERGENCE_ADVICE * bool(diverged_at), diverged_at, _breakdown(reference)
    )


def _breakdown(reference: Characteristics) -> str:
    return reference.level.tracks[0].fault or "Learning diverges from some samples of ν_0 and not from others."


def _pilot(problem: Problem, context: Context) -> Pilot:
    # One rank flies it, so that the mesh does not depend on the number of ranks.
    context.display.progress("pilot", 0.0)
    if (record := context.journal.recall("pilot")) is None:
        record = context.ranks.first(lambda: asdict(run_pilot(problem)))
        context.journal.remember("pilot", record)
    return Pilot(**record)


def _extend(earlier: Result, refinement: Refinement, context: Context) -> bool:
    """Continue a finished run on its own mesh. Returns whether that settled the matter."""
    problem, film, frames = refinement.problem, earlier.film, earlier.frames
    if isinstance(frames, MeshFrames) and film and context.frames and len(earlier.time) and earlier.status == "ok":
        target = context.frames / "mesh-1"
        context.ranks.first(lambda: _link_frames(frames.folder, target, len(earlier.time)))
        series = {name: getattr(earlier, name) for name in ("value", "mass", "second_moment")}
        pictures = {
            "film_time": film.time,
            "film_value": film.value,
            "marginals": film.marginals,
            "signed_mass": film.signed_mass,
        }
        before = film.time <= earlier.time[-1]
        record: Record = series | earlier.series | {name: v[before] for name, v in pictures.items() if v is not None}
        outcome = refinement.solve(refinement.plan(frames.grid, record), may_give_up=not refinement.fixed)
        holds = outcome.attempt.ended == "done" and outcome.estimate.max() <= problem.tolerance
        holds = holds and outcome.wall_mass.max() <= MOST_WALL_MASS
        if holds or (refinement.fixed and problem.mesh.box is not None):
            context.display.say(f"Continued from t = {earlier.time[-1]:g} on the same mesh.")
            return True
    context.display.say("The earlier mesh does not suffice for the later times: starting again from t = 0.")
    return False


def _link_frames(source: Path, target: Path, count: int) -> None:
    """Give the new run the old frames without copying them. Files are only ever replaced, never changed."""
    for name in map(str, range(count)):
        shutil.rmtree(target / name, ignore_errors=True)
        shutil.copytree(source / name, target / name, copy_function=os.link)


def _result(problem: Problem, refinement: Refinement, diverged_at: float | None, fault: str = "") -> Result:
    best = refinement.best
    done, count = best.attempt, len(best.gap)
    own_fault, advice = _diagnose(best, refinement)
    return conclude(
        problem,
        "fem",
        done.series("value")[:count],
        done.series("second_moment")[:count],
        best.estimate,
        advice if diverged_at is None else f"Characteristics, which need no mesh, give that time. {DIVERGENCE_ADVICE}",
        diverged_at,
        own_fault or fault,
        mass=done.series("mass")[:count],
        series={"negative_mass": done.series("negative_mass")[:count], "wall_mass": best.wall_mass},
        dofs=done.plan.grid.dofs,
        stages=sum(int(outcome.attempt.record["stages"]) for outcome in refinement.outcomes),
        details={"mesh": _describe(done.plan.grid), "attempts": [_account(outcome) for outcome in refinement.outcomes]},
        film=done.film,
        frames=MeshFrames(done.frames) if done.frames else None,
    )


def _diagnose(best: Outcome, refinement: Refinement) -> tuple[str, str]:
    """What went wrong beyond a mere miss, and what to change."""
    problem, done = refinement.problem, best.attempt
    mesh, reached = problem.mesh, float(done.record["reached"])
    unstable = f"The mesh is too coarse: the solution blew up at t = {reached:.4g}, though learning does not diverge."
    fault = {
        "blew up": unstable,
        "stalled": unstable,
        "doomed": f"The mesh missed the tolerance at t = {reached:.4g}, and stopped there.",
        "over budget": f"The work passed the budget at t = {reached:.4g}.",
    }.get(done.ended, "")
    if (np.abs(done.series("mass") - 1) > 1e-6).any():
        fault = fault or "The cells are too coarse to see the initial law."
    if best.wall_mass.max(initial=0) > MOST_WALL_MASS:
        fault = fault or "The density is bound by the walls."
    advice = []
    if (outside := done.plan.outside[-1]) > min(problem.tolerance / 4, MOST_WALL_MASS):
        box = [[float(f"{x:.3g}") for x in ends] for ends in choose_box(problem, refinement.pilot)]
        advice.append(f"{outside:.1e} of the mass meets a wall: enlarge the mesh to cover {box}.")
    if mesh.cells is not None:
        advice.append(f"Raise mesh.cells, say to {[2 * n for n in mesh.cells]}, or remove [mesh] to have one chosen.")
    elif mesh.file is not None:
        advice.append("Refine mesh.file or raise mesh.degree, or remove [mesh] to have one chosen.")
    if (
        refinement.reference.obstacle
        and refinement.fixed
        and best.uncertainty.max(initial=0) > max(problem.tolerance / 2, best.gap.max(initial=0))
    ):
        advice = [f"The characteristics that check the mesh are too coarse. {refinement.reference.obstacle}"]
    return fault, " ".join([*advice, refinement.obstacle])


def _describe(grid: Grid) -> dict[str, object]:
    return {
        "cell": grid.cell,
        "cells": len(grid.cells),
        "a_cells": grid.a_cells,
        "degree": grid.degree,
        "box": grid.box.tolist(),
    }


def _account(outcome: Outcome) -> dict[str, object]:
    done = outcome.attempt
    facts = {"dofs": done.plan.grid.dofs, "stages": int(done.record["stages"]), "ended": done.ended}
    return facts | {"reached": float(done.record["reached"]), "gap": float(outcome.gap.max(initial=0))}
