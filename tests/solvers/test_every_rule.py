"""Rules from outside the package, control and target networks in every method, against an integrator written here."""

from itertools import pairwise

import numpy as np
import pytest
from scipy.integrate import solve_ivp
from support import case, expected

import meanfield as mf
from meanfield.model.rules.drive import Drive

PROCESS = mf.Process.from_arrays([[0.3, 0.7, 0], [0.5, 0, 0.5], [0.6, 0.1, 0.3]], [0.4, -0.75, 1.2], [1, 0.3, 1.6], 0.8)
TIMES, INPUTS = [0, 1.5, 4], PROCESS.inputs[:, 0]


def saturating(value, target=None):
    return PROCESS.mu * np.tanh(3 * (PROCESS.bellman(value if target is None else target) - value)) / 2


class Saturating:
    """The same rule, as the package's own are written."""

    def drive(self, process):
        class Saturated(Drive):
            def __call__(self, output):
                return saturating(output)

        return Saturated(process)


def integrated(theta, weights, dynamics, has_bias):
    """V at TIMES for α = 2, where the state is the neurons and then the output bias."""
    rates = np.array([[dynamics.output_rate], [dynamics.inner_rate]])

    def value(y):
        a, w = y[:-1].reshape(2, -1)
        return 2 * np.tanh(np.outer(INPUTS, w)) @ (weights * a) + y[-1]

    def slope(_, y, target):
        (a, w), drive = y[:-1].reshape(2, -1), saturating(value(y), target)
        sigma = np.tanh(np.outer(INPUTS, w))
        moves = np.array([drive @ sigma, a * ((drive * INPUTS) @ (1 - sigma**2))]) / 2 - dynamics.decay * np.array(
            [a, w]
        )
        return np.append(rates * moves, has_bias * (drive.sum() - dynamics.output_bias_decay * y[-1]))

    y, period = np.append(theta, 0.0), dynamics.target_period
    found, target = [value(y)], None
    for begin, end in pairwise(np.arange(0, 4.1, 0.5)):
        target = value(y) if period and begin % period == 0 else target
        y = solve_ivp(slope, (begin, end), y, args=(target,), rtol=1e-8, atol=1e-9).y[:, -1]
        found += [value(y)] * (end in TIMES)
    return np.array(found)


EVERY_TERM = mf.Dynamics(decay=0.1, output_rate=0.7, inner_rate=1.6, output_bias_decay=0.3, target_period=1)


@pytest.mark.parametrize("method", ["fem", "characteristics", "particles"])
@pytest.mark.parametrize(("rule", "dynamics"), [(Saturating(), mf.Dynamics()), (mf.CustomRule(saturating), EVERY_TERM)])
def test_a_nonlinear_rule_from_outside_the_package(rule, dynamics, method, tmp_path):
    has_bias = dynamics is EVERY_TERM
    network, law = mf.Network("tanh", False, 2.0, output_bias=has_bias), mf.Gaussian([0.3, 0.2], [1.0, 0.8])
    problem = mf.Problem(PROCESS, network, law, TIMES, rule=rule, dynamics=dynamics, particles=mf.Particles(16))
    result = mf.solve(problem, method, out=tmp_path / "run")
    x, y = (z.ravel() for z in np.meshgrid(np.linspace(-6, 6, 31), np.linspace(-6, 6, 121)))
    theta, weights = np.array([0.3 + x, 0.2 + 0.8 * y]), np.exp(-(x**2 + y**2) / 2)
    if method == "particles":
        theta, weights = result.neurons(0)[0].T, np.ones(16)
    exact = integrated(theta, weights / weights.sum(), dynamics, has_bias)
    assert result.status == "ok"
    assert np.abs(result.value - exact).max() / problem.scale(exact[0]) <= result.error_estimate
    np.testing.assert_array_equal(mf.load(tmp_path / "run").value, result.value)


@pytest.mark.full
@pytest.mark.parametrize("name", ["river-q", "river-policy", "gridworld-soft-q"])
def test_the_control_cases(name):
    result, answer = mf.solve(case(name)), expected(name)
    assert result.status == "ok"
    assert np.abs(result.value - answer["value"]).max() / answer["scale"] <= result.tolerance
    assert np.abs(result.output - answer["output"]).max() <= 10 * result.tolerance * np.abs(answer["output"]).max()
