"""One training run: the neurons of one network at a few times."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from meanfield.arrays import Array
from meanfield.errors import InputError
from meanfield.readers.snapshots.training import Training

MAX_BYTES = 1 << 30  # of one file, unpacked, and of all the files of one run
SINGLE = 2.0**-24


@dataclass(frozen=True, eq=False)
class Weights:
    """A network at T frames: its neurons `theta` (T, N, d), and its `output_bias` (T,) if it has one."""

    theta: Array
    output_bias: Array | None = None

    @classmethod
    def of(cls, frames: Sequence[tuple[Array, float | None]], name: str) -> "Weights":
        thetas, biases = zip(*frames, strict=True)
        if len({(theta.shape, bias is None) for theta, bias in frames}) > 1:
            raise InputError(
                f"The shapes disagree among the frames of {name}: they have (neurons, parameters) = "
                f"{sorted({theta.shape for theta in thetas})}, or only some have an output bias. "
                "Give each network's frames by themselves."
            )
        return cls(np.array(thetas), None if biases[0] is None else np.array(biases))

    def scaled(self, output_unit: float, bias_unit: float) -> "Weights":
        units = np.append(output_unit, np.ones(self.theta.shape[2] - 1))
        return Weights(self.theta * units, None if self.output_bias is None else self.output_bias * bias_unit)


@dataclass(frozen=True, eq=False)
class Saved:
    """All that was saved of one run. `update` is the optimiser's momentum, as the weights' change in the last step."""

    weights: Weights
    update: Weights | None = None
    target: Weights | None = None

    def scaled(self, output_unit: float, bias_unit: float) -> "Saved":
        parts = (part and part.scaled(output_unit, bias_unit) for part in (self.update, self.target))
        return Saved(self.weights.scaled(output_unit, bias_unit), *parts)


@dataclass(frozen=True, eq=False)
class Run:
    """What was `saved` at `time` (T,). Times and `step` are on the mean-field clock; no `step` means the exact flow.

    `rounding` is the relative round-off of the stored numbers. `notes` say how the files were read.
    """

    name: str
    saved: Saved
    time: Array
    step: float | None = None
    training: Training = field(default_factory=Training)
    rounding: float = 0.0
    notes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        name, time = self.name, self.time
        if time.shape != self.theta.shape[:1]:
            raise InputError(
                f"{name}: theta has {len(self.theta)} frames, but time has shape {time.shape}. Give one time per frame."
            )
        if len(time) < 2 or self.width < 2:
            raise InputError(f"{name} has {len(time)} frame(s) of {self.width} neuron(s). Give at least two of each.")
        if not np.isfinite(time).all() or time[0] < 0:
            raise InputError(f"{name}: time holds NaN, infinity or a negative number. Give finite times from 0 up.")
        if (backwards := np.flatnonzero(np.diff(time) <= 0)).size:
            k = backwards[0]
            raise InputError(
                f"{name}: the times are out of order: frame {k + 1} is at {time[k + 1]:g}, after {time[k]:g}. "
                "Give increasing times, each once."
            )
        if self.step is not None and not 0 < self.step <= np.diff(time).min() * 1.001:
            raise InputError(
                f"{name}: step is {self.step:g}, and the closest frames are {np.diff(time).min():g} apart. "
                "Give the length of one gradient step on the mean-field clock, not the learning rate or a count."
            )
        if self.batch is not None and self.step is None:
            raise InputError(f"{name} has a batch but no step. The sampling noise depends on both: give step too.")
        if self.training.momentum and self.step is None:
            raise InputError(f"{name} has momentum but no step. Momentum lasts a number of steps: give step too.")
        if self.training.sampling and self.batch is None:
            raise InputError(f"{name} has sampling {self.training.sampling!r}, but no batch. Give --batch too.")

    @property
    def theta(self) -> Array:
        """(T, N, d)"""
        return self.saved.weights.theta

    @property
    def output_bias(self) -> Array | None:
        return self.saved.weights.output_bias

    @property
    def batch(self) -> int | None:
        return self.training.batch

    @property
    def width(self) -> int:
        return self.theta.shape[1]

    @property
    def doubled(self) -> bool:
        """Whether the first frame's neurons come in pairs with the same inner weights, in any order."""
        inner = self.theta[0, :, 1:]
        ordered = inner[np.lexsort(inner.T)]
        return np.array_equal(ordered[::2], ordered[1::2])


def rounding_of(theta: Array) -> float:
    """The round-off of the narrowest type that holds every number: a cast to a wider type adds no digits."""
    with np.errstate(over="ignore"):
        numbers = theta[np.isfinite(theta)]
        single = numbers.astype(np.float32)
        if (single != numbers).any():
            return 0.0
        if not (single.view(np.uint32) & 0xFFFF).any():
            return 2.0**-8  # bfloat16
        return 2.0**-11 if (single.astype(np.float16) == single).all() else SINGLE


def require_size(size: int, name: object) -> None:
    if size > MAX_BYTES:
        raise InputError(f"{name} holds {size / 2**30:.3g} GiB; the limit is {MAX_BYTES >> 30} GiB. Give fewer frames.")
