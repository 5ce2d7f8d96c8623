"""From attempts to a result, and from a finished result back to an attempt that goes on from it."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from meanfield.arrays import Array
from meanfield.compute.shards import copy_shards
from meanfield.mesh.grid import Grid
from meanfield.model.problem import Problem
from meanfield.passive.history import DriveHistory
from meanfield.passive.recorder import DriveRecorder
from meanfield.results.mesh.frames import MeshFrames
from meanfield.results.result import Film, Result
from meanfield.solvers.fem.adapt.attempt import Attempt, Log, Plan
from meanfield.solvers.fem.stepper import StepperState
from meanfield.solvers.verdict import conclude
from meanfield.stepping.context import Context


def mesh_result(
    problem: Problem,
    attempt: Attempt,
    estimate: Array,
    wall_mass: Array,
    attempts: list[tuple[Attempt, float]],
    context: Context,
    advice: str = "",
    diverged_at: float | None = None,
    fault: str = "",
    rival_drive: DriveHistory | None = None,
) -> Result:
    """The result that `attempt` gives. `attempts` holds all that were made, each with the largest gap in its V."""
    log, plan, frames = attempt.log, attempt.plan, attempt.frames(context)
    details = {
        "mesh": _describe(plan.grid),
        "scheme": asdict(plan.scheme),
        "attempts": [_account(*made) for made in attempts],
    }
    if problem.network.output_bias or attempt.last.target is not None:
        target = attempt.last.target
        details["shared"] = {"bias": attempt.last.bias, "target": None if target is None else target.tolist()}
    drive = log.drive.history() if log.drive and log.drive.times and not problem.equation.is_noisy else None
    return conclude(
        problem,
        "fem",
        np.array(log.output),
        np.array(log.second_moment),
        estimate,
        advice,
        diverged_at,
        fault,
        mass=np.array(log.mass),
        series={"negative_mass": np.array(log.negative_mass), "wall_mass": wall_mass},
        dofs=plan.grid.dofs,
        stages=sum(made.last.stages for made, _ in attempts),
        details=details,
        film=_film(problem, log, plan.grid),
        frames=MeshFrames(frames) if frames else None,
        density_error=attempt.density_error,
        drive_history=drive.checked_against(rival_drive) if drive and rival_drive else drive,
    )


def mesh_of(earlier: Result) -> Grid | None:
    """The mesh of a finished run, if a run to later times can go on from its end."""
    usable = earlier.status == "ok" and earlier.film and len(earlier.time)
    return earlier.frames.grid if usable and isinstance(earlier.frames, MeshFrames) else None


def continuation(earlier: Result, plan: Plan, context: Context) -> Attempt:
    """An attempt on the earlier run's mesh that has its frames and its observations. Collective."""
    film, frames, end = earlier.film, earlier.frames, float(earlier.time[-1])
    assert film and frames and film.marginals is not None
    film_output = film.value if film.output is None else film.output
    log = Log(
        list(_outputs(earlier)),
        list(earlier.second_moment),
        earlier.mass.tolist(),
        earlier.series["negative_mass"].tolist(),
        film.time.tolist(),
        list(film_output),
        list(film.marginals),
        [] if film.signed_mass is None else list(film.signed_mass),
        DriveRecorder.continuing(earlier.drive_history) if earlier.drive_history else None,
    )
    shared = earlier.details.get("shared", {"bias": 0.0, "target": None})
    target = None if shared["target"] is None else np.array(shared["target"])
    start = StepperState(time=end, bias=shared["bias"], target=target)
    attempt = Attempt(plan, log, start, earlier.series["value_error_estimate"])
    if folder := attempt.frames(context):
        context.ranks.first(lambda: _copy_frames(frames.folder, folder, len(earlier.time)))
    return attempt


def _outputs(result: Result) -> Array:
    """(T, K), from a result's values, or from its outputs by state and action."""
    if result.output is None:
        return result.value
    assert result.problem is not None
    drive = result.problem.drive
    place = drive.by_action(np.arange(len(drive.inputs), dtype=float))["output"]
    return result.output.reshape(len(result.time), -1)[:, np.argsort(place, axis=None)[: len(drive.inputs)]]


def _copy_frames(source: Path, target: Path, count: int) -> None:
    for name in map(str, range(count)):
        copy_shards(source / name, target / name)


def _film(problem: Problem, log: Log, grid: Grid) -> Film | None:
    if not log.film_time:
        return None
    output = np.array(log.film_output)
    value = problem.drive.value(output)
    return Film(
        np.array(log.film_time),
        value,
        box=grid.box,
        marginals=np.array(log.marginals),
        signed_mass=np.array(log.signed_mass) if log.signed_mass else None,
        output=None if value is output else output,
    )


def _describe(grid: Grid) -> dict[str, Any]:
    return {
        "cell": grid.cell,
        "cells": len(grid.cells),
        "a_cells": grid.a_cells,
        "degree": grid.degree,
        "box": grid.box.tolist(),
    }


def _account(attempt: Attempt, gap: float) -> dict[str, Any]:
    last, ending = attempt.last, attempt.ending
    ended = "stopped" if ending is None else ending.value
    return {"dofs": attempt.plan.grid.dofs, "stages": last.stages, "ended": ended, "reached": last.time, "gap": gap}
