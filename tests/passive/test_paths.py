"""Passive neurons in a made-up drive, against SciPy's integrator on the formulas themselves."""

import numpy as np
import pytest
from scipy import special
from scipy.integrate import solve_ivp

import meanfield as mf
from meanfield.passive.backward import Backward
from meanfield.passive.history import DriveHistory
from meanfield.passive.kinks import has_density
from meanfield.passive.paths import FOR_PATHS, FOR_PICTURES, Paths
from meanfield.passive.starts import even_draw, log_density

PROFILES = {
    "tanh": np.tanh,
    "sigmoid": lambda z: 1 / (1 + np.exp(-z)),
    "erf": special.erf,
    "softplus": lambda z: np.log1p(np.exp(z)),
    "linear": lambda z: z,
    mf.Activation(np.sin, np.cos): np.sin,
    "gaussian": None,
}
TIMES = np.array([0, 0.7, 2.0])


def paths(activation, inputs=2, threads=1, **dynamics):
    rng = np.random.default_rng(1)
    process = mf.Process.from_arrays(np.full((4, 4), 0.25), np.ones(4), rng.uniform(-1, 1, (4, inputs)), gamma=0.5)
    network = mf.Network(activation, width=0.8 if activation == "gaussian" else None)
    size = len(network.parameter_names(inputs))
    law = mf.Gaussian(np.full(size, 0.1), np.linspace(1, 0.6, size))
    problem = mf.Problem(process, network, law, TIMES, dynamics=mf.Dynamics(**dynamics))
    return Paths(problem, DriveHistory(np.array([0, 1.0, 2.0]), rng.normal(0, 0.2, (1, 2, 3, 4))), threads)


def by_scipy(along, start, sigma):
    motion, nudge = along.problem.equation.motion, 1e-30j  # a complex step differentiates exactly

    def drift(t, theta, piece):
        c = along.history.at(np.array([t]), within=piece)[0]
        gradient = [(x[0] * c @ sigma(x[1:])).imag / nudge.imag for x in theta + nudge * np.eye(len(theta))]
        return motion.gain * gradient - motion.decay * theta

    for piece in ((0, 1), (1, 2)):
        start = solve_ivp(drift, piece, start, "DOP853", args=(piece,), rtol=1e-10, atol=1e-10).y[:, -1]
    return start


@pytest.mark.parametrize("activation", PROFILES, ids=str)
def test_paths_and_volumes_under_rates_and_decay(activation):
    along = paths(activation, decay=0.2, output_rate=0.5, inner_rate=1.5)
    states, profile = along.problem.process.inputs, PROFILES[activation]

    def sigma(w):
        return profile(states @ w[:-1] + w[-1]) if profile else np.exp(-((states - w) ** 2).sum(axis=1) / 1.28)

    start = along.problem.initial.draw(1, 3)[0]
    nudges = 1e-5 * np.eye(len(start))
    theta, growth = along.with_volumes(np.vstack([start, start + nudges, start - nudges]), TIMES, FOR_PATHS)
    np.testing.assert_allclose(theta[-1, 0], by_scipy(along, start, sigma), atol=2e-5)
    jacobian = np.subtract(*np.split(theta[-1, 1:], 2)) / 2e-5
    assert growth[-1, 0] == pytest.approx(np.linalg.slogdet(jacobian)[1], abs=1e-4)


def test_relu_neurons_keep_their_balance_over_kinks():
    along = paths("relu")
    theta = along.positions(along.problem.initial.draw(300, 0), TIMES, FOR_PATHS)
    balance = theta[..., 0] ** 2 - (theta[..., 1:] ** 2).sum(axis=2)
    assert np.abs(theta[-1] - theta[0]).max() > 1
    assert np.abs(balance - balance[0]).max() < 2e-3


def test_paths_depend_neither_on_threads_nor_on_the_other_times():
    one, two = paths("tanh"), paths("tanh", threads=2)
    start = even_draw(one.problem.initial, 5000)
    np.testing.assert_array_equal(one.positions(start, TIMES, FOR_PICTURES), two.positions(start, TIMES, FOR_PICTURES))
    np.testing.assert_array_equal(*(one.positions(start, t, FOR_PICTURES)[-1] for t in (TIMES[:2], TIMES[1:2])))


def test_following_back_gives_the_density_that_neurons_carry_in_many_dimensions():
    along = paths("tanh", inputs=9, decay=0.1)
    start = along.problem.initial.draw(50, 0)
    theta, growth = along.with_volumes(start, TIMES, FOR_PATHS)
    values, thin = Backward(along, 2.0).log_density(np.vstack([theta[-1], np.full(11, 1e9)]))
    np.testing.assert_allclose(values[:-1], log_density(along.problem.initial, start) - growth[-1], atol=1e-4)
    assert values[-1] == -np.inf
    assert not thin.any()


def test_which_laws_keep_a_density():
    leaky = mf.Activation(lambda z: np.maximum(z, z / 10), lambda z: np.where(z > 0, 1, 0.1))
    elu = mf.Activation(lambda z: np.where(z > 0, z, np.expm1(z)), lambda z: np.exp(np.minimum(z, 0)))
    assert [has_density(paths(one).problem) for one in ("relu", leaky, elu, "tanh")] == [False, False, True, True]
    assert has_density(paths("relu", inner_rate=0).problem)
    assert has_density(paths("relu", noise=0.1).problem)


def test_an_even_draw_follows_a_mixture():
    law = mf.Mixture([mf.Gaussian([0, 2], [1, 0.5]), mf.Uniform([-1, -3], [2, 0])], [1, 3])
    theta = even_draw(law, 4096)
    np.testing.assert_allclose([theta.mean(axis=0), theta.std(axis=0)], [law.mean, law.std], atol=3e-3)
    np.testing.assert_allclose(np.exp(log_density(law, theta)), law.pdf(theta), rtol=1e-12)
