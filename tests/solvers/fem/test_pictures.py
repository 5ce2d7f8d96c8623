"""The film's pictures are the pixel averages of the density on the mesh."""

from itertools import combinations

import numpy as np
import pytest
from meshing import shuffled_grid
from scipy.stats import norm

import meanfield as mf
from meanfield.compute.ranks import Ranks
from meanfield.mesh.grid import Grid
from meanfield.solvers.fem.observer import repaired_masses
from meanfield.solvers.fem.pictures import Pictures
from meanfield.solvers.fem.space import Space

MEAN = np.array([0.7, -0.4, 0.3, 0.1])
GRIDS = {
    "2 parameters": lambda: Grid.rectilinear([np.linspace(-9, 9, 20), np.linspace(-6, 6, 13)], 3),
    "3 parameters": lambda: Grid.rectilinear([np.linspace(-9, 9, 15), *[np.linspace(-6, 6, 11)] * 2], 3),
    "4 parameters": lambda: Grid.rectilinear([np.linspace(-5.5, 5.5, 8)] * 4, 3),
    "triangles times a": lambda: shuffled_grid("triangle", 10, 6, 3, np.linspace(-6, 6, 11)),
    "tetrahedra": lambda: shuffled_grid("tetrahedron", 8, 5.5, 3),
}


@pytest.mark.parametrize(("name", "accuracy"), [*zip(GRIDS, (0.01, 0.04, 0.1, 0.07, 0.07), strict=True)])
def test_a_gaussian_has_its_exact_marginals(name, accuracy):
    space = Space(GRIDS[name](), Ranks())
    size, u, pictures = len(space.grid.box), space.zeros(), Pictures(space)
    space.project(mf.Gaussian(MEAN[:size], np.ones(size)), u)
    images = pictures(u, repaired_masses(space, u))
    edges = np.linspace(*space.grid.box.T, pictures.pixels + 1).T
    shares = np.diff(norm.cdf(edges, MEAN[:size, None]))
    for kind, first, weight in (("marginals", 0, 1), ("signed_mass", 1, MEAN[0])):
        for (i, j), image in zip(combinations(range(first, size), 2), images.get(kind, []), strict=True):
            masses = image * np.diff(edges[i, :2]) * np.diff(edges[j, :2]) / weight
            assert masses.sum() == pytest.approx(1, abs=5e-3 if first else 2e-5)
            assert np.abs(masses - np.outer(shares[i], shares[j])).sum() < accuracy
