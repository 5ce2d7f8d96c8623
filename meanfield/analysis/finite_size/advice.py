"""Which width and batch keep a network within a given gap."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import takewhile

import numpy as np

from meanfield.analysis.finite_size.prediction import FiniteSize
from meanfield.arrays import Array
from meanfield.errors import InputError
from meanfield.model import checks
from meanfield.model.initial import MAX_WIDTH

_DEFAULT_STEP = 0.05  # of the longest stable one
_DEFAULT_BIAS = 0.25  # of the gap allowed: the most that a step of our choice takes up
_WIDER = (1.25, 2.0, 5.0)  # than the least width, which leaves room for sampling
# Round sizes, each about a tenth below the one before, down to 1.
_SIZES = np.unique([int(float(f"{size:.1e}")) for size in np.geomspace(1, MAX_WIDTH, 24 * 12 + 1)])[::-1].tolist()


@dataclass(frozen=True)
class Advice:
    """Settings, and their largest gap over the times with its error added."""

    width: int
    step: float | None
    batch: int | None
    gap: float


def sizes_within(
    prediction: FiniteSize, within: float, step: float | None = None, sampling: str | None = None, since: float = 0.0
) -> list[Advice]:
    """Settings that keep the gap `within` a bound at every saved time from `since` on.

    The first is the exact flow, the second takes steps on all transitions, and the rest trade width against batch.
    """
    within = checks.number(within, "within", checks.TINY, np.inf, "Give the largest gap that you accept, such as 0.01.")
    last = float(prediction.time[-1])
    counted = prediction.time >= checks.number(since, "since", 0, last, f"Give a time from 0 to {last:g}.")
    worst = partial(_worst_gap, prediction, counted, sampling)
    if step is None:
        step = _DEFAULT_STEP * prediction.longest_step
        step = float(f"{step * min(1.0, _DEFAULT_BIAS * within / (worst(None, step, None) or within)):.0e}")
    if (bias := worst(None, step, None)) >= within:
        raise InputError(
            f"Steps of {step:g} alone leave a gap of {bias:.2g}; they are stable below about "
            f"{prediction.longest_step:.2g}. Give a shorter step, or leave it out to have one chosen."
        )
    for_flow = _least_size(lambda width: worst(width, None, None), within)
    least = _least_size(lambda width: worst(width, step, None), within)
    settings: list[tuple[int, float | None, int | None]] = [(for_flow, None, None), (least, step, None)]
    if prediction.can_sample:
        for width in (min(MAX_WIDTH, int(float(f"{factor * least:.1e}"))) for factor in _WIDER):
            settings.append((width, step, _least_size(partial(worst, width, step), within)))
    return [Advice(*setting, worst(*setting)) for setting in settings]


def _worst_gap(
    prediction: FiniteSize,
    counted: Array,
    sampling: str | None,
    width: int | None,
    step: float | None,
    batch: int | None,
) -> float:
    gaps = (prediction.gap(width, step, batch, sampling) + prediction.gap_error(width, step, batch, sampling))[counted]
    if np.isnan(gaps).any():
        raise InputError(
            f"The work allowed does not reach t = {prediction.time[counted][np.isnan(gaps)][0]:g}. "
            "Allow more seconds, or solve to an earlier time."
        )
    return float(gaps.max())


def _least_size(gap_of: Callable[[int], float], within: float) -> int:
    """Come down from large sizes until one misses, so that small ones are measured only where they matter."""
    enough = list(takewhile(lambda size: gap_of(size) <= within, _SIZES))
    if not enough:
        raise InputError(f"No size up to {MAX_WIDTH:.0e} keeps the gap within {within:g}. Accept a larger gap.")
    return enough[-1]
