"""The scalar profiles f of the neurons, with their slopes f′, on packs of numbers.

exp and log are written out as rational functions, good to round-off, because libm works one number at a time.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.polynomial.chebyshev import cheb2poly, chebinterpolate

from meanfield.arrays import Array
from meanfield.compute.packs import Lanes, inlined, larger, low_bits_as_exponent, magnitude, quotient, where_greater
from meanfield.errors import InputError

NAMES = ("tanh", "sigmoid", "erf", "relu", "softplus", "linear", "gaussian")
TANH, SIGMOID, ERF, RELU, SOFTPLUS, LINEAR, GAUSSIAN = range(len(NAMES))
LOGISTIC = (TANH, SIGMOID)
BINARY_UNITS = (2 / math.log(2), -1 / math.log(2))  # these two are functions of 2^y, with y = unit × z
TAME = 300.0  # powers of two up to this, and products of two of them, neither overflow nor turn subnormal and slow

_ROUNDER = 1.5 * 2.0**52 + 1023  # adding it leaves round(x) + 1023 in the low bits
_ERF_SATURATES = 6.0
_KINK_RANGE = 10.0  # of z; the usual activations bend within 6


def _scaled_erfc(u: Array) -> Array:
    """exp(x²) erfc(x) at x = 3(1 + u)/(2 − u), which is nearly a polynomial in u on [−1, 1]."""
    return np.array([math.exp(x * x) * math.erfc(x) for x in 3 * (1 + u) / (2 - u)])


# Highest power first.
_ERFC = tuple(cheb2poly(chebinterpolate(_scaled_erfc, 17))[::-1].tolist())  # type: ignore[type-var, arg-type]
_ATANH = tuple(2 / (2 * k + 1) for k in reversed(range(16)))
# Padé's [5/5] form of 2^r: the coefficients of r^0 to r^5 in its numerator, scaled to make that of r^4 one.
_PADE = tuple(
    math.factorial(10 - k) / math.factorial(k) / math.factorial(5 - k) * math.log(2) ** (k - 4) / 30 for k in range(6)
)


@inlined
def _polynomial(coefficients: tuple[float, ...], x: Lanes) -> Lanes:
    """Horner's rule in x², on two chains that do not wait for each other. The coefficients are even in number."""
    square = x * x
    odd, even = coefficients[0] * square + coefficients[2], coefficients[1] * square + coefficients[3]
    for k in range(4, len(coefficients), 2):
        odd, even = odd * square + coefficients[k], even * square + coefficients[k + 1]
    return odd * x + even


@inlined
def clamped(y: Lanes) -> Lanes:
    return where_greater(y, TAME, TAME, larger(-TAME, y))


@inlined
def _power_as_ratio(y: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """2^y = whole × top / bottom, for |y| ≤ 2 TAME. The caller folds the division into its own."""
    rounded = y + _ROUNDER
    r = y - (rounded - _ROUNDER)
    square = r * r
    even = (square + _PADE[2]) * square + _PADE[0]
    odd = (square * _PADE[5] + _PADE[3]) * square + _PADE[1]
    return low_bits_as_exponent(rounded), even + odd * r, even - odd * r


@inlined
def power_of_two(y: Lanes) -> Lanes:
    whole, top, bottom = _power_as_ratio(y)
    return whole * top / bottom


@inlined
def _binary(x: Lanes) -> Lanes:
    """y with 2^y = exp(x), for x ≤ 0."""
    return larger(-TAME, x * (1 / math.log(2)))


@inlined
def is_logistic(kind: int) -> bool:
    return TANH <= kind <= SIGMOID


@inlined
def logistic_from_power(kind: int, power: Lanes) -> Lanes:
    return 1.0 - quotient(2.0, 1.0 + power) if kind == TANH else quotient(1.0, 1.0 + power)


@inlined
def logistic_slope(kind: int, f: Lanes) -> Lanes:
    return 1.0 - f * f if kind == TANH else f - f * f


@inlined
def profile(kind: int, z: Lanes) -> tuple[Lanes, Lanes]:
    """f(z) and f′(z) for the activation NAMES[kind].

    For "gaussian", z is −|s − w|² / (2 width²). The LOGISTIC ones take it in their BINARY_UNITS, and at most TAME.
    """
    if is_logistic(kind):
        whole, top, bottom = _power_as_ratio(z)
        f = (whole * top - bottom if kind == TANH else bottom) / (whole * top + bottom)
        return f, logistic_slope(kind, f)
    if kind == GAUSSIAN:
        f = power_of_two(_binary(z))
        return f, f
    if kind == RELU:
        return larger(0.0, z), where_greater(z, 0.0, 1.0, 0.0)
    size = magnitude(z)
    if kind == ERF:
        bell, x = power_of_two(_binary(0.0 - z * z)), where_greater(size, _ERF_SATURATES, _ERF_SATURATES, size)
        f = 1.0 - bell * _polynomial(_ERFC, (2.0 * x - 3.0) / (x + 3.0))
        return where_greater(z, 0.0, f, 0.0 - f), bell * (2 / math.sqrt(math.pi))
    if kind == SOFTPLUS:
        whole, top, bottom = _power_as_ratio(_binary(0.0 - size))
        small = whole * top
        ratio = small / (2.0 * bottom + small)  # log(1 + e^−|z|) = 2 atanh(ratio)
        f = larger(0.0, z) + ratio * _polynomial(_ATANH, ratio * ratio)
        return f, where_greater(z, 0.0, bottom, small) / (bottom + small)
    return z, where_greater(z, 0.0, 1.0, 1.0)


@dataclass(frozen=True)
class Activation:
    """A user's own f in σ = f(w·s + b). Both callables act elementwise on NumPy arrays."""

    function: Callable[[Array], Array]
    derivative: Callable[[Array], Array]
    name: str = "custom"

    @cached_property
    def has_kinks(self) -> bool:
        """Whether f′ jumps. A smooth f′ changes far less between neighbours on a finer grid, and a jump does not."""
        coarse, fine = (np.linspace(-_KINK_RANGE, _KINK_RANGE, count) + 1e-5 for count in (2**11, 2**15))
        with np.errstate(all="ignore"):
            rise, finer = (np.abs(np.diff(self.derivative(z) + 0 * z)).max() for z in (coarse, fine))
        return bool(finer > rise / 2)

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
