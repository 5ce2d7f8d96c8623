"""The network V(s) = α ∫ a σ(s; w) ν(da, dw), and the gradient of σ that moves its neurons."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from meanfield.arrays import Array
from meanfield.errors import InputError
from meanfield.model import neurons
from meanfield.model.activations import LINEAR, NAMES, SLOPE_FOLLOWS, Activation
from meanfield.simd import aligned_zeros

_KEPT_PAIRS = 1 << 25  # at most, for a quarter of a gigabyte
_NO_TABLE = np.empty((1, 0, 0))


@dataclass(frozen=True)
class Network:
    """σ = f(w·s + b), or exp(−|s − w|² / (2 width²)) for "gaussian". `bias` defaults to true where f takes one."""

    activation: str | Activation = "tanh"
    bias: bool | None = None
    alpha: float = 1.0
    width: float | None = None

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
        if self.bias is None:
            object.__setattr__(self, "bias", not radial)

    def parameter_names(self, input_size: int) -> tuple[str, ...]:
        """The coordinates of θ, in order."""
        weights = ["w"] if input_size == 1 else [f"w{j + 1}" for j in range(input_size)]
        return ("a", *weights, *(["b"] if self.bias else []))

    def features(self, inputs: Array) -> "Features":
        """σ on the states `inputs`, of shape (S, k)."""
        with_bias = np.column_stack([inputs, np.ones(len(inputs))]) if self.bias else inputs
        return Features(self.activation, with_bias, self.width)


class Features:
    """σ(s; w) = f(z) on S states. Neurons are columns: `theta` is (d, n), and `w` is its last D = d − 1 rows."""

    def __init__(self, activation: str | Activation, inputs: Array, width: float | None) -> None:
        self.inputs, self.width = _packed(inputs), width
        self._own = activation if isinstance(activation, Activation) else None
        self._kind = NAMES.index(activation) if isinstance(activation, str) else neurons.TABULATED
        self._loops = neurons.loops(self._kind)
        self._form = float(width or 0), _packed(np.pad(inputs, ((0, 0), (0, max(0, neurons.FUSED - inputs.shape[1])))))

    def evaluate(self, w: Array) -> Array:
        """f(z) and f′(z), stacked in an array of shape (2, S, n)."""
        return self._table(w)[..., : w.shape[1]]

    def output(self, theta: Array, weights: Array, kept: Array | None = None) -> Array:
        """Σ_i weights_i a_i σ(s; w_i), of shape (S,). It writes σ into `kept`."""
        return self._sweep(self._loops.add_outputs, kept, np.zeros(len(self.inputs)), theta, weights)

    def tangent(self, theta: Array, weights: Array, direction: Array) -> Array:
        """The derivative of `output` as the neurons move along `direction` (d, n)."""
        return self._sweep(self._loops.add_tangents, None, np.zeros(len(self.inputs)), theta, weights, direction)

    def velocity(self, theta: Array, c: Array, kept: Array | None = None) -> Array:
        """∇_θ (a Σ_s c_s σ(s; w)), of shape (d, n). It reads σ from `kept`, which `output` has just filled."""
        return self._sweep(self._loops.write_velocities, kept, np.empty(theta.shape), theta, c)

    def room_to_keep(self, count: int) -> Array | None:
        """Room to keep σ of `count` neurons between two passes, where that is quicker than computing it again."""
        pairs = len(self.inputs) * -(-count // neurons.TILE) * neurons.TILE
        return aligned_zeros(1, pairs)[None] if self._kind in SLOPE_FOLLOWS and 0 < pairs <= _KEPT_PAIRS else None

    def partials(self, w: Array, slope: Array) -> Iterator[Array]:
        """∂σ/∂w_j (S, n) for each j, from the `slope` that `evaluate` gave."""
        for s, x in zip(self.inputs.T, w, strict=True):
            yield slope * (s[:, None] if self.width is None else (s[:, None] - x) / self.width**2)

    def gradient_gram(self, w: Array, slope: Array) -> Array:
        """Σ_j of each partial times its transpose, of shape (S, S)."""
        if self.width is None:
            return (slope @ slope.T) * (self.inputs @ self.inputs.T)
        return np.sum([part @ part.T for part in self.partials(w, slope)], axis=0)

    def _table(self, w: Array) -> Array:
        if self._own is None:
            return self._loops.tabulate(*self._form, _packed(w))
        table = neurons.loops(LINEAR).tabulate(*self._form, _packed(w))
        table[0, :, w.shape[1] :] = table[0, :, :1]  # the padding must be where the user's function is finite
        table[1] = self._own.derivative(table[0])
        table[0] = self._own.function(table[0])
        return table

    def _sweep(self, loop: Callable[..., None], kept: Array | None, out: Array, theta: Array, *arrays: Array) -> Array:
        """A built-in activation takes all neurons at once. A user's is tabulated a few at a time."""
        theta, arguments, count = _packed(theta), [_packed(array) for array in arrays], theta.shape[1]
        step = max(1, count) if self._own is None else max(neurons.PACK, (1 << 16) // len(self.inputs))
        for start in range(0, count, step):
            table = self._table(theta[1:, start : start + step]) if self._own else _NO_TABLE if kept is None else kept
            loop(*self._form, table, theta, start, min(start + step, count), *arguments, out)
        return out


def _packed(array: Array) -> Array:
    """One array type for the compiled loops, so that each is compiled once."""
    packed = np.ascontiguousarray(array, dtype=np.float64)
    return packed if packed.flags.writeable else packed.copy()
