"""The reference-cell tables that feed the kernel.

`top` scales how fast transport along an axis changes the highest Legendre mode along that axis, on boxes. At 1 the
scheme is Galerkin's. That mode sets the limit on the step, and matters least to V: at one half, steps are 1.7 times
as long.
"""

from functools import cache
from typing import NamedTuple

import basix
import numpy as np

from meanfield.arrays import Array
from meanfield.mesh.basis import basis, lagrange, quadrature
from meanfield.mesh.grid import positions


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
def stencil(cell: str, degree: int, top: float = 1.0) -> Stencil:
    """On boxes the basis is nodal at the points, so dropping the zeros is what factorises the sums."""
    space, rule = basis(cell, degree), facets(cell, degree)
    on_facets, gradients = space.values(rule.points), space.gradients(space.points)
    lifts = -on_facets
    if top != 1:
        tests = _eased_tests(cell, degree, top)
        gradients, lifts = gradients @ tests, np.einsum("fi,fij->fj", lifts, tests[np.abs(rule.normals).argmax(axis=1)])
    gradient_at, gradient = _sparse(gradients.transpose(2, 1, 0))
    lift_at, lift = _sparse(lifts.T)
    return Stencil(
        *_sparse(space.at_points),
        *_sparse(on_facets),
        *_sparse(space.at_points.T),
        np.hstack([gradient_at, lift_at + len(space.points)]),
        gradient,
        lift,
    )


@cache
def interval_operator(degree: int, top: float = 1.0) -> Array:
    """−∂_a on the unit interval, as (nodes + 4, nodes).

    Its rows are what each node adds to the weak derivative, the lifts of the fluxes at 0 and 1, and the traces there.
    """
    space = basis("interval", degree)
    ends = space.values(np.array([[0.0], [1.0]]))
    tested = np.vstack([space.gradients(space.points)[0] * space.weights[:, None], ends * [[1], [-1]]])
    return np.vstack([tested @ _eased_tests("interval", degree, top)[0] / space.weights, ends])


@cache
def courant_number(degree: int, top: float = 1.0) -> float:
    """The largest speed × step / width at which the four-stage step is stable, from the Fourier modes of the scheme."""
    table = interval_operator(degree, top)
    weak, (inflow, outflow, _, right) = table[:-4].T, table[-4:]
    phases = np.exp(1j * np.linspace(0, np.pi, 48))[:, None, None]
    spectrum = np.linalg.eigvals(weak + np.outer(outflow, right) + phases * np.outer(inflow, right)).ravel()
    steps = np.arange(1, 1000) / 1000
    z = steps[:, None] * spectrum
    growth = np.abs(1 + z * (1 + z * (1 / 2 + z * (1 / 6 + z / 48)))).max(axis=1)
    return float(steps[np.argmax(growth > 1 + 1e-9) - 1])


def _eased_tests(cell: str, degree: int, top: float) -> Array:
    """(D, basis, basis): for each axis of a box, the test functions as columns, with their highest mode scaled."""
    space = basis(cell, degree)
    mode = np.sqrt(2 * degree + 1) * np.polynomial.Legendre.basis(degree, (0, 1))(space.points.T)
    differs = ~np.isclose(space.points.T[:, :, None], space.points.T[:, None])
    in_line = differs.sum(axis=0) == differs
    shares = space.weights / (in_line @ space.weights)
    return np.eye(space.size) - (1 - top) * in_line * mode[:, :, None] * (mode * shares)[:, None]


def _sparse(table: Array) -> tuple[Array, Array]:
    size = np.abs(table).reshape(*table.shape[:2], -1).max(axis=2)
    present = size > 1e-11 * size.max()
    columns = np.argsort(~present, axis=1, kind="stable")[:, : present.sum(axis=1).max()]
    return np.ascontiguousarray(columns), np.ascontiguousarray(table[np.arange(len(table))[:, None], columns])
