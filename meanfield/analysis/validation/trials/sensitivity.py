"""The size of fault that a trial would have seen."""

from collections.abc import Callable

import numpy as np

from meanfield.analysis.validation.replay.replayer import Replayer
from meanfield.analysis.validation.replay.variants import discounts, with_gamma
from meanfield.analysis.validation.trials.exact import Trial

_LARGEST_CLOCK = 4.0  # a test that would miss this factor says nothing of the clock
_FIRST_SIZE = 0.02  # small enough to act linearly


def detectable(trial: Trial) -> dict[str, float | None]:
    """The factor on the clock and the change in γ that would be seen in either direction; None if none would."""
    declared, gamma = trial.replayer, trial.replayer.process.gamma
    largest = np.log(_LARGEST_CLOCK)
    clock = [_smallest(trial, lambda x, s=s: declared.altered(more=np.exp(s * x)), largest) for s in (1, -1)]  # type: ignore[misc]
    sizes = {"clock": float(np.exp(max(clock))) if max(clock) < np.inf else None}
    if not discounts(declared):
        return sizes
    # Where even the end of γ's range would not be seen on one side, the other side gives the size.
    sides = [(sign, room) for sign, room in ((-1, gamma), (1, 1 - gamma)) if room > 0]
    found = [(_smallest(trial, lambda x, s=s: with_gamma(declared, gamma + s * x), room), room) for s, room in sides]  # type: ignore[misc]
    change = max(min(size, room) for size, room in found)
    return sizes | {"gamma": float(change) if min(size for size, _ in found) <= change else None}


def is_blind(trial: Trial) -> bool:
    """Whether a network that went only half as far as it should would get through."""
    halves = [
        (segment.start - segment.finish + r) / 2 for segment, r in zip(trial.segments, trial.residuals, strict=True)
    ]
    return trial.signal(halves) < trial.sure


def _smallest(trial: Trial, fault: Callable[[float], Replayer], largest: float) -> float:
    """A size at which `fault` is seen, near the smallest: linear extrapolation proposes it and a replay confirms it."""
    size, seen = min(_FIRST_SIZE, largest), np.inf
    for _ in range(5):
        shifts = trial.shifts(fault(size))
        if trial.signal(shifts) >= trial.sure:
            seen = size
        elif size == largest:
            break
        factors = np.geomspace(1e-3, 1e3, 146)
        low, high = 0, len(factors) - 1
        while low < high:
            middle = (low + high) // 2
            enough = trial.signal([factors[middle] * shift for shift in shifts]) >= trial.sure
            low, high = (low, middle) if enough else (middle + 1, high)
        size = min(1.05 * size * factors[low], largest)
        if size > 0.75 * seen:
            break
    return seen
