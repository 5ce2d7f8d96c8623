"""Each neuron's own contraction onto its filament, for implicit steps."""

import numpy as np

from meanfield.arrays import Array
from meanfield.compute.compiling import compiled
from meanfield.solvers.clouds.flow import Flow

_NUDGE, _LEAST_WEIGHT = 1e-5, 1e-3  # differences in w are relative, except near 0
_SWEEPS = 3  # of Jacobi's method. They leave an error far below what a W-method minds.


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
def contractions(symmetric: Array) -> Array:
    """(I − S)⁻¹ for the negative part S of each matrix (d, d, n). Expanding directions would give it a pole."""
    size, _, count = symmetric.shape
    inverses, matrix, axes = np.zeros_like(symmetric), np.empty((size, size)), np.empty((size, size))
    for i in range(count):
        for p in range(size):
            for q in range(size):
                matrix[p, q], axes[p, q] = symmetric[p, q, i], p == q
        for _ in range(_SWEEPS):
            for p in range(size):
                for q in range(p + 1, size):
                    if abs(matrix[p, q]) > 1e-8:  # beside the identity, less is nothing
                        _rotate(matrix, axes, p, q)
        for k in range(size):
            factor = 1 / (1 - min(matrix[k, k], 0.0))
            for p in range(size):
                for q in range(size):
                    inverses[p, q, i] += factor * axes[p, k] * axes[q, k]
    return inverses


@compiled(error_model="numpy", inline="always")
def _rotate(matrix: Array, axes: Array, p: int, q: int) -> None:
    """Turn the axes p and q so that their entry of `matrix` vanishes."""
    half = (matrix[q, q] - matrix[p, p]) / (2 * matrix[p, q])
    tangent = np.copysign(1.0, half) / (abs(half) + np.sqrt(1 + half * half))
    cos = 1 / np.sqrt(1 + tangent * tangent)
    sin = tangent * cos
    for k in range(len(matrix)):
        matrix[k, p], matrix[k, q] = cos * matrix[k, p] - sin * matrix[k, q], sin * matrix[k, p] + cos * matrix[k, q]
        axes[k, p], axes[k, q] = cos * axes[k, p] - sin * axes[k, q], sin * axes[k, p] + cos * axes[k, q]
    for k in range(len(matrix)):
        matrix[p, k], matrix[q, k] = cos * matrix[p, k] - sin * matrix[q, k], sin * matrix[p, k] + cos * matrix[q, k]
