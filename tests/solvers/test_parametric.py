"""Tabular TD, TD for any parametric model, and the spiral."""

import numpy as np
import pytest
from scipy.linalg import expm
from support import case

import meanfield as mf
from meanfield.model.parametric import ParametricModel, spiral
from meanfield.solvers.parametric import parametric_td
from meanfield.solvers.tabular import tabular_td


def table(size):
    return ParametricModel(lambda w: w, lambda w: np.eye(size), np.zeros(size))


@pytest.mark.parametrize("step", [0.3, 1.0])
def test_tabular_td_is_a_damped_value_iteration(step):
    process = case("gridworld").process
    values, factor = tabular_td(process, step, 40, start=2.0), 1 - step * (1 - process.gamma)
    sweep = np.linalg.matrix_power((1 - step) * np.eye(25) + step * process.gamma * process.P.toarray(), 40)
    np.testing.assert_allclose(values[-1], process.true_value + sweep @ (2 - process.true_value), atol=1e-12)
    errors = np.abs(values - process.true_value).max(axis=1)
    assert (errors[1:] <= factor * errors[:-1] + 1e-12).all()


@pytest.mark.parametrize(("step", "sweeps", "start"), [(0, 1, 0), (1.5, 1, 0), (1, -1, 0), (1, 1, [0, 0])])
def test_tabular_td_refuses_bad_input(step, sweeps, start):
    with pytest.raises(mf.InputError):
        tabular_td(case("walk5").process, step, sweeps, start)


@pytest.mark.parametrize("alpha", [0.01, 1, 1e6])
@pytest.mark.parametrize("rule", [mf.TD(), mf.TD(0.5), mf.ResidualGradient()])
def test_a_linear_model_gives_the_matrix_exponential_at_any_alpha(alpha, rule):
    process, times = case("walk5").process, [0, 3, 50, 1e8]
    run, coupling = (
        parametric_td(process, table(5), times, alpha, rule),
        rule.drive(process).coupling(np.zeros(5))(np.eye(5)),
    )
    exact = [process.true_value - expm(-t * coupling) @ process.true_value for t in times]
    assert run.status == "ok"
    assert np.abs(run.value - exact).max() / process.true_value.max() <= run.error_estimate <= 1e-6
    np.testing.assert_allclose(alpha * run.weights, run.value)


def test_divergence_is_reported_with_its_time():
    chain, features = np.array([[0, 1.0], [0, 1.0]]), np.array([[1.0], [2.0]])
    process = mf.Process.from_arrays(chain, np.array([1.0, 0]), features, gamma=0.9, mu=[0.9, 0.1])
    run = parametric_td(process, ParametricModel(features.__matmul__, lambda w: features, [0.0]), [0, 1, 100])
    # dw/dt = 0.9 + 0.68 w, and V passes 1,000 at w = 500. The spiral's time is held by the test of its demo.
    assert (run.status, run.time.tolist()) == ("diverged", [0, 1])
    assert run.diverged_at == pytest.approx(np.log1p(500 * 0.68 / 0.9) / 0.68, rel=1e-6)


def test_the_lazy_spiral_settles():
    run = parametric_td(*spiral(), [1e3, 1e9], alpha=100, tolerance=1e-8)
    assert run.status == "ok"
    np.testing.assert_allclose(run.weights, 0.010315365, atol=1e-9)


def test_the_spiral_with_the_transposed_chain_converges():
    process, model = spiral()
    chain, true_value = process.P.toarray().T, process.true_value
    np.testing.assert_allclose(true_value, [-10, 7, 3])
    for rewards in (process.r, true_value - 0.9 * chain @ true_value):
        transposed = mf.Process.from_arrays(chain, rewards, np.arange(3.0), gamma=0.9)
        assert parametric_td(transposed, model, [100], tolerance=1e-3).status == "ok"


def test_a_model_that_leaves_its_domain_is_unresolved_and_keeps_the_earlier_times():
    process = mf.Process.from_arrays(np.ones((1, 1)), np.array([-1.0]), [[0.0]], gamma=0.0)
    root = ParametricModel(np.sqrt, lambda w: 0.5 / np.sqrt(w)[:, None], [1.0])
    run = parametric_td(process, root, [0, 0.1, 100])
    assert (run.status, run.time.tolist()) == ("unresolved", [0, 0.1])


def test_a_wrong_model_is_refused():
    with pytest.raises(mf.InputError, match="slope"):
        ParametricModel(lambda w: w + w**2, lambda w: np.diag(1 + w), [0.0, 0.0])  # right at the start only
    with pytest.raises(mf.InputError, match="shape"):
        ParametricModel(lambda w: np.ones(3) * w.sum(), lambda w: np.ones((2, 3)), [0.0, 0.0])
    with pytest.raises(mf.InputError, match="5 states"):
        parametric_td(case("walk5").process, table(4), [1])
