"""The plain form: `theta` (T, N, d) or (runs, T, N, d), `time` (T,), and the scalars `step` and `batch`."""

import tokenize
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from meanfield.arrays import Array
from meanfield.errors import InputError
from meanfield.readers.snapshots.run import Run, rounding_of
from meanfield.readers.snapshots.tensors import as_array, require_unpacked_size
from meanfield.readers.snapshots.training import Training

_KEYS = ("theta", "time", "steps", "step", "batch", "alpha")
_DAMAGE = (zipfile.BadZipFile, zlib.error, tokenize.TokenError, EOFError, ValueError, MemoryError, RuntimeError)


def load_plain(path: Path) -> dict[str, Array]:
    try:
        require_unpacked_size(path)
        with np.load(path, allow_pickle=False) as file:
            return dict(file)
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


def plain_runs(name: str, given: Mapping[str, Any], training: Training, alpha: float) -> list[Run]:
    arrays = {key: _numbers(given[key], f"{name}: {key}") for key in _KEYS if given.get(key) is not None}
    if training.steps is not None:
        arrays["steps"] = _numbers(training.steps, "steps")
    if "theta" not in arrays or not {"time", "steps"} & set(arrays):
        held = ", ".join(map(str, list(given)[:12])) or "nothing"
        raise InputError(f"{name} holds {held}. Give theta (frames, neurons, parameters) and time (frames,).")
    theta = arrays["theta"]
    if theta.ndim not in (3, 4) or not theta.size:
        raise InputError(f"{name}: theta has shape {theta.shape}. Give (T, N, d), or (runs, T, N, d).")
    step, batch, own_alpha = (_scalar(arrays, key, name) for key in ("step", "batch", "alpha"))
    if own_alpha is not None and not np.isclose(own_alpha, alpha, rtol=1e-4, atol=0):
        raise InputError(f"{name} was recorded with alpha = {own_alpha:g}, but network.alpha is {alpha:g}. Match them.")
    if batch is not None:
        if batch != int(batch) or training.batch not in (None, batch):
            raise InputError(f"{name}: batch is {batch:g}. Give a whole number, and no other one as --batch.")
        training = replace(training, batch=int(batch))
    names = [name] if theta.ndim == 3 else [f"{name}[{k}]" for k in range(len(theta))]
    members = zip(names, theta.reshape(-1, *theta.shape[-3:]), strict=True)
    if "time" not in arrays:
        if arrays["steps"].shape != theta.shape[-3:-2]:
            raise InputError(f"{name}: theta has shape {theta.shape} and steps {arrays['steps'].shape}. Match them.")
        runs = [training.convert(label, frames, arrays["steps"], alpha) for label, frames in members]
    elif training != Training(batch=training.batch):
        raise InputError(f"{name} has its time on the mean-field clock already. Leave out the options that convert it.")
    else:
        runs = [Run(label, one, arrays["time"], step, training.batch, rounding_of(one)) for label, one in members]
    if unused := [str(key) for key in given if key not in _KEYS]:
        note = f"{name}: ignored {', '.join(unused[:12])}. The known keys are {', '.join(_KEYS)}."
        runs[0] = replace(runs[0], notes=(*runs[0].notes, note))
    return runs


def _numbers(values: Any, place: str) -> Array:
    try:
        array = as_array(values)
    except ValueError:
        raise InputError(f"{place} has rows whose shapes disagree. Give one regular array.") from None
    if array.dtype.kind not in "fiu":
        raise InputError(f"{place} has type {array.dtype}. Give real numbers.")
    return array.astype(np.float64, copy=False)


def _scalar(arrays: Mapping[str, Array], key: str, name: str) -> float | None:
    if key not in arrays:
        return None
    if arrays[key].size != 1 or not 0 < arrays[key].item() < np.inf:
        raise InputError(f"{name}: {key} is {arrays[key].ravel()[:5].tolist()}. Give one positive number, or none.")
    return arrays[key].item()
