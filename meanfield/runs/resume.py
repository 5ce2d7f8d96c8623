"""Whether a run folder holds the same job as the one that wants to resume it."""

import json
from pathlib import Path
from typing import Any

from meanfield.errors import InputError
from meanfield.model.problem import Problem
from meanfield.runs.claim import mark_unfinished, refuse_to_replace, start_afresh, store
from meanfield.results.folder import load, read_summary, write_json
from meanfield.results.result import Result


def prepare(folder: Path, problem: Problem, method: str, holds_run: bool, overwrite: bool, resume: bool) -> bool:
    """Make the locked `folder` ready for this job. Returns whether it holds a result that the job builds on."""
    from meanfield.readers.problem_store import fingerprint

    job = json.loads(json.dumps(fingerprint(problem) | {"method": method}))
    begun = holds_run and (read_summary(folder)["status"] != "stopped" or (folder / "job.json").exists())
    if begun and resume:
        return _resume(folder, problem, job)
    if holds_run and not (overwrite or resume):
        stopped = read_summary(folder)["status"] == "stopped"
        unfinished = f"{folder} holds an unfinished run. Add --resume to continue it, or --overwrite to replace it."
        raise InputError(unfinished) if stopped else refuse_to_replace(folder)
    start_afresh(folder, problem, method)
    write_json(folder / "job.json", job)
    return False


def is_complete(result: Result, problem: Problem) -> bool:
    """Whether a result in the job's folder is the job's own, and not that of fewer saved times."""
    return bool(result.details["saved_times"] == len(problem.times))


def _resume(folder: Path, problem: Problem, job: dict[str, Any]) -> bool:
    try:
        before = json.loads((folder / "job.json").read_bytes())
        times = before["solve.times"]
    except (OSError, ValueError, KeyError, TypeError):
        raise InputError(f"{folder} has no readable job.json, so it cannot be resumed. Use --overwrite.") from None
    has_result = (folder / "result.nc").exists()
    changed = [key for key in sorted(before.keys() | job.keys()) if before.get(key) != job.get(key)]
    if changed == ["solve.times"] and job["solve.times"][: len(times)] == times:
        if not (has_result and load(folder).details["saved_times"] == len(times)):
            raise InputError(
                f"{folder} has not reached its times {times}. Finish it with --resume, then add later ones."
            )
        mark_unfinished(folder, job["method"])
        store(folder, problem)
        write_json(folder / "job.json", job)
    elif changed:
        differences = "".join(f"\n  {key}: was {before.get(key)}, is now {job.get(key)}" for key in changed)
        raise InputError(
            f"{folder} holds a run of another problem:{differences}\n"
            "Undo the change to resume it, or use --overwrite or another folder."
        )
    return has_result
