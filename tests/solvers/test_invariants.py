"""What the particle equations satisfy exactly: an energy identity, a conserved quantity, descent, a closed form."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.integrate import simpson, solve_ivp
from support import case

import meanfield as mf
from meanfield.model.parametric import spiral
from meanfield.solvers.parametric import parametric_td


def particles(problem, times, tolerance=1e-8):
    result = mf.solve(problem.replace(times=times, tolerance=tolerance, particles=mf.Particles(32)), "particles")
    assert result.status == "ok"
    return result


def residuals(result):
    process = result.problem.process
    return np.array([process.bellman(value) - value for value in result.value])


@pytest.mark.parametrize(("name", "alpha"), [("ring-tanh", 1), ("ring-tanh", 3), ("ring-bump", 0.5), ("walk5", 2)])
def test_the_energy_of_the_output_weights_changes_by_the_work_of_the_residual(name, alpha):
    result = particles(case(name, f"network.alpha={alpha}"), np.linspace(0, 4, 65))
    work = simpson((result.value * residuals(result)) @ result.mu, x=result.time) / alpha**2
    assert abs(work) > 1e-3
    assert (result.second_moment[-1, 0] - result.second_moment[0, 0]) / 2 == pytest.approx(work, rel=1e-6)


def test_each_relu_neuron_keeps_its_balance():
    result = particles(case("ring-tanh", 'network.activation="relu"'), [0, 30], 1e-5)
    before, after = (result.neurons(t)[0] ** 2 for t in result.time)
    assert np.abs(after[:, 0] - before[:, 0]).max() > 1
    np.testing.assert_allclose(after @ [1, -1, -1], before @ [1, -1, -1], atol=1e-4)


@pytest.mark.parametrize("method", ["particles", "characteristics", "kernel"])
@pytest.mark.parametrize(("gamma", "rule"), [(0.0, mf.TD()), (0.95, mf.ResidualGradient())])
def test_the_residual_never_rises_under_a_gradient_rule(method, gamma, rule):
    problem = case("ring-tanh", f"process.gamma={gamma}", "particles.width=32", "solve.tolerance=0.02")
    result = mf.solve(problem.replace(rule=rule, times=[0, *np.geomspace(1, 2000 if gamma else 200, 20)]), method)
    norms = problem.process.norm(residuals(result))
    assert (np.diff(norms) < 0).all()
    assert norms[-1] < 0.9 * norms[0]


def test_the_residual_can_rise_under_td():
    process, model = spiral()
    run = parametric_td(process, model, [0, 20], tolerance=1e-3)
    first, last = (process.norm(process.bellman(value) - value) for value in run.value)
    assert last > 1.3 * first


@pytest.mark.parametrize("alpha", [1.0, 4.0])
def test_characteristics_give_the_linear_neurons_hyperbolic_rotation(alpha):
    ring, std, times = case("ring-tanh"), np.array([1.0, 0.6]), [0, 5, 20, 100]
    process = replace(
        ring.process, transitions=replace(ring.process.transitions, reward=5 * ring.process.transitions.reward)
    )
    s = process.inputs[:, 0]

    def value(C):
        return alpha * 0.5 * (std**2).sum() * np.sinh(2 * C) * s

    def slope(_, C):
        return [process.mu * (process.bellman(value(C[0])) - value(C[0])) @ s / alpha]

    angles = solve_ivp(slope, (0, 100), [0.0], t_eval=times, rtol=1e-11, atol=1e-12).y[0]
    network = mf.Network("linear", bias=False, alpha=alpha)
    result = mf.solve(mf.Problem(process, network, mf.Gaussian([0, 0], std), times, 2e-4), "characteristics")
    assert result.status == "ok"
    assert abs(angles[-1]) > 0.1
    assert np.abs(result.value - [value(C) for C in angles]).max() <= result.error_estimate * result.problem.scale(0)
    for t, C, moment in zip(times, angles, result.second_moment, strict=True):
        rotation = np.array([[np.cosh(C), np.sinh(C)], [np.sinh(C), np.cosh(C)]])
        np.testing.assert_allclose(moment, rotation**2 @ std**2, rtol=2e-3)
        np.testing.assert_allclose(result.neurons(t)[0], result.neurons(0)[0] @ rotation, atol=0.02)
