"""The list of transitions that defines a chain, and the limits on its size."""

from dataclasses import dataclass

import numpy as np

from meanfield.arrays import Array
from meanfield.errors import InputError

TERMINATED = -1
MAX_STATES = 1_000_000
MAX_TRANSITIONS = 20_000_000
LARGEST_REWARD = 1e100  # the square of a value must not overflow
SINGLE_ROUND_OFF = 8 * float(np.finfo(np.float32).eps)  # what a few sums in single precision leave of 1
_DOUBLE_ROUND_OFF = 2 * float(np.finfo(float).eps)
_LAST_BIT = 2.0**-60  # differences of ordinary probabilities are multiples of this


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
        wrong = ~(np.isfinite(self.probability) & (self.probability >= 0) & (np.abs(self.reward) <= LARGEST_REWARD))
        if wrong.any():
            at = wrong.argmax()
            raise InputError(
                f"The transition from state {self.source[at]} to {self.target[at]} has probability "
                f"{self.probability[at]} and reward {self.reward[at]}. Give a probability from 0 up, and a reward "
                f"within ±{LARGEST_REWARD:g}."
            )


def check_size(states: int, transitions: int = 0) -> None:
    if not 1 <= states <= MAX_STATES:
        raise InputError(f"The process has {states:,} states. Give it from 1 to {MAX_STATES:,}.")
    if transitions > MAX_TRANSITIONS:
        raise InputError(
            f"The process has {transitions:,} transitions, and the limit is {MAX_TRANSITIONS:,}. "
            "Merge states, or drop the least likely transitions."
        )


def without_round_off(weights: Array) -> Array:
    """With 0 for what an entry such as 1 − 0.8 − 0.2 leaves. Even if positive, that could join two closed classes."""
    unit = min(1.0, weights.max(initial=0))
    small = (weights >= -SINGLE_ROUND_OFF * unit) & (weights <= _DOUBLE_ROUND_OFF * unit)
    leftover = np.where(small, weights, 0.0)
    return np.where(small & ((leftover < 0) | (leftover % _LAST_BIT == 0)), 0.0, weights)


def cumulative_table(source: Array, probability: Array, size: int) -> tuple[Array, Array, Array, Array]:
    """For drawing moves: the possible ones by state, their cumulative probability, and each state's first and last."""
    possible = np.flatnonzero(probability)
    order = possible[np.argsort(source[possible], kind="stable")]
    bounds = np.searchsorted(source[order], np.arange(size + 1))
    return order, np.append(0, probability[order].cumsum()), bounds[:-1], bounds[1:] - 1
