"""Read and check a user's gmsh file."""

import contextlib
import io
import re
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from meanfield.errors import InputError
from meanfield.mesh.grid import Grid
from meanfield.model.initial import LARGEST_WEIGHT
from meanfield.model.messages import located
from meanfield.readers.files import mesh_bytes
from meanfield.readers.gmsh_cells import check_cells

# meshio fails on the groups and partitions of many sound files, and nothing but these is needed.
_SECTIONS = (b"MeshFormat", b"Nodes", b"Elements")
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
    mesh = _parsed(path)
    size = max((block.dim for block in mesh.cells), default=0)
    if size not in (len(parameters) - 1, len(parameters)) or size == 0:
        raise InputError(
            f"{path} has cells of dimension {size}, but w = ({', '.join(parameters[1:])}) has {len(parameters) - 1} "
            f"and Θ has {len(parameters)}. Mesh one of the two; with physical groups, put the whole region in one."
        )
    top = [k for k, block in enumerate(mesh.cells) if block.dim == size]
    kinds = sorted({mesh.cells[k].type for k in top})
    if len(kinds) > 1:
        raise InputError(
            f"{path} has mixed cells: {' and '.join(kinds)}. Mesh it with one type of cell: in gmsh, set "
            "Mesh.RecombineAll = 0 and remove Recombine, or set Mesh.SubdivisionAlgorithm = 1 (2 in three dimensions)."
        )
    if kinds[0] not in _CELLS:
        raise InputError(
            f"{path} has cells of type {kinds[0]}. Use first-order cells (in gmsh, Mesh.ElementOrder = 1): "
            f"{', '.join(_CELLS)}."
        )
    cell, order = _CELLS[kinds[0]]
    cells = np.concatenate([mesh.cells[k].data for k in top])[:, order]
    # Version 2.2 repeats a cell for each physical group that holds it.
    once = np.sort(np.unique(np.sort(cells, axis=1), axis=0, return_index=True)[1])
    used, cells = np.unique(cells[once], return_inverse=True)
    nodes = mesh.points[used]
    if cells.min() < 0 or used[0] < 0 or not (np.abs(nodes) <= LARGEST_WEIGHT).all():
        raise InputError(f"{path} has cells with missing, huge or non-finite nodes. Export it again.")
    if np.ptp(nodes[:, size:], axis=0).max(initial=0) > 1e-9 * np.ptp(nodes):
        raise InputError(f"{path} has {size}-dimensional cells that use more than {size} coordinates. Draw it flat.")
    grid = Grid(cell, np.ascontiguousarray(nodes[:, :size], dtype=np.float64), cells, None, degree)
    with located(path):
        check_cells(grid)
    return grid


def _parsed(path: Path) -> Any:
    import meshio

    content = mesh_bytes(path)
    with tempfile.TemporaryFile() as file:  # meshio reads with numpy.fromfile, which needs a real one
        for name in _SECTIONS:
            start, end = re.search(rb"\$%s\s*?\n" % name, content), content.rfind(b"$End" + name)
            if start is None or end < start.start():
                raise _unreadable(path, f"its section ${name.decode()} is missing or cut short")
            file.write(content[start.start() : end] + b"$End" + name + b"\n")
        file.seek(0)
        try:
            with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
                return meshio.gmsh.main.read_buffer(file)
        except Exception as error:  # meshio fails in many ways on a damaged file
            raise _unreadable(path, str(error) or "it is not in gmsh's format") from None


def _unreadable(path: Path, cause: str) -> InputError:
    return InputError(
        f"{path} cannot be read as a mesh: {cause}. Export it from gmsh as a .msh file, with "
        "Mesh.MshFileVersion = 4.1 and Mesh.SaveParametric = 0."
    )
