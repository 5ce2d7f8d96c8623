"""Whether learning rests on neurons so rare that a network of ordinary width holds none of them.

Networks that all miss the same neurons agree with each other, so their spread cannot tell.
"""

import numpy as np
from scipy.special import logsumexp

from meanfield.compute.shards import pieces
from meanfield.model.problem import Problem
from meanfield.solvers.deep.draws import even_normals
from meanfield.solvers.deep.layers import Profile

_WIDENINGS = np.array([1.0, 2.0, 4.0, 8.0])  # of the law that is sampled; the last reaches 30 standard deviations
_POINTS = 1024  # for each
_FURTHEST = 37.0  # standard deviations, beyond which a normal tail underflows


def rarest_share(problem: Problem) -> float:
    """The least share of the first layer that carries the response to some input, or that a part of a mixture has.

    The share is (E q)² / E q² for q = σ² + f′². It is near 1 for tanh, and about the share that is alive for ReLU.
    """
    law, inputs, profile = problem.initial, problem.features.inputs, Profile(problem.network)
    normals = even_normals(_POINTS, law.dimension - 1, np.random.default_rng(0))
    z = np.vstack([widening * normals for widening in _WIDENINGS]).clip(-_FURTHEST, _FURTHEST)
    log_densities = -0.5 * np.outer(_WIDENINGS**-2, (z**2).sum(axis=1)) - z.shape[1] * np.log(_WIDENINGS)[:, None]
    ratio = np.exp(log_densities[0] - logsumexp(log_densities, axis=0))
    weights = np.concatenate([part.weight * ratio / ratio.sum() for part in law.components])
    inner = np.vstack([part.from_normal(np.column_stack([np.zeros(len(z)), z]))[:, 1:] for part in law.components])
    shares = [part.weight for part in law.components]
    for piece in pieces(len(inputs), weights.nbytes):
        with np.errstate(all="ignore"):  # an input that no neuron ever responds to gives 0/0
            response = np.square(profile(inputs[piece] @ inner.T)).sum(axis=0)
            mean = response @ weights
            shares.append(np.nan_to_num(mean / (response**2 @ weights) * mean, nan=1.0).min())
    return float(min(shares))
