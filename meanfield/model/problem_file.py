"""The problem file."""

import csv
import tomllib
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from meanfield.model.initial import Gaussian, Uniform
from meanfield.model.network import Network
from meanfield.model.problem import Mesh, Particles, Problem
from meanfield.model.process import TERMINATED, Process, Transitions
from meanfield.model.rules import TD, ResidualGradient


def read_problem(path: Path, overrides: Sequence[str] = ()) -> Problem:
    file = tomllib.loads(path.read_text())
    for override in overrides:
        name, text = override.split("=", 1)
        section, key = name.strip().split(".")
        try:
            value = tomllib.loads(f"v = {text}")["v"]
        except tomllib.TOMLDecodeError:
            value = text
        file.setdefault(section, {})[key] = value
    states, moves = (
        list(csv.DictReader((path.parent / file["process"][key]).read_text().splitlines()))
        for key in ("states", "transitions")
    )
    index = {row["state"]: i for i, row in enumerate(states)}
    transitions = Transitions(
        np.array([index[row["state"]] for row in moves]),
        np.array([TERMINATED if row.get("terminated") == "true" else index[row["next_state"]] for row in moves]),
        *(np.array([float(row[key]) for row in moves]) for key in ("probability", "reward")),
    )
    inputs = np.array([[float(v) for k, v in row.items() if k not in ("state", "start")] for row in states])
    start = np.array([float(row["start"]) for row in states]) if "start" in states[0] else None
    learning, mesh = file.get("learning", {}), file.get("mesh", {})
    if "file" in mesh:
        mesh["file"] = path.parent / mesh["file"]
    return Problem(
        Process(transitions, inputs, file["process"]["gamma"], tuple(index), start),
        Network(**file["network"]),
        (Uniform if "low" in file["initial"] else Gaussian)(**file["initial"]),
        rule=ResidualGradient() if learning.get("rule") == "residual-gradient" else TD(learning.get("lambda", 0.0)),
        mesh=Mesh(**mesh),
        particles=Particles(**file.get("particles", {})),
        **file["solve"],
    )
