"""Compiled loops over all pairs of a state and a neuron.

`inputs` is (S, D), with D padded to 2. Neurons are the columns `start` to `stop` of `theta` (d, n). `width` is that
of a Gaussian bump. For TABULATED, f and f′ come from `table`, which `tabulate` laid out for the same columns.
Where f′ follows from f, `add_outputs` keeps f in a `table` that is not empty, and `write_velocities` reads it there.

The first two inner weights are handled inside the innermost loop, and any others in passes of their own, so that
one compiled loop serves every dimension.
"""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from meanfield.arrays import Array
from meanfield.model.activations import GAUSSIAN, SLOPE_FOLLOWS, profile, slope_from_value
from meanfield.simd import Lanes, aligned_zeros, inlined, load, peek, specialised, store, total, zeros

TABULATED = -1
FUSED = 2
PACK = 16  # neurons at once: several registers' worth, so that one chain of operations hides another's latency
TILE = 256  # neurons that stay in the first cache
_ROW = TILE + 8  # rows of a tile do not share cache sets


class Loops(NamedTuple):
    tabulate: Callable[..., Array]
    add_outputs: Callable[..., None]
    add_tangents: Callable[..., None]
    write_velocities: Callable[..., None]


@inlined
def _fill(tile: Array, rows: Array, first_row: int, start: int, count: int) -> None:
    """Copy columns of `rows` into `tile`, whose first row is kept for the part of z from the later weights."""
    for d in range(len(rows) - first_row):
        source = (first_row + d) * rows.shape[1] + start
        for at in range(0, count - PACK + 1, PACK):
            store(tile, (1 + d) * _ROW + at, load(rows, source + at, PACK))
        for i in range(count - count % PACK, count):
            tile[1 + d, i] = peek(rows, source + i)


@inlined
def _term(kind: int, s: float, w: Lanes) -> Lanes:
    return (s - w) * (s - w) if kind == GAUSSIAN else s * w


@inlined
def _begin(kind: int, inputs: Array, state: int, tile: Array, count: int) -> tuple[float, float]:
    """Sum the later weights' part of z for one state, and return its first two inputs."""
    size = inputs.shape[1]
    if size > FUSED and kind != TABULATED:
        for at in range(0, count, PACK):
            z = zeros(PACK)
            for d in range(FUSED, size):
                z += _term(kind, peek(inputs, state * size + d), load(tile, (1 + d) * _ROW + at, PACK))
            store(tile, at, z)
    return peek(inputs, state * size), peek(inputs, state * size + 1)


@inlined
def _respond(kind: int, width: float, s: tuple[float, float], tile: Array, at: int, table: Array, entry: int) -> Lanes:
    """f and f′ for the pack at `at`."""
    if kind == TABULATED:
        return load(table, entry + at, PACK), load(table, table.size // 2 + entry + at, PACK)
    z = load(tile, at, PACK) + _term(kind, s[0], load(tile, _ROW + at, PACK))
    z += _term(kind, s[1], load(tile, 2 * _ROW + at, PACK))
    return profile(kind, z * (-0.5 / (width * width)) if kind == GAUSSIAN else z)


@inlined
def _add(rows: Array, row: int, at: int, pack: Lanes) -> None:
    store(rows, row * _ROW + at, load(rows, row * _ROW + at, PACK) + pack)


@cache
def loops(kind: int) -> Loops:
    """The loops for one activation, which is a constant inside them."""
    compiled, keeps = specialised(kind), kind in SLOPE_FOLLOWS

    @compiled
    def tabulate(width: float, inputs: Array, w: Array) -> Array:
        """f and f′ for inner weights `w` (D, n), as (2, S, n rounded up to whole packs)."""
        states, size = inputs.shape
        table, tile = np.empty((2, states, -(-w.shape[1] // PACK) * PACK)), aligned_zeros(1 + size, _ROW)
        for first in range(0, w.shape[1], TILE):
            count = min(TILE, w.shape[1] - first)
            _fill(tile, w, 0, first, count)
            for state in range(states):
                s = _begin(kind, inputs, state, tile, count)
                for at in range(0, count, PACK):
                    f, slope = _respond(kind, width, s, tile, at, table, 0)
                    store(table, state * table.shape[2] + first + at, f)
                    store(table, (states + state) * table.shape[2] + first + at, slope)
        return table

    @compiled
    def add_outputs(
        width: float, inputs: Array, table: Array, theta: Array, start: int, stop: int, weights: Array, out: Array
    ) -> None:
        """Add Σ_i weights_i a_i σ(s; w_i) to `out` (S,)."""
        keep = keeps and table.size > 0
        tile, outer = aligned_zeros(1 + inputs.shape[1], _ROW), aligned_zeros(1, _ROW)[0]
        for first in range(start, stop, TILE):
            count = min(TILE, stop - first)
            _fill(tile, theta, 1, first, count)
            for i in range(count):
                outer[i] = peek(weights, first + i) * peek(theta, first + i)
            outer[count:] = 0.0
            for state in range(len(inputs)):
                s, summed = _begin(kind, inputs, state, tile, count), zeros(PACK)
                for at in range(0, count, PACK):
                    f, _ = _respond(kind, width, s, tile, at, table, state * table.shape[2] + first - start)
                    summed += f * load(outer, at, PACK)
                    if keep:
                        store(table, first * len(inputs) + state * TILE + at, f)
                out[state] += total(summed)

    @compiled
    def add_tangents(
        width: float,
        inputs: Array,
        table: Array,
        theta: Array,
        start: int,
        stop: int,
        weights: Array,
        direction: Array,
        out: Array,
    ) -> None:
        """Add the derivative of that sum, as the neurons move along `direction` (d, n), to `out`."""
        size = inputs.shape[1]
        tile, moves = aligned_zeros(1 + size, _ROW), aligned_zeros(2 + size, _ROW)  # da, a dw, and the bump's a w·dw
        for first in range(start, stop, TILE):
            count = min(TILE, stop - first)
            _fill(tile, theta, 1, first, count)
            moves[:] = 0.0
            for i in range(count):
                moves[0, i] = peek(weights, first + i) * peek(direction, first + i)
                for d in range(1, len(theta)):
                    move = (
                        peek(weights, first + i)
                        * peek(theta, first + i)
                        * peek(direction, d * theta.shape[1] + first + i)
                    )
                    moves[d, i] = move / (width * width) if kind == GAUSSIAN else move
                    if kind == GAUSSIAN:
                        moves[1 + size, i] -= moves[d, i] * tile[d, i]
            for state in range(len(inputs)):
                s, summed = _begin(kind, inputs, state, tile, count), zeros(PACK)
                for at in range(0, count, PACK):
                    along = load(moves, (1 + size) * _ROW + at, PACK)
                    for d in range(size):
                        along += peek(inputs, state * size + d) * load(moves, (1 + d) * _ROW + at, PACK)
                    f, slope = _respond(kind, width, s, tile, at, table, state * table.shape[2] + first - start)
                    summed += f * load(moves, at, PACK) + slope * along
                out[state] += total(summed)

    @compiled
    def write_velocities(
        width: float, inputs: Array, table: Array, theta: Array, start: int, stop: int, c: Array, out: Array
    ) -> None:
        """Write ∇_θ (a Σ_s c_s σ(s; w)) into the same columns of `out`."""
        size, kept = inputs.shape[1], keeps and table.size > 0
        tile, sums = aligned_zeros(1 + size, _ROW), aligned_zeros(2 + size, _ROW)  # g, ∇g, and one state's slopes
        for first in range(start, stop, TILE):
            count = min(TILE, stop - first)
            _fill(tile, theta, 1, first, count)
            sums[:] = 0.0
            for state in range(len(inputs)):
                s, drive = _begin(kind, inputs, state, tile, 0 if kept else count), peek(c, state)
                for at in range(0, count, PACK):
                    if kept:
                        f = load(table, first * len(inputs) + state * TILE + at, PACK)
                        slope = slope_from_value(kind, f)
                    else:
                        f, slope = _respond(kind, width, s, tile, at, table, state * table.shape[2] + first - start)
                    _add(sums, 0, at, drive * f)
                    _add(sums, 1, at, drive * s[0] * slope)
                    _add(sums, 2, at, drive * s[1] * slope)
                    if size > FUSED:
                        store(sums, (1 + size) * _ROW + at, slope)
                for d in range(FUSED, size):
                    factor = drive * peek(inputs, state * size + d)
                    if factor != 0:
                        for at in range(0, count, PACK):
                            _add(sums, 1 + d, at, factor * load(sums, (1 + size) * _ROW + at, PACK))
            for d in range(len(theta)):
                moved = out[d, first : first + count]
                for i in range(count):
                    pull = peek(sums, d * _ROW + i)
                    if kind == GAUSSIAN and d > 0:  # ∇σ = σ (s − w) / width²
                        pull = (pull - peek(tile, d * _ROW + i) * peek(sums, i)) * (1 / (width * width))
                    moved[i] = pull * peek(theta, first + i) if d > 0 else pull

    return Loops(tabulate, add_outputs, add_tangents, write_velocities)
