"""Arrays, .npz files, Gymnasium and continuous kernels."""

import gymnasium
import numpy as np
import pytest
from scipy import sparse
from scipy.stats import norm

import meanfield as mf
from meanfield.model import builtins
from meanfield.readers.processes.npz import from_npz

from_arrays = mf.Process.from_arrays


def decision_process(size, actions):
    """P and R as (action, state, next state), a policy, and its value."""
    rng = np.random.default_rng(size)
    P, R = rng.dirichlet(np.ones(size), (actions, size)), rng.normal(size=(actions, size, size))
    policy = rng.dirichlet(np.ones(actions), size)
    chain, reward = np.einsum("sa,ast->st", policy, P), np.einsum("sa,ast,ast->s", policy, P, R)
    return P, R, policy, np.linalg.solve(np.eye(size) - 0.9 * chain, reward)


def test_every_layout_gives_the_same_value():
    P, R, policy, value = decision_process(4, 3)
    Q, mean = P.swapaxes(0, 1), (P * R).sum(axis=2).T
    pairs = dict(zip(("s_indices", "a_indices"), np.divmod(np.arange(12), 3), strict=True))
    for kernel, reward, options in [
        (P, R, {}),
        (P, mean, {}),
        ([sparse.csr_matrix(p) for p in P], [sparse.csr_matrix(r) for r in R], {}),
        (Q, mean, {}),
        (Q, R.swapaxes(0, 1), {}),
        (sparse.csr_array(Q.reshape(12, 4)), mean.ravel(), pairs),
    ]:
        process = from_arrays(kernel, reward, np.arange(4), 0.9, policy=policy, **options)
        np.testing.assert_allclose(process.true_value, value, atol=1e-13)


def test_a_cube_needs_its_layout_named(tmp_path):
    P, R, policy, value = decision_process(3, 3)
    common = {"R": (P * R).sum(axis=2).T, "states": np.arange(3), "policy": policy}
    np.savez(tmp_path / "p.npz", P=P, **common)
    np.savez(tmp_path / "q.npz", Q=P.swapaxes(0, 1), beta=0.9, **common)
    with pytest.raises(mf.InputError, match=r"p\.npz.*ambiguous.*layout"):
        from_npz(tmp_path / "p.npz", 0.9)
    np.testing.assert_allclose(from_npz(tmp_path / "p.npz", 0.9, layout="pymdptoolbox").true_value, value)
    np.testing.assert_allclose(from_npz(tmp_path / "q.npz").true_value, value)


def test_infeasible_actions_are_left_out():
    Q, R = [[[0.5, 0.5], [0, 1]], [[0, 1], [0.5, 0.5]]], [[5, 10], [-1, -np.inf]]
    process = from_arrays(Q, R, [0, 1], 0.95, layout="quantecon", policy=[0, 0])
    np.testing.assert_allclose(process.true_value, [-60 / 7, -20])
    assert from_arrays(Q, R, [0, 1], 0.95, layout="quantecon").r.tolist() == [7.5, -1]
    with pytest.raises(mf.InputError, match="state 1 has no action 1"):
        from_arrays(Q, R, [0, 1], 0.95, layout="quantecon", policy=[0, 1])


def test_episodes_by_terminal_states_or_missing_probability():
    P, R = (np.eye(7, k=1) + np.eye(7, k=-1)) / 2, np.zeros((7, 7))
    R[5, 6] = 1
    masked = from_arrays(P, R, np.arange(7), 1, terminal=np.arange(7) % 6 == 0)
    np.testing.assert_allclose(masked.true_value, np.arange(7) % 6 / 6, atol=1e-14)
    walk = builtins.random_walk()
    np.testing.assert_allclose(from_arrays(walk.P, walk.r, walk.inputs, 1, episodic=True).true_value, walk.true_value)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"P": [[0.5, 0.4], [0, 1]]}, "state 0 sum to 0.9"),
        ({"P": [[0, 0], [0, 1]]}, "state 0 sum to 0"),
        ({"P": [[1.5, -0.5], [0, 1]]}, "probability -0.5"),
        ({"P": [[np.nan, 1], [0, 1]]}, "probability nan"),
        ({"P": [[1], [0, 1]]}, "P is not a regular array"),
        ({"P": np.eye(2) * 1j}, "real numbers"),
        ({"P": [0.5, 0.5]}, "P has shape"),
        ({"R": [0, -np.inf]}, "reward -inf"),
        ({"R": [0, 1, 2]}, "R has shape"),
        ({"states": [0, 1, 2]}, "states has shape"),
        ({"states": [0, np.nan]}, "states holds nan"),
        ({"gamma": 1.1}, "gamma is 1.1"),
        ({"mu": [2, -1]}, "mu is -1"),
        ({"start": [0, 0]}, "start sums to 0"),
        ({"names": ["a", "a"]}, "distinct"),
        ({"policy": [0, 0]}, "no actions"),
        ({"terminal": [0, 1]}, "booleans"),
        ({"P": sparse.eye_array(1_000_001), "R": np.zeros(1_000_001)}, "1,000,001 states"),
    ],
)
def test_bad_arrays(change, message):
    with pytest.raises(mf.InputError, match=message):
        from_arrays(**{"P": np.full((2, 2), 0.5), "R": [0, 1], "states": [0, 1], "gamma": 0.9} | change)


def test_bad_files(tmp_path):
    np.savez(tmp_path / "pickled.npz", P=np.array([{}], object))
    np.savez(tmp_path / "misspelt.npz", P=np.eye(1), R=[0], states=[0], starts=[1])
    (tmp_path / "text.npz").write_text("P,R")
    for name, message in [("pickled", "never unpickled"), ("misspelt", "'start'"), ("text", "savez"), ("no", "path")]:
        with pytest.raises(mf.InputError, match=rf"{name}\.npz.*{message}"):
            from_npz(tmp_path / f"{name}.npz", 0.9)


def test_gymnasium():
    lake = mf.Process.from_gymnasium(gymnasium.make("FrozenLake-v1", max_episode_steps=2), 0.9)
    assert lake.true_value[0] == pytest.approx(0.00447726, abs=5e-9)
    assert np.flatnonzero(lake.mu == 0).tolist() == [5, 7, 11, 12, 15]
    assert mf.Process.from_gymnasium("CliffWalking-v1", 0.9).true_value[35] == pytest.approx(-48.1275, abs=5e-5)
    assert mf.Process.from_gymnasium("FrozenLake-v1", 0.9, map_name="8x8").inputs.shape == (64, 2)
    for name, message in [("CartPole-v1", "tabular"), ("FrozenLak-v1", "FrozenLake")]:
        with pytest.raises(mf.InputError, match=message):
            mf.Process.from_gymnasium(name, 0.9)


def test_quadrature_of_an_autoregression():
    """t = s/2 + a + noise, with reward s, has V* linear in s and, for a = 0, the variance 4/3."""
    process = mf.Process.from_kernel(lambda s, t: norm.pdf(t - s / 2), lambda s, t: s, [-14, 14], 90, 0.9)
    s = process.inputs[:, 0]
    np.testing.assert_allclose(process.true_value, s / 0.55, atol=1e-8)
    assert process.mu @ s**2 == pytest.approx(4 / 3, abs=1e-10)
    options = {"actions": [-0.5, 0.5], "policy": lambda s, a: 0.5 + a / 2}
    steered = mf.Process.from_kernel(
        lambda s, a, t: norm.pdf(t - s / 2 - a), lambda s, a, t: s, [-14, 14], 90, 0.9, **options
    )
    np.testing.assert_allclose(steered.true_value, (s + 9 * 0.25) / 0.55, atol=1e-8)
    for nodes, message in [(10, "more nodes"), (10_000, "limit")]:
        with pytest.raises(mf.InputError, match=message):
            mf.Process.from_kernel(lambda s, t: norm.pdf(t - s / 2), lambda s, t: s, [-14, 14], nodes, 0.9)


def test_quadrature_on_a_torus():
    def density(s, t):
        return (1 + np.cos(t - s)).prod(axis=-1) / (2 * np.pi) ** 2

    box = [[0, 2 * np.pi]] * 2
    process = mf.Process.from_kernel(density, lambda s, t: np.sin(s[..., 1]), box, [4, 6], 0.8, periodic=True)
    np.testing.assert_allclose(process.true_value, np.sin(process.inputs[:, 1]) / 0.6, atol=1e-13)


@pytest.mark.parametrize("convert", [np.float32, np.float16, lambda P: np.float32(P).tolist()])
def test_the_precision_of_storage_ends_no_episode(convert):
    P = np.array([[0.1, 0.9], [0.9, 0.1]])
    with pytest.raises(mf.InputError, match="no episode ever terminates"):
        from_arrays(convert(P), [1, 1], [-1, 1], 1, episodic=True)
    value = from_arrays(convert(P * [[1], [0.5]]), [1, 1], [-1, 1], 1, episodic=True)
    assert value.termination.tolist() == [0, pytest.approx(0.5, abs=1e-3)]


def test_rounding_is_not_taken_for_an_ending_but_a_rare_ending_is():
    with pytest.raises(mf.InputError, match="may be rounding"):
        from_arrays(np.full((3, 3), 0.333333), [1, 1, 1], [0, 1, 2], 1, episodic=True)
    assert from_arrays([[1 - 1e-7]], [1], [0], 1, episodic=True).true_value == pytest.approx(1e7)


@pytest.mark.parametrize(("first", "second"), [(0.8, 0.2), (0.7, 0.3), (np.float32(0.8), np.float32(0.2))])
def test_what_one_minus_the_others_leaves_is_zero(first, second):
    row = [first, second, 1 - first - second]
    assert row[2] != 0
    process = from_arrays([row, [1, 0, 0], [0, 0, 1]], [1, 2, 3], [0, 1, 2], 0.9, start=row)
    np.testing.assert_allclose(process.mu, np.array([1, second, 0]) / (1 + second), rtol=1e-6)


@pytest.mark.parametrize("kind", [np.array, sparse.csr_matrix, sparse.coo_array])
def test_an_object_array_of_matrices(kind):
    P, R, policy, value = decision_process(4, 3)
    held = np.empty((2, 3), object)
    for action in range(3):
        held[0, action], held[1, action] = kind(P[action]), kind(R[action])
    np.testing.assert_allclose(from_arrays(*held, np.arange(4), 0.9, policy=policy).true_value, value)
