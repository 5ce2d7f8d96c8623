"""Whether the cells of a user's mesh tile their region: each sound, none on top of another, and all joined."""

from dataclasses import replace
from typing import NoReturn

import basix
import numpy as np

from meanfield.arrays import Array
from meanfield.errors import InputError
from meanfield.mesh.basis import lagrange
from meanfield.mesh.grid import Grid, determinants, jacobians, positions

_FLAT = 1e-12  # a cell's volume, relative to its bounding box, below which it is round-off
_TWIN_DIGITS = 11  # gmsh writes 16, and its geometry is good to about this many
_ASIDE = 1e-4  # how far from a facet a probe lies, relative to its cell: far above round-off, far below a real gap
_REACHES = (0.5, 0.99)  # of the way from a facet's middle to its corners, where two parts first cut into each other


def check_cells(grid: Grid) -> None:
    """Cells may turn either way, each by itself."""
    _check_shapes(grid)
    if twins := len(grid.nodes) - len(np.unique(np.round(grid.nodes / np.ptp(grid.nodes), _TWIN_DIGITS), axis=0)):
        raise InputError(f"It has {twins} duplicate nodes, so its parts are not joined. Use `Coherence;` in gmsh.")
    centre = lagrange(grid.cell, 1).points.mean(axis=0)
    facets, on_boundary = _facets(grid)
    outer = np.flatnonzero(on_boundary.any(axis=1))
    near_facets = np.array([corners.mean(axis=0) + _ASIDE * (centre - corners.mean(axis=0)) for corners in facets])
    # A fold in the middle covers its own centre. One at the edge may only overlap next to a facet.
    _check_alone(grid, np.arange(len(grid.cells)), centre[None])
    _check_alone(grid, outer, near_facets)
    for corners, cells in zip(facets, on_boundary.T, strict=True):
        middle = corners.mean(axis=0)
        along = np.vstack([middle, *(middle + reach * (corners - middle) for reach in _REACHES)])
        beyond = _points(grid, np.flatnonzero(cells), along + _ASIDE * (along - centre))
        if (covered := grid.locate(beyond)[0] >= 0).any():
            _refuse_overlap("parts that overlap, or touch without sharing nodes,", beyond[covered][0])


def _check_shapes(grid: Grid) -> None:
    vertices = grid.nodes[grid.cells]
    volumes = determinants(jacobians(grid.cell, vertices, lagrange(grid.cell, 1).points))
    smallest = (volumes * np.sign(volumes[:, :1])).min(axis=1)
    if len(bad := np.flatnonzero(smallest <= _FLAT * np.ptp(vertices, axis=1).prod(axis=1))):
        centre = np.round(vertices[bad[0]].mean(axis=0), 6).tolist()
        raise InputError(
            f"It has {len(bad)} flat or partly inverted cells; the first is centred at {centre}. "
            "Mesh the region again, or optimise the mesh in gmsh."
        )


def _facets(grid: Grid) -> tuple[Array, Array]:
    """The reference corners of each facet, and whether no other cell shares it, as (cells, facets)."""
    corners = np.array(basix.topology(basix.CellType[grid.cell])[-2])
    nodes = np.sort(grid.cells[:, corners], axis=-1).reshape(-1, corners.shape[1])
    _, facet, sharers = np.unique(nodes, axis=0, return_inverse=True, return_counts=True)
    if sharers.max() > 2:
        _refuse_overlap("three cells on one facet", grid.nodes[nodes[sharers[facet].argmax()]].mean(axis=0))
    return lagrange(grid.cell, 1).points[corners], (sharers[facet] == 1).reshape(len(grid.cells), -1)


def _check_alone(grid: Grid, cells: Array, reference: Array) -> None:
    """Refuse any other cell at these points. `locate` finds only the first, so look from both ends."""
    points, own = _points(grid, cells, reference), np.repeat(cells, len(reference))
    first, from_the_end = grid.locate(points)[0], replace(grid, cells=grid.cells[::-1]).locate(points)[0]
    shared = ((first >= 0) & (first != own)) | ((from_the_end >= 0) & (from_the_end != len(grid.cells) - 1 - own))
    if shared.any():
        _refuse_overlap("cells that overlap, or are inverted and fold over their neighbours,", points[shared][0])


def _points(grid: Grid, cells: Array, reference: Array) -> Array:
    return positions(grid.cell, grid.nodes[grid.cells[cells]], reference).reshape(-1, grid.nodes.shape[1])


def _refuse_overlap(fault: str, point: Array) -> NoReturn:
    raise InputError(
        f"It has {fault} near {np.round(point, 6).tolist()}. In gmsh, join its shapes with `BooleanFragments` "
        "or cut the inner one out of the outer, and mesh it again."
    )
