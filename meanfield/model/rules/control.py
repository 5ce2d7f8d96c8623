"""What the rules of control share: an output for each pair of a state and an action, and the optimal value."""

from abc import abstractmethod
from functools import cached_property

from meanfield.arrays import Array
from meanfield.model import checks
from meanfield.model.processes.optimal import optimal_value
from meanfield.model.processes.process import Process
from meanfield.model.rules.drive import Drive

_MOST_ENTROPY = 1e12  # far above any reward; the policy is uniform long before


class ControlDrive(Drive):
    """`entropy` is the bonus β."""

    def __init__(self, process: Process, entropy: float) -> None:
        super().__init__(process)
        self.choices, self.entropy = process.required_choices, entropy

    @abstractmethod
    def policy(self, output: Array) -> Array:
        """π (..., K) of outputs (..., K)."""

    @cached_property
    def inputs(self) -> Array:
        return self.choices.inputs(self.process.inputs)

    @cached_property
    def true_value(self) -> Array:
        return optimal_value(self.choices, self.process.gamma, self.entropy)

    def by_action(self, output: Array) -> dict[str, Array]:
        return {"output": self.choices.table(output), "policy": self.choices.table(self.policy(output))}


def checked_entropy(entropy: float) -> float:
    return checks.number(entropy, "learning.entropy", 0, _MOST_ENTROPY)
