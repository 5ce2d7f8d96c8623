"""Quadrature over the inner weights: a grid in few dimensions, and Sobol points in more."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from meanfield.arrays import Array

MOST_GRID_DIMENSIONS = 3
_STDS_IN_HALF_BOX = 5.0  # Sobol points are normal, and this makes them somewhat wider than the law that the box holds
_SURVEY_POINTS = 1 << 13
_SURVEY_REACH = 30.0  # in half-widths of the box


@dataclass(frozen=True, eq=False)
class Nodes:
    points: Array  # (D, n)
    log_volume: Array  # (n,): the logarithm of each point's weight in ∫ dw


def nodes_in(box: Array, count: int) -> Nodes:
    """About `count` nodes for a law that is negligible outside the `box` (D, 2).

    The midpoint rule converges exponentially on such a law, if it is smooth.
    """
    size, centre, width = len(box), box.mean(axis=1, keepdims=True), np.ptp(box, axis=1, keepdims=True)
    if size <= MOST_GRID_DIMENSIONS:
        side = round(count ** (1 / size))
        unit = (np.indices([side] * size).reshape(size, -1) + 0.5) / side - 0.5
        return Nodes(centre + width * unit, np.full(side**size, np.log(width / side).sum()))
    z, std = _normal_points(size, count), width / 2 / _STDS_IN_HALF_BOX
    log_density = -(z**2).sum(axis=0) / 2 - np.log(np.sqrt(2 * np.pi) * std).sum()
    return Nodes(centre + std * z, -log_density - np.log(z.shape[1]))


def survey_points(box: Array) -> Array:
    """(D, n): points in all directions and at all distances, which look for mass that the box leaves out."""
    z = _normal_points(len(box), _SURVEY_POINTS)
    radius = np.geomspace(0.3, _SURVEY_REACH, z.shape[1])
    return box.mean(axis=1, keepdims=True) + np.ptp(box, axis=1, keepdims=True) / 2 * radius * z / np.hypot.reduce(
        abs(z)
    )


def _normal_points(size: int, count: int) -> Array:
    """Each count has its own scramble, so that the errors of two counts are independent."""
    from scipy.stats import qmc

    exponent = round(np.log2(count))
    return ndtri(qmc.Sobol(size, seed=exponent).random_base2(exponent).T + 2.0**-31)
