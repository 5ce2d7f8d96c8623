"""Gradient steps on `problem.equation` across one segment, some of which may be merged into one."""

import math
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from meanfield.analysis.validation.replay.optimisers import SGD, Adam, Memory
from meanfield.analysis.validation.replay.segments import Segment, bias_of, flow_at, output_of
from meanfield.arrays import Array
from meanfield.model.equation import Shared
from meanfield.model.problem import Problem
from meanfield.model.processes.sampling import Sampler, Sampling
from meanfield.model.rules.drive import Drive

_WHOLE = 0.01  # of a step: times that were stored in single precision are whole numbers of steps this closely
# Transitions drawn for one step. A path needs more, since scaling its noise stretches its memory too.
_MOST_DRAWS = {Sampling.INDEPENDENT: 256, Sampling.TRAJECTORY: 4096}


@dataclass(frozen=True)
class Schedule:
    """Steps of `pace` from `begin` to `end`, on the clock as declared. Each truly lasts `longer` times that.

    The target is renewed `delay` after each multiple of `period`.
    """

    begin: float
    end: float
    pace: float
    longer: float = 1.0
    period: float | None = None
    delay: float = 0.0

    def renews_at(self, time: float) -> bool:
        return bool(self.period and abs(math.remainder(time - self.delay, self.period)) <= _WHOLE * self.pace)

    def stretches(self) -> list[tuple[float, list[float]]]:
        """From each renewal to the next: when it begins, and its steps, of which the last may be short."""
        renewals, slack = [], _WHOLE * self.pace
        if self.period:
            first = self.delay + self.period * math.ceil((self.begin + slack - self.delay) / self.period)
            renewals = np.arange(first, self.end - slack, self.period).tolist()
        stretches = []
        for begin, end in pairwise([self.begin, *renewals, self.end]):
            whole = max(0, math.ceil((end - begin) / self.pace - _WHOLE) - 1)
            stretches.append((begin, [self.pace] * whole + [end - begin - whole * self.pace]))
        return stretches


@dataclass(frozen=True)
class Chance:
    """Where batches and noise come from. Without it, steps are full-batch and free of noise."""

    sampling: Sampling
    rng: np.random.Generator


def take_steps(
    problem: Problem,
    optimiser: SGD | Adam,
    segment: Segment,
    memory: Memory,
    schedule: Schedule,
    limit: float,
    chance: Chance | None = None,
) -> Array:
    """The network at the segment's end, or all NaN once its output passes `limit`. It updates `memory`."""
    equation, run, size = problem.equation, segment.run, problem.dimension
    flow, y = flow_at(problem, segment.start)[0], np.ascontiguousarray(segment.start.T)
    own_step = run.step or schedule.pace
    if segment.update is not None:
        memory.buffer = segment.update.T / (own_step * schedule.longer)
    if segment.target is not None:
        memory.target = output_of(problem, segment.target)
    noise = np.sqrt(2 * equation.motion.diffusion)[:, None]
    for begin, steps in schedule.stretches():
        if schedule.period and (memory.target is None or schedule.renews_at(begin)):
            theta = y[:size]
            memory.target = flow.output(theta) + bias_of(problem, y.T)
        rule = equation.drive(Shared(target=memory.target if schedule.period else None))
        for step in steps:
            theta, bias, dt = y[:size], bias_of(problem, y.T), step * schedule.longer
            output = flow.output(theta) + bias
            if not np.abs(output).max() < limit:
                return np.full_like(segment.start, np.nan)
            if chance and run.batch:
                drive = _pooled(rule, output, run.batch * step / own_step, chance, memory)
            else:
                drive = rule(output)
            drift = equation.drift(theta, flow.velocity(theta, drive))
            if len(y) > size:
                drift = np.vstack([drift, np.full(run.width, equation.bias_velocity(drive, bias) / equation.alpha)])
            y = y + optimiser.shift(drift, dt, step / own_step, memory)
            if chance and equation.is_noisy:
                y[:size] += math.sqrt(dt) * noise * chance.rng.standard_normal(theta.shape)
    return y.T


def _pooled(rule: Drive, output: Array, worth: float, chance: Chance, memory: Memory) -> Array:
    """α c with the mean and covariance of `worth` transitions, from however many are drawn."""
    sampler = Sampler(min(max(round(worth), 1), _MOST_DRAWS[chance.sampling]), chance.sampling, memory.path_state)
    drawn = rule.sampled(output, sampler, chance.rng)
    memory.path_state = sampler.state
    if math.isclose(sampler.batch, worth):
        return drawn
    mean = rule(output)
    return mean + math.sqrt(sampler.batch / worth) * (drawn - mean)
