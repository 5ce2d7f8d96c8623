"""One solve on one mesh."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from meanfield.arrays import Array
from meanfield.compute.shards import Shards
from meanfield.mesh.grid import Grid
from meanfield.model.problem import Problem, Scheme
from meanfield.passive.recorder import DriveRecorder, recording_stops
from meanfield.solvers.fem.observer import diagnostics, repaired_masses, write_frame
from meanfield.solvers.fem.pictures import Pictures
from meanfield.solvers.fem.stepper import Controls, DensityStepper, StepperState
from meanfield.stepping.context import Context
from meanfield.stepping.ending import Breakdown, Ending
from meanfield.stepping.march import march

type Watch = Callable[[DensityStepper, float], None]
"""Sees the stepper at each saved time and each time of the film, and may raise Breakdown."""


@dataclass(frozen=True, eq=False)
class Plan:
    """All that was decided about an attempt before it began."""

    name: str  # of its frames' folder, and of its place in a checkpoint
    grid: Grid
    scheme: Scheme
    film_times: Array
    frozen_mass: float = 0.0  # see Controls
    slowed: float = 0.0


@dataclass(eq=False)
class Log:
    """What has been observed so far, at the saved times and at the film's."""

    output: list[Array] = field(default_factory=list)
    second_moment: list[Array] = field(default_factory=list)
    mass: list[float] = field(default_factory=list)
    negative_mass: list[float] = field(default_factory=list)
    film_time: list[float] = field(default_factory=list)
    film_output: list[Array] = field(default_factory=list)
    marginals: list[Array] = field(default_factory=list)
    signed_mass: list[Array] = field(default_factory=list)
    drive: DriveRecorder | None = field(default_factory=DriveRecorder)  # None where it cannot be known from t = 0


@dataclass(eq=False)
class Attempt:
    plan: Plan
    log: Log = field(default_factory=Log)
    start: StepperState | None = None  # where it takes over from a finished run, whose frames and log it has
    inherited_estimate: Array = field(default_factory=lambda: np.empty(0))  # that run's, at its saved times
    ending: Ending | None = None  # None while it is under way
    last: StepperState = field(default_factory=StepperState)  # the stepper's, once it has ended
    density_error: Array | None = None

    @property
    def began(self) -> float:
        return self.start.time if self.start else 0.0

    def frames(self, context: Context) -> Path | None:
        return context.frames / self.plan.name if context.frames else None


def carry_out(
    attempt: Attempt,
    problem: Problem,
    controls: Controls,
    context: Context,
    watch: Watch | None = None,
    effort: Callable[[float], float] | None = None,
    make_stepper: Callable[[Problem, Grid, Controls, Context], DensityStepper] = DensityStepper,
    is_over_budget: Callable[[StepperState], bool] = lambda _: False,
) -> None:
    """Step to the end or to a breakdown, and fill in `attempt`, which the caller is keeping. Collective."""
    plan, frames = attempt.plan, attempt.frames(context)
    stepper = make_stepper(problem, plan.grid, controls, context)
    observer = _Observer(attempt, problem, Pictures(stepper.space), frames, watch)
    stops = np.unique([0.0, *problem.times, *plan.film_times, *recording_stops(problem)])
    if frames:
        context.ranks.first(lambda: plan.grid.write(frames / "mesh.npz"))
    if attempt.start and frames:
        stepper.continue_from(replace(attempt.start), Shards(frames / str(len(attempt.inherited_estimate) - 1)))
        stops = stops[stops > attempt.began]
    else:
        stepper.start()
    label = f"{plan.name.replace('-', ' ')}, {plan.grid.dofs:,} unknowns"

    def after_step(stepper: DensityStepper) -> None:
        observer.at_step(stepper)
        if is_over_budget(stepper.state):
            raise Breakdown(Ending.OVER_BUDGET)

    attempt.ending = march(stepper, stops, observer.at_stop, context.within(plan.name), label, effort, after_step)
    attempt.last = stepper.state


class _Observer:
    def __init__(
        self, attempt: Attempt, problem: Problem, pictures: Pictures, frames: Path | None, watch: Watch | None
    ) -> None:
        self.log, self.equation, self.pictures = attempt.log, problem.equation, pictures
        self.frames, self.watch = frames, watch
        self.saved, self.filmed = set(problem.times), set(attempt.plan.film_times)

    def at_step(self, stepper: DensityStepper) -> None:
        if self.log.drive is not None:
            self.log.drive.add(self.equation, stepper.time, stepper.output, stepper.shared)

    def at_stop(self, stepper: DensityStepper, time: float) -> None:
        self.at_step(stepper)
        if time not in self.saved and time not in self.filmed:
            return
        masses = repaired_masses(stepper.space, stepper.u)
        if time in self.saved:
            self._save(stepper, masses)
        if time in self.filmed:
            self._film(stepper, masses)
        if self.watch:
            self.watch(stepper, time)

    def _save(self, stepper: DensityStepper, masses: Array) -> None:
        log, seen = self.log, diagnostics(stepper.space, stepper.u)
        if self.frames:
            write_frame(stepper, masses, self.frames / str(len(log.output)))
        log.output.append(stepper.output)
        log.second_moment.append(seen["second_moment"])
        log.mass.append(float(seen["mass"]))
        log.negative_mass.append(float(seen["negative_mass"]))

    def _film(self, stepper: DensityStepper, masses: Array) -> None:
        log, pictures = self.log, self.pictures(stepper.u, masses)
        log.film_time.append(stepper.time)
        log.film_output.append(stepper.output)
        log.marginals.append(pictures["marginals"])
        if "signed_mass" in pictures:
            log.signed_mass.append(pictures["signed_mass"])
