"""A solve from start to end: its checks, its threads, and where its frames go."""

import atexit
import os
import platform
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from meanfield.compute.interrupt import CHECKPOINT_EVERY, Interrupt
from meanfield.compute.ranks import Ranks
from meanfield.compute.threads import thread_count, using_threads
from meanfield.errors import InputError, Stopped
from meanfield.model import checks
from meanfield.model.problem import Problem
from meanfield.results.frames import Scratch
from meanfield.results.result import Result
from meanfield.runs.in_folder import Output, Sequel, solve_in_folder
from meanfield.runs.methods import MODULES, solver
from meanfield.runs.progress import showing_progress
from meanfield.solvers.verdict import conclude
from meanfield.stepping.context import Context, Display


def solve(
    problem: Problem,
    method: str | None = None,
    comm: Any = None,
    *,
    out: Path | str | None = None,
    overwrite: bool = False,
    resume: bool = False,
    checkpoint_every: float = CHECKPOINT_EVERY,
    wall_time: float | None = None,
    threads: int | None = None,
) -> Result:
    """Solve `problem`. Collective over `comm`, which defaults to all ranks. Look at `result.status` before use.

    `method` is "fem", "characteristics", "particles", "kernel" or "ensemble"; without one, the solver chooses. With
    `out`, the run folder is written there, with checkpoints, and a signal or `wall_time` raises Stopped. Without it,
    frames go to a temporary folder that lasts as long as the result. `threads` defaults to every core that the process
    may use, and to one under MPI or in a worker of `multiprocessing`.
    """
    if not isinstance(problem, Problem):
        raise checks.refusal(problem, "problem", "Give a Problem. mf.Problem.from_file(path) reads one from a file.")
    if not isinstance(method, str | None):
        raise checks.refusal(method, "method", f"Choose from {', '.join(MODULES)}, or leave it out.")
    if comm is not None and not (hasattr(comm, "allgather") and comm):
        raise checks.refusal(comm, "comm", "Give an mpi4py communicator or leave it out. A run folder goes in out=.")
    if out is None and (resume or wall_time is not None):
        raise InputError("resume and wall_time need a run folder. Give out=.")
    if out is not None and not (isinstance(out, str | os.PathLike) and "\0" not in str(out)):
        raise checks.refusal(out, "out", "Give the path of a folder.")
    output = None if out is None else Output(Path(out), Interrupt(wall_time), overwrite, resume, checkpoint_every)
    ranks = Ranks.world() if comm is None else Ranks(comm)
    if ranks.size > 1:
        ranks.abort_on_uncaught_errors()
    with showing_progress(in_logs=False) as display:
        result = run_job(problem, method, ranks, display, output, threads=threads)
    if result.status != "ok":
        display.say(f"meanfield: {result.status}. {result.message}")
    return result


def run_job(
    problem: Problem,
    method: str | None,
    ranks: Ranks,
    display: Display,
    output: Output | None,
    sequel: Sequel | None = None,
    threads: int | None = None,
) -> Result:
    context = Context(ranks, display, threads=thread_count(threads, ranks.size))
    module = solver(method)
    with using_threads(context.threads), _marking_stops(problem, method):
        module.check(problem, ranks)
        if output is None:
            return _solve_in_scratch(problem, method, context)
        return solve_in_folder(problem, method, context, output, sequel)


@contextmanager
def _marking_stops(problem: Problem, method: str | None) -> Iterator[None]:
    try:
        yield
    except Stopped as stop:
        nothing = np.empty(0)
        so_far = stop.result or conclude(problem, method or "default", nothing, nothing, nothing)
        stop.result = replace(so_far, status="stopped", message=str(stop))
        raise


def _solve_in_scratch(problem: Problem, method: str | None, context: Context) -> Result:
    ranks, started = context.ranks, time.monotonic()
    # Ranks on several nodes share the working directory, but not the temporary one.
    parent = Path.cwd() if len(set(ranks.gather(platform.node()))) > 1 else None
    path = Path(ranks.first(lambda: tempfile.mkdtemp(prefix=".meanfield-", dir=parent)))
    scratch = Scratch(path)
    try:
        result = solver(method).solve(problem, replace(context, frames=path))
    except BaseException:
        shutil.rmtree(path, ignore_errors=True)  # a notebook keeps the traceback, and with it the scratch
        raise
    if ranks.size > 1:
        atexit.register(_wait_for_readers, Ranks(ranks.comm.Dup()), scratch)  # the caller may free its communicator
    if result.frames:
        result.frames.scratch = scratch
        ranks.first(lambda: _prune(path, result.frames.folder))  # type: ignore[union-attr]
    result.seconds = ranks.first(lambda: time.monotonic() - started)
    return result


def _wait_for_readers(ranks: Ranks, scratch: Scratch) -> None:
    """Hold `scratch` until no rank can be reading from it."""
    ranks.gather(None)


def _prune(folder: Path, kept: Path) -> None:
    """Remove from a temporary `folder` the frames of attempts that did not become the result."""
    for entry in list(folder.iterdir()) if folder != kept else []:
        if kept.is_relative_to(entry):
            _prune(entry, kept)
        elif entry.is_dir():
            shutil.rmtree(entry)
