"""The weak form that every drive-free term has, and the geometry on which it is stated.

    ∫_K (b ρ − M ∇ρ)·∇φ − ∫_∂K (own ρ + other ρ⁺ − {M ∇ρ}·n) φ + ½ ∫_∂K (ρ − ρ⁺) M ∇φ·n

ρ⁺ is the value across the facet, and {·} the mean of both sides. A wall has only the part `own ρ`.
"""

from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np

from meanfield.arrays import Array
from meanfield.mesh.basis import basis
from meanfield.mesh.grid import determinants, jacobians, positions
from meanfield.solvers.fem.operator.tables import facets


@dataclass(frozen=True, eq=False)
class Coefficients:
    """In reference coordinates and times the points' weights. `slope` is for all cells, the rest for the owned."""

    drift: Array | float = 0.0  # (cells, Q, D): b
    conduction: Array | float = 0.0  # (cells, Q, D, D): M
    slope: Array | float = 0.0  # (cells, F, D): M n
    own: Array | float = 0.0  # (cells, F)
    other: Array | float = 0.0  # (cells, F)

    def __add__(self, more: "Coefficients") -> "Coefficients":
        return Coefficients(*(getattr(self, part.name) + getattr(more, part.name) for part in fields(self)))


class Geometry:
    """Cells with their neighbours, as a `Partition` has them. The intervals of a are such cells too."""

    def __init__(self, cell: str, degree: int, vertices: Array, neighbour: Array, match: Array) -> None:
        self.cell, self.degree, self.vertices, self.owned = cell, degree, vertices, len(neighbour)
        self.basis, self.facets = basis(cell, degree), facets(cell, degree)
        neighbour = np.repeat(neighbour, match.shape[1] // self.facets.sides, axis=1)
        self.is_wall = neighbour < 0  # (owned, F)
        self._neighbour = np.where(self.is_wall, np.arange(self.owned)[:, None], neighbour)
        self.match = np.where(self.is_wall, np.arange(match.shape[1]), match)
        self.points = positions(cell, vertices[: self.owned], self.basis.points)
        self.facet_points = positions(cell, vertices[: self.owned], self.facets.points)
        jacobian = jacobians(cell, vertices[: self.owned], self.basis.points)
        self.inverse = np.linalg.inv(jacobian)  # (owned, Q, D, D): ∂X/∂x
        self.measure = np.abs(determinants(jacobian)) * self.basis.weights
        jacobian = jacobians(cell, vertices, self.facets.points)
        self.facet_inverse, self.facet_volume = np.linalg.inv(jacobian), np.abs(determinants(jacobian))

    @classmethod
    def line(cls, edges: Array, degree: int) -> "Geometry":
        count = len(edges) - 1
        neighbour = np.arange(count)[:, None] + [-1, 1]
        neighbour[-1, 1] = -1
        vertices = np.column_stack([edges[:-1], edges[1:]])[..., None]
        return cls("interval", degree, vertices, neighbour, np.tile([1, 0], (count, 1)))

    @cached_property
    def normals(self) -> Array:
        """(cells, F, D): outward, and as long as the point's share of the facet's area."""
        return np.einsum("cf,fd,cfdx->cfx", self.facet_volume, self.facets.normals, self.facet_inverse)

    def across(self, values: Array) -> Array:
        """Values (cells, F, ...) at the same points in the owned cells' neighbours. A wall keeps its own."""
        return values[self._neighbour, self.match]
