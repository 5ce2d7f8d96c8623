"""The network V(s) = α ∫ a σ(s; w) ν(da, dw), and the gradient of σ that moves its neurons."""

from dataclasses import dataclass

import numpy as np

from meanfield.arrays import Array
from meanfield.errors import InputError
from meanfield.model.activations import PROFILES, Activation, Profile


@dataclass(frozen=True)
class Network:
    """σ = f(w·s + b), or exp(−|s − w|² / (2 width²)) for "gaussian". `bias` defaults to true where f takes one."""

    activation: str | Activation = "tanh"
    bias: bool | None = None
    alpha: float = 1.0
    width: float | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.activation, Activation) and self.activation not in PROFILES:
            raise InputError(
                f"network.activation is {self.activation!r}. Choose from {', '.join(PROFILES)}, "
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
        if self.bias is None:
            object.__setattr__(self, "bias", not radial)

    def parameter_names(self, input_size: int) -> tuple[str, ...]:
        """The coordinates of θ, in order."""
        weights = ["w"] if input_size == 1 else [f"w{j + 1}" for j in range(input_size)]
        return ("a", *weights, *(["b"] if self.bias else []))

    def features(self, inputs: Array) -> "Features":
        """σ on the states `inputs`, of shape (S, k)."""
        profile = self.activation if isinstance(self.activation, Activation) else PROFILES[self.activation]
        if self.width is not None:
            return _RadialFeatures(profile, inputs, self.width)
        return Features(profile, np.column_stack([inputs, np.ones(len(inputs))]) if self.bias else inputs)


class Features:
    """σ(s; w) = f(z), z = w·s, on S states. Inner weights are columns: `w` has shape (D, n)."""

    def __init__(self, profile: Profile, inputs: Array) -> None:
        self.profile = profile
        self.inputs = np.ascontiguousarray(inputs, dtype=np.float64)

    def evaluate(self, w: Array, out: Array | None = None) -> Array:
        """f(z) and f′(z), stacked in an array of shape (2, S, n)."""
        out = np.empty((2, len(self.inputs), w.shape[1])) if out is None else out
        self._preactivation(w, out[0])
        self.profile(out[0].reshape(-1), out[1].reshape(-1))
        return out

    def gradient(self, c: Array, w: Array, slope: Array) -> Array:
        """Σ_s c_s ∇σ(s; w), of shape (D, n), from the `slope` that `evaluate` gave."""
        return (c * self.inputs.T) @ slope

    def along(self, w: Array, direction: Array) -> Array:
        """direction·∇z for each state and neuron, of shape (S, n)."""
        return self.inputs @ direction

    def gradient_gram(self, w: Array, slope: Array) -> Array:
        """Σ_i slope_si slope_ti ∇z(s; w_i)·∇z(t; w_i), of shape (S, S)."""
        return (slope @ slope.T) * (self.inputs @ self.inputs.T)

    def _preactivation(self, w: Array, out: Array) -> None:
        np.dot(self.inputs, w, out=out)


class _RadialFeatures(Features):
    """z = −|s − w|² / (2 width²), expanded into a matrix product about the states' centre to keep its digits."""

    def __init__(self, profile: Profile, inputs: Array, width: float) -> None:
        self.centre, self.width = inputs.mean(axis=0)[:, None], width
        super().__init__(profile, (inputs - self.centre.T) / width)
        self.lifted = np.column_stack([self.inputs, -0.5 * (self.inputs**2).sum(axis=1), np.full(len(inputs), -0.5)])

    def gradient(self, c: Array, w: Array, slope: Array) -> Array:
        return (super().gradient(c, w, slope) - self._scaled(w) * (c @ slope)) / self.width

    def along(self, w: Array, direction: Array) -> Array:
        return (self.inputs @ direction - (self._scaled(w) * direction).sum(axis=0)) / self.width

    def gradient_gram(self, w: Array, slope: Array) -> Array:
        parts = (slope * (s[:, None] - x) for s, x in zip(self.inputs.T, self._scaled(w), strict=True))
        return np.sum([part @ part.T for part in parts], axis=0) / self.width**2

    def _scaled(self, w: Array) -> Array:
        return (w - self.centre) / self.width

    def _preactivation(self, w: Array, out: Array) -> None:
        lifted = np.ones((len(w) + 2, w.shape[1]))
        lifted[:-2] = scaled = self._scaled(w)
        np.einsum("dn,dn->n", scaled, scaled, out=lifted[-1])
        np.dot(self.lifted, lifted, out=out)
