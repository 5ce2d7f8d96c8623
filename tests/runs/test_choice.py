"""The default's choice of method, and advice that leads to `ok`."""

import re
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from support import case, error_against_expected, expected

import meanfield as mf
from meanfield.runs import methods

SEVEN = ("walk5", "ring-lazy", "ring-tanh", "ring-bump", "ring-relu", "ring-split", "gridworld")
TOO_LONG = "solve.times=[0, 5, 1e6]"  # for explicit steps, and so for the mesh


@pytest.mark.parametrize("name", [SEVEN[0], *(pytest.param(name, marks=pytest.mark.full) for name in SEVEN[1:])])
def test_the_default_is_the_mesh_where_that_is_cheap(name, capsys):
    result = mf.solve(case(name))
    assert (result.method, result.status) == ("fem", "ok")
    assert "solving by" not in capsys.readouterr().err


@pytest.mark.full
@pytest.mark.parametrize("name", ["walk-relu", "walk-large", "lake-relu"])
def test_the_default_answers_ordinary_problems(name):
    result = mf.solve(case(name))
    assert result.status == "ok"
    assert error_against_expected(result, name) <= result.tolerance + 2 * expected(name)["relative_uncertainty"]


def test_a_mesh_that_declines_hands_on_the_characteristics_that_were_to_check_it(capsys):
    problem = case("walk5", TOO_LONG)
    result = mf.solve(problem)
    assert (result.method, result.status) == ("characteristics", "ok")
    assert re.findall(r".*solving by.*", capsys.readouterr().err) == [
        "A mesh would take too long: solving by characteristics."
    ]
    np.testing.assert_allclose(result.value[1], expected("walk5")["value"][1], atol=1e-3)
    np.testing.assert_allclose(result.value[2], np.arange(1, 6) / 6, atol=1e-3)
    assert result.stages < 1.5 * mf.solve(problem, "characteristics").stages
    assert result.sample(5, 10).shape == (10, 3)


def test_a_spread_of_zero_needs_no_mesh(capsys):
    problem = case("walk5", "initial.std=[0, 1, 1]", "solve.times=[0, 5]")
    result = mf.solve(problem)
    assert (result.method, result.status, result.second_moment[0, 0]) == ("characteristics", "ok", 0)
    assert "spread of 0" in capsys.readouterr().err
    with pytest.raises(mf.InputError, match="--method characteristics"):
        mf.solve(problem, "fem")


@pytest.mark.parametrize("method", ["fem", "characteristics"])
def test_deep_networks_have_no_density(method):
    with pytest.raises(mf.InputError, match="--method ensemble"):
        mf.solve(case("walk-mup"), method)


def test_later_times_keep_the_choice(tmp_path):
    for name, first, method in ("mesh", "[0, 5]", "fem"), ("points", "[0, 5, 1e6]", "characteristics"):
        later = "[0, 5, 20]" if method == "fem" else "[0, 5, 1e6, 2e6]"
        assert mf.solve(case("walk5", f"solve.times={first}"), out=tmp_path / name).method == method
        result = mf.solve(case("walk5", f"solve.times={later}"), out=tmp_path / name, resume=True)
        assert (result.method, result.status) == (method, "ok")


@pytest.mark.parametrize(("settings", "method"), [((), "fem"), ((TOO_LONG,), "characteristics")])
def test_the_forecast_names_the_method_that_runs(settings, method):
    assert re.match(rf"{method}\b.* about [\d.]+ s", methods.solver(None).forecast(case("walk5", *settings)))


def test_a_method_is_one_module_and_one_line(monkeypatch):
    def solve(problem, context):
        return methods.solver("kernel").solve(problem, context)

    module = SimpleNamespace(check=lambda problem, ranks: None, forecast=lambda problem: "no time", solve=solve)
    monkeypatch.setitem(sys.modules, "my_method", module)
    monkeypatch.setitem(methods.MODULES, "mine", methods.Modules("my_method"))
    assert mf.solve(case("walk5"), "mine").status == "ok"


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("walk-relu", ["mesh.cells=[6, 6, 6]"]),
        ("walk5", ["mesh.box=[[-2.8, 2.8], [-5, 5], [-5, 5]]", "mesh.cells=[8, 8, 8]", "solve.tolerance=0.01"]),
        ("walk5", [TOO_LONG, "solve.budget=3"]),
        ("ring-tanh", ["solve.times=[0, 10, 100]", "solve.density_tolerance=0.02", "solve.budget=10"]),
    ],
)
def test_every_remedy_in_a_message_leads_to_ok(name, settings):
    result = mf.solve(case(name, *settings), "fem")
    assert result.status == "unresolved"
    followed = [
        mf.solve(case(name, *settings, change), "fem") for change in re.findall(r"--set (\S*\d)", result.message)
    ]
    followed += [
        mf.solve(case(name, *settings), method) for method in re.findall(r"use --method (\w+)", result.message, re.I)
    ]
    if "remove [mesh] and --method" in result.message:
        followed.append(mf.solve(case(name, *settings).replace(mesh=mf.Mesh())))
    assert {remedied.status for remedied in followed} == {"ok"}
