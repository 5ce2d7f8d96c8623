"""σ(s; w) = f(z) on S states, and its sums over neurons. `theta` is (d, n), and `w` is its last D = d − 1 rows."""

from collections.abc import Iterable, Iterator

import numpy as np

from meanfield.arrays import Array
from meanfield.compute.packs import aligned_zeros
from meanfield.neurons import loops
from meanfield.neurons.activations import GAUSSIAN, LINEAR, LOGISTIC, NAMES, RELU, Activation
from meanfield.neurons.strides import find_strides, no_strides

type _Tile = tuple[int, float, Array, Array, Array, int, int]
"""The arguments that the compiled loops start with."""

_TERMS, _LEAST_TERMS = 1 << 15, 64  # entries of a table for dense products, which stays in the cache; and neurons
_TILE = 1 << 17  # entries of a table that is filled and read piece by piece
# Entries of a whole table that is quicker to read than a cheap f is to compute again, and than a costly one.
CACHED, _HELD = 1 << 20, 1 << 25


class Features:
    def __init__(self, activation: str | Activation, inputs: Array, width: float | None) -> None:
        self.inputs, self.width = packed(inputs), width
        self._activation = activation
        self._own = activation if isinstance(activation, Activation) else None
        self.kind = NAMES.index(activation) if isinstance(activation, str) else loops.TABULATED
        self.form = self.kind, float(width or 0), packed(np.pad(inputs, ((0, 0), (0, inputs.shape[1] % 2))))
        found = (find_strides if self.kind in LOGISTIC else no_strides)(self.form[2])
        self._strides = tuple(found)  # numba reads a plain tuple's type sooner
        self.has_kinks = self._own.has_kinks if self._own else self.kind == RELU
        self.cheap = self.kind in (RELU, LINEAR) or len(found.strides) > 0

    def on(self, states: Array) -> "Features":
        """σ on some of the states."""
        return Features(self._activation, self.inputs[states], self.width)

    def evaluate(self, w: Array) -> Array:
        """f(z) and f′(z), stacked in an array of shape (2, S, n)."""
        ones = np.ones(w.shape[1])
        return Responses(self, ones, whole=False).table(np.vstack([ones, w])).reshape(2, len(self.inputs), len(ones))

    def partials(self, w: Array, slope: Array) -> Iterator[Array]:
        """∂σ/∂w_j (S, n) for each j, from the `slope` that `evaluate` gave."""
        for s, x in zip(self.inputs.T, w, strict=True):
            yield slope * (s[:, None] if self.width is None else s[:, None] / self.width**2 - x / self.width**2)

    def gradient_gram(self, w: Array, slope: Array, gain: Array) -> Array:
        """Σ_j of `gain`_j times each partial times its transpose, of shape (S, S)."""
        if self.width is None:
            return (slope @ slope.T) * ((self.inputs * gain) @ self.inputs.T)
        return np.sum([k * part @ part.T for k, part in zip(gain, self.partials(w, slope), strict=True)], axis=0)

    def gradients(self, theta: Array, drives: Array | None = None) -> Array:
        """∇_θ (a σ) as (d, S, n), or its sums (d, r, n) over the states under each of the `drives` (S, r)."""
        a, w = theta[0], theta[1:]
        sigma, slope = self.evaluate(w)
        if drives is None:
            return np.array([sigma, *self.partials(w, a * slope)])
        g = drives.T @ sigma
        pulls = ((self.inputs.T[:, None] * drives.T).reshape(-1, len(slope)) @ slope).reshape(len(w), *g.shape)
        if self.width is not None:
            pulls = (pulls - g * w[:, None]) / self.width**2
        return np.concatenate([g[None], a * pulls])

    def tangents(self, theta: Array, directions: Array) -> Array:
        """The transpose of `gradients`: how Σ_i a_i σ changes (S, r) along each of the `directions` (d, r, n)."""
        a, w = theta[0], theta[1:]
        sigma, slope = self.evaluate(w)
        outer, inner = directions[0], a * directions[1:]
        if self.width is not None:
            inner = inner / self.width**2
            outer = outer - (inner * w[:, None]).sum(axis=0)
        along = (slope @ inner.reshape(-1, len(a)).T).reshape(len(slope), len(w), -1)
        return sigma @ outer.T + np.einsum("sj,sjr->sr", self.inputs, along)

    def fill(self, table: Array, theta: Array, start: int, stop: int, weights: Array, out: Array) -> None:
        """See `loops.respond`."""
        kind, width, inputs = self.form
        if self._own:
            loops.respond(LINEAR, width, inputs, table, theta, start, stop, self._strides, weights, np.zeros_like(out))
            z = table[0, : len(out) * _whole_packs(stop - start)]
            table[1, : len(z)] = self._own.derivative(z)
            z[:] = self._own.function(z)
        loops.respond(kind, width, inputs, table, theta, start, stop, self._strides, weights, out)


class Responses:
    """Sums over a cloud with these `weights`. If it is small enough, σ is remembered for the last `theta`."""

    table_work = 1.0  # of a table of σ on the states of `direct`, over that of an `output`

    def __init__(self, features: Features, weights: Array, whole: bool = True) -> None:
        self.features, self.weights, self._states = features, packed(weights), len(features.inputs)
        layers, count = 1 if features.kind in (*LOGISTIC, GAUSSIAN, RELU) else 2, _whole_packs(len(weights))
        if not whole or layers * self._states * count > (CACHED if features.cheap else _HELD):
            count = min(count, _whole_packs(_TILE // (layers * self._states)))
        self._table = aligned_zeros(layers, self._states * count)
        self._tiles = [(start, min(start + count, len(weights))) for start in range(0, len(weights), count)]
        self._held: Array | None = None
        self._held_tiles: list[_Tile] = []

    def output(self, theta: Array) -> Array:
        """Σ_i weights_i a_i σ(s; w_i), of shape (S,)."""
        out, columns = np.zeros(self._states), packed(theta)
        for start, stop in self._tiles:
            self.features.fill(self._table, columns, start, stop, self.weights, out)
        self._hold(theta, columns)
        return out

    def velocity(self, theta: Array, c: Array, out: Array | None = None) -> Array:
        """∇_θ (a Σ_s c_s σ(s; w)), of shape (d, n)."""
        out, c = np.empty(theta.shape) if out is None else out, packed(c)
        for tile in self._filled(theta):
            loops.write_velocities(*tile, c, out)
        return out

    def tangent(self, theta: Array, direction: Array) -> Array:
        """The derivative of `output` as the neurons move along `direction` (d, n)."""
        out, direction = np.zeros(self._states), packed(direction)
        for tile in self._filled(theta):
            loops.add_tangents(*tile, self.weights, direction, out)
        return out

    def tangent_terms(self, theta: Array, directions: Array, weights: Array) -> Iterator[Array]:
        """The terms (S, some neurons) of `tangent` along each of the `directions` (k, d, n), with these `weights`.

        Each piece holds until the next, and may have columns of zeros.
        """
        directions, weights = packed(directions), packed(weights)
        step = _whole_packs(max(_LEAST_TERMS, _TERMS // self._states))
        out = aligned_zeros(self._states, step + loops.PACK)  # rows a power of two apart would share lines of the cache
        for *form, table, columns, start, stop in self._filled(theta):
            for first in range(start, stop, step):
                last, origin = min(first + step, stop), (first - start) * self._states
                for direction in directions:
                    loops.write_tangents(*form, table, origin, columns, first, last, weights, direction, out)
                    yield out[:, : _whole_packs(last - first)]

    def direct(self, theta: Array, c: Array) -> tuple["Responses", Array]:
        """Sums with no skeleton, and the drives on their states that stand for `c` (S, ...)."""
        return self, c

    def on_all_states(self, sums: Array) -> Array:
        """From sums on the states of the last `direct`."""
        return sums

    @property
    def counted_states(self) -> int:
        """How many states the work of the last `output` is counted on. It is the same on every rank."""
        return self._states

    def table(self, theta: Array) -> Array:
        """f above f′, of shape (2 S, n)."""
        out = np.empty((2 * self._states, theta.shape[1]))
        for kind, _, _, table, _, start, stop in self._filled(theta):
            loops.unpack(kind, table, start, stop, out)
        return out

    def _filled(self, theta: Array) -> Iterable[_Tile]:
        return self._held_tiles if theta is self._held else self._filling(theta)

    def _filling(self, theta: Array) -> Iterator[_Tile]:
        columns, self._held, unused = packed(theta), None, np.zeros(self._states)
        for start, stop in self._tiles:
            self.features.fill(self._table, columns, start, stop, self.weights, unused)
            yield *self.features.form, self._table, columns, start, stop
        self._hold(theta, columns)

    def _hold(self, theta: Array, columns: Array) -> None:
        if len(self._tiles) == 1:
            self._held, self._held_tiles = theta, [(*self.features.form, self._table, columns, *self._tiles[0])]


def _whole_packs(count: int) -> int:
    return max(1, -(-count // loops.PACK)) * loops.PACK


def packed(array: Array) -> Array:
    """One array type for the compiled loops, so that each is compiled once."""
    array = np.ascontiguousarray(array, np.float64)
    return array if array.flags.writeable else array.copy()
