"""The piece of the kernel that applies the drive-free terms; see `form` for their weak form."""

import numpy as np

from meanfield.arrays import Array
from meanfield.compute.packs import Lanes, fold, load, peek, spliced, store, tile
from meanfield.solvers.fem.operator.drive_free.folding import AlongA, InCells
from meanfield.solvers.fem.operator.layout import Cells, Scratch, Sizes, is_active, sparse_row, start_of


@spliced
def tested(u: Array, cell: int, chunk: int, i: int, terms: InCells, cells: Cells, size: Sizes, pack: Lanes) -> Lanes:
    """The weak form in w for the basis function `i`."""
    row, origin = cell * size.basis + i, start_of(u, cell, chunk, size)
    inside, crossing = (
        sparse_row(terms.volume_at, terms.volume, i, row * size.volume, size.volume, u, origin, pack),
        pack,
    )
    for side in range(size.sides):
        other, point = peek(cells.neighbour, cell * size.sides + side), peek(terms.point, i * size.sides + side)
        first = (row * size.sides + side) * size.line
        if other < 0:
            continue
        if size.diffuses or is_active(cells, other, chunk):  # no cell is frozen where there is diffusion
            point, start = np.intp(peek(cells.match, cell * size.facet_points + point)), start_of(u, other, chunk, size)
            crossing = sparse_row(terms.line_at, terms.across, point, first, size.line, u, start, crossing)
        else:
            crossing = sparse_row(terms.line_at, terms.closing, point, first, size.line, u, origin, crossing)
    return inside + crossing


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
