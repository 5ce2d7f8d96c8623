"""Predictions of a finite network's gap, against exact answers and real networks."""

from functools import cache

import numpy as np
import pytest
from scipy.integrate import solve_ivp
from support import case, command

import meanfield as mf
from meanfield.analysis.finite_size.advice import sizes_within
from meanfield.solvers.clouds.steppers import Cloud, GradientStepper

TOY_TIMES, TOY_VARIANCE = [0.25, 0.5, 1, 2], [0.877569, 0.944545, 0.553010, 0.022193]


def toy(**changes):
    process = mf.Process.from_arrays([[1.0]], [1.0], [1.0], gamma=0.5)
    problem = mf.Problem(process, mf.Network("linear", bias=False), mf.Gaussian([0, 0], [1, 1]), TOY_TIMES)
    return problem.replace(**changes)


@cache
def walk():
    result = mf.solve(case("walk5", "solve.times=[0, 5, 20]"), "characteristics")
    return result, mf.finite_size(result, seconds=1.0)


def real_gap(result, networks, width, step, batch=None, sampling="independent"):
    problem, squares = result.problem, []
    for seed in range(1000, 1000 + networks):
        cloud = Cloud.of(problem.initial.draw(width, seed))
        stepper = GradientStepper(problem, cloud, step, batch, seed, sampling=sampling)
        values = [(stepper.run_to(t), problem.drive.value(stepper.output))[1] for t in result.time]
        squares.append((np.array(values) - result.value) ** 2 @ result.mu)
    return np.sqrt(np.mean(squares, axis=0))


def test_the_toy_has_its_exact_width_variance():
    prediction = mf.FiniteSize(toy())
    np.testing.assert_allclose(prediction.width_variance[:, 0], TOY_VARIANCE, rtol=0.05)
    assert (np.abs(prediction.gap(10**4) - np.sqrt(TOY_VARIANCE) / 100) <= prediction.gap_error(10**4)).all()


def test_a_doubled_network_starts_without_a_gap():
    prediction = mf.FiniteSize(toy(times=[0, 0.5], particles=mf.Particles(doubled=True)), seconds=1.0)
    # V = ½ q sinh 2C, where q is the mean of a² + w² over N/2 pairs, and dC/dt = 1 − V/2.
    ends = [
        solve_ivp(lambda _, c, q=q: 1 - q * np.sinh(2 * c) / 4, (0, 0.5), [0], rtol=1e-10).y[0, -1] for q in (2, 2.001)
    ]
    slope = (2.001 * np.sinh(2 * ends[1]) - 2 * np.sinh(2 * ends[0])) / 2 / 0.001
    np.testing.assert_allclose(prediction.width_variance[:, 0], [0, 2 * 4 * slope**2], rtol=0.05, atol=1e-12)


def test_the_bias_of_steps_on_the_toy():
    def by_steps(step):  # of the moments V = E[a w] and q = E[a² + w²]
        value, q, found = 0.0, 2.0, {}
        for count in range(1, round(2 / step) + 1):
            x = step * (1 - value / 2)
            value, q = value * (1 + x * x) + x * q, q * (1 + x * x) + 4 * x * value
            found[round(count * step, 9)] = value
        return np.array([found[t] for t in TOY_TIMES])

    prediction, exact = mf.FiniteSize(toy()), np.abs(by_steps(1e-3) - by_steps(5e-4)) * 2
    np.testing.assert_allclose(prediction.gap(None, 1e-3), exact, rtol=0.04)
    assert np.isinf(prediction.gap(100, 1.01 * prediction.longest_step)[-1])


def test_noise_adds_to_the_variance():
    # With γ so near 1 there is no drive. Then a and w are Ornstein–Uhlenbeck processes, and N Var V = Var(a) Var(w).
    process = mf.Process.from_arrays([[1.0]], [0.0], [1.0], gamma=1 - 1e-9)
    problem = toy(process=process, times=[0, 1], dynamics=mf.Dynamics(noise=1.0, decay=0.5))
    exact = (2 - np.exp(-problem.times)) ** 2
    prediction = mf.FiniteSize(problem, seconds=1.5)
    error = prediction.width_variance_error[:, 0]
    assert (np.abs(prediction.width_variance[:, 0] - exact) < error).all()
    assert (error < 0.5 * exact).all()


@pytest.mark.parametrize(
    "setting", [(40, 0.5), (2000, 1.0, 8), (2000, 0.25, 2, "trajectory")], ids=["narrow", "batches", "trajectory"]
)
def test_real_networks_lie_where_they_are_expected(setting):
    result, prediction = walk()
    np.testing.assert_allclose(prediction.gap(*setting), real_gap(result, 100, *setting), rtol=0.25)


def test_the_advice_keeps_real_networks_within_the_gap():
    result, prediction = walk()
    flow, steps, *sampled = sizes_within(prediction, 0.02, step=0.5)
    assert (0.7 / 0.02) ** 2 * 0.8 < flow.width <= steps.width < sampled[0].width
    assert all(row.gap <= 0.02 for row in (flow, steps, *sampled))
    assert 0.014 < real_gap(result, 60, sampled[0].width, 0.5, sampled[0].batch).max() < 0.022


def test_times_beyond_the_work_allowed_are_nan():
    gap = mf.FiniteSize(case("walk5"), seconds=1e-3).gap(1000)
    assert np.isfinite(gap[0])
    assert np.isnan(gap[-1])


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda p: p.gap(0), "width is 0"),
        (lambda p: p.gap(10, -1), "step is -1"),
        (lambda p: p.gap(10, batch=4), "without a step"),
        (lambda p: p.gap(10, 0.1, 4, "shuffled"), "Choose from"),
        (lambda p: sizes_within(p, 1e-4, step=1.0), "shorter step"),
        (lambda p: sizes_within(p, 1e-9), "larger gap"),
        (lambda p: mf.finite_size(p.problem), "result is"),
        (lambda p: mf.FiniteSize(case("walk-mup")), "hidden layers"),
    ],
)
def test_bad_input(call, words):
    with pytest.raises(mf.InputError, match=words):
        call(walk()[1])


@pytest.mark.full
def test_the_command(tmp_path):
    mf.solve(toy(), "characteristics", out=tmp_path)
    advice = command("finite-size", tmp_path, "--within", 0.01, "--seconds", 0.5)
    width = int(next(line for line in advice.stdout.splitlines() if "exact flow" in line).split()[0].replace(",", ""))
    assert max(TOY_VARIANCE) / 0.01**2 < width < 1.3 * max(TOY_VARIANCE) / 0.01**2
    assert command("finite-size", tmp_path, "--batch", 4).returncode == 2
