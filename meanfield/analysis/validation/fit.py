"""Fit a fault's numbers to the frames."""

from dataclasses import dataclass

import numpy as np

from meanfield.analysis.validation.dynamics import Dynamics
from meanfield.analysis.validation.faults import Fault
from meanfield.analysis.validation.trial import Trial, residuals
from meanfield.arrays import Array

_ITERATIONS = 14
_NUDGE = 2e-3
_LONGEST_MOVE = 1.5
# A move that leaves more than this share of the misfit ends the search; sooner where many numbers make moves costly.
_STALLED, _STALLED_WITH_MANY = 0.97, 0.6


@dataclass(frozen=True, eq=False)
class Fit:
    fault: Fault
    x: Array
    dynamics: Dynamics
    residuals: list[Array]
    misfit: float  # the squared length of the whitened residuals

    @property
    def wording(self) -> str:
        return self.fault.wording(self.x)


def fit(fault: Fault, trial: Trial) -> Fit:
    """Levenberg–Marquardt, with residuals from true replays and slopes from cheap sketches."""

    def at(x: Array) -> Fit:
        x = x.clip(*fault.bounds)
        dynamics = fault.dynamics(x)
        left = residuals(dynamics, trial.legs)
        return Fit(fault, x, dynamics, left, misfit(trial, left))

    best = min((at(np.array(start, dtype=float)) for start in fault.starts), key=lambda start: start.misfit)
    for _ in range(_ITERATIONS if best.x.size else 0):
        if not 1e-4 < best.misfit < np.inf or not np.isfinite(slopes := _slopes(best, trial)).all():
            break
        left = trial.whiten(best.residuals)
        move = _move(slopes, left, _LONGEST_MOVE)
        promised = best.misfit - np.sum((left - slopes @ move) ** 2)
        if promised < min(0.5, 0.01 * best.misfit) or promised < 1e-3 * best.misfit:
            break
        tries = (at(best.x + _move(slopes, left, share * np.abs(move).max())) for share in (1, 0.3, 0.1))
        before, best = best, next((tried for tried in tries if tried.misfit < best.misfit), best)
        if best.misfit > (_STALLED if best.x.size == 1 else _STALLED_WITH_MANY) * before.misfit:
            break
    return best


def misfit(trial: Trial, left: list[Array]) -> float:
    return float(np.nan_to_num(np.sum(trial.whiten(left) ** 2), nan=np.inf, posinf=np.inf))


def _move(slopes: Array, left: Array, reach: float) -> Array:
    """The least damped solution of slopes @ move = left that stays within `reach`."""
    curvature, axes = np.linalg.eigh(slopes.T @ slopes)
    damping = np.geomspace(1e-9, 1e6, 120)[:, None] * max(curvature[-1], 1e-100)
    moves = (left @ slopes @ axes / (curvature + damping)) @ axes.T
    return moves[np.argmax(np.abs(moves).max(axis=1) <= reach)] if np.abs(moves[-1]).max() <= reach else 0 * moves[0]


def _slopes(point: Fit, trial: Trial) -> Array:
    paces = [point.dynamics.pace(leg) for leg in trial.legs]

    def ends(dynamics: Dynamics) -> Array:
        return trial.whiten([dynamics.sketch(leg, pace) for leg, pace in zip(trial.legs, paces, strict=True)])

    nudge = _NUDGE if point.x.max() + _NUDGE < point.fault.bounds[1] else -_NUDGE
    here = ends(point.dynamics)
    return np.transpose([ends(point.fault.dynamics(x)) - here for x in point.x + nudge * np.eye(len(point.x))]) / nudge
