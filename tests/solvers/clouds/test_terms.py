"""Every term and rule in the clouds' steppers, against code written without the library and against exact answers."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.integrate import solve_ivp
from support import case, error_against_expected

import meanfield as mf
from meanfield.solvers.clouds.curvature import contraction_roots
from meanfield.solvers.clouds.steppers import Cloud, FlowStepper, GradientStepper
from meanfield.stepping.learning.brownian import BrownianPath
from meanfield.stepping.schemes import ROS2, ROS34PW2, DormandPrince

TERMS = (
    "network.output_bias=true",
    "network.alpha=2",
    "initial.output_bias=0.3",
    "learning.decay=0.02",
    "learning.output_rate=0.5",
    "learning.inner_rate=3",
    "learning.output_bias_rate=0.7",
    "learning.output_bias_decay=0.1",
)


def plain(problem, y, target=None):
    """V and dy/dt for tanh under TERMS."""
    process, (a, w, b), bias = problem.process, y[:-1].reshape(3, -1), y[-1]
    x = process.inputs[:, 0]
    sigma = np.tanh(np.outer(x, w) + b)
    value = 2 * sigma @ a / len(a) + bias
    c = process.mu * (process.r + process.gamma * process.P @ (value if target is None else target) - value) / 2
    v = [c @ sigma, a * ((c * x) @ (1 - sigma**2)), a * (c @ (1 - sigma**2))]
    drift = np.array([[0.5], [3], [3]]) * (np.array(v) - 0.02 * np.array([a, w, b]))
    return value, np.append(drift, 0.7 * (2 * c.sum() - 0.1 * bias))


@pytest.mark.parametrize("period", [None, 2.5])
def test_the_flow_follows_rates_decay_bias_and_target(period):
    problem = case("walk5", *TERMS, "particles.width=8", "solve.times=[10]", "solve.tolerance=1e-7")
    problem = problem.replace(dynamics=mf.Dynamics(**vars(problem.dynamics) | {"target_period": period}))
    y = np.append(problem.initial.draw(8, 0).T, 0.3)
    for _ in range(4):
        target = plain(problem, y)[0] if period else None
        path = solve_ivp(lambda _, y, f: plain(problem, y, f)[1], (0, 2.5), y, args=[target], rtol=1e-11, atol=1e-11)
        y = path.y[:, -1]
    result = mf.solve(problem, "particles")
    assert result.status == "ok"
    np.testing.assert_allclose(result.value[-1], plain(problem, y)[0], atol=1e-6)
    np.testing.assert_allclose(result.neurons(10)[0].T.ravel(), y[:-1], atol=1e-5)


@pytest.mark.parametrize("states", [5, 200])
def test_implicit_steps_reach_the_rest_point_with_every_term(states):
    problem = case("walk5", *TERMS, "solve.times=[1e6]", "solve.budget=4").replace(process=mf.builtins.ring(states))
    stepper = FlowStepper(problem, Cloud.of(problem.initial.draw(16, 0)), 1e-4)
    stepper.run_to(1e6)
    assert stepper.state.implicit
    assert stepper.stages < 5000
    assert np.abs(plain(problem, stepper.y)[1]).max() < 1e-6


def test_gradient_steps_have_pytorchs_momentum():
    problem = case("walk5", *TERMS, "learning.target_period=0.3")
    theta = problem.initial.draw(8, 0)
    y, buffer = np.append(theta.T, 0.3), 0.0
    for step in range(12):
        if step % 3 == 0:
            target = plain(problem, y)[0]
        buffer = 0.8 * buffer + plain(problem, y, target)[1]
        y = y + 0.1 * buffer
    stepper = GradientStepper(problem, Cloud.of(theta), 0.1, None, 0, momentum=0.8)
    for time in 0.9, 1.2:  # 3 × 0.3 is not quite 0.9
        stepper.run_to(time)
    assert stepper.stages == 12
    np.testing.assert_allclose(stepper.y, y, atol=1e-12)


def test_a_trajectory_goes_on_from_batch_to_batch():
    """On a deterministic cycle, five batches of one visit each state once, and so add up to the full drive."""
    process = mf.Process.from_arrays(np.roll(np.eye(5), 1, 1), np.arange(5.0), np.linspace(-1, 1, 5), 0.5)
    problem = case("walk5", "solve.times=[0, 5e-6]", "particles.step=1e-6").replace(process=process)
    sampled = problem.replace(particles=mf.Particles(step=1e-6, batch=1, sampling="trajectory"))
    full, along = (mf.solve(each, "particles") for each in (problem, sampled))
    np.testing.assert_allclose(np.diff(along.value, axis=0), np.diff(full.value, axis=0), rtol=1e-4)
    assert "sampling error" in along.message
    assert not full.message


@pytest.mark.parametrize(("scheme", "order"), [(DormandPrince(), 5), (ROS34PW2, 3), (ROS2, 2)])
def test_schemes_have_their_order_with_any_jacobian(scheme, order):
    def field(y, out):
        out[:] = y[1], -np.sin(y[0])
        return y

    exact = solve_ivp(lambda _, y: [y[1], -np.sin(y[0])], (0, 2), [1, 0], rtol=1e-13, atol=1e-14).y[:, -1]
    counts, errors = [16, 32, 64], []
    for count in counts:
        y, slope, dt = np.array([1.0, 0.0]), np.array([0.0, -np.sin(1)]), 2 / count
        for _ in range(count):
            solve = [] if order == 5 else [lambda right, dt=dt: right / (1 + scheme.diagonal * dt)]
            y, slope, *_ = scheme(field, y, slope, dt, *solve)
        errors.append(np.abs(y - exact).max())
    assert -np.polyfit(np.log(counts), np.log(errors), 1)[0] == pytest.approx(order, abs=0.4)


@settings(max_examples=10)
@given(st.integers(1, 8), st.integers(0, 99))
def test_contractions_invert_the_negative_part(size, seed):
    matrices = np.random.default_rng(seed).standard_normal((5, size, size))
    rates, axes = np.linalg.eigh(matrices := matrices + matrices.swapaxes(1, 2))
    exact = axes / (1 - rates.clip(max=0))[:, None] @ axes.swapaxes(1, 2)
    roots = contraction_roots(matrices.T.copy()).transpose(2, 0, 1)
    np.testing.assert_allclose(roots @ roots.mT, exact, atol=0.05 if size > 4 else 1e-3)


def test_a_brownian_path_is_the_same_in_any_steps():
    def path():
        return BrownianPath(lambda *node: np.random.default_rng(node).standard_normal(20_000))

    fine = np.array([path().increment(3, k) for k in range(8)])
    np.testing.assert_allclose(fine[4:6].sum(axis=0), path().increment(2, 2), atol=1e-14)
    np.testing.assert_allclose(8 * np.cov(fine), np.eye(8), atol=0.04)


def test_noisy_clouds_give_the_toys_exact_value():
    process = mf.Process.from_arrays([[1.0]], [1.0], [1.0], 0.5)
    network, dynamics = mf.Network("linear", bias=False), mf.Dynamics(noise=0.1, decay=0.5)
    problem = mf.Problem(process, network, mf.Gaussian([0, 0], [1, 1]), [1, 12], 5e-3, dynamics=dynamics)
    result = mf.solve(problem, "characteristics")
    assert result.status == "ok"
    assert np.abs(result.value[:, 0] - [0.83247088, 1.08771838]).max() <= 2 * result.error_estimate
    assert (result.series["standard_error"] > 0).all()
    assert (result.series["step_error"] > 0).all()


@pytest.mark.parametrize(
    "name",
    ["walk-relu", "walk-large", "river-policy"]
    + [pytest.param(name, marks=pytest.mark.full) for name in ("lake-relu", "river-q", "gridworld-soft-q")],
)
def test_characteristics_match_the_references(name):
    result = mf.solve(case(name), "characteristics")
    assert result.status == "ok"
    assert error_against_expected(result, name) <= result.error_estimate


def test_steps_pass_over_kinks_also_in_a_users_activation():
    leaky = mf.Activation(lambda z: np.maximum(z, 0.1 * z), lambda z: np.where(z > 0, 1.0, 0.1))
    assert leaky.has_kinks
    assert not mf.Activation(np.sin, np.cos).has_kinks
    for activation in "relu", leaky:
        result = mf.solve(case("walk-relu", "particles.width=512").replace(network=mf.Network(activation)), "particles")
        assert result.status == "ok"
        assert result.stages < 4000
