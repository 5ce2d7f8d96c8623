"""What the terms of the kernel share.

Every a sees the same operator in w, so the kernel works on packs of values along a. A chunk is `lanes` intervals
of a, and an array of unknowns is (cell, chunk, basis function in w, node in a, lane). On a mesh of all of Θ the
pack is a single number, a is 1, and g is the potential a g(w).

The terms take two packs of zeros, which tell them the widths: `pack` has all nodes of a chunk, and `lane` one node.
"""

from typing import NamedTuple

import numpy as np

from meanfield.arrays import Array
from meanfield.compute.packs import Lanes, inlined, load, peek, spliced


class Sizes(NamedTuple):
    """Constants of one compiled kernel, by which its loops unroll."""

    dimension: int  # D, of the cells
    basis: int
    points: int  # Q
    facet_points: int  # F
    sides: int
    side_points: int
    nodes: int  # in an interval of a
    lanes: int
    width: int  # of a pack
    collocated: bool  # the unknowns are the values at the points
    # Entries in a row of each sparse table.
    interpolate: int
    trace: int
    project: int
    gradient: int
    transport: int
    # The same for the drive-free terms. They are 0 where there is no such term.
    volume: int = 0
    line: int = 0
    diffuses: bool = False


class Cells(NamedTuple):
    """Per owned cell. `active` and `pace` also cover the ghosts, which follow the owned cells."""

    neighbour: Array  # (cells, sides): −1 at a wall
    match: Array  # (cells, F): the same facet point in the neighbour's numbering
    inverse_mass: Array  # (cells, basis)
    even: Array  # (cells, basis): ∫ φ of a unit mass spread evenly over the cell
    active: Array  # (cells, 2): the range of chunks that is updated; no flux crosses into the others
    pace: Array  # (cells, chunks × nodes × lanes): the factor, at most 1, on the velocity of the mass at each node
    outflow: bool  # whether transport carries mass through a wall
    returned: float  # the share of that mass which is put back


class Axis(NamedTuple):
    """The intervals of a, padded with empty ones to whole chunks."""

    a: Array  # (chunks, nodes, lanes)
    moment: Array  # (chunks, nodes, lanes): a × quadrature weight
    inverse_width: Array  # (chunks, lanes)
    sign: Array  # (chunks,): of a, or 0 where it changes
    is_wall: Array  # (chunks × lanes + 1,): 1 at the two outermost ends of intervals
    intervals: int


class Velocity(NamedTuple):
    """At the quadrature points of owned and ghost cells, times the points' weights. Rows may end in padding."""

    along_a: Array  # (cells, Q): g
    along_w: Array  # (cells, D, Q): ∇g in reference coordinates
    normal: Array  # (cells, F): ∇g·n


class Scratch(NamedTuple):
    """One thread's working memory. An end is where two intervals of a meet."""

    values: Array  # (2, Q + F) packs: ρ at the volume points, then fluxes at the facets, for this chunk and the next
    along_a: Array  # (Q,) packs: the rate of change by transport along a
    lost: Array  # one pack: what has left the cell through walls
    row: Array  # (basis, entries): the cell's operator of transport in w
    speeds: Array  # (F, 3): across the facets, the direction, and the speeds of what enters and of what leaves
    upwind: Array  # (Q, ends): ρ↑ at the ends
    is_open: Array  # (ends,): 1 where mass may cross
    at_ends: Array  # (basis, 4, ends): what the intervals on either side add to the drive-free flux and jump


@inlined
def sparse_row(
    at: Array, weights: Array, row: int | np.intp, first: int, length: int, source: Array, origin: int, result: Lanes
) -> Lanes:
    """`result` plus a sum over the packs at the offsets `at[row]` from source[origin], with weights from `first` on."""
    for entry in range(length):
        result += peek(weights, first + entry) * load(source, origin + peek(at, row * length + entry), result)
    return result


@spliced
def table_row(
    at: Array, table: Array, row: int | np.intp, length: int, source: Array, origin: int, result: Lanes
) -> Lanes:
    """`sparse_row`, for weights that are laid out as the offsets are."""
    return sparse_row(at, table, row, row * length, length, source, origin, result)


@spliced
def start_of(u: Array, cell: int, chunk: int, size: Sizes) -> int:
    """The offset of a chunk's first pack."""
    return (cell * u.shape[1] + chunk) * size.basis * size.width


@spliced
def values_of(chunk: int, size: Sizes) -> int:
    """The offset of a chunk's half of `Scratch.values`."""
    return (chunk & 1) * (size.points + size.facet_points) * size.width


@spliced
def is_active(cells: Cells, cell: int, chunk: int) -> bool:
    return peek(cells.active, 2 * cell) <= chunk < peek(cells.active, 2 * cell + 1)
