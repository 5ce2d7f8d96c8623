"""A process from an .npz file, and back."""

import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from meanfield.arrays import Array, finite_array
from meanfield.errors import InputError
from meanfield.model.messages import located, suggestion
from meanfield.model.processes.decisions import Actions, Decisions, Policy, PolicyRows
from meanfield.model.processes.process import Process
from meanfield.model.processes.transitions import Transitions, without_round_off
from meanfield.readers.processes.actions import from_decisions
from meanfield.readers.processes.arrays import distinct_names, from_arrays
from meanfield.readers.processes.layouts import indices

MAX_UNPACKED_BYTES = 2_000_000_000
_DISCOUNTS = ("gamma", "beta", "discount")
_LISTS = ("source", "target", "probability", "reward")
_COMMON = ("states", "start", "mu", "names", "policy", "actions", "action_names", *_DISCOUNTS)
_OPTIONS = ("terminal", "episodic", "s_indices", "a_indices")


def from_npz(
    path: Path | str,
    gamma: float | None = None,
    policy: Policy = None,
    layout: str | None = None,
    actions: Actions = None,
) -> Process:
    """The arrays of `from_arrays` under their own names, or the four lists of `Transitions`. Arguments come first."""
    with located(path):
        arrays = _load(Path(path))
        stated = [arrays.pop(name) for name in _DISCOUNTS if name in arrays]
        if gamma is None and len(stated) != 1:
            raise InputError("process.gamma is missing. Give the discount, such as gamma = 0.9.")
        gamma = stated[0] if gamma is None else gamma
        arrays |= {name: given for name, given in (("policy", policy), ("actions", actions)) if given is not None}
        if "source" in arrays:
            _check_names(arrays, (*_LISTS, "states"), (*_COMMON, "action", "share"))
            return _from_lists(arrays, gamma)
        if "Q" in arrays and "P" not in arrays:  # QuantEcon's own name
            arrays["P"], layout = arrays.pop("Q"), layout or "quantecon"
        _check_names(arrays, ("P", "R", "states"), (*_COMMON, *_OPTIONS))
        if np.size(episodic := arrays.pop("episodic", False)) != 1:
            raise InputError("episodic is an array. Give one boolean, or a mask of states named terminal.")
        return from_arrays(gamma=gamma, layout=layout, episodic=bool(episodic), **arrays)


def as_lists(process: Process) -> dict[str, Any]:
    """The arrays from which `from_npz` gives the same process, bit for bit. γ is not among them."""
    arrays = vars(process.transitions) | {"states": process.inputs, "names": np.array(process.names)}
    if (choices := process.choices) is not None:
        choice = choices.moves.source
        arrays |= vars(choices.moves) | {"source": choices.state[choice], "action": choices.action[choice]}
        arrays |= {"share": choices.share[choice], "action_names": np.array(choices.action_names)}
        arrays["actions"] = choices.action_inputs
    arrays |= {"start": process.start, "mu": process.given_mu}
    return {name: array for name, array in arrays.items() if array is not None}


def _from_lists(arrays: dict[str, Any], gamma: float) -> Process:
    """`action` holds each transition's action, and `share` the probability with which the policy takes it."""
    probability, reward = (finite_array(arrays[name], name) for name in _LISTS[2:])
    ends = (arrays[name].astype(np.int64) if arrays[name].dtype.kind in "iu" else arrays[name] for name in _LISTS[:2])
    moves = Transitions(next(ends), next(ends), without_round_off(probability), reward)
    names = distinct_names(arrays.get("names"), len(np.atleast_1d(arrays["states"])))
    moves.check(len(names))
    action, labels = None, tuple[str, ...]()
    if "action" in arrays:
        action = indices(arrays["action"], "action", len(reward))
        count = max(action.max() + 1, np.size(arrays.get("action_names", ())))
        labels = distinct_names(arrays.get("action_names"), count, "action_names", "actions")
    start, mu = arrays.get("start"), arrays.get("mu")
    decisions = Decisions(moves, arrays["states"], names, action, labels, start, mu, place=lambda _: "probability")
    policy = arrays.get("policy")
    if policy is None and "share" in arrays:
        policy = _listed_policy(moves.source, action, finite_array(arrays["share"], "share"))
    return from_decisions(decisions, gamma, policy, arrays.get("actions"))


def _listed_policy(state: Array, action: Array | None, share: Array) -> PolicyRows:
    if action is not None and share.shape == state.shape and share.min() >= 0:
        _, first, choice = np.unique(state * (action.max() + 1) + action, return_index=True, return_inverse=True)
        if (share[first][choice] == share).all():
            return PolicyRows(state[first], action[first], share[first], lambda _: "share")
    raise InputError("share does not fit action. Give each transition the probability of its action in its state.")


def _load(path: Path) -> dict[str, Any]:
    try:
        with zipfile.ZipFile(path) as archive:
            size = sum(member.file_size for member in archive.infolist())
        if size <= MAX_UNPACKED_BYTES:
            with np.load(path, allow_pickle=False) as file:
                return {name: np.asarray(file[name]) for name in file.files}
    except OSError as error:
        raise InputError(f"It cannot be read: {error.strerror}. Check the path.") from None
    except (
        ValueError,
        EOFError,
        MemoryError,
        zipfile.BadZipFile,
        zlib.error,
        NotImplementedError,
        RuntimeError,
    ) as error:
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
