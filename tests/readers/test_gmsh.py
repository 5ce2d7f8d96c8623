"""Users' meshes. Those in meshes/ were written by gmsh 4.15: the square [−5, 5]², most with a disc of radius 2.

In the partitioned ones and in save-all.msh, every third triangle is reversed.
"""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from meshing import shuffled_grid, write_gmsh
from support import case

import meanfield as mf
from meanfield.mesh.basis import quadrature
from meanfield.mesh.grid import measures
from meanfield.readers.gmsh import read_mesh

MESHES = Path(__file__).parent / "meshes"
MIRRORED = {
    "triangle": [1, 0, 2],
    "quadrilateral": [1, 0, 3, 2],
    "tetrahedron": [1, 0, 2, 3],
    "hexahedron": [1, 0, 3, 2, 5, 4, 7, 6],
}


def read(path):
    return read_mesh(path, ("a", "w", "b"), 2)


def volume(grid):
    return measures(grid.cell, grid.nodes[grid.cells], *quadrature(grid.cell, 3)).sum()


def partly_mirrored(grid):
    cells = grid.cells.copy()
    cells[::3] = cells[::3][:, MIRRORED[grid.cell]]
    return replace(grid, cells=cells)


@pytest.mark.parametrize("name", ["partitioned", "partitioned-binary", "partitioned-2.2", "save-all"])
def test_sound_files_give_the_whole_square(name):
    grid = read(MESHES / f"{name}.msh")
    assert (len(grid.cells), volume(grid)) == (62, pytest.approx(100))


def test_a_hole_is_no_fault():
    assert 100 - 4 * np.pi < volume(read(MESHES / "hole.msh")) < 92


@pytest.mark.parametrize(
    ("name", "message"),
    [("overlapping", "overlap.*BooleanFragments"), ("touching", "touch without"), ("parametric", "SaveParametric = 0")],
)
def test_other_files_name_what_to_change_in_gmsh(name, message):
    with pytest.raises(mf.InputError, match=rf"{name}\.msh.*{message}"):
        read(MESHES / f"{name}.msh")


@pytest.mark.parametrize("cell", MIRRORED)
def test_cells_may_turn_either_way_but_not_overlap(cell, tmp_path):
    grid = partly_mirrored(shuffled_grid(cell, 3, 1.0, 2))
    size = grid.nodes.shape[1]
    assert volume(read(write_gmsh(grid, tmp_path / "sound.msh"))) == pytest.approx(2**size)
    for scale, shift in [(0.1, 0.05), (1, 1.97), (1.01, 0)]:  # within one cell, over a corner, all over
        nodes, cells = [grid.nodes, scale * grid.nodes + shift], [grid.cells, grid.cells + len(grid.nodes)]
        both = replace(grid, nodes=np.vstack(nodes), cells=np.vstack(cells))
        with pytest.raises(mf.InputError, match="overlap"):
            read(write_gmsh(both, tmp_path / "both.msh"))
    folded = grid.nodes.copy()
    folded[np.abs(folded).max(axis=1).argmin()] *= -2.2
    with pytest.raises(mf.InputError, match="inverted"):
        read(write_gmsh(replace(grid, nodes=folded), tmp_path / "folded.msh"))


@pytest.mark.parametrize("cell", ["triangle", "quadrilateral"])
def test_the_orientation_of_cells_does_not_change_the_answer(cell, tmp_path):
    grid, problem = shuffled_grid(cell, 6, 5.0, 3), case("walk5", "solve.times=[0, 2]", "solve.tolerance=0.02")
    alike, mixed = (
        mf.solve(problem.replace(mesh=mf.Mesh(file=write_gmsh(each, tmp_path / f"{k}.msh"))), "fem")
        for k, each in enumerate((grid, partly_mirrored(grid)))
    )
    assert alike.value[-1].max() > 0.1
    np.testing.assert_allclose(mixed.value, alike.value, atol=2e-4)
