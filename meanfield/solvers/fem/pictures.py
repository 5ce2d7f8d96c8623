"""Small pictures of the density for the film."""

from itertools import combinations

import numpy as np
from scipy import sparse

from meanfield.arrays import Array
from meanfield.compute.shards import pieces
from meanfield.mesh.basis import BOXES, basis, quadrature
from meanfield.mesh.grid import jacobians, measures, positions
from meanfield.solvers.fem.space import Space
from meanfield.stepping.context import Record

_PIXELS = {2: 192, 3: 96, 4: 64}
_POINTS = (1.2e5, 5e5)  # a coarse mesh is sampled at 4 for each unknown within these, so that its cells do not show


class Pictures:
    """Pairwise marginals of the non-negative density, from samples that each stand for a small box."""

    def __init__(self, space: Space) -> None:
        grid, vertices = space.grid, space.partition.vertices[: space.owned]
        self.space, self.box = space, grid.box
        self.pixels = _PIXELS[len(self.box)]
        points = np.clip(4 * grid.dofs, *_POINTS)
        side = max(grid.degree + 1, int((points / len(grid.cells) / grid.a_cells) ** (1 / len(self.box))))
        reference, weights, half = _patches(grid.cell, vertices, side)
        self._in_w, self._measure = space.basis.values(reference), measures(grid.cell, vertices, reference, weights)
        self._x = positions(grid.cell, vertices, reference).reshape(-1, reference.shape[1])
        first = int(grid.is_product)
        self._inner = {
            first + j: self._overlap(x - h, x + h, first + j)
            for j, (x, h) in enumerate(zip(self._x.T, half.T, strict=True))
        }
        self._pairs = {pair: _row_products(*(self._inner[j] for j in pair)) for pair in combinations(self._inner, 2)}
        self._in_a, self._a = np.ones((1, 1)), np.ones(1)
        if grid.a_edges is not None:
            self._in_a = basis("interval", grid.degree).values((np.arange(side)[:, None] + 0.5) / side)
            ends = np.linspace(grid.a_edges[:-1], grid.a_edges[1:], side + 1)  # (side + 1, intervals)
            self._a = (ends[1:] + ends[:-1]).ravel() / 2
            self._along_a = self._overlap(ends[:-1].ravel(), ends[1:].ravel(), 0)

    def __call__(self, u: Array, masses: Array) -> Record:
        """Collective."""
        space, n, size = self.space, self.pixels, len(self.box)
        per_cell, product = len(self._in_w), space.grid.is_product
        with_a = np.zeros((size, n, len(self._a)))
        plain, signed = np.empty((2, len(self._x)))
        for piece in pieces(space.owned, 16 * per_cell * len(self._a)):
            rows = slice(piece.start * per_cell, piece.stop * per_cell)
            points = self._sample(u[piece], self._measure[piece], masses[piece])
            plain[rows] = points @ np.ones(len(self._a))
            signed[rows] = points @ self._a if product else plain[rows] * self._x[rows, 0]
            for j in self._inner if product else ():
                with_a[j] += self._inner[j][rows].T @ points
        area = np.outer(*[np.ptp(self.box, axis=1) / n] * 2)

        def image(pair: tuple[int, int], weights: Array) -> Array:
            summed = self._pairs[pair].T @ weights if pair in self._pairs else self._along_a.T @ with_a[pair[1]].T
            return summed.reshape(n, n) / area[pair]

        images = {"marginals": [image(pair, plain) for pair in combinations(range(size), 2)]}
        if size > 2:
            images["signed_mass"] = [image(pair, signed) for pair in combinations(range(1, size), 2)]
        return {name: space.ranks.sum(np.array(stack)).astype(np.float32) for name, stack in images.items()}

    def _sample(self, u: Array, measure: Array, masses: Array) -> Array:
        """The mass of each sample, as (cell × point in w, point in a × interval)."""
        cells, intervals = masses.shape
        coefficients = u.transpose(0, 2, 3, 1, 4).reshape(cells, u.shape[2], u.shape[3], -1)[..., :intervals]
        values = self._in_w @ (self._in_a @ coefficients).reshape(cells, u.shape[2], -1)
        np.maximum(values, 1e-200, out=values)  # a cell that is positive only between the samples keeps its mass
        held = (measure[:, None] @ values).reshape(cells, -1, intervals).sum(axis=1)
        values *= np.tile(masses / held, len(self._in_a))[:, None]
        values *= measure[:, :, None]
        return values.reshape(-1, values.shape[2])

    def _overlap(self, low: Array, high: Array, axis: int) -> sparse.csr_array:
        """(patches, pixels): the share of each interval [low, high] in each pixel along `axis`."""
        start, end = (((x - self.box[axis, 0]) / np.ptp(self.box[axis])).clip(0, 1) * self.pixels for x in (low, high))
        start = start.clip(max=self.pixels - 2e-9)
        end = np.maximum(end, start + 1e-9)
        counts = np.ceil(end).astype(int) - start.astype(int)
        row = np.repeat(np.arange(len(low)), counts)
        pixel = start.astype(int)[row] + np.arange(len(row)) - (np.cumsum(counts) - counts)[row]
        share = (np.minimum(end[row], pixel + 1) - np.maximum(start[row], pixel)) / (end - start)[row]
        return sparse.csr_array((share, (row, pixel)), (len(low), self.pixels))


def _patches(cell: str, vertices: Array, side: int) -> tuple[Array, Array, Array]:
    """Reference points, their weights, and the half-widths (points, D) of boxes that tile rectilinear cells exactly."""
    size = vertices.shape[2]
    if cell in BOXES:
        points = (np.indices([side] * size).reshape(size, -1).T + 0.5) / side
        weights, half = (
            np.full(len(points), 1 / len(points)),
            np.abs(jacobians(cell, vertices, points)).sum(axis=3) / side / 2,
        )
    else:
        points, weights = quadrature(cell, min(2 * side, 14))
        half = 0.6 * np.ptp(vertices, axis=1)[:, None] * (weights[:, None] / weights.sum()) ** (1 / size)
    return points, weights, half.reshape(-1, size)


def _row_products(left: sparse.csr_array, right: sparse.csr_array) -> sparse.csr_array:
    """Row by row, the Kronecker product."""
    entries = left.tocoo()
    paired = right[entries.row].tocoo()
    columns = entries.col[paired.row] * right.shape[1] + paired.col
    shape = (left.shape[0], left.shape[1] * right.shape[1])
    return sparse.csr_array((entries.data[paired.row] * paired.data, (entries.row[paired.row], columns)), shape)
