"""Independent marches side by side on threads."""

import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from meanfield.compute.threads import side_by_side
from meanfield.stepping.context import Checkpoints, Context, Display, Stepper


class _Abandoned(Exception):
    """Another thread has stopped or failed."""


class _Unsaved(Checkpoints):
    """Stores nothing, and ends its marches once they are `abandoned`."""

    def __init__(self) -> None:
        self.abandoned = False

    def offer(self, place: str, stepper: Stepper | None = None) -> None:
        if self.abandoned:
            raise _Abandoned


def fill[T](results: list[T | None], work: Callable[[int, Context], T], context: Context) -> list[T]:
    """Put `work(index, context)` wherever `results` has None, and return them all. Keep `results` for checkpoints.

    Only the calling thread shows progress and saves its march. It takes the first open index, and the others take the
    last, so a resume finds the saved march again. The others' unfinished marches are done anew.
    """
    waiting = deque(index for index, result in enumerate(results) if result is None)
    caller, unsaved = threading.current_thread(), _Unsaved()
    quiet = replace(context, display=Display(), checkpoints=unsaved)

    def take_one(_: int) -> None:
        index, own = (waiting.popleft(), context) if threading.current_thread() is caller else (waiting.pop(), quiet)
        try:
            with suppress(_Abandoned):
                results[index] = work(index, own)
        except BaseException:
            unsaved.abandoned = True
            raise

    # Ranks must make their collective calls in the same order.
    side_by_side(take_one, range(len(waiting)), context.threads if context.ranks.size == 1 else 1)
    return [result for result in results if result is not None]
