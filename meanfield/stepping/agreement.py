"""Tighten until two runs agree."""

from collections.abc import Callable


def until_agreed[R](runs: list[R], run: Callable[[int], R], agree: Callable[[R, R], bool], most: int) -> bool:
    """Append `run(0)`, `run(1)`, ... to `runs`, each tighter than the last, until `agree(coarser, finer)`.

    Returns whether that happened within `most` runs. `runs` may come from a checkpoint, and is then carried on.
    """
    while len(runs) < 2 or not agree(runs[-2], runs[-1]):
        if len(runs) >= most:
            return False
        runs.append(run(len(runs)))
    return True
