"""Small pictures of the density for the film."""

from itertools import combinations, permutations

import numpy as np
from scipy import sparse

from meanfield.arrays import Array
from meanfield.compute.compiling import compiled
from meanfield.mesh.basis import BOXES, basis
from meanfield.mesh.grid import jacobians, measures, positions
from meanfield.solvers.fem.space import Space

_PIXELS = {2: 192, 3: 96, 4: 64}  # along a side, by the number of parameters
_POINTS = (1.2e5, 5e5)  # a coarse mesh is sampled at 4 for each unknown within these, so that its cells do not show
_UNSEEN = 1e-5  # the most mass that is left out in all, in cells far too faint for any colour
_TINY = 1e-200  # in place of 0, so that a cell that is positive only between the samples keeps its mass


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
        inner = {
            first + j: self._overlap(x - h, x + h, first + j)
            for j, (x, h) in enumerate(zip(self._x.T, half.T, strict=True))
        }
        self._pairs = {pair: _row_products(*(inner[j] for j in pair)) for pair in combinations(inner, 2)}
        self._in_a, self._a = np.ones((1, 1)), np.ones(1)
        beside_a = sparse.csr_array((len(self._x), 0))  # (samples in w, pixels of each inner weight in turn)
        if grid.a_edges is not None:
            self._in_a = basis("interval", grid.degree).values((np.arange(side)[:, None] + 0.5) / side)
            ends = np.linspace(grid.a_edges[:-1], grid.a_edges[1:], side + 1, axis=1)  # (intervals, side + 1)
            self._a = (ends[:, 1:] + ends[:, :-1]).ravel() / 2
            self._along_a = self._overlap(ends[:, :-1].ravel(), ends[:, 1:].ravel(), 0)
            beside_a = sparse.hstack(list(inner.values()), format="csr")
        self._beside_a = beside_a.indptr.astype(np.intp), beside_a.indices.astype(np.intp), beside_a.data

    def __call__(self, u: Array, masses: Array) -> dict[str, Array]:
        """The film's `marginals` and `signed_mass`, given the cells' non-negative `masses`. Collective."""
        grid, n, size = self.space.grid, self.pixels, len(self.box)
        with_a, (plain, signed) = np.zeros(((size - 1) * n, len(self._a))), np.zeros((2, len(self._x)))
        faint = _UNSEEN / (len(grid.cells) * grid.a_cells)
        tables = (np.ascontiguousarray(table) for table in (masses, self._measure, self._in_w, self._in_a, self._a))
        _add_samples(u, *tables, faint, self._beside_a, plain, signed, with_a)
        if not grid.is_product:
            signed = plain * self._x[:, 0]
        area = np.outer(*[np.ptp(self.box, axis=1) / n] * 2)

        def image(pair: tuple[int, int], weights: Array) -> Array:
            if pair in self._pairs:
                return (self._pairs[pair].T @ weights).reshape(n, n) / area[pair]
            return self._along_a.T @ with_a[(pair[1] - 1) * n : pair[1] * n].T / area[pair]

        images = {"marginals": [image(pair, plain) for pair in combinations(range(size), 2)]}
        if size > 2:
            images["signed_mass"] = [image(pair, signed) for pair in combinations(range(1, size), 2)]
        return {name: self.space.ranks.sum(np.array(stack)).astype(np.float32) for name, stack in images.items()}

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


@compiled(fastmath=True)
def _add_samples(
    u: Array,
    masses: Array,
    measure: Array,
    in_w: Array,
    in_a: Array,
    a: Array,
    faint: float,
    beside_a: tuple[Array, Array, Array],
    plain: Array,
    signed: Array,
    with_a: Array,
) -> None:
    """Sum the samples' masses over a into `plain`, times a into `signed`, and over w's pixels into `with_a`."""
    starts, pixels, shares = beside_a
    for cell in range(len(masses)):
        seen = np.flatnonzero(masses[cell] > faint)
        if not len(seen):
            continue
        first, stop = seen[0], seen[-1] + 1
        values = in_w @ _sampled_in_a(u[cell], in_a, first, stop)
        scales = _clip_to_masses(values, measure[cell], masses[cell, first:stop])
        columns = slice(first * len(in_a), stop * len(in_a))
        places = a[columns]
        for point in range(len(in_w)):
            row, line, total, moment = cell * len(in_w) + point, values[point], 0.0, 0.0
            weight = measure[cell, point]
            for k in range(len(line)):
                line[k] *= scales[k] * weight
                total += line[k]
                moment += line[k] * places[k]
            plain[row], signed[row] = total, moment
            for entry in range(starts[row], starts[row + 1]):
                target, share = with_a[pixels[entry], columns], shares[entry]
                for k in range(len(line)):
                    target[k] += share * line[k]


@compiled(fastmath=True)
def _sampled_in_a(u: Array, in_a: Array, first: int, stop: int) -> Array:
    """One cell's coefficients in w, as (basis function, interval × point in a)."""
    _, functions, nodes, lanes = u.shape
    sampled = np.empty((functions, (stop - first) * len(in_a)))
    for interval in range(first, stop):
        chunk, lane = divmod(interval, lanes)
        for function in range(functions):
            for point in range(len(in_a)):
                value = 0.0
                for node in range(nodes):
                    value += in_a[point, node] * u[chunk, function, node, lane]
                sampled[function, (interval - first) * len(in_a) + point] = value
    return sampled


@compiled(fastmath=True)
def _clip_to_masses(values: Array, measure: Array, masses: Array) -> Array:
    """Make `values` positive. Returns the factor for each column that gives each interval its mass."""
    held = np.zeros(values.shape[1])
    for point in range(len(values)):
        line, weight = values[point], measure[point]
        for k in range(len(line)):
            line[k] = max(line[k], _TINY)
            held[k] += weight * line[k]
    by_interval = held.reshape(len(masses), -1)
    for interval in range(len(masses)):
        by_interval[interval] = masses[interval] / by_interval[interval].sum()
    return held


def _patches(cell: str, vertices: Array, side: int) -> tuple[Array, Array, Array]:
    """Reference points, their weights, and the half-widths (points, D) of boxes that tile rectilinear cells exactly."""
    size = vertices.shape[2]
    corners = np.indices([side] * size).reshape(size, -1).T
    if cell in BOXES:
        points, volume = (corners + 0.5) / side, 1.0
        widths = np.abs(jacobians(cell, vertices, points)).sum(axis=3)
    else:
        # Cubes split into equal simplices by the order of the coordinates; those within x₁ > x₂ > … fill one such.
        offsets = np.array(list(permutations(range(1, size + 1)))) / (size + 1)
        ordered = (corners[:, None] + offsets).reshape(-1, size) / side
        points = -np.diff(ordered, append=0)
        points, volume = points[(points > 0).all(axis=1)], 1 / len(offsets)
        widths = np.repeat(np.ptp(vertices, axis=1)[:, None], len(points), axis=1)
    return points, np.full(len(points), volume / len(points)), widths.reshape(-1, size) / side / 2


def _row_products(left: sparse.csr_array, right: sparse.csr_array) -> sparse.csr_array:
    """Row by row, the Kronecker product."""
    entries = left.tocoo()
    paired = right[entries.row].tocoo()
    columns = entries.col[paired.row] * right.shape[1] + paired.col
    shape = (left.shape[0], left.shape[1] * right.shape[1])
    return sparse.csr_array((entries.data[paired.row] * paired.data, (entries.row[paired.row], columns)), shape)
