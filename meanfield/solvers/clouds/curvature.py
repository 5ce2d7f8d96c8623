"""Each neuron's own contraction onto its filament, for implicit steps."""

import numpy as np

from meanfield.arrays import Array
from meanfield.compute.compiling import compiled
from meanfield.compute.packs import (
    Lanes,
    aligned_zeros,
    inlined,
    larger,
    load,
    square_root,
    store,
    where_greater,
    zeros,
)
from meanfield.neurons.loops import PACK, read_pack, write_pack
from meanfield.solvers.clouds.flow import Flow

_NUDGE, _LEAST_WEIGHT = 1e-5, 1e-3  # differences in w are relative, except near 0
_SWEEPS = 3  # of Jacobi's method. They leave an error far below what a W-method minds.
_NOTHING = 1e-30  # beside the identity; it keeps a matrix that is already diagonal from dividing by zero


def hessians(flow: Flow, theta: Array, drive: Array) -> Array:
    """∂v_i/∂θ_i (d, d, n) at a fixed `drive`, by differences in w. It is the Hessian of a g(w)."""
    hessian, velocity = np.zeros((len(theta), *theta.shape)), flow.velocity(theta, drive)
    for j in range(1, len(theta)):
        nudged, nudge = theta.copy(), _NUDGE * (np.abs(theta[j]) + _LEAST_WEIGHT)
        nudged[j] += nudge
        hessian[:, j] = (flow.velocity(nudged, drive) - velocity) / nudge
    hessian[1:, 0] = hessian[0, 1:]
    return np.where(np.isfinite(both := hessian + hessian.swapaxes(0, 1)), both / 2, 0.0)


@compiled(error_model="numpy")
def contraction_roots(symmetric: Array) -> Array:
    """R with R Rᵀ = (I − S)⁻¹, for the negative part S of each matrix (d, d, n). Expansion would give that a pole."""
    size, _, count = symmetric.shape
    rows, roots = symmetric.reshape(size * size, count), np.empty((size * size, count))
    matrix, axes, spare = aligned_zeros(size * size, PACK), aligned_zeros(size * size, PACK), aligned_zeros(1, PACK)
    for first in range(0, count, PACK):
        for entry in range(size * size):
            store(matrix, entry * PACK, read_pack(rows, entry, first, count, spare, 1.0))
            store(axes, entry * PACK, zeros(PACK) + (0.0 if entry % (size + 1) else 1.0))
        for _ in range(_SWEEPS if size > 2 else 1):  # one turn is exact in a plane
            for p in range(size):
                for q in range(p + 1, size):
                    _rotate(matrix, axes, size, p, q)
        for k in range(size):
            factor = 1.0 / square_root(1.0 + larger(0.0 - load(matrix, (k * size + k) * PACK, PACK), 0.0))
            for entry in range(k, size * size, size):
                write_pack(roots, entry, first, count, spare, factor * load(axes, entry * PACK, PACK))
    return roots.reshape(size, size, count)


@inlined
def _rotate(matrix: Array, axes: Array, size: int, p: int, q: int) -> None:
    """Turn the axes p and q of a pack of matrices, so that their entry vanishes."""
    pp, pq, qp, qq = (p * size + p) * PACK, (p * size + q) * PACK, (q * size + p) * PACK, (q * size + q) * PACK
    first, off, second = load(matrix, pp, PACK), load(matrix, pq, PACK), load(matrix, qq, PACK)
    half = 0.5 * (second - first)
    length = square_root(half * half + off * off + _NOTHING**2)
    tangent = off / (half + where_greater(0.0, half, 0.0 - length, length))
    cos = 1.0 / square_root(1.0 + tangent * tangent)
    for k in range(size):
        kp, kq = (k * size + p) * PACK, (k * size + q) * PACK
        _turn(axes, kp, kq, cos, tangent)
        _turn(matrix, kp, kq, cos, tangent)
        store(matrix, (p * size + k) * PACK, load(matrix, kp, PACK))
        store(matrix, (q * size + k) * PACK, load(matrix, kq, PACK))
    store(matrix, pp, first - tangent * off)
    store(matrix, qq, second + tangent * off)
    store(matrix, pq, zeros(PACK))
    store(matrix, qp, zeros(PACK))


@inlined
def _turn(packs: Array, first: int, second: int, cos: Lanes, tangent: Lanes) -> None:
    x, y = load(packs, first, PACK), load(packs, second, PACK)
    store(packs, first, cos * (x - tangent * y))
    store(packs, second, cos * (y + tangent * x))
