"""The mesh's density: non-negative with mass one, recovered from a stored DG solution.

The solution itself rings around filaments. In each cell, the density is the positive part of the polynomial,
scaled to the cell's repaired mass, which the solver stores beside the coefficients.
"""

from functools import cached_property

import numpy as np
from scipy.special import entr

from meanfield.arrays import Array
from meanfield.compute.shards import pieces
from meanfield.errors import InputError
from meanfield.mesh.grid import Grid
from meanfield.results.frames import Frames
from meanfield.results.mesh.polynomials import Polynomials
from meanfield.results.mesh.sampling import points_in_blocks

_NEGLIGIBLE_MASS = 1e-14  # a million such blocks add less than 1e-6 to the entropy


class MeshFrames(Frames):
    @cached_property
    def grid(self) -> Grid:
        return Grid.read(self.checked("mesh.npz"))

    def neurons(self, index: int) -> tuple[Array, Array]:
        raise InputError("The fem method has a density and no neurons. Draw some with result.sample.")

    def masses(self, index: int) -> Array:
        """The non-negative mass of each cell, as (cells, intervals of a)."""
        return self.shards(index).take("mass")

    def density(self, index: int, points: Array) -> Array:
        grid, shards, polynomials = self.grid, self.shards(index), Polynomials(self.grid)
        cell, reference, interval, place = grid.locate(points)
        density, inside = np.zeros(len(points)), np.flatnonzero(cell >= 0)
        inside = inside[np.argsort(cell[inside] * grid.a_cells + interval[inside], kind="stable")]
        for piece in pieces(len(inside), 128):
            at = inside[piece]
            blocks, which = np.unique(cell[at] * grid.a_cells + interval[at], return_inverse=True)
            coefficients, masses = polynomials.read(shards, blocks)
            factor = polynomials.repair_factors(coefficients, blocks, masses)
            values = polynomials.at_own_points(coefficients[which], reference[at, None], place[at, None])[:, 0]
            density[at] = values.clip(0) * factor[which]
        return density

    def sample(self, index: int, n: int, rng: np.random.Generator) -> Array:
        masses, shards = self.masses(index).ravel(), self.shards(index)
        chosen = rng.choice(len(masses), n, p=masses / masses.sum())
        order = np.argsort(chosen, kind="stable")
        theta = np.empty((n, len(self.grid.box)))
        for piece in pieces(n, 64):
            theta[order[piece]] = points_in_blocks(Polynomials(self.grid), shards, chosen[order[piece]], rng)
        return theta

    def entropy(self, index: int) -> float:
        """−∫ ρ log ρ"""
        shards, polynomials, total = self.shards(index), Polynomials(self.grid), 0.0
        held = np.flatnonzero(self.masses(index).ravel() > _NEGLIGIBLE_MASS)
        for piece in pieces(len(held), 8 * self.grid.dofs // (len(self.grid.cells) * self.grid.a_cells)):
            coefficients, masses = polynomials.read(shards, held[piece])
            coefficients *= polynomials.repair_factors(coefficients, held[piece], masses)[:, None, None]
            total += polynomials.positive_integrals(coefficients, held[piece], entr).sum()
        return total
