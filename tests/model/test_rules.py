"""Every learning rule, in every solver that has no mesh, against formulas and an integrator written out here."""

import numpy as np
import pytest
from scipy.integrate import solve_ivp

import meanfield as mf
from meanfield.model.processes.process import TERMINATED, Transitions
from meanfield.model.processes.sampling import Sampler
from meanfield.model.rules.residual import AttachedTarget

# Source, target, probability, reward. Rewards depend on the target, and one move ends the episode.
MOVES = [(0, 1, 0.7, 1.0), (0, 0, 0.3, -1.0), (1, 2, 0.5, 0.5), (1, 0, 0.5, -2.0), (2, 0, 0.6, 0.0)]
MOVES += [(2, TERMINATED, 0.4, 3.0)]
GAMMA, INPUTS, TIMES = 0.8, np.array([1.0, 0.3, 1.6]), [0, 0.5, 1.5, 4]
P = np.array([[0.3, 0.7, 0], [0.5, 0, 0.5], [0.6, 0, 0]])
R = np.array([0.4, -0.75, 1.2])
INVARIANT = np.linalg.matrix_power(P + np.outer(1 - P.sum(axis=1), np.full(3, 1 / 3)), 200)[0]
OFF_POLICY = np.array([0.1, 0.2, 0.7])


def residual(V):
    return R + GAMMA * P @ V - V


def attached(V, mu):
    c = mu * residual(V)
    for s, j, probability, reward in MOVES[:-1]:
        c[j] -= GAMMA * mu[s] * probability * (reward + GAMMA * V[j] - V[s])
    return c


TRACE = sum(np.linalg.matrix_power(0.7 * GAMMA * P, k) for k in range(80))
RULES = {
    "td": (mf.TD(), None, lambda V: INVARIANT * residual(V)),
    "lambda": (mf.TD(0.7), None, lambda V: INVARIANT * (TRACE @ residual(V))),
    "monte-carlo": (mf.TD(1.0), None, lambda V: INVARIANT * (np.linalg.solve(np.eye(3) - GAMMA * P, R) - V)),
    "residual": (mf.ResidualGradient(), None, lambda V: (np.eye(3) - GAMMA * P).T @ (INVARIANT * residual(V))),
    "attached": (AttachedTarget(), None, lambda V: attached(V, INVARIANT)),
    "off-policy": (mf.TD(), OFF_POLICY, lambda V: OFF_POLICY * residual(V)),
}
every_rule = pytest.mark.parametrize("name", RULES)


def problem_for(name, alpha=2.0, **settings):
    rule, mu, _ = RULES[name]
    moves = Transitions(*map(np.array, zip(*MOVES, strict=True)))
    process = mf.Process(moves, INPUTS[:, None], GAMMA, ("x", "y", "z"), given_mu=mu)
    network, law = mf.Network("tanh", bias=False, alpha=alpha), mf.Gaussian([0.3, 0.2], [1.0, 0.8])
    return mf.Problem(process, network, law, TIMES, rule=rule, **settings)


def grid_nodes():
    """The trapezoidal rule for ν_0, which converges exponentially on smooth integrands."""
    x, y = (z.ravel() for z in np.meshgrid(np.linspace(-6, 6, 41), np.linspace(-6, 6, 201)))
    weights = np.exp(-(x**2 + y**2) / 2)
    return np.array([0.3 + x, 0.2 + 0.8 * y]), weights / weights.sum()


def value(theta, weights):
    return 2.0 * np.tanh(np.outer(INPUTS, theta[1])) @ (weights * theta[0])


def velocity(theta, weights, drive):
    c, sigma = drive(value(theta, weights)) / 2.0, np.tanh(np.outer(INPUTS, theta[1]))
    return np.array([c @ sigma, theta[0] * ((c * INPUTS) @ (1 - sigma**2))])


def integrate(slope, start):
    return solve_ivp(lambda _, y: slope(y), (0, TIMES[-1]), start, "DOP853", TIMES, rtol=1e-11, atol=1e-11).y.T


def trained(theta, weights, drive):
    path = integrate(lambda y: velocity(y.reshape(2, -1), weights, drive).ravel(), theta.ravel())
    return np.array([value(y.reshape(2, -1), weights) for y in path])


def assert_within_estimate(result, exact):
    assert result.status == "ok"
    assert np.abs(result.value - exact).max() / result.problem.scale(exact[0]) <= result.error_estimate


def test_the_rules_differ_by_far_more_than_the_tolerances_below():
    paths = [trained(*grid_nodes(), drive) for _, _, drive in RULES.values()]
    assert min(np.abs(x - y).max() for k, x in enumerate(paths) for y in paths[:k]) > 0.02


@every_rule
def test_particles_follow_the_rule(name):
    result = mf.solve(problem_for(name, tolerance=1e-7, particles=mf.Particles(16)), "particles")
    theta, weights = result.neurons(0)
    assert_within_estimate(result, trained(theta.T, weights, RULES[name][2]))


@every_rule
def test_characteristics_follow_the_rule(name):
    result = mf.solve(problem_for(name), "characteristics")
    assert_within_estimate(result, trained(*grid_nodes(), RULES[name][2]))


@every_rule
def test_the_kernel_follows_the_rule(name):
    (a, w), weights = grid_nodes()
    sigma = np.tanh(np.outer(INPUTS, w))
    jacobian = np.hstack([sigma, a * INPUTS[:, None] * (1 - sigma**2)])
    kernel = jacobian * np.tile(weights, 2) @ jacobian.T
    exact = integrate(lambda V: kernel @ RULES[name][2](V), value((a, w), weights))
    assert_within_estimate(mf.solve(problem_for(name), "kernel"), exact)


@every_rule
def test_full_batch_steps_are_euler_steps(name):
    result = mf.solve(problem_for(name, particles=mf.Particles(16, step=0.125)), "particles")
    theta, weights = result.neurons(0)
    for _ in range(32):
        theta = theta + 0.125 * velocity(theta.T, weights, RULES[name][2]).T
    np.testing.assert_allclose(result.neurons(4)[0], theta, atol=1e-12)


@every_rule
def test_sampled_drives_are_unbiased(name):
    problem, V, rng = problem_for(name), np.array([2.0, -1.0, 0.5]), np.random.default_rng(1)
    draws = np.array([problem.drive.sampled(V, Sampler(2000), rng) for _ in range(100)])
    standard_error = draws.std(axis=0, ddof=1) / 10
    assert standard_error.max() < 0.01  # small enough to tell the rules apart
    assert (np.abs(draws.mean(axis=0) - RULES[name][2](V)) < 4 * standard_error).all()


@pytest.mark.parametrize("name", ["lambda", "residual"])
def test_sampled_steps_approach_the_full_batch_as_the_root_of_the_batch(name):
    def end(batch, seed):
        particles = mf.Particles(16, seed, step=0.25, batch=batch)
        return mf.solve(problem_for(name, particles=particles), "particles").value[-1]

    full, batches = [end(None, seed) for seed in range(8)], [16, 256, 4096]
    gaps = [np.linalg.norm([end(batch, seed) - full[seed] for seed in range(8)]) for batch in batches]
    assert np.polyfit(np.log(batches), np.log(gaps), 1)[0] == pytest.approx(-0.5, abs=0.12)
