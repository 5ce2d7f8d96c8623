"""Requests to stop: signals, and the wall clock."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

CHECKPOINT_EVERY = 120.0  # seconds: the most work that a crash loses by default


class Interrupt:
    """Notes that the run should save and stop. It is asked between steps, where the state is whole."""

    def __init__(self, wall_time: float | None = None) -> None:
        self.started, self.wall_time = time.monotonic(), wall_time
        self.signal = 0

    def code(self) -> int:
        """0 to go on, 1 at the wall time, and otherwise the number of the signal."""
        return self.signal or int(self.wall_time is not None and time.monotonic() - self.started >= self.wall_time)

    @staticmethod
    def describe(code: int) -> str:
        return "at the wall time" if code == 1 else f"on {signal.Signals(code).name}"

    @contextmanager
    def listening(self) -> Iterator["Interrupt"]:
        """Catch SIGTERM, SIGUSR1 and Ctrl-C. A second Ctrl-C ends the run without saving."""
        in_main_thread = threading.current_thread() is threading.main_thread()
        caught = (signal.SIGTERM, signal.SIGUSR1, signal.SIGINT) if in_main_thread else ()
        before = {number: signal.signal(number, self._note) for number in caught}
        try:
            yield self
        finally:
            for number, handler in before.items():
                signal.signal(number, handler or signal.SIG_DFL)

    def _note(self, number: int, _: FrameType | None) -> None:
        if number == self.signal == signal.SIGINT:
            raise KeyboardInterrupt
        self.signal = number
