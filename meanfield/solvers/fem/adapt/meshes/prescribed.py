"""The mesh that a problem prescribes, if it prescribes one."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from meanfield.arrays import Array
from meanfield.errors import InputError
from meanfield.mesh.grid import Grid
from meanfield.model.problem import Problem
from meanfield.readers.gmsh import read_mesh
from meanfield.solvers.clouds.quadrature import quadrature_cloud

_MOST_CUT = 0.02  # of ν_0; a smaller cut is counted in the error estimate instead


def file_grid(problem: Problem) -> Grid | None:
    """The cells of mesh.file. If they cover w alone, a has one unbounded interval for now."""
    if problem.mesh.file is None:
        return None
    grid = read_mesh(Path(problem.mesh.file), problem.parameter_names, problem.mesh.degree)
    return grid if grid.nodes.shape[1] == problem.dimension else replace(grid, a_edges=np.array([-1e300, 1e300]))


def uniform_grid(box: Array, cells: Array, degree: int) -> Grid:
    return Grid.rectilinear(
        [np.linspace(low, high, int(n) + 1) for (low, high), n in zip(box, cells, strict=True)], degree
    )


def check_covers(problem: Problem, grid: Grid, name: str) -> None:
    law = problem.initial
    cloud = quadrature_cloud(law, 2048, scramble=0)
    if (cut := cloud.weights[grid.locate(cloud.theta)[0] < 0].sum()) > _MOST_CUT:
        first = int(grid.is_product and problem.mesh.file is not None)
        ranges = zip(problem.parameter_names, law.mean - 4.5 * law.std, law.mean + 4.5 * law.std, strict=True)
        needed = ", ".join(f"{low:.3g} ≤ {name} ≤ {high:.3g}" for name, low, high in list(ranges)[first:])
        raise InputError(f"{name} misses {cut:.0%} of the initial mass. Enlarge or move it to cover at least {needed}.")
