"""Where a mesh is too coarse: how much lies in the highest Legendre mode along each axis, layer by layer of cells."""

from dataclasses import dataclass, field

import numpy as np

from meanfield.arrays import Array
from meanfield.mesh.basis import basis
from meanfield.mesh.grid import Grid
from meanfield.solvers.fem.stepper import DensityStepper

_PROBED_INPUTS = 32
_NEXT_MODE = 0.1  # symmetry may empty the highest mode, so this share of the one below it counts too


@dataclass(eq=False)
class Detail:
    """For each axis, with a first. A file's mesh of w has no axes."""

    layers: list[Array] = field(default_factory=list)  # the mass in that mode in each layer of cells, at its largest
    walls: Array = field(default_factory=lambda: np.zeros((0, 2)))  # the mass next to each wall, at its largest

    @property
    def total(self) -> float:
        return float(sum(layer.sum() for layer in self.layers))

    def include(self, other: "Detail", share: float = 1.0) -> None:
        if not self.layers:
            self.layers, self.walls = [np.zeros_like(layer) for layer in other.layers], other.walls
        self.layers = [np.maximum(own, share * new) for own, new in zip(self.layers, other.layers, strict=True)]
        self.walls = np.maximum(self.walls, other.walls)


def edges_of(grid: Grid, rectilinear: bool) -> list[Array]:
    """Along each axis that the solver may divide."""
    inner = [np.unique(x) for x in grid.nodes.T] if rectilinear else []
    return [] if grid.a_edges is None else [grid.a_edges, *inner]


class DetailMeter:
    """σ must be resolved too wherever there is mass, so its highest mode counts as the density's does."""

    def __init__(self, stepper: DensityStepper, rectilinear: bool) -> None:
        self.stepper, self.space = stepper, stepper.space
        space, grid = self.space, self.space.grid
        self.edges = edges_of(grid, rectilinear)
        line = basis("interval", grid.degree)
        self._modes = line.modes(line.points)[:, -2:].T * [[_NEXT_MODE], [1.0]]  # (2, nodes), for masses at the nodes
        centres = space.points.mean(axis=1)
        self._layer = [np.searchsorted(edges, x) - 1 for edges, x in zip(self.edges[1:], centres.T, strict=False)]
        self._in_sigma = self._sigma_detail(line.weights) if rectilinear else []

    def __call__(self) -> Detail:
        """Collective."""
        space, grid = self.space, self.space.grid
        layers, walls = [np.zeros(len(edges) - 1) for edges in self.edges], np.zeros((len(self.edges), 2))
        for piece in space.pieces() if self.edges else ():
            masses = space.point_masses(self.stepper.u, piece).transpose(0, 2, 3, 1, 4)
            masses = masses.reshape(*masses.shape[:3], -1)[..., : grid.a_cells]  # (cell, point, node, interval)
            layers[0] += np.abs(self._modes @ masses).sum(axis=(0, 1, 2))
            walls[0] += np.abs(masses[:, :, [0, -1], [0, -1]]).sum(axis=(0, 1))
            for axis, layer in enumerate(self._layer):
                along = self._along(masses, axis)
                at_points = np.abs(along).sum(axis=2)
                detail = np.abs(self._modes @ along).sum(axis=(1, 2)) + self._in_sigma[axis][piece] * at_points.sum(1)
                layers[axis + 1] += np.bincount(layer[piece], detail, len(layers[axis + 1]))
                outermost = layer[piece, None] == [0, len(layers[axis + 1]) - 1]
                walls[axis + 1] += (outermost * at_points[:, [0, -1]]).sum(axis=0)
        return Detail([space.ranks.sum(layer) for layer in layers], space.ranks.sum(walls))

    def _along(self, values: Array, axis: int) -> Array:
        """Values (cells, points of a box, ...) as (cells, nodes along `axis`, the rest)."""
        order = np.argsort(self.space.basis.points[:, axis], kind="stable")
        nodes = self.space.grid.degree + 1
        return values[:, order].reshape(len(values), nodes, values[:1].size // nodes if len(values) else 0)

    def _sigma_detail(self, weights: Array) -> list[Array]:
        """For each axis of w, σ's highest mode on each owned cell, over σ's size where the mass is."""
        space, equation = self.space, self.stepper.equation
        features = equation.features.on(np.arange(0, equation.size, -(-equation.size // _PROBED_INPUTS)))
        details, squares = np.zeros((len(self._layer), space.owned)), np.zeros(space.owned)
        for piece in space.pieces():
            points = space.points[piece]
            sigma = features.evaluate(points.reshape(-1, points.shape[2]).T)[0].T.reshape(*points.shape[:2], -1)
            squares[piece] = np.square(sigma).mean(axis=(1, 2))
            for axis in range(len(details)):
                modes = (self._modes * weights) @ self._along(sigma, axis)
                details[axis, piece] = np.sqrt(np.square(modes).sum(axis=1).mean(axis=1))
        size = np.sqrt(space.ranks.sum(squares @ np.abs(space.cell_masses(self.stepper.u)).sum(axis=1)))
        return list(details / np.maximum(np.maximum(size, np.sqrt(squares)), 1e-300))
