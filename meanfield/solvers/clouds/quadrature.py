"""Randomised quadrature for ν_0: a shifted lattice in few dimensions, and scrambled Sobol points in more."""

import numpy as np
from scipy.special import ndtri

from meanfield.arrays import Array
from meanfield.compute.ranks import Ranks
from meanfield.model.initial import InitialLaw
from meanfield.solvers.clouds.learner import Cloud

MOST_LATTICE_DIMENSIONS = 4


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


def normal_points(dimension: int, points: int, scramble: int, share: slice) -> Array:
    """A share of `points` (a power of two) evenly spread standard normals, as (n, dimension)."""
    even_points = lattice_points if dimension <= MOST_LATTICE_DIMENSIONS else sobol_points
    return ndtri(even_points(dimension, points, scramble, share))


def stretch(dimension: int, widening: float) -> float:
    """How many times too wide points are drawn. In many dimensions the weights would grow too uneven for much."""
    return 1 + widening * min(1.0, 3 / dimension)


def quadrature_cloud(
    law: InitialLaw, points: int, scramble: int, ranks: Ranks | None = None, widening: float = 0.4
) -> Cloud:
    """This rank's share of `points` points, each giving two neurons to each component.

    The points are drawn too wide, by up to the fraction `widening`, and weighted back. That covers the tails, and
    makes a smooth integrand vanish at the edges of the unit cube.
    """
    ranks = ranks or Ranks()
    factor, share = stretch(law.dimension, widening), ranks.share(points)
    z = normal_points(law.dimension, points, scramble, share)
    return mirrored_cloud(law, factor * z, np.exp(-0.5 * (factor**2 - 1) * (z * z).sum(axis=1)), share.start, ranks)


def mirrored_cloud(law: InitialLaw, z: Array, ratios: Array, first: int, ranks: Ranks) -> Cloud:
    """The neurons at the normal scores `z` (n, d), which are the points from `first` on, weighted as `ratios`.

    A point's two neurons take opposite quantiles of a, which is the doubling trick where the law of a is symmetric
    and still exact where it is not.
    """
    mirror = np.array([-1.0, *np.ones(law.dimension - 1)])
    twins = [(part, z * side) for part in law.components for side in (1.0, mirror)]
    theta = np.stack([part.from_normal(normal) for part, normal in twins], axis=1)
    weights = np.outer(ratios / (2 * ranks.sum(ratios.sum())), [part.weight for part, _ in twins])
    keys = first * len(twins) + np.arange(weights.size)
    return Cloud(theta.reshape(-1, law.dimension), weights.ravel(), keys, mirrored=True)
