"""The density that users get: non-negative with mass one, recovered from a stored DG solution.

The solution itself rings around filaments. In each cell, the density is the positive part of the polynomial,
scaled to the cell's repaired mass, which the solver stores beside the coefficients.
"""

from functools import cached_property

import numpy as np

from meanfield.arrays import Array
from meanfield.compute.shards import Shards, pieces
from meanfield.errors import InputError
from meanfield.mesh.basis import SIMPLICES, basis, lagrange, lagrange_table, quadrature
from meanfield.mesh.grid import Grid, determinants, measures
from meanfield.results.frames import Frames


class MeshFrames(Frames):
    @cached_property
    def grid(self) -> Grid:
        return Grid.read(self.folder / "mesh.npz")

    def neurons(self, index: int) -> tuple[Array, Array]:
        raise InputError("The fem method has a density and no neurons. Draw some with result.sample.")

    def masses(self, index: int) -> Array:
        """The non-negative mass of each cell, as (cells, intervals of a)."""
        return self.shards(index).take("mass")

    def density(self, index: int, points: Array) -> Array:
        grid, shards = self.grid, self.shards(index)
        cell, reference, interval, place = grid.locate(points)
        density, inside = np.zeros(len(points)), np.flatnonzero(cell >= 0)
        inside = inside[np.argsort(cell[inside] * grid.a_cells + interval[inside], kind="stable")]
        for piece in pieces(len(inside), 128):
            at = inside[piece]
            blocks, which = np.unique(cell[at] * grid.a_cells + interval[at], return_inverse=True)
            coefficients, mass = self._blocks(shards, blocks)
            positive = self._positive_mass(coefficients, blocks)
            factor = np.divide(mass, positive, out=np.zeros_like(mass), where=positive > 0)
            values = self._evaluate(coefficients[which], reference[at, None], place[at, None])[:, 0]
            density[at] = values.clip(0) * factor[which]
        return density

    def sample(self, index: int, n: int, rng: np.random.Generator) -> Array:
        masses, shards = self.masses(index).ravel(), self.shards(index)
        chosen = rng.choice(len(masses), n, p=masses / masses.sum())
        order = np.argsort(chosen, kind="stable")
        theta = np.empty((n, len(self.grid.box)))
        for piece in pieces(n, 64):
            theta[order[piece]] = self._sample_blocks(shards, chosen[order[piece]], rng)
        return theta

    def _blocks(self, shards: Shards, blocks: Array) -> tuple[Array, Array]:
        """Coefficients (blocks, modes in w, nodes in a) and masses of the blocks cell × a_cells + interval."""
        grid = self.grid
        cell, interval = np.divmod(blocks, grid.a_cells)
        cells, row = np.unique(cell, return_inverse=True)
        size = basis(grid.cell, grid.degree).size
        coefficients = np.empty((len(blocks), size, grid.a_nodes))
        for piece in pieces(len(cells), 8 * size * grid.a_cells * grid.a_nodes):
            stored = shards.take("coefficients", cells[piece]).reshape(piece.stop - piece.start, size, -1, grid.a_nodes)
            here = (piece.start <= row) & (row < piece.stop)
            coefficients[here] = stored[row[here] - piece.start, :, interval[here]]
        return basis(grid.cell, grid.degree).in_modes(coefficients), shards.take("mass", cells)[row, interval]

    def _a_values(self, place: Array) -> Array:
        grid = self.grid
        return basis("interval", grid.degree).values(place[:, None]) if grid.is_product else np.ones((len(place), 1))

    def _evaluate(self, coefficients: Array, reference: Array, place: Array) -> Array:
        """Each of n blocks at its own m points, `reference` (n, m, D) and `place` (n, m)."""
        n, m = place.shape
        in_w = basis(self.grid.cell, self.grid.degree).modes(reference.reshape(n * m, -1)).reshape(n, m, -1)
        return np.vecdot(in_w @ coefficients, self._a_values(place.ravel()).reshape(n, m, -1))

    def _on_lattice(self, coefficients: Array, reference: Array, place: Array) -> Array:
        """Every block at the same product of points, as (blocks, len(reference), len(place))."""
        in_a = coefficients @ self._a_values(place).T
        return basis(self.grid.cell, self.grid.degree).modes(reference) @ in_a

    @cached_property
    def _fine_rule(self) -> tuple[Array, Array, Array, Array]:
        """Far more points than the polynomial needs, because its positive part has a kink."""
        grid = self.grid
        degree = max(2 * grid.degree, {2: 63, 3: 27, 4: 15}[len(grid.box)])
        place, a_weights = quadrature("interval", degree if grid.is_product else 0)
        return *quadrature(grid.cell, degree), place[:, 0], a_weights

    def _positive_mass(self, coefficients: Array, blocks: Array) -> Array:
        grid, (reference, weights, place, a_weights) = self.grid, self._fine_rule
        cell, interval = np.divmod(blocks, grid.a_cells)
        mass = np.empty(len(blocks))
        for piece in pieces(len(blocks), 8 * len(weights) * max(len(place), 9)):
            positive = self._on_lattice(coefficients[piece], reference, place).clip(0) @ a_weights
            cells, row = np.unique(cell[piece], return_inverse=True)
            mass[piece] = np.vecdot(
                positive, measures(grid.cell, grid.nodes[grid.cells[cells]], reference, weights)[row]
            )
        return mass if grid.a_edges is None else mass * np.diff(grid.a_edges)[interval]

    def _sample_blocks(self, shards: Shards, chosen: Array, rng: np.random.Generator) -> Array:
        """One point in each of the `chosen` blocks, by rejection."""
        grid = self.grid
        blocks, which = np.unique(chosen, return_inverse=True)
        coefficients, _ = self._blocks(shards, blocks)
        vertices = grid.nodes[grid.cells[blocks // grid.a_cells]]
        # The largest value on a lattice twice as fine as the polynomial, with a margin, bounds it in practice.
        lattice, places = lagrange(grid.cell, 2 * grid.degree).points, np.linspace(0, 1, 2 * grid.a_nodes - 1)
        ceiling = np.empty(len(blocks))
        for piece in pieces(len(blocks), 8 * len(lattice) * len(places)):
            ceiling[piece] = 1.2 * np.abs(self._on_lattice(coefficients[piece], lattice, places)).max(axis=(1, 2))
        if not grid.is_affine:
            ceiling *= measures(grid.cell, vertices, lattice, np.ones(1)).max(axis=1)
        inner, found = np.empty((len(chosen), grid.nodes.shape[1])), np.empty(len(chosen))
        pending, tries = np.arange(len(chosen)), 1
        while len(pending):
            batch, rest = np.split(pending, [max(1, (1 << 13) // tries)])
            block, shape = which[batch], (len(batch), tries)
            reference, place = self._uniform(shape, rng), rng.random(shape)
            height = self._evaluate(coefficients[block], reference, place)
            if not grid.is_affine:
                height *= np.abs(determinants(np.moveaxis(self._mapped(vertices[block], reference)[1:], 0, -1)))
            accepted = height > ceiling[block, None] * rng.random(shape)
            done, first = np.flatnonzero(accepted.any(axis=1)), accepted.argmax(axis=1)
            inner[batch[done]], found[batch[done]] = reference[done, first[done]], place[done, first[done]]
            pending = np.concatenate([rest, np.delete(batch, done)])
            tries = int(np.clip(len(batch) * tries / max(len(done), 0.5) / 2, 1, 1 << 12))
        x = self._mapped(vertices[which], inner[:, None])[0, :, 0]
        if grid.a_edges is None:
            return x
        interval = chosen % grid.a_cells
        return np.column_stack([grid.a_edges[interval] + found * np.diff(grid.a_edges)[interval], x])

    def _mapped(self, vertices: Array, reference: Array) -> Array:
        """x and then its D derivatives (1 + D, n, m, D), for each of n cells at its own m points."""
        table = lagrange_table(self.grid.cell, 1, reference.reshape(-1, reference.shape[2]))
        return table.reshape(len(table), *reference.shape[:2], -1) @ vertices

    def _uniform(self, shape: tuple[int, int], rng: np.random.Generator) -> Array:
        size = self.grid.nodes.shape[1]
        return (
            rng.dirichlet(np.ones(size + 1), shape)[..., 1:]
            if self.grid.cell in SIMPLICES
            else rng.random((*shape, size))
        )
