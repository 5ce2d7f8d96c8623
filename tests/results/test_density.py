"""Densities, marginals, entropy and paths of whole runs, against exact answers and the reference cases."""

import json
import pickle
import warnings
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from scipy import stats
from scipy.integrate import solve_ivp
from support import CASES, case

import meanfield as mf
from meanfield.results.density import AverageWarning

METHODS = ["fem", "characteristics"]
STD, END = np.array([1.0, 0.6]), 0.6


def linear_problem(**dynamics):
    process = mf.Process.from_arrays([[1.0]], [1.0], [1.0], gamma=0.5)
    network, law = mf.Network("linear", bias=False), mf.Gaussian([0, 0], STD)
    return mf.Problem(process, network, law, [0, 1 / 3, END], dynamics=mf.Dynamics(**dynamics))


@cache
def linear(method, **dynamics):
    return mf.solve(linear_problem(**dynamics), method)


def exact_linear(t, decay=0.0, noise=0.0):
    """The Gaussian ν_t, and the matrix that moves a neuron if there is no noise."""

    def change(_, flat):
        covariance, motion = flat.reshape(2, 2, 2)
        c = 1 - covariance[0, 1] / 2
        drift = np.array([[-decay, c], [c, -decay]])
        return np.ravel([drift @ covariance + covariance @ drift + 2 * noise * np.eye(2), drift @ motion])

    start = np.ravel([np.diag(STD**2), np.eye(2)])
    covariance, motion = solve_ivp(change, (0, t), start, rtol=1e-11, atol=1e-12).y[:, -1].reshape(2, 2, 2)
    return stats.multivariate_normal(cov=covariance), motion


def error_of(marginal, law):
    """L¹, against pixel averages by Gauss's rule."""
    nodes, weights = np.polynomial.legendre.leggauss(4)
    axes = [marginal[name].values for name in marginal.dims]
    fine = [(x[:, None] + nodes * (x[1] - x[0]) / 2).ravel() for x in axes]
    exact = law.pdf(np.stack(np.meshgrid(*fine, indexing="ij"), axis=-1)).reshape(len(axes[0]), 4, len(axes[1]), 4)
    averages = np.einsum("iajb,a,b->ij", exact, weights, weights) / 4
    return np.abs(marginal.values - averages).sum() * np.prod([x[1] - x[0] for x in axes])


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("decay", [0.0, 0.4])
def test_the_linear_neuron_is_right_to_its_stated_errors(method, decay):
    result, (law, motion) = linear(method, decay=decay), exact_linear(END, decay)
    points = law.rvs(2000, random_state=0)
    assert abs(result.entropy[-1] - law.entropy()) <= result.entropy_error[-1] < 5e-3
    np.testing.assert_allclose(result.trajectories(points)[-1], points @ motion.T, atol=5e-3)
    allowed = 3e-3 if method == "characteristics" else result.density_error[-1]
    assert 2 * np.maximum(0, 1 - result.density(END, points) / law.pdf(points)).mean() <= allowed < 0.05
    for source in {None, "passive neurons"}:
        marginal = result.marginal(END, ["a", "w"], (24, 32), [[-3, 2], [-1, 2.5]], source=source)
        assert error_of(marginal, law) <= marginal.attrs["error"] < 0.07
    sample = result.sample(END, 4000)
    assert len(np.unique(sample[:, 0])) == 4000
    assert stats.kstest(sample @ [1, -1], stats.norm(0, np.sqrt([1, -1] @ law.cov @ [1, -1])).cdf).pvalue > 0.01


def test_mesh_and_neurons_agree_on_marginals_in_any_order_and_with_signs():
    result = mf.solve(case("walk5", "solve.times=[0, 5]", "initial.mean=[0.5, -0.3, 0.2]"), "fem")
    for axes, signed in ((["b", "a"], False), (["w", "b"], True), (["w"], False)):
        box = [[-3, 2.5]] * len(axes)
        mesh, moved = (result.marginal(5, axes, 12, box, source=s, signed=signed) for s in ("mesh", "passive neurons"))
        assert mesh.dims == tuple(axes)
        assert abs(mesh - moved).sum() * (5.5 / 12) ** len(axes) < mesh.attrs["error"] < 0.05
    whole = result.marginal(5, "b", 50)
    assert whole.attrs["source"] == "mesh"
    assert float(whole.sum() * (whole.b[1] - whole.b[0])) == pytest.approx(1, abs=1e-6)


def test_with_noise_all_comes_from_the_mesh():
    result, (law, _) = linear("fem", decay=0.5, noise=0.1), exact_linear(END, 0.5, 0.1)
    points, marginal = law.rvs(500, random_state=0), result.marginal(END, ["a", "w"], 40)
    np.testing.assert_array_equal(result.density(END, points), result.mesh_density(END, points))
    assert marginal.attrs["source"] == "mesh"
    assert error_of(marginal, law) <= marginal.attrs["error"]
    assert abs(result.entropy[-1] - law.entropy()) <= min(0.01, result.entropy_error[-1])
    with pytest.raises(mf.InputError, match="path is random"):
        result.trajectories(points)


def test_noisy_clouds_give_averages_and_say_so():
    problem = linear_problem(decay=0.5, noise=0.1).replace(tolerance=0.03)
    result, (law, _) = mf.solve(problem, "characteristics"), exact_linear(END, 0.5, 0.1)
    marginal = result.marginal(END, ["a", "w"], 8, [[-3, 3], [-3, 3]])
    assert error_of(marginal, law) <= marginal.attrs["error"] < 0.5
    with pytest.warns(AverageWarning, match="only a mesh"):
        assert result.density(END, [[0.1, 0.1]])[0] == pytest.approx(law.pdf([0.1, 0.1]), rel=0.5)
    with pytest.warns(UserWarning, match="entropy is not known"):
        assert np.isnan(result.entropy[-1])


def test_distance_between_two_gaussians():
    one, other = linear("characteristics", decay=0.0), linear("characteristics", decay=0.4)
    angles = np.linspace(0, np.pi, 200, endpoint=False)
    lines = np.column_stack([np.cos(angles), np.sin(angles)])
    spreads = [np.sqrt(np.vecdot(lines @ exact_linear(END, decay)[0].cov, lines)) for decay in (0, 0.4)]
    assert mf.distance(one, other, END) == pytest.approx(
        np.abs(np.subtract(*spreads)).mean() * (2 / np.pi) ** 0.5, 0.02
    )
    assert mf.distance(one, linear("fem", decay=0.0), END) < 1e-3
    networks = [mf.solve(linear_problem().replace(particles=mf.Particles(n)), "particles") for n in (100, 10_000)]
    narrow, wide = (mf.distance(network, one, END) for network in networks)
    assert wide < narrow / 4 < 0.1
    assert np.isnan(networks[0].entropy).all()


@pytest.mark.parametrize("method", METHODS)
def test_relu_has_averages_and_no_entropy(method):
    problem = linear_problem().replace(network=mf.Network("relu", bias=False), tolerance=0.01)
    result = mf.solve(problem, method)
    assert result.entropy[0] == pytest.approx(stats.multivariate_normal([0, 0], STD**2).entropy(), abs=1e-3)
    assert np.isnan(result.entropy[1:]).all()
    x = np.linspace(-7, 7, 281)
    with pytest.warns(AverageWarning, match="no density") as caught:
        values = result.density(END, np.stack(np.meshgrid(x, x), axis=-1).reshape(-1, 2))
    assert caught[0].filename == __file__
    assert values.sum() * 0.05**2 == pytest.approx(1, abs=0.03)


def test_a_stored_run_gives_the_same_numbers_and_so_does_a_pickled_one(tmp_path):
    result = mf.solve(linear_problem(), "characteristics", out=tmp_path)
    entropy, sample = result.entropy, result.sample(END, 5)
    result.marginal(END, "a")
    assert len(pickle.dumps(result)) < 1e6
    for again in (mf.load(tmp_path), pickle.loads(pickle.dumps(result))):
        np.testing.assert_array_equal(again.entropy, entropy)
        np.testing.assert_array_equal(again.sample(END, 5), sample)


def test_runs_that_cannot_move_neurons_give_the_averages_of_the_mesh():
    old = replace(linear("fem", decay=0.0), drive_history=None, density_error=None)  # as format 1 loads
    with pytest.warns(AverageWarning, match="did not keep its drive"):
        assert old.density(END, [[0.5, -0.25]]) == old.mesh_density(END, [[0.5, -0.25]])
    with pytest.raises(mf.InputError, match="Solve again"):
        old.trajectories([[0, 0]])
    coded = replace(linear("fem", decay=0.0), problem=None, density_tolerance=1e-9)
    with pytest.warns(AverageWarning, match="Python code"):
        coded.sample(END, 3)


def test_a_time_that_matches_to_six_digits_is_that_time():
    result = linear("characteristics", decay=0.0)
    assert result.time_index(0.333333) == 1
    np.testing.assert_array_equal(result.passive_neurons([0.333333], 8), result.passive_neurons([1 / 3], 8))
    with pytest.raises(mf.InputError, match=r"nearest is 0\.3333"):
        result.sample(0.3333, 1)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda r: r.marginal(END, ["a", "a"]), "different names"),
        (lambda r: r.marginal(END, 0), "different names"),
        (lambda r: r.marginal(END, []), "one or two"),
        (lambda r: r.marginal(END, "a", 0), "bins is 0"),
        (lambda r: r.marginal(END, "a", (4, 4)), "one for each axis"),
        (lambda r: r.marginal(END, "a", box=[1, 0]), "low < high"),
        (lambda r: r.marginal(END, "a", source="mesh"), "no mesh"),
        (lambda r: r.marginal(END, "a", source="film"), "source is"),
        (lambda r: r.passive_neurons([0.5, 0.1]), "increasing times"),
        (lambda r: r.passive_neurons([1.0]), "from 0 to 0.6"),
        (lambda r: r.trajectories([1, 2, 3]), "columns a, w"),
        (lambda r: r.sample("late", 3), "t is not"),
        (lambda r: r.sample(END, 2.5), "n is 2.5"),
        (lambda r: r.sample(END, 2, rng=-1), "rng is -1"),
        (lambda r: mf.distance(r, r.problem, END), "other is"),
    ],
)
def test_bad_input(call, words):
    with pytest.raises(mf.InputError, match=words):
        call(linear("characteristics", decay=0.0))


@cache
def reference(name, method):
    return mf.solve(case(name), method), json.loads((CASES / name / "expected-density.json").read_text())


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("name", ["ring-tanh", pytest.param("ring-bump", marks=pytest.mark.full)])
def test_entropy_paths_and_density_error_of_the_reference_cases(name, method):
    result, answer = reference(name, method)
    miss, paths = np.abs(result.entropy - answer["entropy"]), np.array(answer["probe_points"])
    assert (miss <= 0.05 + 0.02 * np.abs(answer["entropy"])).all()
    assert (miss <= result.entropy_error + 3 * np.array(answer["entropy_uncertainty"])).all()
    assert np.median(np.linalg.norm(result.trajectories(paths[0]) - paths, axis=2), axis=1).max() < 0.03
    if method == "fem":
        ratios = np.array(list(map(result.mesh_density, result.time, paths))) / np.exp(answer["probe_log_density"])
        np.testing.assert_allclose(result.density_error, 2 * np.maximum(0, 1 - ratios).mean(axis=1), 0.25, 0.02)
        assert result.density_valid_until == {"ring-tanh": 10, "ring-bump": 0}[name]


def test_density_is_right_where_the_mesh_is_not():
    result, answer = reference("ring-tanh", "fem")
    with warnings.catch_warnings(action="error"):
        found = np.log(result.density(30, answer["probe_points"][2]))
    assert np.abs(found - answer["probe_log_density"][2]).mean() < 0.005


@pytest.mark.full
@pytest.mark.filterwarnings("ignore:.*thinner than round-off")
@pytest.mark.parametrize("method", METHODS)
def test_the_density_at_samples_gives_the_entropy(method):
    result, answer = reference("ring-tanh", method)
    for t, entropy in zip(result.time, answer["entropy"], strict=True):
        sample = result.sample(t, 50_000 if t == 300 else 10_000)
        assert abs(-np.log(result.density(t, sample)).mean() - entropy) <= 0.05 + 0.02 * abs(entropy)


@pytest.mark.full
def test_filaments_that_are_thinner_than_round_off_get_averages():
    result, answer = reference("ring-bump", "fem")
    points = answer["probe_points"][-1]
    with pytest.warns(AverageWarning, match="thinner than round-off"):
        np.testing.assert_array_equal(result.density(300, points), result.mesh_density(300, points))


def test_a_small_window_gets_neurons_of_its_own():
    result, (law, _), box = linear("characteristics", decay=0.0), exact_linear(END), [[0.5, 0.8], [0.5, 0.8]]
    marginal = result.marginal(END, ["a", "w"], 32, box)
    counts = np.histogram2d(*law.rvs(200_000, random_state=0).T, 32, box)[0]
    histogram = marginal.copy(data=counts / 200_000 / (0.3 / 32) ** 2)
    assert error_of(marginal, law) < min(error_of(histogram, law) / 4, marginal.attrs["error"])


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        (
            "walk5",
            ["learning.target_period=3", "network.output_bias=true", "learning.inner_rate=2", "solve.times=[20]"],
        ),
        ("river-policy", ["solve.times=[0, 10]", "solve.tolerance=0.01"]),
    ],
)
def test_passive_neurons_put_out_what_the_run_did(name, settings):
    result = mf.solve(case(name, *settings), "characteristics")
    theta = result.even_samples(1 << 14)[-1]
    np.testing.assert_allclose((theta**2).mean(axis=0), result.second_moment[-1], rtol=5e-3)
    output = result.problem.features.evaluate(theta[:, 1:].T)[0] @ theta[:, 0] / len(theta)
    own = result.value[-1] if result.output is None else result.output[-1][np.isfinite(result.output[-1])]
    assert np.ptp(output - own) < 0.01 * np.ptp(own)  # the output bias shifts all alike


def test_a_law_that_decay_has_shrunk_to_nothing_gets_averages_and_not_zeros():
    result = mf.solve(
        case("walk5", "learning.decay=0.3", "solve.times=[300]", "solve.tolerance=0.01"), "characteristics"
    )
    with pytest.warns(AverageWarning, match="thinner than round-off"):
        assert np.median(result.density(300, result.even_samples(64)[0])) > 1
