"""Learning with a frozen kernel, dV/dt = K c(V), solved exactly at any time.

With K = F Fᵀ and V = V_0 + F u, it reads du/dt = b − A u, where A = Fᵀ M F and b = Fᵀ c(V_0). Directions that K
cannot move are then absent, so round-off has nothing to grow in.
"""

import math

import numpy as np
from scipy.linalg import eigh

from meanfield.arrays import Array
from meanfield.model.rules.drive import Drive

ROUND_OFF = 32 * np.finfo(float).eps  # eigenvalues of K below this share of the largest are noise
_TAYLOR_TERMS = 9  # enough for round-off at ‖hA‖ ≤ 1/16
_SEARCH_POINTS = 257


def spectrum(kernel: Array, lifted: bool = False) -> tuple[Array, Array]:
    """The eigenvalues (R,) of K above round-off, and their vectors (S, R). `lifted` raises the others instead."""
    values, vectors = eigh(kernel, driver="evd")
    noise = ROUND_OFF * values.max(initial=0.0)
    if lifted:
        values = values.clip(0) + 2 * noise
    return values[values > noise], vectors[:, values > noise]


class FrozenFlow:
    """V_t from `initial` (S,) under `kernel` (S, S). Building it, and each call, costs O(S³)."""

    def __init__(self, kernel: Array, drive: Drive, initial: Array, lifted: bool = False) -> None:
        # Where μ = 0 the drive vanishes, and V only follows the other states.
        driven = drive.coupling(initial)(np.eye(len(kernel))).any(axis=1)
        values, vectors = spectrum(kernel[np.ix_(driven, driven)], lifted)
        self.factor = np.empty((len(kernel), len(values)))
        self.factor[driven] = vectors * np.sqrt(values)
        self.factor[~driven] = kernel[np.ix_(~driven, driven)] @ vectors / np.sqrt(values)
        self.initial = initial
        self.generator = self.factor.T @ drive.coupling(initial)(self.factor)
        self.forcing = self.factor.T @ drive(initial)
        self.fastest = float(np.abs(self.generator).sum(axis=0).max(initial=0.0))  # a bound on every rate

    def __call__(self, times: Array) -> Array:
        """V (T, S). It is not finite at times when divergence has overflowed."""
        if not self.forcing.any() or not self.fastest:
            return self.initial + np.outer(times, self.factor @ self.forcing)
        # t = rest + a sum of steps h·2^k, so one ladder of squarings serves all times.
        step = 2.0 ** -math.ceil(math.log2(16 * self.fastest))
        left, rest = times.copy(), np.fmod(times, step)
        left -= rest
        u = self._short(self.forcing[:, None], rest)
        # exp(−hA) − I is squared, and not exp(−hA), in which slow modes would round to no motion at all.
        change, shift = self._short(-self.generator, step), self._short(self.forcing, step)
        with np.errstate(all="ignore"):
            while left.any():
                taken = np.fmod(left, 2 * step) > 0
                u[:, taken] += change @ u[:, taken] + shift[:, None]
                left[taken] -= step
                change, shift, step = 2 * change + change @ change, 2 * shift + change @ shift, 2 * step
            return self.initial + (self.factor @ u).T

    def first_passage(self, limit: float, passed: float) -> float:
        """When max |V| first reaches `limit`, given a time by which it has `passed`."""
        low = 0.0
        while passed - low > 1e-7 * passed:
            grid = np.linspace(low, passed, _SEARCH_POINTS)
            below = np.abs(self(grid[1:-1])).max(axis=1) < limit
            first = 1 + int(np.logical_and.accumulate(below).sum())
            # V may swing as it grows, so keep searching from 0 until the grid is fine.
            low, passed = (0.0 if grid[first] < passed / 2 else grid[first - 1]), grid[first]
        return float(passed)

    def _short(self, forcing: Array, time: float | Array) -> Array:
        """∫ exp(−sA) `forcing` ds from 0 to a short `time`, by Taylor's series."""
        total = forcing * time
        for k in range(_TAYLOR_TERMS, 1, -1):
            total = (forcing - self.generator @ total / k) * time
        return total
