"""One Runge–Kutta stage of upwind DG, matrix-free, on any type of cell.

Strong form, on a mesh of w times intervals of a:

    ∂_t ρ + g(w) ∂_a ρ + a div_w(ρ ∇g) = 0.

Weak form on a cell K with v = (g, a ∇g), where ρ↑ is the upwind value:

    d/dt ∫_K ρ φ = ∫_K ρ v·∇φ − ∫_∂K ρ↑ v·n φ.

A wall carries no flux, or is soft. With no flux, the polynomial goes on following mass beyond the wall: that is the
more accurate for a while, and then grows without bound. A soft wall lets mass out and puts it back evenly across the
cell that it left, which stays bounded.

Every a sees the same operator in w, so the kernel works on packs of values along a. A chunk is `lanes` intervals
of a, and an array of unknowns is (cell, chunk, basis function in w, node in a, lane). On a mesh of all of Θ the
pack is a single number, a is 1, and g is the potential a g(w).
"""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from meanfield.arrays import Array
from meanfield.compute.packs import (
    Lanes,
    aligned_zeros,
    inlined,
    load,
    peek,
    specialised,
    store,
    tile,
    total,
    where_greater,
    zeros,
)
from meanfield.solvers.fem.operator.tables import Stencil, facets, stencil


class Cells(NamedTuple):
    """Per owned cell. `active` and `pace` also cover the ghosts, which follow the owned cells."""

    neighbour: Array  # (cells, sides): −1 at a wall
    match: Array  # (cells, F): the same facet point in the neighbour's numbering
    inverse_mass: Array  # (cells, basis)
    even: Array  # (cells, basis): ∫ φ of a unit mass spread evenly over the cell
    active: Array  # (cells, 2): the range of chunks that is updated; no flux crosses into the others
    pace: Array  # (cells, chunks × nodes × lanes): the factor, at most 1, on the velocity of the mass at each node
    soft_walls: bool


class Axis(NamedTuple):
    """The intervals of a, padded with empty ones to whole chunks."""

    a: Array  # (chunks, nodes, lanes)
    moment: Array  # (chunks, nodes, lanes): a × quadrature weight
    inverse_width: Array  # (chunks, lanes)
    sign: Array  # (chunks,): of a, or 0 where it changes
    operator: Array  # (nodes + 4, nodes, lanes): interval_operator, alike in every lane
    intervals: int


class Velocity(NamedTuple):
    """At the quadrature points of owned and ghost cells, times the points' weights. Rows may end in padding."""

    along_a: Array  # (cells, Q): g
    along_w: Array  # (cells, D, Q): ∇g in reference coordinates
    normal: Array  # (cells, F): ∇g·n


@inlined
def _row(
    at: Array, weights: Array, row: int | np.intp, length: int, source: Array, origin: int, width: int, result: Lanes
) -> Lanes:
    """`result` plus one row of a sparse table, applied to the packs that start at source[origin]."""
    for entry in range(length):
        here = origin + peek(at, row * length + entry) * width
        result += peek(weights, row * length + entry) * load(source, here, result)
    return result


@cache
def stage_kernel(cell_type: str, degree: int, nodes: int, lanes: int) -> Callable[..., None]:
    """The kernel for intervals of `nodes` nodes, `lanes` at a time. Its sizes are constants, so its loops unroll."""
    tables, sides, width = stencil(cell_type, degree), facets(cell_type, degree).sides, nodes * lanes
    (points, n_interpolate), (facet_points, n_trace) = tables.interpolate.shape, tables.trace.shape
    (size, n_gradient, dimension), n_project = tables.gradient.shape, tables.project.shape[1]
    n_transport, side_points, collocated = tables.transport_at.shape[1], facet_points // sides, n_project == 1
    rows = (points + facet_points) * width  # values at the volume points, then fluxes at the facet points
    returned = 2 * rows + points * width  # after rows for this chunk and the next, and rates along a

    @specialised(cell_type, degree, nodes, lanes)
    def stage(
        out: Array,
        u: Array,
        base: Array,
        blend: float,
        dt: float,
        moments: Array,
        velocity: Velocity,
        cells: Cells,
        axis: Axis,
        stencil: Stencil,
    ) -> None:
        """out = blend × base + (1 − blend)(u + dt L u), and moments = ∫ a out da for each basis function."""
        along_a, along_w, normal = velocity
        neighbour, match, inverse_mass, even, active, pace, soft_walls = cells
        a_values, a_moment, inverse_width, a_sign, operator, intervals = axis
        interpolate_at, interpolate, trace_at, trace, project_at, project, transport_at, gradient, lift = stencil
        chunks, padded, nothing = u.shape[1], along_a.shape[1], zeros(width)

        work = aligned_zeros(1, returned + width)
        face_values, is_open = np.zeros((chunks * lanes + 1) * points), np.ones(chunks * lanes + 1)
        is_wall = np.zeros(chunks * lanes + 1)
        is_wall[0] = is_wall[intervals] = 1.0
        transport, speed = np.empty((size, n_transport)), np.empty(facet_points)
        for i in range(size):
            for j in range(n_transport - n_gradient):
                transport[i, n_gradient + j] = lift[i, j]

        def prepare(cell: int) -> None:
            """The cell's operator in w, which all its chunks share."""
            for i in range(size):
                moments[cell, i] = 0.0
                for j in range(n_gradient):
                    point, weight = cell * dimension * padded + peek(transport_at, i * n_transport + j), 0.0
                    for d in range(dimension):
                        weight += peek(gradient, (i * n_gradient + j) * dimension + d) * peek(
                            along_w, point + d * padded
                        )
                    transport[i, j] = weight
            for side in range(sides):
                other = peek(neighbour, cell * sides + side)
                for p in range(side * side_points, (side + 1) * side_points):
                    speed[p] = peek(normal, cell * normal.shape[1] + p)
                    if other >= 0:  # both cells must use one speed, or mass is not conserved
                        theirs = peek(normal, other * normal.shape[1] + peek(match, cell * facet_points + p))
                        speed[p] = 0.5 * (speed[p] - theirs)

        def evaluate(cell: int, chunk: int) -> None:
            """ρ at the volume points, and at the downwind end of each interval of a."""
            origin, values = (cell * chunks + chunk) * size * width, (chunk & 1) * rows
            own_pace = load(pace, (cell * chunks + chunk) * width, width)
            for q in range(points):
                if collocated:
                    value = load(u, origin + q * width, width)
                else:
                    value = _row(interpolate_at, interpolate, q, n_interpolate, u, origin, width, nothing)
                store(work, values + q * width, own_pace * value)
                if nodes > 1:
                    rising, end = np.intp(peek(along_a, cell * padded + q) > 0), zeros(lanes)
                    for n in range(nodes):
                        weight = load(operator, (nodes + 2 + rising) * width + n * lanes, lanes)
                        end += weight * load(work, values + q * width + n * lanes, lanes)
                    store(face_values, q * len(is_open) + chunk * lanes + rising, end)

        def flux_from(cell: int, chunk: int, point: int | np.intp, outward: float) -> Lanes:
            factor = outward * load(pace, (cell * chunks + chunk) * width, width)
            return factor * _row(
                trace_at, trace, point, n_trace, u, (cell * chunks + chunk) * size * width, width, nothing
            )

        def upwind(cell: int, chunk: int) -> bool:
            """ρ↑ ∇g·n at the facet points, and its sum over the walls. Returns whether there is a wall."""
            fluxes, sign = (chunk & 1) * rows + points * width, peek(a_sign, chunk)
            at_wall = False
            for side in range(sides):
                other = peek(neighbour, cell * sides + side)
                first = side * side_points
                if not (soft_walls if other < 0 else peek(active, 2 * other) <= chunk < peek(active, 2 * other + 1)):
                    for p in range(first, first + side_points):
                        store(work, fluxes + p * width, nothing)
                elif other >= 0 and sign != 0:
                    for p in range(first, first + side_points):
                        leaves = sign * peek(speed, p) > 0
                        point = p if leaves else np.intp(peek(match, cell * facet_points + p))
                        store(
                            work, fluxes + p * width, flux_from(cell if leaves else other, chunk, point, peek(speed, p))
                        )
                else:
                    if other < 0 and not at_wall:
                        at_wall = True
                        store(work, returned, nothing)
                    for p in range(first, first + side_points):
                        outward, inflow = peek(speed, p), nothing
                        if other >= 0:
                            inflow = flux_from(other, chunk, np.intp(peek(match, cell * facet_points + p)), outward)
                        leaving = outward * load(a_values, chunk * width, width)
                        flux = where_greater(leaving, 0.0, flux_from(cell, chunk, p, outward), inflow)
                        store(work, fluxes + p * width, flux)
                        if other < 0:
                            store(work, returned, load(work, returned, width) + flux)
            return at_wall

        def rate_along_a(cell: int, chunk: int, q: int) -> Lanes:
            """−g ∂_a ρ at one volume point."""
            face, rate = chunk * lanes, nothing
            for end in range(2):
                flux = load(face_values, q * len(is_open) + face + end, lanes) * load(is_open, face + end, lanes)
                rate += load(operator, (nodes + end) * width, width) * tile(flux, nodes)
            for n in range(nodes):
                value = load(work, (chunk & 1) * rows + q * width + n * lanes, lanes)
                rate += load(operator, n * width, width) * tile(value, nodes)
            if soft_walls and (chunk == 0 or chunk == chunks - 1):
                rising = np.intp(peek(along_a, cell * padded + q) > 0)
                flux = load(face_values, q * len(is_open) + face + rising, lanes) * load(is_wall, face + rising, lanes)
                rate += (load(operator, (nodes + rising) * width, width) + (2.0 * rising - 1.0)) * tile(flux, nodes)
            return rate * tile(peek(along_a, cell * padded + q) * load(inverse_width, face, lanes), nodes)

        def update(cell: int, chunk: int, at_wall: bool) -> None:
            if nodes > 1 and not collocated:
                for q in range(points):
                    store(work, 2 * rows + q * width, rate_along_a(cell, chunk, q))
            for i in range(size):
                change = _row(transport_at, transport, i, n_transport, work, (chunk & 1) * rows, width, nothing)
                if at_wall:
                    change += peek(even, cell * size + i) * load(work, returned, width)
                change *= load(a_values, chunk * width, width)
                if nodes > 1 and collocated:
                    change += rate_along_a(cell, chunk, i)
                elif nodes > 1:
                    change = _row(project_at, project, i, n_project, work, 2 * rows, width, change)
                here = ((cell * chunks + chunk) * size + i) * width
                new = load(u, here, width) + dt * peek(inverse_mass, cell * size + i) * change
                if blend != 0:
                    new += blend * (load(base, here, width) - new)
                store(out, here, new)
                moments[cell, i] += total(new * load(a_moment, chunk * width, width))

        for cell in range(len(neighbour)):
            low, high = active[cell, 0], active[cell, 1]
            if low < high:
                prepare(cell)
                is_open[low * lanes] = is_open[min(high * lanes, intervals)] = 0.0
                # A chunk needs the inflow from the next, so evaluation runs one ahead.
                for chunk in range(low - 1, high):
                    if chunk + 1 < high:
                        evaluate(cell, chunk + 1)
                    if chunk >= low:
                        update(cell, chunk, upwind(cell, chunk))
                is_open[low * lanes] = is_open[min(high * lanes, intervals)] = 1.0

    return stage
