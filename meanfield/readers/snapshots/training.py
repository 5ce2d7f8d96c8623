"""A training loop in its user's terms."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from meanfield.errors import InputError
from meanfield.model import checks
from meanfield.readers.snapshots.optimiser import LARGEST, Group

_LOSSES = {"mean": 1.0, "half-mean": 0.5, "sum": 1.0, "half-sum": 0.5}
_SCALINGS = ("1/N", "1/sqrtN", "none")
_SAMPLINGS = ("independent", "trajectory")
_MOST_MOMENTUM = 0.9999
MAX_COUNT = 2**53  # beyond it, floats skip whole numbers


@dataclass(frozen=True)
class Training:
    """Gradient steps at the rate `lr` on a `loss` of δ², over `batch` sampled transitions or over all.

    `scaling` is the factor before Σ a σ in the forward pass: "1/N" (times α), "1/sqrtN" or "none". With `scaled_bias`
    it multiplies the output bias too. `lr_times_width` says that the optimiser's rates were N times those given.
    The frames are `steps` gradient steps from the start, or `every` times the number in each file's name.
    `tensors` maps "a", "w", "b" and "b0" to names in the files, where their shapes do not tell.
    `sampling` is "independent" or "trajectory"; left out, either may explain the run.
    `momentum`, `nesterov` and `weight_decay` are those of PyTorch's SGD. The recorder fills in `groups`, by role.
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
    sampling: str | None = None
    momentum: float = 0.0
    nesterov: bool = False
    weight_decay: float = 0.0
    scaled_bias: bool = False
    groups: Mapping[str, Group] | None = None

    def __post_init__(self) -> None:
        vars(self).update(self._checked_numbers())
        # No default: a wrong guess is a clock that is off by two.
        has_rate = self.lr is not None or self.groups is not None
        if has_rate != (self.loss is not None) or not _is_among(self.loss, (None, *_LOSSES)):
            raise InputError(
                f"lr is {self.lr} and loss is {self.loss!r}. The clock needs both: give --lr, and --loss as one of "
                f"{', '.join(_LOSSES)}. PyTorch's mse_loss is mean."
            )
        if self.loss in ("sum", "half-sum") and self.batch is None:
            raise InputError(f"loss is {self.loss!r}, which needs --batch. For a sum weighted by μ, give mean.")
        if not _is_among(self.scaling, _SCALINGS):
            raise checks.refusal(self.scaling, "scaling", f"Choose from {', '.join(_SCALINGS)}.")
        if not _is_among(self.sampling, (None, *_SAMPLINGS)):
            raise checks.refusal(self.sampling, "sampling", f"Choose from {', '.join(_SAMPLINGS)}.")
        if self.tensors is not None and not _maps_names_to(self.tensors, str):
            raise checks.refusal(self.tensors, "tensors", 'Give names, as {"a": "2.weight", "w": "0.weight"}.')
        if self.groups is not None and not _maps_names_to(self.groups, Group):
            raise checks.refusal(self.groups, "groups", "Leave it out: the recorder reads it from your optimizer.")

    @property
    def loss_factor(self) -> float:
        """κ, for the loss κ·mean(δ²)."""
        assert self.loss
        return _LOSSES[self.loss] * ((self.batch or 1) if self.loss.endswith("sum") else 1)

    def _checked_numbers(self) -> dict[str, Any]:
        checked: dict[str, Any] = {
            "every": checks.whole(self.every, "every", 1, MAX_COUNT, "Give a whole number from 1 up."),
            "momentum": checks.number(self.momentum, "momentum", 0, _MOST_MOMENTUM),
            "weight_decay": checks.number(self.weight_decay, "weight_decay", 0, LARGEST, "Give a number from 0 up."),
        }
        for name in ("lr_times_width", "nesterov", "scaled_bias"):
            checked[name] = checks.flag(getattr(self, name), name)
        for name in ("lr", "output_lr"):
            if (rate := getattr(self, name)) is not None:
                checked[name] = checks.number(rate, name, 1 / LARGEST, LARGEST, "Give a positive learning rate.")
        if self.batch is not None:
            checked["batch"] = checks.whole(self.batch, "batch", 1, MAX_COUNT, "Give a whole number from 1 up.")
        if self.steps is not None:
            if isinstance(self.steps, str) or not hasattr(self.steps, "__len__"):
                raise checks.refusal(self.steps, "steps", "Give a list of step counts, one for each frame.")
            checked["steps"] = tuple(step_count(count) for count in self.steps)
        return checked


def step_count(count: Any) -> int:
    return checks.whole(count, "A step count", 0, MAX_COUNT, "Give a whole number from 0 up.")


def _is_among(value: Any, choices: tuple[str | None, ...]) -> bool:
    return isinstance(value, str | None) and value in choices


def _maps_names_to(value: Any, kind: type) -> bool:
    return isinstance(value, Mapping) and all(isinstance(k, str) and isinstance(v, kind) for k, v in value.items())
