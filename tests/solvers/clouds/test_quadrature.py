"""The points that characteristics start from, and the tails that they must not miss."""

import numpy as np
import pytest
from scipy.stats import norm
from support import case

import meanfield as mf
from meanfield.compute.ranks import Ranks
from meanfield.solvers.clouds.quadrature import quadrature_cloud, sobol_points
from meanfield.solvers.clouds.tails import hidden_tails, tail_cloud


def test_sobol_points_fill_every_stratum_once():
    points = sobol_points(5, 256, 1, Ranks().share(256))
    assert (np.sort((points * 256).astype(int), axis=0) == np.arange(256)[:, None]).all()
    assert len({tuple(cell) for cell in (points[:, :2] * 16).astype(int)}) == 256
    np.testing.assert_array_equal(sobol_points(5, 256, 1, slice(100, 256)), points[100:])
    assert np.abs(sobol_points(5, 256, 2, slice(0, 256)) - points).mean() > 0.2


@pytest.mark.parametrize(("size", "bound"), [(2, 1e-6), (3, 1e-5), (4, 5e-5), (5, 5e-4), (7, 2.5e-3)])
def test_lattices_integrate_a_smooth_function_far_better_than_chance(size, bound):
    """E cos(k·θ) = exp(−|k|²/2), on which as many random points err by 5e-3."""
    law, k = mf.Gaussian(np.zeros(size), np.ones(size)), np.linspace(1.2, 0.5, size)
    clouds = [quadrature_cloud(law, 8192, scramble) for scramble in range(8)]
    errors = [cloud.weights @ np.cos(cloud.theta @ k) - np.exp(-k @ k / 2) for cloud in clouds]
    assert np.sqrt(np.mean(np.square(errors))) < bound
    assert len(set(errors)) == len(errors)


def relu_walk(mean, std, *more):
    return case("walk-relu", f"initial.mean={mean}", f"initial.std={std}", "solve.times=[0, 1000]", *more)


@pytest.mark.parametrize("inputs", [1, 6])
@pytest.mark.parametrize("side", [-1, 1])
def test_points_find_the_mass_beyond_a_far_kink(inputs, side):
    states = np.random.default_rng(0).uniform(-1, 1, (4, inputs))
    process = mf.Process.from_arrays(np.full((4, 4), 0.25), np.arange(4.0), states, 0.5)
    law = mf.Gaussian([0] * (1 + inputs) + [4 * side], [1] + [0.3] * (inputs + 1))
    problem = mf.Problem(process, mf.Network("relu"), law, [1000])
    cloud = tail_cloud(problem, 8192, 0)
    beyond = cloud.weights @ (side * cloud.theta[:, 1:] @ problem.features.inputs.T < 0)
    exact = norm.sf(4 / 0.3 / np.linalg.norm(problem.features.inputs, axis=1))
    assert exact.max() < 1e-9
    np.testing.assert_allclose(beyond, exact, rtol=0.2)


def test_ordinary_starts_and_short_times_need_no_tails():
    assert not hidden_tails(case("walk-relu"))
    assert not hidden_tails(case("ring-bump"))
    assert not hidden_tails(relu_walk([0, 0, -3], [1, 0.3, 0.3], "solve.times=[1]"))
    assert not hidden_tails(relu_walk([0, 0, -3], [1, 0, 0]))


def test_a_nearly_dead_start_learns():
    result = mf.solve(relu_walk([0, 0, -3], [1, 0.3, 0.3], "solve.tolerance=0.03"), "characteristics")
    assert result.status == "ok"
    np.testing.assert_allclose(result.value[-1], np.arange(1, 6) / 6, atol=0.03)


@pytest.mark.parametrize("more", [["solve.times=[1e5]", "initial.std=[1, 0.03, 0.03]"], ["learning.noise=1e-6"]])
def test_mass_that_no_point_can_see_is_not_ok(more):
    result = mf.solve(relu_walk([0, 0, -3], [1, 0.3, 0.3], "solve.tolerance=0.03", *more), "characteristics")
    assert (result.status, result.valid_until) == ("unresolved", None)
    assert "initial.std" in result.message
