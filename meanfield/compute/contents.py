"""A digest of all that a kernel's machine code is made from. It does not depend on where the source lies."""

import hashlib
import inspect
import sys
from collections.abc import Iterator
from dataclasses import is_dataclass
from enum import Enum
from functools import partial
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
from numba import types
from numba.core.dispatcher import Dispatcher
from numba.core.extending import _Intrinsic

# Their versions stand for their source.
_LIBRARIES = frozenset({"numba", "llvmlite", "numpy", *sys.stdlib_module_names})


def digest(*roots: Any) -> str:
    """Covers each function that `roots` can reach, the source of its module, and the constants that it names."""
    return hashlib.sha256(repr(list(_Walk().describe(roots))).encode()).hexdigest()[:32]


class _Walk:
    def __init__(self) -> None:
        self.functions: dict[FunctionType, int] = {}
        self.files: set[str] = set()

    def describe(self, thing: Any) -> Iterator[object]:
        yield type(thing).__name__
        match thing:
            case Dispatcher():
                yield from self.describe((thing.py_func, thing.targetoptions, thing.locals))
            case _Intrinsic():
                yield from self.describe(thing._defn)
            case partial():
                yield from self.describe((thing.func, thing.args, thing.keywords))
            case FunctionType() if _is_ours(thing.__module__):
                yield from self._function(thing)
            case CodeType():
                yield from self.describe((thing.co_code, thing.co_names, thing.co_consts))
            case types.Dispatcher():
                yield from self.describe(thing.dispatcher)
            case types.BaseTuple():
                yield from self.describe((getattr(thing, "instance_class", None), tuple(thing)))
            case type():
                yield thing.__module__, thing.__qualname__, getattr(thing, "_fields", None)
                yield from self.describe(list(thing) if issubclass(thing, Enum) else None)
            case tuple() | list():
                yield len(thing), getattr(thing, "_fields", None)
                for item in thing:
                    yield from self.describe(item)
            case set() | frozenset():
                yield sorted(map(repr, thing))
            case dict():
                yield from self.describe(list(thing.items()))
            case np.ndarray():
                yield thing.dtype.str, thing.shape, thing.tobytes()
            case int() | float() | complex() | str() | bytes() | np.generic() | np.dtype() | Enum() | types.Type():
                yield repr(thing)
            case _ if is_dataclass(thing):
                yield from self.describe(vars(thing))
            case _:
                yield getattr(thing, "__name__", None)

    def _function(self, function: FunctionType) -> Iterator[object]:
        if function in self.functions:
            yield self.functions[function]
            return
        self.functions[function] = len(self.functions)
        yield function.__module__, function.__qualname__
        # The file also holds what no name leads to, such as the operators of a type that it defines.
        if (file := function.__globals__.get("__file__")) and file not in self.files:
            self.files.add(file)
            yield hashlib.sha256(Path(file).read_bytes()).digest()
        names = sorted(_names(function.__code__))
        named = [function.__globals__[name] for name in names if name in function.__globals__]
        named += [cell.cell_contents for cell in function.__closure__ or ()]
        modules = [vars(thing) for thing in named if isinstance(thing, ModuleType) and _is_ours(thing.__name__)]
        named += [module[name] for module in modules for name in names if name in module]
        yield from self.describe((function.__code__, function.__defaults__, named))


def _names(code: CodeType) -> set[str]:
    return set(code.co_names).union(*(_names(inner) for inner in code.co_consts if inspect.iscode(inner)))


def _is_ours(module: str | None) -> bool:
    return (module or "").partition(".")[0] not in _LIBRARIES
