"""Wear down the highest Legendre modes in w, in the cells where the velocity varies too much for their polynomials.

A filament that is thinner than its cell rings, and on a kink of σ the ringing can grow without bound. The filter keeps
each cell's mass and its lower moments. Where the velocity is resolved, its rate stays bounded as the cells shrink, and
so it keeps the order.
"""

from collections.abc import Callable
from functools import cache

import numpy as np

from meanfield.arrays import Array
from meanfield.compute.packs import (
    aligned_zeros,
    load,
    magnitude,
    peek,
    specialised,
    store,
    total,
    where_greater,
    zeros,
)
from meanfield.solvers.fem.operator.layout import Sizes, start_of, table_row
from meanfield.solvers.fem.operator.tables import highest_modes, sparse
from meanfield.solvers.fem.space import Space

_STRENGTH = 2.0  # the rate, over the spread of the speeds in a cell per cell's width. More gains nothing.


class Filter:
    """For boxes. `speeds` is `Velocity.along_w`, and `active` the region's chunks."""

    def __init__(self, space: Space, size: Sizes, speeds: Array, active: Array) -> None:
        at, weights = sparse(highest_modes(space.grid.cell, space.grid.degree).sum(axis=0).T)
        self._tables = at * size.width, weights, space.measure, speeds, active, space.axis.a, space.axis.moment
        self._kernel = _filter_kernel(size, at.shape[1])

    def __call__(self, todo: Array, u: Array, dt: float, moments: Array) -> None:
        """Filter `u` in place on the cells `todo`, as over a time `dt`, and write its ∫ a ρ da."""
        self._kernel(todo, u, _STRENGTH * dt, moments, *self._tables)


@cache
def _filter_kernel(size: Sizes, entries: int) -> Callable[..., None]:
    width, most = size.width, 1 / size.dimension  # a mode that is highest along every axis is then just removed

    @specialised(*map(int, size), entries)
    def filter_cells(
        todo: Array,
        u: Array,
        amount: float,
        moments: Array,
        at: Array,
        weights: Array,
        measure: Array,
        speeds: Array,
        active: Array,
        a: Array,
        moment: Array,
    ) -> None:
        pack, masses = zeros(width), aligned_zeros(size.basis, width)
        for cell in todo:
            spread = 0.0
            for d in range(size.dimension):
                low, high = np.inf, -np.inf
                for q in range(size.basis):
                    speed = speeds[cell, d, q] / measure[cell, q]
                    low, high = min(low, speed), max(high, speed)
                spread += high - low
            moments[cell] = 0.0
            for chunk in range(active[cell, 0], active[cell, 1]):
                origin, share = (
                    start_of(u, cell, chunk, size),
                    amount * spread * magnitude(load(a, chunk * width, pack)),
                )
                share = where_greater(share, most, most, share)
                for i in range(size.basis):
                    store(masses, i * width, measure[cell, i] * load(u, origin + i * width, pack))
                for i in range(size.basis):
                    worn = share * table_row(at, weights, i, entries, masses, 0, pack)
                    new = load(u, origin + i * width, pack) - (1 / peek(measure, cell * size.basis + i)) * worn
                    store(u, origin + i * width, new)
                    moments[cell, i] += total(new * load(moment, chunk * width, pack))

    return filter_cells
