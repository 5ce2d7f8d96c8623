"""A process from the [process] section of a problem file."""

from inspect import signature
from pathlib import Path
from typing import Any

from meanfield.errors import InputError
from meanfield.model.builtins import BUILTINS
from meanfield.model.messages import suggestion
from meanfield.model.processes.process import Origin, Process
from meanfield.readers.processes.gym import from_gymnasium
from meanfield.readers.processes.npz import from_npz
from meanfield.readers.processes.tables import from_tables

# The keys that each kind of process must have, and those that it may have.
_KINDS = {
    "transitions": (("states", "gamma"), ("policy",)),
    "arrays": ((), ("gamma", "policy", "layout")),
    "builtin": ((), ("gamma", "policy", "options")),
    "gymnasium": (("gamma",), ("policy", "options")),
}


def from_section(section: dict[str, Any], folder: Path) -> Process:
    """Paths are relative to `folder`."""
    kind = _kind(section)
    keys = ("transitions", "states", "arrays", *(["policy"] if section.get("policy") != "uniform" else []))
    paths = {key: folder / Path(section[key]).expanduser() for key in keys if key in section}
    given: dict[str, Any] = section | paths
    if kind == "transitions":
        process = from_tables(**given)
    elif kind == "arrays":
        process = from_npz(given.pop(kind), **given)
    else:
        name, options = given.pop(kind), given.pop("options", {})
        for key in options.keys() & {"gamma", "policy", "environment"}:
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
            "Give exactly one of transitions (with states), arrays, builtin and gymnasium."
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
    known = [key for key in parameters if key not in ("gamma", "policy")]
    for key in options:
        if key not in known:
            hint = suggestion(key, known) if known else "Remove it."
            raise InputError(f"process.options.{key} is not an option of {name}. {hint}")
    if "policy" not in parameters and given.pop("policy", "uniform") != "uniform":
        raise InputError(f"process.policy is given, but {name} has no actions. Remove it.")
    return BUILTINS[name](**given, **options)
