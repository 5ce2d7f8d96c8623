"""The output in time under a frozen kernel: exact for an affine drive, and by stiff steps for any other."""

from functools import cached_property

import numpy as np
from scipy.integrate import LSODA

from meanfield.arrays import Array
from meanfield.model.equation import Equation, Shared
from meanfield.model.rules.drive import Drive
from meanfield.solvers.lazy.exponential import fastest_rate, response
from meanfield.solvers.lazy.frozen import Frozen

_SEARCH_POINTS = 257
_PASSAGE_ACCURACY = 1e-7
_MOST_STEPS = 200_000  # of one period: a drive that needs more is not smooth
_OVERFLOWING = 1e12  # of the scale: far past divergence, where steps would only grow in number


class LazyFlow:
    """`accuracy` is the local error of a step, over `scale`."""

    def __init__(self, frozen: Frozen, equation: Equation, accuracy: float, scale: float) -> None:
        self.frozen, self._equation, self._accuracy, self._scale = frozen, equation, accuracy, scale
        self._start = np.zeros(frozen.factor.shape[1])
        self._generator = frozen.generator(self._drive(self._start), self._start)  # an affine drive's never changes
        self.fastest = fastest_rate(self._generator)

    def __call__(self, times: Array) -> Array:
        """f (T, K) at increasing `times`. It is not finite at times that the flow does not reach."""
        path, u, begun, done = np.full((len(times), len(self._start)), np.nan), self._start, 0.0, 0
        with np.errstate(all="ignore"):
            while done < len(times) and np.isfinite(u).all():
                drive, renewal = self._drive(u), self._equation.next_renewal(begun)
                if (due := int(np.searchsorted(times, renewal, side="right"))) > done:
                    path[done:due] = self._advance(drive, u, times[done:due] - begun)
                if due < len(times):
                    u = self._after_period(drive, u, renewal - begun)
                begun, done = renewal, due
            return self.frozen.output(path)

    def first_passage(self, limit: float, passed: float) -> float:
        """When max |f| first reaches `limit`, given a time by which it has `passed`."""
        low = 0.0
        while passed - low > _PASSAGE_ACCURACY * passed:
            grid = np.linspace(low, passed, _SEARCH_POINTS)
            below = np.abs(self(grid[1:-1])).max(axis=1) < limit
            first = 1 + int(np.logical_and.accumulate(below).sum())
            # f may swing as it grows, so keep searching from 0 until the grid is fine.
            low, passed = (0.0 if grid[first] < passed / 2 else grid[first - 1]), grid[first]
        return float(passed)

    def _drive(self, u: Array) -> Drive:
        """For a period that begins at `u`."""
        return self._equation.drive(self._equation.renewed(Shared(), self.frozen.output(u)))

    def _after_period(self, drive: Drive, u: Array, period: float) -> Array:
        if drive.is_affine:
            return u + self._period_response @ self.frozen.velocity(drive, u)
        return self._advance(drive, u, np.array([period]))[0]

    @cached_property
    def _period_response(self) -> Array:
        size = len(self._start)
        return response(self._generator, np.eye(size), np.full(size, self._equation.target_period))

    def _advance(self, drive: Drive, u: Array, times: Array) -> Array:
        """u (T, R) at `times` after `u`."""
        frozen = self.frozen
        if drive.is_affine or not len(u) or not times[-1]:
            return u + response(self._generator, frozen.velocity(drive, u)[:, None], times).T
        solver = LSODA(
            lambda _, y: frozen.velocity(drive, y),
            0.0,
            u,
            times[-1],
            rtol=self._accuracy,
            atol=self._accuracy * self._scale / np.abs(frozen.factor).max(),
            jac=lambda _, y: -frozen.generator(drive, y),
        )
        path, done = np.full((len(times), len(u)), np.nan), 0
        for _ in range(_MOST_STEPS):
            if (
                done == len(times)
                or solver.step()
                or not np.abs(frozen.output(solver.y)).max() < _OVERFLOWING * self._scale
            ):
                break
            if (due := int(np.searchsorted(times, solver.t, side="right"))) > done:
                path[done:due], done = solver.dense_output()(times[done:due]).T, due
        return path
