"""K_0 = k_a E[σσ] + k_w E[a²] E[∇σ·∇σ] and α E[a σ] under ν_0: in closed form where there is one, or by quadrature."""

from collections.abc import Callable

import numpy as np
from scipy.spatial.distance import cdist

from meanfield.arrays import Array
from meanfield.compute.ranks import Ranks
from meanfield.model.initial import Gaussian
from meanfield.model.problem import Problem
from meanfield.solvers.clouds.flow import Flow
from meanfield.solvers.clouds.quadrature import quadrature_cloud
from meanfield.solvers.deep.lazy import deep_kernel
from meanfield.solvers.work import PAIRS_PER_SECOND

FLOPS_PER_SECOND = 2e10  # of dense algebra, in the nominal seconds of `solve.budget`
SCRAMBLES = 6
FIRST_POINTS = 1024
MAX_POINTS = 1 << 22

type Moments = tuple[Array, Array, Array]
"""E[σ] (S,), E[σσ] (S, S) and E[∇σ·∇σ] (S, S) over the inner weights."""


def has_closed_form(problem: Problem) -> bool:
    return _formula(problem) is not None


def closed_form(problem: Problem) -> tuple[Array, Array]:
    """K_0 (S, S) and V_0 (S,), for a problem that `has_closed_form`."""
    formula, law = _formula(problem), problem.initial
    assert formula is not None
    mean, outer, inner = formula(problem, law.mean[1:], law.std[1:])
    of_a, of_w = problem.equation.motion.gain[:2]
    kernel = of_a * outer + of_w * (law.mean[0] ** 2 + law.std[0] ** 2) * inner
    return kernel, problem.network.alpha * law.mean[0] * mean


def quadrature(problem: Problem, points: int, ranks: Ranks) -> tuple[Array, Array]:
    """K_0 (scramble, S, S) and V_0 (scramble, S) from independent scrambles of a quadrature. Collective."""
    size, law = problem.equation.size, problem.initial
    kernels, values = np.empty((SCRAMBLES, size, size)), np.zeros((SCRAMBLES, size))
    # An exact zero matters: from round-off, an unstable problem that is at rest would diverge.
    starts_at_zero = law.mean[0] == 0 and (len(law.components) == 1 or law.can_double)
    if problem.network.layers > 1:
        return np.array([deep_kernel(problem, points, scramble) for scramble in range(SCRAMBLES)]), values
    for scramble in range(SCRAMBLES):
        cloud = quadrature_cloud(law, points, scramble, ranks)
        flow, theta = Flow(problem, cloud.weights, ranks), np.ascontiguousarray(cloud.theta.T)
        kernels[scramble] = flow.kernel(theta, problem.equation.motion.gain)
        if not starts_at_zero:
            values[scramble] = flow.output(theta)
    return kernels, values


def neuron_count(problem: Problem, points: int) -> int:
    return 2 * points * len(problem.initial.components)


def quadrature_seconds(problem: Problem, points: int) -> float:
    size = problem.equation.size
    per_neuron = 4 * size**2 / FLOPS_PER_SECOND + (2 * size + 30 * problem.dimension) / PAIRS_PER_SECOND
    return SCRAMBLES * neuron_count(problem, points) * per_neuron * problem.network.layers


def _formula(problem: Problem) -> Callable[[Problem, Array, Array], Moments] | None:
    activation = problem.network.activation
    if not isinstance(problem.initial, Gaussian) or not isinstance(activation, str) or problem.network.layers > 1:
        return None
    centred = {} if problem.initial.mean[1:].any() else {"relu": _relu, "erf": _erf}
    return {"linear": _linear, "gaussian": _bump, **centred}.get(activation)


def _linear(problem: Problem, mean: Array, std: Array) -> Moments:
    s = problem.features.inputs
    return s @ mean, (s * std**2) @ s.T + np.outer(s @ mean, s @ mean), s @ s.T


def _relu(problem: Problem, mean: Array, std: Array) -> Moments:
    """The arc-cosine kernels."""
    s = problem.features.inputs
    length = np.linalg.norm(s * std, axis=1)
    unit = s * std / np.where(length > 0, length, 1.0)[:, None]
    opening = 2 * np.arctan2(cdist(unit, -unit), cdist(unit, unit))  # π − angle; arccos would lose half the digits
    outer = np.outer(length, length) * (np.sin(opening) - opening * np.cos(opening))
    return length / np.sqrt(2 * np.pi), outer / (2 * np.pi), s @ s.T * opening / (2 * np.pi)


def _erf(problem: Problem, mean: Array, std: Array) -> Moments:
    """The arcsine kernel."""
    s = problem.features.inputs
    length = np.linalg.norm(s * std, axis=1)
    unit = s * std / np.where(length > 0, length, 1.0)[:, None]
    # (1 + 2|x|²)(1 + 2|y|²) − 4(x·y)², in a form that does not cancel for long, nearly parallel inputs.
    cross = np.outer(length, length) * cdist(unit, unit) * cdist(unit, -unit)
    root = np.sqrt(1 + 2 * np.add.outer(length**2, length**2) + cross**2)
    return np.zeros(len(s)), 2 / np.pi * np.arctan2(2 * (s * std**2) @ s.T, root), 4 / np.pi * (s @ s.T) / root


def _bump(problem: Problem, mean: Array, std: Array) -> Moments:
    """Coordinate by coordinate, σ(s)σ(s′) times the law of w is a Gaussian in w."""
    assert problem.network.width is not None
    width = problem.network.width
    inputs, variances = (problem.features.inputs - mean) / width, (std / width) ** 2
    single = np.prod(np.exp(-0.5 * inputs**2 / (1 + variances)) / np.sqrt(1 + variances), axis=1)
    outer, offsets = np.ones((len(inputs),) * 2), np.zeros((len(inputs),) * 2)
    for s, variance in zip(inputs.T, variances, strict=True):
        middle, half, spread = np.add.outer(s, s) / 2, np.subtract.outer(s, s) / 2, 1 + 2 * variance
        outer *= np.exp(-(half**2) - middle**2 / spread) / np.sqrt(spread)
        offsets += (middle / spread) ** 2 - half**2 + variance / spread
    return single, outer, outer * offsets / width**2
