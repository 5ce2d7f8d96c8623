"""Tell the user when numba compiles, and let the ranks of a node take turns at its cache."""

import fcntl
import os
import sys
import tempfile
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from numba import njit
from numba.core import event

from meanfield.compute.launch import launched_ranks

_MESSAGE = "Compiling numerical kernels. This takes some seconds, once per machine for each kind and degree of cell."


class _Turns(event.Listener):
    """numba holds its compiler lock from looking in the cache to writing there. This extends it across processes."""

    def __init__(self) -> None:
        path = Path(tempfile.gettempdir()) / f"meanfield-{os.getuid()}-compile.lock"
        self.file, self.depth = os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600), 0

    def on_start(self, _: event.Event) -> None:
        self.depth += 1
        fcntl.flock(self.file, fcntl.LOCK_EX)

    def on_end(self, _: event.Event) -> None:
        self.depth -= 1
        if not self.depth:
            fcntl.flock(self.file, fcntl.LOCK_UN)

    def first_of_its_job(self) -> bool:
        launcher = f"{os.getppid():20}".encode()
        first = os.pread(self.file, len(launcher), 0) != launcher
        os.pwrite(self.file, launcher, 0)
        return first


class _Announcer(event.Listener):
    def __init__(self, turns: _Turns | None) -> None:
        self.turns, self.done = turns, False

    def on_start(self, started: event.Event) -> None:
        if not self.done and started.data["dispatcher"].py_func.__module__.startswith("meanfield."):
            self.done = True
            if self.turns is None or self.turns.first_of_its_job():
                print(_MESSAGE, file=sys.stderr, flush=True)

    def on_end(self, _: event.Event) -> None:
        pass


@cache
def watch_compiler() -> None:
    turns = _Turns() if launched_ranks() > 1 else None
    if turns:
        event.register("numba:compiler_lock", turns)
    event.register("numba:compile", _Announcer(turns))


def compiled(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """numba's `njit`, cached on disk, and free of the interpreter's lock so that threads can share the work."""
    return njit(cache=True, nogil=True, **options)
