"""Problem files: reading, storing, the packaged ones, `init` and `inspect`."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from support import CASES, case

import meanfield as mf
from meanfield import problems
from meanfield.cli.init import init
from meanfield.cli.inspect import inspect
from meanfield.model import builtins
from meanfield.readers.problem_store import fingerprint, store_problem, stored_problem


def packaged(name, *overrides):
    return mf.Problem.from_file(problems.path(name), overrides)


def differences(first, second):
    first, second = json.loads(json.dumps(fingerprint(first))), fingerprint(second)
    return {key for key in first | second if first.get(key) != second.get(key)}


def test_overrides():
    problem = packaged("ring", "network.activation=relu", "solve.times=[1, 2.5]", "process.options.size = 7")
    assert (problem.network.activation, problem.times.tolist(), problem.process.size) == ("relu", [1, 2.5], 7)
    assert packaged("ring", "process.gamma=.5").process.gamma == 0.5
    assert packaged("ring", 'learning.rule="residual-gradient"').rule == mf.ResidualGradient()


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("process.gama=0.5", r"problem\.toml.*process\.gama .* Did you mean 'gamma'"),
        ("solver.budget=1", "Did you mean 'solve'"),
        ("solve.alpha=2", r"belongs in \[network\]"),
        ("process.gamma=true", "process.gamma is True"),
        ("process.gamma=nan", "process.gamma holds nan"),
        ("process.gamma=1", "no episode ever terminates"),
        ("process.builtin=ring", "exactly one"),
        ("process.layout=quantecon", "does not go with"),
        ("process.states=absent.csv", r"absent\.csv cannot be read"),
        ("mesh.file=absent.msh", r"absent\.msh is not a file"),
        ("initial.std=[1, -1, 1]", "no negative"),
        ("initial.std=[1, 1]", "has 2"),
        ("initial.low=[0, 0, 0]", "mean and std, or low and high"),
        ("initial.components=[{wieght = 1}]", r"components\[0\]\.wieght .* 'weight'"),
        ("solve.times=[0, 'a']", r"solve\.times\[1\] is 'a'"),
        ("learning.rule=TD0", "Did you mean 'td'"),
        ("gamma=0.5", "section.key=value"),
    ],
)
def test_bad_keys(override, message):
    with pytest.raises(mf.InputError, match=message):
        case("ring-tanh", override)


@pytest.mark.parametrize(
    ("name", "reference"), [("ring", "ring-tanh"), ("ring-bump",) * 2, ("walk", "walk5"), ("gridworld",) * 2]
)
def test_packaged_problems_are_the_reference_cases(name, reference):
    ours, theirs = packaged(name), case(reference)
    assert differences(ours, theirs) <= {"process.transitions", "process.states", "process.names"}
    assert abs(ours.process.P - theirs.process.P).max() == 0
    for part in ("r", "inputs", "mu"):
        np.testing.assert_allclose(getattr(ours.process, part), getattr(theirs.process, part), atol=1e-13)


@pytest.mark.parametrize("name", problems.names())
def test_init_copies_all_that_a_packaged_problem_reads(name, tmp_path):
    init(name, tmp_path)
    assert not differences(mf.Problem.from_file(tmp_path / "problem.toml"), packaged(name))


def test_a_stored_problem_outlives_its_inputs_and_moves(tmp_path):
    source = shutil.copytree(CASES / "walk5", tmp_path / "source")
    (source / "disc.msh").write_text("a mesh")
    problem = mf.Problem.from_file(source / "problem.toml", ["mesh.file=disc.msh", "process.gamma=0.5"])
    before = fingerprint(problem)
    store_problem(problem, tmp_path / "run")
    shutil.rmtree(source)
    moved = (tmp_path / "run").rename(tmp_path / "moved")
    store_problem(stored_problem(moved), moved)
    assert fingerprint(stored_problem(moved)) == before
    (moved / "inputs" / "mesh.msh").write_text("another mesh")
    assert fingerprint(stored_problem(moved))["mesh.file"] != before["mesh.file"]


def test_a_problem_changed_in_python_is_stored_as_changed(tmp_path):
    original = case("walk5")
    box, bell = mf.Uniform([-1, 0, 0], [1, 2, 3]), original.initial
    problem = original.replace(
        process=replace(original.process, gamma=0.7, given_mu=[1, 2, 3, 4, 5]),
        initial=mf.Mixture([mf.Mixture([box, bell], [1, 6]), box], [1, 2]),
        particles=mf.Particles(np.int64(8), step=0.1, batch=2),
        mesh=mf.Mesh(np.tile([-3, 3], (3, 1)), (4, 4, 4)),
        rule=mf.TD(0.5),
    )
    store_problem(problem, tmp_path)
    stored = stored_problem(tmp_path)
    assert not differences(problem, stored)
    assert (stored.drive(np.arange(5.0)) == problem.drive(np.arange(5.0))).all()
    np.testing.assert_allclose(stored.initial.draw(50, 0), problem.initial.draw(50, 0))
    assert differences(original, original.replace(process=problem.process)) == {"process.gamma", "process.mu"}


def test_python_code_is_fingerprinted_but_not_stored(tmp_path):
    def custom(k):
        sine = mf.Activation(lambda z: np.sin(k * z), lambda z: k * np.cos(k * z))
        return case("walk5").replace(network=mf.Network(sine), initial=mf.Independent([stats.laplace(0, k)] * 3))

    store_problem(custom(1), tmp_path)
    assert stored_problem(tmp_path) is None
    assert not differences(custom(1), custom(1))
    assert differences(custom(1), custom(2)) == {"network.activation", "initial.law"}


def test_init_writes_a_problem_and_never_overwrites(tmp_path):
    init("walk", tmp_path)
    assert not differences(mf.Problem.from_file(tmp_path / "problem.toml"), packaged("walk"))
    (tmp_path / "states.csv").write_text("mine")
    with pytest.raises(mf.InputError, match=r"states\.csv already exists"):
        init("walk", tmp_path / "second.toml")
    assert (tmp_path / "states.csv").read_text() == "mine"
    assert not (tmp_path / "second.toml").exists()


def test_inspect(capsys):
    inspect(case("walk5"))
    lines = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    assert {"s1 0.222222 0.333333", "Θ has 3 dimensions: a, w, b"} <= set(lines)
    inspect(case("walk5").replace(process=builtins.ring(100_000)))
    printed = capsys.readouterr().out
    assert "100,000 states, aperiodic" in printed
    assert len(printed.splitlines()) < 30
