"""The problem file: TOML, with overrides from the command line."""

import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from meanfield.errors import InputError
from meanfield.model.initial import Gaussian, InitialLaw, Mixture, Uniform
from meanfield.model.messages import located, suggestion
from meanfield.model.network import Network
from meanfield.model.problem import Mesh, Particles, Problem
from meanfield.model.problem_schema import checked
from meanfield.model.readers.files import read_text
from meanfield.model.readers.section import from_section
from meanfield.model.rules import TD, AttachedTarget, ResidualGradient, Rule

RULES: dict[str, type[Rule]] = {"td": TD, "residual-gradient": ResidualGradient, "attached-target": AttachedTarget}


def read_problem(path: Path, overrides: Sequence[str] = ()) -> Problem:
    """Each override is `section.key=value`. Paths, in overrides too, are relative to the file."""
    try:
        document = tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise InputError(
            f"{path} is not valid TOML: {error}. Correct it; `meanfield init ring` writes a model."
        ) from None
    for override in overrides:
        _apply(override, document)
    with located(" --set ".join([str(path), *overrides])):
        file = checked(document)
        settings: dict[str, Any] = {
            "network": Network(**file["network"]),
            "initial": _initial(file["initial"]),
            "rule": _rule(file["learning"]),
            "mesh": _mesh(file["mesh"], path.parent),
            "particles": Particles(**file["particles"]),
        }
        problem = Problem(from_section(file["process"], path.parent), **settings, **file["solve"])
        _ = problem.process.mu, problem.process.true_value  # either may be refused, and that must come before any work
    return problem


def _apply(override: str, document: dict[str, Any]) -> None:
    name, equals, text = override.partition("=")
    *sections, key = (part.strip() for part in name.split("."))
    if not (equals and sections and key and text.strip()):
        raise InputError(f"--set {override}: write it as section.key=value, such as process.gamma=0.8.")
    try:
        value = tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        value = text.strip()  # the shell has usually taken a word's quotation marks
    for section in sections:
        document = document.setdefault(section, {})
        if not isinstance(document, dict):
            raise InputError(f"--set {override}: {section} is not a section. Set its whole value.")
    document[key] = value


def _initial(section: dict[str, Any]) -> InitialLaw:
    if section.keys() == {"mean", "std"}:
        return Gaussian(**section)
    if section.keys() == {"low", "high"}:
        return Uniform(**section)
    if section.keys() != {"components"}:
        raise InputError(
            f"[initial] gives {', '.join(section) or 'nothing'}. Give mean and std, or low and high, or components."
        )
    laws, weights = [], [part.pop("weight") for part in section["components"] if "weight" in part]
    for index, part in enumerate(section["components"]):
        with located(f"initial.components[{index}]"):
            laws.append(_initial(part))
    with located("initial.components"):
        return Mixture(laws, weights or None)


def _rule(section: dict[str, Any]) -> Rule:
    name, lambda_ = section.get("rule", "td"), section.get("lambda", 0.0)
    if name not in RULES:
        raise InputError(f"learning.rule is {name!r}. {suggestion(name, RULES)}")
    if name != "td" and lambda_ != 0:
        raise InputError(f'learning.lambda is {lambda_}, but only the rule "td" has one. Remove it.')
    return TD(lambda_) if name == "td" else RULES[name]()


def _mesh(section: dict[str, Any], folder: Path) -> Mesh:
    if "file" in section:
        section["file"] = file = (folder / Path(section["file"]).expanduser()).absolute()
        if not file.is_file():
            raise InputError(f"mesh.file: {file} is not a file. Check the path, which is relative to the problem file.")
    return Mesh(**section)
