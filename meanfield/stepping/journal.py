"""The time loop that every stepping method shares."""

import math
from collections import defaultdict
from collections.abc import Callable
from typing import Protocol

import numpy as np

from meanfield.arrays import Array
from meanfield.compute.shards import Shards
from meanfield.stepping.context import Context, Record, Snapshot
from meanfield.stepping.ending import Breakdown


class Stepper(Protocol):
    time: float
    stages: int

    def advance(self, until: float) -> None:
        """Try one step that does not pass `until`."""

    def snapshot(self) -> Snapshot: ...

    def restore(self, shared: Record, shards: Shards) -> None: ...


def march(
    task: str,
    start: Callable[[], Stepper],
    stops: Array,
    observe: Callable[[float], Record],
    context: Context,
    judge: Callable[[float, Record], None] | None = None,
    effort: Callable[[float], float] | None = None,
) -> Record:
    """Step through `stops`, and stack what `observe` returns at each under its names.

    `start` is called only if the task has not finished before. `judge` sees each observation and may raise
    Breakdown. `effort` maps a time to the share of the work that is done by then. The record also holds `reached`,
    `stages` and `ended`, which is "done" or the Breakdown's reason.
    """
    if (record := context.journal.recall(task)) is not None:
        return record
    stepper = start()
    series: dict[str, list[Array]] = defaultdict(list)
    done = 0
    if saved := context.journal.restore(task):
        stepper.restore(*saved)
        series |= {name[5:]: list(rows) for name, rows in saved[0].items() if name.startswith("seen_")}
        done = int(saved[0]["stops_done"])

    def snapshot() -> Snapshot:
        state = stepper.snapshot()
        state.shared.update(
            {f"seen_{name}": np.array(rows) for name, rows in series.items()}, stops_done=np.array(done)
        )
        return state

    ended = "done"
    try:
        for stop in map(float, stops[done:]):
            while stepper.time < stop:
                stepper.advance(stop)
                context.display.progress(task, effort(stepper.time) if effort else stepper.time / stops[-1])
                context.journal.offer(task, snapshot)
            seen = observe(stop)
            for name, values in seen.items():
                series[name].append(values)
            done += 1
            if judge:
                judge(stop, seen)
    except Breakdown as breakdown:
        ended = breakdown.ending.value
    record = {name: np.array(rows) for name, rows in series.items()}
    record |= {"reached": np.array(stepper.time), "stages": np.array(stepper.stages), "ended": np.array(ended)}
    context.journal.remember(task, record)
    return record


def step_factor(error: float, order: int) -> float:
    """By how much to scale a step whose local error, of this order in the step, was `error` times the allowed one."""
    return min(5.0, max(0.2, 0.9 * max(error, 1e-10) ** (-1 / order))) if math.isfinite(error) else 0.2
