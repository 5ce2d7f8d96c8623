"""Read and check a user's gmsh file."""

import contextlib
import io
from pathlib import Path

import numpy as np

from meanfield.arrays import Array
from meanfield.errors import InputError
from meanfield.mesh.basis import lagrange
from meanfield.mesh.grid import Grid, determinants, jacobians

MAX_FILE_BYTES = 2e9
# meshio's name → Basix's, and the order of gmsh's corners in Basix.
_CELLS = {
    "line": ("interval", [0, 1]),
    "triangle": ("triangle", [0, 1, 2]),
    "quad": ("quadrilateral", [0, 1, 3, 2]),
    "tetra": ("tetrahedron", [0, 1, 2, 3]),
    "hexahedron": ("hexahedron", [0, 1, 3, 2, 4, 5, 7, 6]),
}


def read_mesh(path: Path, parameters: tuple[str, ...], degree: int) -> Grid:
    """The file's cells of the highest dimension, which must be that of w or of Θ. The range of a is left open."""
    import meshio

    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError(f"{path} is larger than {MAX_FILE_BYTES / 1e9:g} GB. Mesh only w, or use mesh.cells.")
        with contextlib.redirect_stdout(io.StringIO()):
            mesh = meshio.gmsh.read(path)
    except InputError:
        raise
    except Exception as error:  # meshio fails in many ways on a damaged file
        cause = error.strerror if isinstance(error, OSError) else str(error) or "it is not in gmsh's format"
        raise InputError(f"{path} cannot be read as a mesh: {cause}. Give a .msh file of version 2.2 or 4.1.") from None
    size = max((block.dim for block in mesh.cells), default=0)
    if size not in (len(parameters) - 1, len(parameters)) or size == 0:
        raise InputError(
            f"{path} has cells of dimension {size}, but w = ({', '.join(parameters[1:])}) has {len(parameters) - 1} "
            f"and Θ has {len(parameters)}. Mesh one of the two; with physical groups, put the whole region in one."
        )
    top = [k for k, block in enumerate(mesh.cells) if block.dim == size]
    kinds = sorted({mesh.cells[k].type for k in top})
    if len(kinds) > 1:
        raise InputError(f"{path} has mixed cells: {' and '.join(kinds)}. Mesh it with one type of cell.")
    if kinds[0] not in _CELLS:
        raise InputError(f"{path} has cells of type {kinds[0]}. Use first-order cells: {', '.join(_CELLS)}.")
    cell, order = _CELLS[kinds[0]]
    cells = np.concatenate([mesh.cells[k].data for k in top])[:, order]
    entities = mesh.cell_data.get("gmsh:geometrical")
    entity = np.concatenate([entities[k] for k in top]) if entities else np.zeros(len(cells))
    # Version 2.2 repeats a cell for each physical group that holds it.
    once = np.sort(np.unique(np.sort(cells, axis=1), axis=0, return_index=True)[1])
    used, cells = np.unique(cells[once], return_inverse=True)
    nodes = mesh.points[used]
    if cells.min() < 0 or used[0] < 0 or not np.isfinite(nodes).all():
        raise InputError(f"{path} has cells with missing or non-finite nodes. Export it again.")
    if np.ptp(nodes[:, size:], axis=0).max(initial=0) > 1e-9 * np.ptp(nodes):
        raise InputError(f"{path} has {size}-dimensional cells that use more than {size} coordinates. Draw it flat.")
    grid = Grid(cell, np.ascontiguousarray(nodes[:, :size], dtype=np.float64), cells, None, degree)
    _check_orientation(path, grid, entity[once])
    _check_joined(path, grid)
    return grid


def _check_orientation(path: Path, grid: Grid, entity: Array) -> None:
    """A surface may be drawn in either sense, but all cells of one surface turn the same way."""
    volumes = determinants(jacobians(grid.cell, grid.nodes[grid.cells], lagrange(grid.cell, 1).points))
    group = np.unique(entity, return_inverse=True)[1]
    sense = np.where(np.bincount(group, np.sign(volumes).sum(axis=1)) < 0, -1, 1)[group]
    extent = np.ptp(grid.nodes[grid.cells], axis=1).prod(axis=1)
    inverted = np.flatnonzero((volumes * sense[:, None]).min(axis=1) <= 1e-12 * extent)
    if len(inverted):
        centre = np.round(grid.nodes[grid.cells[inverted[0]]].mean(axis=0), 6).tolist()
        raise InputError(
            f"{path} has {len(inverted)} inverted or flat cells; the first is centred at {centre}. "
            "Mesh the region again, or optimise the mesh in gmsh."
        )


def _check_joined(path: Path, grid: Grid) -> None:
    """Parts that touch without sharing nodes would have a wall between them."""
    if twins := len(grid.nodes) - len(np.unique(np.round(grid.nodes / np.ptp(grid.nodes), 11), axis=0)):
        raise InputError(f"{path} has {twins} duplicate nodes, so its parts are not joined. Use `Coherence;` in gmsh.")
