"""The length of a step."""

import math

from meanfield.stepping.ending import Breakdown, Ending

_RUNGS_PER_OCTAVE = 8
_SHORTEST = 1e-13  # of the time so far: a shorter step is lost to round-off
_SAFETY, _MOST_GROWTH, _MOST_SHRINKING = 0.9, 5.0, 0.2  # the usual limits of an error controller


def next_time(time: float, until: float, wanted: float) -> float:
    """Where a step of at most `wanted` ends, such that equal steps land on `until`.

    The step is first rounded down to a fixed ladder. Round-off, which differs with the number of ranks, then
    leaves the sequence of steps unchanged.
    """
    if not wanted > _SHORTEST * time:
        raise Breakdown(Ending.STALLED)
    if wanted >= until - time:
        return until
    rung = 2.0 ** (math.floor(math.log2(wanted) * _RUNGS_PER_OCTAVE + 1e-6) / _RUNGS_PER_OCTAVE)
    steps = math.ceil((until - time) / rung - 1e-9)
    return until if steps <= 1 else time + (until - time) / steps


def next_half(done: float, wanted: float) -> float:
    """The longest of 1, 1/2, 1/4, ... that is at most `wanted`, and of which `done` is a multiple."""
    if not wanted > _SHORTEST:
        raise Breakdown(Ending.STALLED)
    share = 2.0 ** math.floor(math.log2(min(wanted, 1.0)) + 1e-6)
    while done % share:
        share /= 2
    return share


def judge_step(error: float, order: int, taken: float, wanted: float, landed: bool) -> tuple[bool, float]:
    """Whether to accept a step of length `taken`, and how long the next may be.

    `error` is the local error over the allowed one, and of this `order` in the step. A step that `landed` on a stop
    was cut short of the `wanted` length, so it says little about how long the next may be.
    """
    ideal = _SAFETY * max(error, 1e-10) ** (-1 / order) if math.isfinite(error) else 0.0
    factor = min(_MOST_GROWTH, max(_MOST_SHRINKING, ideal))
    return error <= 1, max(wanted, taken * factor) if landed and factor > 1 else taken * factor
