"""Named tensors from a checkpoint file or a live model. Nothing here runs code from a file."""

import pickle
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from meanfield.arrays import Array
from meanfield.errors import InputError
from meanfield.readers.snapshots.run import require_size
from meanfield.readers.snapshots.stand_ins import VALUE_MAKERS, stand_in

SUFFIXES = (".safetensors", ".pt", ".pth", ".ckpt", ".bin")
_WRAPPERS = ("state_dict", "model_state_dict", "model", "net", "params")
_FLOATS = {"F64": "<f8", "F32": "<f4", "F16": "<f2"}


def read_tensors(path: Path) -> dict[str, Array]:
    return _read_safetensors(path) if path.suffix.lower() == ".safetensors" else _read_torch(path)


def tensors_of(model: Any, prefix: str = "") -> dict[str, Any]:
    """The floating-point tensors of a PyTorch module or of nested dictionaries: themselves, not copies."""
    if hasattr(model, "named_parameters"):
        model = model.state_dict(keep_vars=True)
    if not isinstance(model, Mapping):
        return {prefix[:-1]: model} if "float" in str(getattr(model, "dtype", "")) else {}
    if "param_groups" in model:  # an optimiser's state, which is shaped like the weights
        return {}
    for key in _WRAPPERS:
        if isinstance(model.get(key), Mapping) and (inside := tensors_of(model[key], prefix)):
            return inside
    return {name: tensor for key, part in model.items() for name, tensor in tensors_of(part, f"{prefix}{key}.").items()}


def as_array(tensor: Any, place: str = "A tensor") -> Array:
    """A float64 copy of a PyTorch, JAX or NumPy array."""
    try:
        if hasattr(tensor, "detach"):
            tensor = tensor.detach().cpu()
            tensor = (tensor.double() if tensor.is_floating_point() else tensor).numpy()
        array = np.array(tensor)
    except (ValueError, TypeError, RuntimeError):
        raise InputError(f"{place} has rows whose shapes disagree, or no numbers. Give one regular array.") from None
    if array.dtype.kind not in "iu" and "float" not in array.dtype.name:
        raise InputError(f"{place} has type {array.dtype}. Give real numbers.")
    return array.astype(np.float64)


def require_unpacked_size(path: Path) -> None:
    with zipfile.ZipFile(path) as archive:
        require_size(sum(member.file_size for member in archive.infolist()), path)


def _read_safetensors(path: Path) -> dict[str, Array]:
    from safetensors import SafetensorError, deserialize

    try:
        entries = deserialize(path.read_bytes())
    except SafetensorError as error:
        raise InputError(f"{path} is truncated or not a safetensors file ({error}). Save or copy it again.") from None
    tensors = {}
    for name, entry in sorted(entries):
        if (kind := entry["dtype"]) == "BF16":  # the upper half of a float32; NumPy has no such type
            numbers = (np.frombuffer(entry["data"], "<u2").astype(np.uint32) << 16).view(np.float32)
        elif kind in _FLOATS:
            numbers = np.frombuffer(entry["data"], _FLOATS[kind])
        elif np.prod(entry["shape"]) > 1:
            raise InputError(f"{path}: {name} has type {kind}. Save the weights as floats of 16 bits or more.")
        else:
            continue
        tensors[name] = numbers.reshape(entry["shape"])
    return tensors


def _read_torch(path: Path) -> dict[str, Array]:
    try:
        import torch
    except ImportError:
        raise InputError(f"Reading {path} needs PyTorch. Install torch, or save the weights as .safetensors.") from None
    pickled = InputError(
        f"{path} holds a pickled object, or is damaged. Only weights are loaded, because a pickle can run code. "
        "Save model.state_dict(), not the model."
    )
    try:
        foreign = []
        if zipfile.is_zipfile(path):
            require_unpacked_size(path)
            foreign = torch.serialization.get_unsafe_globals_in_checkpoint(path)
        with torch.serialization.safe_globals([(stand_in(name), name) for name in {*foreign, *VALUE_MAKERS}]):
            tensors = tensors_of(torch.load(path, map_location="cpu", weights_only=True))
    except InputError:
        raise
    except pickle.UnpicklingError:
        raise pickled from None
    except Exception as error:  # torch reports damage with many types
        reason = str(error).split(".")[0][:120] or type(error).__name__
        raise InputError(f"{path} is truncated or not a PyTorch file ({reason}). Save or copy it again.") from None
    if foreign and not tensors:
        raise pickled
    return {name: as_array(tensor) for name, tensor in tensors.items()}
