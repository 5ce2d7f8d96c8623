"""Fit a fault's numbers to the frames."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.optimize import minimize_scalar

from meanfield.analysis.validation.diagnosis.faults import Fault
from meanfield.analysis.validation.replay.replayer import Replayer
from meanfield.analysis.validation.trials.exact import Trial, residuals
from meanfield.arrays import Array

_ITERATIONS = 14
_NUDGE = 2e-3
_LONGEST_MOVE = 1.5
_FEW = 2
_NEARBY, _SHARP = 0.15, 1e-5  # how far a polish looks, and how finely
_GRID_RATIO = 1.6  # between the whole numbers that are tried first
# A move that leaves more than this share of the misfit ends the search; sooner where many numbers make moves costly.
_STALLED, _STALLED_WITH_MANY = 0.97, 0.6


@dataclass(frozen=True, eq=False)
class Fit:
    fault: Fault
    x: Array
    replayer: Replayer
    residuals: list[Array]
    misfit: float  # the squared length of the whitened residuals

    @property
    def wording(self) -> str:
        return self.fault.wording(self.x)

    @property
    def number(self) -> float | None:
        number = self.fault.number(self.x)
        return None if number is None else float(number)


def fit(fault: Fault, trial: Trial) -> Fit:
    """Levenberg–Marquardt, with residuals from true replays and slopes from cheap sketches."""

    at = partial(_at, fault, trial)
    if fault.whole:
        return _best_whole(lambda count: at(np.array([count])), fault)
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
        if best.misfit > (_STALLED if best.x.size <= _FEW else _STALLED_WITH_MANY) * before.misfit:
            break
    return best


def polished(rough: Fit, trial: Trial) -> Fit:
    """Search near a fit of one number without slopes, which the few neurons that jump over kinks can swamp."""
    if rough.x.size != 1 or rough.fault.whole or not rough.misfit < np.inf:
        return rough

    def missed(x: float) -> float:
        return float(np.nan_to_num(trial.excess(_at(rough.fault, trial, np.array([x])).residuals), posinf=1e100))

    near = (rough.x[0] + np.array([-_NEARBY, _NEARBY])).clip(*rough.fault.bounds)
    found = minimize_scalar(missed, bounds=near, options={"xatol": _SHARP}).x
    return min(rough, _at(rough.fault, trial, np.array([found])), key=lambda one: trial.excess(one.residuals))


def _at(fault: Fault, trial: Trial, x: Array) -> Fit:
    x = x.clip(*fault.bounds)
    replayer = fault.replayer(x)
    left = residuals(replayer, trial.segments)
    return Fit(fault, x, replayer, left, misfit(trial, left))


def misfit(trial: Trial, left: list[Array]) -> float:
    return float(np.nan_to_num(np.sum(trial.whiten(left) ** 2), nan=np.inf, posinf=np.inf))


def _best_whole(at: Callable[[int], Fit], fault: Fault) -> Fit:
    """Try a coarse grid, then halve the gaps beside the best number until none is left."""
    low, high = fault.bounds
    grid = np.geomspace(low, high, 2 + int(np.log(high / low) / np.log(_GRID_RATIO))).round()
    tried = {count: at(count) for count in {int(count) for count in (*grid, *np.ravel(fault.starts))}}
    while True:
        counts = sorted(tried)
        k = min(range(len(counts)), key=lambda k: tried[counts[k]].misfit)
        between = {(counts[k] + neighbour) // 2 for neighbour in counts[max(k - 1, 0) : k + 2]} - tried.keys()
        if not between:
            return tried[counts[k]]
        tried |= {count: at(count) for count in between}


def _move(slopes: Array, left: Array, reach: float) -> Array:
    """The least damped solution of slopes @ move = left that stays within `reach`."""
    curvature, axes = np.linalg.eigh(slopes.T @ slopes)
    damping = np.geomspace(1e-9, 1e6, 120)[:, None] * max(curvature[-1], 1e-100)
    moves = (left @ slopes @ axes / (curvature + damping)) @ axes.T
    return moves[np.argmax(np.abs(moves).max(axis=1) <= reach)] if np.abs(moves[-1]).max() <= reach else 0 * moves[0]


def _slopes(point: Fit, trial: Trial) -> Array:
    paces = [point.replayer.pace(segment) for segment in trial.segments]

    def ends(replayer: Replayer) -> Array:
        return trial.whiten(replayer.sketch(trial.segments, paces))

    nudge = _NUDGE if point.x.max() + _NUDGE < point.fault.bounds[1] else -_NUDGE
    here = ends(point.replayer)
    return np.transpose([ends(point.fault.replayer(x)) - here for x in point.x + nudge * np.eye(len(point.x))]) / nudge
