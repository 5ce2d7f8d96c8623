"""A problem inside a run folder, and the fingerprint that tells two problems apart."""

import hashlib
import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import tomli_w

from meanfield.arrays import Array
from meanfield.model.initial import Gaussian, InitialLaw, Mixture, Uniform
from meanfield.model.problem import Problem
from meanfield.model.processes.process import Process
from meanfield.model.rules.named import RULES
from meanfield.readers.problem_file import read_problem, rule_keys
from meanfield.readers.processes.npz import as_lists

_FILE, _INPUTS = "problem.toml", "inputs"


def store_problem(problem: Problem, folder: Path | str) -> None:
    """Write problem.toml, with every key resolved, and inputs/. A problem that holds Python code leaves neither."""
    folder, sections = Path(folder), _settings(problem)
    if not (sections["initial"] and sections["learning"] and isinstance(problem.network.activation, str)):
        (folder / _FILE).unlink(missing_ok=True)
        return
    (folder / _INPUTS).mkdir(parents=True, exist_ok=True)
    if problem.mesh.file is not None:
        mesh = Path(problem.mesh.file)
        sections["mesh"]["file"] = name = f"{_INPUTS}/mesh{mesh.suffix}"
        if not ((folder / name).exists() and mesh.samefile(folder / name)):
            (folder / name).write_bytes(mesh.read_bytes())
    document = {"process": _stored_process(problem.process, folder)} | sections
    (folder / _FILE).write_text(tomli_w.dumps(document), encoding="utf-8")


def stored_problem(folder: Path | str) -> Problem | None:
    """The problem that `store_problem` wrote, or None where it could write none."""
    path = Path(folder) / _FILE
    return read_problem(path) if path.is_file() else None


def fingerprint(problem: Problem) -> dict[str, Any]:
    """JSON values by key, such as "process.gamma". Data enters as hashes of its content, and code by probe values."""
    process, sections = problem.process, _settings(problem)
    sections["process"] = {
        "gamma": process.gamma,
        "transitions": _hash(*vars(process.transitions).values()),
        "states": _hash(process.inputs),
        "names": _digest(json.dumps(process.names).encode()),
        "start": None if process.start is None else _hash(process.start),
        "mu": None if process.given_mu is None else _hash(process.given_mu),
    }
    if problem.mesh.file is not None:
        sections["mesh"]["file"] = _digest(Path(problem.mesh.file).read_bytes())
    if not isinstance(activation := problem.network.activation, str):
        z = np.sinh(np.linspace(-4, 4, 257))
        sections["network"]["activation"] = f"custom {_hash(activation.function(z))}"
    for part in sections["initial"].get("components", ()):
        part["weight"] = float(f"{part['weight']:.12g}")  # reading normalises again, which can move the last digit
    if not sections["initial"]:
        z = np.outer(np.linspace(-5, 5, 41), np.ones(problem.dimension))
        quantiles = [np.append(part.from_normal(z), part.weight) for part in problem.initial.components]
        sections["initial"] = {"law": f"custom {_hash(*quantiles)}"}
    if not sections["learning"]:
        sections["learning"] = {"rule": f"custom {_hash(problem.drive(np.cos(np.arange(process.size))))}"}
    return {f"{name}.{key}": value for name, section in sections.items() for key, value in section.items()}


def _stored_process(process: Process, folder: Path) -> dict[str, Any]:
    if process.origin is None:
        np.savez(folder / _INPUTS / "process.npz", **as_lists(process))
        return {"arrays": f"{_INPUTS}/process.npz", "gamma": process.gamma}
    section = dict(process.origin.section)
    for key, content in process.origin.files.items():
        section[key] = f"{_INPUTS}/{key}{Path(section[key]).suffix}"
        (folder / section[key]).write_bytes(content)
    return section


def _settings(problem: Problem) -> dict[str, dict[str, Any]]:
    """Every section but [process]. A law or a rule that a file cannot express gives an empty one."""
    law = _initial(problem.initial)
    sections = {
        "network": vars(problem.network),
        "initial": law and law | {"output_bias": problem.initial_output_bias},
        "learning": _learning(problem),
        "solve": {
            "times": problem.times,
            "tolerance": problem.tolerance,
            "budget": problem.budget,
            "density_tolerance": problem.density_tolerance,
        },
        "mesh": asdict(problem.mesh),
        "particles": asdict(problem.particles),
    }
    return {
        name: {key: np.asarray(value).tolist() for key, value in section.items() if value is not None}
        for name, section in sections.items()
    }


def _initial(law: InitialLaw) -> dict[str, Any]:
    if type(law) is Gaussian:
        return {key: [float(getattr(x, key)) for x in law.components[0].marginals] for key in ("mean", "std")}
    if type(law) is Uniform:
        return {"low": law.low.tolist(), "high": law.high.tolist()}
    if type(law) is not Mixture or not all(parts := [_initial(part) for part in law.laws]):
        return {}
    components = [
        leaf | {"weight": float(weight * leaf.get("weight", 1))}
        for weight, part in zip(law.weights, parts, strict=True)
        for leaf in part.get("components", [part])
    ]
    return {"components": components}


def _learning(problem: Problem) -> dict[str, Any]:
    rule = problem.rule
    for name, kind in RULES.items():
        if type(rule) is kind:
            own = {key: getattr(rule, field) for key, field in rule_keys(kind).items()}
            return {"rule": name} | own | asdict(problem.dynamics)
    return {}


def _hash(*arrays: Array) -> str:
    return _digest(b"".join(f"{np.shape(a)}".encode() + (np.asarray(a, float) + 0.0).tobytes() for a in arrays))


def _digest(data: bytes) -> str:
    return f"sha256:{hashlib.sha256(data).hexdigest()[:16]}"
