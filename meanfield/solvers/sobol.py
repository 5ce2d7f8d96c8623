"""Quadrature for ν_0 from scrambled Sobol points."""

import numpy as np
from scipy.special import ndtri

from meanfield.arrays import Array
from meanfield.model.initial import InitialLaw
from meanfield.solvers.cloud import Cloud
from meanfield.solvers.team import Team


def sobol_cloud(law: InitialLaw, points: int, scramble: int, team: Team | None = None, spread: float = 0.4) -> Cloud:
    """This rank's share of `points` Sobol points (a power of two), each giving two neurons to each component.

    The two take opposite quantiles of a, which is the doubling trick where the law of a is symmetric and still
    exact where it is not. The points are drawn too wide, by up to the fraction `spread`, and weighted back. That
    covers the tails, and makes a smooth integrand vanish at the edges of the unit cube.
    """
    team = team or Team()
    widen = 1 + spread * min(1.0, 3 / law.dimension)
    share = team.share(points)
    z = ndtri(unit_points(law.dimension, scramble, share))
    density_ratio = np.exp(-0.5 * (widen**2 - 1) * (z * z).sum(axis=1))
    density_ratio /= 2 * team.sum(density_ratio.sum())
    mirror = np.array([-1.0, *np.ones(law.dimension - 1)])
    twins = [(part, widen * z * side) for part in law.components for side in (1.0, mirror)]
    theta = np.stack([part.from_normal(normal) for part, normal in twins], axis=1)
    weights = np.outer(density_ratio, [part.weight for part, _ in twins])
    keys = np.arange(share.start * len(twins), share.stop * len(twins))
    return Cloud(theta.reshape(-1, law.dimension), weights.ravel(), keys)


def unit_points(dimension: int, scramble: int, share: slice) -> Array:
    import warnings

    from scipy.stats import qmc

    sequence = qmc.Sobol(dimension, seed=scramble)
    if share.start:
        sequence.fast_forward(share.start)
    with warnings.catch_warnings(action="ignore"):  # a share need not be a power of two, only the whole
        return sequence.random(share.stop - share.start) + 2.0**-31
