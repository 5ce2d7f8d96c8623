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
    """The weak form in w, as sparse rows for each cell. `*_at` are columns, which all cells share."""

    volume_at: Array  # (basis, entries)
    volume: Array  # (cells, basis, entries): on the cell's own unknowns, with all its sides open
    line_at: Array  # (F, entries): the unknowns that a facet point depends on
    point: Array  # (basis, sides): a facet point whose line holds the unknown
    across: Array  # (cells, basis, sides, entries): on the neighbour's line through that point
    closing: Array  # the same on the cell's own line: what to add where the neighbour is frozen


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
    InCells(*(np.empty((0, 0), np.int64 if name.endswith(("_at", "point")) else float) for name in InCells._fields)),
    AlongA(*np.empty((3, 0))),
)


def fold_terms(motion: Motion, space: Space, damped: bool, absorbing: bool, freezes: bool) -> DriveFree:
    """The terms' tables on this rank's cells. Walls carry no flux unless they are `absorbing`. Collective."""
    if not (motion.decay.any() or motion.diffusion.any()):
        return NO_TERMS
    grid, partition, diffuses = space.grid, space.partition, bool(motion.diffusion.any())
    cells = Geometry(grid.cell, grid.degree, partition.vertices, partition.neighbour, partition.match)
    inner, aligned = slice(int(grid.is_product), None), is_aligned(grid)
    columns = _columns(cells, dense=grid.cell not in BOXES or (diffuses and not aligned))
    needed = 8 * len(grid.cells) * (columns.volume.size + (1 + freezes) * columns.point.size * columns.line.shape[1])
    require_memory(needed, "Decay and noise on these cells", "use fewer cells or a lower mesh.degree", space.ranks)
    in_cells = _in_cells(_Blocks(cells, _sum(cells, motion, inner, aligned), damped, absorbing), columns, freezes)
    crossing, along_a = float(space.ranks.max(decay.crossing_rate(cells, motion.decay[inner]))), NO_TERMS.along_a
    if grid.a_edges is not None:
        line = Geometry.line(grid.a_edges, grid.degree)
        along_a = _along_a(_Blocks(line, _sum(line, motion, slice(1), True), damped, absorbing), space)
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
    line: Array
    point: Array


def _columns(cells: Geometry, dense: bool) -> _Columns:
    """The entries that can be other than zero. Unless they are `dense`, only points in a line are coupled."""
    gradients, line, _ = map(is_present, tests(cells.cell, cells.degree, False))
    volume = gradients.any(axis=0).T @ is_present(cells.basis.at_points) | np.eye(cells.basis.size, dtype=bool)
    by_side = line.reshape(cells.facets.sides, -1, cells.basis.size)
    point = by_side.argmax(axis=1).T + by_side.shape[1] * np.arange(cells.facets.sides)
    return _Columns(columns_of(volume | dense), columns_of(line | dense), np.ascontiguousarray(point))


class _Blocks:
    """The weak form on some owned cells, with whole rows. Arrays at the facets are (cells, F, basis)."""

    def __init__(self, cells: Geometry, form: Coefficients, damped: bool, absorbing: bool) -> None:
        self.cells, self.form = cells, form
        self.plain, self.tested = tests(cells.cell, cells.degree, False), tests(cells.cell, cells.degree, damped)
        self._inside = ~cells.is_wall[..., None]
        self._own = np.asarray(form.own)[..., None] * (self._inside | absorbing)
        self._other = np.asarray(form.other)[..., None]
        self._half_normal = np.asarray(form.slope)[: cells.owned] / 2 * self._inside
        self._their_normal = cells.across(np.asarray(form.slope)) / 2

    def volume(self, piece: slice) -> Array:
        """(cells, test function, unknown)"""
        drift, conduction = np.asarray(self.form.drift)[piece], np.asarray(self.form.conduction)[piece]
        size, gradients = self.cells.basis.size, self.plain.gradients.transpose(1, 0, 2)
        flux = drift[..., None] * self.cells.basis.at_points[:, None] - conduction @ gradients
        return self.tested.gradients.transpose(2, 1, 0).reshape(size, -1) @ flux.reshape(len(flux), -1, size)

    def lifts(self, piece: slice) -> tuple[Array, Array]:
        """What the flux and the jump at each facet point add to the weak form."""
        of_jumps = np.einsum("cfd,dfi->cfi", self._half_normal[piece], self.tested.facet_gradients)
        return np.broadcast_to(-self.tested.on_facets, of_jumps.shape), of_jumps

    def from_own(self, piece: slice) -> tuple[Array, Array]:
        """The flux and the jump that the cell's own unknowns make."""
        slope = np.einsum("cfd,dfi->cfi", self._half_normal[piece], self.plain.facet_gradients)
        return self._own[piece] * self.plain.on_facets - slope, self._inside[piece] * self.plain.on_facets

    def from_neighbours(self, piece: slice) -> tuple[Array, Array]:
        match, inside = self.cells.match[piece], self._inside[piece]
        slope = np.einsum("cfd,dcfi->cfi", self._their_normal[piece], self.plain.facet_gradients[:, match])
        trace = self.plain.on_facets[match]
        return inside * (self._other[piece] * trace + slope), inside * -trace


def _in_cells(blocks: _Blocks, columns: _Columns, freezes: bool) -> InCells:
    cells, shape = blocks.cells, (*columns.point.shape, columns.line.shape[1])
    volume, across = np.empty((cells.owned, *columns.volume.shape)), np.empty((cells.owned, *shape))
    closing = np.empty((cells.owned * freezes, *shape))
    for piece in pieces(cells.owned, 24 * blocks.plain.gradients.size):
        lifts, own = blocks.lifts(piece), blocks.from_own(piece)
        whole = blocks.volume(piece) + sum(lift.swapaxes(1, 2) @ part for lift, part in zip(lifts, own, strict=True))
        volume[piece] = np.take_along_axis(whole, columns.volume[None], axis=2)
        across[piece] = _by_side(lifts, blocks.from_neighbours(piece), columns.line[cells.match[piece, columns.point]])
        if freezes:
            closing[piece] = -_by_side(lifts, own, columns.line[columns.point][None])
    volume, across, closing = (table.reshape(-1, table.shape[-1]) for table in (volume, across, closing))
    return InCells(columns.volume, volume, columns.line, columns.point, across, closing)


def _by_side(lifts: tuple[Array, Array], parts: tuple[Array, Array], columns: Array) -> Array:
    """What each side adds to the weak form, in the `columns` (cells, basis, sides, entries)."""
    cells, _, size = lifts[0].shape
    lift, part = (np.stack(pair, axis=2).reshape(cells, columns.shape[2], -1, size) for pair in (lifts, parts))
    return np.take_along_axis((lift.swapaxes(2, 3) @ part).swapaxes(1, 2), columns, axis=3)


def _along_a(blocks: _Blocks, space: Space) -> AlongA:
    """From the intervals as cells. Fluxes and jumps at the ends are taken upwards."""
    everything, mass = slice(None), space.a_weights[:, None]
    (of_fluxes, of_jumps), (flux, jump) = blocks.lifts(everything), blocks.from_own(everything)
    # A wall's flux depends on its interval alone.
    at_walls = (of_fluxes * blocks.cells.is_wall[..., None]).swapaxes(1, 2) @ flux
    within = (blocks.volume(everything) + at_walls).swapaxes(1, 2) / mass
    upwards = np.array([[-1.0], [1.0]])
    to_ends = np.hstack([(upwards * part)[:, ::-1] for part in (flux, jump)])
    from_ends = np.hstack([upwards * lift for lift in (of_fluxes, of_jumps)]) / mass
    packed = (
        np.stack([space.chunked(row) for row in rows.swapaxes(0, 1)], axis=1) for rows in (within, to_ends, from_ends)
    )
    return AlongA(*(aligned_copy(table).ravel() for table in packed))
