"""How progress and checkpoints reach a solver."""

import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from meanfield.arrays import Array
from meanfield.launch import launched_rank
from meanfield.results.result import Result
from meanfield.results.shards import Shards
from meanfield.solvers.team import Team

type Record = dict[str, Array]
"""Small arrays that are the same on every rank."""


@dataclass(frozen=True)
class Snapshot:
    """A stepper between two steps: what all ranks share, and this rank's rows with their keys."""

    shared: Record
    keys: Array
    rows: dict[str, Array]


class Display:
    """Receives progress. This one shows only messages, on rank 0."""

    def say(self, text: str) -> None:
        """Something that the user should know."""
        if launched_rank() == 0:
            print(text, file=sys.stderr, flush=True)

    def progress(self, task: str, fraction: float) -> None:
        """`fraction` of `task` is done."""


class Journal:
    """Receives checkpoints. This one keeps nothing.

    A solve is a deterministic sequence of named tasks. To resume it, run it again: finished tasks are recalled,
    and the one that was under way is restored.
    """

    def knows(self, task: str) -> bool:
        """Whether `task` has finished or was under way."""
        return False

    def recall(self, task: str) -> Record | None:
        return None

    def remember(self, task: str, record: Record) -> None:
        """`task` has finished with `record`."""

    def restore(self, task: str) -> tuple[Record, Shards] | None:
        return None

    def offer(self, task: str, snapshot: Callable[[], Snapshot]) -> None:
        """Called on every rank after every step. It may save the snapshot, and may raise Stopped."""


@dataclass(frozen=True)
class Context:
    """Where a solver runs. It stores frames under `frames`, unless that is None."""

    team: Team = field(default_factory=Team)
    display: Display = field(default_factory=Display)
    journal: Journal = field(default_factory=Journal)
    frames: Path | None = None
    earlier: Result | None = None  # a finished run of the same problem to an earlier time
