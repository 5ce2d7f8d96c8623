"""The linear systems of an implicit step.

What makes learning stiff is the coupling y → f → α c → dy/dt. Its rates are those of the tangent kernel times the
rule's matrix M, so Woodbury's identity needs one K × K solve. With many outputs, only the kernel's fastest modes are
implicit. A W-method keeps its order either way.
"""

import math
from dataclasses import dataclass

import numpy as np

from meanfield.arrays import Array
from meanfield.model.equation import Equation
from meanfield.model.rules.drive import Linear
from meanfield.stepping.learning.learner import Learner
from meanfield.stepping.schemes import Solve

FEW_OUTPUTS = 128  # up to here, the whole kernel costs less than finding its fastest modes
MOST_MODES = 96
_SLOW = 0.1  # a mode whose rate times the step is below this stays stable even if the step grows tenfold
_ROW_PROBES = 8
_LEAST_WEIGHT = 1e-6  # of the largest, so that outputs which the rule ignores still have some


@dataclass(frozen=True, eq=False)
class Modes:
    """r shapes of the output (K, r), orthonormal under `weights` (K,)."""

    shapes: Array
    weights: Array

    @property
    def drives(self) -> Array:
        """(K, r): an output's product with these gives its amount of each shape."""
        return self.weights[:, None] * self.shapes


def fastest_rate(equation: Equation, kernel: Linear, coupling: Linear, iterations: int = 6) -> float:
    """About the spectral radius of the tangent `kernel` times the `coupling`, plus the fastest decay."""
    probe, rates = np.random.default_rng(0).standard_normal(equation.size), [0.0] * iterations
    for k in range(iterations):
        probe = kernel(coupling(probe / np.linalg.norm(probe)))
        if not (size := float(np.linalg.norm(probe))) > 0:
            break
        rates[k] = size
    # Where the probe rotates, single ratios swing about the radius.
    later = rates[iterations // 2 :]
    return math.prod(rate ** (1 / len(later)) for rate in later) + max(
        float(equation.motion.decay.max()), equation.motion.bias_decay
    )


def fastest_modes(learner: Learner, y: Array, coupling: Linear, size: int, dt: float) -> Modes:
    """The modes that steps of about `dt` must treat implicitly, by two passes over random shapes. Collective."""
    rng = np.random.default_rng(0)
    # The size of each row of M weighs the outputs as the rule does. For TD that is about μ.
    weights = np.sqrt(np.square(coupling(rng.standard_normal((size, _ROW_PROBES)))).mean(axis=1))
    root = np.sqrt(weights + _LEAST_WEIGHT * weights.max())[:, None]
    basis = np.linalg.qr(root * learner.kernel_times(y, root * rng.standard_normal((size, MOST_MODES))))[0]
    shapes, rates, _ = np.linalg.svd(root * learner.kernel_times(y, root * basis), full_matrices=False)
    return Modes(shapes[:, : max(1, int((rates * dt > _SLOW).sum()))] / root, root[:, 0] ** 2)


def resolvent(learner: Learner, y: Array, drive: Array, coupling: Linear, dt: float, modes: Modes | None) -> Solve:
    """A solver for (I − dt J) x = r. Collective, and so is the solver."""
    from scipy.linalg import lu_factor, lu_solve

    drives = modes.drives if modes else None
    damped, kernel = learner.linearise(y, drive, dt, drives)
    matrix = dt * (modes.shapes.T @ coupling(modes.shapes) if modes else coupling(np.eye(len(drive))))
    factors = lu_factor(np.eye(len(matrix)) + kernel @ matrix, check_finite=False)

    def solve(right: Array) -> Array:
        change = learner.tangent(y, damped(right))
        answer = matrix @ lu_solve(factors, change if drives is None else change @ drives, check_finite=False)
        return damped(right - learner.push(y, answer if drives is None else drives @ answer, np.empty_like(y)))

    return solve
