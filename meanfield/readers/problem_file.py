"""The problem file: TOML, with overrides from the command line."""

import os
import re
import tomllib
from collections.abc import Sequence
from inspect import signature
from pathlib import Path
from typing import Any

from meanfield.errors import InputError
from meanfield.model import checks
from meanfield.model.dynamics import Dynamics
from meanfield.model.initial import Gaussian, InitialLaw, Mixture, PyTorchDefault, Uniform
from meanfield.model.messages import located, suggestion
from meanfield.model.network import Network
from meanfield.model.problem import Mesh, Particles, Problem, Scheme
from meanfield.model.rules.drive import Rule
from meanfield.model.rules.named import RULES
from meanfield.readers.files import read_text
from meanfield.readers.problem_schema import checked
from meanfield.readers.processes.section import from_section

MAX_FILE_BYTES = 1_000_000  # four times what the most saved times take
PYTORCH = "pytorch"
_MAX_DEPTH = 8  # of lists and sections within each other; a sound file needs 5
_SHORT_DECIMAL = re.compile(r"[-+]?(\.\d+|\d+\.)([eE][-+]?\d+)?")  # such as .5, which TOML lacks
_LONG_KEY = re.compile(r"^[^=,#.\n]*+(\.[^=,#.\n]++){100}", re.MULTILINE)  # tomllib's cost is its length squared


def read_problem(path: Path, overrides: Sequence[str] = (), limit: int = MAX_FILE_BYTES) -> Problem:
    """Each override is `section.key=value`. Paths, in overrides too, are relative to the file."""
    if not isinstance(overrides, list | tuple) or not all(isinstance(override, str) for override in overrides):
        raise checks.refusal(overrides, "overrides", 'Give a list of texts, such as ["process.gamma=0.8"].')
    text = read_text(path, limit, "Keep long lists of numbers in tables or an .npz, and name those in it.")
    try:
        document = _parsed(text)
    except ValueError as error:
        raise InputError(
            f"{path} is not valid TOML: {error}. Correct it; `meanfield init ring` writes a model."
        ) from None
    for override in overrides:
        _apply(override, document)
    with located(" --set ".join([str(path), *overrides])):
        file = checked(document)
        learning = file["learning"]
        if "width" in file["initial"]:
            file["particles"].setdefault("width", file["initial"]["width"])
        particles = Particles(**file["particles"])
        settings: dict[str, Any] = {
            "dynamics": Dynamics(**{key: learning.pop(key) for key in vars(Dynamics()) if key in learning}),
            "initial_output_bias": file["initial"].pop("output_bias", 0.0),
            "network": Network(**file["network"]),
            "initial": _named(file["initial"], particles) if "law" in file["initial"] else _initial(file["initial"]),
            "rule": _rule(learning),
            "mesh": _mesh(file["mesh"], path.parent),
            "particles": particles,
        }
        problem = Problem(from_section(file["process"], path.parent), **settings, **file["solve"])
        _ = problem.process.mu, problem.drive.true_value  # either may be refused, and that must come before any work
    return problem


def _parsed(text: str) -> dict[str, Any]:
    """Raises ValueError on anything but TOML of an ordinary depth."""
    if _LONG_KEY.search(text):
        raise ValueError("it is nested too deeply")
    try:
        document = tomllib.loads(text)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    level: list[Any] = [document]
    for _ in range(_MAX_DEPTH):
        nests = [part.values() if isinstance(part, dict) else part for part in level if isinstance(part, dict | list)]
        level = [part for nest in nests for part in nest]
    if level:
        raise ValueError("it is nested too deeply")
    return document


def _apply(override: str, document: dict[str, Any]) -> None:
    name, equals, text = override.partition("=")
    *sections, key = (part.strip() for part in name.split("."))
    if not (equals and sections and key and text.strip()) or len(sections) >= _MAX_DEPTH:
        raise InputError(f"--set {override}: write it as section.key=value, such as process.gamma=0.8.")
    try:
        value = _parsed(f"value = {text}")["value"]
    except ValueError:
        word = text.strip()  # the shell has usually taken a word's quotation marks
        value = float(word) if _SHORT_DECIMAL.fullmatch(word) else word
    for section in sections:
        document = document.setdefault(section, {})
        if not isinstance(document, dict):
            raise InputError(f"--set {override}: {section} is not a section. Set its whole value.")
    document[key] = value


def _named(section: dict[str, Any], particles: Particles) -> InitialLaw:
    if section["law"] != PYTORCH:
        raise InputError(f"initial.law is {section['law']!r}. {suggestion(section['law'], [PYTORCH])}")
    for key in section.keys() - {"law", "width"}:
        raise InputError(f"initial.{key} does not go with initial.law. Remove one of them.")
    return PyTorchDefault(section.get("width", particles.width))


def _initial(section: dict[str, Any]) -> InitialLaw:
    if section.keys() == {"mean", "std"}:
        return Gaussian(**section)
    if section.keys() == {"low", "high"}:
        return Uniform(**section)
    if section.keys() != {"components"}:
        raise InputError(
            f"[initial] gives {', '.join(section) or 'nothing'}. Give mean and std, or low and high, or components, "
            f'or law = "{PYTORCH}".'
        )
    laws, weights = [], [part.pop("weight") for part in section["components"] if "weight" in part]
    for index, part in enumerate(section["components"]):
        with located(f"initial.components[{index}]"):
            laws.append(_initial(part))
    with located("initial.components"):
        return Mixture(laws, weights or None)


def _rule(section: dict[str, Any]) -> Rule:
    name = section.pop("rule", "td")
    if name not in RULES:
        raise InputError(f"learning.rule is {name!r}. {suggestion(name, RULES)}")
    own = rule_keys(RULES[name])
    for key, value in section.items():
        if key not in own and value != 0:
            owners = " or ".join(f'"{other}"' for other, kind in RULES.items() if key in rule_keys(kind))
            raise InputError(f"learning.{key} is {value}, but only the rule {owners} has one. Remove it.")
    return RULES[name](**{own[key]: value for key, value in section.items() if key in own})


def rule_keys(kind: type[Rule]) -> dict[str, str]:
    """A rule's keys in [learning], with the names of their fields."""
    return {name.rstrip("_"): name for name in signature(kind).parameters}


def _mesh(section: dict[str, Any], folder: Path) -> Mesh:
    if "file" in section:
        section["file"] = file = (folder / checks.path(section["file"], "mesh.file")).absolute()
        if not os.path.isfile(file):  # which, unlike Path.is_file, raises nothing
            raise InputError(f"mesh.file: {file} is not a file. Check the path, which is relative to the problem file.")
    return Mesh(scheme=Scheme(**section.pop("scheme", {})), **section)
