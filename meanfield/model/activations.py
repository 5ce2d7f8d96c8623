"""The scalar profiles f of the neurons, with their slopes f′, on packs of numbers.

exp and log are written out as rational functions, good to round-off, because libm works one number at a time.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from meanfield.arrays import Array
from meanfield.errors import InputError
from meanfield.simd import Lanes, inlined, low_bits_as_exponent, where_greater

NAMES = ("tanh", "sigmoid", "erf", "relu", "softplus", "linear", "gaussian")
TANH, SIGMOID, ERF, RELU, SOFTPLUS, LINEAR, GAUSSIAN = range(len(NAMES))
SLOPE_FOLLOWS = (TANH, SIGMOID, GAUSSIAN)

_ROUNDER = 1.5 * 2.0**52 + 1023  # adding it leaves round(x) + 1023 in the low bits
_LARGEST_EXPONENT = 200.0  # products of such powers never become slow subnormal numbers
_ERF_SATURATES = 6.0


def _scaled_erfc(u: Array) -> Array:
    """exp(x²) erfc(x) at x = 3(1 + u)/(1 − u), which is nearly a polynomial in u."""
    return np.array([math.exp(x * x) * math.erfc(x) for x in 3 * (1 + u) / (1 - u)])


# Highest power first.
_ERFC = tuple(
    np.polynomial.Chebyshev.interpolate(_scaled_erfc, 17, (-1, 1 / 3))
    .convert(kind=np.polynomial.Polynomial)
    .coef[::-1]
    .tolist()
)
_ATANH = tuple(2 / (2 * k + 1) for k in reversed(range(16)))


@inlined
def _horner(coefficients: tuple[float, ...], x: Lanes) -> Lanes:
    total = coefficients[0] * x + coefficients[1]
    for k in range(2, len(coefficients)):
        total = total * x + coefficients[k]
    return total


@inlined
def _exp_as_ratio(x: Lanes, factor: float) -> tuple[Lanes, Lanes, Lanes]:
    """exp(factor × x) = power × top / bottom. The caller folds the division into its own."""
    limit = _LARGEST_EXPONENT / abs(factor)
    x = where_greater(-limit, x, -limit, x)
    x = where_greater(x, limit, limit, x)
    rounded = x * (factor / math.log(2)) + _ROUNDER
    r = x - (rounded - _ROUNDER) * (math.log(2) / factor)
    # Padé's [5/5] form, with the factor taken into its coefficients.
    square, f2 = r * r, factor * factor
    even = (square * (30 * f2 * f2) + 3360 * f2) * square + 30240.0
    odd = (square * (f2 * f2 * factor) + 420 * f2 * factor) * square + 15120 * factor
    return low_bits_as_exponent(rounded), even + odd * r, even - odd * r


@inlined
def _exp(x: Lanes) -> Lanes:
    power, top, bottom = _exp_as_ratio(x, 1.0)
    return power * top / bottom


@inlined
def slope_from_value(kind: int, f: Lanes) -> Lanes:
    """f′ for the activations in SLOPE_FOLLOWS."""
    return 1.0 - f * f if kind == TANH else f - f * f if kind == SIGMOID else f


@inlined
def profile(kind: int, z: Lanes) -> tuple[Lanes, Lanes]:
    """f(z) and f′(z) for the activation NAMES[kind]. For "gaussian", z is −|s − w|² / (2 width²)."""
    if kind == TANH:
        power, top, bottom = _exp_as_ratio(z, 2.0)
        f = (power * top - bottom) / (power * top + bottom)
        return f, slope_from_value(kind, f)
    if kind == GAUSSIAN:
        f = _exp(z)
        return f, slope_from_value(kind, f)
    if kind == RELU:
        return where_greater(0.0, z, 0.0, z), where_greater(z, 0.0, 1.0, 0.0)
    if kind == SIGMOID:
        power, top, bottom = _exp_as_ratio(z, -1.0)
        f = bottom / (power * top + bottom)
        return f, slope_from_value(kind, f)
    size = where_greater(z, 0.0, z, 0.0 - z)
    if kind == ERF:
        bell, x = _exp(0.0 - z * z), where_greater(size, _ERF_SATURATES, _ERF_SATURATES, size)
        f = 1.0 - bell * _horner(_ERFC, (x - 3.0) / (x + 3.0))
        return where_greater(z, 0.0, f, 0.0 - f), bell * (2 / math.sqrt(math.pi))
    if kind == SOFTPLUS:
        power, top, bottom = _exp_as_ratio(size, -1.0)
        small = power * top
        ratio = small / (2.0 * bottom + small)  # log(1 + e^−|z|) = 2 atanh(ratio)
        f = where_greater(z, 0.0, z, 0.0) + ratio * _horner(_ATANH, ratio * ratio)
        return f, where_greater(z, 0.0, bottom, small) / (bottom + small)
    return z, where_greater(z, 0.0, 1.0, 1.0)


@dataclass(frozen=True)
class Activation:
    """A user's own f in σ = f(w·s + b). Both callables act elementwise on NumPy arrays."""

    function: Callable[[Array], Array]
    derivative: Callable[[Array], Array]
    name: str = "custom"

    def __post_init__(self) -> None:
        # A wrong derivative would give a smooth, converged and wrong answer.
        z, step = np.linspace(-3, 3, 25) + 0.0137, 1e-6
        try:
            quotient = (self.function(z + step) - self.function(z - step)) / (2 * step)
            claimed = np.broadcast_to(self.derivative(z), z.shape)
        except (TypeError, ValueError) as error:
            raise InputError(f"Activation {self.name!r} fails on an array ({error}). Use NumPy functions.") from None
        wrong = ~np.isclose(claimed, quotient, rtol=1e-4, atol=1e-6)
        if wrong.any():
            at = np.argmax(wrong)
            raise InputError(
                f"Activation {self.name!r}: at z = {z[at]:.3g} the derivative gives {claimed[at]:.6g}, "
                f"but the function's slope is {quotient[at]:.6g}. Correct one of them."
            )
