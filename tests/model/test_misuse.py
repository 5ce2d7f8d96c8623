"""Whatever is passed in place of any argument, the model's classes take it or raise InputError."""

from contextlib import suppress

import numpy as np
import pytest
from support import CASES, case

import meanfield as mf
from meanfield.model.initial import PyTorchDefault
from meanfield.readers.problem_file import MAX_FILE_BYTES

WALK, RIVER = case("walk5"), CASES / "river-q"
ODD = [None, "x", "", "~nobody-here/x", "a\0b", "n" * 5000, b"x", True, -1, 0, 2.5, 1e300, 10**400, np.nan, np.inf, 1j]
ODD += [[], [[]], [1, [2]], ["a"], [None], {}, {"a": 1}, {1, 2}, np.zeros((2, 2, 2, 2)), np.array(3)]
ODD += [object(), mf.TD, len]
DECISIONS = {"P": np.full((3, 2, 2), 0.5), "R": [0, 1], "states": [0, 1], "gamma": 0.9}
KERNEL = {"density": lambda s, a, t: 1 + 0 * t, "reward": lambda s, a, t: s, "box": [0, 1], "nodes": 3, "gamma": 0.5}
CALLS = {
    mf.Problem: {name: getattr(WALK, name) for name in WALK.__dataclass_fields__},
    mf.Problem.from_file: {"path": RIVER / "problem.toml", "overrides": []},
    mf.Network: vars(mf.Network("gaussian", width=1)),
    mf.Mesh: vars(mf.Mesh()),
    mf.Particles: vars(mf.Particles(step=1)),
    mf.Gaussian: {"mean": [0], "std": [1]},
    mf.Uniform: {"low": [0], "high": [1]},
    mf.Independent: {"marginals": [0]},
    mf.Mixture: {"laws": [WALK.initial], "weights": None},
    PyTorchDefault: {"width": 4},
    mf.Process.from_arrays: DECISIONS
    | dict.fromkeys(("policy", "actions", "action_names", "layout", "start", "mu", "names", "terminal", "s_indices"))
    | {"episodic": False},
    mf.Process.from_tables: {name: RIVER / f"{name}.csv" for name in ("transitions", "states", "actions")}
    | {"gamma": 0.5, "policy": None},
    mf.Process.from_data: {"points": [0, 1], "targets": [1, 2], "weights": None},
    mf.Process.from_kernel: KERNEL | {"actions": [0], "periodic": False, "policy": None, "action_inputs": None},
    mf.builtins.ring: {"size": 3, "gamma": 0.5, "target": None},
    mf.builtins.random_walk: {"size": 3, "gamma": 0.5, "left": 0},
    mf.builtins.gridworld: {"gamma": 0.5, "policy": None, "actions": None},
    mf.builtins.gridworld().with_actions: {"inputs": [1, 2, 3, 4], "names": None},
}


@pytest.mark.parametrize("call", CALLS, ids=lambda call: call.__qualname__)
def test_any_argument(call):
    call(**CALLS[call])
    for name in CALLS[call]:
        refused = 0
        for value in ODD:
            refused += 1
            with suppress(mf.InputError):
                call(**CALLS[call] | {name: value})
                refused -= 1
        assert refused > len(ODD) / 2, name


def test_whole_numbers_may_be_written_as_floats():
    assert repr(mf.Particles(width=1e3, seed=np.int8(2)))[:29] == "Particles(width=1000, seed=2,"


def test_unknown_options_get_a_suggestion():
    with pytest.raises(mf.InputError, match="Did you mean 'episodic'"):
        mf.Process.from_arrays(**DECISIONS, episodes=True)
    with pytest.raises(mf.InputError, match="Did you mean 'times'"):
        WALK.replace(time=[1])


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["initial.std=[1e-200, 1, 1]"], "or 0 to start"),
        (["initial.std=[1e200, 1, 1]"], "at most 1e.12"),
        (["initial.mean=[0, 1e12, 0]", "initial.std=[1, 0.1, 1]"], "round-off would lose"),
        (["network.alpha=1e200"], "network.alpha"),
        (["particles.step=1", "particles.batch=1000000000000"], "particles.batch"),
        (["particles.step=1e-300"], "more than 1e.10 steps"),
        (["solve.budget=" + "9" * 5000], "solve.budget"),
        (["solve.times=" + "[" * 2000 + "]" * 2000], "solve.times"),
        (['mesh.file="a\\u0000b"'], "mesh.file"),
    ],
)
def test_values_beyond_the_limits(overrides, message):
    with pytest.raises(mf.InputError, match=message):
        case("walk5", *overrides)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a = " + "[" * 2000 + "]" * 2000, "nested too deeply"),
        ("a." * 50 + "a = 1", "nested too deeply"),
        ("a." * 100_000 + "a = 1", "nested too deeply"),
        ("a = " + "9" * 5000, "not valid TOML"),
        ("#" * (MAX_FILE_BYTES + 1), "limit of 1 MB"),
    ],
    ids=["lists", "keys", "many keys", "digits", "size"],
)
def test_files_beyond_the_limits(tmp_path, text, message):
    (tmp_path / "problem.toml").write_text(text)
    with pytest.raises(mf.InputError, match=message):
        mf.Problem.from_file(tmp_path / "problem.toml")
