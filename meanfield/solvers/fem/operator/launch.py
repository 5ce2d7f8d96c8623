"""The kernel on one rank's mesh: its tables, its threads, and the exchange of ghosts."""

from collections.abc import Callable
from enum import Enum, auto
from functools import cached_property

import numpy as np

from meanfield.arrays import Array
from meanfield.compute.packs import aligned_copy, bound
from meanfield.compute.threads import side_by_side
from meanfield.model.dynamics import Motion
from meanfield.solvers.fem.operator.drive_free.folding import InCells, fold_terms
from meanfield.solvers.fem.operator.filtering import Filter
from meanfield.solvers.fem.operator.layout import Cells, Scratch, Sizes, Velocity
from meanfield.solvers.fem.operator.stage import Blend, Tables, stage_kernel
from meanfield.solvers.fem.operator.tables import Stencil, facets, interval_operator, stencil
from meanfield.solvers.fem.region import Region
from meanfield.solvers.fem.space import Space

UNKNOWNS_PER_THREAD = 60_000  # in a stage: with fewer, waking a thread takes about as long as its share


class Walls(Enum):
    """With no flux, the polynomial goes on following mass beyond the wall: that is the more accurate for a while, and
    then grows without bound. A soft wall lets mass out and puts it back evenly across its cell, which stays bounded."""

    CLOSED = auto()
    SOFT = auto()
    ABSORBING = auto()


class Operator:
    """L, the right-hand side of the equation for the present `velocity`. All methods are collective."""

    def __init__(
        self, motion: Motion, region: Region, velocity: Velocity, walls: Walls, damped: bool, threads: int
    ) -> None:
        self.space, self.region, self.threads = region.space, region, threads
        space, grid, partition = self.space, self.space.grid, self.space.partition
        self.drive_free = terms = fold_terms(motion, space, damped, walls is Walls.ABSORBING, region.freezes)
        reference = stencil(grid.cell, grid.degree, damped)
        self._sizes = _sizes(space, reference, terms.in_cells, terms.diffuses)
        even = space.integrals / space.measure[: space.owned].sum(axis=1, keepdims=True)
        at_walls = walls is not Walls.CLOSED, float(walls is Walls.SOFT)
        self._tables = Tables(
            velocity,
            Cells(partition.neighbour, partition.match, 1 / space.mass, even, region.active, region.pace, *at_walls),
            space.axis,
            _with_offsets(reference, self._sizes.width)._replace(gradient_at=reference.gradient_at),
            aligned_copy(np.repeat(interval_operator(grid.degree, damped)[..., None], space.lanes, axis=2)),
            _with_offsets(terms.in_cells, self._sizes.width),
            terms.along_a,
        )
        self.moments = np.zeros((space.owned, space.basis.size))
        self._scratch = [self._new_scratch()]
        # Finding the compiled code for so many arrays anew in each call would take longer than a small stage.
        self._compiled: Callable[..., None] | None = None
        self.share_out()

    def share_out(self) -> None:
        """Give each thread as much of the region as any other: first of the cells that other ranks need."""
        space, active = self.space, self.region.active[: self.space.owned]
        unknowns = (active[:, 1] - active[:, 0]).clip(0) * self._sizes.basis * self._sizes.width
        self._border, self._interior = (
            self._equal_parts(np.flatnonzero(chosen & (unknowns > 0)), unknowns)
            for chosen in (space.partition.is_sent, ~space.partition.is_sent)
        )

    def apply(self, out: Array, u: Array, base: Array, blend: Blend) -> Array:
        """Write `out` as the `blend` says, and return its ∫ a ρ da on the owned cells."""
        self._run(self._border, out, u, base, blend)
        with self.space.partition.exchanging(out):
            self._run(self._interior, out, u, base, blend)
        return self.moments

    def filter(self, u: Array, dt: float) -> Array:
        """Filter `u` in place, as over a time `dt`, and return its ∫ a ρ da on the owned cells."""
        wear_down = self._filter
        side_by_side(lambda todo: wear_down(todo, u, dt, self.moments), self._border + self._interior, self.threads)
        self.space.partition.exchange(u)
        return self.moments

    @cached_property
    def _filter(self) -> Filter:
        return Filter(self.space, self._sizes, self._tables.velocity.along_w, self.region.active)

    def forget(self) -> None:
        """Drop what a step that overflowed has left in the working memory."""
        self._scratch = [self._new_scratch() for _ in self._scratch]

    def _run(self, parts: list[Array], out: Array, u: Array, base: Array, blend: Blend) -> None:
        calls = [
            (todo, out, u, base, blend, self.moments, self._tables, work)
            for todo, work in zip(parts, self._scratch, strict=False)
        ]
        if calls:
            kernel = self._compiled = self._compiled or bound(stage_kernel(self._sizes), *calls[0])
            side_by_side(lambda call: kernel(*call), calls, self.threads)

    def _equal_parts(self, cells: Array, unknowns: Array) -> list[Array]:
        if not len(cells):
            return []
        work = np.cumsum(unknowns[cells])
        count = int(np.clip(work[-1] // UNKNOWNS_PER_THREAD, 1, self.threads))
        self._scratch += [self._new_scratch() for _ in range(count - len(self._scratch))]
        return np.split(cells, np.searchsorted(work, work[-1] * np.arange(1, count) / count))

    def _new_scratch(self) -> Scratch:
        size, ends = self._sizes, len(self.space.axis.is_wall)
        row = np.zeros((size.basis, size.transport))
        row[:, size.gradient :] = self._tables.stencil.lift
        arrays = Scratch(
            values=np.zeros((2, size.points + size.facet_points, size.width)),
            along_a=np.zeros((size.points, size.width)),
            lost=np.zeros(size.width),
            row=row,
            speeds=np.zeros((size.facet_points, 3)),
            upwind=np.zeros((size.points, ends)),
            is_open=np.ones(ends),
            at_ends=np.zeros((size.basis, 4, ends)),
        )
        return Scratch(*(aligned_copy(array).ravel() for array in arrays))


def _with_offsets[T: (Stencil, InCells)](tables: T, width: int) -> T:
    return tables._replace(**{name: at * width for name, at in tables._asdict().items() if name.endswith("_at")})


def _sizes(space: Space, reference: Stencil, terms: InCells, diffuses: bool) -> Sizes:
    grid = space.grid
    sides, facet_points = facets(grid.cell, grid.degree).sides, len(reference.trace)
    return Sizes(
        dimension=grid.nodes.shape[1],
        basis=space.basis.size,
        points=len(space.basis.points),
        facet_points=facet_points,
        sides=sides,
        side_points=facet_points // sides,
        nodes=grid.a_nodes,
        lanes=space.lanes,
        width=grid.a_nodes * space.lanes,
        collocated=reference.project.shape[1] == 1,
        interpolate=reference.interpolate.shape[1],
        trace=reference.trace.shape[1],
        project=reference.project.shape[1],
        gradient=reference.gradient_at.shape[1],
        transport=reference.transport_at.shape[1],
        volume=terms.volume_at.shape[1],
        line=terms.line_at.shape[1],
        diffuses=diffuses,
    )
