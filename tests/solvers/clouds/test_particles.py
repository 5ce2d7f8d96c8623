"""Activations, sums over a cloud, and the particle flow."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.integrate import solve_ivp
from scipy.special import erf, expit
from support import case

import meanfield as mf
from meanfield.neurons.activations import NAMES
from meanfield.neurons.features import Features, Responses
from meanfield.neurons.skeleton import skeleton
from meanfield.neurons.strides import find_strides
from meanfield.solvers.clouds.flow import Flow
from meanfield.solvers.clouds.steppers import Cloud, FlowStepper

EXACT = {
    "tanh": (np.tanh, lambda z: 1 - np.tanh(z) ** 2),
    "sigmoid": (expit, lambda z: expit(z) * expit(-z)),
    "erf": (erf, lambda z: 2 / np.sqrt(np.pi) * np.exp(-z * z)),
    "relu": (lambda z: np.maximum(z, 0), lambda z: (z > 0) * 1.0),
    "softplus": (lambda z: np.logaddexp(0, z), expit),
    "linear": (lambda z: z, np.ones_like),
    "gaussian": (np.exp, np.exp),
}


@pytest.mark.parametrize("name", NAMES)
def test_profiles_equal_the_library_functions(name):
    z = np.concatenate([np.linspace(-40, 40, 8001), [-1e6, -800, 0, 1e-9], [800, 1e6]])
    computed = Features(name, np.array([[0.0 if name == "gaussian" else 1.0]]), 2.0).evaluate(z[None])[:, 0]
    for ours, exact in zip(computed, EXACT[name], strict=True):
        np.testing.assert_allclose(ours, exact(-z * z / 8 if name == "gaussian" else z), rtol=1e-14, atol=1e-14)


@given(
    st.sampled_from(["tanh", "sigmoid"]),
    st.sampled_from([(30,), (700,), (5, 5), (9, 3, 2)]),
    st.sampled_from([0.01, 3, 40, 1e4]),
    st.sampled_from([0, 1e-11, 1e-5]),
    st.integers(0, 99),
)
def test_striding_over_a_lattice_of_states_changes_nothing(name, shape, spread, jitter, seed):
    rng = np.random.default_rng(seed)
    grid = np.indices(shape).reshape(len(shape), -1).T / shape - 0.3
    inputs = np.column_stack([grid + jitter * rng.standard_normal(grid.shape), np.ones(len(grid))])
    w = spread * rng.standard_normal((inputs.shape[1], 37))
    assert bool(len(find_strides(inputs).strides)) == (jitter == 0)
    for ours, exact in zip(Features(name, inputs, None).evaluate(w), EXACT[name], strict=True):
        np.testing.assert_allclose(ours, exact(inputs @ w), rtol=0, atol=2e-13 * max(1, spread))


@pytest.mark.parametrize("name", ["tanh", "erf", "gaussian"])
def test_a_cloud_too_wide_to_remember_gives_the_same_sums(name, monkeypatch):
    problem = with_activation(name)
    theta, direction = (problem.initial.draw(6001, seed).T.copy() for seed in (0, 1))
    flows = [Flow(problem, np.full(6001, 1 / 6001))]
    for limit in "CACHED", "_HELD":
        monkeypatch.setattr(f"meanfield.neurons.features.{limit}", 0)
    flows.append(Flow(problem, flows[0].weights))
    whole, in_tiles = ([*flow(theta), flow.tangent(direction, theta), flow.tangent(theta, direction)] for flow in flows)
    for one, other in zip(whole, in_tiles, strict=True):
        np.testing.assert_allclose(one, other, rtol=0, atol=1e-14)


@pytest.mark.parametrize(("name", "width"), [("tanh", None), ("softplus", None), ("gaussian", 0.3), ("gaussian", 1e-3)])
def test_a_skeleton_of_many_states_gives_the_sums_of_all(name, width):
    """Also as the neurons leave the box that it was fitted on, and where no few states will do."""
    size = 2 if width else 3
    problem = mf.Problem(mf.builtins.ring(800), mf.Network(name, width=width), mf.Gaussian([0] * size, [1] * size), [1])
    weights, direction = np.full(300, 1 / 300), problem.initial.draw(300, 1).T.copy()
    quick, exact = Flow(problem.replace(tolerance=1e-7), weights), Flow(problem.replace(tolerance=1e-9), weights)
    for stretch in 1, 3, 0.5, 100:
        theta = stretch * problem.initial.draw(300, 0).T
        for ours, theirs in zip(
            *([*flow(theta), flow.tangent(theta, direction)] for flow in (quick, exact)), strict=True
        ):
            np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-7 * np.abs(theirs).max())
        if stretch == 1 and name == "tanh":
            assert quick.responses.counted_states < 200


def test_a_skeleton_that_misses_its_probes_is_given_up(monkeypatch):
    problem = case("ring-relu", "network.activation='tanh'", "solve.tolerance=1e-7")
    monkeypatch.setattr("meanfield.neurons.skeleton.skeleton", lambda *fit: skeleton(*fit[:3], 1e-2))
    theta = problem.initial.draw(64, 0).T.copy()
    value = Flow(problem, np.full(64, 1 / 64)).output(theta)
    np.testing.assert_allclose(value, plain_output(problem, theta).mean(axis=1), rtol=0, atol=1e-13)


def with_activation(name, alpha=1.0):
    network = mf.Network(name, alpha=alpha, width=0.7 if name == "gaussian" else None)
    size = 3 if name == "gaussian" else 4
    return case("gridworld").replace(network=network, initial=mf.Gaussian(np.zeros(size), np.ones(size)))


def plain_output(problem, theta):
    """a σ (S, n), written without the library."""
    inputs, name = problem.process.inputs, problem.network.activation
    if name == "gaussian":
        return theta[0] * np.exp(-((inputs[:, :, None] - theta[1:]) ** 2).sum(axis=1) / (2 * 0.7**2))
    return theta[0] * EXACT[name][0](inputs @ theta[1:-1] + theta[-1])


@given(st.sampled_from(list(NAMES)), st.floats(1, 50), st.sampled_from([1, 7, 1500]), st.integers(0, 99))
def test_the_velocity_is_the_gradient_of_the_potential(name, alpha, width, seed):
    problem = with_activation(name, alpha)
    theta, process = problem.initial.draw(width, seed).T.copy(), problem.process
    flow = Flow(problem, np.full(width, 1 / width))
    velocity, value = flow(theta)
    np.testing.assert_allclose(value, alpha * plain_output(problem, theta).mean(axis=1), atol=1e-12 * alpha)
    c = process.mu * (process.bellman(value) - value) / alpha
    steps = 1e-7 * np.eye(len(theta))[:, :, None]
    jacobian = np.array([plain_output(problem, theta + h) - plain_output(problem, theta - h) for h in steps]) / 2e-7
    np.testing.assert_allclose(velocity, c @ jacobian, atol=1e-6)
    np.testing.assert_allclose(flow.kernel(theta), np.einsum("dsn,dtn->st", jacobian, jacobian) / width, atol=1e-5)
    drives, gain = np.random.default_rng(seed).standard_normal((len(c), 3)), np.arange(1.0, len(theta) + 1)
    weighted = np.einsum("d,dsn,dtn->st", gain, jacobian, jacobian) / width
    np.testing.assert_allclose(flow.kernel(theta, gain), weighted, atol=1e-4)
    np.testing.assert_allclose(flow.kernel(theta, gain, drives), drives.T @ weighted @ drives, atol=1e-3)
    directions = np.random.default_rng(seed).standard_normal((2, *theta.shape))
    terms = np.einsum("dsn,kdn->skn", jacobian, directions).reshape(len(c), -1)
    along = terms @ terms.T / width
    np.testing.assert_allclose(flow.kernel_along(theta, directions), along, atol=1e-4)
    np.testing.assert_allclose(flow.kernel_along(theta, directions, drives), drives.T @ along @ drives, atol=1e-3)
    np.testing.assert_allclose(flow.kernel_times(theta, drives), flow.kernel(theta) @ drives, atol=1e-9)
    np.testing.assert_allclose(
        flow.tangent(theta, velocity), alpha * np.einsum("dsn,dn->s", jacobian, velocity) / width, atol=1e-5
    )


@pytest.mark.parametrize("size", range(1, 11))
def test_the_velocity_is_right_for_any_number_of_weights(size):
    rng = np.random.default_rng(size)
    inputs, theta, c = rng.normal(size=(9, size)), rng.normal(size=(1 + size, 21)), rng.normal(size=9)
    sigma = np.tanh(inputs @ theta[1:])
    exact = np.vstack([c @ sigma, theta[0] * ((inputs.T * c) @ (1 - sigma**2))])
    velocity = Responses(Features("tanh", inputs, None), np.ones(21)).velocity(theta, c)
    np.testing.assert_allclose(velocity, exact, rtol=0, atol=1e-13)


def by_scipy(flow, theta, times, accuracy):
    def rate(_, flat):
        return flow(flat.reshape(theta.shape).copy())[0].ravel()

    path = solve_ivp(rate, (0, times[-1]), theta.ravel(), t_eval=times, rtol=accuracy, atol=accuracy)
    return [flat.reshape(theta.shape).copy() for flat in path.y.T]


@pytest.mark.parametrize(("width", "last"), [(128, 4), pytest.param(1024, 5, marks=pytest.mark.full)])
def test_long_horizons_take_few_stages_and_agree_with_rk45(width, last):
    problem = case("ring-tanh", "solve.times=[1, 10, 100, 1e3, 1e4, 1e5, 1e6]", f"particles.width={width}")
    result = mf.solve(problem, "particles")
    flow = Flow(problem, np.full(width, 1 / width))
    explicit = [
        flow.output(theta)
        for theta in by_scipy(flow, problem.initial.draw(width, 0).T, problem.times[: last + 1], 1e-8)
    ]
    assert result.status == "ok"
    assert np.abs(result.value[: last + 1] - explicit).max() < 1e-3
    assert result.stages <= (4000 if width == 1024 else 8000)


def test_the_implicit_step_is_chosen_only_where_it_pays():
    problem = case("walk5")
    stepper = FlowStepper(problem, Cloud.of(problem.initial.draw(64, 0)), 1e-5)
    stepper.run_to(20)
    assert not stepper.state.implicit
    stepper.run_to(1e6)
    assert stepper.state.implicit
    np.testing.assert_allclose(stepper.output, np.arange(1, 6) / 6, atol=1e-6)


@given(st.integers(1, 10_000), st.integers(1, 5), st.booleans())
def test_a_draw_does_not_depend_on_how_it_is_shared(half, ranks, doubled):
    law = mf.Mixture([mf.Gaussian([1, 0], [1, 2]), mf.Uniform([0, 0], [2, 1])])
    shares = [slice(2 * half * k // ranks, 2 * half * (k + 1) // ranks) for k in range(ranks)]
    whole = law.draw(2 * half, 3, doubled)
    np.testing.assert_array_equal(np.vstack([law.draw(2 * half, 3, doubled, share) for share in shares]), whole)
    assert doubled == np.allclose(whole[::2, 0] + whole[1::2, 0], 2)


def test_doubling_is_refused_without_its_symmetry():
    lopsided = mf.Mixture([mf.Gaussian([1, 1, 0], [1, 1, 1]), mf.Gaussian([-1, -1, 0], [1, 1, 1])])
    with pytest.raises(mf.InputError, match="not symmetric"):
        case("walk5").replace(initial=lopsided, particles=mf.Particles(doubled=True))
