"""Where passive neurons start, and the density there."""

import numpy as np
from scipy.special import logsumexp, ndtri

from meanfield.arrays import Array
from meanfield.model.initial import InitialLaw

_BITS = 30


def even_draw(law: InitialLaw, count: int, scramble: int = 0) -> Array:
    """Neurons (count, d) from scrambled Sobol points: each follows `law`, and together they cover it evenly."""
    from scipy.stats import qmc

    mixed = len(law.components) > 1
    sequence = qmc.Sobol(law.dimension + mixed, bits=_BITS, seed=scramble)
    cube = sequence.random_base2(max(count - 1, 0).bit_length())[:count] + 0.5 ** (_BITS + 1)
    theta = ndtri(cube[:, mixed:])
    chosen = np.searchsorted(np.cumsum([part.weight for part in law.components])[:-1], cube[:, 0])
    for k, part in enumerate(law.components):
        theta[chosen == k] = part.from_normal(theta[chosen == k])
    return theta


def log_density(law: InitialLaw, theta: Array) -> Array:
    """log ρ₀ (n,) at `theta` (n, d). Summing logarithms keeps it from underflowing in many dimensions."""
    with np.errstate(divide="ignore", over="ignore"):
        parts = [
            np.log(part.weight) + sum(np.log(one.pdf(x)) for one, x in zip(part.marginals, theta.T, strict=True))
            for part in law.components
        ]
        return logsumexp(parts, axis=0)
