"""Any mix of files, folders and arrays, as runs of one problem."""

import math
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from meanfield.errors import InputError
from meanfield.model import checks
from meanfield.model.problem import Problem
from meanfield.readers.snapshots import plain
from meanfield.readers.snapshots.conversion import SAME_RATE, Reading, convert, on_the_clock
from meanfield.readers.snapshots.layers import network, roles_of
from meanfield.readers.snapshots.run import Run, Saved, Weights, require_size
from meanfield.readers.snapshots.series import is_numbered, series_of
from meanfield.readers.snapshots.tensors import SUFFIXES, as_array, read_tensors
from meanfield.readers.snapshots.training import Training

type Source = str | os.PathLike[str] | Mapping[str, Any]
MAX_RUNS = 256
_LISTED = 12


def read_runs(problem: Problem, sources: Source | Sequence[Source], training: Training) -> tuple[Problem, list[Run]]:
    """The runs, and the problem with all that their width and optimiser add to it."""
    readings: list[Reading] = []
    checkpoints = []
    is_one = isinstance(sources, str | os.PathLike | Mapping) or not isinstance(sources, Iterable)
    listed: Any = [sources] if is_one else sources
    try:
        for k, source in enumerate(listed):
            if isinstance(source, Mapping):
                readings += _read_plain(f"run {k + 1}", source, training, problem)
                continue
            for path in _files(source):
                if path.suffix.lower() == ".npz":
                    readings += _read_plain(str(path), plain.load_plain(path), training, problem)
                else:
                    checkpoints.append(path)
        readings += _read_checkpoints(checkpoints, training, problem)
    except OSError as error:
        raise InputError(f"A snapshot cannot be read ({error}). Check its path and permissions.") from None
    if not 1 <= len(readings) <= MAX_RUNS:
        raise InputError(f"The snapshots hold {len(readings)} runs. Give from 1 to {MAX_RUNS}.")
    for other in readings[1:]:
        _require_alike(readings[0], other)
    return readings[0][1], [run for run, _ in readings]


def _files(source: object) -> list[Path]:
    if not isinstance(source, str | os.PathLike):
        raise InputError(f'A snapshot is a {type(source).__name__}. Give a path, or {{"theta": ..., "time": ...}}.')
    path, known = checks.path(source, "A snapshot"), (".npz", *SUFFIXES)
    if _is_finder_file(path):
        return []
    if not path.exists():
        raise InputError(f"{path} does not exist. Give a snapshot file, or a folder of them.")
    inside = sorted(path.iterdir()) if path.is_dir() else [path]
    if files := [f for f in inside if f.suffix.lower() in known and f.is_file() and not _is_finder_file(f)]:
        return files
    raise InputError(f"{path} is not a snapshot file or a folder of them. Give {', '.join(known)}; never a pickle.")


def _is_finder_file(path: Path) -> bool:
    """macOS leaves these beside the files that it copies."""
    return path.name.startswith("._") or path.name == ".DS_Store"


def _read_plain(name: str, given: Mapping[str, Any], options: Training, problem: Problem) -> list[Reading]:
    steps = given.get("steps") if options.steps is None else options.steps
    if given.get("theta") is None or (given.get("time") is None and steps is None):
        held = ", ".join(map(str, list(given)[:_LISTED])) or "nothing"
        raise InputError(f"{name} holds {held}. Give theta (frames, neurons, parameters) and time (frames,).")
    runs, training = plain.saved_runs(name, given), plain.training_of(name, given, options)
    if given.get("time") is None:
        counts, shape = as_array(steps, f"{name}: steps"), next(iter(runs.values())).weights.theta.shape
        if counts.shape != shape[:1]:
            raise InputError(f"{name}: theta has shape {shape} and steps {counts.shape}. Match them.")
        readings = [convert(label, saved, counts, training, problem) for label, saved in runs.items()]
    elif plain.converts(training):
        raise InputError(f"{name} has its time on the mean-field clock already. Leave out the options that convert it.")
    else:
        time, step = as_array(given["time"], f"{name}: time"), plain.positive(given, "step", name)
        readings = [on_the_clock(label, saved, time, step, training, problem) for label, saved in runs.items()]
    own_alpha, alpha = plain.positive(given, "alpha", name), readings[0][1].network.alpha
    if own_alpha is not None and not math.isclose(own_alpha, alpha, rel_tol=SAME_RATE):
        raise InputError(f"{name} was recorded with alpha = {own_alpha:g}, but network.alpha is {alpha:g}. Match them.")
    return _noting_ignored(readings, [str(key) for key in given if key not in plain.KEYS], f"unknown to {name}")


def _read_checkpoints(files: list[Path], training: Training, problem: Problem) -> list[Reading]:
    unnumbered = [path for path in files if not is_numbered(path)]
    if unnumbered and training.steps is not None and len(training.steps) == len(files):
        return [_read_series(f"{files[0]}, …", list(enumerate(files)), training, problem)]
    series = series_of(files)
    # Beside whole runs, such a file is a copy of one of their frames, as Lightning's last.ckpt is.
    if unnumbered and min(map(len, series.values()), default=0) < 2:
        raise InputError(
            f"{unnumbered[0]} has no step number in its name. List the files in order, and give --steps, one for each."
        )
    readings = [_read_series(name, frames, training, problem) for name, frames in series.items()]
    return _noting_ignored(readings, list(map(str, unnumbered)), "without a step number")


def _read_series(name: str, frames: list[tuple[int, Path]], training: Training, problem: Problem) -> Reading:
    require_size(sum(path.stat().st_size for _, path in frames), name)
    counts = [number * training.every for number, _ in frames] if training.steps is None else training.steps
    if len(counts) != len(frames):
        raise InputError(f"--steps has {len(counts)} entries, but {name} has {len(frames)} files. Give one for each.")
    networks = []
    for _, path in frames:
        tensors = read_tensors(path)
        roles = roles_of(tensors, str(path), training.tensors)
        networks.append(network(tensors, roles))
    reading = convert(name, Saved(Weights.of(networks, name)), np.array(counts, dtype=float), training, problem)
    return _noting_ignored([reading], sorted(tensors.keys() - roles.values()), f"no layer of {name}")[0]


def _noting_ignored(readings: list[Reading], ignored: list[str], reason: str) -> list[Reading]:
    if not ignored:
        return readings
    (run, problem), note = readings[0], f"Ignored, as {reason}: {', '.join(ignored[:_LISTED])}."
    return [(replace(run, notes=(*run.notes, note)), problem), *readings[1:]]


def _require_alike(one: Reading, other: Reading) -> None:
    """Runs that get one verdict must have one limit."""

    def settings(run: Run, problem: Problem) -> dict[str, float]:
        network = {"α": problem.network.alpha, "output_bias": problem.network.output_bias}
        learning = {f"learning.{key}": value or 0 for key, value in vars(problem.dynamics).items()}
        return network | learning | {"momentum": run.training.momentum}

    ours, theirs = settings(*one), settings(*other)
    for key, value in ours.items():
        if not math.isclose(value, theirs[key], rel_tol=SAME_RATE):
            raise InputError(
                f"{one[0].name} and {other[0].name} are runs of different problems: {key} is {value:g} and "
                f"{theirs[key]:g}. Validate each by itself."
            )
