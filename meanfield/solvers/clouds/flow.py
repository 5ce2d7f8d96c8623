"""Sums over a weighted cloud of neurons: its output, each neuron's velocity, and their derivatives."""

from collections.abc import Iterator

import numpy as np

from meanfield.arrays import Array
from meanfield.compute.ranks import Ranks
from meanfield.model.equation import Shared
from meanfield.model.problem import Problem
from meanfield.neurons.skeleton import CLOUD_ACCURACY, COARSEST_ACCURACY, responses
from meanfield.stepping.learning.implicit import fastest_rate

_SKELETON_SHARE = 1e-3  # the error in σ, in tolerances
_NO_TARGET = Shared()
_TILE_PAIRS, _LEAST_TILE = 1 << 16, 64  # tables for dense products stay in the cache, but are never too thin


class Flow:
    """A weighted cloud of neurons. `theta` is always (d, n): this rank's neurons as columns.

    `weights` (n,) sum to one over all ranks. Methods cost O(n K), and are collective except for `velocity`.
    σ is remembered for the last `theta`, so never change that array in place.
    """

    def __init__(self, problem: Problem, weights: Array, ranks: Ranks | None = None) -> None:
        self.equation, self.weights, self.ranks = problem.equation, weights, ranks or Ranks()
        self._alpha = self.equation.alpha
        accuracy = min(_SKELETON_SHARE * problem.tolerance / _cancellation(problem), COARSEST_ACCURACY)
        features, exact = self.equation.features, accuracy < CLOUD_ACCURACY
        self.responses = responses(features, self._alpha * weights, exact, accuracy, self.ranks.max)

    def __call__(self, theta: Array, shared: Shared | None = None) -> tuple[Array, Array]:
        """The neurons' drift (d, n), and the network's output (K,)."""
        equation, output = self.equation, self.output(theta)
        if bias := (equation.initial_bias if shared is None else shared.bias):
            output += bias
        drive = equation.drive(shared or _NO_TARGET)(output)
        return equation.drift(theta, self.velocity(theta, drive)), output

    def output(self, theta: Array) -> Array:
        """α ∫ a σ dν (K,), without the output bias."""
        return self.ranks.sum(self.responses.output(theta))

    def velocity(self, theta: Array, drive: Array, out: Array | None = None) -> Array:
        """v (d, n) under the `drive` α c (K,)."""
        return self.responses.velocity(theta, drive if self._alpha == 1 else drive / self._alpha, out)

    def tangent(self, theta: Array, direction: Array) -> Array:
        """The derivative of the output (K,) as the neurons move along `direction` (d, n)."""
        return self.ranks.sum(self.responses.tangent(theta, direction))

    def kernel(self, theta: Array, gain: Array | None = None, drives: Array | None = None) -> Array:
        """The tangent kernel (K, K), E[σσ] + E[a² ∇σ·∇σ], at a cost of O(n K²). `gain` (d,) weighs each parameter.

        With `drives` (K, r) the kernel is multiplied by them on both sides, at a cost of O(n K r).
        """
        features, gain = self.equation.features, np.ones(len(theta)) if gain is None else gain
        if drives is not None:
            direct, drives = self.responses.direct(theta, drives)
            features = direct.features
        root, total = np.sqrt(self.weights), np.zeros([self.equation.size if drives is None else drives.shape[1]] * 2)
        for tile in self._tiles(len(features.inputs)):
            if drives is None:
                sigma, slope = features.evaluate(theta[1:, tile]) * root[tile]
                total += gain[0] * (sigma @ sigma.T)
                total += features.gradient_gram(theta[1:, tile], slope * theta[0, tile], gain[1:])
            else:
                gradients = features.gradients(theta[:, tile], drives)
                total += (gradients @ (np.outer(gain, self.weights[tile])[:, None] * gradients).mT).sum(axis=0)
        return self.ranks.sum(total)

    def kernel_along(self, theta: Array, directions: Array, drives: Array | None = None) -> Array:
        """`kernel`, with each neuron's gradient taken along its own `directions` (k, d, n) in place of the axes."""
        direct, reduced = self.responses.direct(theta, np.eye(self.equation.size) if drives is None else drives)
        is_whole = drives is None and direct is self.responses
        total = np.zeros([reduced.shape[1]] * 2)
        for terms in direct.tangent_terms(theta, directions, np.sqrt(self.weights)):
            terms = terms if is_whole else reduced.T @ terms
            total += terms @ terms.T
        return self.ranks.sum(total)

    def kernel_times(self, theta: Array, drives: Array) -> Array:
        """df/dt (K, r) under each of the `drives` (K, r), with the rates and the output bias but no decay."""
        motion = self.equation.motion
        direct, reduced = self.responses.direct(theta, drives)
        features, total = direct.features, np.zeros_like(reduced)
        for tile in self._tiles(len(reduced)):
            moves = features.gradients(theta[:, tile], reduced) * (motion.gain[:, None, None] * self.weights[tile])
            total += features.tangents(theta[:, tile], moves)
        return self.ranks.sum(self.responses.on_all_states(total)) + motion.bias_gain * drives.sum(axis=0)

    def stiffness(self, theta: Array, iterations: int = 8, shared: Shared | None = None) -> float:
        """About the fastest rate at which the output relaxes."""
        equation, motion, output = self.equation, self.equation.motion, self.output(theta)
        shared = shared or equation.start(output)

        def respond(drive: Array) -> Array:
            moved = self.tangent(theta, motion.gain[:, None] * self.velocity(theta, drive))
            return moved + motion.bias_gain * drive.sum()

        return fastest_rate(equation, respond, equation.drive(shared).coupling(output + shared.bias), iterations)

    def _tiles(self, states: int) -> Iterator[slice]:
        step = max(_LEAST_TILE, _TILE_PAIRS // states)
        return (slice(start, start + step) for start in range(0, len(self.weights), step))


def _cancellation(problem: Problem) -> float:
    """How many times larger one neuron's output may be than V*."""
    size = problem.network.alpha * max(1.0, np.hypot(problem.initial.mean[0], problem.initial.std[0]))
    return max(1.0, size / (np.abs(problem.drive.true_value).max() or 1.0))
