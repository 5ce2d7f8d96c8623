"""The declared training with one thing changed, and which changes mean anything for its rule."""

from dataclasses import dataclass, replace

import numpy as np

from meanfield.analysis.validation.replay.replayer import Replayer
from meanfield.arrays import Array
from meanfield.model.processes.process import TERMINATED, Process
from meanfield.model.processes.sampling import Sampler
from meanfield.model.rules.control import ControlDrive
from meanfield.model.rules.drive import Drive, Rule
from meanfield.model.rules.named import RULES
from meanfield.model.rules.policy_gradient import PolicyGradient
from meanfield.model.rules.q_learning import QLearning
from meanfield.model.rules.residual import AttachedTarget, ResidualGradient
from meanfield.model.rules.td import sampled_backup

_TOP_GAMMA = 1 - 1e-6  # V* must still be computable
_SMALL_SHIFT = 0.02  # of γ
_EVEN = 1e-6  # a μ that varies by less is uniform


def heeds_the_process(declared: Replayer) -> bool:
    """A user's rule has its rewards, its γ and its μ inside, where they cannot be changed."""
    return type(declared.rule) in RULES.values()


def discounts(declared: Replayer) -> bool:
    """Regression does not."""
    return heeds_the_process(declared) and declared.process.P.nnz > 0


def bootstraps(declared: Replayer) -> bool:
    return discounts(declared) and declared.process.gamma > 0 and not isinstance(declared.rule, PolicyGradient)


def weighs_by_mu(declared: Replayer) -> bool:
    return heeds_the_process(declared) and not isinstance(declared.rule, PolicyGradient)


def is_uneven(declared: Replayer) -> bool:
    return weighs_by_mu(declared) and bool(np.ptp(declared.process.mu) > _EVEN * declared.process.mu.max())


def with_gamma(declared: Replayer, gamma: float) -> Replayer:
    process = declared.process
    return declared.with_process(replace(process, gamma=float(np.clip(gamma, 0, _TOP_GAMMA)), given_mu=process.mu))


def with_mu(declared: Replayer, mu: Array) -> Replayer:
    return declared.with_process(replace(declared.process, given_mu=mu))


def attached(declared: Replayer) -> list[Replayer]:
    """With the gradient flowing through the target, in each way that a script can let it."""
    if not bootstraps(declared):
        return []
    rule = declared.rule
    rules: list[Rule] = [_AttachedQ(rule)] if isinstance(rule, QLearning) else [AttachedTarget(), ResidualGradient()]
    return [declared.with_rule(one) for one in rules]


def common_faults(declared: Replayer) -> list[Replayer]:
    """One example of each, which gives its direction."""
    gamma, size = declared.process.gamma, declared.process.size
    examples = [declared.altered(longer=0.9 * declared.longer), *attached(declared)[:1]]
    if discounts(declared):
        examples.append(with_gamma(declared, gamma + (_SMALL_SHIFT if gamma < 0.5 else -_SMALL_SHIFT)))
    return examples + ([with_mu(declared, np.full(size, 1 / size))] if is_uneven(declared) else [])


@dataclass(frozen=True)
class _AttachedQ:
    """Q-learning without its `detach`: descent on the mean square of the sampled δ."""

    rule: QLearning

    def drive(self, process: Process) -> Drive:
        return _AttachedQDrive(process, self.rule)


class _AttachedQDrive(ControlDrive):
    def __init__(self, process: Process, rule: QLearning) -> None:
        super().__init__(process, rule.entropy)
        self._detached = rule.drive(process)

    def __call__(self, output: Array) -> Array:
        moves = self.process.transitions
        return self._descent(output, np.arange(len(moves.source)), self.process.mu[moves.source] * moves.probability)

    def sampled(self, output: Array, sampler: Sampler, rng: np.random.Generator) -> Array:
        return self._descent(output, sampler.transitions(self.process, rng), 1 / sampler.batch)

    def with_target(self, target: Array) -> Drive:
        return self._detached.with_target(target)  # no gradient passes through a fixed target

    def value(self, output: Array) -> Array:
        return self._detached.value(output)

    def policy(self, output: Array) -> Array:
        return self.choices.greedy(output, self.entropy)

    def _descent(self, output: Array, move: Array, weight: Array | float) -> Array:
        process, choice = self.process, self.choices.of_transition[move]
        delta = weight * (sampled_backup(process, move, self.value(output)) - output[choice])
        following = process.transitions.target[move]
        onward = np.bincount(following[following != TERMINATED], delta[following != TERMINATED], process.size)
        return (
            np.bincount(choice, delta, len(output)) - process.gamma * self.policy(output) * onward[self.choices.state]
        )
