"""density.vtkhdf, read by VTK itself."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from meshing import shuffled_grid

from meanfield.results.paraview import write_paraview


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("along_a", [False, True])
@pytest.mark.parametrize("cell", ["triangle", "quadrilateral", "tetrahedron", "hexahedron"])
def test_every_cell_has_a_positive_volume_and_its_own_mass(cell, along_a, mirrored, tmp_path):
    reader = pytest.importorskip("vtkmodules.vtkIOHDF").vtkHDFReader()
    from vtkmodules.util.numpy_support import vtk_to_numpy
    from vtkmodules.vtkFiltersVerdict import vtkCellSizeFilter

    grid = shuffled_grid(cell, 3, 2.0, 1)
    nodes = grid.nodes * np.where(np.arange(grid.nodes.shape[1]) == 0, -1 if mirrored else 1, 1)
    grid = replace(grid, nodes=nodes, a_edges=np.array([-1, 0.5, 1]) if along_a else None)
    masses = np.random.default_rng(0).random((2, len(grid.cells), grid.a_cells))
    write_paraview(
        tmp_path / "density.vtkhdf", SimpleNamespace(grid=grid, masses=masses.__getitem__), np.array([0.0, 3])
    )

    reader.SetFileName(str(tmp_path / "density.vtkhdf"))
    sizes = vtkCellSizeFilter()
    sizes.SetInputConnection(reader.GetOutputPort())
    is_plane = nodes.shape[1] + along_a == 2
    for time, mass in zip([0, 3], masses, strict=True):
        sizes.UpdateTimeStep(time)
        data = sizes.GetOutput().GetCellData()
        size, density = (vtk_to_numpy(data.GetArray(name)) for name in ("Area" if is_plane else "Volume", "density"))
        assert (size > 0).all()
        assert not sizes.GetOutput().GetCell(0).IsA("vtkWedge")  # whose orientation depends on VTK's version
        np.testing.assert_allclose((size * density).reshape(len(mass), -1).sum(axis=1), mass.sum(axis=1), rtol=1e-9)
