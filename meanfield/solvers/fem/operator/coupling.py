"""The two ends of the coupling through V: from the density to V, and from the drive c to the velocity.

Both use one table: σ at the nodes of a continuous interpolant, on as few states as span the rest.
"""

from collections.abc import Callable
from functools import cache
from typing import Literal

import numpy as np

from meanfield.arrays import Array
from meanfield.compute.compiling import compiled
from meanfield.compute.packs import larger, load, magnitude, peek, specialised, store, total, zeros
from meanfield.compute.shards import pieces
from meanfield.mesh.basis import BOXES, SIMPLICES, lagrange, lagrange_table
from meanfield.mesh.grid import Grid, are_affine, determinants, jacobians
from meanfield.model.problem import Problem
from meanfield.solvers.fem.operator.stage import Velocity
from meanfield.solvers.fem.operator.tables import facets
from meanfield.solvers.fem.space import Space

_PACK = 4
_SIMPLEX_MARGIN = 1.25  # simplices need shorter steps than the time to cross them suggests


def interpolant_degree(grid: Grid) -> int:
    """One above the density's, so that the velocity, a gradient, has the density's degree."""
    return grid.degree + 1


class Coupling:
    """`states` are the rows of the process's inputs that are tabulated, and σ = `spread` @ σ[states]."""

    def __init__(self, problem: Problem, space: Space, states: Array, spread: Array | None) -> None:
        self.space, self.spread, self.alpha = space, spread, problem.network.alpha
        grid, partition, degree = space.grid, space.partition, interpolant_degree(space.grid)
        nodes, self.numbers = partition.continuous_nodes(degree)
        features = problem.network.features(problem.process.inputs[states])
        self.table = np.empty((len(states), len(nodes)))
        for piece in pieces(len(nodes), 16 * len(states)):
            x = nodes[piece].T
            self.table[:, piece] = features.evaluate(x)[0] if grid.is_product else x[0] * features.evaluate(x[1:])[0]

        # Points are handled in packs: the volume's, then the facets', each padded with weightless copies.
        rule, in_cell = facets(grid.cell, grid.degree), space.basis.points
        volume, surface = _padded(in_cell, "edge"), _padded(rule.points, "edge")
        points = np.vstack([volume, surface])
        table = lagrange_table(grid.cell, degree, points)
        self._sample = np.vstack([table[0, : len(volume)], *table[1:]]).T.copy()
        self._to_nodes = table[0, : len(in_cell)].copy()
        corners = jacobians(grid.cell, partition.vertices, lagrange(grid.cell, 1).points)
        affine = are_affine(corners)
        jacobian = (
            np.repeat(corners[:, :1], _PACK, axis=1) if affine else jacobians(grid.cell, partition.vertices, points)
        )
        self._geometry = (
            np.linalg.inv(jacobian.swapaxes(2, 3) @ jacobian).transpose(0, 2, 3, 1).copy(),
            np.abs(determinants(jacobian)),
            _padded(space.basis.weights, "constant"),
            _padded(rule.normals, "constant").T.copy(),
        )
        cells, size = partition.local, points.shape[1]
        self._fill = _velocity_kernel(size, grid.cell in SIMPLICES)
        self.velocity = Velocity(
            *(np.empty((cells, *shape)) for shape in ([len(volume)], [size, len(volume)], [len(surface)]))
        )
        self.speeds = np.empty((cells, 3))  # the largest |g|, cells crossed in unit time at |a| = 1, and |∇g|²

    def value(self, moments: Array) -> Array:
        """V (S,) from ∫ a ρ da (owned cells, basis). Collective."""
        space = self.space
        at_points = moments if space.grid.cell in BOXES else moments @ space.basis.at_points.T
        at_nodes = (at_points * space.measure[: space.owned]) @ self._to_nodes
        nodal = _add_up(at_nodes, self.numbers, self.table.shape[1])
        value = self.alpha * space.ranks.sum(self.table @ nodal)
        return value if self.spread is None else self.spread @ value

    def drive(self, drive: Array) -> None:
        """Set `velocity` and `speeds` for a drive (S,) that is given at α = 1."""
        g = ((drive if self.spread is None else drive @ self.spread) / self.alpha) @ self.table
        self._fill(g, self.numbers, self._sample, *self._geometry, self.velocity, self.speeds)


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
        g: Array,
        numbers: Array,
        sample: Array,
        metric: Array,
        volume: Array,
        weights: Array,
        normals: Array,
        velocity: Velocity,
        speeds: Array,
    ) -> None:
        """`metric` (cells, D, D, points) is (JᵀJ)⁻¹ and `volume` is |det J|. On affine cells they hold one pack."""
        along_a, along_w, normal = velocity
        inner, outer, stride = len(weights), normals.shape[1], volume.shape[1]
        batch, nodes, fastest = 64, numbers.shape[1], np.empty((2, _PACK))
        nodal, sampled = np.zeros((batch, nodes)), np.empty((batch, sample.shape[1]))
        for start in range(0, len(numbers), batch):
            count = min(batch, len(numbers) - start)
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
                        crossing = _SIMPLEX_MARGIN * 0.5 * (crossing + magnitude(diagonal))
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
