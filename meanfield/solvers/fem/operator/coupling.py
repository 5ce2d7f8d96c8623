"""The two ends of the coupling through V: from the density to the output, and from the drive c to the velocity.

Both use σ at the nodes of a continuous interpolant, on as few states as span the rest.
"""

from collections.abc import Callable
from functools import cache, partial
from typing import Literal

import numpy as np

from meanfield.arrays import Array
from meanfield.compute.compiling import compiled
from meanfield.compute.packs import larger, load, magnitude, peek, specialised, store, total, zeros
from meanfield.compute.threads import side_by_side
from meanfield.mesh.basis import BOXES, SIMPLICES, lagrange, lagrange_table
from meanfield.mesh.grid import are_affine, determinants, jacobians
from meanfield.model.equation import Equation
from meanfield.solvers.fem.operator import sigma
from meanfield.solvers.fem.operator.layout import Velocity
from meanfield.solvers.fem.operator.tables import SIMPLEX_MARGIN, facets
from meanfield.solvers.fem.space import Space

_PACK = 4


class Coupling:
    """A `skeleton` names the network's inputs that are tabulated, and the matrix with σ = matrix @ σ[those]."""

    def __init__(
        self, equation: Equation, space: Space, skeleton: tuple[Array, Array | None] | None = None, threads: int = 1
    ) -> None:
        self.expansion: Array | None
        states, self.expansion = skeleton or (np.arange(equation.size), None)
        self.space, self.alpha, self.threads = space, equation.alpha, threads
        grid, partition, degree = space.grid, space.partition, space.grid.interpolant_degree
        nodes, self.numbers = partition.continuous_nodes(degree)
        self._sigma = sigma.at_nodes(equation.features.on(states), nodes, grid.is_product, threads)
        self._node_count, gain = len(nodes), equation.motion.gain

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
        self._cell_shares = sigma.worthwhile_shares(cells, self._sample.size // 2, threads)

    def output(self, moments: Array) -> Array:
        """α ∫ a σ dν (K,), from ∫ a ρ da (owned cells, basis). Collective."""
        space = self.space
        at_points = moments if space.grid.cell in BOXES else moments @ space.basis.at_points.T
        at_nodes = (at_points * space.measure[: space.owned]) @ self._to_nodes
        nodal = _add_up(at_nodes, self.numbers, self._node_count)
        output = self.alpha * space.ranks.sum(self._sigma.over_nodes(nodal))
        return output if self.expansion is None else self.expansion @ output

    def drive(self, drive: Array) -> None:
        """Set `velocity` and `speeds`, with the rates of the parameters in them, for the drive α c (K,)."""
        c = (drive if self.expansion is None else drive @ self.expansion) / self.alpha
        side_by_side(partial(self._fill_cells, self._sigma.over_states(c)), self._cell_shares, self.threads)

    def _fill_cells(self, g: Array, cells: slice) -> None:
        geometry = self._sample, self._metric, self._volume, *self._rules
        self._fill(cells.start, cells.stop, g, self.numbers, *geometry, *self.velocity, self.speeds)


def _padded(rows: Array, mode: Literal["edge", "constant"]) -> Array:
    return np.pad(rows, [(0, -len(rows) % _PACK), *[(0, 0)] * (rows.ndim - 1)], mode)


@compiled()
def _add_up(values: Array, numbers: Array, count: int) -> Array:
    sums = np.zeros(count)
    for k in range(values.size):
        sums[np.uintp(peek(numbers, k))] += peek(values, k)
    return sums


@cache
def _velocity_kernel(size: int, simplex: bool) -> Callable[..., None]:
    @specialised(size, simplex)
    def fill(
        first: int,
        last: int,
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
        """`metric` (cells, D, D, points) is J⁻¹ k J⁻ᵀ and `volume` is |det J|. On affine cells they hold one pack."""
        inner, outer, stride = len(weights), normals.shape[1], volume.shape[1]
        batch, nodes, fastest = 64, numbers.shape[1], np.empty((2, _PACK))
        nodal, sampled = np.zeros((batch, nodes)), np.empty((batch, sample.shape[1]))
        for start in range(first, last, batch):
            count = min(batch, last - start)
            for k in range(count):
                for j in range(nodes):
                    nodal[k, j] = peek(g, peek(numbers, (start + k) * nodes + j))
            np.dot(nodal[:count], sample, sampled[:count])
            for k in range(count):
                cell, origin = start + k, k * sample.shape[1]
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
