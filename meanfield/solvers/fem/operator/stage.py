"""One Runge–Kutta stage of upwind DG, matrix-free, on any type of cell.

Strong form, on a mesh of w times intervals of a, with the rates folded into g and ∇g:

    ∂_t ρ = −g(w) ∂_a ρ − a div_w(ρ ∇g) + Σ_j ∂_j (decay_j θ_j ρ + diffusion_j ∂_j ρ)
            transport_a   transport_w     drive_free

Each term is spliced into one loop over cells and chunks. A kernel is compiled without the terms that a run lacks.
"""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

from meanfield.arrays import Array
from meanfield.compute.packs import Lanes, load, peek, prefetch, specialised, spliced, store, total, zeros
from meanfield.solvers.fem.operator import transport_a, transport_w
from meanfield.solvers.fem.operator.drive_free import applying
from meanfield.solvers.fem.operator.drive_free.folding import AlongA, InCells
from meanfield.solvers.fem.operator.layout import Axis, Cells, Scratch, Sizes, Velocity, start_of, table_row, values_of
from meanfield.solvers.fem.operator.tables import Stencil


class Blend(NamedTuple):
    """out = `new` × (u + `dt` L u) + `kept` × base"""

    dt: float
    new: float = 1.0
    kept: float = 0.0


class Tables(NamedTuple):
    """All that the kernel reads but the unknowns. Columns that point at packs are given as offsets."""

    velocity: Velocity
    cells: Cells
    axis: Axis
    stencil: Stencil
    line: Array
    in_cells: InCells
    along_a: AlongA


@spliced
def _evaluate(
    u: Array, cell: int, chunk: int, tables: Tables, work: Scratch, size: Sizes, pack: Lanes, lane: Lanes
) -> None:
    """ρ times its pace at the volume points, and at the ends of the intervals of a."""
    origin, stencil, along_a = start_of(u, cell, chunk, size), tables.stencil, tables.velocity.along_a
    pace = load(tables.cells.pace, (cell * u.shape[1] + chunk) * size.width, pack)
    for q in range(size.points):
        if size.collocated:
            value = load(u, origin + q * size.width, pack)
        else:
            value = table_row(stencil.interpolate_at, stencil.interpolate, q, size.interpolate, u, origin, pack)
        store(work.values, values_of(chunk, size) + q * size.width, pace * value)
        if size.nodes > 1:
            transport_a.upwind(peek(along_a, cell * along_a.shape[1] + q), chunk, q, tables.line, work, size, lane)


@spliced
def _along_a(
    cell: int, chunk: int, q: int, tables: Tables, work: Scratch, size: Sizes, pack: Lanes, lane: Lanes
) -> Lanes:
    speed = peek(tables.velocity.along_a, cell * tables.velocity.along_a.shape[1] + q)
    return transport_a.rate(speed, chunk, q, tables.line, tables.cells, tables.axis, work, size, pack, lane)


@spliced
def _last_neighbour(cell: int, cells: Cells, size: Sizes) -> int:
    last = cell
    for side in range(size.sides):
        last = max(last, peek(cells.neighbour, cell * size.sides + side))
    return last


@cache
def stage_kernel(size: Sizes) -> Callable[..., None]:
    width, lanes, is_product, has_drive_free = size.width, size.lanes, size.nodes > 1, size.volume > 0
    is_projected = is_product and not size.collocated

    # It allocates nothing, so it goes without numba's atomic reference counts, over which threads would contend.
    @specialised(*map(int, size), _nrt=False)
    def stage(
        todo: Array, out: Array, u: Array, base: Array, blend: Blend, moments: Array, tables: Tables, work: Scratch
    ) -> None:
        """Write `out`, which may be `base`, on the cells `todo`; and moments = ∫ a out da for each basis function."""
        velocity, cells, axis, stencil, _, in_cells, along_a = tables
        pack, lane = zeros(width), zeros(lanes)
        for cell in todo:
            low, high = peek(cells.active, 2 * cell), peek(cells.active, 2 * cell + 1)
            if low >= high:
                continue
            transport_w.prepare(cell, velocity, cells, stencil, work, size)
            for i in range(size.basis):
                moments[cell, i] = 0.0
            work.is_open[low * lanes] = work.is_open[min(high * lanes, axis.intervals)] = 0.0
            unseen = _last_neighbour(min(cell + 1, len(cells.neighbour) - 1), cells, size)
            for chunk in range(low - 1, high):
                if chunk + 1 < high:  # a chunk needs the inflow from the next, so evaluation runs one ahead
                    _evaluate(u, cell, chunk + 1, tables, work, size, pack, lane)
                    if has_drive_free and is_product:
                        applying.across_ends(u, cell, chunk + 1, along_a, work, size, pack, lane)
                if chunk < low:
                    continue
                at_wall = transport_w.upwind(u, cell, chunk, cells, axis, stencil, work, size, pack)
                if is_projected:
                    for q in range(size.points):
                        store(work.along_a, q * width, _along_a(cell, chunk, q, tables, work, size, pack, lane))
                for i in range(size.basis):
                    weak = transport_w.tested(cell, chunk, i, at_wall, cells, axis, stencil, work, size, pack)
                    if is_projected:
                        weak = table_row(stencil.project_at, stencil.project, i, size.project, work.along_a, 0, weak)
                    elif is_product:
                        weak += _along_a(cell, chunk, i, tables, work, size, pack, lane)
                    if has_drive_free:
                        weak += applying.tested(u, cell, chunk, i, in_cells, cells, size, pack)
                    here = start_of(u, cell, chunk, size) + i * width
                    # The next cell is likely to be the first that touches these, and would wait for the memory.
                    prefetch(out, start_of(u, cell + 1, chunk, size) + i * width, pack)
                    prefetch(u, start_of(u, unseen, chunk, size) + i * width, pack)
                    new = load(u, here, pack) + blend.dt * peek(cells.inverse_mass, cell * size.basis + i) * weak
                    if has_drive_free and is_product:
                        new += blend.dt * applying.rate_along_a(u, cell, chunk, i, along_a, work, size, pack, lane)
                    if blend.kept != 0:
                        prefetch(base, start_of(u, cell + 1, chunk, size) + i * width, pack)
                        new = blend.new * new + blend.kept * load(base, here, pack)
                    store(out, here, new)
                    moments[cell, i] += total(new * load(axis.moment, chunk * width, pack))
            work.is_open[low * lanes] = work.is_open[min(high * lanes, axis.intervals)] = 1.0

    return stage
