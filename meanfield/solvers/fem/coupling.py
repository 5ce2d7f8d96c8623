"""The two ends of the coupling through V: from the density to V, and from the drive c to the velocity.

Both use one table: σ at the nodes of a continuous interpolant, on as few states as span the rest.
"""

import numpy as np
from numba import njit

from meanfield.arrays import Array
from meanfield.model.problem import Problem
from meanfield.results.basis import SIMPLICES, lagrange, lagrange_table
from meanfield.results.grid import Grid, determinants, jacobians
from meanfield.results.shards import pieces
from meanfield.solvers.fem.kernel import Velocity
from meanfield.solvers.fem.simd import peek
from meanfield.solvers.fem.space import Space
from meanfield.solvers.fem.tables import facets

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

        rule, volume = facets(grid.cell, grid.degree), space.basis.points
        points = np.vstack([volume, rule.points])
        table = lagrange_table(grid.cell, degree, points)
        self._to_nodes = table[0, : len(volume)].copy()
        self._sample = np.hstack([self._to_nodes.T, table[1:].transpose(2, 1, 0).reshape(table.shape[2], -1)])
        corners = jacobians(grid.cell, partition.vertices, lagrange(grid.cell, 1).points)
        affine = (np.ptp(corners, axis=1) <= 1e-12 * np.abs(corners).max(axis=1).max(axis=1, keepdims=True)).all()
        jacobian = corners[:, :1] if affine else jacobians(grid.cell, partition.vertices, points)
        self._metric = np.linalg.inv(jacobian.swapaxes(2, 3) @ jacobian)
        self._volume = np.abs(determinants(jacobian))
        self._normals = rule.normals
        cells, size = partition.local, points.shape[1]
        self.velocity = Velocity(
            np.empty((cells, len(volume))), np.empty((cells, len(volume), size)), np.empty((cells, len(rule.points)))
        )
        self.speeds = np.empty((cells, 3))  # the largest |g|, cells crossed in unit time at |a| = 1, and |∇g|²

    def value(self, moments: Array) -> Array:
        """V (S,) from ∫ a ρ da (owned cells, basis). Collective."""
        space = self.space
        at_nodes = ((moments @ space.basis.at_points.T) * space.measure[: space.owned]) @ self._to_nodes
        load = np.bincount(self.numbers[: space.owned].ravel(), at_nodes.ravel(), self.table.shape[1])
        value = self.alpha * space.team.sum(self.table @ load)
        return value if self.spread is None else self.spread @ value

    def drive(self, drive: Array) -> None:
        """Set `velocity` and `speeds` for a drive (S,) that is given at α = 1."""
        g = ((drive if self.spread is None else drive @ self.spread) / self.alpha) @ self.table
        geometry = (self._metric, self._volume, self.space.basis.weights, self._normals)
        simplex = self.space.grid.cell in SIMPLICES
        _fill_velocity(g, self.numbers, self._sample, *geometry, simplex, self.velocity, self.speeds)


@njit(cache=True, fastmath=True, error_model="numpy")
def _fill_velocity(
    g: Array,
    numbers: Array,
    sample: Array,
    metric: Array,
    volume: Array,
    weights: Array,
    normals: Array,
    simplex: bool,
    velocity: Velocity,
    speeds: Array,
) -> None:
    along_a, along_w, normal = velocity
    points, size, varies = len(weights), metric.shape[2], metric.shape[1] > 1
    batch = 64
    nodal, sampled = np.zeros((batch, numbers.shape[1])), np.empty((batch, sample.shape[1]))
    for start in range(0, len(numbers), batch):
        count = min(batch, len(numbers) - start)
        for k in range(count):
            for j in range(numbers.shape[1]):
                nodal[k, j] = peek(g, peek(numbers, (start + k) * numbers.shape[1] + j))
        np.dot(nodal[:count], sample, sampled[:count])
        for k in range(count):
            cell, origin, fastest_a, fastest_w, squares = start + k, k * sample.shape[1], 0.0, 0.0, 0.0
            for p in range(points + len(normals)):
                at = cell * metric.shape[1] + (p if varies else 0)
                scale, outward, crossing, diagonal = peek(volume, at), 0.0, 0.0, 0.0
                for d in range(size):
                    speed = 0.0
                    for e in range(size):
                        speed += peek(metric, (at * size + d) * size + e) * peek(
                            sampled, origin + points + p * size + e
                        )
                    crossing, diagonal = crossing + abs(speed), diagonal + speed
                    squares += speed * peek(sampled, origin + points + p * size + d)
                    if p < points:
                        along_w[cell, p, d] = scale * peek(weights, p) * speed
                    else:
                        outward += peek(normals, (p - points) * size + d) * speed
                fastest_w = max(fastest_w, _SIMPLEX_MARGIN * 0.5 * (crossing + abs(diagonal)) if simplex else crossing)
                if p < points:
                    along_a[cell, p] = scale * peek(weights, p) * peek(sampled, origin + p)
                    fastest_a = max(fastest_a, abs(peek(sampled, origin + p)))
                else:
                    normal[cell, p - points] = scale * outward
            speeds[cell, 0], speeds[cell, 1], speeds[cell, 2] = fastest_a, fastest_w, squares / (points + len(normals))
