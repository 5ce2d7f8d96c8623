"""One step of the particle equations, with an embedded solution of lower order for the error."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from meanfield.arrays import Array
from meanfield.compute.compiling import compiled
from meanfield.compute.packs import load, peek, store, zeros
from meanfield.solvers.clouds.flow import Flow

_MOST_CURVED = 8  # parameters; with more, only the coupling is implicit
_PACK = 16


@dataclass(frozen=True)
class Step:
    theta: Array
    velocity: Array
    value: Array
    error: Array  # (d, n): the difference to the embedded solution
    stages: int


class DormandPrince:
    """The explicit Runge–Kutta pair 5(4) of Dormand and Prince."""

    error_order = 5
    _ROWS = (
        (1 / 5,),
        (3 / 40, 9 / 40),
        (44 / 45, -56 / 15, 32 / 9),
        (19372 / 6561, -25360 / 2187, 64448 / 6561, -212 / 729),
        (9017 / 3168, -355 / 33, 46732 / 5247, 49 / 176, -5103 / 18656),
        (35 / 384, 0, 500 / 1113, 125 / 192, -2187 / 6784, 11 / 84),
    )
    _ERROR = (71 / 57600, 0, -71 / 16695, 71 / 1920, -17253 / 339200, 22 / 525, -1 / 40)

    def __call__(self, flow: Flow, theta: Array, velocity: Array, value: Array, dt: float) -> Step:
        slopes = np.empty((7, *theta.shape))
        slopes[0] = velocity
        for k, row in enumerate(self._ROWS, 1):
            stage = _combine(theta, dt, row, slopes)
            _, value = flow(stage, slopes[k])
        return Step(stage, slopes[-1].copy(), value, _combine(None, dt, self._ERROR, slopes), 6)


class RosenbrockW:
    """The linearly implicit pair 3(2) ROS34PW2 of Rang and Angermann, which keeps its order with any Jacobian.

    Ours has two parts. The coupling θ → V → c → v has rank at most S and the tangent kernel at its core, so it costs
    one S × S solve. Each neuron's own contraction onto its filament costs a d × d solve.
    """

    error_order = 3
    _DIAGONAL = 0.435866521508459
    _ROWS = ((), (0.871733043016918,), (0.8445706001536942, -0.11299064236484185), (0.0, 0.0, 1.0))
    _COUPLINGS = (
        (),
        (-0.871733043016918,),
        (-0.9033805701304408, 0.054180672388095326),
        (0.24212380706095346, -1.2232505839045147, 0.5452602553351021),
    )
    _WEIGHTS = (0.24212380706095346, -1.2232505839045147, 1.545260255335102, 0.435866521508459)
    _EMBEDDED = (0.3781090314536937, -0.09604229221242318, 0.5, 0.2179332607542295)

    def __call__(self, flow: Flow, theta: Array, velocity: Array, value: Array, dt: float) -> Step:
        solve, probes = _resolvent(flow, theta, velocity, value, self._DIAGONAL * dt)
        slopes = np.empty((4, *theta.shape))
        for k, (row, couplings) in enumerate(zip(self._ROWS, self._COUPLINGS, strict=True)):
            explicit = flow(_combine(theta, dt, row, slopes))[0] if k else velocity
            earlier = _combine(None, 1 / self._DIAGONAL, couplings, slopes)
            slopes[k] = solve(explicit + earlier) - earlier
        end = _combine(theta, dt, self._WEIGHTS, slopes)
        return Step(end, *flow(end), _combine(None, dt, np.subtract(self._WEIGHTS, self._EMBEDDED), slopes), 4 + probes)


def _resolvent(
    flow: Flow, theta: Array, velocity: Array, value: Array, dt: float
) -> tuple[Callable[[Array], Array], int]:
    """A solver for (I − dt J) x = r by Woodbury's identity, and the evaluations of the velocity that it took."""
    from scipy.linalg import lu_factor, lu_solve

    own = None
    if len(theta) <= _MOST_CURVED:
        curvature, axes = np.linalg.eigh(flow.curvature(theta, velocity, value))
        # Directions that expand stay explicit, where the inverse would have a pole.
        own = (axes / (1 - dt * curvature.clip(max=0))[:, None]) @ axes.swapaxes(1, 2)
    coupling = flow.drive.coupling(value)
    identity = np.eye(flow.states)
    factors = lu_factor(identity + dt * flow.kernel(theta, own) @ coupling(identity), check_finite=False)

    def damped(columns: Array) -> Array:
        return columns if own is None else np.einsum("njk,kn->jn", own, columns)

    def solve(right: Array) -> Array:
        change = lu_solve(factors, flow.tangent(theta, damped(right)), check_finite=False)
        return damped(right - flow.velocity(theta, coupling(dt * change)))

    return solve, 0 if own is None else len(theta) - 1


def _combine(start: Array | None, dt: float, weights: ArrayLike, slopes: Array) -> Array:
    """`start`, or zero, plus dt Σ_k weights_k slopes_k, in one pass over the memory."""
    out, base = np.empty(slopes.shape[1:]), np.empty(0) if start is None else start.reshape(-1)
    _add_slopes(base, dt, np.array(weights, dtype=float), slopes.reshape(len(slopes), -1), out.reshape(-1))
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
