"""The network V(s) = α ∫ a σ(s; w) ν(da, dw)."""

from dataclasses import dataclass

import numpy as np

from meanfield.arrays import Array
from meanfield.errors import InputError
from meanfield.model import checks
from meanfield.neurons.activations import NAMES, Activation
from meanfield.neurons.features import Features

MAX_LAYERS = 6
ALPHAS = (1e-30, 1e30)  # α² and 1/α² must stay far from overflow
RADII = (1e-12, 1e12)  # likewise, and in step with the limit on weights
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
        named = isinstance(self.activation, str) and self.activation in NAMES
        if not (named or isinstance(self.activation, Activation)):
            raise InputError(
                f"network.activation is {self.activation!r}. Choose from {', '.join(NAMES)}, "
                "or from Python pass mf.Activation(function, derivative)."
            )
        radial = self.activation == "gaussian"
        remedy = f"Give a number from {ALPHAS[0]:g} to {ALPHAS[1]:g}; 1 is the mean-field scaling."
        checked = {
            "alpha": checks.number(self.alpha, "network.alpha", *ALPHAS, remedy),
            "bias": not radial if self.bias is None else checks.flag(self.bias, "network.bias"),
            "output_bias": checks.flag(self.output_bias, "network.output_bias"),
            "layers": checks.whole(self.layers, "network.layers", 1, MAX_LAYERS),
        }
        if radial:
            remedy = f'The "gaussian" activation needs a positive width, from {RADII[0]:g} to {RADII[1]:g}.'
            checked["width"] = checks.number(self.width, "network.width", *RADII, remedy)
        vars(self).update(checked)
        if radial and self.bias:
            raise InputError('network.bias is true, but the "gaussian" activation has no bias. Remove the key.')
        if not radial and self.width is not None:
            raise InputError(
                'network.width is the radius of the "gaussian" activation. Remove it; '
                "the number of neurons is particles.width."
            )
        if not isinstance(self.parametrisation, str) or self.parametrisation not in PARAMETRISATIONS:
            raise InputError(
                f"network.parametrisation is {self.parametrisation!r}. Choose from {', '.join(PARAMETRISATIONS)}."
            )
        if radial and self.layers > 1:
            raise InputError('The "gaussian" activation has one layer only. Choose another, or set network.layers = 1.')

    def parameter_names(self, input_size: int) -> tuple[str, ...]:
        """The coordinates of θ, in order."""
        weights = ["w"] if input_size == 1 else [f"w{j + 1}" for j in range(input_size)]
        return ("a", *weights, *(["b"] if self.bias else []))

    def features(self, inputs: Array) -> Features:
        """σ on the states `inputs`, of shape (S, k)."""
        with_bias = np.column_stack([inputs, np.ones(len(inputs))]) if self.bias else inputs
        return Features(self.activation, with_bias, self.width)
