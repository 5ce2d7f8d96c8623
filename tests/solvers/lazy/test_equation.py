"""The lazy limit under control, target networks, rates and an output bias, and unstable rest points."""

import numpy as np
import pytest
from scipy.integrate import solve_ivp
from scipy.linalg import expm
from support import case

import meanfield as mf


@pytest.mark.parametrize("own_rule", [False, True])
def test_a_target_network_follows_the_exact_recursion(own_rule):
    problem = case("walk5", "network.activation=relu", "learning.target_period=3", "solve.times=[0, 3, 6, 30]")
    process, problem = problem.process, problem.replace(tolerance=1e-7)
    if own_rule:
        rule = mf.CustomRule(lambda f, target=None: process.mu * (process.bellman(f if target is None else target) - f))
        problem = problem.replace(rule=rule)
    kept = expm(-3 * mf.tangent_kernel(problem) * process.mu)
    period = kept + (np.eye(5) - kept) @ process.P.toarray()
    exact = [process.true_value - np.linalg.matrix_power(period, n) @ process.true_value for n in (0, 1, 2, 10)]
    result = mf.solve(problem, "kernel")
    assert result.status == "ok"
    np.testing.assert_allclose(result.value, exact, atol=1e-9 if own_rule else 1e-13)


@pytest.mark.parametrize("name", ["river-q", "river-policy"])
def test_control_is_the_flow_of_its_drive_under_the_kernel(name):
    problem = case(name, *["network.activation=erf"] * (name == "river-policy"), "solve.tolerance=1e-6")
    kernel, times = mf.tangent_kernel(problem), problem.times
    path = solve_ivp(
        lambda _, f: kernel @ problem.drive(f), times[[0, -1]], np.zeros(12), t_eval=times, rtol=1e-10, atol=1e-10
    )
    result = mf.solve(problem, "kernel")
    assert result.status == "ok"
    np.testing.assert_allclose(result.output.reshape(len(times), -1), path.y.T, atol=1e-6)


def test_rates_and_a_decaying_output_bias():
    process = mf.Process.from_arrays([[1.0]], [1.0], [1.0], gamma=0.5)
    dynamics = mf.Dynamics(output_rate=0.5, inner_rate=3, output_bias_rate=2, output_bias_decay=0.3)
    network, law = mf.Network("linear", bias=False, output_bias=True), mf.Gaussian([0, 0], [1, 2])
    result = mf.solve(mf.Problem(process, network, law, [0, 0.7], dynamics=dynamics, initial_output_bias=0.4), "kernel")
    # The neurons' output, b₀ and the constant 1, with K = 0.5 × 4 + 3 × 1.
    generator = np.outer([5, 2, 0], [-0.5, -0.5, 1]) - np.diag([0, 0.6, 0])
    assert result.value[:, 0] == pytest.approx([0.4, (expm(0.7 * generator) @ [0, 0.4, 1])[:2].sum()], abs=1e-12)


def test_noise_and_decay_have_no_frozen_kernel():
    with pytest.raises(mf.InputError, match=r"network\.alpha"):
        mf.solve(case("noisy-tanh"), "kernel")


@pytest.mark.parametrize("method", [None, "characteristics", "kernel"])
@pytest.mark.parametrize("gamma", [0.3, 0.9])
def test_an_unstable_rest_point_is_named_with_its_rate(method, gamma):
    process = mf.Process.from_arrays([[0, 1], [0, 1]], [0, 0], [1.0, 2.0], gamma=gamma, mu=[0.9, 0.1])
    result = mf.solve(
        mf.Problem(process, mf.Network("linear", bias=False), mf.Gaussian([0, 0], [1, 1]), [0, 2]), method
    )
    rate = 2 * (2.2 * gamma - 1.3)
    assert result.status == "ok"
    assert ("unstable" in result.message) == (rate > 0)
    assert result.details.get("unstable_rate") == (pytest.approx(rate) if rate > 0 else None)
