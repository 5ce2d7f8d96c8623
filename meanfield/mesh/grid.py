"""A mesh of Θ as plain arrays: its geometry, and which cell a point lies in."""

import zlib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from meanfield.arrays import Array
from meanfield.compute.shards import pieces, write_durably
from meanfield.mesh.basis import BOXES, SIMPLICES, lagrange, lagrange_table


def positions(cell: str, vertices: Array, reference: Array) -> Array:
    """The points `reference` (Q, D) in cells with `vertices` (cells, corners, D), as (cells, Q, D)."""
    return lagrange_table(cell, 1, reference)[0] @ vertices


def jacobians(cell: str, vertices: Array, reference: Array) -> Array:
    """∂x_i/∂X_j at those points, as (cells, Q, i, j)."""
    return vertices.transpose(0, 2, 1)[:, None] @ lagrange_table(cell, 1, reference)[1:].transpose(1, 2, 0)


def determinants(matrices: Array) -> Array:
    """As numpy.linalg.det for sizes 1 to 3, and many times faster on them."""
    m = np.moveaxis(matrices, (-2, -1), (0, 1))
    if len(m) < 3:
        return m[0, 0] if len(m) == 1 else m[0, 0] * m[1, 1] - m[0, 1] * m[1, 0]
    return np.sum([m[0, j] * (m[1, j - 2] * m[2, j - 1] - m[1, j - 1] * m[2, j - 2]) for j in range(3)], axis=0)


def are_affine(at_corners: Array) -> bool:
    """Whether the `jacobians` at the corners are the same within every cell."""
    return bool((np.ptp(at_corners, axis=1) <= 1e-12 * np.abs(at_corners[:, 0]).max(axis=1, keepdims=True)).all())


def measures(cell: str, vertices: Array, reference: Array, weights: Array) -> Array:
    """The weights (cells, Q) of a quadrature rule on each cell."""
    return np.abs(determinants(jacobians(cell, vertices, reference))) * weights


@dataclass(frozen=True, eq=False)
class Grid:
    """A mesh of the inner weights w times intervals of a or, where `a_edges` is None, a mesh of all of Θ."""

    cell: str
    nodes: Array  # (nodes, D)
    cells: Array  # (cells, corners), in Basix's order
    a_edges: Array | None
    degree: int
    most_interpolant_degree: int | None = None

    @classmethod
    def rectilinear(cls, edges: list[Array], degree: int) -> "Grid":
        """The product of one list of edges for each parameter, a first."""
        inner = edges[1:]
        numbers = np.arange(np.prod([len(axis) for axis in inner])).reshape([len(axis) for axis in inner])
        cell = BOXES[len(inner) - 1]
        corners = [numbers[tuple(slice(1, None) if x else slice(-1) for x in at)] for at in lagrange(cell, 1).points]
        nodes = np.stack(np.meshgrid(*inner, indexing="ij"), axis=-1).reshape(-1, len(inner))
        return cls(cell, nodes, np.stack(corners, axis=-1).reshape(-1, len(corners)), edges[0], degree)

    @classmethod
    def read(cls, path: Path) -> "Grid":
        with np.load(path) as file:
            most = int(file["most_interpolant_degree"]) if "most_interpolant_degree" in file else None
            return cls(str(file["cell"]), file["nodes"], file["cells"], file.get("a_edges"), int(file["degree"]), most)

    def write(self, path: Path) -> None:
        arrays = {name: getattr(self, name) for name in self.__dataclass_fields__ if getattr(self, name) is not None}
        path.parent.mkdir(parents=True, exist_ok=True)
        write_durably(path, lambda file: np.savez(file, **arrays))

    @property
    def is_product(self) -> bool:
        return self.a_edges is not None

    @property
    def is_affine(self) -> bool:
        return self._affine_inverses is not None

    @property
    def interpolant_degree(self) -> int:
        """Of σ: one above the density's, so that the velocity, a gradient, has the density's degree."""
        return min(self.degree + 1, self.most_interpolant_degree or self.degree + 1)

    @property
    def a_cells(self) -> int:
        return 1 if self.a_edges is None else len(self.a_edges) - 1

    @property
    def a_nodes(self) -> int:
        return self.degree + 1 if self.is_product else 1

    @property
    def dofs(self) -> int:
        return len(self.cells) * lagrange(self.cell, self.degree).dim * self.a_cells * self.a_nodes

    @property
    def box(self) -> Array:
        """(d, 2)"""
        box = np.column_stack([self.nodes.min(axis=0), self.nodes.max(axis=0)])
        return box if self.a_edges is None else np.vstack([self.a_edges[[0, -1]], box])

    @property
    def mark(self) -> str:
        """A short checksum of the geometry, blind to round-off."""
        edges = np.empty(0) if self.a_edges is None else self.a_edges
        return f"{zlib.crc32(np.concatenate([self.nodes.ravel(), edges]).round(9).astype(np.float32) + 0):08x}"

    def locate(self, theta: Array) -> tuple[Array, Array, Array, Array]:
        """For points (n, d): the cell (−1 outside), the reference point in it, the interval of a, the place in that."""
        x = theta[:, 1:] if self.is_product else theta
        cell, reference = np.full(len(x), -1), np.zeros_like(x)
        for piece in pieces(len(x), 256):
            self._locate(x[piece], cell[piece], reference[piece])
        if self.a_edges is None:
            return cell, reference, np.zeros(len(x), dtype=int), np.zeros(len(x))
        edges, a = self.a_edges, theta[:, 0]
        interval = (np.searchsorted(edges, a) - 1).clip(0, len(edges) - 2)
        cell[(a < edges[0]) | (a > edges[-1])] = -1
        return cell, reference, interval, (a - edges[interval]) / np.diff(edges)[interval]

    @cached_property
    def _buckets(self) -> tuple[list[Array], Array, Array, Array]:
        """Dividers along each axis, each bucket's run in a list of the cells that overlap it, and the cells' boxes."""
        vertices, size = self.nodes[self.cells], self.nodes.shape[1]
        low, high = vertices.min(axis=1), vertices.max(axis=1)
        levels = np.linspace(0, 1, int(2 * len(low) ** (1 / size)) + 2)
        dividers = [np.unique(np.quantile(axis, levels, method="lower"))[1:] for axis in low.T]
        first = [np.searchsorted(d, x, side="right") for d, x in zip(dividers, low.T, strict=True)]
        last = [np.searchsorted(d, x, side="left") for d, x in zip(dividers, high.T, strict=True)]
        owner, bucket = np.arange(len(low)), np.zeros(len(low), dtype=int)
        for axis in range(size):
            counts = (last[axis] - first[axis] + 1)[owner]
            offset = np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)
            owner = np.repeat(owner, counts)
            bucket = np.repeat(bucket, counts) * (len(dividers[axis]) + 1) + first[axis][owner] + offset
        order = np.argsort(bucket, kind="stable")
        starts = np.searchsorted(bucket[order], np.arange(np.prod([len(d) + 1 for d in dividers]) + 1))
        return dividers, starts, owner[order], np.stack([low, high])

    @cached_property
    def _affine_inverses(self) -> Array | None:
        """∂X/∂x (cells, D, D) where it is constant on every cell."""
        at_corners = jacobians(self.cell, self.nodes[self.cells], lagrange(self.cell, 1).points)
        return np.linalg.inv(at_corners[:, 0]) if are_affine(at_corners) else None

    def _locate(self, x: Array, cell: Array, reference: Array) -> None:
        dividers, starts, members, (low, high) = self._buckets
        index = [np.searchsorted(d, axis, side="right") for d, axis in zip(dividers, x.T, strict=True)]
        bucket = np.ravel_multi_index(index, [len(d) + 1 for d in dividers])
        pending, turn = np.arange(len(x)), 0
        while len(
            pending := pending[(cell[pending] < 0) & (starts[bucket[pending]] + turn < starts[bucket[pending] + 1])]
        ):
            candidate = members[starts[bucket[pending]] + turn]
            near = ((low[candidate] <= x[pending]) & (x[pending] <= high[candidate])).all(axis=1)
            tried, candidate = pending[near], candidate[near]
            pulled, inside = self._pull_back(x[tried], candidate)
            cell[tried[inside]], reference[tried[inside]] = candidate[inside], pulled[inside]
            turn += 1

    def _pull_back(self, x: Array, cells: Array) -> tuple[Array, Array]:
        """The reference points, and whether each lies in its cell."""
        if self._affine_inverses is None:
            reference = self._by_newton(x, self.nodes[self.cells[cells]])
        else:
            reference = np.einsum("nij,nj->ni", self._affine_inverses[cells], x - self.nodes[self.cells[cells, 0]])
        extent = reference.sum(axis=1) if self.cell in SIMPLICES else reference.max(axis=1)
        return reference, (reference.min(axis=1) > -1e-9) & (extent < 1 + 1e-9)

    def _by_newton(self, x: Array, vertices: Array) -> Array:
        reference = np.tile(lagrange(self.cell, 1).points.mean(axis=0), (len(x), 1))
        moving = np.arange(len(x))
        for _ in range(20):
            if not len(moving):
                break
            before = reference[moving]
            mapped = lagrange_table(self.cell, 1, before).transpose(1, 0, 2) @ vertices[moving]
            step = np.linalg.solve(mapped[:, 1:].transpose(0, 2, 1), (x[moving] - mapped[:, 0])[..., None])[..., 0]
            # Outside the cell the map may fold, so the iteration stays near it.
            reference[moving] = (before + step).clip(-0.01, 1.01)
            moving = moving[np.abs(reference[moving] - before).max(axis=1) > 1e-7]
        reference[moving] = -1
        return reference
