"""The particle equations dθ_i/dt = v(θ_i) = (g(w_i), a_i ∇g(w_i)), where g = Σ_s c_s σ(s; ·)."""

from collections.abc import Iterator

import numpy as np

from meanfield.arrays import Array
from meanfield.model.problem import Problem
from meanfield.solvers.team import Team

_TILE_PAIRS = 1 << 15  # neuron-state pairs worked on at once, which fit a core's cache
_KEPT_PAIRS = 1 << 21  # pairs whose σ is kept between the pass for V and the pass for v


class Flow:
    """A weighted cloud of neurons. `theta` is always (d, n): this rank's neurons as columns.

    `weights` (n,) sum to one over all ranks. Every method but `velocity` is collective, and costs O(n S).
    """

    def __init__(self, problem: Problem, weights: Array, team: Team | None = None) -> None:
        self.features, self.drive, self.alpha = problem.features, problem.drive, problem.network.alpha
        self.weights, self.team = weights, team or Team()
        self.states = states = problem.process.size
        width = max(16, _TILE_PAIRS // states // 8 * 8)
        self._tiles = [slice(start, min(start + width, len(weights))) for start in range(0, len(weights), width)]
        self._kept = min(len(self._tiles), _KEPT_PAIRS // (width * states))
        store = np.empty((self._kept + 1, 2 * states * min(width, len(weights))))
        self._buffers = [
            store[min(k, self._kept), : 2 * states * (tile.stop - tile.start)].reshape(2, states, -1)
            for k, tile in enumerate(self._tiles)
        ]
        self._evaluated: Array | None = None

    def __call__(self, theta: Array) -> tuple[Array, Array]:
        """The velocity (d, n) and V (S,)."""
        value = self.value(theta)
        return self.velocity(theta, self.drive(value)), value

    def value(self, theta: Array) -> Array:
        """V (S,). Calls that follow with the same array reuse σ, so do not change that array in place."""
        signed, total = self.weights * theta[0], np.zeros(self.states)
        for tile, sigma, _ in self._activations(theta):
            total += sigma @ signed[tile]
        return self.alpha * self.team.sum(total)

    def velocity(self, theta: Array, drive: Array) -> Array:
        """v (d, n) for a `drive` (S,) that is given at α = 1."""
        c, velocity = drive / self.alpha, np.empty_like(theta)
        for tile, sigma, slope in self._activations(theta):
            np.dot(c, sigma, out=velocity[0, tile])
            np.multiply(self.features.gradient(c, theta[1:, tile], slope), theta[0, tile], out=velocity[1:, tile])
        return velocity

    def tangent(self, theta: Array, direction: Array) -> Array:
        """The derivative of V (S,) as the neurons move along `direction` (d, n)."""
        outer, inner = self.weights * direction[0], self.weights * theta[0] * direction[1:]
        total = np.zeros(self.states)
        for tile, sigma, slope in self._activations(theta):
            total += sigma @ outer[tile] + np.vecdot(slope, self.features.along(theta[1:, tile], inner[:, tile]))
        return self.alpha * self.team.sum(total)

    def kernel(self, theta: Array) -> Array:
        """The tangent kernel K (S, S) = E[σσ] + E[a² ∇σ·∇σ], at a cost of O(n S²)."""
        root, total = np.sqrt(self.weights), np.zeros((self.states, self.states))
        for tile, sigma, slope in self._activations(theta):
            weighted = sigma * root[tile]
            total += weighted @ weighted.T
            total += self.features.gradient_gram(theta[1:, tile], slope * (root[tile] * theta[0, tile]))
        return self.team.sum(total)

    def stiffness(self, theta: Array, iterations: int = 8) -> float:
        """About the spectral radius of K M, the fastest rate of the coupling through V, by power iteration."""
        probe, rates = np.random.default_rng(0).standard_normal(self.states), []
        for _ in range(iterations):
            probe = self.tangent(theta, self.velocity(theta, self.drive.coupling(probe / np.linalg.norm(probe))))
            rates.append(float(np.linalg.norm(probe)))
            if not rates[-1] > 0:
                return 0.0
        return max(rates[iterations // 2 :])

    def _activations(self, theta: Array) -> Iterator[tuple[slice, Array, Array]]:
        kept = self._kept if theta is self._evaluated else 0
        self._evaluated = theta
        for k, (tile, buffer) in enumerate(zip(self._tiles, self._buffers, strict=True)):
            if k >= kept:
                self.features.evaluate(theta[1:, tile], buffer)
            yield tile, buffer[0], buffer[1]
