"""The plain form: arrays by name, in an .npz file or a dictionary. docs/validate.md lists them."""

import json
import tokenize
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import asdict, fields, replace
from pathlib import Path
from typing import Any

import numpy as np

from meanfield.arrays import Array
from meanfield.errors import InputError
from meanfield.readers.snapshots.optimiser import Group
from meanfield.readers.snapshots.run import Saved, Weights
from meanfield.readers.snapshots.tensors import as_array, require_unpacked_size
from meanfield.readers.snapshots.training import Training

_PREFIXES = {"weights": "", "update": "update_", "target": "target_"}  # by field of Saved
_ARRAYS = tuple(prefix + name for prefix in _PREFIXES.values() for name in ("theta", "output_bias"))
_OF_THE_STEPS = ("batch", "sampling", "momentum", "nesterov")  # the settings that the mean-field clock does not hide
KEYS = (*_ARRAYS, "time", "steps", "step", "alpha", *_OF_THE_STEPS, "training")
_DAMAGE = (zipfile.BadZipFile, zlib.error, tokenize.TokenError, EOFError, ValueError, MemoryError, RuntimeError)


def load_plain(path: Path) -> dict[str, Array | None]:
    """Entries under other names are listed, and not read."""
    try:
        require_unpacked_size(path)
        with np.load(path, allow_pickle=False) as file:
            return {key: file[key] if key in KEYS else None for key in file}
    except InputError:
        raise
    except _DAMAGE as error:
        with path.open("rb") as raw:
            pickled = "allow_pickle" in str(error) or raw.read(1) == b"\x80"
        if pickled:
            raise InputError(
                f"{path} holds a pickled object, which is never loaded because it can run code. "
                "Save plain arrays of numbers with numpy.savez, and one file for each width."
            ) from None
        raise InputError(f"{path} is truncated or not an .npz file ({error}). Save or copy it again.") from None


def plain_form(saved: Saved, training: Training) -> dict[str, Any]:
    """What `saved_runs` and `training_of` read back."""
    parts = {prefix: getattr(saved, field) for field, prefix in _PREFIXES.items()}
    arrays = {prefix + name: x for prefix, part in parts.items() if part for name, x in vars(part).items()}
    settings = json.dumps(asdict(replace(training, tensors=None, steps=None, every=1)))
    return {key: x for key, x in arrays.items() if x is not None} | {"training": settings}


def saved_runs(name: str, given: Mapping[str, Any]) -> dict[str, Saved]:
    """By name: one run, or one for each entry along the first of four axes."""
    arrays = {key: as_array(given[key], f"{name}: {key}") for key in _ARRAYS if given.get(key) is not None}
    theta = arrays["theta"]
    if theta.ndim not in (3, 4) or not theta.size:
        raise InputError(f"{name}: theta has shape {theta.shape}. Give (T, N, d), or (runs, T, N, d).")
    for key, array in arrays.items():
        shape = theta.shape if key.endswith("theta") else theta.shape[:-2]
        if array.shape not in (shape, (*shape, 1)):
            raise InputError(f"{name}: {key} has shape {array.shape}. Give {shape}, to go with theta.")
        arrays[key] = array.reshape(shape)
    present = {field: prefix for field, prefix in _PREFIXES.items() if prefix + "theta" in arrays}
    for prefix in present.values():
        if (prefix + "output_bias" in arrays) != ("output_bias" in arrays):
            raise InputError(f"{name} has only one of output_bias and {prefix}output_bias. Give both, or neither.")

    def saved(index: Any) -> Saved:
        own = {key: array[index] for key, array in arrays.items()}
        return Saved(**{f: Weights(own[p + "theta"], own.get(p + "output_bias")) for f, p in present.items()})

    return {name: saved(...)} if theta.ndim == 3 else {f"{name}[{k}]": saved(k) for k in range(len(theta))}


def training_of(name: str, given: Mapping[str, Any], options: Training) -> Training:
    """The file's own settings together with the `options`. Where both give one, they must agree."""
    own = {key: _single(given[key], f"{name}: {key}") for key in _OF_THE_STEPS if given.get(key) is not None}
    stored = _recorded(name, given["training"]) if given.get("training") is not None else Training()
    try:
        stored = replace(stored, **own)
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
    chosen = {f.name: value for f in fields(Training) if (value := getattr(options, f.name)) != f.default}
    for key, value in chosen.items():
        is_open = getattr(stored, key) == getattr(Training, key) and not (stored.groups and key not in _OF_THE_STEPS)
        if not is_open and getattr(stored, key) != value:
            raise InputError(f"{name} was recorded with its own {key}, and you give {value!r}. Leave that option out.")
    return replace(stored, **chosen)


def converts(training: Training) -> bool:
    """Whether any setting concerns the conversion of steps to time."""
    return training != Training(**{key: getattr(training, key) for key in _OF_THE_STEPS})


def positive(given: Mapping[str, Any], key: str, name: str) -> float | None:
    if given.get(key) is None:
        return None
    array = as_array(given[key], f"{name}: {key}")
    if array.size != 1 or not 0 < array.item() < np.inf:
        raise InputError(f"{name}: {key} is {array.ravel()[:5].tolist()}. Give one positive number, or none.")
    return float(array.item())


def _single(value: Any, place: str) -> Any:
    try:
        return value.item() if hasattr(value, "item") else value
    except (ValueError, RuntimeError):
        raise InputError(f"{place} has shape {tuple(value.shape)}. Give one value.") from None


def _recorded(name: str, text: Any) -> Training:
    try:
        settings = json.loads(str(text))
        groups = settings.pop("groups")
        return Training(**settings, groups=groups and {role: Group(**group) for role, group in groups.items()})
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
        raise InputError(f"{name}: training is not what mf.Recorder writes. Record again, or remove it.") from None
