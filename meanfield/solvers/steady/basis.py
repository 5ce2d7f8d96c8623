"""Functions of w in which to expand a perturbation of the Gibbs law."""

import math

import numpy as np
from scipy.spatial.distance import cdist

from meanfield.arrays import Array

_PREFERENCE = 0.15  # the squared spacing of bumps goes as the density to minus this power
_OVERLAP = 1.3  # a bump's width over the distance to its nearest neighbours
_POINTS_PER_BUMP = 8  # with fewer, a combination could hide its slope between the points
_VANISHED = 100.0  # powers of e; smaller numbers would turn subnormal in products, and slow
_INDEPENDENT = 1e-7  # a function that the others span more closely than this adds only round-off


def polynomials(points: Array, weights: Array, most: int) -> Array:
    """At most `most` polynomials, orthonormal under the `weights`, of as high a total degree as that allows.

    Functions are tables (1 + D, n, count): the values and then the derivatives at the `points` (D, n), each times
    the root of its point's weight. Each degree is built from the one before, since monomials would lose every digit.
    """
    size, root = len(points), np.sqrt(weights)
    centred = points - (points @ weights)[:, None]
    basis = last = np.concatenate([root[None], np.zeros_like(points)])[..., None]
    degree = 1
    while (count := math.comb(degree + size, size)) <= most:
        products = [x[:, None] * last for x in centred]
        for j, product in enumerate(products):
            product[1 + j] += last[0]
        last = new_directions(basis, np.concatenate(products, axis=2), count - basis.shape[2])
        if not last.shape[2]:
            break
        basis, degree = np.concatenate([basis, last], axis=2), degree + 1
    return basis


def bumps(surface: Array, weights: Array, count: int) -> Array:
    """`count` Gaussian bumps spread over the `surface` on which the law lies, and more densely where it is heavy.

    The `surface` is (1 + D, n, d): the points (E[a | w], w), and then their derivatives by w. Distances are measured on
    it, so the bumps are narrow in w where g is steep. The passes between the law's peaks lie there.
    """
    places, preference = surface[0], weights**_PREFERENCE
    chosen, squares = [], np.full(len(places), np.inf)
    for _ in range(min(count, len(places) // _POINTS_PER_BUMP)):
        chosen.append(int(np.argmax(squares * preference)))
        squares = np.minimum(squares, cdist(places[chosen[-1:]], places, "sqeuclidean")[0])
    centres = places[chosen]
    variances = _OVERLAP**2 * np.sort(cdist(centres, centres, "sqeuclidean"), axis=1)[:, 1:3].mean(axis=1)
    values = np.exp(-(cdist(places, centres, "sqeuclidean") / (2 * variances)).clip(max=_VANISHED))
    values *= np.sqrt(weights)[:, None]
    slopes = (surface[1:] @ centres.T - np.vecdot(surface[1:], places)[..., None]) * (values / variances)
    return np.concatenate([values[None], slopes])


def new_directions(basis: Array, candidates: Array, most: int | None) -> Array:
    """Up to `most` orthonormal functions that span what the `candidates` add to the orthonormal `basis`."""
    candidates = candidates / np.linalg.norm(candidates[0], axis=0).clip(1e-300)
    for _ in range(2):  # the second pass removes the round-off of the first
        candidates = candidates - basis @ (basis[0].T @ candidates[0])
        squares, directions = np.linalg.eigh(candidates[0].T @ candidates[0])
        kept = np.flatnonzero(squares > _INDEPENDENT**2)[::-1][:most]
        candidates = candidates @ (directions[:, kept] / np.sqrt(squares[kept]))
    return candidates
