"""Names for the array types, and the one check of numbers that users pass."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from meanfield.errors import InputError

type Array = NDArray[Any]


def finite_array(values: ArrayLike, name: str, largest: float = np.inf) -> Array:
    """`values` as float64, or an error that names `name`."""
    try:
        if np.iscomplexobj(values) or np.ma.is_masked(values):  # converting would drop a part without a word
            raise TypeError
        array = np.array(values, dtype=np.float64)
    except (TypeError, ValueError, OverflowError, RuntimeError):
        raise InputError(
            f"{name} is not a regular array of real numbers. Give numbers, in rows of one length."
        ) from None
    if not np.isfinite(array).all():
        raise InputError(f"{name} holds {array[~np.isfinite(array)].flat[0]}. Give finite numbers.")
    if np.abs(array).max(initial=0) > largest:
        raise InputError(f"{name} holds {array.flat[np.abs(array).argmax()]:g}. Scale it to at most {largest:g}.")
    return array
