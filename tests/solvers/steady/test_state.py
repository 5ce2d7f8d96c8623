"""The steady state against exact answers, reference cases, and a collocation of the linearised equation."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from scipy.optimize import brentq
from support import case, expected

import meanfield as mf

NOISE, DECAY = 0.1, 0.5


def toy(network=None, **dynamics):
    process = mf.Process.from_arrays([[1.0]], [1.0], [1.0], gamma=0.5)
    dynamics = mf.Dynamics(**{"noise": NOISE, "decay": DECAY} | dynamics)
    network = network or mf.Network("linear", bias=False)
    return mf.Problem(process, network, mf.Gaussian([0, 0], [1, 1]), [0, 1], dynamics=dynamics)


def test_the_toy_has_its_exact_value_density_and_eigenvalues():
    state = mf.steady_state(toy())
    assert (state.status, state.stable) == ("ok", True)
    assert state.value == pytest.approx([1.08771838], abs=1e-8)
    assert state.eigenvalues(1) == pytest.approx([-0.04385919], abs=1e-8)
    assert np.abs(state.eigenvalues(40) + 1.154).min() < 1e-3  # the rate at which V relaxes
    c = 1 - state.value[0] / 2
    exact = stats.multivariate_normal([0, 0], NOISE * np.linalg.inv([[DECAY, -c], [-c, DECAY]]))
    points = exact.rvs(50, random_state=0)
    np.testing.assert_allclose(state.density(points), exact.pdf(points), rtol=1e-9)
    assert (
        stats.kstest(state.sample(20_000) @ [1, -1], stats.norm(0, np.sqrt(2 * NOISE / (DECAY + c))).cdf).pvalue > 0.01
    )


@pytest.mark.parametrize("name", ["noisy-bump", "noisy-tanh"])
def test_the_reference_cases(name):
    state = mf.steady_state(case(name))
    assert state.status == "ok"
    np.testing.assert_allclose(state.value, expected(name)["steady_value"], atol=2e-8)


@pytest.mark.parametrize("bias_decay", [0.0, 0.7])
def test_the_toy_with_an_output_bias_and_alpha(bias_decay):
    alpha = 3.0
    state = mf.steady_state(toy(mf.Network("linear", False, alpha, output_bias=True), output_bias_decay=bias_decay))

    def excess(drive):
        c = drive / alpha
        return 1 - (alpha * NOISE * c / (DECAY**2 - c**2) + drive / bias_decay) / 2 - drive

    drive = brentq(excess, 0, 0.999 * alpha * DECAY, xtol=1e-14) if bias_decay else 0.0
    assert state.value == pytest.approx([2 - 2 * drive], abs=1e-9)
    assert state.stable


def test_eigenvalues_equal_those_of_a_collocation():
    rates, width, x = np.array([0.6, 1.5]), 0.6, np.array([-0.8, 0.1, 0.9])
    P, mu = np.array([[0.1, 0.9, 0], [0, 0.2, 0.8], [0.7, 0, 0.3]]), np.array([0.5, 0.2, 0.3])
    process = mf.Process.from_arrays(P, [1.5, -1.0, 0.6], x, gamma=0.8, mu=mu)
    dynamics = mf.Dynamics(noise=0.04, decay=0.15, output_rate=rates[0], inner_rate=rates[1])
    network, law = mf.Network("gaussian", width=width), mf.Gaussian([0, 0], [1, 1])
    state = mf.steady_state(mf.Problem(process, network, law, [0], dynamics=dynamics))

    def derivative(axis):
        lag = np.subtract.outer(*[np.arange(len(axis))] * 2)
        return (-1.0) ** lag / np.where(lag == 0, np.inf, lag) / (axis[1] - axis[0])

    # The perturbation is √ν* φ, on sinc functions.
    axes = np.linspace(-3.6, 5.2, 31), np.linspace(-3.1, 3.1, 51)
    a, w = (z.ravel() for z in np.meshgrid(*axes, indexing="ij"))
    sigma = np.exp(-((x[:, None] - w) ** 2) / (2 * width**2))
    gradients = sigma, a * sigma * (x[:, None] - w) / width**2
    c, coupling = mu * (process.bellman(state.value) - state.value), mu[:, None] * (np.eye(3) - 0.8 * P)
    root = np.exp((a * (c @ sigma) - 0.15 * (a * a + w * w) / 2) / 0.08)
    root /= np.linalg.norm(root)
    np.testing.assert_allclose(a * sigma @ root**2, state.value, atol=1e-5)
    matrices = np.kron(derivative(axes[0]), np.eye(51)), np.kron(np.eye(31), derivative(axes[1]))
    generator = 0
    for rate, matrix, gradient, theta in zip(rates, matrices, gradients, (a, w), strict=True):
        slope = matrix - np.diag((c @ gradient - 0.15 * theta) / 0.08)
        generator -= rate * slope.T @ (0.04 * slope + (root * gradient).T @ coupling @ (a * sigma * root))
    theirs = np.linalg.eigvals(generator)
    theirs = theirs[np.argsort(-theirs.real)][1:5]
    np.testing.assert_allclose(state.eigenvalues(4).real, theirs.real, rtol=3e-3)
    assert (state.eigenvalue_errors(4) < 1e-3 * np.abs(theirs)).all()


def two_states(gamma, **dynamics):
    """Inputs 1 and 2, both leading to the second, with μ mostly on the first and no reward."""
    process = mf.Process.from_arrays([[0, 1], [0, 1]], [0, 0], [1.0, 2.0], gamma=gamma, mu=[0.9, 0.1])
    return toy(**dynamics).replace(process=process)


@pytest.mark.parametrize("gamma", [0.3, 0.99])
@pytest.mark.parametrize("period", [None, 2.0])
def test_off_policy_stability_has_its_exact_rate(gamma, period):
    # V = (1, 2) x, with dx/dt = (2τ/ω)(2.2 γ x_target − 1.3 x) − 2ωx.
    state, reach = mf.steady_state(two_states(gamma, noise=1.0, target_period=period)), 2 / DECAY
    own, onward = 1.3 * reach + 2 * DECAY, 2.2 * gamma * reach
    rate = onward - own
    if period:
        rate = np.log(np.exp(-own * period) + onward / own * -np.expm1(-own * period)) / period
    assert state.eigenvalues(1).real == pytest.approx([max(rate, -DECAY)], abs=1e-7)
    assert state.stable == (gamma == 0.3)


@settings(max_examples=8)
@given(st.integers(0, 10_000), st.sampled_from(["tanh", "relu", "softplus", "erf"]), st.floats(-2.5, -0.5))
def test_on_policy_there_is_a_stable_state_whose_neurons_put_out_its_value(seed, activation, exponent):
    rng = np.random.default_rng(seed)
    x = rng.uniform(-1, 1, 5)
    process = mf.Process.from_arrays(rng.dirichlet(np.ones(5), 5), rng.normal(0, 0.3, 5), x, gamma=0.8)
    problem = toy(mf.Network(activation, bias=False), noise=10**exponent, decay=0.1).replace(process=process)
    state = mf.steady_state(problem)
    assert (state.status, state.stable) == ("ok", True)
    a, w = state.sample(4000).T
    outputs = a * problem.features.evaluate(w[None])[0]
    assert (np.abs(outputs.mean(axis=1) - state.value) <= 4.5 * outputs.std(axis=1) / np.sqrt(4000)).all()


@pytest.mark.parametrize("name", ["river-q", "river-policy"])
def test_control_reaches_the_gibbs_law_of_its_own_drive(name):
    problem = case(name, "learning.noise=0.02", "learning.decay=0.05", "solve.tolerance=1e-2")
    state = mf.steady_state(problem)
    assert state.status == "ok"
    theta = state.sample(4000)
    sigma, output = problem.features.evaluate(theta[:, 1:].T)[0], state.output.ravel()
    assert np.abs(sigma @ theta[:, 0] / 4000 - output).max() < 4.5 * (sigma * theta[:, 0]).std(axis=1).max() / 63
    potential = theta[:, 0] * (problem.drive(output) @ sigma) - 0.05 * (theta**2).sum(axis=1) / 2
    assert np.ptp(np.log(state.density(theta)) - potential / 0.02) < 1e-6


def test_a_drive_that_outpulls_the_decay_has_no_steady_state():
    with pytest.raises(mf.NoSteadyState, match=r"learning\.decay"):
        mf.steady_state(toy().replace(rule=mf.CustomRule(lambda output: np.ones(1))))


@pytest.mark.parametrize("key", ["noise", "decay", "output_rate", "inner_rate"])
def test_a_missing_term_is_refused_with_the_remedy(key):
    with pytest.raises(mf.InputError, match=f"learning.{key} is 0.*--set"):
        mf.steady_state(toy(**{key: 0}))
