"""Which tensor of a two-layer network is which."""

import math
import re
from collections.abc import Callable, Mapping
from itertools import permutations
from typing import Any

import numpy as np

from meanfield.arrays import Array
from meanfield.errors import InputError
from meanfield.readers.snapshots.tensors import as_array

type Roles = dict[str, str]  # "a", "w" and perhaps "b" and "b0" → the tensor's name
type Shapes = Mapping[str, tuple[int, ...]]

ROLES = ("a", "w", "b", "b0")
_ABSENT = "none"
_LISTED = 12
_HIDDEN_WORDS = re.compile(r"hidden|inner|first|(?<![a-z])in(put)?(?![a-z])", re.IGNORECASE)
_OUTPUT_WORDS = re.compile(r"out|head|last|final|second", re.IGNORECASE)


def roles_of(tensors: Mapping[str, Any], place: str, named: Mapping[str, str] | None = None) -> Roles:
    """The output weights a, the input weights w, and the biases b and b0 if there are any. `named` are the user's."""
    shapes = {name: tuple(np.shape(tensor)) for name, tensor in tensors.items()}
    listing = ", ".join(f"{name} {shape}" for name, shape in list(shapes.items())[:_LISTED]) or "no tensors"
    holds = f"{place} holds {listing}{', …' if len(shapes) > _LISTED else ''}."
    if named is None:
        roles = _identify(shapes, holds)
    else:
        roles = {role: name for role, name in named.items() if name != _ABSENT}
        if not ({"a", "w"} <= set(roles) <= set(ROLES) and set(roles.values()) <= set(shapes)):
            raise InputError(f"{holds} Give these as --tensors a=NAME,w=NAME,b=NAME,b0=NAME, less any absent bias.")
        if len(set(roles.values())) < len(roles) or not _fits(shapes, roles):
            raise InputError(
                f"{holds} The shapes disagree: give a and b with N entries, w as (N, inputs), and b0 with one."
            )
    # A bias that the user did not name is still part of the network.
    for role, find in (("b", _hidden_bias), ("b0", _output_bias)):
        if role not in (named or {}) and role not in roles and (found := find(shapes, roles)):
            if len(found) > 1:
                raise InputError(
                    f"{holds} It is ambiguous which of {', '.join(found)} is a bias. Name the tensors with "
                    f"--tensors a=NAME,w=NAME,b=NAME,b0=NAME, and give {role}={_ABSENT} if there is none."
                )
            roles[role] = found[0]
    return roles


def network(tensors: Mapping[str, Any], roles: Roles) -> tuple[Array, float | None]:
    """θ (N, d), and the output bias."""
    arrays = {role: as_array(tensors[name], name) for role, name in roles.items()}
    a, w = arrays["a"].ravel(), arrays["w"]
    # A square w does not show its layout, but a does: it is a column where layers are (inputs, outputs).
    transposed = len(w) != len(a) or (w.shape == (len(a), len(a)) and arrays["a"].shape == (len(a), 1))
    bias = [arrays["b"].ravel()] if "b" in roles else []
    return np.column_stack([a, w.T if transposed else w, *bias]), arrays["b0"].item() if "b0" in roles else None


def _identify(shapes: Shapes, holds: str) -> Roles:
    layers = [name for name, shape in shapes.items() if math.prod(shape) > 1]
    orders = permutations(layers) if len(layers) in (2, 3) else ()
    options = [roles for order in orders if _fits(shapes, roles := dict(zip(ROLES, order, strict=False)))]
    # With one input, all have N entries. Conventions then decide, from the firmest down.
    conventions: list[Callable[[Roles], bool]] = [
        lambda r: "b" in r and _is_bias(r["b"]),
        lambda r: "b" in r and _layer(r["b"]) == _layer(r["w"]) != _layer(r["a"]),
        lambda r: r["a"] == "a" and r["w"].lower() == "w",
        lambda r: shapes[r["a"]][1:] == (1,) and "kernel" in r["a"] and shapes[r["w"]] != shapes[r["a"]],
        lambda r: "b" in r and len(shapes[r["b"]]) == 1 and min(len(shapes[r[role]]) for role in "aw") == 2,
    ]
    for convention in conventions:
        options = [roles for roles in options if convention(roles)] or options
    ambiguous = len(options) > 1
    if ambiguous:  # hints are trusted only where they all agree
        options = [roles for roles in options if _is_hinted(shapes, roles)]
    if len(options) != 1:
        fault = "It is ambiguous which is which." if ambiguous else "That is not one two-layer network with one output."
        raise InputError(f"{holds} {fault} Name its tensors with --tensors a=NAME,w=NAME,b=NAME.")
    return options[0]


def _is_hinted(shapes: Shapes, roles: Roles) -> bool:
    """Whether anything suggests that a is the later layer. A row (1, N) alone does not: x @ W makes w the row."""
    a, w = roles["a"], roles["w"]
    numbers = [[int(digits) for digits in re.findall(r"\d+", name)] for name in (w, a)]
    return (
        (all(numbers) and numbers[0] < numbers[1])
        or bool(_OUTPUT_WORDS.search(a) and not _OUTPUT_WORDS.search(w))
        or bool(_HIDDEN_WORDS.search(w) and not _HIDDEN_WORDS.search(a))
        or (a.endswith(".weight") and shapes[a][:-1] == (1,) and shapes[w][1:] == (1,))  # PyTorch's Linear
        or (len(shapes[w]) == 2 and len(shapes[a]) == 1)
    )


def _hidden_bias(shapes: Shapes, roles: Roles) -> list[str]:
    others = (name for name in shapes if name not in roles.values() and _fits(shapes, roles | {"b": name}))
    return [name for name in others if _is_bias(name) and _layer(name) == _layer(roles["w"])]


def _output_bias(shapes: Shapes, roles: Roles) -> list[str]:
    """A bare scalar, such as a loss, counts only if it is named like a bias."""
    singles = [name for name, shape in shapes.items() if math.prod(shape) == 1 and (shape or _is_bias(name))]
    beside = [name for name in singles if _is_bias(name) and _layer(name) == _layer(roles["a"])]
    return beside or list(filter(_is_bias, singles)) or singles


def _fits(shapes: Shapes, roles: Mapping[str, str]) -> bool:
    width, w = math.prod(shapes[roles["a"]]), shapes[roles["w"]]
    vectors = (shapes[roles[role]] for role in ("a", "b") if role in roles)
    is_single = "b0" not in roles or math.prod(shapes[roles["b0"]]) == 1
    return len(w) <= 2 and width in w and is_single and all(width in v and math.prod(v) == width for v in vectors)


def _is_bias(name: str) -> bool:
    return bool(re.search(r"bias|(^|[./_])b(_?\d*|_[a-z]+)$", name.lower()))


def _layer(name: str) -> str:
    return re.sub(r"weight|kernel|bias|(?<![a-z])[wb](?![a-z])", "", name.lower())
