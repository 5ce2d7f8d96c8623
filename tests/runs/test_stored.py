"""What released versions stored still opens, and goes on. The archives in stored/ are never made again."""

import json
import tarfile

import numpy as np
import pytest
from support import ROOT

import meanfield as mf
from meanfield.cli.jobs import draw_report
from meanfield.solvers.clouds import track
from meanfield.solvers.fem import pictures
from meanfield.solvers.fem.stepper import DensityStepper
from meanfield.stepping import film
from meanfield.stepping.learning.learner import LearningStepper

METHODS = ("fem", "characteristics", "particles", "kernel")


@pytest.fixture
def stored(tmp_path, monkeypatch):
    """Unpacks a run of format 1. Returns its folder, its problem, its method, and the values that it should have."""
    monkeypatch.setitem(pictures._PIXELS, 2, 24)  # as small as the archive's films
    monkeypatch.setattr(film, "_FILM_FRAMES", 12)
    monkeypatch.setattr(track, "_FILM_NEURONS", 64)
    with tarfile.open(ROOT / "tests" / "stored" / "format-1.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")

    def unpack(name):
        folder = tmp_path / name
        method, value = json.loads((folder / "job.json").read_text())["method"], (tmp_path / f"{name}.json").read_text()
        return folder, mf.Problem.from_file(folder / "problem.toml"), method, np.array(json.loads(value))

    return unpack


@pytest.fixture
def restored(monkeypatch):
    """The times at which steppers are restored."""
    times = []
    for kind in (DensityStepper, LearningStepper):

        def restore(stepper, state, shards, original=kind.restore):
            times.append(state.time)
            original(stepper, state, shards)

        monkeypatch.setattr(kind, "restore", restore)
    return times


def listing(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.filterwarnings("ignore:.*did not keep its drive")
@pytest.mark.parametrize("method", METHODS)
def test_a_finished_run_opens_whole_and_takes_later_times(method, stored, capsys):
    folder, problem, _, value = stored(method)
    before, result = listing(folder), mf.load(folder)
    assert (result.status, result.method, result.problem.process.size) == ("ok", method, 5)
    np.testing.assert_array_equal(result.value, value)
    np.testing.assert_allclose(result.film.value[-1], value[-1], atol=problem.tolerance)
    if method != "kernel":
        assert (result.sample(5, 20_000) ** 2).mean(axis=0) == pytest.approx(result.second_moment[-1], rel=0.06)
    np.testing.assert_array_equal(mf.solve(problem, method, out=folder, resume=True).value, value)
    assert listing(folder) == before

    later = problem.replace(times=[0, 1, 5, 5.5])
    longer = mf.solve(later, None if method == "fem" else method, out=folder, resume=True)
    assert (longer.status, longer.method) == ("ok", method)
    assert ("Continued from t = 5" in capsys.readouterr().err) == (method == "fem")
    np.testing.assert_allclose(mf.load(folder).value, mf.solve(later, method).value, atol=problem.tolerance)
    assert mf.Problem.from_file(folder / "problem.toml").times[-1] == 5.5


@pytest.mark.parametrize("method", ["fem", "kernel"])
def test_a_finished_run_gets_a_report(method, stored):
    folder = stored(method)[0]
    assert draw_report(folder) == folder / "report.html"
    assert f"meanfield {mf.__version__}" in (folder / "report.html").read_text()


@pytest.mark.parametrize(
    ("name", "past", "gap"),
    [
        ("given-mesh", 2, 1e-5),
        ("chosen-mesh", 2, 1e-3),
        ("later-times", 5.2, 1e-5),
        ("in-cross-check", None, 0),
        ("in-estimate", None, 3e-3),
        ("characteristics", 2, 3e-4),
        ("first-scramble", 2, 3e-4),
        ("flow", 2, 1e-4),
        ("steps", 2, 1e-12),
        ("kernel", None, 3e-3),
    ],
)
def test_a_stopped_run_goes_on_from_its_density_or_neurons(name, past, gap, stored, restored):
    folder, problem, method, unbroken = stored(f"stopped-{name}")
    with pytest.raises(mf.Stopped):  # what was taken over must outlast a stop in the work that is done again
        mf.solve(problem, method, out=folder, resume=True, wall_time=0)
    result = mf.solve(problem.replace(budget=900), None if method == "fem" else method, out=folder, resume=True)
    assert (result.status, result.method) == ("ok", method)
    assert past is None or max(restored) > past
    np.testing.assert_allclose(result.value, unbroken, rtol=0, atol=gap)
    assert not (folder / "checkpoints").exists()
    # The film of a shorter run has other times, which nothing judges now, so only the saved ones stay.
    assert {*problem.times} <= {*result.film.time} if name == "later-times" else len(result.film.time) >= 10
    assert method == "kernel" or mf.load(folder).sample(1, 3).shape == (3, 2)


@pytest.mark.parametrize("damage", [lambda data: data[:-8], lambda data: data[:128] + bytes(len(data) - 128)])
@pytest.mark.parametrize(
    ("name", "file"),
    [("fem", "coefficients.0.npy"), ("stopped-given-mesh", "mesh.npz"), ("stopped-steps", "theta.0.npy")],
)
def test_damaged_frames_are_not_taken_over(name, file, damage, stored, restored):
    folder, problem, method, value = stored(name)
    path = min(folder.glob(f"frames/**/{file}"))
    path.write_bytes(damage(path.read_bytes()))
    result = mf.solve(problem, method, out=folder, resume=True)
    assert not restored
    np.testing.assert_allclose(result.value, value, atol=problem.tolerance)
    assert mf.load(folder).sample(0, 2000).std() == pytest.approx(1, rel=0.2)


def test_a_newer_format_is_refused(stored):
    folder, problem, *_ = stored("fem")
    (folder / "summary.json").write_text(
        json.dumps(json.loads((folder / "summary.json").read_text()) | {"format": 999})
    )
    for use in (lambda: mf.load(folder), lambda: mf.solve(problem, out=folder, resume=True)):
        with pytest.raises(mf.InputError, match=r"format 999.*Upgrade"):
            use()


def test_a_stopped_scramble_of_format_1_gets_its_own_weights_in_four_dimensions():
    """These three are from that version's quadrature, which today's is not."""
    from meanfield.runs.migration import scramble_weights

    problem = mf.Problem(mf.builtins.gridworld(), mf.Network(), mf.Gaussian([0] * 4, [1] * 4), [0, 1])
    weights = scramble_weights(problem, 512, 2)[[0, 300, 900]]
    np.testing.assert_allclose(weights, [2.53131054e-05, 1.39673860e-03, 3.49237111e-04], rtol=1e-8)
