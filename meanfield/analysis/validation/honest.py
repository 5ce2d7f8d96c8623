"""Honest runs that are like a user's in width, doubling, step and batch, from fresh draws."""

import numpy as np

from meanfield.analysis.validation.dynamics import Dynamics
from meanfield.analysis.validation.legs import Leg
from meanfield.arrays import Array
from meanfield.readers.snapshots.run import Run

_STREAM = 7919  # keeps these draws apart from those of a user who simulated with this package


def honest_frames(declared: Dynamics, run: Run, times: Array, seed: int) -> Array:
    """The neurons (T, N, d) at `times`; NaN from where the run diverges."""
    law = declared.problem.initial
    doubled = run.doubled if run.time[0] == 0 else declared.problem.particles.doubled and run.width % 2 == 0
    theta, now = law.draw(run.width, (_STREAM, seed), doubled and law.can_double), 0.0
    frames = np.full((len(times), *theta.shape), np.nan)
    for k, time in enumerate(times):
        if time > now:
            # The user's frame tells how stiff the leg becomes.
            leg = Leg(run, now, time, theta, run.theta[np.searchsorted(run.time, time)])
            theta, now = _train(declared, leg, _STREAM * (seed + 1) + k), time
        if not np.isfinite(theta).all():
            break
        frames[k] = theta
    return frames


def _train(declared: Dynamics, leg: Leg, seed: int) -> Array:
    if not leg.run.batch:
        return declared.follow(leg)
    pace = declared.pace(leg)
    noisy = declared.sample(leg, pace, seed)
    return noisy if pace is None else noisy + declared.follow(leg) - declared.sketch(leg, pace)
