"""A solve from start to end: its checks, its folder, its checkpoints and its files."""

import atexit
import platform
import shutil
import tempfile
import time
import weakref
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

from meanfield.errors import InputError, Stopped
from meanfield.compute.interrupt import Interrupt
from meanfield.model.problem import Problem
from meanfield.runs.claim import locked, remove
from meanfield.results.folder import load, save
from meanfield.results.result import Result
from meanfield.runs.resume import is_complete, prepare
from meanfield.runs.checkpoints import DiskJournal
from meanfield.runs.methods import default_method, solver
from meanfield.compute.ranks import Ranks
from meanfield.stepping.context import Context, Display

CHECKPOINT_EVERY = 120.0

type Sequel = Callable[[Result, Context], Result]
"""More work on a result, under the same checkpoints, before it is saved."""


@dataclass(frozen=True)
class Output:
    folder: Path
    interrupt: Interrupt
    overwrite: bool = False
    resume: bool = False
    checkpoint_every: float = CHECKPOINT_EVERY

    def __post_init__(self) -> None:
        if self.overwrite and self.resume:
            raise InputError("--overwrite discards the run that --resume continues. Give one of them.")
        for option, seconds in {
            "--checkpoint-every": self.checkpoint_every,
            "--wall-time": self.interrupt.wall_time,
        }.items():
            if seconds is not None and not seconds >= 0:
                raise InputError(f"{option} is {seconds}. Give a number of seconds from 0 up.")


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
) -> Result:
    """Solve `problem`. Collective over `comm`, which defaults to all ranks. Look at `result.status` before use.

    `method` is "fem" (the default up to 4 parameters), "characteristics", "particles" or "kernel". With `out`,
    the run folder is written there, with checkpoints, and a signal or `wall_time` raises Stopped. Without it,
    frames go to a temporary folder that lasts as long as the result.
    """
    if out is None and (resume or wall_time is not None):
        raise InputError("resume and wall_time need a run folder. Give out=.")
    ranks = Ranks.world() if comm is None else Ranks(comm)
    if ranks.size > 1:
        ranks.abort_on_uncaught_errors()
    output = None if out is None else Output(Path(out), Interrupt(wall_time), overwrite, resume, checkpoint_every)
    result = run_job(problem, method, ranks, Display(), output)
    if result.status != "ok":
        Display().say(f"meanfield: {result.status}. {result.message}")
    return result


def run_job(
    problem: Problem,
    method: str | None,
    ranks: Ranks,
    display: Display,
    output: Output | None,
    sequel: Sequel | None = None,
) -> Result:
    chosen, method = method, method or default_method(problem)
    if not chosen and method != "fem":
        display.say(f"Θ has {problem.dimension} dimensions, too many for a mesh: solving by {method}.")
    module = solver(method)
    # The products here are too small for threads, and ranks would oversubscribe the cores.
    with threadpool_limits(1):
        module.check(problem, ranks)
        context = Context(ranks, display)
        if output is None:
            return _in_scratch(problem, method, context)
        return _in_folder(problem, method, context, output, sequel)


def _in_scratch(problem: Problem, method: str, context: Context) -> Result:
    ranks, started = context.ranks, time.monotonic()
    # Ranks on several nodes share the working directory, but not the temporary one.
    parent = Path.cwd() if len(set(ranks.gather(platform.node()))) > 1 else None
    scratch = Path(ranks.first(lambda: tempfile.mkdtemp(prefix=".meanfield-", dir=parent)))

    last_word = Ranks(ranks.comm.Dup()) if ranks.size > 1 else ranks  # the caller may free its communicator

    def clean_up() -> None:
        last_word.gather(None)  # another rank may still be reading
        shutil.rmtree(scratch, ignore_errors=True)

    try:
        result = solver(method).solve(problem, replace(context, frames=scratch))
    except BaseException:
        shutil.rmtree(scratch, ignore_errors=True)
        raise
    if ranks.size == 1:
        weakref.finalize(result.frames or result, clean_up)
    else:
        atexit.register(clean_up)
    ranks.first(lambda: _prune(scratch, result))
    result.seconds = ranks.first(lambda: time.monotonic() - started)
    return result


def _in_folder(problem: Problem, method: str, context: Context, output: Output, sequel: Sequel | None) -> Result:
    ranks, folder = context.ranks, output.folder.absolute()
    with output.interrupt.listening(), ExitStack() as held:

        def open_folder() -> bool:
            holds_run = held.enter_context(locked(output.folder))
            return prepare(output.folder, problem, method, holds_run, output.overwrite, output.resume)

        try:
            earlier = load(folder) if ranks.first(open_folder) else None
            # Later times start a new generation of files, so that the earlier result stays whole meanwhile.
            generation = f"times-{len(problem.times)}"
            journal = DiskJournal(
                folder / "checkpoints" / generation, ranks, context.display, output.interrupt, output.checkpoint_every
            )
            context = replace(
                context, journal=journal, frames=folder / "frames" / generation, earlier=folder if earlier else None
            )
            if earlier and is_complete(earlier, problem):
                context.display.say(f"{output.folder} is already solved.")
                result = replace(earlier, problem=problem)
            else:
                if earlier and method != "fem":
                    context.display.say(
                        "Only a run on a mesh can be continued to later times: starting again from t = 0."
                    )
                result = solver(method).solve(problem, context)
                result.details["saved_times"] = len(problem.times)
            result = sequel(result, context) if sequel else result
            result.seconds = ranks.first(lambda: result.seconds or journal.seconds)
            result.folder = folder
            ranks.first(lambda: _finish(result, folder))
        except OSError as error:
            raise Stopped(
                f"Stopped, because a file in {output.folder} could not be written or read: {error.strerror or error}. "
                "What was saved before is intact; free some space or mend the fault first."
            ) from error
    return result


def _finish(result: Result, folder: Path) -> None:
    if result.method == "fem" and result.frames and len(result.time):
        from meanfield.results.density import MeshFrames
        from meanfield.results.paraview import write_paraview

        write_paraview(folder / "density.vtkhdf", MeshFrames(result.frames.folder), result.time)
    if result.cross_check is None:
        remove(folder / "report.html")  # it would show an earlier result
    save(result, folder)
    remove(folder / "checkpoints")
    _prune(folder / "frames", result)


def _prune(frames: Path, result: Result) -> None:
    """Remove the frames of attempts that did not become the result."""
    kept = result.frames.folder if result.frames else None
    for entry in list(frames.iterdir()) if frames.is_dir() and frames != kept else []:
        if kept and kept.is_relative_to(entry):
            _prune(entry, result)
        else:
            remove(entry)
