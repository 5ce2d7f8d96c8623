"""How a drift becomes a step, and the state of training that frames do not show."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from meanfield.analysis.validation.replay.segments import Segment
from meanfield.arrays import Array
from meanfield.model.processes.process import TERMINATED

_ADAM_BETAS = (0.9, 0.999)  # PyTorch's, Optax's and Keras's


@dataclass(eq=False)
class Memory:
    """Arrays are like the network's transpose, and are replaced, never changed in place."""

    buffer: Array | float = 0.0  # momentum, in the units of the drift
    square: Array | float = 0.0  # Adam's mean square
    count: int = 0  # Adam's steps
    target: Array | None = None  # (K,)
    path_state: int = TERMINATED


def with_memories(segments: Sequence[Segment]) -> Iterator[tuple[Segment, Memory]]:
    """The segments of one run share a memory, so that each replay takes over the state that the one before left."""
    memories = {segment.run: Memory() for segment in segments}
    return ((segment, memories[segment.run]) for segment in segments)


@dataclass(frozen=True)
class SGD:
    """PyTorch's: buffer ← momentum × buffer + drift."""

    momentum: float = 0.0
    nesterov: bool = False

    @property
    def has_memory(self) -> bool:
        return self.momentum > 0

    @property
    def speed(self) -> float:
        """The factor on the clock, at small steps."""
        return 1 / (1 - self.momentum)

    @property
    def stable_reach(self) -> float:
        """The largest step times rate at which a decaying mode stays stable."""
        return 2 * (1 + self.momentum) / (1 + 2 * self.momentum * self.nesterov)

    def shift(self, drift: Array, dt: float, merged: float, memory: Memory) -> Array:
        """Over `dt`, which stands for `merged` steps. The buffer then lags by as long as it does in those."""
        if not self.momentum:
            return dt * drift
        lag = self.momentum * self.speed
        kept = lag / (lag + merged)
        buffer = memory.buffer = kept * memory.buffer + (1 - kept) * self.speed * drift
        return dt * (drift + self.momentum * buffer if self.nesterov else buffer)


@dataclass(frozen=True, eq=False)
class Adam:
    """Outside the theory; it is replayed only to be named. Its steps cannot be merged.

    `rates` are the learning rates of the network's columns, and `floor` is ε in the units of the drift.
    """

    rates: Array
    floor: float
    has_memory = True

    def shift(self, drift: Array, dt: float, merged: float, memory: Memory) -> Array:
        first, second = _ADAM_BETAS
        memory.count += 1
        memory.buffer = first * memory.buffer + (1 - first) * drift
        memory.square = second * memory.square + (1 - second) * drift**2
        size = np.sqrt(memory.square / (1 - second**memory.count)) + self.floor
        return self.rates[:, None] / (1 - first**memory.count) * memory.buffer / size
