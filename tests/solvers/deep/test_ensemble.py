"""The limit of a deep network, against exact answers and an independent solution."""

from itertools import count

import numpy as np
import pytest
from numpy.polynomial.hermite_e import hermegauss
from scipy.integrate import solve_ivp
from support import CASES, case, command, error_against_expected

import meanfield as mf

TOY = {"mean-field": [0.25245903, 0.56375753, 1.39436331], "mup": [0.69301748, 1.3239774, 1.91187868]}


def toy(parametrisation, tolerance):
    network = mf.Network("linear", bias=False, layers=2, parametrisation=parametrisation)
    process, law = mf.Process.from_arrays([[1]], [1], [1], 0.5), mf.Gaussian([0, 0], [1, 1])
    return mf.Problem(process, network, law, [0.25, 0.5, 1], tolerance)


def assert_covered(result, exact):
    """`ok`, and at each time within its own estimate."""
    assert (result.method, result.status) == ("ensemble", "ok")
    errors = np.abs(result.value - exact).max(axis=1) / np.abs(result.true_value).max()
    assert (errors <= result.series["value_error_estimate"] + 1e-12).all()


@pytest.mark.parametrize(
    ("parametrisation", "tolerance"),
    [("mean-field", 2.5e-3), ("mup", 3e-2), pytest.param("mup", 2.5e-3, marks=pytest.mark.full)],
)
def test_the_toy(parametrisation, tolerance):
    assert_covered(mf.solve(toy(parametrisation, tolerance)), np.array(TOY[parametrisation])[:, None])


def limit_by_quadrature(problem, n=24):
    """In the mean-field scaling, W_ji is a function of the initial a_j and w_i, which Gauss's rule integrates over."""
    (nodes, weights), inputs = hermegauss(n), problem.features.inputs
    of_a, inner = weights / weights.sum(), np.array(np.meshgrid(nodes, nodes)).reshape(2, -1)
    of_w = np.outer(of_a, of_a).ravel()

    def passed(y):
        a, w, matrix = y[:n], y[n : n + inner.size].reshape(2, -1), y[n + inner.size :].reshape(n, -1)
        first = np.tanh(inputs @ w)
        second = np.tanh((first * of_w) @ matrix.T)
        output = second @ (of_a * a)
        c, signal = problem.drive(output), a * (1 - second**2)
        of_inner = (inputs.T * c) @ ((signal * of_a) @ matrix * (1 - first**2))
        slope = np.concatenate([c @ second, of_inner.ravel(), ((signal.T * c) @ first).ravel()])
        return output, slope - problem.dynamics.decay * y

    start = np.concatenate([nodes, inner.ravel(), np.zeros(n**3)])
    path = solve_ivp(lambda _, y: passed(y)[1], (0, problem.times[-1]), start, t_eval=problem.times, rtol=1e-7)
    return [passed(y)[0] for y in path.y.T]


def test_two_tanh_layers_in_the_mean_field_scaling_with_decay():
    problem = case("walk-mup", "network.parametrisation=mean-field", "learning.decay=0.02", "solve.tolerance=1e-2")
    assert_covered(mf.solve(problem), limit_by_quadrature(problem))


@pytest.fixture(scope="module")
def walk():
    return mf.solve(case("walk-mup"))


def test_the_reference_case(walk):
    assert walk.status == "ok"
    assert error_against_expected(walk, "walk-mup") < walk.error_estimate
    assert walk.series["feature_motion_1"][-1] > 0.1
    assert walk.neurons(15)[0].shape == walk.film.particles.shape[1:] == (512, 3)


def test_a_large_alpha_is_lazy():
    problem = case("walk-mup", "network.alpha=300", "solve.tolerance=0.05")
    result = mf.solve(problem)
    assert_covered(result, mf.solve(problem.replace(tolerance=1e-4), "kernel").value)
    assert result.series["feature_motion_2"][-1] < 2e-3


def test_three_layers_in_the_mean_field_scaling_never_learn():
    result = mf.solve(case("walk-mup", "network.layers=3", "network.parametrisation=mean-field", "solve.times=[1000]"))
    assert_covered(result, 0.0)
    assert "degenerates from three hidden layers" in result.message


def test_neurons_that_no_network_holds_are_not_overlooked():
    result = mf.solve(case("walk-mup", "network.activation=relu", "initial.mean=[0, 0, -6]"))
    assert (result.status, result.valid_until, result.error_estimate) == ("unresolved", 0, np.inf)
    assert "too few" in result.message


@pytest.mark.full
def test_the_advised_budget_is_enough():
    problem = case("walk-mup", "solve.tolerance=6e-3", "solve.budget=3")
    result = mf.solve(problem)
    assert result.status == "unresolved"
    assert result.details["nominal_seconds"] <= 3
    budget = float(result.message.partition("solve.budget=")[2].partition(",")[0])
    assert mf.solve(problem.replace(budget=budget)).status == "ok"


@pytest.mark.full
def test_divergence():
    process = mf.Process.from_arrays([[0, 1], [0, 1]], [1, 0], [1, 2], 0.99, mu=[1, 0.01])
    result = mf.solve(toy("mup", 0.1).replace(process=process, times=[0, 0.1, 20]))
    assert (result.status, result.time.tolist()) == ("diverged", [0, 0.1])
    assert 0.1 < result.diverged_at < 1


@pytest.mark.parametrize("method", ["ensemble", "particles"])
def test_stops_and_threads_leave_the_answer_as_it_is(method, tmp_path):
    problem = case("walk-mup", "particles.width=24", "particles.step=1.5", "particles.batch=4")
    for stops in count():
        try:
            result = mf.solve(problem, method, out=tmp_path, resume=True, wall_time=1e-9, threads=1 + stops % 2)
            break
        except mf.Stopped:
            continue
    assert stops >= 3
    unbroken = mf.solve(problem, method)
    assert (result.value == unbroken.value).all()
    assert (result.series["feature_motion_2"] == unbroken.series["feature_motion_2"]).all()


@pytest.mark.full
@pytest.mark.parametrize("method", ["ensemble", "particles"])
def test_ranks_leave_the_answer_as_it_is(method, tmp_path):
    done = command("solve", CASES / "walk-mup" / "problem.toml", "--method", method, "--out", tmp_path / "run", ranks=2)
    assert done.returncode == 0, done.stderr
    shared, alone = mf.load(tmp_path / "run"), mf.solve(case("walk-mup"), method)
    np.testing.assert_allclose(shared.value, alone.value, atol=1e-12)
    np.testing.assert_allclose(shared.neurons(15)[0], alone.neurons(15)[0], atol=1e-12)


@pytest.mark.full
@pytest.mark.parametrize("override", ["network.layers=2", "network.layers=3", "network.parametrisation=mean-field"])
def test_finite_networks_approach_the_limit_as_the_root_of_their_width(override):
    check = mf.cross_check(mf.solve(case("walk-mup", override)))
    assert check.passed
    assert check.slope == pytest.approx(-0.5, abs=0.12)


def test_the_cross_check_notices_another_limit(walk):
    assert mf.cross_check(walk, (16, 32, 64, 128), 16).passed
    faster = walk.problem.replace(dynamics=mf.Dynamics(output_rate=10, inner_rate=10))
    assert not mf.cross_check(walk, (16, 32, 64, 128), 16, networks=faster).passed
