"""The rules of control and users' own rules, as maps from the output to the drive."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import logsumexp, softmax

import meanfield as mf
from meanfield.model.processes.sampling import Sampler, Sampling
from meanfield.model.rules.drive import Drive

GAMMA, seeds, entropies = 0.85, st.integers(0, 10_000), st.sampled_from([0.0, 0.05, 0.7])


def decisions(seed, size=5, actions=3):
    rng = np.random.default_rng(seed)
    P, R = rng.dirichlet(np.full(size, 0.4), (actions, size)), rng.normal(size=(size, actions))
    start = rng.dirichlet(np.ones(size))
    process = mf.Process.from_arrays(P, R, rng.normal(size=size), GAMMA, layout="pymdptoolbox", start=start)
    return process, P, R, rng


def objective(process, P, R, logits, entropy):
    policy = softmax(logits.reshape(R.shape), axis=1)
    reward = (policy * (R - entropy * np.log(policy * R.shape[1]))).sum(axis=1)
    return process.start @ np.linalg.solve(np.eye(len(R)) - GAMMA * np.einsum("su,ust->st", policy, P), reward)


@given(seeds, entropies)
def test_the_policy_gradient_is_the_gradient_of_the_objective(seed, entropy):
    process, P, R, rng = decisions(seed)
    drive, logits = mf.PolicyGradient(entropy).drive(process), rng.normal(size=R.size)
    steps = 1e-5 * np.eye(R.size)
    rises = [
        objective(process, P, R, logits + h, entropy) - objective(process, P, R, logits - h, entropy) for h in steps
    ]
    np.testing.assert_allclose(drive(logits), np.array(rises) / 2e-5, atol=1e-8)
    assert process.start @ drive.value(logits) == pytest.approx(objective(process, P, R, logits, entropy))


@given(seeds, entropies)
def test_the_optimal_value_is_the_limit_of_value_iteration(seed, entropy):
    process, P, R, _ = decisions(seed)
    value = np.zeros(len(R))
    for _ in range(250):
        q = R + GAMMA * (P @ value).T
        value = entropy * (logsumexp(q / entropy, axis=1) - np.log(3)) if entropy else q.max(axis=1)
    for rule in mf.QLearning(entropy), mf.PolicyGradient(entropy):
        np.testing.assert_allclose(rule.drive(process).true_value, value, atol=1e-10)
    assert np.abs(mf.QLearning(entropy).drive(process)(q.ravel())).max() < 1e-12


def test_the_gridworld_has_the_published_optimal_values():
    value = mf.QLearning().drive(mf.builtins.gridworld()).true_value
    assert value[:5].round(1).tolist() == [22.0, 24.4, 22.0, 19.4, 17.5]
    assert value[1] == pytest.approx(10 / (1 - 0.9**5), abs=1e-12)


def test_states_with_different_actions_at_gamma_one():
    drive = mf.QLearning().drive(mf.builtins.tic_tac_toe())
    assert drive.true_value[0] == pytest.approx(1)  # both sides play for X
    assert np.isnan(drive.by_action(np.zeros(len(drive.inputs)))["policy"][0]).tolist() == [False] * 9 + [True]


@given(seeds, entropies)
def test_with_one_action_q_learning_is_td(seed, entropy):
    process, _, _, rng = decisions(seed, actions=1)
    (output, target), q, td = rng.normal(size=(2, 5)), mf.QLearning(entropy).drive(process), mf.TD().drive(process)
    np.testing.assert_allclose(q(output), td(output), atol=1e-14)
    np.testing.assert_allclose(q.with_target(target)(output), td.with_target(target)(output), atol=1e-14)


@pytest.mark.parametrize("size", [5, 210])
@pytest.mark.parametrize("rule", [mf.TD(0.6), mf.QLearning(), mf.QLearning(0.3), mf.PolicyGradient(0.3)], ids=repr)
def test_the_coupling_is_the_derivative(rule, size):
    process, _, _, rng = decisions(0, size)
    drive = rule.drive(process)
    output, change = rng.normal(size=len(drive.inputs)), rng.normal(size=(len(drive.inputs), 2))
    for form in [drive] if isinstance(rule, mf.PolicyGradient) else [drive, drive.with_target(2 * output)]:
        np.testing.assert_allclose(form.coupling(output)(change), Drive.coupling(form, output)(change), atol=1e-8)
        np.testing.assert_allclose(form.coupling(output)(change[:, 0]), form.coupling(output)(change)[:, 0], atol=1e-14)


@pytest.mark.parametrize("sampling", Sampling)
@pytest.mark.parametrize(
    "rule", [mf.TD(0.5), mf.ResidualGradient(), mf.QLearning(0.3), mf.PolicyGradient(0.3)], ids=repr
)
def test_samples_average_to_the_drive(rule, sampling):
    process, _, _, rng = decisions(1)
    drive, sampler = rule.drive(process), Sampler(2000, sampling)
    output = rng.normal(size=len(drive.inputs))
    for form in [drive] if isinstance(rule, mf.PolicyGradient) else [drive, drive.with_target(-output)]:
        draws = np.array([form.sampled(output, sampler, rng) for _ in range(64)])
        standard_error = draws.std(axis=0, ddof=1) / 8
        assert standard_error.max() < 0.05 * np.abs(form(output)).max()
        assert (np.abs(draws.mean(axis=0) - form(output)) <= 4.5 * standard_error).all()


def test_a_trajectory_is_one_path_across_batches_and_restarts_after_an_episode():
    walk, sampler, rng = mf.builtins.random_walk(), Sampler(7, Sampling.TRAJECTORY), np.random.default_rng(0)
    moves = walk.transitions.take(np.concatenate([sampler.transitions(walk, rng) for _ in range(30)]))
    assert (moves.target < 0).sum() > 5
    np.testing.assert_array_equal(moves.source[1:], np.where(moves.target < 0, 2, moves.target)[:-1])


def walk_problem(**settings):
    return mf.Problem(mf.builtins.random_walk(), mf.Network(), mf.Gaussian([0] * 3, [1] * 3), [0, 1], **settings)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"rule": mf.QLearning()}, "no actions"),
        ({"rule": mf.CustomRule(lambda f: f * np.nan)}, "returns nan at state s0"),
        ({"rule": mf.CustomRule(lambda f: f[:2])}, r"shape \(2,\).*5 states"),
        ({"rule": mf.CustomRule(lambda f: None)}, "one real number"),
        ({"rule": mf.CustomRule(np.sin, lambda f: np.eye(5))}, "does not match"),
        ({"rule": mf.CustomRule(np.sin), "particles": mf.Particles(step=0.1, batch=4)}, "no sampler"),
        ({"rule": mf.CustomRule(lambda f: -f), "dynamics": mf.Dynamics(target_period=1)}, "named target"),
        ({"dynamics": mf.Dynamics(target_period=1e-9)}, "renewals"),
    ],
)
def test_what_does_not_go_together_is_refused(settings, message):
    with pytest.raises(mf.InputError, match=message):
        walk_problem(**settings)


def test_policy_gradient_has_no_target_network():
    with pytest.raises(mf.InputError, match="no target network"):
        mf.PolicyGradient().drive(mf.builtins.gridworld()).with_target(np.zeros(100))


@pytest.mark.parametrize("key", ["noise", "decay", "output_rate", "inner_rate", "output_bias_rate", "target_period"])
def test_negative_dynamics_are_refused(key):
    with pytest.raises(mf.InputError, match=f"learning.{key} is -1"):
        mf.Dynamics(**{key: -1})


@pytest.mark.parametrize("size", [5, 250])
def test_the_resolvent_of_each_policy_is_that_of_dense_algebra(size):
    process, P, _, rng = decisions(0, size)
    for policy in rng.dirichlet(np.ones(3), (2, size)):
        system, right = np.eye(size) - 0.9 * np.einsum("su,ust->st", policy, P), rng.standard_normal((size, 2))
        resolvent = process.choices.resolvent(policy.ravel(), 0.9)
        np.testing.assert_allclose(resolvent(right, False), np.linalg.solve(system, right), atol=1e-11)
        np.testing.assert_allclose(resolvent(right, True), np.linalg.solve(system.T, right), atol=1e-11)
