"""The DG space on a partitioned grid: how unknowns are laid out, and what they integrate to."""

from collections.abc import Iterator

import numpy as np

from meanfield.arrays import Array
from meanfield.compute.packs import aligned_zeros
from meanfield.compute.ranks import Ranks
from meanfield.compute.shards import pieces
from meanfield.mesh.basis import BOXES, basis, quadrature
from meanfield.mesh.grid import Grid, measures, positions
from meanfield.model.initial import InitialLaw, Marginal
from meanfield.solvers.fem.operator.stage import Axis
from meanfield.solvers.fem.operator.tables import interval_operator
from meanfield.solvers.fem.partition import Partition

LANES = 4


class Space:
    """Unknowns are (local cell, chunk, basis function in w, node in a, lane); see the kernel. `top` is the tables'."""

    def __init__(self, grid: Grid, ranks: Ranks, top: float = 1.0) -> None:
        self.grid, self.ranks, self.top = grid, ranks, top
        self.partition = partition = Partition(grid, ranks)
        self.owned = partition.owned
        self.basis = basis(grid.cell, grid.degree)
        self.lanes = LANES if grid.is_product else 1
        self.chunks = -(-grid.a_cells // self.lanes)
        self.measure = measures(grid.cell, partition.vertices, self.basis.points, self.basis.weights)  # (local, Q)
        self.mass = self.measure[: self.owned] @ self.basis.at_points**2  # the diagonal of the mass matrix
        self.integrals = self.measure[: self.owned] @ self.basis.at_points  # of the basis functions
        self.points = positions(grid.cell, partition.vertices[: self.owned], self.basis.points)  # (owned, Q, D)

        # (intervals, nodes): where the nodes in a lie, and their quadrature weights.
        self.a, self.a_weights, widths = np.ones((1, 1)), np.ones((1, 1)), np.full(1, np.inf)
        if grid.a_edges is not None:
            line, widths = basis("interval", grid.degree), np.diff(grid.a_edges)
            self.a = grid.a_edges[:-1, None] + widths[:, None] * line.points[:, 0]
            self.a_weights = widths[:, None] * line.weights
        a = self.chunked(self.a)
        self.axis = Axis(
            a,
            self.chunked(self.a * self.a_weights),
            self.chunked(1 / widths[:, None])[:, 0].copy(),
            (a >= 0).all(axis=(1, 2)).astype(np.float64) - (a <= 0).all(axis=(1, 2)),
            np.repeat(interval_operator(grid.degree, top)[..., None], self.lanes, axis=2),
            grid.a_cells,
        )

    def zeros(self) -> Array:
        """An array of unknowns that starts on a cache line. Pages that stay zero take no memory."""
        shape = (self.partition.local, self.chunks, self.basis.size, self.grid.a_nodes, self.lanes)
        return aligned_zeros.py_func(1, int(np.prod(shape))).reshape(shape)

    def chunked(self, values: Array) -> Array:
        """(intervals, nodes) → (chunks, nodes, lanes)"""
        padded = np.pad(values, ((0, self.chunks * self.lanes - len(values)), (0, 0)))
        return padded.reshape(self.chunks, self.lanes, -1).transpose(0, 2, 1).copy()

    def by_interval(self, u: Array) -> Array:
        """A view of the owned unknowns in the order of the files: (cell, basis function, chunk, lane, node)."""
        return u[: self.owned].transpose(0, 2, 1, 4, 3)

    def pieces(self) -> Iterator[slice]:
        return pieces(self.owned, 32 * len(self.basis.points) * self.a.size)

    def point_masses(self, u: Array, piece: slice) -> Array:
        """ρ times the quadrature weights on some owned cells, as (cells, chunk, Q, node, lane)."""
        values = u[piece]
        if self.grid.cell not in BOXES:
            values = (self.basis.at_points @ values.reshape(*values.shape[:3], -1)).reshape(
                *values.shape[:2], -1, *values.shape[3:]
            )
        masses = values * self.chunked(self.a_weights)[:, None]
        masses *= self.measure[piece, None, :, None, None]
        return masses

    def project(self, law: InitialLaw, u: Array) -> None:
        """Write the L² projection of the law's density into the owned part of `u`."""
        grid = self.grid
        points, weights = quadrature(grid.cell, 2 * grid.degree + 7)
        values = self.basis.values(points)
        in_a = [self.chunked(self._project_in_a(part.marginals[0])) for part in law.components]
        for piece in pieces(self.owned, 8 * max(10 * len(weights), u[:1].size)):
            vertices = self.partition.vertices[piece]
            x, measure = positions(grid.cell, vertices, points), measures(grid.cell, vertices, points, weights)
            u[piece] = 0
            for part, factor in zip(law.components, in_a, strict=True):
                in_w = (part.weight * part.pdf(x, first=int(grid.is_product)) * measure) @ values / self.mass[piece]
                u[piece] += in_w[:, None, :, None, None] * factor[:, None]

    def _project_in_a(self, law: Marginal) -> Array:
        if self.grid.a_edges is None:
            return np.ones((1, 1))
        # Integrating only where the law lives keeps a uniform law's jumps, and a narrow law, exact.
        edges, (points, weights) = self.grid.a_edges, quadrature("interval", 95)
        inside = edges.clip(*law.from_normal(np.array([-8.3, 8.3])))
        a = inside[:-1, None] + np.diff(inside)[:, None] * points[:, 0]
        place = ((a - edges[:-1, None]) / np.diff(edges)[:, None]).clip(0, 1)
        values = basis("interval", self.grid.degree).values(place.reshape(-1, 1)).reshape(*a.shape, -1)
        density = np.nan_to_num(law.pdf(a), posinf=0.0)
        return np.einsum("cq,cqn->cn", density * weights * np.diff(inside)[:, None], values) / self.a_weights
