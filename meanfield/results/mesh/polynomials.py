"""A stored solution as one polynomial on each block, which is a cell of the inner weights times an interval of a."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from meanfield.arrays import Array
from meanfield.compute.shards import Shards, pieces
from meanfield.mesh.basis import basis, quadrature
from meanfield.mesh.grid import Grid, measures

_FINE_DEGREES = {2: 63, 3: 27, 4: 15}  # by dimension: a few thousand points in a block


class Polynomials:
    """Blocks are numbered cell × a_cells + interval. Coefficients are (blocks, modes in w, nodes in a)."""

    def __init__(self, grid: Grid) -> None:
        self.grid, self._basis = grid, basis(grid.cell, grid.degree)

    def read(self, shards: Shards, blocks: Array) -> tuple[Array, Array]:
        """The coefficients of the `blocks`, and their repaired masses."""
        grid, size = self.grid, self._basis.size
        cell, interval = np.divmod(blocks, grid.a_cells)
        cells, row = np.unique(cell, return_inverse=True)
        coefficients = np.empty((len(blocks), size, grid.a_nodes))
        for piece in pieces(len(cells), 8 * size * grid.a_cells * grid.a_nodes):
            stored = shards.take("coefficients", cells[piece]).reshape(piece.stop - piece.start, size, -1, grid.a_nodes)
            here = (piece.start <= row) & (row < piece.stop)
            coefficients[here] = stored[row[here] - piece.start, :, interval[here]]
        return self._basis.in_modes(coefficients), shards.take("mass", cells)[row, interval]

    def at_own_points(self, coefficients: Array, reference: Array, place: Array) -> Array:
        """Each of n blocks at its own m points: `reference` (n, m, D) in the cell, `place` (n, m) in the interval."""
        n, m = place.shape
        in_w = self._basis.modes(reference.reshape(n * m, -1)).reshape(n, m, -1)
        return np.vecdot(in_w @ coefficients, self._a_values(place.ravel()).reshape(n, m, -1))

    def at_same_points(self, coefficients: Array, reference: Array, place: Array) -> Array:
        """Every block at the same product of points, as (blocks, len(reference), len(place))."""
        return self._basis.modes(reference) @ (coefficients @ self._a_values(place).T)

    def positive_integrals(self, coefficients: Array, blocks: Array, function: Callable[[Array], Array]) -> Array:
        """Over each block, the integral of a `function` of the polynomial's positive part."""
        grid, (reference, weights, in_w, in_a, a_weights) = self.grid, self._fine_quadrature
        cell, interval = np.divmod(blocks, grid.a_cells)
        integrals = np.empty(len(blocks))
        for piece in pieces(len(blocks), 8 * len(weights) * max(len(a_weights), 9)):
            values = np.maximum(in_w @ (coefficients[piece] @ in_a.T), 0.0)
            cells, row = np.unique(cell[piece], return_inverse=True)
            volumes = measures(grid.cell, grid.nodes[grid.cells[cells]], reference, weights)[row]
            integrals[piece] = np.vecdot(function(values) @ a_weights, volumes)
        return integrals if grid.a_edges is None else integrals * np.diff(grid.a_edges)[interval]

    def repair_factors(self, coefficients: Array, blocks: Array, masses: Array) -> Array:
        """What scales each block's positive part to its repaired mass."""
        positive = self.positive_integrals(coefficients, blocks, lambda values: values)
        return np.divide(masses, positive, out=np.zeros_like(masses), where=positive > 0)

    def _a_values(self, place: Array) -> Array:
        grid = self.grid
        return basis("interval", grid.degree).values(place[:, None]) if grid.is_product else np.ones((len(place), 1))

    @cached_property
    def _fine_quadrature(self) -> tuple[Array, Array, Array, Array, Array]:
        """Far more points than the polynomial needs, because its positive part has a kink."""
        grid = self.grid
        degree = max(2 * grid.degree, _FINE_DEGREES[len(grid.box)])
        place, a_weights = quadrature("interval", degree if grid.is_product else 0)
        reference, weights = quadrature(grid.cell, degree)
        return reference, weights, self._basis.modes(reference), self._a_values(place[:, 0]), a_weights
