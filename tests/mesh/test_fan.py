"""The mesh that is fitted to ReLU's kinks."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from meanfield.mesh.basis import lagrange, quadrature
from meanfield.mesh.fan import fan, fitted_rays, kink_angles
from meanfield.mesh.grid import Grid, determinants, jacobians, measures


@given(st.integers(1, 30), st.booleans(), st.floats(0.01, 0.2), st.integers(0, 999))
def test_the_cells_are_convex_and_tile_the_polygon(states, bias, wedge, seed):
    inputs = np.random.default_rng(seed).uniform(-1, 1, (states, 2)).round(seed % 4 + 1)
    inputs[:, 1] = 1 if bias else inputs[:, 1]
    inputs[0] += not inputs.any()
    rays = fitted_rays(inputs, wedge)
    grid = fan(np.array([-1.0, 1]), np.array([0.4, 1, 2, 3.5]), rays, 3)
    vertices, sectors = grid.nodes[grid.cells], np.diff(rays, append=rays[0] + 2 * np.pi)
    assert (determinants(jacobians(grid.cell, vertices, lagrange(grid.cell, 1).points)) > 0).all()
    area = measures(grid.cell, vertices, *quadrature(grid.cell, 3)).sum()
    assert area == pytest.approx(3.5**2 * np.sin(sectors).sum() / 2)
    assert sectors.min() > 0.1 * wedge


def test_kinks_lie_in_the_middle_of_wedges_and_the_dead_directions_end_on_rays():
    inputs = np.column_stack([[-1, 0, 1], np.ones(3)])
    rays = fitted_rays(inputs, 0.1)
    distances = np.abs(np.angle(np.exp(1j * (kink_angles(inputs)[:, None] - rays)))).min(axis=1)
    # w·s + b = 0 at the odd multiples of 45° and at 0° and 180°. All three are negative from 225° to 315°.
    np.testing.assert_allclose(np.degrees(kink_angles(inputs)), [0, 45, 135, 180, 225, 315], atol=1e-9)
    np.testing.assert_allclose(distances, [0.05, 0.05, 0.05, 0.05, 0, 0], atol=1e-12)


def test_a_stored_fan_keeps_its_interpolant(tmp_path):
    grid = fan(np.array([-1.0, 1]), np.array([1.0, 2]), np.arange(16) * np.pi / 8, 3)
    replace(grid, most_interpolant_degree=3).write(tmp_path / "mesh.npz")
    assert Grid.read(tmp_path / "mesh.npz").interpolant_degree == 3
