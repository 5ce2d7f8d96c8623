"""Empty stand-ins for what a PyTorch checkpoint keeps beside its weights.

PyTorch's restricted loader is given these under the names that the file asks for, so nothing is imported or called.
"""

import pickle
from collections import OrderedDict
from typing import Any

# Ordinary values that a pickle rebuilds by a call. Any other call marks a file that is meant to run code.
VALUE_MAKERS = (
    *(f"numpy.{core}.multiarray.{name}" for core in ("core", "_core") for name in ("scalar", "_reconstruct")),
    *(f"{module}.{kind}Path" for module in ("pathlib", "pathlib._local") for kind in ("Posix", "Windows")),
    *(f"datetime.{name}" for name in ("datetime", "date", "timedelta", "timezone")),
    "numpy.dtype",
    "types.SimpleNamespace",
    "builtins.range",
    "builtins.frozenset",
    "builtins.slice",
)
_MAPPING_MAKERS = ("collections.defaultdict",)


class _Value:
    def __init__(self, *arguments: Any) -> None:
        pass

    def __setstate__(self, state: Any) -> None:
        pass


class _Uncallable(type):
    def __call__(cls, *arguments: Any) -> Any:
        raise pickle.UnpicklingError


class _Instance(metaclass=_Uncallable):
    """A plain object of any class, such as argparse's Namespace. The loader can fill a dictionary in its place."""

    def __new__(cls, *arguments: Any) -> Any:
        return OrderedDict()


def stand_in(name: str) -> Any:
    if name in _MAPPING_MAKERS:
        return lambda *arguments: {}
    return _Value if name in VALUE_MAKERS else _Instance
