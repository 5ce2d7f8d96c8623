"""Taking a folder for a run, without harming anything that is already there."""

import fcntl
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from meanfield.errors import InputError
from meanfield.model.problem import Problem
from meanfield.results.folder import read_summary, write_summary

_LOCK = ".lock"
_STAGING = ".staging"
# All that a run writes besides its summary. Replacing a run removes these, and leaves the user's own files.
_RUN_ENTRIES = (
    *("result.nc", "film.nc", "report.html", "density.vtkhdf", "job.json"),
    *("frames", "checkpoints", "inputs", "problem.toml"),
)


@contextmanager
def locked(folder: Path) -> Iterator[bool]:
    """Hold `folder`, which must be new, empty or a run, against other jobs. Yields whether it holds a run.

    The operating system drops the lock when the process ends, however it ends.
    """
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file. Give --out a folder.")
    is_run = folder.is_dir() and any(e.name not in (_LOCK, "summary.json.partial") for e in folder.iterdir())
    if is_run and not (folder / "summary.json").exists():
        raise InputError(f"{folder} holds other files and is not a run. Give --out a new or empty folder.")
    if is_run:
        read_summary(folder)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock = (folder / _LOCK).open("a")
    except OSError as error:
        raise InputError(f"{folder} cannot be written: {error.strerror}. Give --out another folder.") from None
    with lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(
                f"Another job is writing to {folder}. Wait for it, or give --out another folder."
            ) from None
        yield (folder / "summary.json").exists()


def refuse_to_replace(folder: Path) -> InputError:
    return InputError(f"{folder} already holds a run. Add --overwrite to replace it, or give --out another folder.")


def start_afresh(folder: Path, problem: Problem, method: str) -> None:
    """Replace whatever run the locked `folder` holds by one that has only just begun."""
    mark_unfinished(folder, method)
    store(folder, problem, replacing=_RUN_ENTRIES)


def mark_unfinished(folder: Path, method: str) -> None:
    write_summary(
        folder, {"method": method, "status": "stopped", "error_estimate": None, "dofs": 0, "stages": 0, "seconds": 0.0}
    )


def store(folder: Path, problem: Problem, replacing: tuple[str, ...] = ("inputs", "problem.toml")) -> None:
    """Write the problem into the run folder. It is staged first, since its files may be the ones it replaces."""
    from meanfield.readers.problem_store import store_problem

    staging = folder / _STAGING
    remove(staging)
    staging.mkdir()
    store_problem(problem, staging)
    for name in replacing:
        remove(folder / name)
    for entry in staging.iterdir():
        entry.replace(folder / entry.name)
    staging.rmdir()


@contextmanager
def claim(folder: Path, problem: Problem, overwrite: bool = False, method: str = "validate") -> Iterator[None]:
    """Hold `folder` for a job of one process that cannot be resumed."""
    with locked(folder) as holds_run:
        if holds_run and not overwrite:
            raise refuse_to_replace(folder)
        start_afresh(folder, problem, method)
        yield


def remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
