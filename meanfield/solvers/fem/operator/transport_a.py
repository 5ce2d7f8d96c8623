"""Transport in the output weight, −g(w) ∂_a ρ, by upwind DG along a at each volume point in w.

`line` is (nodes + 4, nodes, lanes): `tables.interval_operator`, alike in every lane.
"""

import numpy as np

from meanfield.arrays import Array
from meanfield.compute.packs import Lanes, load, spliced, store, tile
from meanfield.solvers.fem.operator.layout import Axis, Cells, Scratch, Sizes, values_of


@spliced
def upwind(speed: float, chunk: int, q: int, line: Array, work: Scratch, size: Sizes, lane: Lanes) -> None:
    """ρ at the downwind end of each interval, where g has the sign of `speed`."""
    rising, end, values = np.intp(speed > 0), lane, values_of(chunk, size) + q * size.width
    for n in range(size.nodes):
        weight = load(line, (size.nodes + 2 + rising) * size.width + n * size.lanes, lane)
        end += weight * load(work.values, values + n * size.lanes, lane)
    store(work.upwind, q * len(work.is_open) + chunk * size.lanes + rising, end)


@spliced
def rate(
    speed: float,
    chunk: int,
    q: int,
    line: Array,
    cells: Cells,
    axis: Axis,
    work: Scratch,
    size: Sizes,
    pack: Lanes,
    lane: Lanes,
) -> Lanes:
    """The term at the volume point `q`, where `speed` is g times the point's weight."""
    first, ends, change = chunk * size.lanes, q * len(work.is_open), pack
    for end in range(2):
        flux = load(work.upwind, ends + first + end, lane) * load(work.is_open, first + end, lane)
        change += load(line, (size.nodes + end) * size.width, pack) * tile(flux, pack)
    for n in range(size.nodes):
        value = load(work.values, values_of(chunk, size) + q * size.width + n * size.lanes, lane)
        change += load(line, n * size.width, pack) * tile(value, pack)
    if cells.outflow and (chunk == 0 or chunk == len(axis.sign) - 1):
        rising = np.intp(speed > 0)
        flux = load(work.upwind, ends + first + rising, lane) * load(axis.is_wall, first + rising, lane)
        put_back = cells.returned * (2.0 * rising - 1.0)
        change += (load(line, (size.nodes + rising) * size.width, pack) + put_back) * tile(flux, pack)
    return change * tile(speed * load(axis.inverse_width, first, lane), pack)
