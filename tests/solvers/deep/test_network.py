"""One deep network: its velocity against autograd, its flow, its steps, and the lazy limit."""

import numpy as np
import pytest
from scipy.integrate import solve_ivp
from scipy.linalg import expm
from support import case

import meanfield as mf
from meanfield.solvers.deep.lazy import deep_kernel
from meanfield.solvers.deep.members import even_start, independent_start

SINE = mf.Activation(np.sin, np.cos)


def torch_output(torch, activation, problem, a, w, middle):
    f = {"linear": lambda h: h, "softplus": lambda h: torch.logaddexp(h, 0 * h), SINE: torch.sin}
    f = f.get(activation) or getattr(torch, activation)
    features = f(torch.tensor(problem.features.inputs) @ w)
    for matrix in middle:
        features = f(features @ matrix.T / len(a))
    return problem.network.alpha * features @ a / len(a)


@pytest.mark.parametrize("activation", ["tanh", "sigmoid", "erf", "relu", "softplus", "linear", SINE])
@pytest.mark.parametrize(("layers", "parametrisation"), [(2, "mean-field"), (3, "mup"), (6, "mup")])
def test_the_velocity_is_autograd_at_the_stated_rates(activation, layers, parametrisation):
    torch = pytest.importorskip("torch")
    width, alpha = 21, 3.0
    network = mf.Network(activation, alpha=alpha, layers=layers, parametrisation=parametrisation)
    problem = case("gridworld").replace(network=network, dynamics=mf.Dynamics(output_rate=0.5, inner_rate=2))
    learner, y = independent_start(problem, width, (0,))
    theta, middle = learner.weights(y)
    weights = [torch.tensor(part, requires_grad=True) for part in (theta[0], theta[1:], middle)]
    value = torch_output(torch, activation, problem, *weights)
    np.testing.assert_allclose(learner.output(y), value.detach(), rtol=1e-11, atol=1e-13)

    process = problem.process
    weighted = process.mu * (process.bellman(value.detach().numpy()) - value.detach().numpy())
    gradients = torch.autograd.grad(value, weights, torch.tensor(weighted))
    found = learner.weights(learner.push(y, problem.drive(learner.output(y)), np.empty_like(y)))
    rates = np.array([0.5 * width, 2 * width, 2 * width**2]) / alpha**2
    for ours, gradient, rate in zip((found.theta[0], found.theta[1:], found.middle), gradients, rates, strict=True):
        np.testing.assert_allclose(ours, rate * gradient.numpy(), rtol=0, atol=1e-11 * np.abs(ours).max())


def test_the_tangent_and_the_kernel_are_derivatives_of_the_output():
    problem = case("walk-mup", "network.layers=3", "network.output_bias=true", "learning.inner_rate=3")
    learner, y = independent_start(problem, 12, (0,))
    direction = np.random.default_rng(0).standard_normal(len(y))
    differences = (learner.output(y + 1e-6 * direction) - learner.output(y - 1e-6 * direction)) / 2e-6
    np.testing.assert_allclose(learner.tangent(y, direction), differences, atol=1e-8)
    moved = [learner.tangent(y, learner.push(y, drive, np.empty_like(y))) for drive in np.eye(5)]
    np.testing.assert_allclose(learner.kernel_times(y, np.eye(5)), moved, atol=1e-13)


def written_out(problem, weights, bias):
    """The equations of two tanh layers with weight decay and an output bias. Returns the output and the velocity."""
    (theta, (matrix,)), inputs, decay = weights, problem.features.inputs, problem.dynamics.decay
    width, first = len(matrix), np.tanh(inputs @ theta[1:])
    second = np.tanh(first @ matrix.T / width)
    output = second @ theta[0] / width + bias
    c, signal = problem.drive(output), theta[0] * (1 - second**2)
    of_theta = np.vstack([c @ second, np.einsum("s,sk,si->ki", c, inputs, signal @ matrix / width * (1 - first**2))])
    of_matrix = np.einsum("s,sj,si->ji", c, signal, first)
    return output, np.concatenate([(of_theta - decay * theta).ravel(), (of_matrix - decay * matrix).ravel(), [c.sum()]])


@pytest.mark.parametrize(("name", "step"), [("walk5", None), ("river-policy", None), ("walk5", 0.25)])
def test_particles_follow_the_equations(name, step):
    settings = ["network.layers=2", "network.output_bias=true", "learning.decay=0.05", "solve.times=[0, 3]"]
    problem = case(name, *settings, "solve.tolerance=1e-6").replace(particles=mf.Particles(10, step=step))
    learner, y = independent_start(problem, 10, (0,))

    def slope(_, y):
        return written_out(problem, learner.weights(y), y[-1])[1]

    if step:
        for _ in range(round(3 / step)):
            y = y + step * slope(0, y)
    else:
        y = solve_ivp(slope, (0, 3), y, rtol=1e-10, atol=1e-12).y[:, -1]
    result = mf.solve(problem, "particles")
    assert result.status == "ok"
    exact = problem.drive.value(written_out(problem, learner.weights(y), y[-1])[0])
    np.testing.assert_allclose(result.value[-1], exact, atol=1e-6 * np.abs(result.true_value).max())
    np.testing.assert_allclose(result.neurons(3)[0], learner.weights(y).theta.T, atol=1e-4)
    assert result.series["feature_motion_2"][0] == 0 < result.series["feature_motion_2"][1]


def test_sampled_steps_approach_the_flow():
    def value(**steps):
        problem = case("walk-mup", "solve.times=[4]").replace(particles=mf.Particles(16, **steps))
        return mf.solve(problem, "particles").value

    small, large = (np.abs(value(step=0.02, batch=n) - value()).max() for n in (1, 1000))
    assert large < 0.005 < small


@pytest.mark.parametrize("start", [independent_start, even_start])
@pytest.mark.parametrize("activation", ["relu", "sigmoid"])
def test_wide_networks_have_the_kernel_of_the_lazy_limit(start, activation):
    law = mf.Mixture([mf.Gaussian([0, 1, 0], [2, 1, 0]), mf.Uniform([-1, -2, -1], [1, 0, 2])], [1, 3])
    problem = case("walk-mup", "network.layers=3", f"network.activation={activation}").replace(initial=law)
    networks = (start(problem, 256, (seed,)) for seed in range(24))
    kernels = np.array([learner.kernel_times(y, np.eye(5)) for learner, y in networks])
    allowed = 4 * kernels.std(axis=0) / np.sqrt(len(kernels)) + 0.01 * kernels.mean(axis=0).max()
    assert (np.abs(kernels.mean(axis=0) - deep_kernel(problem, 2**14, 0)) < allowed).all()


def test_the_lazy_limit_of_linear_layers_is_exact():
    """Each of the four layers of weights adds s·s to the kernel."""
    problem = case("walk-mup", "network.layers=3", "network.activation=linear", "solve.tolerance=1e-3")
    process, inputs = problem.process, problem.features.inputs
    rates = 4 * inputs @ inputs.T * process.mu @ (np.eye(5) - process.P.toarray())
    exact = [process.true_value - expm(-t * rates) @ process.true_value for t in problem.times]
    result = mf.solve(problem, "kernel")
    assert result.status == "ok"
    np.testing.assert_allclose(result.value, exact, atol=1e-3 * process.true_value.max())


@pytest.mark.parametrize(
    ("method", "override", "remedy"),
    [
        ("fem", "network.layers=2", "ensemble"),
        ("characteristics", "network.layers=2", "ensemble"),
        ("particles", "particles.width=1000000", "lower particles.width"),
        ("particles", "particles.doubled=true", "Set it to false"),
        ("ensemble", "learning.noise=0.1", "particles.batch"),
        ("ensemble", "network.layers=1", "Leave out --method"),
        ("kernel", "network.parametrisation=mean-field", "Set it to mup"),
        ("kernel", "initial.mean=[1, 0, 0]", "mean 0"),
    ],
)
def test_refusals_name_the_remedy(method, override, remedy, tmp_path):
    with pytest.raises(mf.InputError, match=remedy):
        mf.solve(case("walk-mup", override), method, out=tmp_path / "run")
    assert not (tmp_path / "run").exists()
