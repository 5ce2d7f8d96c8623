"""Any mix of files, folders and arrays, as runs of one problem."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from meanfield.errors import InputError
from meanfield.readers.snapshots.plain import load_plain, plain_runs
from meanfield.readers.snapshots.run import Run
from meanfield.readers.snapshots.series import read_series
from meanfield.readers.snapshots.tensors import SUFFIXES
from meanfield.readers.snapshots.training import Training

if TYPE_CHECKING:
    from meanfield.model.problem import Problem

type Source = str | os.PathLike[str] | Mapping[str, Any]
MAX_RUNS = 256


def read_runs(problem: "Problem", sources: Source | Sequence[Source], training: Training) -> list[Run]:
    alpha, runs, checkpoints = problem.network.alpha, [], []
    listed = [sources] if isinstance(sources, str | os.PathLike | Mapping) else sources
    try:
        for k, source in enumerate(listed):
            if isinstance(source, Mapping):
                runs += plain_runs(f"run {k + 1}", source, training, alpha)
                continue
            for path in _files(source):
                if path.suffix.lower() == ".npz":
                    runs += plain_runs(str(path), load_plain(path), training, alpha)
                else:
                    checkpoints.append(path)
        runs += read_series(checkpoints, training, alpha)
    except OSError as error:
        raise InputError(f"A snapshot cannot be read ({error}). Check its path and permissions.") from None
    if not 1 <= len(runs) <= MAX_RUNS:
        raise InputError(f"The snapshots hold {len(runs)} runs. Give from 1 to {MAX_RUNS}.")
    for run in runs:
        if run.theta.shape[2] != problem.dimension:
            raise InputError(
                f"{run.name} has shape (frames, neurons, parameters) = {run.theta.shape}, but the problem's neurons "
                f"have {problem.dimension} parameters ({', '.join(problem.parameter_names)}). "
                "Check the order of the axes, network.bias and the states' inputs."
            )
    return runs


def _files(source: object) -> list[Path]:
    if not isinstance(source, str | os.PathLike):
        raise InputError(f'A snapshot is a {type(source).__name__}. Give a path, or {{"theta": ..., "time": ...}}.')
    path, known = Path(source), (".npz", *SUFFIXES)
    if not path.exists():
        raise InputError(f"{path} does not exist. Give a snapshot file, or a folder of them.")
    inside = sorted(path.iterdir()) if path.is_dir() else [path]
    if files := [file for file in inside if file.suffix.lower() in known and file.is_file()]:
        return files
    raise InputError(f"{path} is not a snapshot file or a folder of them. Give {', '.join(known)}; never a pickle.")
