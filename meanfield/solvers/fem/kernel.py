"""One Runge–Kutta stage of upwind DG, matrix-free, on any type of cell.

Strong form, on a mesh of w times intervals of a:

    ∂_t ρ + g(w) ∂_a ρ + a div_w(ρ ∇g) = 0.

Weak form on a cell K with v = (g, a ∇g), where ρ↑ is the upwind value and walls carry no flux:

    d/dt ∫_K ρ φ = ∫_K ρ v·∇φ − ∫_∂K ρ↑ v·n φ.

Every a sees the same operator in w, so the kernel works on packs of values along a. A chunk is `lanes` intervals
of a, and an array of unknowns is (cell, chunk, basis function in w, node in a, lane). On a mesh of all of Θ the
pack is a single number, a is 1, and g is the potential a g(w).
"""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
from numba import njit

from meanfield.arrays import Array
from meanfield.solvers.fem.simd import load, peek, store, tile, total, where_positive, zeros
from meanfield.solvers.fem.tables import Stencil


class Cells(NamedTuple):
    """Per owned cell. `active` and `pace` also cover the ghosts, which follow the owned cells."""

    neighbour: Array  # (cells, facets): −1 at a wall
    match: Array  # (cells, F): the same facet point in the neighbour's numbering
    inverse_mass: Array  # (cells, basis)
    active: Array  # (cells, 2): the range of chunks that is updated; its ends are walls
    pace: Array  # (cells, chunks × lanes): the factor, at most 1, on the velocity of the mass in each


class Axis(NamedTuple):
    """The intervals of a, padded with empty ones to whole chunks."""

    a: Array  # (chunks, nodes, lanes)
    moment: Array  # (chunks, nodes, lanes): a × quadrature weight
    inverse_width: Array  # (chunks, lanes)
    sign: Array  # (chunks,): of a, or 0 where it changes
    operator: Array  # see interval_operator
    intervals: int


class Velocity(NamedTuple):
    """At the quadrature points of owned and ghost cells, times the points' weights."""

    along_a: Array  # (cells, Q): g
    along_w: Array  # (cells, Q, D): ∇g in reference coordinates
    normal: Array  # (cells, F): ∇g·n


@njit(inline="always")
def _row(at: Array, weights: Array, row: int, length: int, source: Array, origin: int, width: int):  # type: ignore[no-untyped-def]
    """One row of a sparse table, applied to the packs that start at source[origin]."""
    result = zeros(width)
    for entry in range(row * length, (row + 1) * length):
        result += peek(weights, entry) * load(source, origin + peek(at, entry) * width, width)
    return result


@cache
def stage_kernel(nodes: int, lanes: int) -> Callable[..., None]:
    """The kernel for intervals of `nodes` nodes, `lanes` at a time."""
    width = nodes * lanes

    @njit(cache=True, error_model="numpy")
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
        neighbour, match, inverse_mass, active, pace = cells
        a_values, a_moment, inverse_width, a_sign, operator, intervals = axis
        interpolate_at, interpolate, trace_at, trace, project_at, project, transport_at, gradient, lift = stencil
        chunks, size, points, facet_points = u.shape[1], u.shape[2], len(interpolate), len(trace)
        n_interpolate, n_trace, n_project = interpolate.shape[1], trace.shape[1], project.shape[1]
        n_transport, n_gradient, dimension = transport_at.shape[1], gradient.shape[1], gradient.shape[2]
        sides = neighbour.shape[1]
        side_points, faces = facet_points // sides, chunks * lanes + 1

        # Two sets of rows, for this chunk and the next: values at the volume points, then fluxes at the facet points.
        rows = (points + facet_points) * width
        room = np.zeros(2 * rows + (points + size) * width + 8)
        work = room[(-room.ctypes.data) % 64 // 8 :]
        a_rates, sums = 2 * rows, 2 * rows + points * width
        face_values, is_open = np.zeros(points * faces), np.ones(faces)
        transport, speed = np.empty((size, n_transport)), np.empty(facet_points)
        transport[:, n_gradient:] = lift

        for cell in range(len(neighbour)):
            low, high = active[cell, 0], active[cell, 1]
            if low >= high:
                continue
            for i in range(size):
                for j in range(n_gradient):
                    point, weight = (cell * points + peek(transport_at, i * n_transport + j)) * dimension, 0.0
                    for d in range(dimension):
                        weight += peek(gradient, (i * n_gradient + j) * dimension + d) * peek(along_w, point + d)
                    transport[i, j] = weight
                store(work, sums + i * width, zeros(width))
            for side in range(sides):
                other = max(neighbour[cell, side], 0)
                for p in range(side * side_points, (side + 1) * side_points):
                    # Both cells must use one speed, or mass is not conserved.
                    theirs = peek(normal, other * facet_points + peek(match, cell * facet_points + p))
                    speed[p] = 0.5 * (peek(normal, cell * facet_points + p) - theirs)
            is_open[low * lanes] = is_open[min(high * lanes, intervals)] = 0.0

            for chunk in range(low - 1, high):
                ahead = chunk + 1
                if ahead < high:
                    origin, values = (cell * chunks + ahead) * size * width, ahead % 2 * rows
                    own_pace = tile(load(pace, (cell * chunks + ahead) * lanes, lanes), nodes)
                    for q in range(points):
                        here = values + q * width
                        store(
                            work, here, own_pace * _row(interpolate_at, interpolate, q, n_interpolate, u, origin, width)
                        )
                        if nodes > 1:
                            rising = np.intp(peek(along_a, cell * points + q) > 0)
                            end = zeros(lanes)
                            for n in range(nodes):
                                weight = peek(operator, (nodes + 2 + rising) * nodes + n)
                                end += weight * load(work, here + n * lanes, lanes)
                            store(face_values, q * faces + ahead * lanes + rising, end)
                if chunk < low:
                    continue
                origin, values = (cell * chunks + chunk) * size * width, chunk % 2 * rows
                a, sign = load(a_values, chunk * width, width), a_sign[chunk]

                own_pace = tile(load(pace, (cell * chunks + chunk) * lanes, lanes), nodes)
                for side in range(sides):
                    other, first = neighbour[cell, side], side * side_points
                    if other < 0 or not active[other, 0] <= chunk < active[other, 1]:
                        for p in range(first, first + side_points):
                            store(work, values + (points + p) * width, zeros(width))
                        continue
                    beyond = (other * chunks + chunk) * size * width
                    their_pace = tile(load(pace, (other * chunks + chunk) * lanes, lanes), nodes)
                    for p in range(first, first + side_points):
                        outward, twin = peek(speed, p), np.intp(peek(match, cell * facet_points + p))
                        if sign * outward > 0:
                            flux = own_pace * _row(trace_at, trace, p, n_trace, u, origin, width)
                        else:
                            flux = their_pace * _row(trace_at, trace, twin, n_trace, u, beyond, width)
                            if sign == 0:
                                inner = own_pace * _row(trace_at, trace, p, n_trace, u, origin, width)
                                flux = where_positive(outward * a, inner, flux)
                        store(work, values + (points + p) * width, outward * flux)

                if nodes > 1:
                    for q in range(points):
                        face = chunk * lanes
                        left = load(face_values, q * faces + face, lanes) * load(is_open, face, lanes)
                        right = load(face_values, q * faces + face + 1, lanes) * load(is_open, face + 1, lanes)
                        scale = peek(along_a, cell * points + q) * load(inverse_width, face, lanes)
                        for m in range(nodes):
                            rate = (
                                peek(operator, nodes * nodes + m) * left
                                + peek(operator, (nodes + 1) * nodes + m) * right
                            )
                            for n in range(nodes):
                                rate += peek(operator, m * nodes + n) * load(
                                    work, values + q * width + n * lanes, lanes
                                )
                            store(work, a_rates + q * width + m * lanes, scale * rate)

                for i in range(size):
                    change = a * _row(transport_at, transport, i, n_transport, work, values, width)
                    if nodes > 1:
                        change += _row(project_at, project, i, n_project, work, a_rates, width)
                    here = origin + i * width
                    new = load(u, here, width) + dt * peek(inverse_mass, cell * size + i) * change
                    if blend != 0:
                        new += blend * (load(base, here, width) - new)
                    store(out, here, new)
                    store(
                        work,
                        sums + i * width,
                        load(work, sums + i * width, width) + new * load(a_moment, chunk * width, width),
                    )

            is_open[low * lanes] = is_open[min(high * lanes, intervals)] = 1.0
            for i in range(size):
                moments[cell, i] = total(load(work, sums + i * width, width))

    return stage
