"""Replay a leg under the declared dynamics, or under an altered one. A replay that diverges is all NaN."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from meanfield.analysis.validation.legs import Leg, mean_length
from meanfield.arrays import Array
from meanfield.model.problem import Problem
from meanfield.model.processes.process import Process
from meanfield.model.processes.sampling import Sampler
from meanfield.model.rules.drive import Drive, Rule
from meanfield.solvers.clouds.flow import Flow
from meanfield.solvers.clouds.steppers import Cloud, CloudStepper, FlowStepper, GradientStepper
from meanfield.stepping.ending import Breakdown, Ending

_FLOW_ACCURACY = 1e-6
_REACH = 0.25  # a merged step, times the fastest rate
_FEWEST_STEPS = 12
_FLOW_STEPS = 200  # about what the exact flow costs, in steps
_MOST_DRAWS = 256
_PATIENCE = 8  # a suspected fault may cost this many times the declared steps


@dataclass(frozen=True, eq=False)
class _Elsewhere:
    """A rule that learns from another process than the problem's, which still sets the scale of V."""

    rule: Rule
    process: Process

    def drive(self, process: Process) -> Drive:
        return self.rule.drive(self.process)


class _Pooled(Drive):
    """A rule whose samples have the mean and covariance of `worth` transitions, from however many are drawn."""

    def __init__(self, mean: Drive, worth: float) -> None:
        super().__init__(mean.process)
        self.mean, self.worth = mean, worth

    def drive(self, process: Process) -> Drive:
        return self

    def __call__(self, output: Array) -> Array:
        return self.mean(output)

    def sampled(self, output: Array, sampler: Sampler, rng: np.random.Generator) -> Array:
        mean = self.mean(output)
        return mean + math.sqrt(sampler.batch / self.worth) * (self.mean.sampled(output, sampler, rng) - mean)


@dataclass(frozen=True, eq=False)
class Dynamics:
    """A run's own steps on `problem`, each `longer` times as long, and `more` times as many.

    `step` stands in where a run declares none. A `suspect` replay gives up once it costs far more than it should.
    """

    problem: Problem
    longer: float = 1.0
    more: float = 1.0
    step: float | None = None
    suspect: bool = False

    def timed(self, **changes: Any) -> "Dynamics":
        return replace(self, suspect=True, **changes)

    def learning(self, rule: Rule | None = None, **changes: Any) -> "Dynamics":
        """The dynamics under another rule, or on a process with some fields changed."""
        old = self.problem.rule
        own, process = (old.rule, old.process) if isinstance(old, _Elsewhere) else (old, self.problem.process)
        if changes:
            changes.setdefault("given_mu", process.mu)
            process = replace(process, **changes)
        return replace(self, problem=self.problem.replace(rule=_Elsewhere(rule or own, process)), suspect=True)

    def follow(self, leg: Leg) -> Array:
        """Where full-batch training takes the neurons (N, d)."""
        step = leg.run.step or self.step
        if step is None:
            return self.flow(leg)
        if self._span(leg) / step > 2 * _FLOW_STEPS and (merged := self._merged_step(leg)) > 20 * step:
            # Euler's error is linear in a short step, so many steps lie between the flow and a few long ones.
            flow, coarse = self.flow(leg), self._steps(leg, merged)
            if mean_length(coarse - flow) < 0.05 * mean_length(flow - leg.start) < np.inf:
                return flow + step / merged * (coarse - flow)
        return self._steps(leg, step)

    def flow(self, leg: Leg) -> Array:
        """Where the exact flow takes them."""
        return self._finish(FlowStepper(self.problem, Cloud.of(leg.start), _FLOW_ACCURACY), leg)

    def pace(self, leg: Leg) -> float | None:
        """The length of merged steps that make a cheap sketch of this leg, or None if merging gains nothing."""
        if self.step:
            return None
        merged = self._merged_step(leg)
        shortest = 1.5 * leg.run.step if leg.run.step else self._span(leg) / _FLOW_STEPS
        return merged if merged > shortest else None

    def sketch(self, leg: Leg, pace: float | None) -> Array:
        """`follow`, roughly. Only differences between sketches at one pace mean anything."""
        return self.follow(leg) if pace is None else self._steps(leg, pace)

    def sample(self, leg: Leg, pace: float | None, seed: int) -> Array:
        """`sketch` with sampling noise. A merged step pools the batches of the steps that it replaces."""
        step, batch = leg.run.step, leg.run.batch
        assert step and batch
        worth = batch * (pace or step) / step
        pooled = self.problem.replace(rule=_Pooled(self.problem.drive, worth))
        return replace(self, problem=pooled)._steps(leg, pace or step, min(round(worth), _MOST_DRAWS), seed)

    def cost(self, leg: Leg) -> float:
        """The steps in one sketch of this leg."""
        step = self.pace(leg) or leg.run.step
        return self._span(leg) / step if step else _FLOW_STEPS

    def rate(self, theta: Array) -> float:
        """The fastest rate at which V relaxes, at the neurons `theta` (N, d)."""
        return Flow(self.problem, Cloud.of(theta).weights).stiffness(np.ascontiguousarray(theta.T), 6)

    @cached_property
    def _merged_steps(self) -> dict[Leg, float]:
        return {}

    def _merged_step(self, leg: Leg) -> float:
        if leg not in self._merged_steps:
            span, rate = self._span(leg), self.longer * max(self.rate(leg.start), self.rate(leg.finish))
            self._merged_steps[leg] = span / math.ceil(np.clip(span * rate / _REACH, _FEWEST_STEPS, 1e15))
        return self._merged_steps[leg]

    def _span(self, leg: Leg) -> float:
        return (leg.end - leg.begin) * self.more

    def _steps(self, leg: Leg, step: float, batch: int | None = None, seed: int = 0) -> Array:
        return self._finish(GradientStepper(self.problem, Cloud.of(leg.start), step * self.longer, batch, seed), leg)

    def _finish(self, stepper: CloudStepper, leg: Leg) -> Array:
        until = self._span(leg) * self.longer
        declared = (leg.end - leg.begin) / leg.run.step if leg.run.step else 0
        patience = _PATIENCE * max(declared, 5 * _FLOW_STEPS) if self.suspect else np.inf
        try:
            while stepper.time < until:
                stepper.advance(until)
                if stepper.stages > patience:
                    raise Breakdown(Ending.OVER_BUDGET)
        except Breakdown:
            return np.full_like(leg.start, np.nan)
        return stepper.theta.T
