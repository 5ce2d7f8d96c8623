"""The kernel method: closed forms, quadrature, the exact solution in time, and its verdicts."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse, special
from scipy.linalg import expm
from support import CASES, case, command, error_against_expected, launcher

import meanfield as mf
from meanfield.compute.ranks import Ranks
from meanfield.solvers.lazy import initial_kernel
from meanfield.solvers.lazy import method as kernel

ERF_BY_QUADRATURE = mf.Activation(special.erf, lambda z: 2 / np.sqrt(np.pi) * np.exp(-z * z))


def random_process(seed, size=6, inputs=2, gamma=0.9):
    rng = np.random.default_rng(seed)
    chain = rng.dirichlet(np.full(size, 0.5), size)
    return mf.Process.from_arrays(chain, rng.normal(size=size), rng.normal(size=(size, inputs)), gamma=gamma)


def doubling_chain(network, law, times):
    """Two states with inputs 1 and 2, both leading to the second, and μ mostly on the first: TD is unstable."""
    process = mf.Process.from_arrays(np.array([[0, 1.0], [0, 1.0]]), np.array([1.0, 0]), [[1.0], [2.0]], gamma=0.9)
    return mf.Problem(replace(process, given_mu=np.array([0.9, 0.1])), network, law, times)


@pytest.mark.parametrize(
    ("network", "mean"),
    [
        (mf.Network("linear", alpha=3), [0.5, 0.3, -1, 0.2]),
        (mf.Network("relu", alpha=3), [0.5, 0, 0, 0]),
        (mf.Network("relu", bias=False), [0.5, 0, 0]),
        (mf.Network("erf"), [0.5, 0, 0, 0]),
        (mf.Network("gaussian", width=0.8, alpha=3), [0.5, 0.3, -1]),
    ],
)
def test_closed_forms_agree_with_quadrature(network, mean):
    process = random_process(0)
    inputs = np.vstack([[0, 0], process.inputs[2], process.inputs[2:]])  # the origin, and one input twice
    law = mf.Gaussian(mean, [1.3, 0.7, 1.1, 0.4][: len(mean)])
    problem = mf.Problem(replace(process, inputs=inputs), network, law, [0])
    assert initial_kernel.has_closed_form(problem)
    K, V = initial_kernel.closed_form(problem)
    kernels, values = initial_kernel.quadrature(problem, 1 << 17, Ranks())
    np.testing.assert_allclose(kernels.mean(axis=0), K, atol=5e-4 * K.max())
    np.testing.assert_allclose(values.mean(axis=0), V, atol=3e-4)


def test_relu_off_centre_has_no_closed_form():
    assert not initial_kernel.has_closed_form(case("ring-relu", "initial.mean=[0, 0, 0.1]"))


@given(seed=st.integers(0, 10_000), gamma=st.floats(0, 0.99), end=st.floats(1e-3, 1e4))
def test_the_solution_is_the_matrix_exponential(seed, gamma, end):
    process, law = random_process(seed, gamma=gamma), mf.Gaussian([0.4, 0, 0, 0], [1, 1, 1, 1])
    problem = mf.Problem(process, mf.Network("relu", alpha=2), law, [0, end / 7, end])
    K, start = initial_kernel.closed_form(problem)
    generator = K @ np.diag(process.mu) @ (np.eye(6) - gamma * process.P.toarray())
    exact = [process.true_value + expm(-t * generator) @ (start - process.true_value) for t in problem.times]
    result = mf.solve(problem, "kernel")
    assert result.status == "ok"
    np.testing.assert_allclose(result.value, exact, atol=1e-10 * problem.scale(start))


@given(seed=st.integers(0, 10_000), end=st.sampled_from([1.0, 1e2, 1e4, 1e7]), size=st.integers(2, 12))
def test_the_estimate_covers_the_error_of_quadrature(seed, end, size):
    law = mf.Gaussian([0, 0, 0], [1, 2, 1])
    problem = mf.Problem(random_process(seed, size, 1), mf.Network("erf"), law, [0, end / 10, end])
    exact, result = (mf.solve(problem.replace(network=mf.Network(f)), "kernel") for f in ("erf", ERF_BY_QUADRATURE))
    assert result.status == "ok"
    assert np.abs(result.value - exact.value).max() / problem.scale(0) <= result.error_estimate + exact.error_estimate


def test_the_result_starts_where_the_pde_does_and_keeps_its_moments():
    law = mf.Mixture([mf.Uniform([0, 0, 0], [2, 1, 1]), mf.Gaussian([-1, 1, 0], [1, 1, 1])], [3, 1])
    problem = case("walk5").replace(initial=law, times=[0, 1e-3])
    lazy, pde = mf.solve(problem, "kernel"), mf.solve(problem, "characteristics")
    assert np.abs(lazy.value[0]).max() > 0.1
    np.testing.assert_allclose(lazy.value, pde.value, atol=lazy.error_estimate + pde.error_estimate)
    np.testing.assert_allclose(lazy.second_moment, [[1.5, 0.75, 0.5]] * 2)
    np.testing.assert_array_equal(lazy.film.value[[0, -1]], lazy.value)
    with pytest.raises(mf.InputError, match="no density"):
        lazy.sample(0, 1)


def test_the_pde_is_this_far_from_its_lazy_limit():
    problem = case("ring-lazy", "network.alpha=10")
    lazy, pde = mf.solve(problem, "kernel"), mf.solve(problem, "characteristics")
    assert lazy.status == pde.status == "ok"
    assert np.abs(lazy.value - pde.value).max() / problem.scale(0) == pytest.approx(3.5e-2, rel=0.25)
    # The limit does not depend on α, and the case's own answer is for α = 30.
    assert error_against_expected(lazy, "ring-lazy") == pytest.approx(7.1e-3, rel=0.25)


def test_huge_times_reach_the_true_value():
    result = mf.solve(case("walk5", "solve.times=[0, 1e9, 1e30, 1e300]"), "kernel")
    assert result.status == "ok"
    np.testing.assert_allclose(result.value[1:], [np.arange(1, 6) / 6] * 3, atol=1e-12)


def test_a_kernel_of_low_rank_stays_at_the_least_squares_fixed_point():
    problem = case("ring-tanh", 'network.activation="linear"', "solve.times=[0, 1e5, 1e9, 1e30]")
    process, result = problem.process, mf.solve(problem, "kernel")
    basis = np.column_stack([process.inputs, np.ones(30)])
    weighted = basis.T * process.mu
    fixed = basis @ np.linalg.solve(weighted @ (basis - 0.9 * process.P @ basis), weighted @ process.r)
    np.testing.assert_allclose(result.value[1:], [fixed] * 3, atol=1e-12)
    # By 1e30 an eigenvalue hidden in round-off would have changed the answer, and the result says so.
    assert (result.status, result.valid_until) == ("unresolved", 1e9)
    assert "round-off" in result.message


def test_states_that_are_never_visited_follow_the_others():
    chain = np.array([[0, 1, 0], [0, 0.5, 0.5], [0, 0.5, 0.5]])
    process = mf.Process.from_arrays(chain, np.array([5.0, 1, -2]), [[0.0], [1], [2]], gamma=0.5)
    process = replace(process, given_mu=np.array([0, 0.5, 0.5]))
    problem = mf.Problem(process, mf.Network("erf"), mf.Gaussian([0] * 3, [1] * 3), [1e6, 1e40])
    K, result = initial_kernel.closed_form(problem)[0], mf.solve(problem, "kernel")
    assert result.status == "ok"
    np.testing.assert_allclose(result.value, [K[:, 1:] @ np.linalg.solve(K[1:, 1:], process.true_value[1:])] * 2)


@pytest.mark.parametrize("end", [100, 1e15])
@pytest.mark.parametrize("law", [mf.Gaussian([0, 0], [1, 1]), mf.Uniform([-(3**0.5)] * 2, [3**0.5] * 2)])
def test_off_policy_divergence_is_reported_with_its_time(law, end):
    result = mf.solve(doubling_chain(mf.Network("linear", bias=False), law, [0, 1, end]), "kernel")
    # V = (1, 2) x with dx/dt = 2(0.9 + 0.68 x), and ‖V*‖∞ = 1.
    assert result.status == "diverged"
    assert result.diverged_at == pytest.approx(np.log1p(500 * 0.68 / 0.9) / 1.36, rel=1e-3)
    assert result.time.tolist() == [0, 1]
    assert result.film.time[-1] < result.diverged_at
    assert result.value[1, 0] == pytest.approx(0.9 / 0.68 * np.expm1(1.36), abs=result.error_estimate)


def test_the_residual_gradient_does_not_diverge_off_policy():
    problem = doubling_chain(mf.Network("linear", bias=False), mf.Gaussian([0, 0], [1, 1]), [1e6])
    assert mf.solve(problem.replace(rule=mf.ResidualGradient()), "kernel").status == "ok"


def test_a_tolerance_beyond_the_budget_is_unresolved():
    result = mf.solve(case("ring-tanh", "solve.tolerance=1e-9", "solve.budget=0.01"), "kernel")
    assert result.status == "unresolved"
    assert "solve.budget" in result.message


def test_a_large_chain_is_refused_with_another_method():
    size = 20_000
    chain = sparse.eye_array(size, k=1) + sparse.eye_array(size, k=1 - size)
    problem = case("ring-tanh").replace(
        process=mf.Process.from_arrays(chain, np.ones(size), np.arange(size), gamma=0.9)
    )
    for call in (lambda: mf.solve(problem, "kernel"), lambda: kernel.forecast(problem)):
        with pytest.raises(mf.InputError, match=r"20,000 states.*characteristics"):
            call()


def test_three_ranks_give_the_serial_numbers(tmp_path):
    script = (
        "import sys, numpy, meanfield as mf; from mpi4py import MPI; world = MPI.COMM_WORLD\n"
        "result = mf.solve(mf.Problem.from_file(sys.argv[1]), 'kernel', comm=world)\n"
        "numpy.save(f'{sys.argv[2]}/{world.rank}.npy', result.value)"
    )
    line = [*launcher(3), sys.executable, "-c", script, CASES / "walk5" / "problem.toml", tmp_path]
    subprocess.run(line, check=True, timeout=200)
    serial = mf.solve(case("walk5"), "kernel")
    for rank in range(3):
        np.testing.assert_allclose(np.load(tmp_path / f"{rank}.npy"), serial.value, atol=1e-13)


def test_a_stopped_refinement_resumes_to_the_same_numbers(tmp_path):
    line = ["solve", CASES / "walk5" / "problem.toml", "--method", "kernel", "--out", tmp_path / "run", "--resume"]
    assert command(*line, "--wall-time", "0.001").returncode == 4
    assert command(*line).returncode == 0
    np.testing.assert_array_equal(mf.load(tmp_path / "run").value, mf.solve(case("walk5"), "kernel").value)
