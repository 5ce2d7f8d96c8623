"""The DG space on a partitioned grid: how unknowns are laid out, and what they integrate to."""

from collections.abc import Iterator

import numpy as np
from llvmlite.binding import get_host_cpu_features

from meanfield.arrays import Array
from meanfield.compute.packs import aligned_copy, aligned_zeros
from meanfield.compute.ranks import Ranks
from meanfield.compute.shards import Shards, pieces
from meanfield.mesh.basis import BOXES, basis, quadrature
from meanfield.mesh.grid import Grid, measures, positions
from meanfield.model.initial import InitialLaw, Marginal
from meanfield.solvers.fem.operator.layout import Axis
from meanfield.solvers.fem.partition import Partition

LANES = 4  # intervals of a in a chunk. A pack holds all their nodes.
_STORED_LANES = 4  # of the files, whatever a run's are
_WIDE_LANES, _WIDE_DEGREE = 8, 3  # a sixth faster with 32 registers of 8 numbers; at other degrees packs outgrow them


def widest_lanes(grid: Grid) -> int:
    """The quickest on this processor. Frozen cells thaw by whole chunks, so it changes the work counted."""
    fits = grid.degree == _WIDE_DEGREE and grid.a_cells % _WIDE_LANES == 0
    return _WIDE_LANES if fits and get_host_cpu_features().get("avx512f") else LANES


class Space:
    """Unknowns are (local cell, chunk, basis function in w, node in a, lane); see `operator.layout`."""

    def __init__(self, grid: Grid, ranks: Ranks, work: Array | None = None, lanes: int = LANES) -> None:
        """Ranks get equal shares of the `work` (cells,), or else of the cells."""
        self.grid, self.ranks = grid, ranks
        self.partition = partition = Partition(grid, ranks, work)
        self.owned = partition.owned
        self.basis = basis(grid.cell, grid.degree)
        self.lanes = lanes if grid.is_product else 1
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
            aligned_copy(a),
            aligned_copy(self.chunked(self.a * self.a_weights)),
            self.chunked(1 / widths[:, None])[:, 0].copy(),
            (a >= 0).all(axis=(1, 2)).astype(np.float64) - (a <= 0).all(axis=(1, 2)),
            np.isin(np.arange(self.chunks * self.lanes + 1), [0, grid.a_cells]).astype(np.float64),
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

    def stored(self, u: Array, active: Array) -> dict[str, Array]:
        """The rows of a frame or a checkpoint: the owned cells' unknowns, and their range of updated chunks."""
        coefficients, active = self.by_interval(u), active[: self.owned]
        if (parts := self.lanes // _STORED_LANES) > 1:
            chunks, shape = -(-self.grid.a_cells // _STORED_LANES), coefficients.shape
            coefficients = coefficients.reshape(*shape[:2], shape[2] * parts, _STORED_LANES, shape[4])[:, :, :chunks]
            active = np.minimum(active * parts, chunks)
        return {"coefficients": coefficients, "active": active}

    def load(self, shards: Shards, u: Array, active: Array, name: str = "") -> None:
        """Read what was `stored`, under names that start with `name`, into the owned rows."""
        keys, coefficients, active = self.partition.keys, self.by_interval(u), active[: self.owned]
        shards.take(f"{name}active", keys, out=active)
        if (parts := self.lanes // _STORED_LANES) <= 1:
            shards.take(f"{name}coefficients", keys, out=coefficients)
            return
        stored = shards.take(f"{name}coefficients", keys)
        padding = [(0, 0), (0, 0), (0, self.chunks * parts - stored.shape[2]), (0, 0), (0, 0)]
        coefficients[:] = np.pad(stored, padding).reshape(coefficients.shape)
        active[:] = np.where(
            active[:, :1] < active[:, 1:], (active + np.array([0, parts - 1])) // parts, (self.chunks, 0)
        )

    def moments(self, u: Array) -> Array:
        """∫ a ρ da, as (owned cells, basis)."""
        return np.einsum("ckinl,knl->ci", u[: self.owned], self.axis.moment)

    def cell_masses(self, u: Array) -> Array:
        """(owned cells, intervals of a)"""
        flat = u[: self.owned].reshape(self.owned, *u.shape[1:3], u.shape[3] * u.shape[4])
        at_nodes = (self.integrals[:, None, None] @ flat).reshape(self.owned, self.chunks, *u.shape[3:])
        masses = np.einsum("cknl,knl->ckl", at_nodes, self.chunked(self.a_weights))
        return masses.reshape(self.owned, self.chunks * self.lanes)[:, : self.grid.a_cells]

    def total_mass(self, u: Array) -> float:
        """Collective."""
        return float(self.ranks.sum(self.cell_masses(u).sum()))

    def square_norm(self, u: Array) -> float:
        """∫ ρ². Collective."""
        squares = np.einsum("ckinl,ckinl,knl->ci", u[: self.owned], u[: self.owned], self.chunked(self.a_weights))
        return float(self.ranks.sum(np.vdot(squares, self.mass)))

    def scramble(self, u: Array) -> None:
        """Fill `u` with numbers that hold every mode equally, and are the same on any number of ranks. Collective."""
        in_w = np.sin((1.0 + self.partition.keys[:, None] * self.basis.size + np.arange(self.basis.size)) ** 2)
        in_a = np.cos(np.arange(self.a.size).reshape(self.a.shape) ** 2.0) / np.sqrt(self.a_weights)
        u[: self.owned] = (in_w / np.sqrt(self.mass))[:, None, :, None, None] * self.chunked(in_a)[:, None]
        self.partition.exchange(u)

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
