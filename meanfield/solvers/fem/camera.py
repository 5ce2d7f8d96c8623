"""Small pictures of the density for the film."""

from itertools import combinations

import numpy as np
from scipy import sparse

from meanfield.arrays import Array
from meanfield.results.basis import BOXES
from meanfield.results.grid import jacobians, positions
from meanfield.solvers.fem.space import Space
from meanfield.solvers.watcher import Record

_PIXELS = {2: 192, 3: 96, 4: 64}


class Camera:
    """Pairwise marginals of the non-negative density. Each quadrature point's mass is spread over its own patch."""

    def __init__(self, space: Space) -> None:
        self.space, self.box = space, space.grid.box
        self.pixels = _PIXELS[len(self.box)]
        low, high = _patches(space)
        first = int(space.grid.is_product)
        self._inner = {first + j: self._overlap(low[:, j], high[:, j], first + j) for j in range(low.shape[1])}
        self._pairs = {pair: _row_products(*(self._inner[j] for j in pair)) for pair in combinations(self._inner, 2)}
        if space.grid.a_edges is not None:
            ends = space.grid.a_edges[:-1, None] + np.cumsum(space.a_weights, axis=1)
            self._along_a = self._overlap(space.chunked(ends - space.a_weights).ravel(), space.chunked(ends).ravel(), 0)

    def __call__(self, u: Array, masses: Array) -> Record:
        """Collective."""
        space, n, size = self.space, self.pixels, len(self.box)
        per_cell, product = len(space.basis.points), space.grid.is_product
        with_a = np.zeros((size, n, space.axis.a.size))
        plain, signed = np.empty((2, space.owned * per_cell))
        wanted = np.pad(masses, ((0, 0), (0, space.chunks * space.lanes - masses.shape[1])))
        for piece in space.pieces():
            points = space.point_masses(u, piece).clip(0)
            held = np.einsum("ckqnl->ckl", points)
            points *= (wanted[piece].reshape(held.shape) / np.maximum(held, 1e-300) * (held > 0))[:, :, None, None]
            rows = slice(piece.start * per_cell, piece.stop * per_cell)
            points = points.transpose(0, 2, 1, 3, 4).reshape(rows.stop - rows.start, -1)
            plain[rows] = points.sum(axis=1)
            signed[rows] = points @ space.axis.a.ravel() if product else plain[rows] * space.points[piece, :, 0].ravel()
            for j in self._inner if product else ():
                with_a[j] += self._inner[j][rows].T @ points
        area = np.outer(*[np.ptp(self.box, axis=1) / n] * 2)

        def image(pair: tuple[int, int], weights: Array) -> Array:
            summed = self._pairs[pair].T @ weights if pair in self._pairs else self._along_a.T @ with_a[pair[1]].T
            return summed.reshape(n, n) / area[pair]

        images = {"marginals": [image(pair, plain) for pair in combinations(range(size), 2)]}
        if size > 2:
            images["signed_mass"] = [image(pair, signed) for pair in combinations(range(1, size), 2)]
        return {name: space.team.sum(np.array(stack)).astype(np.float32) for name, stack in images.items()}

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


def _patches(space: Space) -> tuple[Array, Array]:
    """A box (points, D) for each quadrature point. On a rectilinear mesh the boxes tile the cells exactly."""
    vertices, points, weights = space.partition.vertices[: space.owned], space.basis.points, space.basis.weights
    extent, size = np.ptp(vertices, axis=1)[:, None], points.shape[1]
    if space.grid.cell in BOXES:
        below = np.array([[weights[points[:, j] < x[j] - 1e-9].sum() for j in range(size)] for x in points])
        level = np.array([[weights[np.abs(points[:, j] - x[j]) < 1e-9].sum() for j in range(size)] for x in points])
        centre = positions(space.grid.cell, vertices, below + level / 2)
        half = np.einsum("cqij,qj->cqi", np.abs(jacobians(space.grid.cell, vertices, points)), level / 2)
    else:
        centre, half = space.points, 0.6 * extent * (weights[:, None] / weights.sum()) ** (1 / size)
    return (centre - half).reshape(-1, size), (centre + half).reshape(-1, size)


def _row_products(left: sparse.csr_array, right: sparse.csr_array) -> sparse.csr_array:
    """Row by row, the Kronecker product."""
    entries = left.tocoo()
    paired = right[entries.row].tocoo()
    columns = entries.col[paired.row] * right.shape[1] + paired.col
    shape = (left.shape[0], left.shape[1] * right.shape[1])
    return sparse.csr_array((entries.data[paired.row] * paired.data, (entries.row[paired.row], columns)), shape)
