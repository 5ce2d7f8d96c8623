"""The tangent kernel of an infinitely wide deep network in the "mup" scaling, which α → ∞ freezes.

Σ¹ = E_w[σσ],    Σˡ = E[f(h) f(h)] and Σ̇ˡ = E[f′(h) f′(h)] for h ~ N(0, Σˡ⁻¹)
Θ¹ = Σ̇¹ ⊙ s·s,    Θˡ = Σ̇ˡ ⊙ (Σˡ⁻¹ + Θˡ⁻¹),    K_0 = k_a Σᴸ + k_w E[a²] Θᴸ
"""

import numpy as np

from meanfield.arrays import Array
from meanfield.compute.shards import pieces
from meanfield.errors import InputError
from meanfield.model.problem import Problem
from meanfield.solvers.deep.draws import even_neurons, even_normals
from meanfield.solvers.deep.layers import Profile

_ROUND_OFF = 1e-14  # of the largest eigenvalue of Σ
_CENTRED = 1e-12  # of the spread of a


def check_lazy(problem: Problem) -> None:
    if problem.network.layers == 1:
        return
    if problem.network.parametrisation != "mup":
        raise InputError(
            'The kernel method gives the lazy limit of "mup", and network.parametrisation is "mean-field", whose '
            "later layers start with no features. Set it to mup, or use --method ensemble."
        )
    if not is_centred(problem):
        raise InputError(
            "The lazy limit of a deep network needs output weights of mean 0. Set the first entry of initial.mean "
            "to 0, or use --method ensemble with a large network.alpha."
        )


def is_centred(problem: Problem) -> bool:
    """Whether E[a] = 0, so that the neurons' output starts at 0 in the limit."""
    return bool(abs(problem.initial.mean[0]) <= _CENTRED * problem.initial.std[0])


def deep_kernel(problem: Problem, points: int, scramble: int) -> Array:
    """K_0 (K, K) without the output bias, from one scramble of `points` neurons in each layer."""
    rng, profile, inputs = np.random.default_rng(scramble), Profile(problem.network), problem.features.inputs
    inner, _ = even_neurons(problem.initial, slice(1, None), points, 0, rng)
    features, slopes = _second_moments(profile, inputs, inner)
    tangent = slopes * (inputs @ inputs.T)
    for _ in range(problem.network.layers - 1):
        variances, shapes = (part[..., ::-1] for part in np.linalg.eigh(features))  # Sobol's first axes are its best
        rank = max(1, int(np.count_nonzero(variances > _ROUND_OFF * variances[0])))
        root, below = shapes[:, :rank] * np.sqrt(variances[:rank].clip(0)), features
        features, slopes = _second_moments(profile, root, even_normals(points, rank, rng))
        tangent = slopes * (below + tangent)
    of_a, of_w = problem.equation.motion.gain[:2]
    return of_a * features + of_w * problem.initial.std[0] ** 2 * tangent


def _second_moments(profile: Profile, inputs: Array, neurons: Array) -> Array:
    """The means of f(h) f(h) and of f′(h) f′(h), as (2, K, K), for h = `inputs` (K, r) times `neurons` (n, r)."""
    total = np.zeros((2, len(inputs), len(inputs)))
    for piece in pieces(len(neurons), 8 * len(inputs)):
        both = profile(inputs @ neurons[piece].T)
        total += both @ both.transpose(0, 2, 1)
    return total / len(neurons)
