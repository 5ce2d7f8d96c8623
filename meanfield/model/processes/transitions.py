"""The list of transitions that defines a chain, and the limits on its size."""

from dataclasses import dataclass

import numpy as np

from meanfield.arrays import Array
from meanfield.errors import InputError

TERMINATED = -1
MAX_STATES = 1_000_000
MAX_TRANSITIONS = 20_000_000


@dataclass(frozen=True, eq=False)
class Transitions:
    """One entry per transition. `target` is TERMINATED where the episode ends."""

    source: Array
    target: Array
    probability: Array
    reward: Array

    def take(self, rows: Array) -> "Transitions":
        return Transitions(self.source[rows], self.target[rows], self.probability[rows], self.reward[rows])

    def scaled(self, factor: Array) -> "Transitions":
        return Transitions(self.source, self.target, self.probability * factor, self.reward)

    def check(self, size: int) -> None:
        """Refuse anything but transitions among `size` states. Their sums are not looked at."""
        if len({np.shape(column) for column in vars(self).values()}) > 1 or np.ndim(self.source) != 1:
            raise InputError("source, target, probability and reward differ in shape. Give four lists of one length.")
        check_size(size, len(self.source))
        for name, lowest in (("source", 0), ("target", TERMINATED)):
            index = getattr(self, name)
            if index.dtype.kind != "i" or ((index < lowest) | (index >= size)).any():
                raise InputError(f"{name} holds something other than whole numbers from {lowest} to {size - 1}.")
        wrong = ~(np.isfinite(self.probability) & (self.probability >= 0) & np.isfinite(self.reward))
        if wrong.any():
            at = wrong.argmax()
            raise InputError(
                f"The transition from state {self.source[at]} to {self.target[at]} has probability "
                f"{self.probability[at]} and reward {self.reward[at]}. Give finite numbers, the first from 0 up."
            )


def check_size(states: int, transitions: int = 0) -> None:
    if not 1 <= states <= MAX_STATES:
        raise InputError(f"The process has {states:,} states. Give it from 1 to {MAX_STATES:,}.")
    if transitions > MAX_TRANSITIONS:
        raise InputError(
            f"The process has {transitions:,} transitions, and the limit is {MAX_TRANSITIONS:,}. "
            "Merge states, or drop the least likely transitions."
        )


def cumulative_table(source: Array, probability: Array, size: int) -> tuple[Array, Array, Array, Array]:
    """For drawing moves: the possible ones by state, their cumulative probability, and each state's first and last."""
    possible = np.flatnonzero(probability)
    order = possible[np.argsort(source[possible], kind="stable")]
    bounds = np.searchsorted(source[order], np.arange(size + 1))
    return order, np.append(0, probability[order].cumsum()), bounds[:-1], bounds[1:] - 1
