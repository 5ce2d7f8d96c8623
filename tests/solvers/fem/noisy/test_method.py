"""Noisy problems on a mesh that sizes and judges itself."""

import numpy as np
import pytest
from meshing import shuffled_grid, toy, toy_solution, walk_with, write_gmsh
from support import CASES, ROOT, case, command, error_against_expected, expected

import meanfield as mf
from meanfield.compute.interrupt import Interrupt
from meanfield.errors import Stopped

NOISY = mf.Dynamics(noise=0.1, decay=0.5)


def errors_on_the_toy(result):
    """In V over the film's times and in the tolerance's unit, which is 2; and in the last density, in L¹."""
    exact = [toy_solution(result.problem, time)[0] if time else 0.0 for time in result.film.time]
    law = toy_solution(result.problem, result.time[-1])[1]
    points = law.rvs(20_000, random_state=0)
    in_density = 2 * (1 - result.density(result.time[-1], points) / law.pdf(points)).clip(0).mean()
    return np.abs(result.film.value[:, 0] - exact).max() / 2, in_density


def test_the_toy_meets_its_exact_values():
    result = mf.solve(toy(NOISY, times=(0, 1, 20), tolerance=5e-7))
    assert (result.method, result.status) == ("fem", "ok")
    np.testing.assert_allclose(result.value[1:, 0], [0.83247088, 1.08771838], rtol=0, atol=1e-6)
    np.testing.assert_allclose(result.mass, 1, rtol=0, atol=1e-12)
    in_value, in_density = errors_on_the_toy(result)
    assert in_value <= result.error_estimate and in_density <= result.density_error[-1]


def test_a_density_tolerance_refines_the_mesh():
    loose, tight = (mf.solve(toy(NOISY, tolerance=1e-2, density_tolerance=asked), "fem") for asked in (None, 1e-4))
    assert loose.status == tight.status == "ok"
    assert errors_on_the_toy(tight)[1] <= tight.density_error.max() <= 1e-4 < errors_on_the_toy(loose)[1]


@pytest.mark.parametrize(
    ("cells", "degree", "status"), [(6, 3, "unresolved"), (28, 3, "ok"), (12, 1, "unresolved"), (40, 2, "ok")]
)
def test_a_given_mesh_is_judged_fairly(cells, degree, status):
    result = mf.solve(toy(NOISY, tolerance=1e-3, mesh=mf.Mesh([[-7, 7]] * 2, [cells] * 2, degree)), "fem")
    assert (result.status, result.dofs) == (status, (cells * (degree + 1)) ** 2)
    assert errors_on_the_toy(result)[0] <= result.error_estimate
    assert ("mesh.cells is too coarse" in result.message) == (status != "ok")


def test_walls_that_mass_meets_are_reported():
    result = mf.solve(toy(NOISY, tolerance=1e-4, mesh=mf.Mesh(box=[[-3.5, 3.5]] * 2)), "fem")
    assert result.status == "unresolved" and "meets a wall" in result.message
    assert 1e-4 < errors_on_the_toy(result)[0] <= result.error_estimate


def test_a_mesh_from_a_file_is_judged_too(tmp_path):
    mesh = mf.Mesh(file=write_gmsh(shuffled_grid("triangle", 20, 6.0, 3), tmp_path / "square.msh"))
    result = mf.solve(toy(NOISY, times=(0, 0.3), mesh=mesh), "fem")
    assert result.status == "ok"
    assert errors_on_the_toy(result)[0] <= result.error_estimate


def test_the_box_grows_where_noise_moves_mass_that_the_pilot_leaves_in_place():
    """Without noise these tiny weights would hardly move by then."""
    problem = toy(mf.Dynamics(noise=0.05, decay=0.01), times=(0, 3))
    result = mf.solve(problem.replace(initial=mf.Gaussian([0, 0], [0.1, 0.1])), "fem")
    assert result.status == "ok"
    assert result.value[-1, 0] == pytest.approx(toy_solution(result.problem, 3.0)[0], abs=2 * result.error_estimate)


def test_noise_that_is_too_weak_goes_to_clouds():
    problem = case("ring-bump", "learning.noise=1e-9", "solve.tolerance=3e-2", "solve.times=[0, 100]")
    assert mf.solve(problem).method == "characteristics"
    forced = mf.solve(problem.replace(budget=5), "fem")
    assert forced.status == "unresolved" and "--method characteristics" in forced.message


def test_a_run_that_is_stopped_again_and_again_ends_as_an_unbroken_one(tmp_path, monkeypatch):
    problem, steps, stops = toy(NOISY, times=(0, 0.5, 3), tolerance=1e-3), iter(range(1, 10**9)), 0
    straight = mf.solve(problem, "fem")
    monkeypatch.setattr(Interrupt, "code", lambda _: int(next(steps) % 41 == 0))
    while True:
        try:
            result = mf.solve(problem, "fem", out=tmp_path, resume=True)
            break
        except Stopped:
            stops += 1
    assert stops > 3 and result.stages == straight.stages
    np.testing.assert_allclose(result.film.value, straight.film.value, rtol=0, atol=1e-12)
    np.testing.assert_allclose(result.density_error, straight.density_error, rtol=1e-6)


@pytest.mark.parametrize(
    ("name", "ranks"),
    [
        ("noisy-tanh", 1),
        *(
            pytest.param(*run, marks=pytest.mark.full)
            for run in [("noisy-tanh", 2), ("noisy-bump", 1), ("noisy-bump", 2)]
        ),
    ],
)
def test_the_reference_cases_hold(name, ranks, tmp_path):
    done = command("solve", CASES / name / "problem.toml", "--out", tmp_path / "run", ranks=ranks)
    assert done.returncode == 0, done.stderr
    result, answer = mf.load(tmp_path / "run"), expected(name)
    assert result.method == "fem"
    assert error_against_expected(result, name) <= result.error_estimate + answer["relative_uncertainty"]
    np.testing.assert_allclose(result.second_moment, answer["second_moment"], rtol=1e-3)
    for time, points, density in zip(answer["time"], answer["probe_points"], answer["probe_density"], strict=True):
        assert np.abs(result.density(time, points) / density - 1).mean() < 0.01


@pytest.mark.parametrize("seed", [5, 14, 15, 19])
def test_random_problems_agree_with_sinc_collocation(seed, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    import noise_sweep

    spec = noise_sweep.draw(seed)
    result, exact = mf.solve(noise_sweep.as_problem(spec), "fem"), noise_sweep.reference(spec, tmp_path / "exact.npz")
    assert result.status == "ok"
    assert np.abs(result.value - exact["value"]).max() <= result.error_estimate * result.problem.scale(
        exact["value"][0]
    )


@pytest.mark.full
def test_four_parameters_agree_with_noisy_clouds():
    problem = walk_with(4, dynamics=mf.Dynamics(noise=0.05, decay=0.05), tolerance=1e-3)
    mesh, clouds = mf.solve(problem, "fem"), mf.solve(problem, "characteristics")
    assert mesh.status == clouds.status == "ok"
    assert np.abs(mesh.value - clouds.value).max() <= 2e-3 * problem.scale(mesh.value[0])
