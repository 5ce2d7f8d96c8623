"""Compiled loops over all pairs of a state and a neuron. One compilation serves every activation and dimension.

`inputs` is (S, D), with D padded to an even number. Neurons are the columns `start` to `stop` of `theta` (d, n).
`respond` writes f(z) into a `table` (layers, room), as (block of PACK neurons, state, lane), and the other loops
read it. f′ is in the last layer, unless it follows from f. `width` is that of a Gaussian bump.
"""

import numpy as np

from meanfield.arrays import Array
from meanfield.compute.compiling import compiled
from meanfield.compute.packs import (
    Lanes,
    aligned_zeros,
    all_below,
    fold,
    inlined,
    load,
    magnitude,
    peek,
    store,
    total,
    zeros,
)
from meanfield.neurons.activations import (
    BINARY_UNITS,
    ERF,
    GAUSSIAN,
    LINEAR,
    RELU,
    SIGMOID,
    SOFTPLUS,
    TAME,
    TANH,
    clamped,
    is_logistic,
    logistic_from_power,
    logistic_slope,
    power_of_two,
    profile,
)

TABULATED = -1  # a user's activation, whose table is filled before `respond` sums it
PACK = 16  # neurons at once: several registers' worth, so that one chain of operations hides another's latency
_HALF = PACK // 2
_SUMS = 8  # partial sums for each state
_GROUP = 4  # inputs for each pass over the table

_compiled = compiled(error_model="numpy")


@inlined
def read_pack(rows: Array, row: int, first: int, stop: int, spare: Array, padding: float) -> Lanes:
    """A pack from one row. Past `stop`, the last entry is repeated, times `padding`."""
    origin = row * rows.shape[-1]
    if first + PACK <= stop:
        return load(rows, origin + first, PACK)
    for lane in range(PACK):
        spare[0, lane] = peek(rows, origin + min(first + lane, stop - 1)) * (1.0 if first + lane < stop else padding)
    return load(spare, 0, PACK)


@inlined
def write_pack(rows: Array, row: int, first: int, stop: int, spare: Array, pack: Lanes) -> None:
    if first + PACK <= stop:
        store(rows, row * rows.shape[1] + first, pack)
    else:
        store(spare, 0, pack)
        for lane in range(stop - first):
            rows[row, first + lane] = spare[0, lane]


@inlined
def _add(sums: Array, state: int, pack: Lanes) -> None:
    store(sums, state * _SUMS, load(sums, state * _SUMS, _SUMS) + fold(pack, _SUMS))


@inlined
def _add_up(sums: Array, out: Array) -> None:
    for state in range(len(out)):
        out[state] += total(load(sums, state * _SUMS, _SUMS))


@inlined
def _pair(radial: bool, inputs: Array, row: int, w: Array, d: int) -> Lanes:
    """What the weights d and d + 1 add to z."""
    s0, s1 = peek(inputs, row * inputs.shape[1] + d), peek(inputs, row * inputs.shape[1] + d + 1)
    w0, w1 = load(w, d * PACK, PACK), load(w, (d + 1) * PACK, PACK)
    return (s0 - w0) * (s0 - w0) + (s1 - w1) * (s1 - w1) if radial else s0 * w0 + s1 * w1


@inlined
def _argument(radial: bool, inputs: Array, row: int, w: Array) -> Lanes:
    z = _pair(radial, inputs, row, w, 0)
    for d in range(2, inputs.shape[1], 2):
        z += _pair(radial, inputs, row, w, d)
    return z


@inlined
def _directly(
    kind: int, plain: bool, width: float, inputs: Array, w: Array, outer: Lanes, table: Array, at: int, sums: Array
) -> None:
    """One block, with `kind` and `plain` as constants. A plain block has two weights, and z needs no clamp."""
    for state in range(len(inputs)):
        z = _pair(False, inputs, state, w, 0) if plain else _argument(kind == GAUSSIAN, inputs, state, w)
        if kind == GAUSSIAN:
            z *= -0.5 / (width * width)
        elif is_logistic(kind) and not plain:
            z = clamped(z)
        f, slope = profile(kind, z)
        store(table, at + state * PACK, f)
        if not is_logistic(kind) and kind != GAUSSIAN and kind != RELU:
            store(table, table.shape[1] + at + state * PACK, slope)
        _add(sums, state, f * outer)


@inlined
def _by_strides(
    kind: int, strides: Array, links: Array, w: Array, ratios: Array, outer: Lanes, table: Array, at: int, sums: Array
) -> None:
    """One block of evenly spaced states, where 2^z at each is that at the one before times that of the stride."""
    for row in range(len(strides)):
        store(ratios, row * PACK, power_of_two(_argument(False, strides, row, w)))
    power = zeros(PACK)
    for state in range(len(links)):
        link = peek(links, state)
        power = load(ratios, ~link * PACK, PACK) if link < 0 else power * load(ratios, link * PACK, PACK)
        f = logistic_from_power(kind, power)
        store(table, at + state * PACK, f)
        _add(sums, state, f * outer)


@_compiled
def respond(
    kind: int,
    width: float,
    inputs: Array,
    table: Array,
    theta: Array,
    start: int,
    stop: int,
    spacing: tuple[Array, Array, Array],
    weights: Array,
    out: Array,
) -> None:
    """Fill the table, and add Σ_i weights_i a_i σ(s; w_i) to `out` (S,)."""
    (states, size), (extent, strides, links) = inputs.shape, spacing
    spare, w, ratios = aligned_zeros(1, PACK), aligned_zeros(size, PACK), aligned_zeros(len(strides), PACK)
    sums, unit = aligned_zeros(states, _SUMS), BINARY_UNITS[kind] if is_logistic(kind) else 1.0
    for first in range(start, stop, PACK):
        at, bound = (first - start) * states, zeros(PACK)
        outer = read_pack(weights, 0, first, stop, spare, 0.0) * read_pack(theta, 0, first, stop, spare, 1.0)
        for d in range(len(theta) - 1):
            store(w, d * PACK, unit * read_pack(theta, 1 + d, first, stop, spare, 1.0))
            bound += peek(extent, d) * magnitude(load(w, d * PACK, PACK))
        tame, block = all_below(bound, TAME), (width, inputs, w, outer, table, at, sums)
        # Each branch names its activation as a constant, which gives it a loop of its own.
        if kind == TANH and tame and len(strides):
            _by_strides(TANH, strides, links, w, ratios, outer, table, at, sums)
        elif kind == SIGMOID and tame and len(strides):
            _by_strides(SIGMOID, strides, links, w, ratios, outer, table, at, sums)
        elif kind == TANH and tame and size == 2:
            _directly(TANH, True, *block)
        elif kind == TANH:
            _directly(TANH, False, *block)
        elif kind == SIGMOID:
            _directly(SIGMOID, False, *block)
        elif kind == ERF:
            _directly(ERF, False, *block)
        elif kind == RELU and size == 2:
            _directly(RELU, True, *block)
        elif kind == RELU:
            _directly(RELU, False, *block)
        elif kind == SOFTPLUS:
            _directly(SOFTPLUS, False, *block)
        elif kind == LINEAR:
            _directly(LINEAR, False, *block)
        elif kind == GAUSSIAN:
            _directly(GAUSSIAN, False, *block)
        else:
            for state in range(states):
                _add(sums, state, load(table, at + state * PACK, PACK) * outer)
    _add_up(sums, out)


@inlined
def _response(kind: int, table: Array, at: int, like: Lanes) -> tuple[Lanes, Lanes]:
    f = load(table, at, like)
    if is_logistic(kind):
        return f, logistic_slope(kind, f)
    if kind == RELU:
        return profile(RELU, f)
    return f, load(table, table.size - table.shape[1] + at, like)


@_compiled
def unpack(kind: int, table: Array, start: int, stop: int, out: Array) -> None:
    """Copy f and f′ into their columns of `out` (2 S, n)."""
    states, spare = len(out) // 2, aligned_zeros(1, PACK)
    for state in range(states):
        for first in range(start, stop, PACK):
            f, slope = _response(kind, table, (first - start) * states + state * PACK, zeros(PACK))
            write_pack(out, state, first, stop, spare, f)
            write_pack(out, states + state, first, stop, spare, slope)


@inlined
def _heading(
    kind: int, width: float, theta: Array, direction: Array, first: int, stop: int, weight: Lanes, moves: Array
) -> tuple[Lanes, Lanes]:
    """Prepare `_tangent` for one block. The last row of `moves` is spare."""
    spare, shift = moves[-1:], zeros(PACK)
    outer = weight * read_pack(theta, 0, first, stop, spare, 1.0) * (1 / (width * width) if kind == GAUSSIAN else 1.0)
    for d in range(len(theta) - 1):
        store(moves, d * PACK, outer * read_pack(direction, 1 + d, first, stop, spare, 1.0))
        if kind == GAUSSIAN:  # ∇σ = σ (s − w) / width²
            shift -= load(moves, d * PACK, PACK) * read_pack(theta, 1 + d, first, stop, spare, 1.0)
    return weight * read_pack(direction, 0, first, stop, spare, 1.0), shift


@inlined
def _tangent(
    kind: int, inputs: Array, state: int, table: Array, at: int, moves: Array, heading: tuple[Lanes, Lanes]
) -> Lanes:
    """The derivative of weight × a σ(state; w) for one block."""
    along_a, shift = heading
    f, slope = _response(kind, table, at + state * PACK, along_a)
    along_w = _argument(False, inputs, state, moves)
    return f * along_a + slope * (along_w + shift if kind == GAUSSIAN else along_w)


@_compiled
def add_tangents(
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
    """Add the derivative of the sum in `respond`, as the neurons move along `direction` (d, n), to `out`."""
    states, size = inputs.shape
    spare, moves, sums = aligned_zeros(1, PACK), aligned_zeros(size + 1, PACK), aligned_zeros(states, _SUMS)
    for first in range(start, stop, PACK):
        weight = read_pack(weights, 0, first, stop, spare, 0.0)
        heading = _heading(kind, width, theta, direction, first, stop, weight, moves)
        for state in range(states):
            _add(sums, state, _tangent(kind, inputs, state, table, (first - start) * states, moves, heading))
    _add_up(sums, out)


@_compiled
def write_tangents(
    kind: int,
    width: float,
    inputs: Array,
    table: Array,
    origin: int,
    theta: Array,
    start: int,
    stop: int,
    weights: Array,
    direction: Array,
    out: Array,
) -> None:
    """The terms of `add_tangents`, as the first columns of `out` (S, room), with 0 in the rest of the last pack.

    The neuron `start` is at `origin` in the table.
    """
    states, size = inputs.shape
    spare, moves = aligned_zeros(1, PACK), aligned_zeros(size + 1, PACK)
    for first in range(start, stop, PACK):
        weight = read_pack(weights, 0, first, stop, spare, 0.0)
        heading = _heading(kind, width, theta, direction, first, stop, weight, moves)
        for state in range(states):
            tangent = _tangent(kind, inputs, state, table, origin + (first - start) * states, moves, heading)
            store(out, state * out.shape[1] + first - start, tangent)


@inlined
def _pull(kind: int, wide: bool, like: Lanes, table: Array, at: int, factors: Array, group: int, pulls: Array) -> None:
    """g, and Σ_s c_s f′ s for one group of inputs: two of them, or all _GROUP if it is `wide`.

    It takes as many neurons at a time as `like` holds, which keeps the sums in registers.
    """
    for lane in range(0, PACK, _HALF if wide else PACK):
        g = first = second = third = fourth = like
        for state in range(factors.shape[1]):
            f, slope = _response(kind, table, at + state * PACK + lane, g)
            row = (group * factors.shape[1] + state) * (1 + _GROUP)
            g += peek(factors, row) * f
            first += peek(factors, row + 1) * slope
            second += peek(factors, row + 2) * slope
            if wide:
                third += peek(factors, row + 3) * slope
                fourth += peek(factors, row + 4) * slope
        store(pulls, lane, g)
        store(pulls, PACK + lane, first)
        store(pulls, 2 * PACK + lane, second)
        if wide:
            store(pulls, 3 * PACK + lane, third)
            store(pulls, 4 * PACK + lane, fourth)


@inlined
def _pull_group(
    kind: int, wide: bool, like: Lanes, table: Array, at: int, factors: Array, group: int, pulls: Array
) -> None:
    """Each branch names its activation as a constant, which gives it a loop of its own."""
    if kind == TANH:
        _pull(TANH, wide, like, table, at, factors, group, pulls)
    elif kind == SIGMOID:
        _pull(SIGMOID, wide, like, table, at, factors, group, pulls)
    elif kind == RELU:
        _pull(RELU, wide, like, table, at, factors, group, pulls)
    else:
        _pull(TABULATED, wide, like, table, at, factors, group, pulls)


@_compiled
def write_velocities(
    kind: int, width: float, inputs: Array, table: Array, theta: Array, start: int, stop: int, c: Array, out: Array
) -> None:
    """Write ∇_θ (a Σ_s c_s σ(s; w)) into the same columns of `out`."""
    states, size = inputs.shape
    spare, pulls = aligned_zeros(1, PACK), aligned_zeros(1 + _GROUP, PACK)
    factors = np.empty((-(-size // _GROUP), states, 1 + _GROUP))
    for group in range(len(factors)):
        for state in range(states):
            factors[group, state, 0] = c[state]
            for j in range(min(_GROUP, size - _GROUP * group)):
                factors[group, state, 1 + j] = c[state] * inputs[state, _GROUP * group + j]
    for first in range(start, stop, PACK):
        at, a = (first - start) * states, read_pack(theta, 0, first, stop, spare, 1.0)
        for group in range(len(factors)):
            before = _GROUP * group
            if size - before >= _GROUP:
                _pull_group(kind, True, zeros(_HALF), table, at, factors, group, pulls)
            else:
                _pull_group(kind, False, zeros(PACK), table, at, factors, group, pulls)
            g = load(pulls, 0, PACK)
            write_pack(out, 0, first, stop, spare, g)
            for d in range(before + 1, min(before + 1 + _GROUP, len(theta))):
                pull = load(pulls, (d - before) * PACK, PACK)
                if kind == GAUSSIAN:
                    pull = (pull - g * read_pack(theta, d, first, stop, spare, 1.0)) * (1 / (width * width))
                write_pack(out, d, first, stop, spare, a * pull)
