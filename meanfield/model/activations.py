"""The scalar profiles f of the neurons, with their slopes f′.

exp and log are written out as polynomials because libm's calls stop numba's loops from vectorising.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numba import njit, types
from numba.extending import intrinsic

from meanfield.arrays import Array
from meanfield.compiling import watch_compiler
from meanfield.errors import InputError

type Profile = Callable[[Array, Array], None]
"""Takes two flat arrays, z and scratch. Overwrites the first with f(z) and the second with f′(z)."""

watch_compiler()
_inline = njit(inline="always", fastmath={"contract"}, error_model="numpy")
_compiled = njit(cache=True, fastmath={"contract"}, error_model="numpy")

_ROUNDER = 1.5 * 2.0**52 + 1023  # adding it leaves round(x) + 1023 in the low bits
_LN2_HIGH, _LN2_LOW = 0.693147180369123816490, 1.90821492927058770002e-10


def _power_series(function: Callable[[Array], Array], degree: int, low: float, high: float) -> tuple[float, ...]:
    fit = np.polynomial.Chebyshev.interpolate(function, degree, (low, high))
    return tuple(fit.convert(kind=np.polynomial.Polynomial).coef.tolist())


_EXP = tuple(1 / math.factorial(k) for k in range(13))
_ATANH = tuple(2 / (2 * k + 1) for k in range(16))


def _scaled_erfc(u: Array) -> Array:
    """exp(x²) erfc(x) at x = 3(1 + u)/(1 − u), which is nearly a polynomial in u."""
    return np.array([math.exp(x * x) * math.erfc(x) for x in 3 * (1 + u) / (1 - u)])


_ERF_SATURATES = 6.0
_ERFC = _power_series(_scaled_erfc, 17, -1.0, 1 / 3)


@intrinsic
def _low_bits_as_exponent(context: Any, x: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        bits = builder.bitcast(args[0], context.get_value_type(types.int64))
        return builder.bitcast(builder.shl(bits, bits.type(52)), args[0].type)

    return types.float64(types.float64), emit


@_inline
def _horner(coefficients: tuple[float, ...], x: float) -> float:
    total = coefficients[-1]
    for k in range(len(coefficients) - 2, -1, -1):
        total = total * x + coefficients[k]
    return total


@_inline
def _exp(x: float) -> float:
    # Values stay within e^±300, so that their products never become slow subnormal numbers.
    x = -300.0 if x < -300.0 else x
    x = 300.0 if x > 300.0 else x
    rounded = x * (1 / math.log(2)) + _ROUNDER
    n = rounded - _ROUNDER
    r = x - n * _LN2_HIGH - n * _LN2_LOW
    c, r2 = _EXP, r * r
    r4 = r2 * r2
    low = c[0] + c[1] * r + (c[2] + c[3] * r) * r2
    middle = c[4] + c[5] * r + (c[6] + c[7] * r) * r2
    high = c[8] + c[9] * r + (c[10] + c[11] * r) * r2 + c[12] * r4
    return (low + (middle + high * r4) * r4) * _low_bits_as_exponent(rounded)


@_compiled
def _exponential(z: Array, slope: Array) -> None:
    for i in range(len(z)):
        z[i] = slope[i] = _exp(z[i])


@_compiled
def _tanh(z: Array, slope: Array) -> None:
    for i in range(len(z)):
        slope[i] = _exp(2 * z[i])
    for i in range(len(z)):
        f = (slope[i] - 1) / (slope[i] + 1)
        z[i], slope[i] = f, 1 - f * f


@_compiled
def _sigmoid(z: Array, slope: Array) -> None:
    for i in range(len(z)):
        f = 1 / (1 + _exp(-z[i]))
        z[i], slope[i] = f, f - f * f


@_compiled
def _erf(z: Array, slope: Array) -> None:
    for i in range(len(z)):
        slope[i] = _exp(-z[i] * z[i])
    for i in range(len(z)):
        x = abs(z[i])
        x = _ERF_SATURATES if x > _ERF_SATURATES else x
        z[i] = math.copysign(1 - slope[i] * _horner(_ERFC, (x - 3) / (x + 3)), z[i])
        slope[i] *= 2 / math.sqrt(math.pi)


@_compiled
def _softplus(z: Array, slope: Array) -> None:
    for i in range(len(z)):
        slope[i] = _exp(-abs(z[i]))
    for i in range(len(z)):
        x, small = z[i], slope[i]
        ratio = small / (2 + small)  # log(1 + small) = 2 atanh(ratio)
        z[i] = (x if x > 0 else 0.0) + ratio * _horner(_ATANH, ratio * ratio)
        slope[i] = (1.0 if x > 0 else small) / (1 + small)


@_compiled
def _relu(z: Array, slope: Array) -> None:
    for i in range(len(z)):
        slope[i] = 1.0 if z[i] > 0 else 0.0
        z[i] *= slope[i]


def _linear(z: Array, slope: Array) -> None:
    slope.fill(1.0)


PROFILES: dict[str, Profile] = {
    "tanh": _tanh,
    "sigmoid": _sigmoid,
    "erf": _erf,
    "relu": _relu,
    "softplus": _softplus,
    "linear": _linear,
    "gaussian": _exponential,
}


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

    def __call__(self, z: Array, slope: Array) -> None:
        slope[:] = self.derivative(z)
        z[:] = self.function(z)
