"""The claims of the demos on noise and on other algorithms, at the quick size and at the published one."""

import runpy

import pytest
from pytest import approx
from support import ROOT

both_sizes = pytest.mark.parametrize("quick", [True, pytest.param(False, marks=pytest.mark.full)])


def run(name, out, quick):
    figures = runpy.run_path(str(ROOT / "demos" / f"{name}.py"))["main"](out, quick)
    assert (out / f"{name}.png").exists()
    return figures


@both_sizes
def test_q_learning_finds_the_optimal_policy(quick, tmp_path):
    figures = run("q_learning", tmp_path, quick)
    assert figures["optimal"] == 25
    assert figures["off_published"] < 0.2


@both_sizes
def test_policy_gradient_reaches_the_optimum_unless_it_is_narrow_and_lazy(quick, tmp_path):
    figures = run("policy_gradient", tmp_path, quick)
    assert figures["gap"] < 0.003 < 0.1 < figures["lazy_gap"]
    assert figures["largest_fall"] < 1e-6  # J never falls


@both_sizes
def test_a_slow_target_network_saves_td_on_bairds_star(quick, tmp_path):
    figures = run("baird", tmp_path, quick)
    assert figures["diverged_at_None"] < figures["diverged_at_0.5"]
    assert figures["diverged_at_2"] is None
    assert figures["measured"] == approx(figures["exact"], rel=1e-6)
    assert figures["exact"] < 0


@both_sizes
def test_the_density_relaxes_at_the_rate_of_the_gap(quick, tmp_path):
    figures = run("gibbs", tmp_path, quick)
    assert figures["ok"]
    assert figures["measured"] == approx(figures["gap"], rel=0.05)
    assert figures["bias"] < figures["start"] / 10


@both_sizes
def test_a_run_leaves_an_unstable_steady_state_at_its_rate(quick, tmp_path):
    figures = run("stability", tmp_path, quick)
    assert figures["ok"]
    assert figures["on_policy"] < 0 < figures["rate"]
    assert figures["measured"] == approx(figures["rate"], rel=0.05)
