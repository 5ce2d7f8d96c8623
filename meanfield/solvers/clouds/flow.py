"""The particle equations dθ_i/dt = v(θ_i) = (g(w_i), a_i ∇g(w_i)), where g = Σ_s c_s σ(s; ·)."""

import numpy as np

from meanfield.arrays import Array
from meanfield.compute.ranks import Ranks
from meanfield.model.problem import Problem
from meanfield.neurons.skeleton import CLOUD_ACCURACY, responses


class Flow:
    """A weighted cloud of neurons. `theta` is always (d, n): this rank's neurons as columns.

    `weights` (n,) sum to one over all ranks. Methods cost O(n S), and are collective except for `velocity` and
    `curvature`. σ is remembered for the last `theta`, so never change that array in place.
    """

    def __init__(self, problem: Problem, weights: Array, ranks: Ranks | None = None) -> None:
        self.features, self.drive, self.alpha = problem.features, problem.drive, problem.network.alpha
        self.weights, self.ranks = weights, ranks or Ranks()
        self.states = problem.equation.size
        exact = problem.tolerance < 1e3 * CLOUD_ACCURACY * max(1.0, self.alpha)
        self._responses = responses(self.features, self.alpha * weights, exact)

    def __call__(self, theta: Array, out: Array | None = None) -> tuple[Array, Array]:
        """The velocity (d, n), which is written into `out` if that is given, and V (S,)."""
        value = self.value(theta)
        return self._responses.velocity(theta, self.drive(value) / self.alpha, out), value

    def value(self, theta: Array) -> Array:
        """V (S,)."""
        return self.ranks.sum(self._responses.output(theta))

    def velocity(self, theta: Array, drive: Array) -> Array:
        """v (d, n) for a `drive` (S,) that is given at α = 1."""
        return self._responses.velocity(theta, drive / self.alpha)

    def tangent(self, theta: Array, direction: Array) -> Array:
        """The derivative of V (S,) as the neurons move along `direction` (d, n)."""
        return self.ranks.sum(self._responses.tangent(theta, direction))

    def kernel(self, theta: Array, metric: Array | None = None) -> Array:
        """The tangent kernel K (S, S) = E[σσ] + E[a² ∇σ·∇σ], at a cost of O(n S²).

        With a `metric` (n, d, d), each neuron's gradients are multiplied through its matrix.
        """
        root, total, step = np.sqrt(self.weights), np.zeros((self.states, self.states)), 512
        for tile in (slice(start, start + step) for start in range(0, len(root), step)):
            w = theta[1:, tile]
            sigma, slope = self.features.evaluate(w) * root[tile]
            slope *= theta[0, tile]
            if metric is None:
                total += sigma @ sigma.T + self.features.gradient_gram(w, slope)
            else:
                gradients = np.array([sigma, *self.features.partials(w, slope)]).T.swapaxes(1, 2)  # (n, d, S)
                total += np.tensordot(gradients, metric[tile] @ gradients, axes=([0, 1], [0, 1]))
        return self.ranks.sum(total)

    def curvature(self, theta: Array, velocity: Array, value: Array) -> Array:
        """∂v_i/∂θ_i (n, d, d) with V held fixed, by differences in w. It is the Hessian of a g(w)."""
        hessian, drive = np.zeros((theta.shape[1], len(theta), len(theta))), self.drive(value)
        for j in range(1, len(theta)):
            nudged, nudge = theta.copy(), 1e-5 * (np.abs(theta[j]) + 1e-3)
            nudged[j] += nudge
            hessian[:, :, j] = ((self.velocity(nudged, drive) - velocity) / nudge).T
        hessian[:, 1:, 0] = hessian[:, 0, 1:]
        return np.nan_to_num(hessian + hessian.swapaxes(1, 2)) / 2

    def stiffness(self, theta: Array, iterations: int = 8) -> float:
        """About the spectral radius of K M, the fastest rate of the coupling through V, by power iteration."""
        coupling = self.drive.coupling(self.value(theta))
        probe, rates = np.random.default_rng(0).standard_normal(self.states), []
        for _ in range(iterations):
            probe = self.tangent(theta, self.velocity(theta, coupling(probe / np.linalg.norm(probe))))
            rates.append(float(np.linalg.norm(probe)))
            if not rates[-1] > 0:
                return 0.0
        return max(rates[iterations // 2 :])
