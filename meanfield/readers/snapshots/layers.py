"""Which tensor of a two-layer network is which."""

import re
from collections.abc import Callable, Mapping
from itertools import permutations

import numpy as np

from meanfield.arrays import Array
from meanfield.errors import InputError

type Roles = dict[str, str]  # "a", "w" and perhaps "b" → the tensor's name
_LISTED = 12


def neurons(tensors: Mapping[str, Array], place: str, roles: Mapping[str, str] | None = None) -> Array:
    """θ (N, d) from the output weights a, the input weights w and the hidden bias b, if there is one."""
    listing = ", ".join(f"{name} {tensor.shape}" for name, tensor in list(tensors.items())[:_LISTED]) or "no tensors"
    holds = f"{place} holds {listing}{', …' if len(tensors) > _LISTED else ''}."
    if roles is None:
        roles = _identify(tensors, holds)
    elif not ({"a", "w"} <= set(roles) <= {"a", "w", "b"} and set(roles.values()) <= set(tensors)):
        raise InputError(f"{holds} Give three of these as --tensors a=NAME,w=NAME,b=NAME, or two if there is no bias.")
    elif not _fits(tensors, roles):
        raise InputError(f"{holds} The shapes disagree: give a and b with N entries, and w as (N, inputs).")
    a, w = tensors[roles["a"]].ravel(), tensors[roles["w"]]
    # A square w does not show its layout, but a does: it is a column where layers are (inputs, outputs).
    transposed = len(w) != len(a) or (w.shape == (len(a), len(a)) and tensors[roles["a"]].shape == (len(a), 1))
    bias = [tensors[roles["b"]].ravel()] if "b" in roles else []
    return np.column_stack([a, w.T if transposed else w, *bias]).astype(np.float64)


def _identify(tensors: Mapping[str, Array], holds: str) -> Roles:
    layers = [name for name, tensor in tensors.items() if tensor.size > 1]
    orders = permutations(layers) if len(layers) in (2, 3) else ()
    options = [roles for order in orders if _fits(tensors, roles := dict(zip("awb", order, strict=False)))]
    for name, tensor in tensors.items():
        if options and tensor.size == 1 and (tensor.ndim or _is_bias(name)):
            raise InputError(
                f"{holds} {name} is an output bias, which is outside the model V = (α/N) Σ a σ(s; w). "
                "Train with bias=False in the last layer."
            )
    # With one input, all three have N entries. Conventions then decide, from the firmest down.
    conventions: list[Callable[[Roles], bool]] = [
        lambda r: "b" in r and _is_bias(r["b"]),
        lambda r: "b" in r and _layer(r["b"]) == _layer(r["w"]) != _layer(r["a"]),
        lambda r: r["a"] == "a" and r["w"].lower() == "w",
        lambda r: tensors[r["w"]].ndim == 2 and tensors[r["a"]].ndim == 1,
        lambda r: tensors[r["a"]].shape[:-1] == (1,) and "kernel" not in r["a"],
        lambda r: tensors[r["a"]].shape[1:] == (1,) and "kernel" in r["a"],
        lambda r: "b" in r and tensors[r["b"]].ndim == 1,
    ]
    for convention in conventions:
        options = [roles for roles in options if convention(roles)] or options
    if len(options) != 1:
        fault = "It is ambiguous which is which." if options else "That is not one two-layer network with one output."
        raise InputError(f"{holds} {fault} Name its tensors with --tensors a=NAME,w=NAME,b=NAME.")
    return options[0]


def _fits(tensors: Mapping[str, Array], roles: Mapping[str, str]) -> bool:
    width, w = tensors[roles["a"]].size, tensors[roles["w"]]
    vectors = (tensors[name] for role, name in roles.items() if role != "w")
    return w.ndim <= 2 and width in w.shape and all(np.squeeze(vector).shape == (width,) for vector in vectors)


def _is_bias(name: str) -> bool:
    return bool(re.search(r"bias|(^|[./_])b\d*$", name.lower()))


def _layer(name: str) -> str:
    return re.sub(r"weight|kernel|bias|(?<![a-z])[wb](?![a-z])", "", name.lower())
