"""One step in time, by either of two explicit methods. Each works in place on three states.

The strong-stability-preserving (SSP) method takes 4 stages and is of order 3. The Chebyshev method is of order 2, and
with s stages it is stable for decay rates up to about s²/2 per step, so diffusion need not set its step.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from meanfield.arrays import Array
from meanfield.model.equation import Equation
from meanfield.solvers.fem.operator.stage import Blend

SSP_STAGES = 4
SSP_DECAY_LIMIT = 5.0  # dt × a real decay rate; the method is stable up to 5.15
MOST_CHEBYSHEV_STAGES = 200  # beyond, a step would only outrun the checkpoints and the progress bar
ESTIMATING_STAGES = 2  # which a Chebyshev step takes besides, for its error
_CHEBYSHEV_DAMPING = 3.0  # far above the usual 2/13, which widens the stable region enough to hold transport


@dataclass(eq=False)
class Iterate:
    """The unknowns, the output bias b₀, and the network's output (K,) that they give."""

    u: Array
    output: Array
    bias: float = 0.0


type Stage = Callable[[Iterate, Iterate, Iterate, Blend], None]
"""(out, source, base, blend): out = blend.new × (source + blend.dt × its rate of change) + blend.kept × base."""


def size_of(error: Array, output: Array, equation: Equation) -> float:
    """Of an error in the `output`, in all that the tolerance covers."""
    return float(equation.gap(output + error, output)) if np.isfinite(error).all() else np.inf


def ssp_step(stage: Stage, start: Iterate, end: Iterate, spare: Iterate, dt: float) -> Array:
    """Write `end`, and return an estimate of the step's error in the output."""
    euler = Blend(dt / 2)
    stage(spare, start, start, euler)
    stage(end, spare, start, euler)
    stage(spare, end, start, Blend(dt / 2, 1 / 3, 2 / 3))
    stage(end, spare, start, euler)
    # The output is linear in the density, so this is that of the difference to the embedded second-order solution.
    return (start.output + end.output) / 2 - spare.output


class _Chebyshev(NamedTuple):
    blends: list[Blend]  # for dt = 1
    share: float  # of the last stage in the step's end; the rest is its start
    limit: float  # the largest stable dt × decay rate


@cache
def _chebyshev(stages: int) -> _Chebyshev:
    """The step multiplies a mode by 1 − share + share × T_s(w₀ + w₁ z) / T_s(w₀), as in Verwer's RKC method."""
    shift = 1 + _CHEBYSHEV_DAMPING / stages**2  # w₀
    angle = np.arccosh(shift)
    values = np.cosh(angle * np.arange(stages + 1))  # T_j(w₀)
    slope = stages * np.sinh(stages * angle) / np.sinh(angle)
    curvature = (stages**2 * values[-1] - shift * slope) / (shift**2 - 1)
    scale = float(slope / curvature)  # w₁
    later = [float(values[j - 2] / values[j]) for j in range(2, stages + 1)]
    blends = [Blend(scale / shift), *(Blend(scale / shift, 1 + kept, -kept) for kept in later)]
    return _Chebyshev(blends, float(values[-1] / (slope * scale)), (1 + shift) / scale)


def chebyshev_limit(stages: int) -> float:
    return _chebyshev(stages).limit


def chebyshev_stages(stiffness: float) -> int:
    """The fewest stages that are stable at this dt × decay rate, or else the most that a step may have."""
    counts = range(3, MOST_CHEBYSHEV_STAGES)
    return next((count for count in counts if _chebyshev(count).limit >= stiffness), MOST_CHEBYSHEV_STAGES)


def chebyshev_step(
    stage: Stage, start: Iterate, end: Iterate, spare: Iterate, dt: float, stages: int, norm: Callable[[Array], float]
) -> float:
    """Write `end`, leave an estimate of the step's error in `spare`, and return the `norm` of the change."""
    method = _chebyshev(stages)
    before, last = start, start
    for left, blend in zip(reversed(range(stages)), method.blends, strict=True):
        out = spare if left % 2 else end
        stage(out, last, before, blend._replace(dt=dt * blend.dt))
        before, last = last, out
    end.u -= start.u
    end.u *= method.share
    change = norm(end.u)
    end.u += start.u
    end.output = start.output + method.share * (end.output - start.output)
    end.bias = start.bias + method.share * (end.bias - start.bias)
    # The miss of the trapezoidal rule: half a step on from the start, against half a step back from the end.
    stage(spare, start, start, Blend(dt / 2))
    stage(spare, end, spare, Blend(-dt / 2, 1.0, -1.0))
    return change
