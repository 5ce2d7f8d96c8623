"""The density as a VTKHDF time series, which ParaView opens: its mean on each cell, at each saved time."""

from pathlib import Path
from typing import IO

import numpy as np

from meanfield.arrays import Array
from meanfield.compute.shards import write_durably
from meanfield.mesh.basis import basis
from meanfield.mesh.grid import Grid, measures
from meanfield.results.mesh.frames import MeshFrames

# VTK's number for the cell, and Basix's corners in VTK's order.
_VTK = {
    "triangle": (5, [0, 1, 2]),
    "quadrilateral": (9, [0, 1, 3, 2]),
    "tetrahedron": (10, [0, 1, 2, 3]),
    "hexahedron": (12, [0, 1, 3, 2, 4, 5, 7, 6]),
}
# What a cell of w becomes when it is drawn along an interval of a, and the corners of each piece. Releases of VTK
# disagree on which way round a prism is, so prisms are cut into tetrahedra.
_EXTRUDED = {
    "interval": ("quadrilateral", [[0, 1, 2, 3]]),
    "quadrilateral": ("hexahedron", [[0, 1, 2, 3, 4, 5, 6, 7]]),
    "triangle": ("tetrahedron", [[0, 1, 2, 5], [0, 1, 4, 5], [0, 3, 4, 5]]),
}
_MIRRORED = np.array([0, 2, 1, 3, 4, 6, 5, 7])  # Basix's corners with the first two axes swapped, for every cell


def write_paraview(path: Path, frames: MeshFrames, times: Array) -> None:
    """Coordinates are θ. Where Θ has 4 dimensions they are w, and the fields are integrals over a."""
    write_durably(path, lambda file: _write(file, frames, times))


def _write(file: IO[bytes], frames: MeshFrames, times: Array) -> None:
    import h5py

    grid = frames.grid
    cell, points, corners = _shown(grid)
    corners = _right_handed(cell, points, corners)
    kind, order = _VTK[cell]
    with h5py.File(file, "w") as hdf:
        root = hdf.create_group("VTKHDF")
        root.attrs["Version"] = (2, 0)
        root.attrs["Type"] = np.bytes_("UnstructuredGrid")
        root["NumberOfPoints"], root["NumberOfCells"] = [len(points)], [len(corners)]
        root["NumberOfConnectivityIds"] = [corners.size]
        root["Points"] = np.pad(points, ((0, 0), (0, 3 - points.shape[1])))
        root["Connectivity"] = corners[:, order].ravel()
        root["Offsets"] = np.arange(len(corners) + 1) * len(order)
        root["Types"] = np.full(len(corners), kind, dtype=np.uint8)
        steps = root.create_group("Steps")
        steps.attrs["NSteps"], steps["Values"] = len(times), times
        for name in ("PartOffsets", "PointOffsets", "CellOffsets", "ConnectivityIdOffsets"):
            steps[name] = np.zeros(len(times), dtype=np.int64)  # every step has the same mesh
        steps["NumberOfParts"] = np.ones(len(times), dtype=np.int64)
        for index in range(len(times)):
            for name, values in _fields(grid, frames.masses(index)).items():
                if index == 0:
                    root.create_dataset(f"CellData/{name}", (len(times) * len(corners),), np.float64)
                    steps[f"CellDataOffsets/{name}"] = np.arange(len(times)) * len(corners)
                root[f"CellData/{name}"][index * len(corners) : (index + 1) * len(corners)] = np.repeat(
                    values, len(corners) // values.size
                )


def _shown(grid: Grid) -> tuple[str, Array, Array]:
    if grid.a_edges is None or grid.cell not in _EXTRUDED:
        return grid.cell, grid.nodes, grid.cells
    count = len(grid.nodes)
    points = np.column_stack([np.repeat(grid.a_edges, count), np.tile(grid.nodes, (len(grid.a_edges), 1))])
    cells = np.sort(grid.cells) if grid.cell == "triangle" else grid.cells  # so that neighbours cut a face alike
    lower = cells[:, None] + count * np.arange(grid.a_cells)[:, None]
    shown, pieces = _EXTRUDED[grid.cell]
    return shown, points, np.concatenate([lower, lower + count], axis=2)[..., pieces].reshape(-1, len(pieces[0]))


def _right_handed(cell: str, points: Array, corners: Array) -> Array:
    """VTK gives any other cell a negative volume."""
    along_axes = [1, 2, 4] if cell == "hexahedron" else list(range(1, points.shape[1] + 1))
    is_left = np.linalg.det(points[corners[:, along_axes]] - points[corners[:, :1]]) < 0
    return np.where(is_left[:, None], corners[:, _MIRRORED[: corners.shape[1]]], corners)


def _fields(grid: Grid, masses: Array) -> dict[str, Array]:
    space = basis(grid.cell, 1)
    per_w = masses / measures(grid.cell, grid.nodes[grid.cells], space.points, space.weights).sum(axis=1, keepdims=True)
    if grid.a_edges is None:
        return {"density": per_w}
    if grid.cell in _EXTRUDED:
        return {"density": per_w / np.diff(grid.a_edges)}
    return {"density": per_w.sum(axis=1), "signed_mass": per_w @ (grid.a_edges[1:] + grid.a_edges[:-1]) / 2}
