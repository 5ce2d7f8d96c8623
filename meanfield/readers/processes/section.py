"""A process from the [process] section of a problem file."""

from inspect import signature
from pathlib import Path
from typing import Any

from meanfield.errors import InputError
from meanfield.model import checks
from meanfield.model.builtins import BUILTINS
from meanfield.model.messages import suggestion
from meanfield.model.processes.process import Origin, Process
from meanfield.readers.processes.data import from_data
from meanfield.readers.processes.gym import from_gymnasium
from meanfield.readers.processes.npz import from_npz
from meanfield.readers.processes.tables import from_tables

# The keys that each kind of process must have, and those that it may have.
_KINDS = {
    "transitions": (("states", "gamma"), ("policy", "actions")),
    "arrays": ((), ("gamma", "policy", "actions", "layout")),
    "builtin": ((), ("gamma", "policy", "actions", "options")),
    "gymnasium": (("gamma",), ("policy", "actions", "options")),
    "data": ((), ("gamma",)),
}
_FILES = ("transitions", "states", "arrays", "data", "policy", "actions")
_WORDS = {"policy": "uniform", "actions": "one-hot"}  # the defaults, which are no paths


def from_section(section: dict[str, Any], folder: Path) -> Process:
    """Paths are relative to `folder`."""
    kind = _kind(section)
    keys = [key for key in _FILES if key in section and section[key] != _WORDS.get(key)]
    paths = {key: folder / checks.path(section[key], f"process.{key}") for key in keys}
    given: dict[str, Any] = section | paths
    if "actions" not in paths:
        given.pop("actions", None)
    if kind == "transitions":
        process = from_tables(**given)
    elif kind == "arrays":
        process = from_npz(given.pop(kind), **given)
    elif kind == "data":
        if given.get("gamma"):
            raise InputError(f"process.gamma is {given['gamma']}, but regression has no discount. Remove it.")
        process = from_data(given[kind])
    else:
        name, options = given.pop(kind), given.pop("options", {})
        for key in options.keys() & {"gamma", "policy", "actions", "environment"}:
            raise InputError(f"process.options.{key} is not an option. Remove it, or move it up into [process].")
        process = _builtin(name, given, options) if kind == "builtin" else from_gymnasium(name, **given, **options)
    if kind != "gymnasium":  # an environment is stored by its transitions, which can be read without Gymnasium
        files = {key: path.read_bytes() for key, path in paths.items()}
        object.__setattr__(process, "origin", Origin(section | {"gamma": process.gamma}, files))
    return process


def _kind(section: dict[str, Any]) -> str:
    kinds = [kind for kind in _KINDS if kind in section]
    if len(kinds) != 1:
        raise InputError(
            f"[process] gives {' and '.join(kinds) or 'no transitions'}. "
            "Give exactly one of transitions (with states), arrays, builtin, gymnasium and data."
        )
    required, optional = _KINDS[kinds[0]]
    for key in required:
        if key not in section:
            raise InputError(f"process.{key} is missing. Add it: process.{kinds[0]} needs it.")
    for key in section:
        if key not in (*kinds, *required, *optional):
            raise InputError(f"process.{key} does not go with process.{kinds[0]}. Remove it.")
    return kinds[0]


def _builtin(name: str, given: dict[str, Any], options: dict[str, Any]) -> Process:
    if name not in BUILTINS:
        raise InputError(f"process.builtin is {name!r}. {suggestion(name, BUILTINS)}")
    parameters = signature(BUILTINS[name]).parameters
    known = [key for key in parameters if key not in ("gamma", "policy", "actions")]
    for key in options:
        if key not in known:
            hint = suggestion(key, known) if known else "Remove it."
            raise InputError(f"process.options.{key} is not an option of {name}. {hint}")
    for key, default in _WORDS.items():
        if key not in parameters and given.pop(key, default) != default:
            raise InputError(f"process.{key} is given, but {name} has no actions. Remove it.")
    return BUILTINS[name](**given, **options)
