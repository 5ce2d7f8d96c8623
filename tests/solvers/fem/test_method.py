"""Solving to a tolerance: the reference cases, the guards, initial laws, users' meshes, and the density."""

import json
import sys
from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from meshing import SIZES, linear_problem, linear_solution, shuffled_grid, write_gmsh
from scipy import stats
from scipy.integrate import quad, solve_ivp
from scipy.interpolate import CubicSpline
from support import ROOT, case, error_against_expected, expected

import meanfield as mf
from meanfield.mesh.grid import Grid, positions
from meanfield.solvers.fem.adapt.meshes.boxes import Sizer
from meanfield.solvers.fem.adapt.pilot import run_pilot

sys.path.insert(0, str(ROOT / "benchmarks"))
import random_problems
import references

QUICK = ("walk5", "ring-lazy", "ring-tanh")
SLOW = ("ring-bump", "ring-relu", "ring-split", "gridworld")
ALL = [*QUICK, *(pytest.param(name, marks=pytest.mark.full) for name in SLOW)]


@pytest.mark.parametrize("method", ["fem", "characteristics"])
@pytest.mark.parametrize("name", ALL)
def test_reference_case(name, method):
    result, answer = mf.solve(case(name), method), expected(name)
    error, slack = error_against_expected(result, name), 2 * answer["relative_uncertainty"]
    assert result.status == "ok"
    assert error <= min(result.tolerance, 3 * result.error_estimate) + slack
    np.testing.assert_allclose(result.second_moment, answer["second_moment"], rtol=0.02)
    np.testing.assert_allclose(result.mass, 1, atol=1e-12)
    for t, deciles, moments in zip(result.time, answer["output_weight_deciles"], answer["second_moment"], strict=True):
        sampled = np.quantile(result.sample(t, 20_000)[:, 0], np.arange(1, 10) / 10)
        assert np.abs(sampled - deciles).mean() < 0.05 * np.sqrt(moments[0])


# Seed 24 needs a mesh that is fitted to ReLU's kinks, and 30 one that follows filaments far out.
@pytest.mark.parametrize("seed", [2, 4, 6, 7, 9, 12, 13, *(pytest.param(k, marks=pytest.mark.full) for k in (24, 30))])
def test_random_problem_against_an_independent_reference(seed):
    spec = random_problems.draw(seed)
    exact = references.reference(spec)
    spec["tolerance"] = max(spec["tolerance"], 5 * exact.uncertainty.max())  # or the reference could not judge
    for method in ("fem", "characteristics"):
        result = mf.solve(random_problems.as_problem(spec), method)
        assert result.status == "ok"
        times, values = np.append(result.time, result.film.time), np.vstack([result.value, result.film.value])
        error = np.abs(values - CubicSpline(exact.time, exact.value)(times)).max() / exact.scale
        assert error <= min(spec["tolerance"], 3 * result.error_estimate + exact.uncertainty.max())


def walk_by_gauss_hermite(times, alpha=1.0, weigh=lambda P, mu, delta: mu * delta):
    """V (T, S) of the five-state walk with tanh neurons, from a product rule and nothing of meanfield's."""
    x, P = np.column_stack([np.linspace(-1, 1, 5), np.ones(5)]), (np.eye(5, k=1) + np.eye(5, k=-1)) / 2
    r, mu = np.array([0, 0, 0, 0, 0.5]), np.array([1, 2, 3, 2, 1]) / 9
    nodes, weights = np.polynomial.hermite_e.hermegauss(24)
    start = np.array(np.meshgrid(nodes, nodes, nodes)).reshape(3, -1)
    weight = np.prod(np.meshgrid(weights, weights, weights), axis=0).ravel() / weights.sum() ** 3

    def network(moved):
        a, *w = start + moved.reshape(3, -1) / alpha
        sigma = np.tanh(x @ w)
        return a, sigma, alpha * sigma @ (weight * a)

    def rate(_, moved):
        a, sigma, value = network(moved)
        c = weigh(P, mu, r + P @ value - value)
        return np.vstack([c @ sigma, a * ((x.T * c) @ (1 - sigma**2))]).ravel()

    path = solve_ivp(rate, (0, times[-1]), np.zeros(start.size), t_eval=times, rtol=1e-7, atol=1e-8)
    return np.array([network(moved)[2] for moved in path.y.T])


def agree(problem, exact):
    """The mesh's result, held to the function `exact` of time at the saved times and all through the film."""
    result = mf.solve(problem, "fem")
    assert result.status == "ok"
    scale = max(np.abs(result.true_value).max(), np.abs(result.value[0]).max())
    for times, value in (result.time, result.value), (result.film.time, result.film.value):
        assert np.abs(value - exact(times)).max() < problem.tolerance * scale
    return result


def test_four_parameters():
    problem = case("gridworld", "solve.times=[0, 2]")
    result = mf.solve(problem)
    assert result.status == "ok"
    assert np.abs(result.value - expected("gridworld")["value"][:2]).max() < 1e-2 * expected("gridworld")["scale"]
    assert result.film.marginals.shape[1] == 6


def test_the_lazy_limit_on_the_mesh_is_the_kernel_solution():
    problem = case("walk5", "network.alpha=1e4")
    result = agree(problem, partial(walk_by_gauss_hermite, alpha=1e4))
    assert np.abs(result.value - mf.solve(problem, "kernel").value).max() < 1e-3


def test_a_tiny_reward_is_as_lazy_and_as_cheap_as_a_large_alpha():
    lazy = case("walk5", "network.alpha=1e8")
    walk = lazy.process
    process = mf.Process.from_arrays(walk.P, 1e-8 * walk.r, walk.inputs, walk.gamma, mu=walk.mu, episodic=True)
    tiny = agree(case("walk5").replace(process=process), lambda times: 1e-8 * walk_by_gauss_hermite(times, 1e8))
    assert tiny.dofs <= 1.5 * mf.solve(lazy, "fem").dofs


@pytest.mark.parametrize(
    ("rule", "weigh"),
    [
        (mf.TD(0.7), lambda P, mu, delta: mu * np.linalg.solve(np.eye(5) - 0.7 * P, delta)),
        (mf.ResidualGradient(), lambda P, mu, delta: (np.eye(5) - P).T @ (mu * delta)),
    ],
)
def test_other_rules_on_the_mesh(rule, weigh):
    result = agree(case("walk5", "solve.times=[0, 20]").replace(rule=rule), partial(walk_by_gauss_hermite, weigh=weigh))
    assert np.abs(result.value[-1] - expected("walk5")["value"][2]).max() > 0.02


LAWS = {
    "uniform": (mf.Uniform([-1, -2], [2, 1]), [0.5, -0.5], [1.0, 1.0]),
    "mixture": (
        mf.Mixture([mf.Gaussian([1, 1], [0.3, 0.5]), mf.Uniform([-2, -1], [0, 0])], [1, 3]),
        None,
        [1.2725, 0.5625],
    ),
    "scipy": (
        mf.Independent([stats.gamma(3, scale=0.3), stats.logistic(0.2, 0.4)]),
        [0.9, 0.2],
        [1.08, 0.04 + 0.16 * np.pi**2 / 3],
    ),
}


def linear_neurons(process, product, squares, times):
    """V (T, S) from E[a w] and E[a² + w²] at the start. Whatever the law, the flow is one hyperbolic rotation."""
    s = process.inputs[:, 0]

    def value(angle):
        return (product * np.cosh(2 * angle) + squares / 2 * np.sinh(2 * angle)) * s

    def rate(_, angle):
        return [s @ (process.mu * (process.r + process.gamma * process.P @ value(angle[0]) - value(angle[0])))]

    return np.array([*map(value, solve_ivp(rate, (0, times[-1]), [0.0], t_eval=times, rtol=1e-10, atol=1e-12).y[0])])


@pytest.mark.parametrize("name", LAWS)
def test_initial_laws(name):
    law, mean, second = LAWS[name]
    problem = linear_problem().replace(initial=law)
    product = 0.25 * 1 + 0.75 * 0.5 if mean is None else mean[0] * mean[1]  # E[a w]
    result = agree(problem, partial(linear_neurons, problem.process, product, sum(second)))
    np.testing.assert_allclose(result.value[0], product * problem.process.inputs[:, 0], atol=5e-4)
    np.testing.assert_allclose(result.second_moment[0], second, rtol=2e-3)


def test_a_users_activation_gives_the_built_in_ones_answer():
    own = mf.Network(mf.Activation(np.tanh, lambda z: np.cosh(z) ** -2.0))
    assert error_against_expected(mf.solve(case("walk5").replace(network=own)), "walk5") < 1e-3
    with pytest.raises(mf.InputError, match="derivative"):
        mf.Activation(np.tanh, np.cosh)


def test_a_coarse_given_mesh_is_unresolved_and_says_what_to_change():
    result = mf.solve(case("ring-bump", "mesh.box=[[-12, 12], [-4, 4]]", "mesh.cells=[16, 16]"))
    assert result.status == "unresolved"
    assert result.error_estimate > result.tolerance
    assert "mesh.cells" in result.message


def test_a_blow_up_is_not_called_divergence():
    result = mf.solve(case("ring-bump", "mesh.box=[[-9, 9], [-3, 3]]", "mesh.cells=[8, 6]", "solve.tolerance=0.05"))
    assert (result.status, result.diverged_at) == ("unresolved", None)
    assert "blew up" in result.message
    assert np.isfinite(result.value).all()


def test_a_wall_bound_run_is_never_ok():
    result = mf.solve(
        case("walk5", "mesh.box=[[-2.8, 2.8], [-5, 5], [-5, 5]]", "mesh.cells=[8, 8, 8]", "solve.tolerance=0.01")
    )
    assert result.status == "unresolved"
    assert "wall" in result.message


def test_past_the_budget_the_best_result_is_returned():
    result = mf.solve(case("ring-split", "solve.budget=6"), "fem")
    assert result.status == "unresolved"
    assert "solve.budget" in result.message
    assert result.valid_until in (0, 5, 25)
    held = result.time <= result.valid_until
    assert np.abs(result.value[held] - np.array(expected("ring-split")["value"])[: held.sum()]).max() < 1e-3 * 1.58


@pytest.mark.parametrize("method", ["fem", "characteristics", "particles"])
def test_off_policy_divergence_has_its_time(method):
    """V = 2x at the successor of the only state that is trained: the angle C of the linear neuron blows up."""
    process = mf.Process.from_arrays([[0, 1], [0, 1]], [0.1, 0], [1, 2], 0.9, mu=[1, 0])
    problem = mf.Problem(process, mf.Network("linear", bias=False), mf.Gaussian([0, 0], [1, 1]), [0, 1, 50], 1e-2)
    result = mf.solve(problem.replace(particles=mf.Particles(1 << 14, doubled=True)), method)
    crossing = quad(lambda angle: 1 / (0.1 + 0.8 * np.sinh(2 * angle)), 0, np.arcsinh(50) / 2)[0]
    assert result.status == "diverged"
    assert result.diverged_at == pytest.approx(crossing, rel=0.03)
    assert result.time.tolist() == [0, 1]


@pytest.mark.parametrize("name", ["disc", "graded-box", "ball", "cube"])
def test_example_meshes(name):
    result = mf.solve(
        case("walk5", f"mesh.file='{ROOT / 'meshes' / name}.msh'", "solve.times=[0, 5, 20]", "solve.tolerance=2e-3")
    )
    assert result.status == "ok"
    assert np.abs(result.value - expected("walk5")["value"][:3]).max() < 2e-3 * expected("walk5")["scale"]
    np.testing.assert_allclose((result.sample(20, 40_000) ** 2).mean(axis=0), result.second_moment[-1], rtol=0.06)
    pixel = np.ptp(result.film.box, axis=1)[:2].prod() / result.film.marginals.shape[-1] ** 2
    assert result.film.marginals[-1, 0].sum() * pixel == pytest.approx(1, abs=1e-5)


def spoilt_meshes(folder):
    import meshio

    good = shuffled_grid("triangle", 4, 5.0, 3)
    square = np.array([[0, 0, 0], [1, 0, 0], [1, 1, 0], [0, 1, 0], [2, 0, 0.0]])
    tags = {name: [[1], [1]] for name in ("gmsh:physical", "gmsh:geometrical")}
    mixed = meshio.Mesh(square, [("quad", [[0, 1, 2, 3]]), ("triangle", [[1, 4, 2]])], cell_data=tags)
    meshio.gmsh.write(folder / "mixed.msh", mixed, "2.2", binary=False)
    (folder / "cut.msh").write_bytes((ROOT / "meshes" / "disc.msh").read_bytes()[:3000])
    return {
        "initial mass": write_gmsh(Grid("triangle", good.nodes + 5, good.cells, None, 3), folder / "aside.msh"),
        "mixed": folder / "mixed.msh",
        "cannot be read": folder / "cut.msh",
    }


def test_bad_mesh_files_name_the_cause_and_leave_no_folder(tmp_path):
    for cause, path in spoilt_meshes(tmp_path).items():
        with pytest.raises(mf.InputError, match=cause):
            mf.solve(case("walk5").replace(mesh=mf.Mesh(file=path)), out=tmp_path / "run")
    with pytest.raises(mf.InputError, match="dimension 3"):
        mf.solve(linear_problem(mesh=mf.Mesh(file=ROOT / "meshes" / "ball.msh")), out=tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_a_mesh_that_cannot_fit_is_refused_with_the_ranks_it_needs():
    with pytest.raises(mf.InputError, match=r"at least [\d,]+ ranks"):
        mf.solve(case("ring-tanh", "mesh.cells=[2000, 2000, 2000]"))


def test_the_density_is_non_negative_with_mass_one_where_the_solution_rings():
    result = mf.solve(case("ring-bump", "solve.times=[0, 30]"), "fem")
    assert result.series["negative_mass"][-1] > 0.02
    grid = result.frames.grid
    edges = [
        np.interp(np.arange(24 * (len(e) - 1) + 1) / 24, np.arange(len(e)), e)
        for e in (grid.a_edges, np.unique(grid.nodes))
    ]
    points = np.stack(np.meshgrid(*((e[1:] + e[:-1]) / 2 for e in edges), indexing="ij"), axis=-1).reshape(-1, 2)
    masses = result.mesh_density(30, points) * np.outer(*map(np.diff, edges)).ravel()
    assert masses.min() >= 0
    assert masses.sum() == pytest.approx(1, abs=3e-3)
    np.testing.assert_allclose(
        (result.frames.sample(1, 50_000, np.random.default_rng(0)) ** 2).mean(axis=0), masses @ points**2, rtol=0.02
    )
    assert result.mesh_density(30, [[100.0, 0]]) == 0
    with pytest.raises(mf.InputError, match="was not saved"):
        result.density(31, points)


@given(st.sampled_from(list(SIZES)), st.integers(1, 4), st.integers(0, 99))
def test_a_point_is_found_in_its_cell(cell, count, seed):
    grid, rng = shuffled_grid(cell, count, 1.0, 1), np.random.default_rng(seed)
    reference = rng.dirichlet(np.ones(SIZES[cell] + 1), 5)[:, 1:]
    x = positions(cell, grid.nodes[grid.cells], reference)
    found, pulled, _, _ = grid.locate(x.reshape(-1, SIZES[cell]))
    assert (found == np.repeat(np.arange(len(x)), 5)).all()
    np.testing.assert_allclose(pulled, np.tile(reference, (len(x), 1)), atol=1e-9)
    assert grid.locate(np.full((1, SIZES[cell]), 1.001))[0] == -1


def test_a_horizon_that_no_mesh_affords_holds_as_far_as_it_can():
    result = mf.solve(case("walk5", "solve.times=[0, 5, 1e7]", "solve.budget=8"), "fem")
    assert (result.status, result.valid_until) == ("unresolved", 5)
    assert "characteristics" in result.message


@pytest.mark.parametrize("method", ["fem", "characteristics", "particles", "kernel"])
def test_degenerate_problems(method, tmp_path):
    """One state; nothing to learn; no time after 0; no time 0."""
    for k, (reward, times) in enumerate([(1.0, [0]), (0.0, [0, 5]), (1.0, [400])]):
        process = mf.Process.from_arrays([[1.0]], [reward], [0.5], 0.5)
        problem = mf.Problem(
            process, mf.Network(bias=False), mf.Gaussian([0, 0], [1, 1]), times, particles=mf.Particles(doubled=True)
        )
        mf.solve(problem, method, out=tmp_path / str(k))
        result = mf.load(tmp_path / str(k))
        assert result.status == "ok"
        assert result.value[-1, 0] == pytest.approx(2 * reward * (times[-1] > 0), abs=2e-3)


def test_a_mesh_far_beyond_the_memory_is_never_built():
    problem = case("gridworld")
    grid = Sizer(problem, run_pilot(problem)).grid(1e-30, most=1e8)
    assert 1e7 < grid.dofs <= 1e8


def test_the_moments_and_the_film_of_a_narrow_start_are_judged():
    """V settles on any mesh, so only they show whether the start was resolved."""
    process = mf.Process.from_arrays([[0, 0.5], [0.5, 0]], [0, 0.5], [1.0, 2.0], 1.0, episodic=True)
    start = mf.Gaussian([0, 0], [1e-4, 1e-4])
    problem = mf.Problem(process, mf.Network("linear", bias=False), start, [0, 200], budget=3)
    given = mf.solve(problem.replace(mesh=mf.Mesh([[-5, 5], [-5, 5]], [32, 32])))
    assert given.status == "unresolved"
    result = mf.solve(problem)
    assert result.status == "ok"
    assert np.abs(result.film.value - linear_neurons(process, 0, 2e-8, result.film.time)).max() < 1e-3


def test_neurons_that_start_dead_never_give_a_wrong_ok():
    """The live ones lie seven standard deviations out, and learn V* all the same."""
    settings = "initial.mean=[0, 0, -3]", "initial.std=[1, 0.3, 0.3]", "solve.times=[0, 1000]", "solve.budget=10"
    result = mf.solve(case("walk-relu", *settings), "fem")
    assert result.status == "unresolved"
    assert "--method characteristics" in result.message


@pytest.mark.parametrize(
    "name", ["walk-relu", *(pytest.param(name, marks=pytest.mark.full) for name in ("river-q", "river-policy"))]
)
def test_kinks_and_control_on_the_mesh(name):
    result, answer = mf.solve(case(name), "fem"), expected(name)
    assert result.status == "ok"
    assert error_against_expected(result, name) <= result.tolerance + 2 * answer["relative_uncertainty"]


def test_the_scheme_is_recorded_and_can_be_switched_off(tmp_path):
    mf.solve(case("walk5", "solve.times=[0, 5]", "mesh.scheme.slowing=false"), "fem", out=tmp_path / "run")
    summary = json.loads((tmp_path / "run" / "summary.json").read_text())
    scheme = summary.get("details", summary)["scheme"]
    assert scheme == {"slowing": False, "damping": True, "soft_walls": True, "frozen_cells": True, "filtering": False}


def test_the_density_is_refined_to_its_tolerance():
    """The linear neuron's density stays Gaussian, so the true L¹ error is known."""
    plain, tight = (mf.solve(linear_problem(density_tolerance=target), "fem") for target in (None, 0.002))
    assert tight.status == "ok"
    assert tight.density_error.max() <= 0.002 < plain.density_error.max()
    exact = linear_solution()[1]
    points = exact.rvs(40_000, random_state=1)
    assert 2 * (1 - tight.mesh_density(tight.time[-1], points) / exact.pdf(points)).clip(0).mean() < 0.002


def test_a_density_tolerance_is_refused_where_there_is_no_density():
    with pytest.raises(mf.InputError, match="no density"):
        mf.solve(case("walk-relu", "solve.density_tolerance=0.1"))
