"""A solve in a run folder: with checkpoints, and with its result put in place at the end."""

from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import asdict, dataclass, replace
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING, cast

from meanfield.compute.interrupt import CHECKPOINT_EVERY, Interrupt
from meanfield.compute.ledger import Ledger
from meanfield.errors import InputError, Stopped
from meanfield.model import checks
from meanfield.model.problem import Problem
from meanfield.results.folder import RESULT, read_result, read_summary
from meanfield.results.result import Result
from meanfield.runs.checkpoints import DiskCheckpoints
from meanfield.runs.claim import FileFault, file_faults, locked
from meanfield.runs.methods import solver
from meanfield.runs.record import JobRecord
from meanfield.runs.resume import Opening, result_file
from meanfield.runs.workspace import CHECKPOINTS, FRAMES, JOB, PROBLEM, Workspace
from meanfield.stepping.context import Context

if TYPE_CHECKING:
    from meanfield.results.mesh.frames import MeshFrames


@dataclass(frozen=True)
class Sequel:
    """More work on a result, under the same checkpoints, before it is put in place."""

    work: Callable[[Result, Context], Result]
    seconds: float = 0.0  # nominal


@dataclass(frozen=True)
class Output:
    folder: Path
    interrupt: Interrupt
    overwrite: bool = False
    resume: bool = False
    checkpoint_every: float = CHECKPOINT_EVERY

    def __post_init__(self) -> None:
        checks.flag(self.overwrite, "overwrite")
        checks.flag(self.resume, "resume")
        if self.overwrite and self.resume:
            raise InputError("--overwrite discards the run that --resume continues. Give one of them.")
        wall_time = 0 if self.interrupt.wall_time is None else self.interrupt.wall_time
        for option, seconds in {"--checkpoint-every": self.checkpoint_every, "--wall-time": wall_time}.items():
            if not (isinstance(seconds, Real) and float(seconds) >= 0):
                raise checks.refusal(seconds, option, "Give a number of seconds from 0 up.")


def solve_in_folder(
    problem: Problem, method: str | None, context: Context, output: Output, sequel: Sequel | None
) -> Result:
    """Collective. A new job that meets bad input leaves the folder as it found it."""
    opening = Opening(problem, method, context.display)
    with output.interrupt.listening(), ExitStack() as held:

        def open_folder() -> JobRecord:
            return opening.open(held.enter_context(locked(output.folder)), output.overwrite, output.resume)

        try:
            with file_faults(output.folder, resumable=True):
                record = context.ranks.first(open_folder)
                return _FolderJob(problem, record, opening.workspace, context, output).run(sequel)
        except BaseException as error:
            if opening.workspace:
                with suppress(OSError):  # the fault that ended the job is the one to report
                    _wind_up(opening.workspace, error)
            raise


def _wind_up(workspace: Workspace, error: BaseException) -> None:
    """Keep a job that has ended early only if there is something to resume."""
    is_solved = (workspace.home / RESULT).exists()
    has_checkpoint = bool(workspace.ledger.checksums(workspace.checkpoints))
    is_bad_input = isinstance(error, InputError) and not isinstance(error, FileFault)
    if isinstance(error, Stopped) and workspace.is_announced:
        if not (workspace.root / RESULT).exists():
            workspace.show_problem()
    elif not is_solved and (is_bad_input or not has_checkpoint):
        workspace.abandon()


class _FolderJob:
    def __init__(
        self, problem: Problem, record: JobRecord, workspace: Workspace | None, context: Context, output: Output
    ) -> None:
        self.problem, self.record, self.workspace = problem, record, workspace
        root = self.root = output.folder.absolute()
        self.checkpoints = DiskCheckpoints(
            root / CHECKPOINTS / record.name,
            root,
            context.ranks,
            context.display,
            output.interrupt,
            output.checkpoint_every,
        )
        self.context = replace(
            context,
            checkpoints=self.checkpoints,
            frames=root / FRAMES / record.name,
            earlier=root if record.continues else None,
        )

    def run(self, sequel: Sequel | None) -> Result:
        context, ranks = self.context, self.context.ranks
        if was_solved := self.record.is_solved:
            context.display.say(f"{self.root} is already solved.")
            solved = ranks.each(lambda: read_result(result_file(self.root, self.record), Ledger(self.root)))
            solved.problem, self.checkpoints.seconds_before = self.problem, solved.seconds
        self.checkpoints.resume()
        if not was_solved:
            with context.display.followed_by(sequel.seconds if sequel else 0.0):
                solved = solver(self.record.method).solve(self.problem, context)
            solved.details["saved_times"] = len(self.problem.times)
            solved.seconds, solved.folder = ranks.first(lambda: self.checkpoints.seconds), self.root
            self._on_first(lambda workspace: self._keep(workspace, solved))
            self.checkpoints.clear()
        with context.if_stopped(lambda: solved):
            result = sequel.work(solved, context.within("sequel")) if sequel else solved
        if result is not solved:
            result.seconds = ranks.first(lambda: self.checkpoints.seconds)
        if result is not solved or ranks.first(lambda: read_summary(self.root)["status"] == "stopped"):
            self._on_first(
                lambda workspace: self._finish(workspace, result, is_staged=result is solved and not was_solved)
            )
        return result

    def _keep(self, workspace: Workspace, result: Result) -> None:
        """From here on, a resume starts from the result."""
        workspace.stage(result)
        workspace.announce(asdict(replace(self.record, is_solved=True)))

    def _finish(self, workspace: Workspace, result: Result, is_staged: bool) -> None:
        if not workspace.ledger.under(workspace.home / PROBLEM):
            workspace.store(self.problem)
        if hasattr(result.frames, "masses") and len(result.time):
            from meanfield.results.paraview import write_paraview

            write_paraview(workspace.file("density.vtkhdf"), cast("MeshFrames", result.frames), result.time)
        if not is_staged:
            workspace.stage(result)
        workspace.publish(result, [self.root / name for name in (JOB, *self.record.kept_frames)])

    def _on_first(self, work: Callable[[Workspace], object]) -> None:
        self.context.ranks.first(lambda: self.workspace and work(self.workspace))
