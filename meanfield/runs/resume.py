"""What a job makes of its run folder: a new start, the way on from a checkpoint, or a result that is already there."""

import json
from dataclasses import asdict, replace
from pathlib import Path

from meanfield.compute.ledger import Ledger, damaged
from meanfield.errors import InputError
from meanfield.model.problem import Problem
from meanfield.readers.problem_store import changed_settings, fingerprint
from meanfield.results.folder import FILM, FORMAT, RESULT, read_result, read_summary
from meanfield.runs import migration
from meanfield.runs.claim import holds_run, refuse_to_replace
from meanfield.runs.record import JobRecord
from meanfield.runs.workspace import FRAMES, JOB, JOBS, Workspace, check_room
from meanfield.stepping.context import Display

_NEVER_THE_DEFAULT = ("particles", "kernel")


class Opening:
    """Decides on rank 0. `workspace` is set before anything is written, so that the caller can abandon it."""

    workspace: Workspace | None = None

    def __init__(self, problem: Problem, method: str | None, display: Display) -> None:
        self.problem, self.method, self.display = problem, method, display

    def open(self, ledger: Ledger, overwrite: bool, resume: bool) -> JobRecord:
        self.ledger, self.root = ledger, ledger.root
        self.settings = json.loads(json.dumps(fingerprint(self.problem)))
        is_unfinished = holds_run(ledger) and read_summary(self.root).get("status") == "stopped"
        if holds_run(ledger) and not (overwrite or resume):
            advice = "Add --resume to continue it, or --overwrite to replace it."
            unfinished = InputError(f"{self.root} holds an unfinished run. {advice}")
            raise unfinished if is_unfinished else refuse_to_replace(self.root)
        check_room(ledger)
        has_begun = holds_run(ledger) and (not is_unfinished or (self.root / JOB).exists())
        return self._resume(self._read_record()) if resume and has_begun else self._start()

    def _start(self, after: JobRecord | None = None, continues: bool = False) -> JobRecord:
        """A new job. If it comes `after` one of the same problem, results in use keep their frames."""
        is_first = not holds_run(self.ledger)
        workspace = self.workspace = Workspace(self.ledger, method=self.method)
        kept = [*after.kept_frames, f"{FRAMES}/{after.name}"] if after else []
        record = JobRecord(workspace.name, self.method, self.settings, continues=continues, kept_frames=kept)
        workspace.store(self.problem)
        workspace.announce(asdict(record))
        if is_first:
            workspace.show_problem()
        return record

    def _resume(self, record: JobRecord) -> JobRecord:
        changed = changed_settings(record.problem, self.settings)
        times = record.problem["solve.times"]
        adds_times = "solve.times" in changed and self.settings["solve.times"][: len(times)] == times
        if adds_times:
            del changed["solve.times"]
        path = result_file(self.root, record)
        fault = self._damage(record)
        result = read_result(path, self.ledger) if record.is_solved and not fault else None
        is_default_too = self.method is None and record.method not in _NEVER_THE_DEFAULT
        if not (is_default_too or self.method in (record.method, result.method if result else record.method)):
            changed["method"] = record.method or "the solver's choice", self.method or "the solver's choice"
        if changed:
            differences = "".join(f"\n  {key}: was {was}, is now {now}" for key, (was, now) in changed.items())
            raise InputError(
                f"{self.root} holds a run of another problem:{differences}\n"
                "Undo the change to resume it, or use --overwrite or another folder."
            )
        if fault:
            self.display.say(f"{fault} is missing or damaged: starting again from t = 0.")
            return self._start()
        if adds_times:
            if not result or path.parent != self.root:
                raise InputError(f"{self.root} has not finished its times {times}. Resume it, then add later ones.")
            return self._start(record, continues=True)
        if result and result.status == "unresolved" and self.problem.budget > record.problem["solve.budget"]:
            self.display.say(f"{self.root} is unresolved: solving it again with the larger budget.")
            return self._start(record)
        return self._go_on(record)

    def _go_on(self, record: JobRecord) -> JobRecord:
        workspace = self.workspace = Workspace(self.ledger, record.name, record.method)
        if record.format < FORMAT and migration.convert_checkpoint(workspace, record, self.problem, self.display):
            record = replace(record, continues=False)  # the checkpoint has all that it needs of the earlier result
        if record.is_solved or (record.problem, record.format) == (self.settings, FORMAT):
            return record
        workspace.store(self.problem)
        record = replace(record, problem=self.settings, format=FORMAT)
        workspace.announce(asdict(record))
        return record

    def _damage(self, record: JobRecord) -> Path | None:
        """A file that the job would build on, and that is not as it was written."""
        needed = [self.root / FRAMES / record.name]
        if record.is_solved:
            needed += [result_file(self.root, record).with_name(name) for name in (RESULT, FILM)]
            if not needed[1].exists():
                return needed[1]
        elif record.continues:
            needed += [self.root / name for name in (RESULT, FILM, record.kept_frames[-1])]
        fault = damaged(item for path in needed for item in self.ledger.checksums(path).items())
        return fault or (migration.damage(self.root, record) if record.format < FORMAT else None)

    def _read_record(self) -> JobRecord:
        try:
            stored = json.loads((self.root / JOB).read_bytes())
            record = JobRecord(**stored) if "format" in stored else migration.job_record(self.root, stored)
            if {"solve.times", "solve.budget"} <= record.problem.keys() and self.ledger.is_unchanged(self.root / JOB):
                return record
        except (OSError, ValueError, KeyError, TypeError, AttributeError):
            pass
        raise InputError(f"{self.root} has no intact {JOB}, so it cannot be resumed. Use --overwrite.")


def result_file(root: Path, record: JobRecord) -> Path:
    """Where a solved job's result lies: in the job's own folder, until it replaces the result before it."""
    staged = root / JOBS / record.name / RESULT
    return staged if staged.exists() else root / RESULT
