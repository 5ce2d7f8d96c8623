"""What `solve`, `run` and `demo` do once their options are parsed."""

import tempfile
from collections.abc import Callable
from pathlib import Path

from meanfield.analysis.cross_check import expected_seconds, with_cross_check
from meanfield.compute.ranks import Ranks
from meanfield.compute.shards import copy_durably
from meanfield.compute.threads import thread_count, using_threads
from meanfield.errors import InputError
from meanfield.model.problem import Problem
from meanfield.results.folder import load, read_summary
from meanfield.results.result import Result
from meanfield.runs.claim import adding_to
from meanfield.runs.in_folder import Output, Sequel
from meanfield.runs.job import run_job
from meanfield.runs.progress import showing_progress

CHECK_FAILED, NO_ANSWER = 1, 3


def execute(
    read: Callable[[], Problem], method: str | None, output: Output, threads: int | None, with_report: bool
) -> int:
    """Solve, and with a report also cross-check. Prints the outcome, and returns the exit code."""
    ranks = Ranks.world()
    problem, threads = ranks.each(read), thread_count(threads, ranks.size)
    with showing_progress() as display:
        for note in problem.process.notes:
            display.say(f"note: {note}")
        sequel = Sequel(with_cross_check, expected_seconds(problem) / threads) if with_report else None
        result = run_job(problem, method, ranks, display, output, sequel, threads)
    print(result)
    for failure in result.cross_check.failures if result.cross_check else []:
        print(f"{'':<15} {failure}")
    print(f"{'folder':<15} {output.folder}", flush=True)
    if with_report:
        with using_threads(threads):
            print(f"{'report':<15} {ranks.first(lambda: draw_report(output.folder, result))}")
    if result.status != "ok":
        return NO_ANSWER
    return CHECK_FAILED if result.cross_check and not result.cross_check.passed else 0


def draw_report(folder: Path, result: Result | None = None) -> Path:
    """Of the run in `folder`, whose `result` may be at hand."""
    from meanfield.plots.report import write_report

    if "verdict" in read_summary(folder):
        raise InputError(f"{folder} is a validation, whose report needs your snapshots. Validate again.")
    with adding_to(folder) as place, tempfile.TemporaryDirectory() as scratch:
        copy_durably(write_report(result or load(folder), scratch), path := place("report.html"))
    return path
