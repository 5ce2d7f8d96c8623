"""μ, V* and sampling, against exact answers and dense linear algebra."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from support import CASES, case, expected

import meanfield as mf
from meanfield.model import builtins
from meanfield.model.processes import chain


def process_of(P, gamma=0.9, **options):
    x = np.linspace(-1, 1, np.shape(P)[0])
    return mf.Process.from_arrays(P, np.cos(7 * x), x, gamma, **options)


def birth_and_death(up, down):
    P = sparse.diags_array([up, down], offsets=[1, -1])
    return P + sparse.diags_array(1 - P.sum(axis=1))


@pytest.mark.parametrize("name", sorted(file.parent.name for file in CASES.glob("*/expected.json")))
def test_reference_cases(name):
    problem, answer = case(name), expected(name)
    if "mu" in answer:
        np.testing.assert_allclose(problem.process.mu, answer["mu"], atol=1e-9)
        assert bool(problem.process.notes) == (min(answer["mu"]) < 1e-12)
    if "true_value" in answer:
        np.testing.assert_allclose(problem.drive.true_value, answer["true_value"], atol=1e-8)
    assert np.abs(problem.drive.true_value).max() <= answer["scale"] * (1 + 1e-6)


def test_exact_values_of_the_builtins():
    assert builtins.gridworld().true_value[:5].round(1).tolist() == [3.3, 8.8, 4.4, 5.3, 1.5]
    np.testing.assert_allclose(builtins.random_walk().true_value, np.arange(1, 6) / 6, atol=1e-14)
    np.testing.assert_allclose(builtins.random_walk().mu, np.array([1, 2, 3, 2, 1]) / 9, atol=1e-14)
    np.testing.assert_allclose(builtins.random_walk_19().true_value, (np.arange(1, 20) - 10) / 10, atol=1e-13)
    np.testing.assert_allclose(builtins.ring(7, 0.5, np.exp).true_value, np.exp(np.linspace(-1, 1, 7)), atol=1e-14)


def test_tic_tac_toe():
    game = builtins.tic_tac_toe()
    assert (game.size, np.count_nonzero(game.termination), game.notes) == (5478, 958, ())
    assert game.true_value[0] == pytest.approx(187 / 630, abs=1e-13)
    outcome = game.mu * game.termination / game.mu[0]
    assert outcome[game.r > 0].sum() == pytest.approx(737 / 1260, abs=1e-12)
    assert outcome[game.r < 0].sum() == pytest.approx(121 / 420, abs=1e-12)


@given(st.integers(0, 10**6), st.integers(1, 9), st.booleans())
def test_any_chain_has_the_long_run_law_of_its_start(seed, size, episodic):
    rng = np.random.default_rng(seed)
    P = (rng.random((size, size)) < 0.15) + np.eye(size)[rng.integers(size, size=size)]
    P *= (rng.choice([0.5, 1, 1], (size, 1)) if episodic else 1) / P.sum(axis=1, keepdims=True)
    start = np.eye(size)[0] * 0.25 + np.eye(size)[-1] * 0.75
    process = process_of(P, start=4 * start, episodic=episodic)
    limit = (np.eye(size) + P + np.outer(1 - P.sum(axis=1), start)) / 2
    for _ in range(40):
        limit = limit @ limit
        limit /= limit.sum(axis=1, keepdims=True)
    np.testing.assert_allclose(process.mu, start @ limit, atol=1e-11)
    np.testing.assert_allclose(process.bellman(process.true_value), process.true_value, atol=1e-13)
    assert bool(process.notes) == (start @ limit < 1e-12).any()


def test_periodic_chain_with_a_transient_state():
    process = process_of(np.eye(4)[[1, 2, 3, 1]], names=list("abcd"))
    np.testing.assert_allclose(process.mu, [0, 1 / 3, 1 / 3, 1 / 3])
    assert chain.period(process.P, process.closed_classes[0]) == 3
    assert process.notes[0].endswith("V is not learned there: a.")
    assert replace(process, given_mu=np.ones(4)).notes == ()


def test_several_closed_classes_are_listed():
    with pytest.raises(mf.InputError, match=r"2 closed classes.*\{a, c\}; \{b\}.*start or a mu"):
        process_of(np.eye(3)[[2, 1, 0]], names=list("abc"))


def test_undiscounted_process_must_end_from_every_state():
    with pytest.raises(mf.InputError, match="no episode ever terminates from 1,"):
        process_of(np.diag([0.5, 1]), gamma=1, episodic=True)


def test_a_high_barrier_is_exact_or_refused():
    def wells(half):
        up = np.repeat([0.1, 0.4], half)
        return process_of(birth_and_death(up, up[::-1]))

    assert wells(50).mu[:50].sum() == pytest.approx(0.5, abs=1e-12)
    assert wells(600).mu[:600].sum() == pytest.approx(0.5, abs=1e-9)
    with pytest.raises(mf.InputError, match="mixes too slowly"):
        _ = wells(2000).mu


@pytest.mark.parametrize(("size", "rare"), [(200, 1e-6), (600, 1e-3), (12, 1e-200)])
@pytest.mark.parametrize("shuffled", [False, True])
def test_a_barrier_whose_top_underflows(size, rare, shuffled):
    uphill = np.arange(size) < size // 3
    up, down = np.where(uphill, rare, 0.5), np.where(uphill, 0.5, rare)
    logs = np.append(0, np.log(up / down).cumsum())  # detailed balance
    exact = np.exp(logs - logs.max())
    order = np.random.default_rng(0).permutation(size + 1) if shuffled else np.arange(size + 1)
    mu = process_of(birth_and_death(up, down).toarray()[np.ix_(order, order)]).mu
    np.testing.assert_allclose(mu, exact[order] / exact.sum(), atol=1e-10)


def test_a_long_drift_has_its_geometric_law():
    mu = process_of(birth_and_death(np.full(5000, 0.4), np.full(5000, 0.2))).mu
    np.testing.assert_allclose(mu[::-1], 0.5 ** np.arange(1, 5002), atol=1e-14)


def test_an_endless_horizon_is_refused():
    with pytest.raises(mf.InputError, match="horizon is too long"):
        _ = process_of(np.full((3, 3), 1 / 3), gamma=1 - 1e-15).true_value


@pytest.mark.parametrize("shortcuts", [0, 0.02, 1], ids=["ring", "small world", "well mixed"])
def test_large_reversible_chains(shortcuts):
    size, rng = 30_000, np.random.default_rng(0)
    here = np.arange(size)
    links = sparse.csr_array((1 + rng.random(size), (here, (here + 1) % size)))
    links += sparse.csr_array((shortcuts * rng.random(size), (here, rng.permutation(size))))
    links += links.T
    degree, value = links.sum(axis=1), rng.normal(size=size)
    P = sparse.diags_array(1 / degree) @ links
    process = mf.Process.from_arrays(P, value - 0.99 * (P @ value), value, 0.99)
    np.testing.assert_allclose(process.mu, degree / degree.sum(), rtol=1e-6)
    np.testing.assert_allclose(process.true_value, value, atol=1e-11)


def test_draws_follow_mu_and_the_transitions():
    process, rng, n = replace(builtins.random_walk(), given_mu=[1, 0, 2, 3, 0]), np.random.default_rng(0), 200_000
    process = replace(process, transitions=process.transitions.take(rng.permutation(10)))
    skewed = builtins.gridworld(policy=np.tile([0.1, 0, 0.2, 0.7], (25, 1)))
    for each in (process, skewed):
        drawn = each.draw_transitions(each.draw_states(n, rng), rng)
        mean = n * each.mu[each.transitions.source] * each.transitions.probability
        assert (np.abs(np.bincount(drawn, minlength=len(mean)) - mean) <= 4.5 * np.sqrt(mean) + (mean > 0)).all()
