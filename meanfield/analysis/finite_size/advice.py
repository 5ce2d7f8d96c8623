"""Which width and batch keep a network within a given gap."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from meanfield.analysis.finite_size.prediction import FiniteSize
from meanfield.arrays import Array
from meanfield.errors import InputError
from meanfield.model import checks
from meanfield.model.initial import MAX_WIDTH

_DEFAULT_STEP = 0.05  # of the longest stable one
_DEFAULT_BIAS = 0.25  # of the gap allowed: the most that a step of our choice takes up
_LEAST_GAP = 1e-100  # whose square is still a number
_WIDER = (1.25, 2.0, 5.0)  # than the least width, which leaves room for sampling
_LARGE = 10**6  # a width or a batch at which its law holds
# Round sizes, each about a tenth above the one before.
_SIZES = np.unique([int(float(f"{size:.1e}")) for size in np.geomspace(1, MAX_WIDTH, 24 * 12 + 1)]).tolist()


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
    within = checks.number(
        within, "within", _LEAST_GAP, 1 / _LEAST_GAP, "Give the largest gap that you accept, such as 0.01."
    )
    last = float(prediction.time[-1])
    counted = prediction.time >= checks.number(since, "since", 0, last, f"Give a time from 0 to {last:g}.")
    gaps = partial(_gaps, prediction, counted, sampling)
    if step is None:
        step = _DEFAULT_STEP * prediction.longest_step
        step = float(f"{step * min(1.0, _DEFAULT_BIAS * within / (gaps(None, step, None).max() or within)):.0e}")
    if (bias := gaps(None, step, None).max()) >= within:
        raise InputError(
            f"Steps of {step:g} alone leave a gap of {bias:.2g}; they are stable below about "
            f"{prediction.longest_step:.2g}. Give a shorter step, or leave it out to have one chosen."
        )
    for_flow = _least_size(lambda width: gaps(width, None, None), within)
    least = _least_size(lambda width: gaps(width, step, None), within)
    settings: list[tuple[int, float | None, int | None]] = [(for_flow, None, None), (least, step, None)]
    if prediction.can_sample:
        for width in (min(MAX_WIDTH, int(float(f"{factor * least:.1e}"))) for factor in _WIDER):
            batch = _least_size(partial(gaps, width, step), within)
            if batch < (settings[-1][2] or np.inf):  # more width is worth listing only if it saves on the batch
                settings.append((width, step, batch))
    return [Advice(*setting, float(gaps(*setting).max())) for setting in settings]


def _gaps(
    prediction: FiniteSize,
    counted: Array,
    sampling: str | None,
    width: int | None,
    step: float | None,
    batch: int | None,
) -> Array:
    """At the `counted` times, with their errors added."""
    gaps = (prediction.gap(width, step, batch, sampling) + prediction.gap_error(width, step, batch, sampling))[counted]
    if np.isnan(gaps).any():
        raise InputError(
            f"The work allowed does not reach t = {prediction.time[counted][np.isnan(gaps)][0]:g}. "
            "Allow more seconds, or solve to an earlier time."
        )
    return gaps


def _least_size(gap_of: Callable[[int], Array], within: float) -> int:
    """Start where the law puts it, that a squared gap falls as 1/size: each size tried may take a measurement."""
    floor = gap_of(MAX_WIDTH) ** 2
    if floor.max() < within**2:
        expected = _LARGE * ((gap_of(_LARGE) ** 2 - floor) / (within**2 - floor)).max()
        for size in _SIZES:
            if size >= expected and gap_of(size).max() <= within:
                return size
    raise InputError(f"No size up to {MAX_WIDTH:.0e} keeps the gap within {within:g}. Accept a larger gap.")
