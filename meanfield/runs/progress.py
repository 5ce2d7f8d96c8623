"""Progress over a whole solve, with the time left: a bar in a terminal or a notebook, and otherwise lines."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from html import escape
from typing import Any

from meanfield.compute.launch import launched_rank
from meanfield.stepping.context import Display

_QUIET = 1.0  # seconds: a solve that is quicker shows no bar
_REDRAW_EVERY = 0.2
_LINE_EVERY = (10.0, 300.0)  # seconds, at first and at most: lines thin out as a job grows long
_LINES_PER_ELAPSED = 20
_TRUSTED_AFTER = 0.5  # seconds of measured work that count as much as the guess before them
_LONGEST = 1e9  # seconds, which a timedelta can still show


@dataclass
class Pace:
    """Seconds measured against work done."""

    seconds: float = 0.0
    work: float = 0.0

    def add(self, seconds: float, work: float) -> None:
        self.seconds, self.work = self.seconds + seconds, self.work + work

    def seconds_for(self, work: float, guess: float) -> float:
        """`guess` is the seconds for one unit of work, which measurements soon outweigh."""
        trust = self.seconds**2 / (self.seconds**2 + _TRUSTED_AFTER**2)
        return work * (trust * self.seconds / self.work + (1 - trust) * guess if self.work else guess)


class Countdown(Display):
    """Turns the solver's expectations, in nominal seconds, into one share done and one time left."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self.clock = clock
        self.done, self.left = 0.0, 0.0
        self.started = self.shown_at = self._updated_at = clock()
        self._machine, self._task = Pace(), Pace()  # per nominal second, and per whole task
        self._expected = self._later = self._reserved = 0.0
        self._last: tuple[str, float] | None = None

    def expect(self, task: float, later: float) -> None:
        self._expected, self._later, self._last = task, later, None

    @contextmanager
    def followed_by(self, seconds: float) -> Iterator[None]:
        self._reserved += seconds
        try:
            yield
        finally:
            self._reserved -= seconds

    def progress(self, task: str, fraction: float) -> None:
        now = self.clock()
        passed, self._updated_at = now - self._updated_at, now
        if self._last and self._last[0] == task and self._last[1] <= fraction:
            self._task.add(passed, fraction - self._last[1])
            if self._expected:
                self._machine.add(passed, (fraction - self._last[1]) * self._expected)
        else:  # the time before a task's first step went on setting up or compiling, which says nothing of the pace
            self._task = Pace()
            if self._last:  # a task that was not announced
                self._expected = 0.0
        self._last = task, fraction
        guess = self._machine.seconds_for(self._expected, 1.0) or _TRUSTED_AFTER
        after = self._machine.seconds_for(self._later + self._reserved, 1.0)
        self.left = min(self._task.seconds_for(max(1 - fraction, 0.0), guess) + after, _LONGEST)
        self.done = (now - self.started) / (now - self.started + max(self.left, _REDRAW_EVERY))
        if self.is_due(now):
            self.shown_at = now
            self.show(task, f"about {timedelta(seconds=round(self.left) or 1)} left")

    def is_due(self, now: float) -> bool:
        return now - self.started >= _QUIET and now - self.shown_at >= _REDRAW_EVERY

    def show(self, task: str, left: str) -> None:
        """Draw `self.done`."""

    def close(self) -> None:
        """Remove what was drawn."""


class Lines(Countdown):
    def is_due(self, now: float) -> bool:
        shortest, longest = _LINE_EVERY
        return now - self.shown_at >= min(max(shortest, (now - self.started) / _LINES_PER_ELAPSED), longest)

    def show(self, task: str, left: str) -> None:
        self.say(f"{self.done:.0%}, {left} ({task})")


class TerminalBar(Countdown):
    bar: Any = None

    def show(self, task: str, left: str) -> None:
        if self.bar is None:
            from rich.console import Console
            from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

            columns = BarColumn(), TaskProgressColumn(), TextColumn("{task.description}", markup=False)
            console = Console(stderr=True)
            self.bar = Progress(*columns, console=console, transient=True, auto_refresh=False, redirect_stdout=False)
            self.row = self.bar.add_task("", total=1)
            self.bar.start()
        self.bar.update(self.row, description=f"{left}  {task}", completed=self.done, refresh=True)

    def close(self) -> None:
        if self.bar is not None:
            self.bar.stop()


class NotebookBar(Countdown):
    """Plain HTML, which needs no widgets."""

    handle: Any = None

    def show(self, task: str, left: str) -> None:
        from IPython.display import display

        bar = {"text/html": f'<progress value="{self.done:.3f}"></progress> {self.done:.0%}, {left} ({escape(task)})'}
        if self.handle is None:
            self.handle = display(bar, raw=True, display_id=True)
        else:
            self.handle.update(bar, raw=True)

    def close(self) -> None:
        if self.handle is not None:
            self.handle.update({"text/html": ""}, raw=True)


@contextmanager
def showing_progress(in_logs: bool = True) -> Iterator[Display]:
    """The display that suits this process. Where nobody watches, progress is written only if it belongs `in_logs`."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    display: Countdown
    if launched_rank() > 0:
        display = Countdown()
    elif hasattr(shell, "kernel"):
        display = NotebookBar()
    elif sys.stderr.isatty():
        display = TerminalBar()
    else:
        display = Lines() if in_logs else Countdown()
    try:
        yield display
    finally:
        display.close()
