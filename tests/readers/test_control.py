"""Actions from every source, regression data, and their copies in a run folder."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import norm
from support import CASES, case

import meanfield as mf
from meanfield.model.problem import Scheme
from meanfield.readers.problem_store import changed_settings, fingerprint, store_problem, stored_problem

RIVER = CASES / "river-q"
COMPASS = {"west": [-1, 0], "north": [0, 1], "east": [1, 0], "south": [0, -1]}


def learning(process, rule=None, **options):
    rule = rule or mf.QLearning()
    size = rule.drive(process).inputs.shape[1] + 2
    return mf.Problem(process, mf.Network(), mf.Gaussian([0] * size, [1] * size), [0, 1], rule=rule, **options)


def river(actions=None, **options):
    return mf.Process.from_tables(RIVER / "transitions.csv", RIVER / "states.csv", 0.8, actions=actions, **options)


def steered(**options):
    def reward(s, a, t):
        return np.where((s > 3) & (a > 0), -np.inf, -(s**2))

    def density(s, a, t):
        return norm.pdf(t - s / 2 - a)

    return mf.Process.from_kernel(density, reward, [-9, 9], 40, 0.5, actions=[-0.5, 0.5], **options)


def random_decisions(seed, **options):
    """A process whose states offer different actions, and its optimal value by plain value iteration."""
    rng = np.random.default_rng(seed)
    P, R = rng.dirichlet(np.ones(4), (3, 4)), rng.normal(size=(4, 3))
    R[np.arange(3), rng.integers(3, size=3)] = -np.inf
    policy, value = rng.random((4, 3)) * np.isfinite(R), np.zeros(4)
    policy[3, 0] = 0
    for _ in range(60):
        value = (R + 0.5 * (P @ value).T).max(axis=1)
    return mf.Process.from_arrays(P, R, np.arange(4), 0.5, policy=(policy.T / policy.sum(axis=1)).T, **options), value


def assert_stored_exactly(problem, folder):
    store_problem(problem, folder)
    stored, output = stored_problem(folder), np.cos(np.arange(problem.equation.size))
    assert fingerprint(stored) == fingerprint(problem)
    assert (stored.drive(output) == problem.drive(output)).all()
    assert (stored.drive.inputs == problem.drive.inputs).all()
    return stored


def test_the_table_of_actions_fixes_their_order_and_inputs(tmp_path):
    (tmp_path / "actions.csv").write_text("Action;u\nup;0,5\nrest;0\ndown;-0,5\n")
    (tmp_path / "order.csv").write_text("action\nup\ndown\n")
    choices = river(tmp_path / "actions.csv").choices
    assert (choices.action_names, choices.r[:2].tolist()) == (("up", "rest", "down"), [0, 0.2])
    assert learning(river(tmp_path / "actions.csv")).drive.inputs[:2].tolist() == [[-1, 0.5], [-1, -0.5]]
    assert river(tmp_path / "order.csv").choices.action_names == ("up", "down")
    assert learning(river()).drive.inputs[:2].tolist() == [[-1, 1, 0], [-1, 0, 1]]


def test_the_order_of_actions_leaves_the_optimum_alone():
    plain, steering = mf.builtins.gridworld(), mf.builtins.gridworld(actions=COMPASS)
    assert learning(steering).drive.true_value[:5].round(1).tolist() == [22.0, 24.4, 22.0, 19.4, 17.5]
    rewards = [each.choices.table(each.choices.r) for each in (plain, steering)]
    assert (rewards[1] == rewards[0][:, [3, 0, 2, 1]]).all()


@given(st.integers(0, 1000), st.sampled_from([None, [3, 1, 2], {2: [0, 1], 0: [1, 1], 5: [0, 0], 1: [1, 0]}]))
def test_states_may_offer_different_actions(tmp_path_factory, seed, actions):
    process, optimum = random_decisions(seed, actions=actions)
    np.testing.assert_allclose(learning(process).drive.true_value, optimum, atol=1e-10)
    assert_stored_exactly(learning(process), tmp_path_factory.mktemp("run"))


SOURCES = {
    "tables": lambda: river({"up": 1, "down": -1}),
    "builtin": lambda: mf.builtins.gridworld(actions=COMPASS, policy=np.tile([0.1, 0, 0.2, 0.7], (25, 1))),
    "gymnasium": lambda: mf.Process.from_gymnasium("FrozenLake-v1", 0.9, actions=list(COMPASS.values())),
    "kernel": lambda: steered(action_inputs=[-0.5, 0.5]),
}


@pytest.mark.parametrize("source", SOURCES)
def test_every_source_is_stored_with_its_actions(source, tmp_path):
    problem = learning(SOURCES[source](), mf.PolicyGradient(0.1))
    stored = assert_stored_exactly(problem, tmp_path)
    assert stored.process.choices.action_names == problem.process.choices.action_names


def test_a_kernel_may_withhold_an_action():
    process = steered()
    assert (np.bincount(process.choices.state) == np.where(process.inputs[:, 0] > 3, 1, 2)).all()


def test_every_key_is_stored(tmp_path):
    keys = {
        "network.output_bias": "true",
        "initial.output_bias": 0.3,
        "particles.step": 0.1,
        "particles.batch": 4,
        "particles.sampling": "trajectory",
        "solve.density_tolerance": 0.1,
    } | {f"learning.{key}": 0.25 for key in ("entropy", *vars(mf.Dynamics()))}
    problem = case("river-q", "mesh.scheme.slowing=false", *(f"{key}={value}" for key, value in keys.items()))
    stored = assert_stored_exactly(problem, tmp_path)
    assert (stored.dynamics, stored.mesh.scheme) == (problem.dynamics, Scheme(slowing=False))
    assert changed_settings(fingerprint(case("river-q")), fingerprint(stored)).keys() == {*keys, "mesh.scheme"}


def test_the_fingerprint_covers_what_the_policy_never_does():
    process = river(policy=[0] * 6)
    moves = process.choices.moves
    untaken = replace(moves, reward=moves.reward + (process.choices.share[moves.source] == 0))
    changed = {
        "process.choices": replace(process, choices=replace(process.choices, moves=untaken)),
        "process.actions": process.with_actions([[1, 0], [0, 2]]),
    }
    for key, other in changed.items():
        assert changed_settings(fingerprint(learning(process)), fingerprint(learning(other))).keys() == {key}


def test_the_fingerprint_covers_a_python_rule_and_its_dynamics():
    def clipped(limit, **options):
        rule = mf.CustomRule(lambda f: np.clip(1 - f, -limit, limit))
        return fingerprint(learning(mf.builtins.ring(4), rule, **options))

    assert not changed_settings(clipped(3), clipped(3))
    assert changed_settings(clipped(3), clipped(2.5)).keys() == {"learning.function"}
    assert changed_settings(clipped(3), clipped(3, dynamics=mf.Dynamics(decay=1))) == {"learning.decay": (0, 1)}


def test_neither_new_defaults_nor_the_budget_are_a_change():
    now = fingerprint(case("walk5", "solve.budget=5"))
    new = ("learning.noise", "network.layers", "particles.sampling", "initial.output_bias", "mesh.scheme")
    before = {key: value for key, value in fingerprint(case("walk5")).items() if key not in new}
    assert not changed_settings(before, now)


def test_errors_of_control(tmp_path):
    (tmp_path / "few.csv").write_text("action,u\nup,1\n")
    (tmp_path / "twice.csv").write_text("action,u\nup,1\ndown,2\nup,3\n")
    for call, message in [
        (lambda: case("walk5", "learning.rule=q-learning"), "has no actions"),
        (lambda: case("walk5", f"process.actions='{tmp_path}/few.csv'"), "has no actions"),
        (lambda: river(tmp_path / "few.csv"), r"transitions\.csv, line 2: action is 'down'.*add it to few\.csv"),
        (lambda: river(tmp_path / "twice.csv"), "line 4.*List each action once"),
        (lambda: mf.builtins.gridworld(actions=tmp_path / "few.csv"), r"few\.csv: The actions lack north"),
        (lambda: river([1, 2, 3]), "one row of inputs for each of down, up"),
        (lambda: replace(river(), transitions=river(policy=[0] * 6).transitions), "actions make"),
    ]:
        with pytest.raises(mf.InputError, match=message):
            call()


def test_regression_from_a_table_a_frame_and_arrays(tmp_path):
    frame = pd.DataFrame({"x": [0, 0.5, 0.5], "y": [1, 2, 2], "Target": [3, -1, 2], "weight": [2, 1, 1]})
    frame.reset_index().to_csv(tmp_path / "points.csv")
    (tmp_path / "p.toml").write_text('process.data = "points.csv"\ninitial.law = "pytorch"\nsolve.times = [1]')
    problems = [
        mf.Problem.from_file(tmp_path / "p.toml"),
        learning(mf.Process.from_data(frame), mf.TD()),
        learning(mf.Process.from_data(frame[["x", "y"]], frame[["Target"]], frame["weight"]), mf.TD()),
    ]
    for problem in problems:
        assert problem.drive.inputs.tolist() == [[0, 1], [0.5, 2], [0.5, 2]]
        assert problem.drive(np.ones(3)).tolist() == [1, -0.5, 0.25]
        assert problem.drive.true_value.tolist() == [3, -1, 2]
        assert problem.process.is_on_policy
        assert_stored_exactly(problem, tmp_path / "run")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x,y\n1,2\n", "no row has the headings target"),
        ("target\n1\n", "no input column"),
        ("x,target,weights\n1,2,3\n", "Did you mean 'weight'"),
        ("x,target,weight\n1,2,0\n", "one above"),
        ("x,target\n1,\n", "line 2: target is empty"),
    ],
)
def test_bad_data(tmp_path, text, message):
    (tmp_path / "points.csv").write_text(text)
    with pytest.raises(mf.InputError, match=rf"points\.csv.*{message}"):
        mf.Process.from_data(tmp_path / "points.csv")
