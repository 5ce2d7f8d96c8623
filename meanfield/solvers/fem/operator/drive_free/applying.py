"""The piece of the kernel that applies the drive-free terms; see `form` for their weak form."""

import numpy as np

from meanfield.arrays import Array
from meanfield.compute.packs import Lanes, fold, load, peek, spliced, store, tile
from meanfield.solvers.fem.operator.drive_free.folding import AlongA, InCells
from meanfield.solvers.fem.operator.layout import Cells, Scratch, Sizes, is_active, sparse_row, start_of


@spliced
def _at_facet(u: Array, cell: int, chunk: int, p: int, terms: InCells, size: Sizes, pack: Lanes) -> tuple[Lanes, Lanes]:
    """ρ and ½ M∇ρ·n at a cell's facet point."""
    origin, trace, slope = start_of(u, cell, chunk, size), pack, pack
    for entry in range(p * size.slope, (p + 1) * size.slope):
        value = load(u, origin + peek(terms.slope_at, entry), pack)
        trace += peek(terms.trace, entry) * value
        if size.diffuses:
            slope += peek(terms.slope, cell * size.facet_points * size.slope + entry) * value
    return trace, slope


@spliced
def across_facets(
    u: Array, cell: int, chunk: int, terms: InCells, cells: Cells, work: Scratch, size: Sizes, pack: Lanes
) -> None:
    """The fluxes and the jumps at the facet points."""
    for side in range(size.sides):
        other = peek(cells.neighbour, cell * size.sides + side)
        is_shared = other >= 0 and is_active(cells, other, chunk)
        for p in range(side * size.side_points, (side + 1) * size.side_points):
            point, flux, jump = cell * size.facet_points + p, pack, pack
            own, own_slope = _at_facet(u, cell, chunk, p, terms, size, pack)
            if is_shared:
                theirs, their_slope = _at_facet(u, other, chunk, np.intp(peek(cells.match, point)), terms, size, pack)
                flux = their_slope - own_slope + peek(terms.upwind, 2 * point) * own
                flux, jump = flux + peek(terms.upwind, 2 * point + 1) * theirs, own - theirs
            elif other < 0:
                flux = peek(terms.upwind, 2 * point) * own
            store(work.fluxes, p * size.width, flux)
            if size.diffuses:
                store(work.fluxes, (size.facet_points + p) * size.width, jump)


@spliced
def tested(u: Array, cell: int, chunk: int, i: int, terms: InCells, work: Scratch, size: Sizes, pack: Lanes) -> Lanes:
    """The weak form in w for the basis function `i`."""
    row, origin = cell * size.basis + i, start_of(u, cell, chunk, size)
    inside = sparse_row(terms.volume_at, terms.volume, i, row * size.volume, size.volume, u, origin, pack)
    return inside + sparse_row(terms.lift_at, terms.lift, i, row * size.lift, size.lift, work.fluxes, 0, pack)


@spliced
def across_ends(
    u: Array, cell: int, chunk: int, terms: AlongA, work: Scratch, size: Sizes, pack: Lanes, lane: Lanes
) -> None:
    """What the chunk's intervals add to the fluxes and jumps along a. Even rows go to their upper ends."""
    for i in range(size.basis):
        value = load(u, start_of(u, cell, chunk, size) + i * size.width, pack)
        for row in range(4 if size.diffuses else 2):
            part = fold(load(terms.to_ends, (4 * chunk + row) * size.width, pack) * value, lane)
            store(work.at_ends, (4 * i + row) * len(work.is_open) + chunk * size.lanes + 1 - (row & 1), part)


@spliced
def rate_along_a(
    u: Array, cell: int, chunk: int, i: int, terms: AlongA, work: Scratch, size: Sizes, pack: Lanes, lane: Lanes
) -> Lanes:
    """The rate of change of the unknowns `i` by the terms in a."""
    here, ends, inside, crossing = start_of(u, cell, chunk, size) + i * size.width, len(work.is_open), pack, pack
    for n in range(size.nodes):
        value = tile(load(u, here + n * size.lanes, lane), pack)
        inside += load(terms.within, (chunk * size.nodes + n) * size.width, pack) * value
    for row in range(4 if size.diffuses else 2):
        end = chunk * size.lanes + (row & 1)
        at = (4 * i + (row & 2)) * ends + end
        summed = (load(work.at_ends, at, lane) + load(work.at_ends, at + ends, lane)) * load(work.is_open, end, lane)
        crossing += load(terms.from_ends, (4 * chunk + row) * size.width, pack) * tile(summed, pack)
    return inside + crossing
