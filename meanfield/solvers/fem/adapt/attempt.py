"""One solve on one mesh."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from meanfield.arrays import Array
from meanfield.compute.shards import Shards
from meanfield.mesh.grid import Grid
from meanfield.model.problem import Problem
from meanfield.results.result import Film
from meanfield.solvers.clouds.track import default_film_times
from meanfield.solvers.fem.adapt.cost import Cost
from meanfield.solvers.fem.adapt.pilot import Pilot
from meanfield.solvers.fem.observer import diagnostics, repaired_masses, write_frame
from meanfield.solvers.fem.operator.coupling import Coupling
from meanfield.solvers.fem.pictures import Pictures
from meanfield.solvers.fem.space import Space
from meanfield.solvers.fem.stepper import Controls, DensityStepper
from meanfield.stepping.context import Context, Record
from meanfield.stepping.ending import Breakdown, Ending
from meanfield.stepping.journal import march


@dataclass(frozen=True, eq=False)
class Plan:
    """A mesh, with what is needed to step on it."""

    grid: Grid
    states: Array
    spread: Array | None
    cost: Cost
    outside: Array  # the pilot's mass that has left the mesh by each saved time
    negligible: float
    slowed: float
    top: float
    most_updates: float = np.inf
    earlier: Record = field(default_factory=dict)  # of a finished run on this mesh, which is to be continued


@dataclass(frozen=True, eq=False)
class Attempt:
    plan: Plan
    record: Record
    frames: Path | None

    def series(self, name: str) -> Array:
        """What was observed under `name`, after what an earlier run observed."""
        parts = [record[name] for record in (self.plan.earlier, self.record) if name in record]
        return np.concatenate(parts) if parts else np.empty(0)

    @property
    def ended(self) -> str:
        return str(self.record["ended"])

    @property
    def film(self) -> Film | None:
        time, signed = self.series("film_time"), self.series("signed_mass")
        pictures = self.plan.grid.box, self.series("marginals"), signed if len(signed) else None
        return Film(time, self.series("film_value"), None, *pictures) if len(time) else None


def attempt(
    task: str,
    problem: Problem,
    pilot: Pilot,
    plan: Plan,
    context: Context,
    frames: Path | None,
    doomed: Callable[[int, Array], bool] | None = None,
) -> Attempt:
    """Solve on the plan's mesh, and give up at a saved time whose index and V are `doomed`."""
    saved = {float(t): k for k, t in enumerate(problem.times)}
    film = default_film_times(problem)
    done = len(plan.earlier.get("value", ()))
    stops = np.union1d(film, problem.times)
    stops = stops[stops > problem.times[done - 1]] if done else stops
    stepper: DensityStepper
    camera: Pictures

    def begin() -> DensityStepper:
        nonlocal stepper, camera
        space = Space(plan.grid, context.ranks, plan.top)
        controls = Controls(
            problem.tolerance * float(pilot.scale) / 20,
            plan.negligible,
            pilot.stiffness_near,
            plan.slowed,
            plan.most_updates,
        )
        stepper, camera = (
            DensityStepper(problem, space, Coupling(problem, space, plan.states, plan.spread), controls),
            Pictures(space),
        )
        if frames:
            context.ranks.first(lambda: plan.grid.write(frames / "mesh.npz"))
        if done and frames:
            stepper.continue_from(float(problem.times[done - 1]), Shards(frames / str(done - 1)))
        else:
            stepper.start()
        return stepper

    def observe(time: float) -> Record:
        seen: Record = {"updated": np.array(stepper.updates / max(stepper.stages, 1) / plan.grid.dofs)}
        masses = repaired_masses(stepper.space, stepper.u)
        if time in saved:
            seen |= diagnostics(stepper.space, stepper.u) | {"value": stepper.value}
            if frames:
                write_frame(stepper, masses, frames / str(saved[time]))
        if time in film:
            seen |= camera(stepper.u, masses) | {"film_time": np.array(time), "film_value": stepper.value}
        return seen

    def judge(time: float, seen: Record) -> None:
        if doomed and time in saved and time < stops[-1] and doomed(saved[time], seen["value"]):
            raise Breakdown(Ending.MISSED)

    return Attempt(plan, march(task, begin, stops, observe, context, judge, plan.cost.effort), frames)
