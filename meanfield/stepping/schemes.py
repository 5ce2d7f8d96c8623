"""One step of dy/dt = F(y) for a flat vector y, with an embedded solution of lower order for the error."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from meanfield.arrays import Array
from meanfield.compute.compiling import compiled
from meanfield.compute.packs import load, peek, store, zeros

type Field = Callable[[Array, Array], Array]
"""Given y and `out`, writes F(y) into `out` and returns the network's output at y."""

type Solve = Callable[[Array], Array]
"""r ↦ (I − diagonal × dt × J)⁻¹ r, for some approximation J to the Jacobian of F."""

_PACK = 16
_NO_START = np.empty(0)


class Step(NamedTuple):
    y: Array
    slope: Array  # F(y)
    output: Array
    error: Array  # y less the embedded solution
    embedded_output: Array | None = None  # if a stage was at that solution
    within: Callable[[float], Array] | None = None  # y at a fraction of the step, if the scheme can tell


def _arrays(*rows: tuple[float, ...]) -> tuple[Array, ...]:
    return tuple(np.array(row, dtype=float) for row in rows)


class DormandPrince:
    """The explicit Runge–Kutta pair 5(4) of Dormand and Prince."""

    error_order, stages = 5, 6
    reach = 3.3  # the largest dt × rate at which a decay is stable
    _ROWS = _arrays(
        (1 / 5,),
        (3 / 40, 9 / 40),
        (44 / 45, -56 / 15, 32 / 9),
        (19372 / 6561, -25360 / 2187, 64448 / 6561, -212 / 729),
        (9017 / 3168, -355 / 33, 46732 / 5247, 49 / 176, -5103 / 18656),
        (35 / 384, 0, 500 / 1113, 125 / 192, -2187 / 6784, 11 / 84),
    )
    _ERROR = np.array([71 / 57600, 0, -71 / 16695, 71 / 1920, -17253 / 339200, 22 / 525, -1 / 40])
    # Shampine's quartic term, which raises Hermite's cubic between the ends of a step to order 4.
    _QUARTIC = np.divide(
        [-12715105075, 0, 87487479700, -10690763975, 701980252875, -1453857185, 69997945],
        [11282082432, 1, 32700410799, 1880347072, 199316789632, 822651844, 29380423],
    )

    def __init__(self) -> None:
        self._slopes = np.empty((0, 0))  # kept from step to step, since fresh memory costs a sixth of a step

    def __call__(self, field: Field, y: Array, slope: Array, dt: float) -> Step:
        """The step's `within` holds until the next call."""
        if self._slopes.shape[1] != len(y):
            self._slopes = np.empty((self.stages + 1, len(y)))
        slopes = self._slopes
        slopes[0] = slope
        for k, row in enumerate(self._ROWS, 1):
            stage = _combine(y, dt, row, slopes)
            output = field(stage, slopes[k])
        error = _combine(_NO_START, dt, self._ERROR, slopes)
        return Step(stage, slopes[-1].copy(), output, error, within=lambda x: _combine(y, dt, self._weights(x), slopes))

    def _weights(self, x: float) -> Array:
        """Of the slopes, at the fraction `x` of a step."""
        whole, (first, last) = np.append(self._ROWS[-1], 0), np.eye(7)[[0, -1]]
        return x * (whole + (1 - x) * (first - whole + x * (2 * whole - first - last + (1 - x) * self._QUARTIC)))


@dataclass(frozen=True, eq=False)
class Rosenbrock:
    """A linearly implicit W-method: it keeps its order with any Jacobian. With none it is explicit."""

    error_order: int
    reach: float  # as for DormandPrince, when there is no Jacobian
    diagonal: float
    rows: tuple[Array, ...]
    couplings: tuple[Array, ...]
    weights: Array
    embedded: Array
    ends_at_embedded: bool = False  # whether the last stage is at the embedded solution

    @property
    def stages(self) -> int:
        return len(self.rows)

    def __call__(
        self, field: Field, y: Array, slope: Array, dt: float, solve: Solve | None = None, force: Array | None = None
    ) -> Step:
        """`force` is added to F throughout the step."""
        slopes, last_output = np.empty((self.stages, len(y))), None
        slopes[0] = slope
        for k, (row, couplings) in enumerate(zip(self.rows, self.couplings, strict=True)):
            if k:
                last_output = field(_combine(y, dt, row, slopes), slopes[k])
            if force is not None:
                slopes[k] += force
            if solve:
                earlier = _combine(_NO_START, 1 / self.diagonal, couplings, slopes)
                slopes[k] = solve(slopes[k] + earlier) - earlier
        end, last_slope = _combine(y, dt, self.weights, slopes), np.empty_like(y)
        error = _combine(_NO_START, dt, self.weights - self.embedded, slopes)
        return Step(end, last_slope, field(end, last_slope), error, last_output if self.ends_at_embedded else None)


ROS34PW2 = Rosenbrock(
    3,
    2.5,
    0.435866521508459,
    _arrays((), (0.871733043016918,), (0.8445706001536942, -0.11299064236484185), (0.0, 0.0, 1.0)),
    _arrays(
        (),
        (-0.871733043016918,),
        (-0.9033805701304408, 0.054180672388095326),
        (0.24212380706095346, -1.2232505839045147, 0.5452602553351021),
    ),
    np.array([0.24212380706095346, -1.2232505839045147, 1.545260255335102, 0.435866521508459]),
    np.array([0.3781090314536937, -0.09604229221242318, 0.5, 0.2179332607542295]),
)
"""The pair 3(2) of Rang and Angermann."""

_ROS2_DIAGONAL = 1 - 0.5**0.5  # the more accurate of the two values that damp the stiffest modes fully
ROS2 = Rosenbrock(
    2,
    2.0,
    _ROS2_DIAGONAL,
    _arrays((), (1.0,)),
    _arrays((), (-2 * _ROS2_DIAGONAL,)),
    np.array([0.5, 0.5]),
    np.array([1.0, 0.0]),
    ends_at_embedded=True,
)
"""The pair 2(1) of Verwer and others. With no Jacobian it is Heun's, of weak order 2 where the force is noise."""


def _combine(start: Array, dt: float, weights: Array, slopes: Array) -> Array:
    """`start`, unless that is empty, plus dt Σ_k weights_k slopes_k, in one pass over the memory."""
    out = np.empty(slopes.shape[1])
    _add_slopes(start, dt, weights, slopes, out)
    return out


@compiled()
def _add_slopes(start: Array, dt: float, weights: Array, slopes: Array, out: Array) -> None:
    whole = len(out) - len(out) % _PACK
    for at in range(0, whole, _PACK):
        summed = zeros(_PACK)
        for k in range(len(weights)):
            summed += peek(weights, k) * load(slopes, k * len(out) + at, _PACK)
        store(out, at, dt * summed + load(start, at, _PACK) if len(start) else dt * summed)
    for at in range(whole, len(out)):
        rest = 0.0
        for k in range(len(weights)):
            rest += weights[k] * slopes[k, at]
        out[at] = dt * rest + (start[at] if len(start) else 0.0)
