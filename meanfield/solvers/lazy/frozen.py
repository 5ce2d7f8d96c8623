"""Learning with a frozen kernel, df/dt = K α c(f), in coordinates that span what K can move.

With K = F Fᵀ and f = f_0 + F u, it reads du/dt = Fᵀ α c(f). Directions that K cannot move are then absent, so
round-off has nothing to grow in. An output bias is one more coordinate.
"""

import numpy as np
from scipy.linalg import eigh

from meanfield.arrays import Array
from meanfield.model.equation import Equation
from meanfield.model.rules.drive import Drive

ROUND_OFF = 32 * np.finfo(float).eps  # eigenvalues of K below this share of the largest are noise


def spectrum(kernel: Array, lifted: bool = False) -> tuple[Array, Array]:
    """The eigenvalues (R,) of K above round-off, and their vectors (K, R). `lifted` raises the others instead."""
    values, vectors = eigh(kernel, driver="evd")
    noise = ROUND_OFF * values.max(initial=0.0)
    if lifted:
        values = values.clip(0) + 2 * noise
    return values[values > noise], vectors[:, values > noise]


class Frozen:
    """The neurons' `kernel` (K, K), from the output `initial` (K,). Building it costs O(K³)."""

    def __init__(
        self, kernel: Array, drive: Drive, initial: Array, equation: Equation | None = None, lifted: bool = False
    ) -> None:
        # Where μ = 0 the drive vanishes, and V only follows the other states.
        driven = np.ones(len(kernel), dtype=bool)
        if drive.is_affine:
            driven = drive.coupling(initial)(np.eye(len(kernel))).any(axis=1) | (drive(initial) != 0)
        values, vectors = spectrum(kernel[np.ix_(driven, driven)], lifted)
        self.initial, self.factor = initial, np.empty((len(kernel), len(values)))
        self.factor[driven] = vectors * np.sqrt(values)
        self.factor[~driven] = kernel[np.ix_(~driven, driven)] @ vectors / np.sqrt(values)
        self._decay, self._at_zero = np.zeros((2, len(values)))  # decay draws u towards the second
        if equation and (root := np.sqrt(equation.motion.bias_gain)):
            self.factor = np.column_stack([self.factor, np.full(len(kernel), root)])
            self._decay = np.append(self._decay, equation.motion.bias_decay)
            self._at_zero = np.append(self._at_zero, -equation.initial_bias / root)

    def output(self, u: Array) -> Array:
        """f (..., K) of coordinates (..., R)."""
        return self.initial + u @ self.factor.T

    def velocity(self, drive: Drive, u: Array) -> Array:
        return drive(self.output(u)) @ self.factor - self._decay * (u - self._at_zero)

    def generator(self, drive: Drive, u: Array) -> Array:
        """A = −∂velocity/∂u."""
        return self.factor.T @ drive.coupling(self.output(u))(self.factor) + np.diag(self._decay)
