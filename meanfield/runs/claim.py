"""Taking a folder for a job, without harming anything that is already there."""

import errno
import fcntl
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from meanfield.compute.ledger import LEDGER, PARTIAL, Ledger
from meanfield.errors import InputError, Stopped
from meanfield.model.problem import Problem
from meanfield.results.folder import FORMAT, SUMMARY, read_summary
from meanfield.runs import migration
from meanfield.runs.workspace import FreeName, Workspace, check_room, free_name

_LOCK = ".lock"
# Faults that time or free space may cure. Any other would meet a requeued job again.
_PASSING = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EIO, errno.ESTALE, errno.ETIMEDOUT)


class FileFault(InputError):
    """A file cannot be written or read, and trying again will not help until the user has mended something."""


@contextmanager
def claim(folder: Path, problem: Problem, overwrite: bool = False, method: str = "validate") -> Iterator[Workspace]:
    """Hold `folder` for a job of one process that cannot be resumed. It stays as it was until the job's `finish`."""
    with file_faults(folder, resumable=False), locked(folder) as ledger:
        if holds_run(ledger) and not overwrite:
            raise refuse_to_replace(folder)
        check_room(ledger)
        workspace = Workspace(ledger, method=method)
        try:
            workspace.store(problem)
            yield workspace
        finally:
            with suppress(OSError):  # the fault that ended the job is the one to report
                workspace.abandon()


@contextmanager
def adding_to(folder: Path) -> Iterator[FreeName]:
    """Hold a run, to add files that go with its result. Yields a function from a file's name to where to write it."""
    read_summary(folder)
    with file_faults(folder, resumable=False), locked(folder) as ledger:
        yield lambda name: free_name(ledger, name)


@contextmanager
def locked(folder: Path) -> Iterator[Ledger]:
    """Hold `folder`, which must be new, empty or a run, against other jobs, and record what is written in it.

    The operating system drops the lock when the process ends, however it ends.
    """
    root = folder.absolute()
    if os.path.lexists(root) and not root.is_dir():
        raise InputError(f"{folder} is a file. Give --out a folder.")
    names = {entry.name for entry in root.iterdir()} - {_LOCK, LEDGER + PARTIAL} if root.is_dir() else set()
    if names and not names & {SUMMARY, LEDGER}:
        raise InputError(f"{folder} holds other files and is not a run. Give --out a new or empty folder.")
    if SUMMARY in names:
        read_summary(folder)
    made = [path for path in (root, *root.parents) if not path.exists()]
    with ExitStack() as held:
        held.callback(_remove_if_empty, made)
        root.mkdir(parents=True, exist_ok=True)
        lock = os.open(root / _LOCK, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o666)
        held.callback(os.close, lock)
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(
                f"Another job is writing to {folder}. Wait for it, or give --out another folder."
            ) from None
        except OSError as error:
            if not names:
                (root / _LOCK).unlink()
            raise InputError(
                f"The file system of {folder} has no working flock ({error.strerror}), which keeps two jobs from "
                "writing to one folder. Give --out a folder elsewhere, or have it mounted with the option flock."
            ) from None
        ledger = _open_ledger(root)
        if not names:
            held.callback(_leave_no_trace, ledger)
        with ledger.recording():
            yield ledger


@contextmanager
def file_faults(folder: Path, resumable: bool) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        cause = f"{error.filename or f'a file in {folder}'} could not be written or read: {error.strerror or error}"
        if resumable and error.errno in _PASSING:
            advice = "What was saved before is intact; free some space or mend the fault first."
            raise Stopped(f"Stopped, because {cause}. {advice}") from error
        raise FileFault(
            f"The job cannot go on, because {cause}. What was saved before is intact. "
            "Mend that, or give --out another folder."
        ) from None


def holds_run(ledger: Ledger) -> bool:
    return (ledger.root / SUMMARY).exists()


def refuse_to_replace(folder: Path) -> InputError:
    return InputError(f"{folder} already holds a run. Add --overwrite to replace it, or give --out another folder.")


def _open_ledger(root: Path) -> Ledger:
    ledger, path = Ledger(root), root / LEDGER
    if path.is_symlink() or (path.exists() and not ledger.entries and (path.is_dir() or path.stat().st_size)):
        raise InputError(f"{path} is not the record that a run keeps under this name. Move it, or use another folder.")
    if not ledger.entries and holds_run(ledger) and read_summary(root)["format"] < FORMAT:
        ledger.adopt(migration.written_files(root))
    return ledger


def _leave_no_trace(ledger: Ledger) -> None:
    if not ledger.entries:
        for name in (LEDGER, _LOCK):
            (ledger.root / name).unlink(missing_ok=True)


def _remove_if_empty(folders: list[Path]) -> None:
    for folder in folders:
        with suppress(OSError):
            folder.rmdir()
