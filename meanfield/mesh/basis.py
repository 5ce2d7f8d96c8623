"""Polynomials on a reference cell, and the quadrature in which their mass matrix is diagonal.

Basix is imported on use, since PyPI does not have it and every method but the mesh must work without.
"""

from functools import cache
from typing import Any

import numpy as np

from meanfield.arrays import Array

SIMPLICES = ("triangle", "tetrahedron")
BOXES = ("interval", "quadrilateral", "hexahedron")  # by dimension


def quadrature(cell: str, degree: int) -> tuple[Array, Array]:
    """Points (Q, D) and positive weights (Q,) that integrate polynomials of `degree` exactly."""
    import basix

    points, weights = basix.make_quadrature(basix.CellType[cell], degree)
    return (points, weights) if weights.min() > 0 else quadrature(cell, degree + 1)


class Basis:
    """The polynomials of `degree` on `cell`: nodal at the Gauss points of a box, orthonormal on a simplex."""

    def __init__(self, cell: str, degree: int) -> None:
        self.cell, self.degree = cell, degree
        self.points, self.weights = quadrature(cell, max(2 * degree, degree + 2))
        orthonormal = self._orthonormal(self.points, 0)[0]
        self.size = orthonormal.shape[1]
        self._combination = np.eye(self.size) if cell in SIMPLICES else np.linalg.inv(orthonormal)
        self.at_points = np.eye(self.size) if cell in BOXES else orthonormal

    def values(self, points: Array) -> Array:
        """(points, size)"""
        return self.modes(points) @ self._combination

    def modes(self, points: Array) -> Array:
        """The orthonormal polynomials (points, size), which are quicker to evaluate."""
        return self._orthonormal(points, 0)[0]

    def in_modes(self, coefficients: Array) -> Array:
        """The same polynomials (..., size, k), as coefficients of the `modes`."""
        return self._combination @ coefficients

    def gradients(self, points: Array) -> Array:
        """(D, points, size)"""
        return self._orthonormal(points, 1)[1:] @ self._combination

    def _orthonormal(self, points: Array, derivatives: int) -> Array:
        import basix

        table = basix.polynomials.tabulate_polynomial_set(
            basix.CellType[self.cell],
            basix.PolysetType.standard,
            self.degree,
            derivatives,
            np.ascontiguousarray(points),
        )
        return table.transpose(0, 2, 1)


@cache
def basis(cell: str, degree: int) -> Basis:
    return Basis(cell, degree)


@cache
def lagrange(cell: str, degree: int) -> Any:
    import basix

    return basix.create_element(basix.ElementFamily.P, basix.CellType[cell], degree, basix.LagrangeVariant.gll_warped)


def lagrange_table(cell: str, degree: int, points: Array) -> Array:
    """Values and then the D derivatives of the continuous Lagrange element, as (1 + D, points, nodes)."""
    return lagrange(cell, degree).tabulate(1, np.ascontiguousarray(points))[..., 0]
