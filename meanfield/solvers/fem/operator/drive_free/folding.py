"""Add up the drive-free terms, and fold their coefficients into the tables that the kernel reads."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from meanfield.arrays import Array
from meanfield.compute.memory import require_memory
from meanfield.compute.packs import aligned_copy
from meanfield.compute.shards import pieces
from meanfield.mesh.basis import BOXES, lagrange
from meanfield.mesh.grid import Grid, jacobians
from meanfield.model.dynamics import Motion
from meanfield.solvers.fem.operator.drive_free import decay, diffusion
from meanfield.solvers.fem.operator.drive_free.form import Coefficients, Geometry
from meanfield.solvers.fem.operator.tables import columns_of, is_present, tests
from meanfield.solvers.fem.space import Space


class InCells(NamedTuple):
    """The weak form in w, as sparse rows. `*_at` are columns, which all cells share."""

    volume_at: Array  # (basis, entries): of the cell's unknowns
    volume: Array  # (cells, basis, entries)
    slope_at: Array  # (F, entries): of the cell's unknowns
    trace: Array  # (F, entries): gives ρ at a facet point
    slope: Array  # (cells and ghosts, F, entries): gives ½ M∇ρ·n there
    upwind: Array  # (cells, F, 2): the form's `own` and `other`
    lift_at: Array  # (basis, entries): of the F fluxes and then the F jumps
    lift: Array  # (cells, basis, entries)


class AlongA(NamedTuple):
    """The rate of change by the terms in a, as packs. The four rows of `to_ends` are those of `Scratch.at_ends`."""

    within: Array  # (chunks, nodes) packs: what each node adds in its own interval
    to_ends: Array  # (chunks, 4) packs: to the flux at the upper and lower end, and to the jump at those
    from_ends: Array  # (chunks, 4) packs: what the flux at the lower and upper end adds, and the jump at those


@dataclass(frozen=True, eq=False)
class DriveFree:
    in_cells: InCells
    along_a: AlongA
    crossing_rate: float = 0.0  # the most cells across which decay carries mass in unit time
    diffuses: bool = False


NO_TERMS = DriveFree(
    InCells(*(np.empty((0, 0), np.int64 if name.endswith("_at") else float) for name in InCells._fields)),
    AlongA(*np.empty((3, 0))),
)


def fold_terms(motion: Motion, space: Space, damped: bool, absorbing: bool) -> DriveFree:
    """The terms' tables on this rank's cells. Walls carry no flux unless they are `absorbing`. Collective."""
    if not (motion.decay.any() or motion.diffusion.any()):
        return NO_TERMS
    grid, partition, diffuses = space.grid, space.partition, bool(motion.diffusion.any())
    cells = Geometry(grid.cell, grid.degree, partition.vertices, partition.neighbour, partition.match)
    inner, aligned = slice(int(grid.is_product), None), is_aligned(grid)
    columns = _columns(cells, damped, diffuses, aligned)
    needed = 8 * len(grid.cells) * sum(part.size for part in columns)
    require_memory(needed, "Decay and noise on these cells", "use fewer cells or a lower mesh.degree", space.ranks)
    in_cells = _in_cells(cells, _sum(cells, motion, inner, aligned), columns, damped, absorbing)
    crossing, along_a = float(space.ranks.max(decay.crossing_rate(cells, motion.decay[inner]))), NO_TERMS.along_a
    if grid.a_edges is not None:
        line = Geometry.line(grid.a_edges, grid.degree)
        whole = _whole_columns(grid.degree + 1)
        along_a = _along_a(_in_cells(line, _sum(line, motion, slice(1), True), whole, damped, absorbing), space)
        crossing += decay.crossing_rate(line, motion.decay[:1])
    return DriveFree(in_cells, along_a, crossing, diffuses)


def is_aligned(grid: Grid) -> bool:
    """Whether the cells are boxes whose edges run along the axes."""
    if grid.cell not in BOXES:
        return False
    edges = np.abs(jacobians(grid.cell, grid.nodes[grid.cells], lagrange(grid.cell, 1).points))
    return bool(np.allclose(edges.max(axis=2), edges.sum(axis=2), rtol=1e-12, atol=0))


def _sum(cells: Geometry, motion: Motion, axes: slice, aligned: bool) -> Coefficients:
    return decay.coefficients(cells, motion.decay[axes]) + diffusion.coefficients(
        cells, motion.diffusion[axes], aligned
    )


class _Columns(NamedTuple):
    volume: Array
    slope: Array
    lift: Array


def _columns(cells: Geometry, damped: bool, diffuses: bool, aligned: bool) -> _Columns:
    """The entries that can be other than zero. Diffusion couples only the points in a line if cells are `aligned`."""
    gradients, on_facets, facet_gradients = map(is_present, tests(cells.cell, cells.degree, damped))
    volume, slope, lifted = gradients.any(axis=0).T @ is_present(cells.basis.at_points), on_facets, [on_facets]
    if diffuses:
        if not aligned:
            volume, slope = np.ones_like(volume), facet_gradients.any(axis=0) | on_facets
        else:
            volume = volume | np.eye(len(volume), dtype=bool)
            slope = (facet_gradients & is_present(cells.facets.normals).T[..., None]).any(axis=0) | on_facets
        lifted.append(slope)
    return _Columns(columns_of(volume), columns_of(slope), columns_of(np.vstack(lifted).T))


def _whole_columns(nodes: int) -> _Columns:
    return _Columns(*(np.tile(np.arange(n), (rows, 1)) for rows, n in [(nodes, nodes), (2, nodes), (nodes, 4)]))


def _in_cells(cells: Geometry, form: Coefficients, columns: _Columns, damped: bool, absorbing: bool) -> InCells:
    plain, tested = tests(cells.cell, cells.degree, False), tests(cells.cell, cells.degree, damped)
    drift, conduction, normal = map(np.asarray, (form.drift, form.conduction, form.slope))
    size, gradients = cells.basis.size, plain.gradients.transpose(1, 0, 2)  # (Q, D, basis)
    test_gradients = tested.gradients.transpose(2, 1, 0).reshape(size, -1)
    volume, lift = (np.empty((cells.owned, *at.shape)) for at in (columns.volume, columns.lift))
    for piece in pieces(cells.owned, 24 * gradients.size):
        flux = drift[piece, :, :, None] * cells.basis.at_points[:, None] - conduction[piece] @ gradients
        whole = test_gradients @ flux.reshape(len(flux), -1, size)
        volume[piece] = np.take_along_axis(whole, columns.volume[None], axis=2)
        of_jumps = np.einsum("cfd,dfi->cif", normal[piece] / 2, tested.facet_gradients)
        whole = np.concatenate([np.broadcast_to(-tested.on_facets.T, of_jumps.shape), of_jumps], axis=2)
        lift[piece] = np.take_along_axis(whole, columns.lift[None], axis=2)
    slope = np.einsum(
        "cfd,dfe->cfe", normal / 2, np.take_along_axis(plain.facet_gradients, columns.slope[None], axis=2)
    )
    upwind = np.stack([form.own * (absorbing | ~cells.is_wall), form.other * ~cells.is_wall], axis=2)
    trace = np.take_along_axis(plain.on_facets, columns.slope, axis=1)
    return InCells(
        *map(np.ascontiguousarray, (columns.volume, volume, columns.slope, trace, slope, upwind, columns.lift, lift))
    )


def _along_a(line: InCells, space: Space) -> AlongA:
    """From the intervals' tables as cells. Fluxes and jumps at the ends are taken upwards."""
    (lower, upper), mass = line.trace, space.a_weights[..., None]
    within, lift = line.volume / mass, line.lift / mass
    for end, trace in (0, lower), (-1, upper):  # a wall's flux depends on its interval alone
        within[end] += np.outer(lift[end, :, end % 2], line.upwind[end, end, 0] * trace)
    to_ends = [
        line.upwind[:, 1, :1] * upper - line.slope[:, 1],
        line.slope[:, 0] - line.upwind[:, 0, :1] * lower,
        np.broadcast_to(upper, space.a.shape),
        np.broadcast_to(-lower, space.a.shape),
    ]
    from_ends = np.moveaxis(lift * [-1, 1, -1, 1], 2, 0)
    tables = np.moveaxis(within, 2, 0), to_ends, from_ends
    return AlongA(*(aligned_copy(np.stack([space.chunked(row) for row in rows], axis=1)).ravel() for rows in tables))
