"""Checkpoints on disk. Nothing in them depends on the number of ranks.

000007/state-K.npz      the state kept at one place
000007/stepper-K.npz    a stepper's state, with its rows in stepper-K/
000007/manifest.json    each place's file and each file's checksum. It is written last.
"""

import json
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from operator import methodcaller
from pathlib import Path
from typing import Any

from meanfield.compute.codec import decode, encode
from meanfield.compute.interrupt import Interrupt
from meanfield.compute.ledger import Ledger, checksum
from meanfield.compute.ranks import Ranks
from meanfield.compute.shards import Shards, copy_durably, copy_shards, write_durably
from meanfield.errors import Stopped
from meanfield.results.folder import FORMAT, write_json
from meanfield.stepping.context import Checkpoints, Display, Stepper

_KEPT = 2  # the newest, and one to go back to if that is damaged
_MANIFEST = "manifest.json"

type StepperParts = tuple[Any, Callable[[Path], object]]
"""A stepper's state, and a function that writes its rows into a folder."""


@dataclass
class Manifest:
    seconds: float = 0.0
    states: dict[str, str] = field(default_factory=dict)  # by place, the name of a file
    steppers: dict[str, str] = field(default_factory=dict)
    files: dict[str, int] = field(default_factory=dict)
    format: int = FORMAT


class DiskCheckpoints(Checkpoints):
    """All methods are collective. `root` is the run folder, whose ledger rank 0 is recording."""

    def __init__(
        self, folder: Path, root: Path, ranks: Ranks, display: Display, interrupt: Interrupt, every: float
    ) -> None:
        self.folder, self.root, self.ranks, self.display = folder, root, ranks, display
        self.interrupt, self.every = interrupt, every
        self.seconds_before = 0.0
        self._started = self._saved_at = time.monotonic()
        self._kept: dict[str, Any] = {}
        # What the resumed checkpoint holds and nobody has asked for yet. Later checkpoints carry it along.
        self._states: dict[str, Path] = {}
        self._steppers: dict[str, Path] = {}

    @property
    def seconds(self) -> float:
        """Spent on the job so far, with the runs that it resumes."""
        return self.seconds_before + time.monotonic() - self._started

    def resume(self) -> None:
        """Take up the newest checkpoint that is intact, if there is one."""
        for path in self.ranks.first(self._numbered):
            if manifest := self._verified(path):
                self.display.say(f"Resuming from {path}.")
                self.seconds_before = manifest.seconds
                self._take_up(path, manifest.states, manifest.steppers)
                return
            self.display.say(f"The checkpoint {path} is damaged or incomplete. Going back to what was saved before it.")
            self._remove(path)

    def clear(self) -> None:
        self._states, self._steppers = {}, {}
        self._remove(self.folder)

    @contextmanager
    def keeping[T](self, place: str, kind: type[T], fresh: Callable[[], T]) -> Iterator[T]:
        stored = self._states.pop(place, None)
        state = self._kept[place] = fresh() if stored is None else self._read(stored, kind)
        try:
            yield state
        finally:
            self._kept.pop(place, None)

    def restore(self, place: str, stepper: Stepper) -> None:
        if stored := self._steppers.pop(place, None):
            stepper.restore(self._read(stored, type(stepper.state)), Shards(stored.with_suffix("")))

    def offer(self, place: str, stepper: Stepper | None = None) -> None:
        stop, due = self.ranks.max([self.interrupt.code(), time.monotonic() - self._saved_at >= self.every])
        if stop or due:
            steppers = {place: (stepper.state, lambda at: self.ranks.write(at, *stepper.rows()))} if stepper else {}
            self.save(self._kept, steppers)
            self._saved_at = time.monotonic()
        if stop:
            raise Stopped(f"Saved a checkpoint and stopped {Interrupt.describe(int(stop))}.")

    def save(self, states: dict[str, Any], steppers: Mapping[str, StepperParts]) -> None:
        older = self.ranks.first(self._numbered)
        target = self.folder / f"{int(older[0].name) + 1 if older else 1:06}"
        manifest = Manifest(self.seconds)
        manifest.states = {place: f"state-{k}.npz" for k, place in enumerate(self._states | states)}
        manifest.steppers = {place: f"stepper-{k}.npz" for k, place in enumerate({**self._steppers, **steppers})}
        try:
            for place, (_, write_rows) in steppers.items():
                write_rows((target / manifest.steppers[place]).with_suffix(""))
            stepper_states = {place: state for place, (state, _) in steppers.items()}
            self.ranks.first(lambda: self._write(target, manifest.states, states, self._states))
            self.ranks.first(lambda: self._write(target, manifest.steppers, stepper_states, self._steppers))
            self.ranks.first(lambda: self._seal(target, manifest))
        except OSError:
            self._remove(target)
            raise
        self._take_up(
            target,
            {place: name for place, name in manifest.states.items() if place not in states},
            {place: name for place, name in manifest.steppers.items() if place not in steppers},
        )
        for path in older[_KEPT - 1 :]:
            self._remove(path)

    def _write(self, target: Path, names: dict[str, str], states: dict[str, Any], carried: dict[str, Path]) -> None:
        for place, name in names.items():
            if place in states:
                write_durably(target / name, methodcaller("write", encode(states[place], self.root)))
            else:
                copy_durably(carried[place], target / name)
                copy_shards(carried[place].with_suffix(""), (target / name).with_suffix(""))

    def _seal(self, target: Path, manifest: Manifest) -> None:
        written = self._ledger().checksums(target)
        manifest.files = {path.relative_to(target).as_posix(): value for path, value in written.items()}
        write_json(target / _MANIFEST, asdict(manifest))

    def _take_up(self, checkpoint: Path, states: dict[str, str], steppers: dict[str, str]) -> None:
        self._states = {place: checkpoint / name for place, name in states.items()}
        self._steppers = {place: checkpoint / name for place, name in steppers.items()}

    def _read(self, path: Path, kind: Any) -> Any:
        return decode(self.ranks.first(path.read_bytes), kind, self.root)

    def _ledger(self) -> Ledger:
        ledger = Ledger.covering(self.folder)
        assert ledger is not None
        return ledger

    def _remove(self, folder: Path) -> None:
        self.ranks.first(lambda: self._ledger().remove(self._ledger().under(folder)))

    def _numbered(self) -> list[Path]:
        """Newest first."""
        names = {path.relative_to(self.folder).parts[0] for path in self._ledger().under(self.folder)}
        return [self.folder / name for name in sorted(filter(str.isdecimal, names), key=int, reverse=True)]

    def _verified(self, checkpoint: Path) -> Manifest | None:
        def read() -> Manifest | None:
            path = checkpoint / _MANIFEST
            is_whole = path.is_file() and self._ledger().checksums(path) == {path: checksum(path)}
            return Manifest(**json.loads(path.read_bytes())) if is_whole else None

        manifest = self.ranks.first(read)
        if manifest and not self.ranks.damaged({checkpoint / name: value for name, value in manifest.files.items()}):
            return manifest
        return None
