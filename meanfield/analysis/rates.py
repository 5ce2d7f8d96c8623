"""Do gaps to a limit fall with the width as N^(−1/2)?"""

import numpy as np
from scipy.special import stdtrit

from meanfield.arrays import Array

_FALSE_ALARMS = 0.002  # the chance that sampling alone fails a check
_TINY = 1e-300  # keeps a gap of exactly 0 out of logarithms


def slope(widths: Array, gaps: Array) -> float:
    """Of log gap against log width."""
    return float(np.polyfit(np.log(widths), np.log(gaps + _TINY), 1)[0]) if np.isfinite(gaps).all() else np.nan


def failures(name: str, gaps: Array, floor: Array, widths: Array, times: Array) -> list[str]:
    """Where the wider half of the widths is further off than the narrower half predicts, down to a `floor` (times,).

    `gaps` is (widths, seeds, times).
    """
    if not np.isfinite(gaps).all():
        return [f"Some networks diverged, so the gap in {name} has no rate."]
    squares, narrow, seeds = gaps**2 + _TINY, len(widths) // 2, gaps.shape[1]
    mean = squares.mean(axis=1)
    # Of log(mean), pooled over the narrow widths: a bias makes the wide ones look steadier than sampling is.
    variance = (
        np.maximum(
            (squares / mean[:, None]).var(axis=1, ddof=1),
            (squares / mean[:, None])[:narrow].var(axis=1, ddof=1).mean(axis=0),
        )
        / seeds
    )
    constant = np.exp(np.log(mean[:narrow] * widths[:narrow, None]).mean(axis=0))
    expected = np.sqrt(constant / widths[narrow:, None] + floor**2)
    noise = np.sqrt(variance[narrow:] + variance[:narrow].mean(axis=0) / narrow) / 2
    allowed = expected * np.exp(noise * stdtrit(2 * (seeds - 1), 1 - _FALSE_ALARMS / (2 * expected.size)))
    measured = np.sqrt(mean[narrow:])
    return [
        f"At t = {times[t]:g} and N = {widths[narrow + n]:,}, the gap in {name} is {measured[n, t]:.2g}; "
        f"the rate N^(−1/2) gives {expected[n, t]:.2g} and sampling allows {allowed[n, t]:.2g}."
        for n, t in np.argwhere(measured > allowed)
    ]
