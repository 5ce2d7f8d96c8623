"""A training loop in its user's terms, and its conversion to the mean-field clock t = 2κηkα²/N."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from meanfield.arrays import Array
from meanfield.errors import InputError
from meanfield.readers.snapshots.run import Run, rounding_of

_LOSSES = {"mean": 1.0, "half-mean": 0.5, "sum": 1.0, "half-sum": 0.5}
_SCALINGS = ("1/N", "1/sqrtN", "none")


@dataclass(frozen=True)
class Training:
    """Plain gradient steps at the rate `lr` on a `loss` of δ², over `batch` sampled transitions or over all.

    `scaling` is the factor before Σ a σ in the forward pass: "1/N" (times α), "1/sqrtN" or "none".
    `lr_times_width` says that the optimiser's rates were N times `lr` and `output_lr`.
    The frames are `steps` gradient steps from the start, or `every` times the number in each file's name.
    `tensors` maps "a", "w" and "b" to names in the files, where their shapes do not tell.
    """

    lr: float | None = None
    loss: str | None = None
    batch: int | None = None
    scaling: str = "1/N"
    output_lr: float | None = None
    lr_times_width: bool = False
    steps: Sequence[int] | None = None
    every: int = 1
    tensors: Mapping[str, str] | None = None

    def __post_init__(self) -> None:
        for name in ("lr", "output_lr"):
            if (rate := getattr(self, name)) is not None and not 0 < rate < math.inf:
                raise InputError(f"{name} is {rate}. Give a positive learning rate.")
        for name in ("batch", "every"):
            if (count := getattr(self, name)) is not None and not (1 <= count < 2**53 and count == int(count)):
                raise InputError(f"{name} is {count}. Give a whole number from 1 up.")
        # No default: a wrong guess is a clock that is off by two.
        if (self.lr is None) != (self.loss is None) or self.loss not in (None, *_LOSSES):
            raise InputError(
                f"lr is {self.lr} and loss is {self.loss!r}. The clock needs both: give --lr, and --loss as one of "
                f"{', '.join(_LOSSES)}. PyTorch's mse_loss is mean."
            )
        if self.loss in ("sum", "half-sum") and self.batch is None:
            raise InputError(f"loss is {self.loss!r}, which needs --batch. For a sum weighted by μ, give mean.")
        if self.scaling not in _SCALINGS:
            raise InputError(f"scaling is {self.scaling!r}. Choose from {', '.join(_SCALINGS)}.")

    def convert(self, name: str, theta: Array, steps: Array, alpha: float) -> Run:
        """The run whose weights were `theta` (T, N, d) after `steps` (T,) gradient steps."""
        if self.lr is None or self.loss is None:
            raise InputError(f"{name} counts gradient steps, not time. Give --lr and --loss, and --batch if sampled.")
        width = theta.shape[1]
        kappa = _LOSSES[self.loss] * ((self.batch or 1) if self.loss.endswith("sum") else 1)
        rate = self.lr * (width if self.lr_times_width else 1)
        step = 2 * kappa * rate * alpha**2 / width
        notes = [
            f"{name}: t = 2κηkα²/N = 2 × {kappa:g} × {rate:g} × k × {alpha:g}² / {width} = {step:.6g} k, "
            f"so steps {steps[0]:g} to {steps[-1]:g} are t = {step * steps[0]:.6g} to {step * steps[-1]:.6g}."
        ]
        units = np.ones(theta.shape[2])
        units[0] = self._output_unit(self.lr, width, alpha)
        if units[0] != 1:
            notes.append(f"{name}: a is {units[0]:.6g} times the stored output weight.")
        return Run(name, theta * units, step * steps, step, self.batch, rounding_of(theta), tuple(notes))

    def _output_unit(self, lr: float, width: int, alpha: float) -> float:
        """a over the stored output weight. Rescaling a weight rescales its learning rate by the square."""
        own_alpha = {"1/N": alpha, "1/sqrtN": math.sqrt(width), "none": width}[self.scaling]
        unit = own_alpha / alpha
        ratio = (self.output_lr or lr) * unit**2 / lr
        if not math.isclose(ratio, 1, rel_tol=2e-4):
            other = f", or describe this network with --set network.alpha={own_alpha:.8g}" if unit != 1 else ""
            raise InputError(
                f"With scaling {self.scaling} and α = {alpha:g}, the output layer learns {ratio:.4g} times as fast as "
                f"the hidden one, and the theory has one rate. Train it at {lr / unit**2:.6g} and give that as "
                f"--output-lr{other}."
            )
        return unit
