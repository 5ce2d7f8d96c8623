"""The exact solution of du/dt = b − A u, at any time."""

import math

import numpy as np

from meanfield.arrays import Array

_TAYLOR_TERMS = 9  # enough for round-off at ‖hA‖ ≤ 1/16


def fastest_rate(generator: Array) -> float:
    """A bound on every rate of A."""
    return float(np.abs(generator).sum(axis=0).max(initial=0.0))


def response(generator: Array, forcing: Array, times: Array) -> Array:
    """u (R, T) from u = 0, for the `forcing` b of shape (R, 1), or (R, T) with a column for each time.

    It costs O(R³ log t), and is not finite at times when divergence has overflowed.
    """
    if not forcing.any() or not generator.any():
        return forcing * times
    # t = rest + a sum of steps h·2^k, so one ladder of squarings serves all times.
    step = 2.0 ** -math.ceil(math.log2(16 * fastest_rate(generator)))
    rest = np.fmod(times, step)
    left, u = times - rest, _short(generator, forcing, rest)
    # exp(−hA) − I is squared, and not exp(−hA), in which slow modes would round to no motion at all.
    change, shift = _short(generator, -generator, step), _short(generator, forcing, step)
    with np.errstate(all="ignore"):
        while left.any():
            taken = np.fmod(left, 2 * step) > 0
            u[:, taken] += change @ u[:, taken] + np.broadcast_to(shift, u.shape)[:, taken]
            left[taken] -= step
            change, shift, step = 2 * change + change @ change, 2 * shift + change @ shift, 2 * step
    return u


def _short(generator: Array, forcing: Array, time: float | Array) -> Array:
    """∫ exp(−sA) `forcing` ds from 0 to a short `time`, by Taylor's series."""
    total = forcing * time
    for k in range(_TAYLOR_TERMS, 1, -1):
        total = (forcing - generator @ total / k) * time
    return total
