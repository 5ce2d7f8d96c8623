"""How progress and checkpoints reach a solver."""

import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Protocol

from meanfield.arrays import Array
from meanfield.compute.launch import launched_rank
from meanfield.compute.ranks import Ranks
from meanfield.compute.shards import Shards
from meanfield.errors import Stopped


class Display:
    """Receives progress. This one shows only messages, on rank 0."""

    def say(self, text: str) -> None:
        """Something that the user should know."""
        if launched_rank() == 0:
            print(text, file=sys.stderr, flush=True)

    def expect(self, task: float, later: float) -> None:
        """The next task should take `task` nominal seconds, and the rest of the method after it `later`."""

    @contextmanager
    def followed_by(self, seconds: float) -> Iterator[None]:
        """Work of this many nominal `seconds` comes after all that is expected within this block."""
        yield

    def progress(self, task: str, fraction: float) -> None:
        """`fraction` of `task` is done."""


class Stepper(Protocol):
    """`state` is a dataclass of plain data, the same on every rank. With the `rows`, it is all that a resume needs."""

    state: Any

    @property
    def time(self) -> float: ...

    def advance(self, until: float) -> None:
        """Try one step that does not pass `until`."""

    def rows(self) -> tuple[Array, dict[str, Array]]:
        """The keys of this rank's cells or neurons, and arrays with one row for each."""

    def restore(self, state: Any, shards: Shards) -> None: ...


class Checkpoints:
    """Receives a solve's state. This one stores nothing.

    A checkpoint is the state that is being kept when it is offered, and the stepper that offers it. State is plain:
    dataclasses of numbers, strings, enums, paths, arrays, None, lists and other such dataclasses, fully annotated.
    """

    @contextmanager
    def keeping[T](self, place: str, kind: type[T], fresh: Callable[[], T]) -> Iterator[T]:
        """The state that the resumed checkpoint has at `place`, when it is first asked for, or else `fresh`."""
        yield fresh()

    def restore(self, place: str, stepper: Stepper) -> None:
        """Restore `stepper`, if the resumed checkpoint has one at `place` that has not been asked for before."""

    def offer(self, place: str, stepper: Stepper | None = None) -> None:
        """Called on every rank wherever the kept state is whole. It may save, and may raise Stopped."""


@dataclass(frozen=True)
class Context:
    """Where a solver runs. It stores frames under `frames`, unless that is None."""

    ranks: Ranks = field(default_factory=Ranks)
    display: Display = field(default_factory=Display)
    frames: Path | None = None
    earlier: Path | None = None  # the folder of a finished run of the same problem to an earlier time
    checkpoints: Checkpoints = field(default_factory=Checkpoints)
    place: str = ""  # within a checkpoint. Places are stored, so their names are part of the format.
    threads: int = 1

    def within(self, name: str) -> "Context":
        """The same context, for a part of the solve that keeps its state under `name`."""
        return replace(self, place=f"{self.place}/{name}")

    def keeping[T](self, name: str, kind: type[T], fresh: Callable[[], T] | None = None) -> AbstractContextManager[T]:
        """State that checkpoints hold while this block lasts. Change it in place."""
        return self.checkpoints.keeping(self.within(name).place, kind, fresh or kind)

    @contextmanager
    def if_stopped(self, result_so_far: Callable[[], Any]) -> Iterator[None]:
        """A stop within this block carries the Result that `result_so_far` gives, if any. Every rank calls it."""
        try:
            yield
        except Stopped as stop:
            stop.result = stop.result or result_so_far()
            raise
