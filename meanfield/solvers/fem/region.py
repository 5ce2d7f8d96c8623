"""Less work: which cells are updated at all, and which are too fast and too empty to set the step.

The fastest cells lie in the corners of the box, where |a| is large and there is next to no mass. Rather than
shorten the step for them, their velocity is scaled down to what the step can carry. That conserves mass.
"""

import numpy as np
from numba import njit

from meanfield.arrays import Array
from meanfield.solvers.fem.space import Space

_RUNGS, _RUNGS_PER_OCTAVE = 48, 8


class Region:
    """A cell here is a cell of w times an interval of a. All methods but `slow_to` are collective."""

    def __init__(self, space: Space, negligible: float) -> None:
        self.space, self.negligible = space, negligible
        local, intervals = space.partition.local, space.chunks * space.lanes
        self.active = np.zeros((local, 2), dtype=np.int64)
        self.pace = np.ones((local, intervals))
        self._masses = np.zeros((space.owned, intervals))  # of |ρ|, at the last survey
        self._weights = space.chunked(space.a_weights)
        # A nodal basis gives the L¹ norm itself, and an orthonormal one a bound on it.
        volumes = space.measure[: space.owned].sum(axis=1, keepdims=True)
        self._sizes = space.mass if len(space.basis.points) == space.basis.size else np.sqrt(space.mass * volumes)
        self._reach = np.array([space.axis.inverse_width.ravel(), np.abs(space.axis.a).max(axis=1).ravel()])

    def surround(self, u: Array) -> None:
        """Start with the cells around the mass of `u`, and zero it elsewhere."""
        self.active[:] = 0, self.space.chunks
        self.survey(u)
        self.active[:] = self.space.chunks, 0
        self.grow()
        chunk = np.arange(self.space.chunks)
        u[(chunk < self.active[:, :1]) | (chunk >= self.active[:, 1:])] = 0

    def survey(self, u: Array) -> float:
        """Note where the mass of `u` is, and return its L¹ norm."""
        return float(self.space.team.sum(_weigh(u, self._sizes, self._weights, self.active, self._masses)))

    def grow(self) -> float:
        """Extend the region one cell beyond the mass, and return the unknowns in it.

        It never shrinks, so outside it all arrays of unknowns are zero.
        """
        space, occupied = self.space, np.empty_like(self.active)
        _find_occupied(self._masses, self.negligible, occupied)
        space.partition.exchange(occupied)
        intervals = _grow(self.active, occupied, space.partition.neighbour, space.lanes, space.grid.a_cells)
        space.partition.exchange(self.active)
        return float(space.team.sum(intervals)) * space.basis.size * space.grid.a_nodes

    def fastest(self, speeds: Array) -> float:
        """The most cells that are crossed in unit time, anywhere in the region."""
        return float(self.space.team.max(_fastest(speeds, self._reach, self.active, self.space.lanes)))

    def heeded(self, speeds: Array, fastest: float, slowed: float) -> float:
        """The least fraction of `fastest` such that faster cells carry at most the share `slowed` of ∫|v|² dν.

        That integral is the rate at which the network learns.
        """
        if not (slowed and fastest):
            return 1.0
        learning = np.cumsum(self.space.team.sum(_learning_by_rate(speeds, self._reach, self._masses, fastest)))
        return 2.0 ** -(min(int(np.searchsorted(learning, slowed * learning[-1])), _RUNGS - 1) / _RUNGS_PER_OCTAVE)

    def slow_to(self, speeds: Array, rate: float) -> None:
        _slow_to(speeds, self._reach, rate, self.pace)


@njit(inline="always")
def _rate(speeds: Array, reach: Array, cell: int, interval: int) -> float:
    return speeds[cell, 0] * reach[0, interval] + speeds[cell, 1] * reach[1, interval]


@njit(cache=True, fastmath={"reassoc", "contract"})
def _weigh(u: Array, sizes: Array, weights: Array, active: Array, masses: Array) -> float:
    chunks, size, nodes, lanes = u.shape[1:]
    flat, sums, norm = u.reshape(len(u), chunks, size, nodes * lanes), np.empty(nodes * lanes), 0.0
    masses[:] = 0.0
    for cell in range(len(sizes)):
        for chunk in range(active[cell, 0], active[cell, 1]):
            sums[:] = 0.0
            for i in range(size):
                row, factor = flat[cell, chunk, i], sizes[cell, i]
                for k in range(len(sums)):
                    sums[k] += factor * abs(row[k])
            for lane in range(lanes):
                for n in range(nodes):
                    masses[cell, chunk * lanes + lane] += sums[n * lanes + lane] * weights[chunk, n, lane]
                norm += masses[cell, chunk * lanes + lane]
    return norm


@njit(cache=True)
def _find_occupied(masses: Array, negligible: float, occupied: Array) -> None:
    for cell in range(len(masses)):
        low, high = masses.shape[1], 0
        for interval in range(masses.shape[1]):
            if masses[cell, interval] > negligible:
                low, high = min(low, interval), interval + 1
        occupied[cell, 0], occupied[cell, 1] = low, high


@njit(cache=True)
def _grow(active: Array, occupied: Array, neighbour: Array, lanes: int, intervals: int) -> int:
    count = 0
    for cell in range(len(neighbour)):
        low, high = occupied[cell, 0], occupied[cell, 1]
        if low < high:
            low, high = max(low - 1, 0), min(high + 1, intervals)
        for other in neighbour[cell]:
            if other >= 0:
                low, high = min(low, occupied[other, 0]), max(high, occupied[other, 1])
        if low < high:
            active[cell, 0] = min(active[cell, 0], low // lanes)
            active[cell, 1] = max(active[cell, 1], (high - 1) // lanes + 1)
        count += max(0, min(active[cell, 1] * lanes, intervals) - active[cell, 0] * lanes)
    return count


@njit(cache=True)
def _fastest(speeds: Array, reach: Array, active: Array, lanes: int) -> float:
    fastest = 0.0
    for cell in range(len(active)):
        for interval in range(active[cell, 0] * lanes, active[cell, 1] * lanes):
            fastest = max(fastest, _rate(speeds, reach, cell, interval))
    return fastest


@njit(cache=True, error_model="numpy")
def _learning_by_rate(speeds: Array, reach: Array, masses: Array, fastest: float) -> Array:
    """∫|v|² |ρ| over the cells on each rung of crossing rates, from `fastest` down."""
    learning = np.zeros(_RUNGS)
    for cell in range(len(masses)):
        for interval in range(masses.shape[1]):
            if masses[cell, interval] > 0:
                below = _RUNGS_PER_OCTAVE * np.log2(fastest / _rate(speeds, reach, cell, interval))
                squared = speeds[cell, 2] * reach[1, interval] ** 2 + (speeds[cell, 0] ** 2 if reach[0, 0] else 0.0)
                learning[max(0, int(below)) if below < _RUNGS else _RUNGS - 1] += masses[cell, interval] * squared
    return learning


@njit(cache=True, error_model="numpy")
def _slow_to(speeds: Array, reach: Array, rate: float, pace: Array) -> None:
    for cell in range(len(pace)):
        for interval in range(pace.shape[1]):
            pace[cell, interval] = min(1.0, rate / _rate(speeds, reach, cell, interval))
