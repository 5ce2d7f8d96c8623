"""What `solve`, `run` and `demo` do once their options are parsed."""

from collections.abc import Callable
from pathlib import Path

from meanfield.analysis.cross_check import with_cross_check
from meanfield.cli.progress import showing_progress
from meanfield.compute.ranks import Ranks
from meanfield.errors import InputError
from meanfield.model.problem import Problem
from meanfield.results.result import Result
from meanfield.runs.job import Output, run_job

CHECK_FAILED, NO_ANSWER = 1, 3


def execute(read: Callable[[], Problem], method: str | None, output: Output, with_report: bool) -> int:
    """Solve, and with a report also cross-check. Prints the outcome, and returns the exit code."""
    ranks = Ranks.world()
    problem = ranks.each(read)
    with showing_progress() as display:
        for note in problem.process.notes:
            display.say(f"note: {note}")
        result = run_job(problem, method, ranks, display, output, with_cross_check if with_report else None)
    print(result)
    for failure in result.cross_check.failures if result.cross_check else []:
        print(f"{'':<15} {failure}")
    print(f"{'folder':<15} {output.folder}", flush=True)
    if with_report:
        print(f"{'report':<15} {ranks.first(lambda: draw_report(result, output.folder))}")
    if result.status != "ok":
        return NO_ANSWER
    return CHECK_FAILED if result.cross_check and not result.cross_check.passed else 0


def draw_report(result: Result, folder: Path) -> Path:
    from meanfield.plots.report import write_report

    try:
        return write_report(result, folder).absolute()
    except OSError as error:
        raise InputError(
            f"The report cannot be written in {folder}: {error.strerror}. The run is intact: "
            "mend that, then use `meanfield report`."
        ) from None
