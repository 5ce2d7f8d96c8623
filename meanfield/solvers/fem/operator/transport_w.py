"""Transport in the inner weights, −a div_w(ρ ∇g), in the weak form

    a ∫_K ρ ∇g·∇φ − a ∫_∂K ρ↑ (∇g·n)↑ φ.

↑ is the value in the cell that the mass leaves, and the mean of both cells' ∇g·n says which that is. So mass that has
entered a cell where ∇g = 0, such as one of dead ReLU neurons, stays there.
"""

import numpy as np

from meanfield.arrays import Array
from meanfield.compute.packs import Lanes, load, peek, spliced, store, where_greater
from meanfield.solvers.fem.operator.layout import (
    Axis,
    Cells,
    Scratch,
    Sizes,
    Velocity,
    is_active,
    start_of,
    table_row,
    values_of,
)
from meanfield.solvers.fem.operator.tables import Stencil

_DIRECTION, _ENTERING, _LEAVING = range(3)  # the columns of Scratch.speeds


@spliced
def prepare(cell: int, velocity: Velocity, cells: Cells, stencil: Stencil, work: Scratch, size: Sizes) -> None:
    """The cell's operator, which all its chunks share."""
    padded, normal = velocity.along_a.shape[1], velocity.normal
    for i in range(size.basis):
        for j in range(size.gradient):
            entry, weight = i * size.gradient + j, 0.0
            point = cell * size.dimension * padded + peek(stencil.gradient_at, entry)
            for d in range(size.dimension):
                weight += peek(stencil.gradient, entry * size.dimension + d) * peek(
                    velocity.along_w, point + d * padded
                )
            work.row[i * size.transport + j] = weight
    for side in range(size.sides):
        other = peek(cells.neighbour, cell * size.sides + side)
        for p in range(side * size.side_points, (side + 1) * size.side_points):
            own = theirs = peek(normal, cell * normal.shape[1] + p)
            if other >= 0:
                theirs = -peek(normal, other * normal.shape[1] + peek(cells.match, cell * size.facet_points + p))
            work.speeds[3 * p + _DIRECTION] = direction = own + theirs
            work.speeds[3 * p + _ENTERING] = theirs if theirs * direction > 0 else 0.0
            work.speeds[3 * p + _LEAVING] = own if own * direction > 0 else 0.0


@spliced
def _carried(
    u: Array, cell: int, chunk: int, point: int, cells: Cells, stencil: Stencil, size: Sizes, pack: Lanes
) -> Lanes:
    """ρ at a cell's facet point, times its pace."""
    trace = table_row(stencil.trace_at, stencil.trace, point, size.trace, u, start_of(u, cell, chunk, size), pack)
    return load(cells.pace, (cell * u.shape[1] + chunk) * size.width, pack) * trace


@spliced
def upwind(
    u: Array, cell: int, chunk: int, cells: Cells, axis: Axis, stencil: Stencil, work: Scratch, size: Sizes, pack: Lanes
) -> bool:
    """The fluxes at the facet points, and their sum over the walls. Returns whether there is a wall."""
    fluxes, sign = values_of(chunk, size) + size.points * size.width, peek(axis.sign, chunk)
    at_wall = False
    for side in range(size.sides):
        other, first = peek(cells.neighbour, cell * size.sides + side), side * size.side_points
        if not (cells.outflow if other < 0 else is_active(cells, other, chunk)):
            for p in range(first, first + size.side_points):
                store(work.values, fluxes + p * size.width, pack)
        elif other >= 0 and sign != 0:  # the whole pack crosses the same way
            for p in range(first, first + size.side_points):
                leaves = sign * peek(work.speeds, 3 * p + _DIRECTION) > 0
                point = p if leaves else np.intp(peek(cells.match, cell * size.facet_points + p))
                carried = _carried(u, cell if leaves else other, chunk, point, cells, stencil, size, pack)
                store(work.values, fluxes + p * size.width, peek(work.speeds, 3 * p + _ENTERING + leaves) * carried)
        else:
            if other < 0 and not at_wall:
                at_wall = True
                store(work.lost, 0, pack)
            for p in range(first, first + size.side_points):
                entering = pack
                if other >= 0:
                    point = np.intp(peek(cells.match, cell * size.facet_points + p))
                    carried = _carried(u, other, chunk, point, cells, stencil, size, pack)
                    entering = peek(work.speeds, 3 * p + _ENTERING) * carried
                leaving = peek(work.speeds, 3 * p + _LEAVING) * _carried(u, cell, chunk, p, cells, stencil, size, pack)
                direction = peek(work.speeds, 3 * p + _DIRECTION) * load(axis.a, chunk * size.width, pack)
                flux = where_greater(direction, 0.0, leaving, entering)
                store(work.values, fluxes + p * size.width, flux)
                if other < 0:
                    store(work.lost, 0, load(work.lost, 0, pack) + flux)
    return at_wall


@spliced
def tested(
    cell: int,
    chunk: int,
    i: int,
    at_wall: bool,
    cells: Cells,
    axis: Axis,
    stencil: Stencil,
    work: Scratch,
    size: Sizes,
    pack: Lanes,
) -> Lanes:
    """The weak form for the basis function `i`."""
    change = table_row(stencil.transport_at, work.row, i, size.transport, work.values, values_of(chunk, size), pack)
    if at_wall:
        change += cells.returned * peek(cells.even, cell * size.basis + i) * load(work.lost, 0, pack)
    return change * load(axis.a, chunk * size.width, pack)
