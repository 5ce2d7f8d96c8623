"""What every contender shares: `python CONTENDER.py JOB.npz ANSWER.json`, and one way of timing.

A job holds the problem as plain arrays. A neuron is (a, w, b), σ = tanh(w x + b) at the states' inputs `x`, ν_0 is a
centred Gaussian with deviations `std`, and the drive is c = `offset` + `coupling` @ V. The answer holds V before and
after `steps` Euler steps of length `dt`; a stage of an SSP Runge–Kutta method is such a step.
"""

import json
import sys
import time
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace

import numpy as np

_MOST_REPEATS = 200


def read_job() -> SimpleNamespace:
    with np.load(sys.argv[1]) as file:
        return SimpleNamespace(**{name: array if array.ndim else array.item() for name, array in file.items()})


def write_answer(**answer) -> None:
    Path(sys.argv[2]).write_text(json.dumps(answer, default=lambda array: np.asarray(array).tolist()))


def seconds_of(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def best_seconds(call: Callable[[], object], patience: float) -> float:
    """The best of at least two calls, and of as many more as fit in `patience` seconds. Warm up first."""
    times = []
    while len(times) < 2 or (sum(times) < patience and len(times) < _MOST_REPEATS):
        times.append(seconds_of(call))
    return min(times)


def race_stages(
    job: SimpleNamespace, start: np.ndarray, stage: Callable, unknowns: int, version: str, **parts: Callable
) -> None:
    """Answer for a mesh whose V is `start`, where `stage(V, dt)` advances the density and returns the new V.

    Each of the `parts` of a stage is timed by itself too.
    """
    end = start
    for _ in range(job.steps):
        end = stage(end, job.dt)
    # The same work as any other stage, but short enough to repeat: Euler steps alone are unstable.
    seconds = best_seconds(lambda: stage(end, 1e-6 * job.dt), job.patience)
    parts = {name: best_seconds(call, job.patience) for name, call in parts.items()}
    write_answer(start=start, end=end, seconds=seconds, parts=parts, work=unknowns, version=version)
