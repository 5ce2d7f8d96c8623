"""Randomised quadrature for ν_0: a shifted lattice in few dimensions, and scrambled Sobol points in more."""

from functools import cache

import numpy as np
from scipy.special import ndtri

from meanfield.arrays import Array
from meanfield.compute.ranks import Ranks
from meanfield.model.initial import InitialLaw
from meanfield.solvers.clouds.learner import Cloud

MOST_LATTICE_DIMENSIONS = 7  # beyond, Sobol points do as well
_MOST_GOLDEN_DIMENSIONS = 3  # in four, the golden lattice takes a low frequency for constant, up to 16,384 points
_CANDIDATES, _FEWEST_CANDIDATES, _SEARCHED_POINTS = 256, 32, 1 << 23  # for each stride; the last is for all of them


def golden_strides(dimension: int) -> Array:
    """Kronecker's lattice of the powers of a generalised golden ratio, which suits any number of points."""
    ratio = np.roots([1, *[0] * (dimension - 2), -1, -1]).real.max()
    return ratio ** -np.arange(1.0, dimension)


@cache
def searched_strides(dimension: int, points: int) -> Array:
    """A lattice of `points` points (a power of two), built one stride at a time.

    Each has the least error for an integrand whose power at the frequency h is Π 1/(1 + h_j²).
    """
    index, rng = np.arange(points), np.random.default_rng(0)
    covariance = np.fft.fft(1 / (1 + np.minimum(index, points - index) ** 2.0)).real  # along one axis, by distance
    count, product, strides = np.clip(_SEARCHED_POINTS // points, _FEWEST_CANDIDATES, _CANDIDATES), covariance, []

    def with_stride(stride: int) -> Array:
        return product * covariance[index * stride & points - 1]

    for _ in range(dimension - 1):
        candidates = rng.permutation(np.arange(1, points // 2 + 2, 2))[:count]
        # Single precision, so that round-off does not choose between lattices that are mirror images.
        strides.append(min(candidates, key=lambda stride: np.float32(with_stride(stride).mean() - 1)))
        product = with_stride(strides[-1])
    return np.array(strides) / points


def lattice_points(strides: Array, points: int, scramble: int, share: slice) -> Array:
    """The lattice that steps evenly along the first axis and by `strides` along the others, with a random shift.

    Its error falls as fast as the integrand's spectrum, if that vanishes at the edges of the cube. A random order and
    signs of the strides keep the scrambles from all sharing one lattice that resonates with it.
    """
    rng, index = np.random.default_rng(scramble), np.arange(share.start, share.stop)
    shift = rng.random(1 + len(strides))
    inner = (np.outer(index, rng.choice([-1, 1], len(strides)) * rng.permutation(strides)) + shift[1:]) % 1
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
    if dimension > MOST_LATTICE_DIMENSIONS:
        return ndtri(sobol_points(dimension, points, scramble, share))
    is_golden = dimension <= _MOST_GOLDEN_DIMENSIONS
    strides = golden_strides(dimension) if is_golden else searched_strides(dimension, points)
    return ndtri(lattice_points(strides, points, scramble, share))


def stretch(dimension: int, widening: float) -> float:
    """How many times too wide points are drawn. In many dimensions the weights would grow too uneven for much."""
    return 1 + widening * min(1.0, 3 / dimension)


def quadrature_cloud(
    law: InitialLaw, points: int, scramble: int, ranks: Ranks | None = None, widening: float = 0.4
) -> Cloud:
    """This rank's share of `points` points, each giving two neurons to each component."""
    ranks = ranks or Ranks()
    share = ranks.share(points)
    return widened_cloud(law, normal_points(law.dimension, points, scramble, share), share.start, ranks, widening)


def widened_cloud(law: InitialLaw, z: Array, first: int, ranks: Ranks, widening: float) -> Cloud:
    """`mirrored_cloud`, with the points drawn too wide by up to the fraction `widening`, and weighted back.

    That covers the tails, and makes a smooth integrand vanish at the edges of the unit cube.
    """
    factor = stretch(law.dimension, widening)
    return mirrored_cloud(law, factor * z, np.exp(-0.5 * (factor**2 - 1) * (z * z).sum(axis=1)), first, ranks)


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
