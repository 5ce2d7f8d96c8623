"""The tangent kernel, and the quantities of Theorems 1a and 1b."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.integrate import solve_ivp
from support import case

import meanfield as mf
from meanfield.analysis.lazy import LazyLimit, kernel_along, kernel_drift, tangent_kernel, with_variance_n


def random_limit(seed, rank, gamma=0.9, rule=None, start=0.0):
    rng = np.random.default_rng(seed)
    process = mf.Process.from_arrays(rng.dirichlet(np.ones(7), 7), rng.normal(size=7), np.arange(7.0), gamma=gamma)
    jacobian = rng.normal(size=(7, rank))
    return LazyLimit(process, jacobian @ jacobian.T, start * rng.normal(size=7), rule), jacobian


@pytest.mark.parametrize("name", ["ring-tanh", "ring-bump"])
def test_the_kernel_of_a_network_is_the_gram_matrix_of_its_jacobian(name):
    problem = case(name)
    neurons, s = problem.initial.draw(5, 0), problem.process.inputs

    def value(flat):
        a, w, *b = flat.reshape(5, -1).T
        return (np.tanh(s * w + b[0]) if b else np.exp(-((s - w) ** 2) / 0.18)) @ a / 5

    jacobian = np.array([value(neurons.ravel() + 1e-20j * e).imag * 1e20 for e in np.eye(neurons.size)]).T
    np.testing.assert_allclose(tangent_kernel(problem, neurons), 5 * jacobian @ jacobian.T, atol=1e-12)


def test_the_kernel_of_the_law_meets_the_tolerance():
    exact = tangent_kernel(problem := case("ring-tanh", 'network.activation="erf"'))
    twice = problem.replace(initial=mf.Mixture([problem.initial] * 2))  # the same law, without a closed form
    assert 0 < np.abs(tangent_kernel(twice) - exact).max() < 1e-3 * exact.max()
    with pytest.raises(mf.InputError, match="budget"):
        tangent_kernel(twice.replace(tolerance=1e-10, budget=0.01))


def test_the_kernel_along_a_run_gives_the_slope_of_the_value():
    problem = case("ring-tanh", "solve.times=[0, 49.99, 50, 50.01]", "solve.tolerance=1e-8", "particles.width=32")
    result = mf.solve(problem, "particles")
    kernels, slope = kernel_along(result), (result.value[3] - result.value[1]) / 0.02
    np.testing.assert_allclose(kernels[2] @ problem.drive(result.value[2]), slope, atol=1e-8)
    assert np.abs(kernels[0] @ problem.drive(result.value[2]) - slope).max() > 1e-3
    assert kernel_drift(result)[0] == 0 < 0.1 < kernel_drift(result)[2]
    assert not kernel_drift(mf.solve(case("ring-bump"), "kernel")).any()


def test_variance_n_is_the_usual_network_with_output_weights_of_that_variance():
    problem = case("walk5", "particles.width=16", "solve.times=[0, 5]", "solve.tolerance=1e-7")
    result, s = mf.solve(with_variance_n(problem), "particles"), problem.process.inputs

    def value(theta):
        a, w, b = theta.reshape(3, -1)
        return np.tanh(s * w + b) @ (4 * a) / 16  # the output weight 4a has variance 16

    def descent(_, theta):
        jacobian = np.array([value(theta + 1e-20j * e).imag * 1e20 for e in np.eye(48)])
        return jacobian @ problem.drive(value(theta))

    end = solve_ivp(descent, (0, 5), result.neurons(0)[0].T.ravel(), rtol=1e-9, atol=1e-9).y[:, -1]
    np.testing.assert_allclose(result.value[-1], value(end), atol=1e-6)


@given(seed=st.integers(0, 10_000), rank=st.integers(1, 6))
def test_the_projection_and_the_norm(seed, rank):
    limit, jacobian = random_limit(seed, rank)
    f, w = limit.process.true_value, np.arange(1.0, rank + 1)
    assert (limit.rank, limit.overparametrised) == (rank, False)
    np.testing.assert_allclose(limit.project(jacobian @ w), jacobian @ w, atol=1e-9)
    np.testing.assert_allclose(jacobian.T @ (limit.process.mu * (f - limit.project(f))), 0, atol=1e-9)
    assert limit.rkhs_norm([jacobian @ w, f, 0 * f]) == pytest.approx([np.linalg.norm(w), np.inf, 0])


@given(seed=st.integers(0, 10_000), rank=st.integers(1, 6), gamma=st.floats(0, 0.99), lambda_=st.floats(0, 1))
def test_learning_ends_at_a_fixed_point_within_the_bound(seed, rank, gamma, lambda_):
    limit, _ = random_limit(seed, rank, gamma, mf.TD(lambda_), start=seed % 2)
    process = limit.process
    np.testing.assert_allclose(limit.value(100 / limit.rate)[0], limit.fixed_point, atol=1e-8)
    assert process.norm(limit.fixed_point - process.true_value) <= limit.bound * (1 + 1e-9)


def test_the_bound_is_the_papers_and_the_projected_residual_vanishes():
    limit, _ = random_limit(0, 3)
    process, fixed = limit.process, limit.fixed_point
    assert limit.bound == pytest.approx(process.norm(limit.project(process.true_value) - process.true_value) / 0.1)
    np.testing.assert_allclose(limit.project(process.bellman(fixed) - fixed), 0, atol=1e-12)


@given(seed=st.integers(0, 10_000), gamma=st.floats(0, 0.99))
def test_the_rkhs_error_falls_at_least_at_the_guaranteed_rate(seed, gamma):
    limit, _ = random_limit(seed, 12, gamma)
    times, root = np.linspace(0, 10 / limit.rate, 30), np.sqrt(limit.process.mu)
    squares = limit.rkhs_norm(limit.value(times) - limit.process.true_value) ** 2
    assert limit.overparametrised
    assert (squares <= squares[0] * np.exp(-limit.guaranteed_rate * times) * (1 + 1e-9)).all()
    contraction = 2 * (1 - gamma) * np.linalg.eigvalsh(root[:, None] * limit.kernel * root)[0]
    assert contraction * (1 - 1e-9) <= limit.guaranteed_rate <= limit.rate * (1 + 1e-9)


def test_the_rate_is_the_late_slope():
    limit, _ = random_limit(3, 12)
    early, late = limit.rkhs_norm(limit.value(np.array([20, 30]) / limit.rate) - limit.process.true_value) ** 2
    assert np.log(early / late) == pytest.approx(10, rel=1e-3)


def test_what_the_theorems_do_not_cover_is_refused():
    limit, _ = random_limit(0, 3)
    off_policy = replace(limit.process, given_mu=np.arange(1, 8) / 28)
    for other in (LazyLimit(off_policy, limit.kernel), random_limit(0, 3, rule=mf.ResidualGradient())[0]):
        with pytest.raises(mf.InputError, match="invariant"):
            _ = other.bound
    for kernel in (-limit.kernel, np.triu(limit.kernel), np.eye(3)):
        with pytest.raises(mf.InputError, match="kernel"):
            LazyLimit(limit.process, kernel)
    with pytest.raises(mf.InputError, match="a, w, b"):
        tangent_kernel(case("walk5"), np.ones((3, 5)))


def test_a_density_and_its_characteristics_give_the_same_kernels():
    problem = case("ring-bump", "solve.times=[0, 5]")
    mesh, points = (kernel_along(mf.solve(problem, method)) for method in ("fem", "characteristics"))
    assert np.linalg.norm(mesh[1] - points[1]) < 0.2 * np.linalg.norm(points[1] - points[0])
    assert np.linalg.norm(mesh[0] - tangent_kernel(problem)) < 0.02 * np.linalg.norm(mesh[0])
