"""Replay segments under the declared training, or under an altered one. A replay that diverges is all NaN."""

import math
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from meanfield.analysis.validation.replay.optimisers import SGD, Adam, Memory, with_memories
from meanfield.analysis.validation.replay.segments import Segment, bias_of, flow_at, mean_length, network_of
from meanfield.analysis.validation.replay.steps import Chance, Schedule, take_steps
from meanfield.arrays import Array
from meanfield.model.equation import Shared
from meanfield.model.problem import Problem
from meanfield.model.processes.process import Process
from meanfield.model.processes.sampling import Sampling
from meanfield.model.rules.drive import Drive, Rule
from meanfield.model.rules.policy_gradient import PolicyGradient
from meanfield.readers.snapshots.run import Run
from meanfield.solvers.clouds.steppers import Cloud, FlowStepper
from meanfield.stepping.ending import Breakdown

type Pace = float | None
"""The length of the merged steps that make a cheap sketch of a segment. None stands for the true replay."""

_FLOW_ACCURACY = 1e-6
_REACH = 0.25  # a merged step, times the fastest rate
_FEWEST_STEPS = 12
_FINER_WITH_NOISE = 4  # the spread that noise keeps up is off by half the reach
_FINER_FOR_POLICIES = 8  # a policy learns fastest midway, where no frame shows the rate
_FLOW_STEPS = 200  # about what the exact flow costs, in steps
_MOST_EXTRAPOLATED = 5000  # steps; a segment that needs more is stiff, and implicit steps are cheaper even on kinks
_WORTH_EXTRAPOLATING = 6  # true steps in a coarse one; extrapolating costs three
_WORTH_MERGING, _WORTH_THE_FLOW = 1.5, 20  # true steps in a merged one
_LINEAR = 0.05  # of the motion: up to here, Euler's error is linear in the step
_PATIENCE = 8  # a suspected fault may cost this many times the declared steps
_POWER_ITERATIONS = 6


@dataclass(frozen=True, eq=False)
class _Elsewhere:
    """A rule that learns from another process than the problem's."""

    rule: Rule
    process: Process

    def drive(self, process: Process) -> Drive:
        return self.rule.drive(self.process)


@dataclass(frozen=True, eq=False)
class Replayer:
    """A run's own steps on `problem`, each `longer` times as long, and `more` times as many.

    A replay has diverged once its output passes `limit`. `step` stands in where a run declares none. The target is
    renewed `late` steps after it is due. A `suspect` replay gives up once it costs far more than it should.
    """

    problem: Problem
    limit: float
    optimiser: SGD | Adam
    sampling: Sampling = Sampling.INDEPENDENT
    longer: float = 1.0
    more: float = 1.0
    step: float | None = None
    late: int = 0
    suspect: bool = False

    @classmethod
    def declared(cls, problem: Problem, run: Run, scale: float) -> "Replayer":
        optimiser = SGD(run.training.momentum, run.training.nesterov)
        return cls(problem, problem.equation.divergence_limit(scale), optimiser)

    def altered(self, **changes: Any) -> "Replayer":
        return replace(self, suspect=True, **changes)

    def with_dynamics(self, **changes: Any) -> "Replayer":
        return self.altered(problem=self.problem.replace(dynamics=replace(self.problem.dynamics, **changes)))

    def with_rule(self, rule: Rule) -> "Replayer":
        return self.altered(problem=self.problem.replace(rule=_Elsewhere(rule, self.process)))

    def with_process(self, process: Process) -> "Replayer":
        """States are drawn independently wherever a path would not give them the new μ."""
        sampling = self.sampling if process.is_on_policy else Sampling.INDEPENDENT
        return self.altered(problem=self.problem.replace(rule=_Elsewhere(self.rule, process)), sampling=sampling)

    @property
    def rule(self) -> Rule:
        return self.problem.rule.rule if isinstance(self.problem.rule, _Elsewhere) else self.problem.rule

    @property
    def process(self) -> Process:
        return self.problem.rule.process if isinstance(self.problem.rule, _Elsewhere) else self.problem.process

    def follow(self, segments: Sequence[Segment]) -> list[Array]:
        """Where training without noise takes each network."""
        return [self.replay(segment, memory) for segment, memory in with_memories(segments)]

    def sketch(self, segments: Sequence[Segment], paces: Sequence[Pace], seed: int | None = None) -> list[Array]:
        """`follow`, roughly, and with noise if there is a `seed`. Only differences at one pace mean anything."""
        chance = None if seed is None else Chance(self.sampling, np.random.default_rng(seed))
        paced = zip(with_memories(segments), paces, strict=True)
        return [self.replay(segment, memory, pace, chance) for (segment, memory), pace in paced]

    def replay(self, segment: Segment, memory: Memory, pace: Pace = None, chance: Chance | None = None) -> Array:
        """One segment, from the state in `memory`, which it updates."""
        step = segment.run.step or self.step
        if isinstance(self.optimiser, Adam):  # its steps depend on the sampling noise, even on average
            assert step
            return self._steps(segment, memory, step, chance or Chance(self.sampling, np.random.default_rng([0, 1])))
        if pace or chance:
            return self._steps(segment, memory, pace or step or self._merged_step(segment), chance)
        if step and self._span(segment) / step <= 2 * _FLOW_STEPS:
            return self._steps(segment, memory, step)
        return self._many_steps(segment, memory, step or 0.0)

    def flow(self, segment: Segment, memory: Memory) -> Array:
        """Where steps of no length take the network."""
        assert isinstance(self.optimiser, SGD)
        plain = self.altered(optimiser=SGD(), longer=self.longer * self.optimiser.speed)
        return plain._many_steps(segment, memory, 0.0)

    def pace(self, segment: Segment) -> Pace:
        if self.step or isinstance(self.optimiser, Adam):
            return None
        merged, step = self._merged_step(segment), segment.run.step
        if step:
            return merged if merged > _WORTH_MERGING * step else None
        return merged if self.problem.equation.is_noisy or merged > self._span(segment) / _FLOW_STEPS else None

    def cost(self, segment: Segment) -> float:
        """The steps in one sketch of this segment."""
        step = self.pace(segment) or segment.run.step or (self.period(segment.run) and self._merged_step(segment))
        return self._span(segment) / step if step else _FLOW_STEPS

    def rate(self, network: Array) -> float:
        """The fastest rate at which the output of this network relaxes."""
        flow, neurons = flow_at(self.problem, network)
        return flow.stiffness(neurons, _POWER_ITERATIONS)

    def period(self, run: Run) -> float | None:
        """The target's, as a whole number of the run's steps."""
        period = self.problem.dynamics.target_period
        return max(1, round(period / run.step)) * run.step if period and run.step else period

    def _many_steps(self, segment: Segment, memory: Memory, step: float) -> Array:
        """Euler's error is linear in a short step, so very many steps lie in line with the flow and a few long ones."""
        if self.optimiser.has_memory or self.period(segment.run):
            return self._extrapolated(segment, memory, step)
        if self.problem.features.has_kinks and self._span(segment) / self._merged_step(segment) <= _MOST_EXTRAPOLATED:
            return self._extrapolated(segment, memory, step)  # a fixed step does not shrink at each kink
        if not step:
            return self._exact_flow(segment)
        if (merged := self._merged_step(segment)) > _WORTH_THE_FLOW * step:
            flow, coarse = self._exact_flow(segment), self._steps(segment, memory, merged)
            if mean_length(coarse - flow) < _LINEAR * mean_length(flow - segment.start) < np.inf:
                return flow + step / merged * (coarse - flow)
        return self._steps(segment, memory, step)

    def _extrapolated(self, segment: Segment, memory: Memory, step: float) -> Array:
        pace = self._dividing(segment, min(self._merged_step(segment) / 2, self._span(segment) / _FLOW_STEPS))
        if pace < _WORTH_EXTRAPOLATING * step:
            return self._steps(segment, memory, step)
        coarse, fine = self._steps(segment, copy(memory), pace), self._steps(segment, memory, pace / 2)
        return fine + (1 - 2 * step / pace) * (fine - coarse)

    @cached_property
    def _merged_steps(self) -> dict[Segment, float]:
        return {}

    def _merged_step(self, segment: Segment) -> float:
        if segment not in self._merged_steps:
            assert isinstance(self.optimiser, SGD)
            rate = self.longer * self.optimiser.speed * max(self.rate(segment.start), self.rate(segment.finish))
            count = math.ceil(np.clip(np.nan_to_num(self._span(segment) * rate / _REACH), _FEWEST_STEPS, 1e15))
            count *= _FINER_WITH_NOISE if self.problem.equation.is_noisy else 1
            count *= _FINER_FOR_POLICIES if isinstance(self.rule, PolicyGradient) else 1
            self._merged_steps[segment] = self._dividing(segment, self._span(segment) / count)
        return self._merged_steps[segment]

    def _dividing(self, segment: Segment, pace: float) -> float:
        """At most `pace`, and a whole fraction of the target's period."""
        period = self.period(segment.run)
        return period / math.ceil(period / pace) if period else pace

    def _span(self, segment: Segment) -> float:
        return (segment.end - segment.begin) * self.more

    def _patience(self, segment: Segment) -> float:
        declared = (segment.end - segment.begin) / segment.run.step if segment.run.step else 0
        return _PATIENCE * max(declared, 5 * _FLOW_STEPS) if self.suspect else np.inf

    def _steps(self, segment: Segment, memory: Memory, pace: float, chance: Chance | None = None) -> Array:
        begin, span, run = segment.begin, self._span(segment), segment.run
        if span / pace > self._patience(segment):
            return np.full_like(segment.start, np.nan)
        schedule = Schedule(begin, begin + span, pace, self.longer, self.period(run), self.late * (run.step or 0))
        return take_steps(self.problem, self.optimiser, segment, memory, schedule, self.limit, chance)

    @cached_property
    def _without_noise(self) -> Problem:
        return self.with_dynamics(noise=0.0).problem if self.problem.equation.is_noisy else self.problem

    def _exact_flow(self, segment: Segment) -> Array:
        problem, until = self._without_noise, self._span(segment) * self.longer
        cloud, shared = Cloud.of(segment.start[:, : problem.dimension]), Shared(bias_of(problem, segment.start))
        stepper = FlowStepper(problem, cloud, _FLOW_ACCURACY, shared=shared)
        try:
            while stepper.time < until and stepper.stages <= self._patience(segment):
                stepper.advance(until)
        except Breakdown:
            return np.full_like(segment.start, np.nan)
        end = network_of(problem, stepper.theta.T, stepper.shared.bias)
        return end if stepper.time >= until else np.full_like(end, np.nan)
