"""The reference-cell tables that feed the kernel.

On boxes they may be `damped`: whatever acts along an axis then changes the highest Legendre mode along that axis at
half the Galerkin rate. That mode sets the limit on the step, and matters least to V, so steps become 1.7 times as long.
"""

from functools import cache
from typing import NamedTuple

import basix
import numpy as np

from meanfield.arrays import Array
from meanfield.mesh.basis import basis, lagrange, quadrature
from meanfield.mesh.grid import positions

DAMPED_RATE = 0.5  # of the highest mode
SIMPLEX_MARGIN = 1.25  # simplices need shorter steps than the time to cross them suggests
_ZERO = 1e-11  # of a table's largest entry: anything less is round-off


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
    gradient_at: Array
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


class Tests(NamedTuple):
    """The test functions, as the weak form uses them."""

    gradients: Array  # (D, Q, basis)
    on_facets: Array  # (F, basis)
    facet_gradients: Array  # (D, F, basis)


@cache
def tests(cell: str, degree: int, damped: bool) -> Tests:
    space, rule = basis(cell, degree), facets(cell, degree)
    plain = Tests(space.gradients(space.points), space.values(rule.points), space.gradients(rule.points))
    if not damped:
        return plain
    along = np.eye(space.size) - (1 - DAMPED_RATE) * highest_modes(cell, degree)
    on_facets = np.einsum("fi,fij->fj", plain.on_facets, along[np.abs(rule.normals).argmax(axis=1)])
    return Tests(plain.gradients @ along, on_facets, plain.facet_gradients @ along)


@cache
def stencil(cell: str, degree: int, damped: bool = False) -> Stencil:
    """On boxes the basis is nodal at the points, so dropping the zeros is what factorises the sums."""
    space, tested = basis(cell, degree), tests(cell, degree, damped)
    gradient_at, gradient = sparse(tested.gradients.transpose(2, 1, 0))
    lift_at, lift = sparse(-tested.on_facets.T)
    return Stencil(
        *sparse(space.at_points),
        *sparse(tests(cell, degree, False).on_facets),
        *sparse(space.at_points.T),
        np.hstack([gradient_at, lift_at + len(space.points)]),
        gradient_at,
        gradient,
        lift,
    )


@cache
def interval_operator(degree: int, damped: bool = False) -> Array:
    """−∂_a on the unit interval, as (nodes + 4, nodes).

    Its rows are what each node adds to the weak derivative, the lifts of the fluxes at 0 and 1, and the traces there.
    """
    weights, tested = basis("interval", degree).weights, tests("interval", degree, damped)
    weak = np.vstack([tested.gradients[0] * weights[:, None], tested.on_facets * [[1], [-1]]])
    return np.vstack([weak / weights, tests("interval", degree, False).on_facets])


@cache
def courant_number(degree: int, damped: bool = False) -> float:
    """The largest speed × step / width at which the four-stage step is stable, from the Fourier modes of the scheme."""
    table = interval_operator(degree, damped)
    weak, (inflow, outflow, _, right) = table[:-4].T, table[-4:]
    phases = np.exp(1j * np.linspace(0, np.pi, 48))[:, None, None]
    spectrum = np.linalg.eigvals(weak + np.outer(outflow, right) + phases * np.outer(inflow, right)).ravel()
    steps = np.arange(1, 1000) / 1000
    z = steps[:, None] * spectrum
    growth = np.abs(1 + z * (1 + z * (1 / 2 + z * (1 / 6 + z / 48)))).max(axis=1)
    return float(steps[np.argmax(growth > 1 + 1e-9) - 1])


def highest_modes(cell: str, degree: int) -> Array:
    """(D, basis, basis): for each axis of a box, the part of each basis function, as a column, in the highest mode."""
    space = basis(cell, degree)
    mode = np.sqrt(2 * degree + 1) * np.polynomial.Legendre.basis(degree, (0, 1))(space.points.T)
    differs = ~np.isclose(space.points.T[:, :, None], space.points.T[:, None])
    in_line = differs.sum(axis=0) == differs
    shares = space.weights / (in_line @ space.weights)
    return in_line * mode[:, :, None] * (mode * shares)[:, None]


def is_present(table: Array) -> Array:
    return np.abs(table) > _ZERO * np.abs(table).max()


def columns_of(present: Array) -> Array:
    """(rows, entries): where each row of a pattern is true, filled up with other columns to one length."""
    return np.ascontiguousarray(np.argsort(~present, axis=1, kind="stable")[:, : present.sum(axis=1).max()])


def sparse(table: Array) -> tuple[Array, Array]:
    columns = columns_of(is_present(table).reshape(*table.shape[:2], -1).any(axis=2))
    return columns, np.ascontiguousarray(table[np.arange(len(table))[:, None], columns])
