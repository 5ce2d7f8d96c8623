"""A process from an .npz file, and back."""

import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from meanfield.arrays import Array, finite_array
from meanfield.errors import InputError
from meanfield.model.messages import located, suggestion
from meanfield.model.processes.decisions import Decisions, Policy
from meanfield.model.processes.process import Process
from meanfield.model.processes.transitions import Transitions
from meanfield.readers.processes.arrays import from_arrays, state_names

MAX_UNPACKED_BYTES = 2_000_000_000
_DISCOUNTS = ("gamma", "beta", "discount")
_LISTS = ("source", "target", "probability", "reward")
_COMMON = ("states", "start", "mu", "names", *_DISCOUNTS)
_OPTIONS = ("policy", "terminal", "episodic", "s_indices", "a_indices")


def from_npz(path: Path | str, gamma: float | None = None, policy: Policy = None, layout: str | None = None) -> Process:
    """The arrays of `from_arrays` under their own names, or the four lists of `Transitions`. Arguments come first."""
    with located(path):
        arrays = _load(Path(path))
        stated = [arrays.pop(name) for name in _DISCOUNTS if name in arrays]
        if gamma is None and len(stated) != 1:
            raise InputError("process.gamma is missing. Give the discount, such as gamma = 0.9.")
        gamma = stated[0] if gamma is None else gamma
        if "source" in arrays:
            _check_names(arrays, (*_LISTS, "states"), _COMMON)
            return _from_lists(arrays, policy, gamma)
        if "Q" in arrays and "P" not in arrays:  # QuantEcon's own name
            arrays["P"], layout = arrays.pop("Q"), layout or "quantecon"
        _check_names(arrays, ("P", "R", "states"), (*_COMMON, *_OPTIONS))
        if np.size(episodic := arrays.pop("episodic", False)) != 1:
            raise InputError("episodic is an array. Give one boolean, or a mask of states named terminal.")
        if policy is not None:
            arrays["policy"] = policy
        return from_arrays(gamma=gamma, layout=layout, episodic=bool(episodic), **arrays)


def as_lists(process: Process) -> dict[str, Any]:
    """The arrays from which `from_npz` gives the same process, bit for bit. γ is not among them."""
    arrays = vars(process.transitions) | {"states": process.inputs, "names": np.array(process.names)}
    return arrays | {name: law for name, law in (("start", process.start), ("mu", process.given_mu)) if law is not None}


def _from_lists(arrays: dict[str, Array], policy: Policy, gamma: float) -> Process:
    moves = Transitions(arrays["source"], arrays["target"], *(finite_array(arrays[n], n) for n in _LISTS[2:]))
    names = state_names(arrays.get("names"), len(np.atleast_1d(arrays["states"])))
    start, mu = arrays.get("start"), arrays.get("mu")
    return Decisions(moves, arrays["states"], names, start=start, mu=mu, place=lambda _: "probability").under(
        policy, gamma
    )


def _load(path: Path) -> dict[str, Any]:
    try:
        with zipfile.ZipFile(path) as archive:
            size = sum(member.file_size for member in archive.infolist())
        if size <= MAX_UNPACKED_BYTES:
            with np.load(path, allow_pickle=False) as file:
                return {name: np.asarray(file[name]) for name in file.files}
    except OSError as error:
        raise InputError(f"It cannot be read: {error.strerror}. Check the path.") from None
    except (ValueError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(
            f"It is not an .npz of plain arrays ({error}). Write it with numpy.savez. Sparse matrices and other "
            "objects are never unpickled: save them dense, or as the lists source, target, probability and reward."
        ) from None
    raise InputError(
        f"It unpacks to {size / 1e9:.1f} GB, and the limit is {MAX_UNPACKED_BYTES / 1e9:g} GB. "
        "Save only the possible transitions, as the lists source, target, probability and reward."
    )


def _check_names(arrays: dict[str, Array], required: tuple[str, ...], optional: tuple[str, ...]) -> None:
    known = dict.fromkeys((*required, *optional))
    for name in arrays:
        if name not in known:
            raise InputError(f"The array {name!r} is unknown. {suggestion(name, known)}")
    for name in required:
        if name not in arrays:
            raise InputError(
                f"The array {name!r} is missing. Save {', '.join(required)}; states holds the network's inputs, "
                "one row for each state."
            )
