"""Less work: which cells are updated at all, and which are too fast and too empty to set the step.

The fastest places lie in the corners of the box, where |a| is large and there is next to no mass. Rather than
shorten the step for them, their velocity is scaled down to what the step can carry. That conserves mass, and keeps
the paths along which it moves.
"""

import numpy as np

from meanfield.arrays import Array
from meanfield.compute.compiling import compiled
from meanfield.compute.packs import load, magnitude, peek, spliced, store, zeros
from meanfield.compute.threads import shares, side_by_side
from meanfield.solvers.fem.space import Space

_PACK = 4  # divides the lanes of a product mesh
_UNKNOWNS_PER_THREAD = 400_000  # of a survey, which only reads them
_RUNG_BITS = 3  # of a float's mantissa, which with its exponent make a quick logarithm
_RUNGS = np.ravel(2.0 ** -np.arange(7)[:, None] * np.linspace(1, 0.5, 2**_RUNG_BITS, endpoint=False))


class Region:
    """Masses and paces are kept for each cell of w times each node in a. All methods but `slow_to` are collective."""

    def __init__(self, space: Space, frozen_mass: float | None, threads: int = 1) -> None:
        """A cell is frozen until it or a neighbour holds more than `frozen_mass`. With None, no cell is."""
        self.space, self.threads = space, threads
        self.frozen_mass = -1.0 if frozen_mass is None else frozen_mass
        self.freezes, self.last_fastest = frozen_mass is not None, 0.0
        local, nodes = space.partition.local, space.axis.a.size
        self.active = np.zeros((local, 2), dtype=np.int64)
        self.pace = np.ones((local, nodes))
        self._masses = np.zeros((space.owned, nodes))  # of |ρ|, at the last survey
        self._weights = space.chunked(space.a_weights).ravel()
        # A nodal basis gives the L¹ norm itself, and an orthonormal one a bound on it.
        volumes = space.measure[: space.owned].sum(axis=1, keepdims=True)
        self._sizes = space.mass if len(space.basis.points) == space.basis.size else np.sqrt(space.mass * volumes)
        self._reach = np.abs(np.broadcast_arrays(space.axis.inverse_width[:, None], space.axis.a)).reshape(2, -1)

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
        return self._weigh(u, self._masses)

    def norm(self, u: Array) -> float:
        """∫ |ρ|"""
        return self._weigh(u, np.empty_like(self._masses))

    def _weigh(self, u: Array, masses: Array) -> float:
        def weigh(cells: slice) -> float:
            return _weigh(u[cells], self._sizes[cells], self._weights, self.active[cells], masses[cells])

        parts = shares(self.space.owned, int(np.clip(u.size // _UNKNOWNS_PER_THREAD, 1, self.threads)))
        return float(self.space.ranks.sum(sum(side_by_side(weigh, parts, self.threads), 0.0)))

    def grow(self) -> float:
        """Extend the region one cell beyond the mass, and return the unknowns in it.

        It never shrinks, so outside it all arrays of unknowns are zero.
        """
        space, occupied = self.space, np.empty_like(self.active)
        _find_occupied(self._masses.reshape(space.owned, *space.axis.a.shape), self.frozen_mass, occupied)
        space.partition.exchange(occupied)
        intervals = _grow(self.active, occupied, space.partition.neighbour, space.lanes, space.grid.a_cells)
        space.partition.exchange(self.active)
        return float(space.ranks.sum(intervals)) * space.basis.size * space.grid.a_nodes

    def fastest(self, speeds: Array) -> float:
        """The most cells that are crossed in unit time, anywhere in the region."""
        own = _fastest(speeds, self._reach, self.active, self.space.axis.a[0].size)
        self.last_fastest = float(self.space.ranks.max(own))
        return self.last_fastest

    def heeded(self, speeds: Array, fastest: float, slowed: float) -> float:
        """The least fraction of `fastest` at which slowing takes at most the share `slowed` of ∫|v|² dν.

        That integral is the rate at which the network learns.
        """
        if not (slowed and fastest):
            return 1.0
        learning = self.space.ranks.sum(_learning_by_rate(speeds, self._reach, self._masses, fastest))
        lost = (1 - _RUNGS[:, None] / _RUNGS).clip(0) @ learning
        return float(_RUNGS[lost <= slowed * learning.sum()].min(initial=1.0))

    def slow_to(self, speeds: Array, rate: float) -> None:
        _slow_to(speeds, self._reach, rate, self.pace)


@spliced
def _rate(speeds: Array, reach: Array, cell: int, node: int) -> float:
    return speeds[cell, 0] * reach[0, node] + speeds[cell, 1] * reach[1, node]


@compiled(fastmath={"reassoc", "contract"})
def _weigh(u: Array, sizes: Array, weights: Array, active: Array, masses: Array) -> float:
    chunks, size, nodes, lanes = u.shape[1:]
    width = nodes * lanes
    masses[:] = 0.0
    for cell in range(len(sizes)):
        for chunk in range(active[cell, 0], active[cell, 1]):
            for node in range(0, width, _PACK if lanes > 1 else 1):
                origin, at = (cell * chunks + chunk) * size * width + node, chunk * width + node
                if lanes > 1:
                    summed = zeros(_PACK)
                    for i in range(size):
                        summed += sizes[cell, i] * magnitude(load(u, origin + i * width, _PACK))
                    store(masses, cell * chunks * width + at, summed * load(weights, at, _PACK))
                else:
                    for i in range(size):
                        masses[cell, at] += sizes[cell, i] * abs(peek(u, origin + i * width)) * weights[at]
    return masses.sum()


@compiled()
def _find_occupied(masses: Array, frozen_mass: float, occupied: Array) -> None:
    cells, chunks, nodes, lanes = masses.shape
    for cell in range(cells):
        low, high = chunks * lanes, 0
        for chunk in range(chunks):
            for lane in range(lanes):
                mass = 0.0
                for node in range(nodes):
                    mass += masses[cell, chunk, node, lane]
                if mass > frozen_mass:
                    low, high = min(low, chunk * lanes + lane), chunk * lanes + lane + 1
        occupied[cell, 0], occupied[cell, 1] = low, high


@compiled()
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


@compiled()
def _fastest(speeds: Array, reach: Array, active: Array, width: int) -> float:
    fastest = 0.0
    for cell in range(len(active)):
        for node in range(active[cell, 0] * width, active[cell, 1] * width):
            fastest = max(fastest, _rate(speeds, reach, cell, node))
    return fastest


@compiled(error_model="numpy")
def _learning_by_rate(speeds: Array, reach: Array, masses: Array, fastest: float) -> Array:
    """∫|v|² |ρ| over the places whose crossing rate rounds up to each of the rungs times `fastest`."""
    learning, one = np.zeros(len(_RUNGS)), np.float64(1.0).view(np.int64)
    for cell in range(len(masses)):
        along_a = speeds[cell, 0] ** 2 if reach[0, 0] else 0.0
        for node in range(masses.shape[1]):
            bits = np.float64(_rate(speeds, reach, cell, node) * (1 / fastest)).view(np.int64)
            below = int((one - bits) >> (52 - _RUNG_BITS))
            squared = speeds[cell, 2] * reach[1, node] ** 2 + along_a
            learning[min(max(below, 0), len(_RUNGS) - 1)] += masses[cell, node] * squared
    return learning


@compiled(error_model="numpy")
def _slow_to(speeds: Array, reach: Array, rate: float, pace: Array) -> None:
    for cell in range(len(pace)):
        for node in range(pace.shape[1]):
            pace[cell, node] = min(1.0, rate / _rate(speeds, reach, cell, node))
