"""Q-learning, hard and soft."""

from copy import copy
from dataclasses import dataclass
from functools import partial

import numpy as np

from meanfield.arrays import Array
from meanfield.model.processes.process import Process
from meanfield.model.processes.sampling import Sampler
from meanfield.model.rules.control import ControlDrive, checked_entropy
from meanfield.model.rules.drive import Drive, Linear, times_rows
from meanfield.model.rules.td import sampled_backup

# The tolerance is on V = max Q. The other actions' Q may be this many times further off.
_Q_SLACK = 3.0


@dataclass(frozen=True)
class QLearning:
    """α c = μ(s) π_b(u|s) (r + γ P M − f), where the process's policy π_b acts and the output f is Q.

    M = max_u f, or β log mean_u exp(f/β) with the `entropy` bonus β.
    """

    entropy: float = 0.0

    def __post_init__(self) -> None:
        vars(self)["entropy"] = checked_entropy(self.entropy)

    def drive(self, process: Process) -> Drive:
        return _QDrive(process, self.entropy)


class _QDrive(ControlDrive):
    def __init__(self, process: Process, entropy: float) -> None:
        super().__init__(process, entropy)
        self._weights = process.mu[self.choices.state] * self.choices.share
        self._held: Array | None = None  # M of the target network

    def __call__(self, output: Array) -> Array:
        return self._weights * (self.choices.backup(self._onward(output), self.process.gamma) - output)

    def coupling(self, output: Array) -> Linear:
        if self._held is not None:
            return partial(times_rows, self._weights)
        choices, gamma, policy = self.choices, self.process.gamma, self.policy(output)  # π is the gradient of M
        return lambda change: times_rows(
            self._weights, change - gamma * choices.expected(choices.sum(policy * change.T).T)
        )

    def with_target(self, target: Array) -> Drive:
        held = copy(self)
        held._held, held.is_affine = self.value(target), True
        return held

    def sampled(self, output: Array, sampler: Sampler, rng: np.random.Generator) -> Array:
        move = sampler.transitions(self.process, rng)
        choice = self.choices.of_transition[move]
        delta = sampled_backup(self.process, move, self._onward(output)) - output[choice]
        return np.bincount(choice, delta, len(output)) / sampler.batch

    def value(self, output: Array) -> Array:
        return self.choices.best(output, self.entropy)

    def policy(self, output: Array) -> Array:
        return self.choices.greedy(output, self.entropy)

    def judged(self, output: Array) -> Array:
        return np.concatenate([self.value(output), output / _Q_SLACK], axis=-1)

    def _onward(self, output: Array) -> Array:
        return self.value(output) if self._held is None else self._held
