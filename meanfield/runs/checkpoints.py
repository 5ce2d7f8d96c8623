"""A journal on disk. Nothing in it depends on the number of ranks.

tasks/NAME.npz   the record of a finished task
000007/          a task under way: shards, shared.npz, and manifest.json, which is written last
"""

import hashlib
import json
import shutil
import time
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from meanfield.errors import Stopped
from meanfield.compute.interrupt import Interrupt
from meanfield.results.folder import FORMAT, write_json
from meanfield.compute.shards import Shards, write_durably
from meanfield.compute.ranks import Ranks
from meanfield.stepping.context import Display, Journal, Record, Snapshot

_KEPT = 2


class DiskJournal(Journal):
    def __init__(self, folder: Path, ranks: Ranks, display: Display, interrupt: Interrupt, every: float) -> None:
        self.folder, self.ranks, self.display, self.interrupt, self.every = folder, ranks, display, interrupt, every
        self._unsaved: dict[str, Record] = {}
        self._latest = self._newest_intact()
        self._seconds_before = self._latest[1]["seconds"] if self._latest else 0.0
        self._started = self._saved_at = time.monotonic()
        self._resuming = ranks.first(folder.exists)

    @property
    def seconds(self) -> float:
        """Spent on the job so far, with the runs that it resumes."""
        return self._seconds_before + time.monotonic() - self._started

    def knows(self, task: str) -> bool:
        return (self._latest is not None and self._latest[1]["task"] == task) or self.recall(task) is not None

    def recall(self, task: str) -> Record | None:
        return self.ranks.first(lambda: _read_record(self._record_path(task))) if self._resuming else None

    def remember(self, task: str, record: Record) -> None:
        self._unsaved[task] = record

    def restore(self, task: str) -> tuple[Record, Shards] | None:
        if self._latest is None or self._latest[1]["task"] != task:
            return None
        shared = self.ranks.first(lambda: _read_record(self._latest[0] / "shared.npz") if self._latest else None)
        return (shared, Shards(self._latest[0])) if shared else None

    def offer(self, task: str, snapshot: Callable[[], Snapshot]) -> None:
        stop, due = self.ranks.max([self.interrupt.code(), time.monotonic() - self._saved_at >= self.every])
        if stop or due:
            self._save(task, snapshot())
            self._saved_at = time.monotonic()
        if stop:
            raise Stopped(f"Saved a checkpoint and stopped {Interrupt.describe(int(stop))}.")

    def _save(self, task: str, state: Snapshot) -> None:
        ranks = self.ranks
        older = ranks.first(self._numbered)
        target = self.folder / f"{int(older[0].name) + 1 if older else 1:06}"
        try:
            ranks.first(self._save_records)
            files = ranks.write(target, state.keys, state.rows)
            ranks.first(lambda: _write_record(target / "shared.npz", state.shared))
            files += [target / "shared.npz"] if ranks.rank == 0 else []
            sums = ranks.gather(ranks.each(lambda: {path.name: _checksum(path) for path in files}))
            manifest = {"format": FORMAT, "task": task, "seconds": self.seconds}
            manifest["files"] = {name: value for part in sums for name, value in part.items()}
            ranks.first(lambda: write_json(target / "manifest.json", manifest))
        except OSError:
            ranks.first(lambda: shutil.rmtree(target, ignore_errors=True))
            raise
        ranks.first(lambda: [shutil.rmtree(path) for path in older[_KEPT - 1 :]])
        self._unsaved.clear()

    def _save_records(self) -> None:
        (self.folder / "tasks").mkdir(parents=True, exist_ok=True)
        for task, record in self._unsaved.items():
            _write_record(self._record_path(task), record)

    def _record_path(self, task: str) -> Path:
        return self.folder / "tasks" / f"{hashlib.sha256(task.encode()).hexdigest()[:24]}.npz"

    def _numbered(self) -> list[Path]:
        """Newest first."""
        return sorted(self.folder.glob("[0-9]" * 6), reverse=True)

    def _newest_intact(self) -> tuple[Path, dict[str, Any]] | None:
        for path in self.ranks.first(self._numbered):
            if manifest := self._verified(path):
                self.display.say(f"Resuming from {path}: {manifest['task']}.")
                return path, manifest
            self.display.say(f"The checkpoint {path} is damaged or incomplete. Going back to what was saved before it.")
            self.ranks.first(lambda: shutil.rmtree(path))  # noqa: B023
        return None

    def _verified(self, path: Path) -> dict[str, Any] | None:
        try:
            manifest = json.loads((path / "manifest.json").read_bytes())
            files = sorted(manifest["files"].items())[self.ranks.rank :: self.ranks.size]
            intact = {"task", "seconds"} <= manifest.keys() and all(
                _checksum(path / name) == crc for name, crc in files
            )
        except (FileNotFoundError, ValueError, KeyError, TypeError, AttributeError):
            intact = False
        return manifest if all(self.ranks.gather(intact)) else None


def _write_record(path: Path, record: Record) -> None:
    write_durably(path, lambda file: np.savez(file, allow_pickle=False, **record))


def _read_record(path: Path) -> Record | None:
    """None where the record is missing or damaged: its task is then simply done again."""
    try:
        with path.open("rb") as file, np.load(file) as arrays:
            return dict(arrays)
    except (OSError, ValueError, EOFError, zipfile.BadZipFile, NotImplementedError):
        return None


def _checksum(path: Path) -> int:
    crc = 0
    with path.open("rb") as file:
        while block := file.read(1 << 22):
            crc = zlib.crc32(block, crc)
    return crc
