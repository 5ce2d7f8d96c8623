"""What `ok` covers for clouds, the remedies where it is not, and the same numbers however a run is carried out."""

import re

import numpy as np
import pytest
from scipy.integrate import solve_ivp
from support import CASES, case, command

import meanfield as mf
from meanfield.errors import Stopped
from meanfield.solvers.clouds.steppers import Cloud, FlowStepper
from meanfield.solvers.clouds.track import track
from meanfield.stepping.context import Context


def test_a_narrow_start_is_right_in_the_film_and_the_moments():
    """The linear neuron's exact solution, whose take-off lies between the saved times."""
    process = mf.Process.from_arrays([[0, 0.5], [0.5, 0]], [0, 0.5], [1.0, 2.0], 1.0, episodic=True)
    problem = mf.Problem(process, mf.Network("linear", bias=False), mf.Gaussian([0, 0], [1e-4, 1e-4]), [0, 200])
    result, s = mf.solve(problem, "characteristics"), process.inputs[:, 0]

    def slope(_, angle):
        value = 1e-8 * np.sinh(2 * angle) * s
        return process.mu * (process.bellman(value) - value) @ s

    angles = solve_ivp(slope, (0, 200), [0.0], t_eval=result.film.time, rtol=1e-10, atol=1e-12).y[0]
    assert result.status == "ok"
    gap = np.abs(result.film.value - 1e-8 * np.outer(np.sinh(2 * angles), s)).max()
    assert gap <= result.tolerance * process.true_value.max()
    np.testing.assert_allclose(result.second_moment[-1], 1e-8 * np.cosh(2 * angles[-1]), rtol=0.012)


@pytest.mark.parametrize(
    ("setting", "remedy"),
    [("network.alpha=1e17", "--method kernel"), ("initial.std=[1e-18, 1e-18, 1e-18]", "initial.std")],
)
def test_motion_below_round_off_is_not_ok(setting, remedy):
    result = mf.solve(case("walk5", setting), "characteristics")
    assert result.status == "unresolved"
    assert remedy in result.message


def test_a_huge_alpha_above_round_off_is_the_lazy_limit():
    clouds, lazy = (mf.solve(case("walk5", "network.alpha=1e9"), method) for method in ("characteristics", "kernel"))
    assert clouds.status == "ok"
    np.testing.assert_allclose(clouds.value, lazy.value, atol=2e-3)


@pytest.mark.parametrize("method", ["characteristics", "particles"])
def test_a_spread_of_0_is_the_limit_of_small_ones(method):
    none, tiny = (mf.solve(case("walk5", f"initial.std=[{a}, 1, 1]"), method) for a in (0, 1e-7))
    assert none.status == "ok"
    assert none.error[-1] < none.error[0] / 5
    np.testing.assert_allclose(none.value, tiny.value, atol=1e-3)


def test_both_remedies_for_the_budget_lead_to_ok():
    settings = "solve.tolerance=1e-4", "solve.budget=0.2"
    result = mf.solve(case("walk5", *settings), "characteristics")
    assert result.status == "unresolved"
    budget, tolerance = re.findall(r"--set (\S+\d)", result.message)
    for remedy in budget, tolerance:
        assert mf.solve(case("walk5", *settings, remedy), "characteristics").status == "ok"


def test_unscaled_inputs_are_named_as_the_cause():
    walk = case("walk5", "solve.budget=1", "solve.times=[5]")
    process = mf.Process.from_arrays(walk.process.P, walk.process.r, np.linspace(0, 100, 5), 1.0, episodic=True)
    result = mf.solve(walk.replace(process=process), "characteristics")
    assert result.status == "unresolved"
    assert "scale of the inputs, which reach 100" in result.message


def test_absurd_batches_are_refused():
    with pytest.raises(mf.InputError, match=r"particles\.batch"):
        mf.solve(case("walk5", "particles.step=1e-5", "particles.batch=10000000"), "particles")


NOISY = ("learning.noise=0.01", "learning.target_period=0.7", "network.output_bias=true", "solve.times=[0, 1, 2]")
RUNS = {
    "noisy flow": ("particles", *NOISY, "particles.width=5000", "solve.tolerance=0.01"),
    "path": ("particles", *NOISY, "particles.step=0.1", "particles.batch=3", "particles.sampling='trajectory'"),
    "noisy clouds": ("characteristics", *NOISY, "solve.tolerance=0.02"),
}


@pytest.mark.parametrize("name", RUNS)
def test_threads_and_resumes_change_no_number(name, tmp_path, monkeypatch):
    method, *settings = RUNS[name]
    problem, asked, stops, result = case("walk5", *settings), iter(range(1, 10**9)), 0, None
    whole = mf.solve(problem, method, threads=1)
    every = 7 if name == "path" else 43
    monkeypatch.setattr("meanfield.compute.interrupt.Interrupt.code", lambda _: int(next(asked) % every == 0))
    while result is None:
        try:
            result = mf.solve(problem, method, out=tmp_path / "run", resume=stops > 0, threads=2)
        except Stopped:
            stops += 1
    assert stops >= 2
    assert whole.status == "ok"
    np.testing.assert_array_equal(result.film.value, whole.film.value)
    np.testing.assert_array_equal(result.neurons(2)[0], whole.neurons(2)[0])


@pytest.mark.parametrize("name", ["noisy flow", pytest.param("noisy clouds", marks=pytest.mark.full)])
def test_noise_is_the_same_on_two_ranks(name, tmp_path):
    method, *settings = RUNS[name]
    options = [word for setting in settings for word in ("--set", setting)]
    done = command("solve", CASES / "walk5/problem.toml", "--method", method, *options, "--out", tmp_path, ranks=2)
    assert done.returncode == 0, done.stderr
    serial = mf.solve(case("walk5", *settings), method)
    np.testing.assert_allclose(mf.load(tmp_path).neurons(2)[0], serial.neurons(2)[0], atol=1e-10)


def test_the_mass_is_that_of_the_neurons():
    problem = case("walk5")
    short = Cloud(problem.initial.draw(4, 0), np.full(4, 0.2), np.arange(4))
    assert track("", problem, FlowStepper(problem, short, 1e-3), Context()).mass == pytest.approx([0.8] * 4)
