"""The reference-cell tables that feed the kernel."""

from functools import cache
from typing import NamedTuple

import basix
import numpy as np

from meanfield.arrays import Array
from meanfield.results.basis import basis, lagrange, quadrature
from meanfield.results.grid import positions


class Stencil(NamedTuple):
    """Sparse tables with a fixed number of entries a row. `*_at` are column numbers.

    Rows of `interpolate` are the Q volume points, and rows of `trace` the F facet points. Rows of `project` and
    `transport` are the basis functions. The columns of `transport` are first volume points, whose weights are
    `gradient` times the velocity, and then facet points (numbered from Q), whose weights are `lift`.
    """

    interpolate_at: Array
    interpolate: Array
    trace_at: Array
    trace: Array
    project_at: Array
    project: Array
    transport_at: Array
    gradient: Array
    lift: Array


class Facets(NamedTuple):
    points: Array  # (F, D), facet after facet
    normals: Array  # (F, D): outward, scaled by the point's share of the facet's area
    sides: int


@cache
def facets(cell: str, degree: int) -> Facets:
    corners = lagrange(cell, 1).points
    size = corners.shape[1]
    if size == 1:
        return Facets(corners, np.array([[-1.0], [1.0]]), 2)
    kind = basix.cell.sub_entity_type(basix.CellType[cell], size - 1, 0).name
    points, weights = quadrature(kind, 2 * degree)
    vertices = corners[basix.topology(basix.CellType[cell])[size - 1]]
    edges = vertices[:, 1:size] - vertices[:, :1]
    area = np.sqrt(np.linalg.det(edges @ edges.transpose(0, 2, 1)))
    normals = basix.cell.facet_outward_normals(basix.CellType[cell]) * area[:, None]
    scaled = normals[:, None] * weights[:, None]
    return Facets(positions(kind, vertices, points).reshape(-1, size), scaled.reshape(-1, size), len(vertices))


@cache
def stencil(cell: str, degree: int) -> Stencil:
    """On boxes the basis is nodal at the points, so dropping the zeros is what factorises the sums."""
    space = basis(cell, degree)
    on_facets = space.values(facets(cell, degree).points)
    gradient_at, gradient = _sparse(space.gradients(space.points).transpose(2, 1, 0))
    lift_at, lift = _sparse(-on_facets.T)
    return Stencil(
        *_sparse(space.at_points),
        *_sparse(on_facets),
        *_sparse(space.at_points.T),
        np.hstack([gradient_at, lift_at + len(space.points)]),
        gradient,
        lift,
    )


@cache
def interval_operator(degree: int) -> Array:
    """−∂_a on the unit interval, as (nodes + 4, nodes).

    Its rows are what each node adds to the weak derivative, the lifts of the fluxes at 0 and 1, and the traces there.
    """
    space = basis("interval", degree)
    ends = space.values(np.array([[0.0], [1.0]]))
    weak = space.gradients(space.points)[0].T * space.weights / space.weights[:, None]
    return np.vstack([weak.T, ends * [[1], [-1]] / space.weights, ends])


@cache
def courant_number(degree: int) -> float:
    """The largest speed × step / width at which the four-stage step is stable, from the Fourier modes of the scheme."""
    table = interval_operator(degree)
    weak, (inflow, outflow, _, right) = table[:-4].T, table[-4:]
    phases = np.exp(1j * np.linspace(0, np.pi, 48))[:, None, None]
    spectrum = np.linalg.eigvals(weak + np.outer(outflow, right) + phases * np.outer(inflow, right)).ravel()
    steps = np.arange(1, 1000) / 1000
    z = steps[:, None] * spectrum
    growth = np.abs(1 + z * (1 + z * (1 / 2 + z * (1 / 6 + z / 48)))).max(axis=1)
    return float(steps[np.argmax(growth > 1 + 1e-9) - 1])


def _sparse(table: Array) -> tuple[Array, Array]:
    size = np.abs(table).reshape(*table.shape[:2], -1).max(axis=2)
    present = size > 1e-11 * size.max()
    columns = np.argsort(~present, axis=1, kind="stable")[:, : present.sum(axis=1).max()]
    return np.ascontiguousarray(columns), np.ascontiguousarray(table[np.arange(len(table))[:, None], columns])
