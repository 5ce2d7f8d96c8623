"""Gradient steps, as a training script takes them."""

from dataclasses import dataclass

import numpy as np

from meanfield.arrays import Array
from meanfield.compute.shards import Shards
from meanfield.model.equation import Shared
from meanfield.model.problem import Problem
from meanfield.model.processes.process import TERMINATED
from meanfield.model.processes.sampling import Sampler, Sampling
from meanfield.stepping.learning.learner import Learner, LearningState, LearningStepper, Seed

WHOLE_STEP = 1e-6  # a stop within this share of a step of a whole number of steps is that many steps away
_BATCHES, _NOISE = 1, 2  # random streams. Each step has its own, so a checkpoint needs no generator's state.


@dataclass(eq=False)
class DescentState(LearningState):
    path_state: int = TERMINATED  # where a sampled trajectory has got to
    bias_momentum: float = 0.0


class DescentStepper(LearningStepper[DescentState]):
    """Steps of length `step` on the mean-field clock, each on `batch` sampled transitions or on all.

        buffer ← momentum × buffer + drift,    y ← y + step × buffer + √step × noise

    A step is cut short only to land on a stop or a renewal that is not a whole number of steps away.
    """

    def __init__(
        self,
        problem: Problem,
        learner: Learner,
        y: Array,
        step: float,
        batch: int | None,
        seed: Seed,
        *,
        sampling: str = Sampling.INDEPENDENT,
        momentum: float = 0.0,
        buffer: Array | None = None,
        shared: Shared | None = None,
        time: float = 0.0,
    ) -> None:
        super().__init__(problem, learner, seed)
        self.step, self.batch, self.sampling, self.momentum = step, batch, Sampling(sampling), momentum
        self.buffer = np.zeros_like(y) if buffer is None else buffer
        self.state = DescentState(float(time), *self._begin(y, shared), bias_momentum=float(self.buffer[-1]))
        self.move(y)

    @np.errstate(all="ignore")  # an overflow is divergence
    def advance(self, until: float) -> None:
        state, stop = self.state, self._next_stop(until)
        end = stop if stop - state.time < self.step * (1 + WHOLE_STEP) else state.time + self.step
        dt, drift = end - state.time, self._drift(self.y, self._batch_drive(), np.empty_like(self.y))
        self.buffer = self.momentum * self.buffer + drift if self.momentum else drift
        y = self.y + dt * self.buffer
        if self.equation.is_noisy:
            y += dt**0.5 * self.learner.noise((*self.seed, _NOISE, state.stages))
        self.move(y)
        state.bias_momentum = float(self.buffer[-1])
        state.stages += 1
        state.seconds += self.learner.stage_seconds
        self._arrive(end)

    def rows(self) -> tuple[Array, dict[str, Array]]:
        return self.learner.rows(self.y, self.buffer if self.momentum else None)

    def restore(self, state: DescentState, shards: Shards) -> None:
        super().restore(state, shards)
        if self.momentum:
            self.buffer = self.learner.from_rows(shards, momentum=True)
            self.buffer[-1] = state.bias_momentum

    def _batch_drive(self) -> Array:
        if self.batch is None:
            return self.drive
        sampler = Sampler(self.batch, self.sampling, self.state.path_state)
        rng = np.random.default_rng([*self.seed, _BATCHES, self.stages])
        drive = self.equation.drive(self.shared).sampled(self.output, sampler, rng)
        self.state.path_state = int(sampler.state)
        return drive
