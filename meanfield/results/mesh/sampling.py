"""Random points from the polynomials of a mesh."""

import numpy as np

from meanfield.arrays import Array
from meanfield.compute.shards import Shards, pieces
from meanfield.mesh.basis import SIMPLICES, lagrange, lagrange_table
from meanfield.mesh.grid import Grid, determinants, measures
from meanfield.results.mesh.polynomials import Polynomials

_MARGIN = 1.2  # a polynomial may be this much higher between the points where it was probed
_TRIES_AT_ONCE = 1 << 13  # enough to spread Python's overhead, and few enough for the cache


def points_in_blocks(polynomials: Polynomials, shards: Shards, chosen: Array, rng: np.random.Generator) -> Array:
    """One point in each of the `chosen` blocks, by rejection."""
    grid = polynomials.grid
    blocks, which = np.unique(chosen, return_inverse=True)
    coefficients, _ = polynomials.read(shards, blocks)
    vertices = grid.nodes[grid.cells[blocks // grid.a_cells]]
    # The largest value on points twice as fine as the polynomial, with a margin, bounds it in practice.
    probes, places = lagrange(grid.cell, 2 * grid.degree).points, np.linspace(0, 1, 2 * grid.a_nodes - 1)
    ceiling = np.empty(len(blocks))
    for piece in pieces(len(blocks), 8 * len(probes) * len(places)):
        ceiling[piece] = _MARGIN * np.abs(polynomials.at_same_points(coefficients[piece], probes, places)).max(
            axis=(1, 2)
        )
    if not grid.is_affine:
        ceiling *= measures(grid.cell, vertices, probes, np.ones(1)).max(axis=1)
    inner, found = np.empty((len(chosen), grid.nodes.shape[1])), np.empty(len(chosen))
    pending, tries = np.arange(len(chosen)), 1
    while len(pending):
        batch, rest = np.split(pending, [max(1, _TRIES_AT_ONCE // tries)])
        block, shape = which[batch], (len(batch), tries)
        reference, place = _uniform(grid, shape, rng), rng.random(shape)
        height = polynomials.at_own_points(coefficients[block], reference, place)
        if not grid.is_affine:
            height *= np.abs(determinants(np.moveaxis(_mapped(grid, vertices[block], reference)[1:], 0, -1)))
        accepted = height > ceiling[block, None] * rng.random(shape)
        done, first = np.flatnonzero(accepted.any(axis=1)), accepted.argmax(axis=1)
        inner[batch[done]], found[batch[done]] = reference[done, first[done]], place[done, first[done]]
        pending = np.concatenate([rest, np.delete(batch, done)])
        tries = int(np.clip(len(batch) * tries / max(len(done), 0.5) / 2, 1, _TRIES_AT_ONCE // 2))
    x = _mapped(grid, vertices[which], inner[:, None])[0, :, 0]
    if grid.a_edges is None:
        return x
    interval = chosen % grid.a_cells
    return np.column_stack([grid.a_edges[interval] + found * np.diff(grid.a_edges)[interval], x])


def _mapped(grid: Grid, vertices: Array, reference: Array) -> Array:
    """x and then its D derivatives (1 + D, n, m, D), for each of n cells at its own m points."""
    table = lagrange_table(grid.cell, 1, reference.reshape(-1, reference.shape[2]))
    return table.reshape(len(table), *reference.shape[:2], -1) @ vertices


def _uniform(grid: Grid, shape: tuple[int, int], rng: np.random.Generator) -> Array:
    size = grid.nodes.shape[1]
    return rng.dirichlet(np.ones(size + 1), shape)[..., 1:] if grid.cell in SIMPLICES else rng.random((*shape, size))
