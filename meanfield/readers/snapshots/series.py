"""Runs that are stored as one checkpoint file per frame."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from meanfield.arrays import finite_array
from meanfield.errors import InputError
from meanfield.readers.snapshots.layers import neurons
from meanfield.readers.snapshots.run import Run, require_size
from meanfield.readers.snapshots.tensors import read_tensors
from meanfield.readers.snapshots.training import Training

_LABELLED = re.compile(r"(?:step|iter|iteration|epoch)s?[-_=]?(\d+)", re.IGNORECASE)
_LAST = re.compile(r"(\d+)\D*$")


def read_series(files: Sequence[Path], training: Training, alpha: float) -> list[Run]:
    """Files whose paths differ only in their step number form one run, in the order of that number."""
    numbered = [_numbered(path) for path in files]
    series: dict[str, list[tuple[int, Path]]] = defaultdict(list)
    for path, found in zip(files, numbered, strict=True):
        if found:
            series[found[0]].append((found[1], path))
        elif training.steps is None:
            raise InputError(f"{path} has no step number in its name. List the files in order, and give --steps.")
    if not all(numbered):
        return [_read_run(f"{files[0]}, …", list(enumerate(files)), training, alpha)]
    return [_read_run(name, sorted(frames), training, alpha) for name, frames in series.items()]


def _numbered(path: Path) -> tuple[str, int] | None:
    """The path with * for its step number, and that number."""
    if found := _LABELLED.search(path.stem) or _LAST.search(path.stem):
        return str(path.with_stem(_starred(found))), int(found[1])
    if found := _LABELLED.search(path.parent.name) or re.search(r"checkpoint[-_]?(\d+)$", path.parent.name):
        return str(path.parent.with_name(_starred(found)) / path.name), int(found[1])
    return None


def _starred(found: re.Match[str]) -> str:
    return f"{found.string[: found.start(1)]}*{found.string[found.end(1) :]}"


def _read_run(name: str, frames: list[tuple[int, Path]], training: Training, alpha: float) -> Run:
    require_size(sum(path.stat().st_size for _, path in frames), name)
    thetas = [neurons(read_tensors(path), str(path), training.tensors) for _, path in frames]
    for theta, (_, path) in zip(thetas, frames, strict=True):
        if theta.shape != thetas[0].shape:
            raise InputError(
                f"The shapes disagree: {frames[0][1]} has (neurons, parameters) = {thetas[0].shape}, and {path} has "
                f"{theta.shape}. Put each network's files in a folder of its own."
            )
    counts = [number * training.every for number, _ in frames] if training.steps is None else training.steps
    if len(counts) != len(frames):
        raise InputError(f"--steps has {len(counts)} entries, but {name} has {len(frames)} files. Give one for each.")
    return training.convert(name, np.array(thetas), finite_array(counts, "steps"), alpha)
