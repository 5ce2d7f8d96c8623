"""One training run: the neurons of one network at a few times."""

from dataclasses import dataclass

import numpy as np

from meanfield.arrays import Array
from meanfield.errors import InputError

MAX_BYTES = 1 << 30  # of one file, unpacked, and of all the files of one run
SINGLE = 2.0**-24


@dataclass(frozen=True, eq=False)
class Run:
    """`theta` (T, N, d) at `time` (T,). Times and `step` are on the mean-field clock; no `step` means the exact flow.

    `rounding` is the relative round-off of the stored numbers. `notes` say how the files were read.
    """

    name: str
    theta: Array
    time: Array
    step: float | None = None
    batch: int | None = None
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
