"""The drift of a block of neurons under a given drive, and how fast it changes the volume around each."""

import numpy as np

from meanfield.arrays import Array
from meanfield.model.problem import Problem
from meanfield.neurons.activations import Activation
from meanfield.neurons.skeleton import CLOUD_ACCURACY, COARSEST_ACCURACY, responses

_NUDGE = 6e-6  # the cube root of round-off, at which central differences are most accurate


class Field:
    """For a state (d, n) of neurons as columns. With one more row, that is the logarithm of each one's volume."""

    def __init__(self, problem: Problem, count: int, tolerance: float) -> None:
        self._equation, self._activation = problem.equation, problem.network.activation
        self._dimension = problem.dimension
        # The run's own clouds have mostly fitted the coarse skeletons already, and with two inputs only those exist.
        accuracy = COARSEST_ACCURACY if tolerance > COARSEST_ACCURACY else CLOUD_ACCURACY
        self._responses = responses(problem.features, np.ones(count), tolerance < CLOUD_ACCURACY, accuracy)
        self.stages = self.pairs = 0  # evaluated so far; a pair is a neuron and a state

    def __call__(self, state: Array, c: Array, out: Array) -> None:
        # Responses knows an array by its identity, and this new view tells it that the numbers may have changed.
        theta, motion = state[: self._dimension], self._equation.motion
        sums, c = self._responses.direct(theta, c)
        velocity = sums.velocity(theta, c, out[: self._dimension])
        if not self._equation.only_learns:
            velocity[:] = self._equation.drift(theta, velocity)
        if len(state) > self._dimension:
            laplacian = self._laplacian(sums.features.inputs, sums.features.width, theta[1:], sums.table(theta), c)
            out[-1] = motion.gain[1] * theta[0] * laplacian - motion.decay.sum()
        self.stages, self.pairs = self.stages + 1, self.pairs + theta.shape[1] * sums.counted_states

    def _laplacian(self, inputs: Array, width: float | None, w: Array, table: Array, c: Array) -> Array:
        """Δg = Σ_s c_s Δσ(s; w), from the `table` of f above f′."""
        f, slope, weights = table[: len(c)], table[len(c) :], c * (inputs**2).sum(axis=1)
        if width is not None:  # Δσ = σ (|s − w|² / width² − D) / width²
            g, pull = c @ f, (c * inputs.T) @ f
            distances = weights @ f + (w * (g * w - 2 * pull)).sum(axis=0)
            return (distances / width**2 - len(w) * g) / width**2
        match self._activation:  # Δσ = f″(z) |s|²
            case "tanh":
                return -2 * weights @ np.multiply(f, slope, out=f)
            case "sigmoid":
                return weights @ slope - 2 * weights @ np.multiply(f, slope, out=f)
            case "softplus":
                return weights @ slope - weights @ np.square(slope, out=f)
            case "erf":
                return -2 * (w * ((weights * inputs.T) @ slope)).sum(axis=0)
            case Activation(derivative=derivative):
                z = inputs @ w
                change = derivative(z + _NUDGE) - derivative(z - _NUDGE)
                return weights @ np.broadcast_to(change, z.shape) / (2 * _NUDGE)
        return np.zeros(w.shape[1])  # linear, and ReLU away from its kinks
