"""The layouts in which users hold P and R, each brought to one form: a row for each pair of a state and an action."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from meanfield.arrays import Array
from meanfield.errors import InputError
from meanfield.model.messages import suggestion

LAYOUTS = ("pymdptoolbox", "quantecon")
_SHAPES = '"pymdptoolbox" is (action, state, next state), and "quantecon" is (state, action, next state)'


@dataclass(frozen=True, eq=False)
class Pairs:
    """`P` is (L, S) for L pairs. `R` is (L,), or (L, S) where it depends on the next state."""

    P: sparse.csr_array
    R: Any
    state: Array
    action: Array | None
    precision: float  # of the type that P was given in


def as_pairs(P: Any, R: Any, layout: str | None, s_indices: Any, a_indices: Any) -> Pairs:
    if layout is not None and str(layout) not in LAYOUTS:
        raise InputError(f"layout is {layout!r}. {suggestion(str(layout), LAYOUTS)}")
    (P, shape, precision), (R, reward_shape, _) = _stacked(P, "P"), _stacked(R, "R")
    if len(shape) not in (2, 3) or 0 in shape:
        raise InputError(f"P has shape {shape}. Give (S, S), or three axes with actions: {_SHAPES}.")
    size, rows = shape[-1], np.arange(P.shape[0])
    if s_indices is not None or a_indices is not None:
        state, action = indices(s_indices, "s_indices", len(rows), size), indices(a_indices, "a_indices", len(rows))
        if len(np.unique(np.column_stack([state, action]), axis=0)) < len(rows):
            raise InputError("s_indices and a_indices name a pair of a state and an action twice. Name each once.")
        rewards = {(len(rows),): lambda: R, shape: lambda: R}
    elif len(shape) == 2:
        if shape[0] != size:
            raise InputError(f"P has shape {shape}. Give a square array, or say what its rows are with s_indices.")
        state, action, rewards = rows, None, {(size,): lambda: R, shape: lambda: R}
    else:
        if _layout(shape, layout) == "pymdptoolbox":
            action, state = np.divmod(rows, size)
        else:
            state, action = np.divmod(rows, shape[1])
        rewards = {(size,): lambda: R[state], (size, len(rows) // size): lambda: R[state, action], shape: lambda: R}
    if reward_shape not in rewards:
        choices = " or ".join(map(str, rewards))
        raise InputError(f"R has shape {reward_shape}, but P has shape {shape}. Give R the shape {choices}.")
    return Pairs(sparse.csr_array(P), rewards[reward_shape](), state, action, precision)


def _layout(shape: tuple[int, ...], layout: str | None) -> str:
    fitting = [name for name, states in zip(LAYOUTS, (shape[1], shape[0]), strict=True) if states == shape[2]]
    fitting = [name for name in fitting if layout in (None, name)]
    if not fitting:
        raise InputError(f"P has shape {shape}, which does not fit {layout or 'a layout'}: {_SHAPES}. Move its axes.")
    if len(fitting) > 1 and shape[0] > 1:
        raise InputError(f"P has shape {shape}, so its layout is ambiguous. Say which with `layout`: {_SHAPES}.")
    return fitting[0]


def plain_array(given: Any) -> Array:
    """As an array. Rows that differ in length give one of objects, which no check of its type accepts."""
    try:
        return np.asarray(given)
    except ValueError:
        return np.array([None])


def _stacked(given: Any, name: str) -> tuple[Any, tuple[int, ...], float]:
    """An array with at most two axes, the first two of three being merged; the shape that it had; its precision."""
    try:
        if isinstance(given, np.ndarray) and given.dtype == object:  # as pymdptoolbox holds one matrix for each action
            given = given.tolist()
        if isinstance(given, list | tuple) and any(map(sparse.issparse, given)):
            parts = [sparse.csr_array(part) for part in given]
            if len({part.shape for part in parts}) > 1:
                raise ValueError
            flat, _, precision = _stacked(sparse.vstack(parts), name)
            return flat, (len(parts), *parts[0].shape), precision
        array: Any = sparse.coo_array(given) if sparse.issparse(given) else np.asarray(given)
        if array.dtype == object:  # such as fractions
            array = array.astype(float)
        precision = float(np.finfo(array.dtype).eps) if array.dtype.kind == "f" else 0.0
        array = array.astype(float, casting="same_kind", copy=False)
    except (TypeError, ValueError, AttributeError, OverflowError, RuntimeError):
        raise InputError(
            f"{name} is not a regular array of real numbers. Give numbers, in rows of one length."
        ) from None
    flat = array.reshape(array.shape[0] * array.shape[1], array.shape[2]) if array.ndim == 3 else array
    if sparse.issparse(flat):
        flat = sparse.csr_array(flat) if flat.ndim == 2 else flat.toarray()
    return flat, array.shape, precision


def indices(given: Any, name: str, count: int, below: int = 1_000_000) -> Array:
    found = plain_array(given)
    if found.shape != (count,) or found.dtype.kind not in "iu" or not count or found.min() < 0 or found.max() >= below:
        raise InputError(
            f"{name} does not fit. Give {count:,} whole numbers from 0 to {below - 1:,}, one for each row."
        )
    return found.astype(np.int64)
