"""The two ends of the coupling through V: from the density to the output, and from the drive c to the velocity.

Both use σ at the nodes of a continuous interpolant, on as few states as span the rest.
"""

from collections.abc import Callable
from functools import cache, partial
from typing import Literal, NamedTuple

import numpy as np

from meanfield.arrays import Array
from meanfield.compute.compiling import compiled
from meanfield.compute.packs import larger, load, magnitude, peek, specialised, store, total, zeros
from meanfield.compute.threads import shares, side_by_side
from meanfield.mesh.basis import BOXES, SIMPLICES, lagrange, lagrange_table
from meanfield.mesh.grid import are_affine, determinants, jacobians
from meanfield.model.equation import Equation
from meanfield.solvers.fem.operator import sigma
from meanfield.solvers.fem.operator.layout import Velocity
from meanfield.solvers.fem.operator.tables import SIMPLEX_MARGIN, facets
from meanfield.solvers.fem.space import Space

_PACK = 4
_BATCH = 64  # cells for each matrix product, whose operands stay in the cache
PRODUCTS_PER_THREAD = 400_000  # multiplications: with fewer, waking a thread takes about as long as its share


class _Patch(NamedTuple):
    """One thread's run of cells. It has its own copy of the nodes that it shares, so it waits for no other."""

    cells: slice
    numbers: Array  # (cells, nodes of a cell), among the patch's nodes
    node_count: int
    sigma: sigma.Table | sigma.RunningSums


class Coupling:
    """A `skeleton` names the network's inputs that are tabulated, and the matrix with σ = matrix @ σ[those]."""

    def __init__(
        self, equation: Equation, space: Space, skeleton: tuple[Array, Array | None] | None = None, threads: int = 1
    ) -> None:
        self.expansion: Array | None
        states, self.expansion = skeleton or (np.arange(equation.size), None)
        self.space, self.alpha, self.threads = space, equation.alpha, threads
        grid, partition, degree = space.grid, space.partition, space.grid.interpolant_degree
        (nodes, numbers), gain = partition.continuous_nodes(degree), equation.motion.gain

        # Points are handled in packs: the volume's, then the facets', each padded with weightless copies.
        rule, in_cell = facets(grid.cell, grid.degree), space.basis.points
        volume, surface = _padded(in_cell, "edge"), _padded(rule.points, "edge")
        points = np.vstack([volume, surface])
        table = lagrange_table(grid.cell, degree, points)
        self._sample = np.vstack([gain[0] * table[0, : len(volume)], *table[1:]]).T.copy()
        self._to_nodes = table[0, : len(in_cell)].copy()
        corners = jacobians(grid.cell, partition.vertices, lagrange(grid.cell, 1).points)
        affine = are_affine(corners)
        jacobian = (
            np.repeat(corners[:, :1], _PACK, axis=1) if affine else jacobians(grid.cell, partition.vertices, points)
        )
        inverse = np.linalg.inv(jacobian)
        metric = (inverse * gain[int(grid.is_product) :]) @ inverse.swapaxes(2, 3)
        self._metric, self._volume = metric.transpose(0, 2, 3, 1).copy(), np.abs(determinants(jacobian))
        self._rules = _padded(space.basis.weights, "constant"), _padded(rule.normals, "constant").T.copy()
        cells, size = partition.local, points.shape[1]
        self._fill = _velocity_kernel(size, grid.cell in SIMPLICES)
        self.velocity = Velocity(
            *(np.empty((cells, *shape)) for shape in ([len(volume)], [size, len(volume)], [len(surface)]))
        )
        self.speeds = np.empty((cells, 3))  # the largest |g|, cells crossed in unit time at |a| = 1, and |∇g|²

        features, self._patches = equation.features.on(states), []
        products = cells * self._sample.size // 2 + len(nodes) * sigma.counted_states(features, len(states))
        for share in shares(cells, int(np.clip(products // PRODUCTS_PER_THREAD, 1, threads))):
            used, own_numbers = np.unique(numbers[share], return_inverse=True)
            at_nodes = sigma.at_nodes(features, nodes[used], grid.is_product)
            self._patches.append(_Patch(share, own_numbers.astype(np.int32), len(used), at_nodes))
        self._no_output = np.zeros(len(states))

    def output(self, moments: Array) -> Array:
        """α ∫ a σ dν (K,), from ∫ a ρ da (owned cells, basis). Collective."""
        space = self.space
        at_points = moments if space.grid.cell in BOXES else moments @ space.basis.at_points.T
        parts = side_by_side(partial(self._output_of, at_points), self._patches, self.threads)
        output = self.alpha * space.ranks.sum(sum(parts, self._no_output))
        return output if self.expansion is None else self.expansion @ output

    def drive(self, drive: Array) -> None:
        """Set `velocity` and `speeds`, with the rates of the parameters in them, for the drive α c (K,)."""
        c = (drive if self.expansion is None else drive @ self.expansion) / self.alpha
        side_by_side(partial(self._drive_patch, c), self._patches, self.threads)

    def _output_of(self, at_points: Array, patch: _Patch) -> Array:
        owned = at_points[patch.cells], self.space.measure[patch.cells]
        return patch.sigma.over_nodes(_at_nodes(*owned, self._to_nodes, patch.numbers, patch.node_count))

    def _drive_patch(self, c: Array, patch: _Patch) -> None:
        geometry, g = (self._sample, self._metric, self._volume, *self._rules), patch.sigma.over_states(c)
        self._fill(patch.cells.start, g, patch.numbers, *geometry, *self.velocity, self.speeds)


def _padded(rows: Array, mode: Literal["edge", "constant"]) -> Array:
    return np.pad(rows, [(0, -len(rows) % _PACK), *[(0, 0)] * (rows.ndim - 1)], mode)


@compiled()
def _at_nodes(at_points: Array, measure: Array, to_nodes: Array, numbers: Array, count: int) -> Array:
    """The integrals against each of `count` nodes' functions, over the cells that `at_points` has."""
    sums, (points, nodes) = np.zeros(count), to_nodes.shape
    weighted, in_cells = np.empty((_BATCH, points)), np.empty((_BATCH, nodes))
    for start in range(0, len(at_points), _BATCH):
        cells = min(_BATCH, len(at_points) - start)
        for k in range(cells):
            for q in range(points):
                weighted[k, q] = at_points[start + k, q] * measure[start + k, q]
        np.dot(weighted[:cells], to_nodes, in_cells[:cells])
        for k in range(cells * nodes):
            sums[np.uintp(peek(numbers, start * nodes + k))] += peek(in_cells, k)
    return sums


@cache
def _velocity_kernel(size: int, simplex: bool) -> Callable[..., None]:
    @specialised(size, simplex)
    def fill(
        first: int,
        g: Array,
        numbers: Array,
        sample: Array,
        metric: Array,
        volume: Array,
        weights: Array,
        normals: Array,
        along_a: Array,
        along_w: Array,
        normal: Array,
        speeds: Array,
    ) -> None:
        """On the cells from `first` on that `numbers` has.

        `metric` (cells, D, D, points) is J⁻¹ k J⁻ᵀ and `volume` is |det J|. On affine cells they hold one pack.
        """
        inner, outer, stride = len(weights), normals.shape[1], volume.shape[1]
        nodes, fastest = numbers.shape[1], np.empty((2, _PACK))
        nodal, sampled = np.zeros((_BATCH, nodes)), np.empty((_BATCH, sample.shape[1]))
        for start in range(0, len(numbers), _BATCH):
            count = min(_BATCH, len(numbers) - start)
            for k in range(count):
                for j in range(nodes):
                    nodal[k, j] = peek(g, peek(numbers, (start + k) * nodes + j))
            np.dot(nodal[:count], sample, sampled[:count])
            for k in range(count):
                cell, origin = first + start + k, k * sample.shape[1]
                fastest_a = fastest_w = squares = zeros(_PACK)
                for p in range(0, inner + outer, _PACK):
                    at = p if stride > _PACK else 0
                    scale = load(volume, cell * stride + at, _PACK)
                    if p < inner:
                        scale *= load(weights, p, _PACK)
                    outward = crossing = diagonal = zeros(_PACK)
                    for d in range(size):
                        speed = zeros(_PACK)
                        for e in range(size):
                            slope = load(sampled, origin + inner + e * (inner + outer) + p, _PACK)
                            speed += load(metric, ((cell * size + d) * size + e) * stride + at, _PACK) * slope
                        crossing, diagonal = crossing + magnitude(speed), diagonal + speed
                        squares += speed * load(sampled, origin + inner + d * (inner + outer) + p, _PACK)
                        if p < inner:
                            store(along_w, (cell * size + d) * inner + p, scale * speed)
                        else:
                            outward += load(normals, d * outer + p - inner, _PACK) * speed
                    if simplex:
                        crossing = SIMPLEX_MARGIN * 0.5 * (crossing + magnitude(diagonal))
                    fastest_w = larger(crossing, fastest_w)
                    if p < inner:
                        store(along_a, cell * inner + p, scale * load(sampled, origin + p, _PACK))
                        fastest_a = larger(magnitude(load(sampled, origin + p, _PACK)), fastest_a)
                    else:
                        store(normal, cell * outer + p - inner, scale * outward)
                store(fastest, 0, fastest_a)
                store(fastest, _PACK, fastest_w)
                for j in range(2):
                    speeds[cell, j] = max(max(fastest[j, 0], fastest[j, 1]), max(fastest[j, 2], fastest[j, 3]))
                speeds[cell, 2] = total(squares) / (inner + outer)

    return fill
