"""Softmax policy gradient with an entropy bonus."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from meanfield.arrays import Array
from meanfield.model.processes.process import Process
from meanfield.model.processes.sampling import Sampler
from meanfield.model.rules.control import ControlDrive, checked_entropy
from meanfield.model.rules.drive import Drive, Linear

# The tolerance is on V^π. Logits may be off by this many tolerances: absolutely while small, relatively once large.
_LOGIT_SLACK = 3.0


@dataclass(frozen=True)
class PolicyGradient:
    """Gradient ascent on J = start · V^π, for π ∝ exp(f) and the reward r − β log(π/π̄). β is the `entropy` bonus.

    α c = d(s) π(u|s) × advantage, where d = (I − γP_πᵀ)⁻¹ start and π̄ is uniform.
    """

    entropy: float = 0.0

    def __post_init__(self) -> None:
        vars(self)["entropy"] = checked_entropy(self.entropy)

    def drive(self, process: Process) -> Drive:
        return _Ascent(process, self.entropy)


class _Evaluation(NamedTuple):
    policy: Array  # (K,)
    value: Array  # (S,)
    advantage: Array  # (K,)
    visits: Array  # (S,): d


class _Ascent(ControlDrive):
    def __call__(self, output: Array) -> Array:
        policy, _, advantage, visits = self._evaluate(output)
        return visits[self.choices.state] * policy * advantage

    def coupling(self, output: Array) -> Linear:
        """The product rule on d π × advantage. Changes lie along the last axis inside."""
        choices, gamma, state = self.choices, self.process.gamma, self.choices.state
        policy, _, advantage, visits = self._evaluate(output)
        resolvent = choices.resolvent(policy, gamma)

        def product(columns: Array) -> Array:
            log_policy = columns.T - choices.sum(policy * columns.T)[..., state]
            flow = visits[state] * policy * log_policy
            value = resolvent(choices.sum(policy * log_policy * advantage).T, False)
            more_visits = resolvent(gamma * (choices.P.T @ flow.T), True).T[..., state]
            more_advantage = (gamma * choices.expected(value) - value[state]).T - self.entropy * log_policy
            return -((flow + more_visits * policy) * advantage + visits[state] * policy * more_advantage).T

        return product

    def sampled(self, output: Array, sampler: Sampler, rng: np.random.Generator) -> Array:
        policy, _, advantage, visits = self._evaluate(output)
        choice = sampler.choices(self.process, policy, visits / visits.sum(), rng)
        return np.bincount(choice, minlength=len(output)) * advantage * visits.sum() / sampler.batch

    def value(self, output: Array) -> Array:
        values = [self._evaluate(row).value for row in output.reshape(-1, output.shape[-1])]
        return np.reshape(values, (*output.shape[:-1], self.process.size))

    def policy(self, output: Array) -> Array:
        return self.choices.greedy(output, 1.0)

    def judged(self, output: Array) -> Array:
        unit = np.abs(self.true_value).max() / _LOGIT_SLACK
        return np.concatenate([self.value(output), unit * np.arcsinh(output)], axis=-1)

    def _evaluate(self, output: Array) -> _Evaluation:
        choices, gamma = self.choices, self.process.gamma
        log_ratio = output - choices.best(output, 1.0)[choices.state]  # log(π/π̄)
        policy, bonus = np.exp(log_ratio) * choices.uniform, -self.entropy * log_ratio
        resolvent = choices.resolvent(policy, gamma)
        value = resolvent(choices.sum(policy * (choices.r + bonus)), False)
        advantage = choices.backup(value, gamma) + bonus - value[choices.state]
        return _Evaluation(policy, value, advantage, resolvent(self.process.start_law, True))
