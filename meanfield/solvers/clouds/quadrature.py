"""Randomised quadrature for ν_0: a shifted lattice in few dimensions, and scrambled Sobol points in more."""

from collections.abc import Callable

import numpy as np
from scipy.special import ndtri

from meanfield.arrays import Array
from meanfield.compute.ranks import Ranks
from meanfield.model.initial import InitialLaw
from meanfield.solvers.clouds.steppers import Cloud

MOST_LATTICE_DIMENSIONS = 4

type Rule = Callable[[int, int, int, slice], Array]
"""From a dimension, a number of points (a power of two) and a seed, to a share of those points in the unit cube."""


def lattice_points(dimension: int, points: int, scramble: int, share: slice) -> Array:
    """Kronecker's lattice of the powers of a generalised golden ratio, with a random shift, order and signs.

    Its error falls as fast as the integrand's spectrum, if that vanishes at the edges of the cube. The order and signs
    keep the scrambles from all sharing one lattice that resonates with it.
    """
    ratio, rng = np.roots([1, *[0] * (dimension - 2), -1, -1]).real.max(), np.random.default_rng(scramble)
    shift, index = rng.random(dimension), np.arange(share.start, share.stop)
    strides = rng.choice([-1, 1], dimension - 1) * ratio ** -(1.0 + rng.permutation(dimension - 1))
    inner = (np.outer(index, strides) + shift[1:]) % 1
    return np.column_stack([(index + shift[0]) / points, inner]).clip(2.0**-50, 1 - 2.0**-50)


def sobol_points(dimension: int, points: int, scramble: int, share: slice) -> Array:
    import warnings

    from scipy.stats import qmc

    sequence = qmc.Sobol(dimension, seed=scramble)
    if share.start:
        sequence.fast_forward(share.start)
    with warnings.catch_warnings(action="ignore"):  # a share need not be a power of two, only the whole
        return sequence.random(share.stop - share.start) + 2.0**-31


def best_rule(dimension: int) -> Rule:
    return lattice_points if dimension <= MOST_LATTICE_DIMENSIONS else sobol_points


def quadrature_cloud(
    law: InitialLaw,
    points: int,
    scramble: int,
    ranks: Ranks | None = None,
    spread: float = 0.4,
    rule: Rule | None = None,
) -> Cloud:
    """This rank's share of `points` points, each giving two neurons to each component.

    The two take opposite quantiles of a, which is the doubling trick where the law of a is symmetric and still
    exact where it is not. The points are drawn too wide, by up to the fraction `spread`, and weighted back. That
    covers the tails, and makes a smooth integrand vanish at the edges of the unit cube.
    """
    ranks = ranks or Ranks()
    widen = 1 + spread * min(1.0, 3 / law.dimension)
    share = ranks.share(points)
    z = ndtri((rule or best_rule(law.dimension))(law.dimension, points, scramble, share))
    density_ratio = np.exp(-0.5 * (widen**2 - 1) * (z * z).sum(axis=1))
    density_ratio /= 2 * ranks.sum(density_ratio.sum())
    mirror = np.array([-1.0, *np.ones(law.dimension - 1)])
    twins = [(part, widen * z * side) for part in law.components for side in (1.0, mirror)]
    theta = np.stack([part.from_normal(normal) for part, normal in twins], axis=1)
    weights = np.outer(density_ratio, [part.weight for part, _ in twins])
    keys = np.arange(share.start * len(twins), share.stop * len(twins))
    return Cloud(theta.reshape(-1, law.dimension), weights.ravel(), keys)
