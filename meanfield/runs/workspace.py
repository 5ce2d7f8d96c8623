"""A job's own part of a run folder, and how its files take the place of the result before it.

A job works in jobs/NAME, frames/NAME and checkpoints/NAME. The earlier result stays whole until `finish`.
"""

import os
import secrets
import tempfile
from collections.abc import Callable, Iterable
from itertools import chain, count
from operator import methodcaller
from pathlib import Path
from typing import Any

from meanfield.compute.ledger import Ledger, checksum
from meanfield.compute.shards import copy_durably, write_durably
from meanfield.errors import InputError
from meanfield.model.problem import Problem
from meanfield.results.folder import FILM, RESULT, SUMMARY, summarise, write_json, write_result, write_summary
from meanfield.results.result import Result
from meanfield.stepping.context import Display

JOB, PROBLEM, INPUTS = "job.json", "problem.toml", "inputs"
JOBS, FRAMES, CHECKPOINTS = "jobs", "frames", "checkpoints"
_FIXED_NAMES = (SUMMARY, RESULT, FILM, JOB)  # readers look for these, so no other name will do

type FreeName = Callable[[str], Path]


class Workspace:
    """Only the process that holds the folder has one."""

    def __init__(self, ledger: Ledger, name: str | None = None, method: str | None = None) -> None:
        self.ledger, self.root, self.method = ledger, ledger.root, method
        self.name = name or secrets.token_hex(4)
        self.home, self.frames, self.checkpoints = (
            self.root / room / self.name for room in (JOBS, FRAMES, CHECKPOINTS)
        )
        self._may_abandon = name is None
        self.is_announced = name is not None
        self._before: dict[str, bytes | None] = {}  # what `abandon` puts back
        self._published: dict[str, Path] = {}
        self._staged: list[str] = []

    def store(self, problem: Problem) -> None:
        """Keep the job's own copy of its problem."""
        from meanfield.readers.problem_store import store_problem

        with tempfile.TemporaryDirectory() as scratch:
            for name in store_problem(problem, scratch):
                if self.ledger.may_write(self.home / name):
                    copy_durably(Path(scratch, name), self.home / name)

    def announce(self, record: dict[str, Any]) -> None:
        """Write job.json, having marked the folder as unfinished."""
        self._mark_unfinished()
        write_json(self._take(JOB), record)
        self.is_announced = True

    def file(self, name: str) -> Path:
        """Where to write a file that `finish` moves to the top of the run folder."""
        self.ledger.note({self.home / name: None})
        self.home.mkdir(parents=True, exist_ok=True)
        self._staged.append(name)
        return self.home / name

    def published(self, name: str) -> Path:
        """Where `finish` put that file. It has another name if the user has a file of this one."""
        return self._published[name]

    def stage(self, result: Result) -> None:
        write_result(result, self.root, self.home)

    def finish(self, result: Result | None, **summary: Any) -> None:
        """Replace the earlier result by this one. `summary` holds further keys of summary.json."""
        if result:
            self.stage(result)
        self.publish(result, (), summary)

    def publish(self, result: Result | None, kept: Iterable[Path], extra: dict[str, Any] | None = None) -> None:
        """Put what is staged in place. Of the earlier jobs' files, only those under `kept` stay."""
        summary = {"method": self.method} | (summarise(result, self.root) if result else {}) | (extra or {})
        names = [name for name in dict.fromkeys([RESULT, FILM, *self._staged]) if (self.home / name).exists()]
        self.ledger.note({self.home / name: checksum(self.home / name) for name in names})
        self._mark_unfinished()
        self._may_abandon = False
        for name in names:  # the first of these moves is what replaces the result
            self._published[name] = self._take(name) if name in _FIXED_NAMES else free_name(self.ledger, name)
            self.ledger.move(self.home / name, self._published[name])
        self.show_problem()
        current = [self.home, *self._published.values(), *(self.root / name for name in (SUMMARY, PROBLEM, INPUTS))]
        self._remove_all_but([*current, *kept, *([result.frames.folder] if result and result.frames else [])])
        write_summary(self._take(SUMMARY).parent, summary)

    def abandon(self) -> None:
        """Leave the folder as it was before this job, unless the job is a resumed one or has put its result there."""
        if not self._may_abandon:
            return
        for name, content in reversed(self._before.items()):
            if content is None:
                self.ledger.remove([self.root / name])
            else:
                write_durably(self.root / name, methodcaller("write", content))
        is_first = self._before.get(SUMMARY, b"") is None
        rooms = [self.root] if is_first else [self.home, self.frames, self.checkpoints]
        self.ledger.remove(chain(*map(self.ledger.under, rooms)))

    def show_problem(self) -> None:
        """Copy the job's problem to the top of the folder, unless the user has made the files there their own."""
        ledger, root = self.ledger, self.root
        old, new = ([*ledger.under(at / INPUTS), *ledger.under(at / PROBLEM)] for at in (root, self.home))
        copies = {root / path.relative_to(self.home): path for path in new}
        inputs = root / INPUTS
        is_blocked = inputs.is_symlink() or inputs.is_file()
        if is_blocked or not all(map(ledger.may_write, {*old, *copies})):
            ledger.disown(old)  # an edited problem still needs the inputs that it names
            if copies:
                Display().say(
                    f"note: {PROBLEM} and {INPUTS}/ in {root} hold your own changes, so they stay as they are. "
                    f"The problem of this run is {self.home / PROBLEM}."
                )
            return
        for copy, original in copies.items():
            copy_durably(original, copy)
        ledger.remove(set(old) - set(copies))

    def _mark_unfinished(self) -> None:
        nothing_yet = {"status": "stopped", "error_estimate": None, "dofs": 0, "stages": 0, "seconds": 0.0}
        write_summary(self._take(SUMMARY).parent, {"method": self.method} | nothing_yet)

    def _take(self, name: str) -> Path:
        """The path of a fixed name. If the file there has changed since a run wrote it, it is set aside."""
        path = self.root / name
        if name in (SUMMARY, JOB) and name not in self._before:
            self._before[name] = path.read_bytes() if path.exists() else None
        if not self.ledger.may_write(path):
            names = (path.with_stem(f"{path.stem}-changed-{number}") for number in count(1))
            aside = path.rename(next(name for name in names if not os.path.lexists(name)))
            Display().say(f"note: {path} has changed since the run wrote it. It is now {aside.name}.")
        return path

    def _remove_all_but(self, kept: list[Path]) -> None:
        ledger, kept_paths = self.ledger, set(kept)
        old = [path for path in ledger.entries if kept_paths.isdisjoint((path, *path.parents))]
        # Nobody edits a frame or a checkpoint, so one that differs is merely damaged.
        rooms = {self.root / FRAMES, self.root / CHECKPOINTS}
        ledger.remove([path for path in old if not rooms.isdisjoint(path.parents) or ledger.may_write(path)])
        ledger.disown(old)


def check_room(ledger: Ledger) -> None:
    """Refuse a folder where the user has taken a name that a run cannot do without."""
    paths = [ledger.root / name for name in _FIXED_NAMES]
    taken = [path for path in paths if os.path.lexists(path) and not (ledger.wrote(path) and path.is_file())]
    rooms = [ledger.root / name for name in (JOBS, FRAMES, CHECKPOINTS)]
    for path in taken + [room for room in rooms if os.path.lexists(room) and not room.is_dir()]:
        raise InputError(f"No run wrote {path}, and a run needs that name. Move it, or give --out another folder.")


def free_name(ledger: Ledger, name: str) -> Path:
    """`name` in the run folder or, if the user has a file of that name, the like with a number."""
    path = ledger.root / name
    return next(filter(ledger.may_write, chain([path], (path.with_stem(f"{path.stem}-{k}") for k in count(2)))))
