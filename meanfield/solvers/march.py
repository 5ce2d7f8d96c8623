"""The time loop that every stepping method shares."""

import math
from collections import defaultdict
from collections.abc import Callable
from typing import Protocol

import numpy as np

from meanfield.arrays import Array
from meanfield.results.shards import Shards
from meanfield.solvers.watcher import Context, Record, Snapshot

DIVERGENCE = 1e3  # learning has diverged once max |V| passes this multiple of the problem's scale
_RUNGS_PER_OCTAVE = 8
_FILM_FRAMES = 48


class Breakdown(Exception):
    """A march cannot usefully go on. Its one argument is the reason, in a word."""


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
        ended = breakdown.args[0]
    record = {name: np.array(rows) for name, rows in series.items()}
    record |= {"reached": np.array(stepper.time), "stages": np.array(stepper.stages), "ended": np.array(ended)}
    context.journal.remember(task, record)
    return record


def next_time(time: float, until: float, wanted: float) -> float:
    """Where a step of at most `wanted` ends, such that equal steps land on `until`.

    The step is first rounded down to a fixed ladder. Round-off, which differs with the number of ranks, then
    leaves the sequence of steps unchanged.
    """
    if not wanted > 1e-13 * time:
        raise Breakdown("stalled")
    if wanted >= until - time:
        return until
    rung = 2.0 ** (math.floor(math.log2(wanted) * _RUNGS_PER_OCTAVE + 1e-6) / _RUNGS_PER_OCTAVE)
    steps = math.ceil((until - time) / rung - 1e-9)
    return until if steps <= 1 else time + (until - time) / steps


def step_factor(error: float, order: int) -> float:
    """By how much to scale a step whose local error, of this order in the step, was `error` times the allowed one."""
    return min(5.0, max(0.2, 0.9 * max(error, 1e-10) ** (-1 / order))) if math.isfinite(error) else 0.2


def film_times(times: Array, rate: float) -> Array:
    """Times for the frames of an animation: evenly spaced while t < 1/`rate`, then evenly in log t.

    They include the saved `times`, where those are few.
    """
    end = times[-1]
    pace = np.clip(rate * end, 1.0, 1e6)
    frames = end * np.expm1(np.linspace(0, np.log1p(pace), _FILM_FRAMES)) / pace
    # Three digits keep the times free of round-off from `rate`.
    rounded = [min(float(f"{t:.2e}"), end) for t in frames[:-1]]
    return np.union1d(rounded, times if len(times) <= _FILM_FRAMES // 3 else [end])
