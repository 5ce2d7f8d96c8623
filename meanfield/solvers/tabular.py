"""TD without function approximation."""

import numpy as np
from numpy.typing import ArrayLike

from meanfield.arrays import Array, finite_array
from meanfield.errors import InputError
from meanfield.model.processes.process import Process


def tabular_td(process: Process, step: float, sweeps: int, start: ArrayLike = 0.0) -> Array:
    """The iterates of V ← V + β(TV − V) with β = `step`, from V = `start`, as (sweeps + 1, S).

    Each sweep shrinks max |V − V*| by at least the factor 1 − β(1 − γ).
    """
    if not 0 < step <= 1:
        raise InputError(f"step is {step}. Give a number above 0 and up to 1; 1 is value iteration.")
    if sweeps < 0 or sweeps != int(sweeps):
        raise InputError(f"sweeps is {sweeps}. Give a whole number from 0 up.")
    first = finite_array(start, "start")
    if first.shape not in ((), (process.size,)):
        raise InputError(f"start has shape {first.shape}. Give one number, or one for each of {process.size} states.")
    values = np.empty((int(sweeps) + 1, process.size))
    values[0] = first
    for k, value in enumerate(values[:-1], 1):
        values[k] = value + step * (process.bellman(value) - value)
    return values
