"""One mesh of a noisy problem: a quick survey that only shows where cells are needed, or a checked attempt."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from meanfield.arrays import Array
from meanfield.mesh.grid import Grid
from meanfield.model.problem import Problem
from meanfield.solvers.fem.adapt.attempt import Attempt, carry_out
from meanfield.solvers.fem.noisy.checked import CheckedStepper
from meanfield.solvers.fem.noisy.detail import Detail, DetailMeter
from meanfield.solvers.fem.observer import diagnostics
from meanfield.solvers.fem.stepper import Controls, DensityStepper
from meanfield.stepping.context import Context
from meanfield.stepping.ending import Breakdown, Ending
from meanfield.stepping.march import march

_MEASURED_TIMES = 12  # of the saved times, and as many of the film's, at which the detail is measured
_FILM_SHARE = 0.4  # of the detail at the film's times: only V is promised there, and it forgives more than the density
_HOPELESS_LOSS = 0.05  # of the mass: a survey that has lost this much needs a larger box before it can say more


@dataclass(eq=False)
class Gaps:
    """Between a stepper and its companion, at each saved time."""

    output: list[float] = field(default_factory=list)  # the largest so far, the film's times included; absolute
    moments: list[float] = field(default_factory=list)  # relative
    density: list[float] = field(default_factory=list)  # in L¹
    largest: float = 0.0  # in the output, so far


@dataclass(eq=False)
class Trial:
    attempt: Attempt
    gaps: Gaps | None = None  # None in a survey
    tightening: float = 1.0  # of its steps' errors
    detail: Detail = field(default_factory=Detail)
    lost: list[float] = field(default_factory=list)  # the mass that has met a wall by each saved time
    most_lost: float = 0.0
    seconds: float = 0.0  # nominal

    @property
    def grid(self) -> Grid:
        return self.attempt.plan.grid


def run(trial: Trial, problem: Problem, controls: Controls, context: Context, effort: Callable[[float], float]) -> None:
    """Fill in `trial`, which the caller is keeping. Collective."""
    attempt, plan, watch = trial.attempt, trial.attempt.plan, _Watch(trial, problem)
    if trial.gaps is not None:
        carry_out(attempt, problem, controls, context, watch.compare, effort, CheckedStepper)
        return
    stepper = DensityStepper(problem, plan.grid, controls, context)
    stepper.start()
    label, stops = f"survey, {plan.grid.dofs:,} unknowns", np.array(sorted(watch.shares))
    attempt.ending = march(stepper, stops, watch.survey, context.within(plan.name), label, effort)
    attempt.last = stepper.state


class _Watch:
    def __init__(self, trial: Trial, problem: Problem) -> None:
        self.trial, self.problem, self.saved = trial, problem, set(problem.times)
        self.shares = dict.fromkeys(_some(trial.attempt.plan.film_times), _FILM_SHARE)
        self.shares |= dict.fromkeys(_some(problem.times), 1.0)
        self._meter: DetailMeter | None = None

    def survey(self, stepper: DensityStepper, time: float) -> None:
        self.trial.attempt.log.film_output.append(stepper.output)
        self._measure(stepper, time)
        if self._lost(stepper) > _HOPELESS_LOSS and self.problem.mesh.box is None:
            raise Breakdown(Ending.MISSED)

    def compare(self, stepper: DensityStepper, time: float) -> None:
        trial, gaps = self.trial, self.trial.gaps
        assert isinstance(stepper, CheckedStepper) and gaps is not None
        companion = stepper.companion
        gaps.largest = max(gaps.largest, float(self.problem.equation.gap(stepper.output, companion.output)))
        if time in self.shares:
            self._measure(stepper.by_degree[0], time)
        if time in self.saved:
            theirs = diagnostics(companion.space, companion.u)["second_moment"]
            gaps.output.append(gaps.largest)
            gaps.moments.append(float(np.abs(theirs / trial.attempt.log.second_moment[-1] - 1).max()))
            gaps.density.append(stepper.density_gap())
            trial.lost.append(max(self._lost(companion), 0.0))

    def _measure(self, stepper: DensityStepper, time: float) -> None:
        self._meter = self._meter or DetailMeter(stepper, rectilinear=self.problem.mesh.file is None)
        self.trial.detail.include(self._meter(), self.shares[time])

    def _lost(self, stepper: DensityStepper) -> float:
        lost = 1 - stepper.space.total_mass(stepper.u)
        self.trial.most_lost = max(self.trial.most_lost, lost)
        return lost


def _some(times: Array) -> list[float]:
    return times[np.linspace(len(times) - 1, 0, _MEASURED_TIMES).round().astype(int)].tolist()
