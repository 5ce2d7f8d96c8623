"""The passes through a network with L hidden layers of width N, on all K inputs at once.

    h¹ = w·s,    hˡ = Wˡ xˡ⁻¹ / N,    xˡ = f(hˡ),    output = (α/N) a·xᴸ                forward
    bᴸ = a f′(hᴸ),    bˡ = f′(hˡ) (Wˡ⁺¹)ᵀ bˡ⁺¹ / N                                      backward
    a′ = Σ_s c_s xᴸ,    Wˡ′ = Σ_s c_s bˡ ⊗ xˡ⁻¹,    w′ = Σ_s c_s b¹ s                   velocity

Arrays over inputs and neurons are (K, N). Constant factors go on those, so each N × N matrix is passed over only once.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from meanfield.arrays import Array
from meanfield.model.network import Network
from meanfield.neurons.features import Features

_BLOCK, _FEW_INPUTS = 16, 8


class Weights(NamedTuple):
    theta: Array  # (d, N): a of the last hidden layer, above w of the first
    middle: Array  # (L − 1, N, N): W, with a row for each neuron of the later layer


class Profile:
    """The activation f."""

    def __init__(self, network: Network) -> None:
        self._on_one = Features(network.activation, np.ones((1, 1)), None)  # σ(1; w) = f(w)

    def __call__(self, h: Array) -> Array:
        """f(h) and f′(h), stacked."""
        return self._on_one.evaluate(h.reshape(1, -1)).reshape(2, *h.shape)


def _applied(matrix: Array, rows: Array) -> Array:
    """`matrix` times each of a few `rows`."""
    return (_in_blocks(matrix, len(rows)) @ np.ascontiguousarray(rows).T).reshape(-1, len(rows)).T


def _applied_backwards(matrix: Array, rows: Array) -> Array:
    """The same for the transpose of `matrix`."""
    return (_in_blocks(rows.T, len(rows)).mT @ _in_blocks(matrix, len(rows))).sum(axis=0)


def _in_blocks(matrix: Array, inputs: int) -> Array:
    """A view (blocks, rows, columns). For few `inputs`, small blocks spare BLAS its copy of the matrix."""
    rows = _BLOCK if inputs <= _FEW_INPUTS and len(matrix) % _BLOCK == 0 else len(matrix)
    return matrix.reshape(-1, rows, matrix.shape[1])


class Pass:
    """The forward pass of `weights` on `inputs` (K, d − 1), and the backward pass once it is asked for."""

    def __init__(self, profile: Profile, inputs: Array, weights: Weights) -> None:
        self.inputs, self.weights, self.width = inputs, weights, weights.theta.shape[1]
        layers = [profile(inputs @ weights.theta[1:])]
        for matrix in weights.middle:
            layers.append(profile(_applied(matrix, layers[-1][0] / self.width)))
        self.features, self.slopes = zip(*layers, strict=True)  # xˡ and f′(hˡ)

    @property
    def mean_output(self) -> Array:
        """a·xᴸ / N, of shape (K,)."""
        return self.features[-1] @ self.weights.theta[0] / self.width

    @cached_property
    def signals(self) -> list[Array]:
        """bˡ, from the first layer to the last."""
        signals = [self.weights.theta[0] * self.slopes[-1]]
        for matrix, slope in zip(self.weights.middle[::-1], self.slopes[-2::-1], strict=True):
            signals.append(slope * _applied_backwards(matrix, signals[-1] / self.width))
        return signals[::-1]

    def write_velocity(self, output_c: Array, inner_c: Array, out: Weights) -> None:
        """With c (K,) times the rate of a, and times the rate of all other weights."""
        np.matmul(output_c, self.features[-1], out=out.theta[0])
        np.matmul(self.inputs.T * inner_c, self.signals[0], out=out.theta[1:])
        for matrix, signal, below in zip(out.middle, self.signals[1:], self.features, strict=False):
            np.matmul(_in_blocks(signal.T * inner_c, len(below)), below, out=_in_blocks(matrix, len(below)))

    def tangent(self, direction: Weights) -> Array:
        """The derivative of `mean_output` along `direction`."""
        change = self.features[-1] @ direction.theta[0] + np.vecdot(self.inputs @ direction.theta[1:], self.signals[0])
        for matrix, signal, below in zip(direction.middle, self.signals[1:], self.features, strict=False):
            change += np.vecdot(_applied(matrix, below), signal) / self.width
        return change / self.width

    def tangent_kernel(self, output_rate: float, inner_rate: float) -> Array:
        """(K, K): the output's rate of change is this times α c."""
        grams = [self.inputs @ self.inputs.T, *map(self._gram, self.features)]
        inner = sum(self._gram(signal) * below for signal, below in zip(self.signals, grams, strict=False))
        return output_rate * grams[-1] + inner_rate * inner

    def feature_motion(self, first: "Pass") -> Array:
        """(L,): the root mean square, over inputs and neurons, of the change in each xˡ since the pass `first`."""
        return np.sqrt([np.mean((now - then) ** 2) for now, then in zip(self.features, first.features, strict=True)])

    def _gram(self, rows: Array) -> Array:
        return rows @ rows.T / self.width
