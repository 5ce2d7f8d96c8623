"""Checks of the single values that users pass. Each returns the value as its plain Python type."""

import reprlib
from collections.abc import Callable
from inspect import signature
from numbers import Real
from os import PathLike
from pathlib import Path
from sys import float_info
from typing import Any

import numpy as np

from meanfield.errors import InputError
from meanfield.model.messages import suggestion

TINY = float(np.finfo(float).tiny)  # as a lower limit, it asks for a positive number


def number(value: Any, name: str, low: float, high: float, remedy: str = "") -> float:
    """A real number from `low` to `high`."""
    plain: Any = _scalar(value)
    is_real = isinstance(_scalar(value), Real) and not isinstance(plain, bool)
    if not (is_real and float(low) <= plain <= float(high)) or float_info.max < abs(plain) < np.inf:
        raise refusal(value, name, remedy or f"Give a number from {low:g} to {high:g}.")
    return float(plain)


def whole(value: Any, name: str, low: int, high: int, remedy: str = "") -> int:
    """A whole number from `low` to `high`, which may be written like 1e3."""
    remedy = remedy or f"Give a whole number from {low:,} to {high:,}."
    if not number(value, name, low, high, remedy).is_integer():
        raise refusal(value, name, remedy)
    return int(value)


def flag(value: Any, name: str) -> bool:
    if not isinstance(plain := _scalar(value), int) or plain not in (0, 1):
        raise refusal(value, name, "Give true or false.")
    return bool(plain)


def instance(value: Any, name: str, kind: Any, example: str) -> None:
    """Refuse anything but an instance of `kind`, such as the code `example` makes."""
    if isinstance(value, type) or not isinstance(value, kind):
        raise refusal(value, name, f"Give an object such as {example}.")


def path(value: Any, name: str) -> Path:
    """With ~ expanded."""
    if not isinstance(value, str | PathLike) or "\0" in str(value):
        raise refusal(value, name, "Give the path of a file.")
    try:
        return Path(value).expanduser()
    except RuntimeError:  # no such user, so the ~ is part of a name
        return Path(value)


def called[T](function: Callable[..., T], *arguments: Any, **options: Any) -> T:
    """Call `function`, unless one of the `options` is not among its parameters."""
    known = signature(function).parameters
    for name in options.keys() - known.keys():
        raise InputError(f"{function.__name__} has no option {name!r}. {suggestion(name, known)}")
    return function(*arguments, **options)


def refusal(value: Any, name: str, remedy: str) -> InputError:
    shown = f"the class {value.__name__}" if isinstance(value, type) else reprlib.repr(_scalar(value))
    return InputError(f"{name} is {shown}. {remedy}")


def _scalar(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic | np.ndarray) and not value.ndim else value
