"""Plain data as bytes and back, without pickle.

Plain data is None, numbers, strings, enums, paths, arrays, lists, tuples, dictionaries, and dataclasses or named tuples
of these. Reading builds only the classes that the annotations name, and their subclasses. A field that was not stored
gets its default, so one can be added without a new format.
"""

import io
import json
from dataclasses import MISSING, fields, is_dataclass
from enum import Enum
from functools import cache
from pathlib import Path
from typing import Any, TypeAliasType, get_args, get_origin, get_type_hints

import numpy as np


def encode(value: Any, root: Path) -> bytes:
    """An .npz file that holds `value`. Paths under `root` are stored relative to it, so the folder can be moved."""
    data, file = io.BytesIO(), io.BytesIO()
    tree = json.dumps(_tree(value, data, root)).encode()
    np.savez(file, tree=np.frombuffer(tree, np.uint8), data=np.frombuffer(data.getbuffer(), np.uint8))
    return file.getvalue()


def decode(stored: bytes, annotation: Any, root: Path) -> Any:
    with np.load(io.BytesIO(stored)) as file:
        return _value(json.loads(file["tree"].tobytes()), _classes(annotation), file["data"], root)


def _tree(value: Any, data: io.BytesIO, root: Path) -> Any:
    def named(names: Any) -> dict[str, Any]:
        return {"class": [type(value).__name__, {name: _tree(getattr(value, name), data, root) for name in names}]}

    match value:
        case Enum():
            return {"enum": [type(value).__name__, value.value]}
        case np.generic():
            return value.item()
        case None | bool() | int() | float() | str():
            return value
        case np.ndarray() if not value.dtype.hasobject:
            start = data.tell()
            data.write(value.tobytes())
            return {"array": [value.dtype.str, value.shape, start, data.tell()]}
        case Path():
            return {"path": (value.relative_to(root) if value.is_relative_to(root) else value.absolute()).as_posix()}
        case list():
            return [_tree(item, data, root) for item in value]
        case tuple():
            return named(value._fields) if hasattr(value, "_fields") else {"tuple": _tree(list(value), data, root)}
        case dict():
            return {"dict": _tree([list(pair) for pair in value.items()], data, root)}
        case _ if is_dataclass(value):
            return named(field.name for field in fields(value) if field.metadata.get("stored", True))
    raise TypeError(f"{type(value).__name__} is not plain data, so it cannot be stored.")


def _value(tree: Any, classes: dict[str, type], data: Any, root: Path) -> Any:
    match tree:
        case list():
            return [_value(item, classes, data, root) for item in tree]
        case {"enum": [name, value]}:
            return classes[name](value)
        case {"array": [dtype, shape, start, stop]}:
            return data[start:stop].copy().view(dtype).reshape(shape)
        case {"path": path}:
            return root / path
        case {"tuple": items}:
            return tuple(_value(items, classes, data, root))
        case {"dict": pairs}:
            return dict(_value(pairs, classes, data, root))
        case {"class": [name, parts]}:
            within = classes | _classes_of_fields(kind := classes[name])
            return _build(kind, {field: _value(part, within, data, root) for field, part in parts.items()})
    return tree


def _build(kind: type, values: dict[str, Any]) -> Any:
    if not is_dataclass(kind):
        return kind(**values)
    built: Any = object.__new__(kind)  # __post_init__ has had its say before the value was stored
    for field in fields(kind):
        if field.name not in values:
            values[field.name] = field.default_factory() if field.default is MISSING else field.default  # type: ignore[misc]
        object.__setattr__(built, field.name, values[field.name])
    return built


@cache
def _classes_of_fields(kind: type) -> dict[str, type]:
    return _classes(*get_type_hints(kind).values())


def _classes(*annotations: Any) -> dict[str, type]:
    """By name, the dataclasses, named tuples and enums in these annotations, with their subclasses."""
    found: dict[str, type] = {}
    waiting, seen = list(annotations), set()
    while waiting:
        if isinstance(part := waiting.pop(), TypeAliasType) and part not in seen:
            seen.add(part)
            waiting.append(part.__value__)
        elif isinstance(part, type) and (is_dataclass(part) or issubclass(part, Enum) or hasattr(part, "_fields")):
            found[part.__name__] = part
            waiting += type.__subclasses__(part)
        elif origin := get_origin(part):
            waiting += [origin, *get_args(part)]
    return found
