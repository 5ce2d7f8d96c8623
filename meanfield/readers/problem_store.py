"""A problem inside a run folder, and the fingerprint that tells two problems apart."""

import hashlib
import io
import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import tomli_w

from meanfield.arrays import Array
from meanfield.model.dynamics import Dynamics
from meanfield.model.initial import Gaussian, InitialLaw, Mixture, PyTorchDefault, Uniform
from meanfield.model.network import Network
from meanfield.model.problem import Particles, Problem, Scheme
from meanfield.model.processes.process import Process
from meanfield.model.processes.sampling import Sampler
from meanfield.model.rules.custom import CustomRule
from meanfield.model.rules.drive import Rule
from meanfield.model.rules.named import RULES
from meanfield.readers.files import MAX_TEXT_BYTES, mesh_bytes
from meanfield.readers.problem_file import PYTORCH, read_problem, rule_keys
from meanfield.readers.processes.npz import as_lists

_FILE, _INPUTS = "problem.toml", "inputs"
_PROBE_SIZES = (0.01, 0.3, 3.0)  # of outputs at which a user's rule is tried, relative to the true value
_WORK_ONLY = ("solve.budget",)  # it bounds the work, and leaves the problem as it is


def store_problem(problem: Problem, folder: Path | str) -> list[str]:
    """Write problem.toml, with every key resolved, and inputs/. Returns the files' paths within `folder`.

    A problem that holds Python code has no file form, so nothing is written.
    """
    sections = _settings(problem)
    if not (sections["initial"] and "rule" in sections["learning"] and isinstance(problem.network.activation, str)):
        return []
    process, files = _stored_process(problem.process)
    if problem.mesh.file is not None:
        sections["mesh"]["file"] = name = f"{_INPUTS}/mesh{Path(problem.mesh.file).suffix}"
        files[name] = mesh_bytes(problem.mesh.file)
    files[_FILE] = tomli_w.dumps({"process": process} | sections).encode()
    (Path(folder) / _INPUTS).mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        (Path(folder) / name).write_bytes(content)
    return list(files)


def stored_problem(folder: Path | str) -> Problem | None:
    """The problem that `store_problem` wrote, or None where it could write none."""
    path = Path(folder) / _FILE
    return read_problem(path, limit=MAX_TEXT_BYTES) if path.is_file() else None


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
    if (choices := process.choices) is not None and problem.drive.inputs.shape != process.inputs.shape:
        sections["process"] |= {  # where the network takes no action, the chain says it all
            "choices": _hash(choices.state, choices.action, choices.share, *vars(choices.moves).values()),
            "actions": _hash(problem.drive.inputs[:, process.inputs.shape[1] :]),
            "action_names": _digest(json.dumps(choices.action_names).encode()),
        }
    if problem.mesh.file is not None:
        sections["mesh"]["file"] = _digest(mesh_bytes(problem.mesh.file))
    if not isinstance(activation := problem.network.activation, str):
        z = np.sinh(np.linspace(-4, 4, 257))
        sections["network"]["activation"] = f"custom {_hash(activation.function(z))}"
    for part in sections["initial"].get("components", ()):
        part["weight"] = float(f"{part['weight']:.12g}")  # reading normalises again, which can move the last digit
    if not sections["initial"]:
        z = np.outer(np.linspace(-5, 5, 41), np.ones(problem.dimension))
        quantiles = [np.append(part.from_normal(z), part.weight) for part in problem.initial.components]
        sections["initial"] = {"law": f"custom {_hash(*quantiles)}", "output_bias": problem.initial_output_bias}
    if "rule" not in sections["learning"]:
        sections["learning"] |= _probed_rule(problem)
    return _by_key(sections)


def changed_settings(before: dict[str, Any], now: dict[str, Any]) -> dict[str, tuple[Any, Any]]:
    """What two fingerprints disagree on, as (was, is now) by key. A setting that one lacks has its default there."""
    defaults = {"network": vars(Network()), "learning": asdict(Dynamics()), "particles": asdict(Particles())}
    unstated = _by_key(defaults | {"initial": {"output_bias": 0.0}, "mesh": {"scheme": asdict(Scheme())}})
    before, now = (json.loads(json.dumps(unstated | settings)) for settings in (before, now))
    pairs = {key: (before.get(key), now.get(key)) for key in sorted((before.keys() | now.keys()) - {*_WORK_ONLY})}
    return {key: (was, new) for key, (was, new) in pairs.items() if was != new}


def _by_key(sections: dict[str, dict[str, Any]]) -> dict[str, Any]:
    return {f"{name}.{key}": value for name, section in sections.items() for key, value in section.items()}


def _probed_rule(problem: Problem) -> dict[str, str]:
    """A rule that is Python code, by what it returns in each way that the problem uses it."""
    drive, probe = problem.drive, np.cos(np.arange(len(problem.drive.inputs)))
    probed = {"rule": drive(probe)}
    if isinstance(problem.rule, CustomRule):
        unit = np.abs(drive.true_value).max() or 1.0
        probed["true_value"] = drive.true_value
        probed["function"] = np.array([drive(side * size * unit * probe) for size in _PROBE_SIZES for side in (1, -1)])
    if problem.dynamics.target_period is not None:
        probed["target"] = drive.with_target(np.sin(np.arange(len(probe))))(probe)
    if problem.particles.batch is not None:
        probed["sampler"] = drive.sampled(probe, Sampler(problem.particles.batch), np.random.default_rng(0))
    return {key: f"custom {_hash(values)}" for key, values in probed.items()}


def _stored_process(process: Process) -> tuple[dict[str, Any], dict[str, bytes]]:
    """The [process] section, and the files that it names."""
    if process.origin is None:
        name, archive = f"{_INPUTS}/process.npz", io.BytesIO()
        np.savez(archive, **as_lists(process))
        return {"arrays": name, "gamma": process.gamma}, {name: archive.getvalue()}
    section, files = dict(process.origin.section), {}
    for key, content in process.origin.files.items():
        section[key] = f"{_INPUTS}/{key}{Path(section[key]).suffix}"
        files[section[key]] = content
    return section, files


def _settings(problem: Problem) -> dict[str, dict[str, Any]]:
    """Every section but [process]. A law or a rule that a file cannot express is left out."""
    start = problem.initial
    law = {"law": PYTORCH, "width": start.width} if type(start) is PyTorchDefault else _initial(start)
    sections = {
        "network": vars(problem.network),
        "initial": law and law | {"output_bias": problem.initial_output_bias},
        "learning": _rule(problem.rule) | asdict(problem.dynamics),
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


def _rule(rule: Rule) -> dict[str, Any]:
    for name, kind in RULES.items():
        if type(rule) is kind:
            own = {key: getattr(rule, field) for key, field in rule_keys(kind).items()}
            return {"rule": name} | own
    return {}


def _hash(*arrays: Array) -> str:
    return _digest(b"".join(f"{np.shape(a)}".encode() + (np.asarray(a, float) + 0.0).tobytes() for a in arrays))


def _digest(data: bytes) -> str:
    return f"sha256:{hashlib.sha256(data).hexdigest()[:16]}"
