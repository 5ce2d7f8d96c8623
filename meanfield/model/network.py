"""The network V(s) = α ∫ a σ(s; w) ν(da, dw)."""

from dataclasses import dataclass

import numpy as np

from meanfield.arrays import Array
from meanfield.errors import InputError
from meanfield.neurons.activations import NAMES, Activation
from meanfield.neurons.features import Features

MAX_LAYERS = 6
PARAMETRISATIONS = ("mup", "mean-field")


@dataclass(frozen=True)
class Network:
    """σ = f(w·s + b), or exp(−|s − w|² / (2 width²)) for "gaussian". `bias` defaults to true where f takes one."""

    activation: str | Activation = "tanh"
    bias: bool | None = None
    alpha: float = 1.0
    width: float | None = None
    output_bias: bool = False
    layers: int = 1
    parametrisation: str = "mup"

    def __post_init__(self) -> None:
        if not isinstance(self.activation, Activation) and self.activation not in NAMES:
            raise InputError(
                f"network.activation is {self.activation!r}. Choose from {', '.join(NAMES)}, "
                "or from Python pass mf.Activation(function, derivative)."
            )
        if not 0 < self.alpha < np.inf:
            raise InputError(f"network.alpha is {self.alpha}. Give a positive number; 1 is the mean-field scaling.")
        radial = self.activation == "gaussian"
        if radial and (self.width is None or not 0 < self.width < np.inf):
            raise InputError(f'network.width is {self.width}. The "gaussian" activation needs a positive width.')
        if radial and self.bias:
            raise InputError('network.bias is true, but the "gaussian" activation has no bias. Remove the key.')
        if not radial and self.width is not None:
            raise InputError(
                'network.width is the radius of the "gaussian" activation. Remove it; '
                "the number of neurons is particles.width."
            )
        if self.layers not in range(1, MAX_LAYERS + 1):
            raise InputError(f"network.layers is {self.layers!r}. Give a whole number from 1 to {MAX_LAYERS}.")
        if self.parametrisation not in PARAMETRISATIONS:
            raise InputError(
                f"network.parametrisation is {self.parametrisation!r}. Choose from {', '.join(PARAMETRISATIONS)}."
            )
        if radial and self.layers > 1:
            raise InputError('The "gaussian" activation has one layer only. Choose another, or set network.layers = 1.')
        if self.bias is None:
            object.__setattr__(self, "bias", not radial)

    def parameter_names(self, input_size: int) -> tuple[str, ...]:
        """The coordinates of θ, in order."""
        weights = ["w"] if input_size == 1 else [f"w{j + 1}" for j in range(input_size)]
        return ("a", *weights, *(["b"] if self.bias else []))

    def features(self, inputs: Array) -> Features:
        """σ on the states `inputs`, of shape (S, k)."""
        with_bias = np.column_stack([inputs, np.ones(len(inputs))]) if self.bias else inputs
        return Features(self.activation, with_bias, self.width)
