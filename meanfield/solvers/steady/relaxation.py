"""How a perturbation of the Gibbs law relaxes while the drive is held fixed."""

from collections.abc import Callable

import numpy as np

from meanfield.arrays import Array
from meanfield.solvers.steady.gibbs import Gibbs


class Relaxation:
    """The matrix of D(h, ψ) = τ Σ_j k_j E[∂_j h ∂_j ψ] between the functions H_n(z) χ(w).

    Coefficients are (n, χ, columns). Since H_n′ = √n H_(n−1),

        ∂_a (H_n χ) = √n H_(n−1) χ / std,     ∇_w (H_n χ) = H_n ∇χ − √n H_(n−1) χ ∇E[a | w] / std,

    so only neighbouring orders n meet.
    """

    def __init__(self, law: Gibbs, basis: Array, a_mean_slope: Array, orders: int) -> None:
        diffusion, size = law.problem.equation.motion.diffusion, basis.shape[2]
        self.shape = orders, size
        root = np.sqrt(diffusion[1:])[:, None]
        along, tilt = root[..., None] * basis[1:], -root * a_mean_slope / law.a_std
        across = np.sqrt((tilt**2).sum(axis=0) + diffusion[0] / law.a_std**2)[:, None] * basis[0]
        self._same = along.reshape(-1, size).T @ along.reshape(-1, size)
        self._lowered = across.T @ across
        self._mixed = np.einsum("jn,jnk->kn", tilt, along) @ basis[0]

    def __call__(self, x: Array) -> Array:
        order = np.arange(len(x))[:, None, None]
        product = self._same @ x + order * (self._lowered @ x)
        product[:-1] += np.sqrt(order[1:]) * (self._mixed @ x[1:])
        product[1:] += np.sqrt(order[1:]) * (self._mixed.T @ x[:-1])
        return product

    def shifted_inverse(self, shift: float) -> Callable[[Array], Array]:
        """(D + `shift`)⁻¹, by elimination from order to order."""
        inverses: list[Array] = []
        for order in range(self.shape[0]):
            block = self._same + order * self._lowered + shift * np.eye(self.shape[1])
            inverses.append(
                np.linalg.inv(block - order * self._mixed.T @ inverses[-1] @ self._mixed if order else block)
            )

        def solve(right: Array) -> Array:
            x = np.empty_like(right)
            for order, inverse in enumerate(inverses):
                x[order] = inverse @ (right[order] - (np.sqrt(order) * self._mixed.T @ x[order - 1] if order else 0))
            for order in reversed(range(len(x) - 1)):
                x[order] -= np.sqrt(order + 1) * inverses[order] @ (self._mixed @ x[order + 1])
            return x

        return solve
