"""Progress on stderr: a bar in a terminal, and otherwise a plain line now and then."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import TYPE_CHECKING

from meanfield.stepping.context import Display

if TYPE_CHECKING:
    from rich.progress import Progress

_LINE_EVERY = 10.0  # seconds, at first; lines thin out as a job grows long


class Lines(Display):
    def __init__(self) -> None:
        self.task, self.begun, self.begun_at = "", 0.0, 0.0
        self.started = self.shown_at = time.monotonic()

    def progress(self, task: str, fraction: float) -> None:
        now = time.monotonic()
        if task != self.task:
            self.task, self.begun, self.begun_at = task, fraction, now
        if now - self.shown_at >= self.pause(now):
            self.shown_at = now
            left = (now - self.begun_at) * (1 - fraction) / (fraction - self.begun) if fraction > self.begun else None
            self.show(task, fraction, "" if left is None else f"{timedelta(seconds=round(min(left, 1e9)))} left")

    def pause(self, now: float) -> float:
        return min(max(_LINE_EVERY, (now - self.started) / 20), 300.0)

    def show(self, task: str, fraction: float, left: str) -> None:
        self.say(f"{task}: {fraction:.0%} {left}".rstrip())


class Bar(Lines):
    def __init__(self, bar: "Progress") -> None:
        super().__init__()
        self.bar, self.row = bar, bar.add_task("starting", total=1, left="")

    def pause(self, now: float) -> float:
        return 0.1

    def show(self, task: str, fraction: float, left: str) -> None:
        self.bar.update(self.row, description=task, completed=fraction, left=left, refresh=True)


@contextmanager
def showing_progress() -> Iterator[Display]:
    if not sys.stderr.isatty():
        yield Lines()
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn

    columns = "{task.description}", BarColumn(), TaskProgressColumn(), "{task.fields[left]}"
    with Progress(*columns, console=Console(stderr=True), transient=True, auto_refresh=False) as bar:
        yield Bar(bar)
