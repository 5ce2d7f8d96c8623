"""When a run takes the frames of its animation."""

import numpy as np

from meanfield.arrays import Array

_FILM_FRAMES = 48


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
