"""Compiled loops over all pairs of a state and a neuron. σ is used as it is computed, and never stored.

`inputs` is (S, D). Neurons are the columns `start` to `stop` of `theta` (1 + D, n). `width` is that of a Gaussian
bump. Where `kind` is TABULATED, f and f′ come from `table`, which `tabulate` laid out for the same columns.
"""

import numpy as np
from numba import njit

from meanfield.arrays import Array
from meanfield.model.activations import GAUSSIAN, profile
from meanfield.simd import Lanes, inlined, load, peek, store, total, zeros

TABULATED = -1
PACK = 16  # neurons at once: several registers' worth, so that one chain of operations hides another's latency
_TILE = 256  # neurons, or states, that stay in the first cache


@inlined
def _respond(
    kind: int, width: float, inputs: Array, state: int, w: Array, at: int, table: Array, column: int
) -> tuple[Lanes, Lanes]:
    """f and f′ of one state, for the pack at `at` in the tile `w` (D, _TILE)."""
    size, z = inputs.shape[1], zeros(PACK)
    if kind == TABULATED:
        entry = state * table.shape[2] + column
        return load(table, entry, PACK), load(table, table.size // 2 + entry, PACK)
    if kind == GAUSSIAN:
        for d in range(size):
            offset = peek(inputs, state * size + d) - load(w, d * _TILE + at, PACK)
            z += offset * offset
        z = z * (-0.5 / width**2)
    else:
        for d in range(size):
            z += peek(inputs, state * size + d) * load(w, d * _TILE + at, PACK)
    return profile(kind, z)


@inlined
def _fill(tile: Array, rows: Array, first_row: int, start: int, count: int) -> None:
    for d in range(len(tile)):
        for i in range(count):
            tile[d, i] = peek(rows, (first_row + d) * rows.shape[1] + start + i)


@njit(cache=True, error_model="numpy")
def tabulate(kind: int, width: float, inputs: Array, w: Array) -> Array:
    """f and f′ for inner weights `w` (D, n), as (2, S, n rounded up to whole packs)."""
    states, count = len(inputs), w.shape[1]
    table, tile = np.empty((2, states, -(-count // PACK) * PACK)), np.zeros((len(w), _TILE))
    for first in range(0, count, _TILE):
        _fill(tile, w, 0, first, min(_TILE, count - first))
        for state in range(states):
            for at in range(0, min(_TILE, count - first), PACK):
                f, slope = _respond(kind, width, inputs, state, tile, at, table, 0)
                store(table, state * table.shape[2] + first + at, f)
                store(table, (states + state) * table.shape[2] + first + at, slope)
    return table


@njit(cache=True, error_model="numpy")
def add_outputs(
    kind: int,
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
    """Add Σ_i weights_i a_i σ(s; w_i) to `out` (S,) or, unless `direction` is empty, its derivative along that."""
    size, derivative = inputs.shape[1], direction.size > 0
    tile, moves, outer = np.zeros((size, _TILE)), np.zeros((size, _TILE)), np.zeros(_TILE)
    for first in range(start, stop, _TILE):
        count = min(_TILE, stop - first)
        _fill(tile, theta, 1, first, count)
        outer[count:], moves[:, count:] = 0.0, 0.0
        for i in range(count):
            outer[i] = peek(weights, first + i) * peek(direction if derivative else theta, first + i)
        if derivative:
            _fill(moves, direction, 1, first, count)
            for d in range(size):
                for i in range(count):
                    moves[d, i] *= (
                        peek(weights, first + i) * peek(theta, first + i) / (width**2 if kind == GAUSSIAN else 1.0)
                    )
        for state in range(len(inputs)):
            summed = zeros(PACK)
            for at in range(0, count, PACK):
                f, slope = _respond(kind, width, inputs, state, tile, at, table, first - start + at)
                summed += f * load(outer, at, PACK)
                if derivative:
                    along = zeros(PACK)
                    for d in range(size):
                        move = load(moves, d * _TILE + at, PACK)
                        along += peek(inputs, state * size + d) * move
                        if kind == GAUSSIAN:
                            along -= load(tile, d * _TILE + at, PACK) * move
                    summed += slope * along
            out[state] += total(summed)


@njit(cache=True, error_model="numpy")
def write_velocities(
    kind: int, width: float, inputs: Array, table: Array, theta: Array, start: int, stop: int, c: Array, out: Array
) -> None:
    """Write ∇_θ (a Σ_s c_s σ(s; w)) into the same columns of `out`."""
    states, size = inputs.shape
    tile, sums, slopes = np.zeros((size, _TILE)), np.zeros((1 + size, _TILE)), np.empty(_TILE * PACK)
    for first in range(start, stop, _TILE):
        count = min(_TILE, stop - first)
        _fill(tile, theta, 1, first, count)
        sums[:] = 0.0
        for at in range(0, count, PACK):
            for low in range(0, states, _TILE):
                high, g = min(low + _TILE, states), load(sums, at, PACK)
                for state in range(low, high):
                    f, slope = _respond(kind, width, inputs, state, tile, at, table, first - start + at)
                    g += peek(c, state) * f
                    store(slopes, (state - low) * PACK, peek(c, state) * slope)
                store(sums, at, g)
                for d in range(size):
                    pull = load(sums, (1 + d) * _TILE + at, PACK)
                    for state in range(low, high):
                        pull += peek(inputs, state * size + d) * load(slopes, (state - low) * PACK, PACK)
                    store(sums, (1 + d) * _TILE + at, pull)
        a, moved = theta[0, first : first + count], out[0, first : first + count]
        for i in range(count):
            moved[i] = sums[0, i]
        for d in range(size):
            moved = out[1 + d, first : first + count]
            for i in range(count):
                # For a bump, ∇σ = σ (s − w) / width².
                moved[i] = a[i] * (
                    (sums[1 + d, i] - tile[d, i] * sums[0, i]) / width**2 if kind == GAUSSIAN else sums[1 + d, i]
                )
