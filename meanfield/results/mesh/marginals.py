"""Exact marginals of a solution on a mesh of boxes."""

import numpy as np

from meanfield.arrays import Array
from meanfield.compute.shards import pieces
from meanfield.mesh.basis import BOXES, basis, lagrange
from meanfield.mesh.grid import Grid
from meanfield.results.mesh.frames import MeshFrames


def is_rectilinear(grid: Grid) -> bool:
    """Whether every cell is a box whose reference axes point along the parameters."""
    if grid.cell not in BOXES:
        return False
    vertices = grid.nodes[grid.cells]
    size = vertices[:, -1:] - vertices[:, :1]
    misfit = np.abs(vertices[:, :1] + lagrange(grid.cell, 1).points * size - vertices)
    return bool((misfit < 1e-9 * size).all())


def pixel_masses(frames: MeshFrames, index: int, axes: list[int], edges: list[Array], signed: bool) -> Array:
    """The mass between the `edges` along each of one or two `axes`, weighed by a if it is `signed`.

    The polynomials are integrated as they are: much of their ringing cancels in a marginal, unless it is first cut off.
    """
    grid, shards = frames.grid, frames.shards(index)
    nodes = _Nodes(grid)
    tables = [nodes.pixel_shares(axis, along) for axis, along in zip(axes, edges, strict=True)]
    shape = [len(shares) for _, shares in tables]
    summed = np.zeros(np.prod(shape))
    for piece in pieces(len(grid.cells), 32 * grid.dofs // len(grid.cells)):
        stored = shards.take("coefficients", np.arange(piece.start, piece.stop))
        masses = stored.reshape(*stored.shape[:1], nodes.per_cell, -1)[..., : grid.a_cells * grid.a_nodes]
        masses = masses * nodes.volumes(piece) * (nodes.a(piece) if signed else 1.0)
        rows = np.ravel_multi_index([_of_cells(row, piece) for row, _ in tables], shape)
        summed += np.bincount(np.broadcast_to(rows, masses.shape).ravel(), masses.ravel(), len(summed))
    pixels = summed.reshape(shape)
    for _, shares in tables:
        pixels = np.tensordot(pixels, shares, axes=(0, 0))
    if signed or not pixels.max() > 0:
        return pixels if signed else np.zeros_like(pixels)
    return pixels.clip(0) * max(pixels.sum(), 0.0) / pixels.clip(0).sum()


def _of_cells(values: Array, cells: slice) -> Array:
    return values[cells] if len(values) > 1 else values


class _Nodes:
    """The Gauss points that hold the unknowns. Arrays broadcast to (cell, node in the cell, interval × node in a)."""

    def __init__(self, grid: Grid) -> None:
        self._line, in_cell = basis("interval", grid.degree), basis(grid.cell, grid.degree)
        self.per_cell, line = in_cell.size, self._line.points[:, 0]
        low, high = grid.nodes[grid.cells[:, 0]], grid.nodes[grid.cells[:, -1]]
        place = np.abs(in_cell.points[..., None] - line).argmin(axis=-1)
        # For each parameter: the ends of a node's interval, and which of the interval's Gauss points it is.
        self._axes = [
            (low[:, j, None, None], high[:, j, None, None], place[None, :, j, None]) for j in range(low.shape[1])
        ]
        if grid.a_edges is not None:
            below, above = (np.repeat(side, len(line))[None, None] for side in (grid.a_edges[:-1], grid.a_edges[1:]))
            self._axes.insert(0, (below, above, np.tile(np.arange(len(line)), grid.a_cells)[None, None]))

    def volumes(self, cells: slice) -> Array:
        volumes = np.ones(1)
        for low, high, place in self._axes:
            volumes = volumes * _of_cells(high - low, cells) * self._line.weights[place]
        return volumes

    def a(self, cells: slice) -> Array:
        low, high, place = self._axes[0]
        return _of_cells(low, cells) + _of_cells(high - low, cells) * self._line.points[place, 0]

    def pixel_shares(self, axis: int, edges: Array) -> tuple[Array, Array]:
        """Each node's row in a table (row, pixel) of how its mass is shared among the pixels along `axis`."""
        low, high, place = self._axes[axis]
        intervals, which = np.unique(np.column_stack([low.ravel(), high.ravel()]), axis=0, return_inverse=True)
        line, size = self._line, self._line.size
        reach = ((edges - intervals[:, :1]) / np.diff(intervals)).clip(0, 1)
        values = line.values((reach[..., None] * line.points[:, 0]).reshape(-1, 1)).reshape(*reach.shape, size, size)
        below = reach[..., None] * (line.weights @ values) / line.weights
        return which.reshape(low.shape) * size + place, np.diff(below, axis=1).swapaxes(1, 2).reshape(
            -1, len(edges) - 1
        )
