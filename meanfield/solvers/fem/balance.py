"""Equal work for every rank: how much a cell is expected to cost, and which rank gets it."""

import numpy as np

from meanfield.arrays import Array
from meanfield.compute.shards import pieces
from meanfield.mesh.basis import basis
from meanfield.mesh.grid import Grid, measures
from meanfield.model.initial import InitialLaw

_IDLE_WORK = 1.0  # a frozen cell still takes part in the coupling, at about the cost of one interval of a
_MARGIN = 4  # intervals: the region reaches one beyond the mass at either end, and on to the end of a chunk


def expected_work(grid: Grid, law: InitialLaw, visited: Array | None, frozen_mass: float | None) -> Array:
    """(cells,): about how many intervals of a are updated, where ν_0 has mass and where it is to go."""
    if frozen_mass is None:
        return np.ones(len(grid.cells))
    vertices, space = grid.nodes[grid.cells], basis(grid.cell, 1)
    volumes = measures(grid.cell, vertices, space.points, space.weights).sum(axis=1)
    holds = np.zeros((len(vertices), grid.a_cells), dtype=bool)
    for part in law.components:
        in_w = part.weight * volumes * part.pdf(vertices, first=int(grid.is_product)).max(axis=1)
        in_a = np.ones(1)
        if (edges := grid.a_edges) is not None:
            in_a = np.diff(edges) * part.marginals[0].pdf((edges[1:] + edges[:-1]) / 2)
        for piece in pieces(len(holds), 8 * len(in_a)):
            holds[piece] |= np.outer(in_w[piece], in_a) > frozen_mass
    if visited is not None:
        cell, _, interval, _ = grid.locate(visited.reshape(-1, visited.shape[-1]))
        holds[cell[cell >= 0], interval[cell >= 0]] = True
    span = grid.a_cells - holds.argmax(axis=1) - holds[:, ::-1].argmax(axis=1)
    return _IDLE_WORK + holds.any(axis=1) * np.minimum(span + _MARGIN, grid.a_cells)


def owners(centres: Array, work: Array, ranks: int) -> Array:
    """A rank for each cell, by cutting the work in two again and again, each time across its longest axis.

    Length is counted in cells that have work, since their number in a cut is what the ranks must exchange.
    """
    if ranks == 1 or not len(work):
        return np.zeros(len(work), dtype=np.int32)
    axis = int(np.argmax([_layers(x, work) for x in centres.T]))
    order, lower = np.lexsort(np.roll(centres, -1 - axis, axis=1).T), ranks // 2
    reached = np.cumsum(work[order]) - work[order] / 2
    below, above = np.split(order, [np.searchsorted(reached, work.sum() * lower / ranks)])
    owner = np.empty(len(work), dtype=np.int32)
    owner[below] = owners(centres[below], work[below], lower)
    owner[above] = lower + owners(centres[above], work[above], ranks - lower)
    return owner


def _layers(x: Array, work: Array) -> float:
    """The extent of the work along an axis: in layers of cells on a rectilinear mesh, and else as a length."""
    levels, layer = np.unique(x.round(9), return_inverse=True)
    place = layer if 2 * len(levels) <= len(x) else x
    return float(np.sqrt(np.average((place - np.average(place, weights=work)) ** 2, weights=work)))
