"""The settings and the state of a live `torch.optim.SGD`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from meanfield.errors import InputError
from meanfield.model import checks

LARGEST = 1e100  # of a rate or a factor, so that products of a few stay finite


@dataclass(frozen=True)
class Group:
    """How one layer is trained."""

    lr: float
    weight_decay: float = 0.0

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            vars(self)[name] = checks.number(value, f"The optimizer's {name}", 0, LARGEST)


def require_sgd(optimizer: Any) -> None:
    if not hasattr(optimizer, "param_groups"):
        raise checks.refusal(optimizer, "optimizer", "Give your torch.optim.SGD, or leave it out and give lr.")
    if "SGD" not in (kind.__name__ for kind in type(optimizer).__mro__):
        raise InputError(
            f"The optimizer is {type(optimizer).__name__}, and the theory is of plain gradient steps. "
            "Train with torch.optim.SGD."
        )
    if any(group.get("dampening") or group.get("maximize") for group in optimizer.param_groups):
        raise InputError("The optimizer has dampening or maximize set, which are not replayed. Leave them out.")


def settings_of(optimizer: Any, tensors: Mapping[str, Any]) -> dict[str, Any]:
    """The keywords of `Training`, for live `tensors` by role. A tensor that is not being trained gets no group."""
    found = {role: group for role, tensor in tensors.items() if (group := _group_of(optimizer, tensor))}
    if not found:
        raise InputError("The optimizer holds none of these weights. Give add the model that it trains, not a copy.")
    if len({(group["momentum"], group["nesterov"]) for group in found.values()}) > 1:
        raise InputError("The optimizer's groups differ in momentum, and a replay has one. Give them all the same.")
    groups = {role: Group(float(group["lr"]), float(group["weight_decay"])) for role, group in found.items()}
    if (bias := groups.pop("b", None)) and groups.setdefault("w", bias) != bias:
        raise InputError(
            "The hidden layer's weights and bias differ in lr or weight_decay, and the theory has one of each for "
            "that layer. Put them in one group."
        )
    any_group = next(iter(found.values()))
    return {"groups": groups, "momentum": any_group["momentum"], "nesterov": any_group["nesterov"]}


def momentum_of(optimizer: Any, tensor: Any) -> Any:
    """The momentum of one tensor, as −lr times its buffer. Without Nesterov's term, that is its last change."""
    buffer = optimizer.state.get(tensor, {}).get("momentum_buffer")
    group = _group_of(optimizer, tensor)
    return 0 * tensor if buffer is None or group is None else -group["lr"] * buffer


def _group_of(optimizer: Any, tensor: Any) -> dict[str, Any] | None:
    return next((group for group in optimizer.param_groups if any(tensor is own for own in group["params"])), None)
