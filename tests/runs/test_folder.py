"""A result stays whole, and stays itself, whatever happens to its folder."""

import copy
import errno
import fcntl
import gc
import json
import os
import pickle
import shutil
from itertools import count

import numpy as np
import pytest
from support import case

import meanfield as mf
from meanfield.cli.init import init
from meanfield.compute.interrupt import Interrupt
from meanfield.solvers.clouds import particles

SMALL = ("particles.width=32", "particles.step=0.25", "solve.times=[0, 1, 4]")


def walk(*settings):
    return case("walk5", *SMALL, *settings)


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def stop(problem, folder, steps, monkeypatch, method="particles", **options):
    calls = count(1)
    with monkeypatch.context() as patch, pytest.raises(mf.Stopped) as stopped:
        patch.setattr(Interrupt, "code", lambda _: int(next(calls) == steps))
        mf.solve(problem, method, out=folder, checkpoint_every=0, **options or {"resume": True})
    return stopped.value


def failing(error):
    def fail(*_):
        raise error

    return fail


def test_bad_input_that_a_solver_finds_late_leaves_the_folder_as_it_was(tmp_path, monkeypatch):
    mf.solve(walk(), "particles", out=tmp_path / "old")
    before, solve = files(tmp_path), particles.solve
    monkeypatch.setattr(particles, "solve", lambda *job: failing(mf.InputError("late"))(solve(*job)))
    for folder in ("old", "new/run"):
        with pytest.raises(mf.InputError, match="late"):
            mf.solve(walk("network.alpha=2"), "particles", out=tmp_path / folder, overwrite=True, checkpoint_every=0)
    assert files(tmp_path) == before
    assert not (tmp_path / "new").exists()


def test_a_fault_at_any_write_leaves_one_whole_result_and_a_job_that_can_be_finished(tmp_path, monkeypatch):
    old, new = mf.solve(walk(), "particles", out=tmp_path / "old"), mf.solve(walk("network.alpha=2"), "particles")
    seen, replace = set(), os.replace
    for fatal in count():
        folder, calls = shutil.copytree(tmp_path / "old", tmp_path / str(fatal)), count()

        def replace_or_fail(source, target, calls=calls, fatal=fatal):
            if next(calls) >= fatal:
                raise OSError(errno.ENOSPC, "No space left on device")
            replace(source, target)

        with monkeypatch.context() as patch:
            patch.setattr(os, "replace", replace_or_fail)
            try:
                mf.solve(new.problem, "particles", out=folder, overwrite=True)
                break
            except mf.Stopped:
                pass
        found = mf.load(folder)
        same = old if found.problem.network.alpha == 1 else new
        seen.add(same is old)
        for part in (lambda r: r.value, lambda r: r.film.value, lambda r: r.neurons(4)[0]):
            np.testing.assert_array_equal(part(found), part(same))
        has_begun = json.loads((folder / "job.json").read_text())["problem"]["network.alpha"] == 2
        mf.solve(new.problem, "particles", out=folder, resume=has_begun, overwrite=not has_begun)
        np.testing.assert_array_equal(mf.load(folder).film.value, new.film.value)
        assert len(list((folder / "frames").iterdir())) == 1
    assert seen == {True, False}


def test_a_result_never_reads_another_runs_frames_and_keeps_its_own_when_times_are_added(tmp_path):
    first = mf.solve(walk(), "particles", out=tmp_path)
    loaded, neurons = mf.load(tmp_path), first.neurons(4)[0]
    mf.solve(walk("solve.times=[0, 1, 4, 5]"), "particles", out=tmp_path, resume=True)
    for result in (first, loaded):
        np.testing.assert_array_equal(result.neurons(4)[0], neurons)
    mf.solve(walk("particles.seed=1"), "particles", out=tmp_path, overwrite=True)
    for result in (first, loaded):
        with pytest.raises(mf.InputError, match="replaced"):
            result.neurons(4)


@pytest.mark.parametrize("method", ["particles", "fem"])
@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda result: pickle.loads(pickle.dumps(result))])
def test_temporary_frames_last_as_long_as_any_copy(method, duplicate):
    result = mf.solve(walk("solve.tolerance=0.02"), method)
    sample, folder, other = result.sample(0, 5), result.frames.folder, duplicate(result)
    del result
    gc.collect()
    assert not folder.exists()
    np.testing.assert_array_equal(other.sample(0, 5), sample)


DAMAGES = {"cut": lambda data: data[:-8], "zeroed": lambda data: data[:-300] + bytes(300)}


@pytest.mark.parametrize("damage", DAMAGES)
@pytest.mark.parametrize("is_finished", [False, True])
@pytest.mark.parametrize(("method", "name"), [("particles", "0/theta.0.npy"), ("fem", "mesh.npz")])
def test_a_damaged_frame_is_never_trusted(method, name, is_finished, damage, tmp_path, monkeypatch, capsys):
    problem = walk("solve.tolerance=0.02")
    whole = mf.solve(problem, method, out=tmp_path if is_finished else None)
    sample = whole.sample(0, 5)
    while not any(tmp_path.glob(f"frames/**/{name}")):
        stop(problem, tmp_path, 5, monkeypatch, method)
    (path,) = tmp_path.glob(f"frames/**/{name}")
    path.write_bytes(DAMAGES[damage](path.read_bytes()))
    if is_finished:
        with pytest.raises(mf.InputError, match="damaged"):
            mf.load(tmp_path).sample(0, 5)
    mf.solve(problem, method, out=tmp_path, resume=True)
    assert "damaged: starting again" in capsys.readouterr().err
    np.testing.assert_allclose(mf.load(tmp_path).sample(0, 5), sample, atol=1e-9)


def test_damaged_values_are_not_loaded(tmp_path):
    value, path = mf.solve(walk(), "particles", out=tmp_path).value.tobytes(), tmp_path / "result.nc"
    path.write_bytes(path.read_bytes().replace(value, bytes(len(value))))
    with pytest.raises(mf.InputError, match="value is damaged"):
        mf.load(tmp_path)


def test_a_stop_carries_the_times_reached_and_a_larger_budget_goes_on_from_it(tmp_path, monkeypatch, capsys):
    whole, so_far = mf.solve(walk(), "particles"), stop(walk(), tmp_path, 9, monkeypatch).result
    assert (so_far.status, so_far.time.tolist()) == ("stopped", [0, 1])
    np.testing.assert_array_equal(so_far.value, whole.value[:2])
    resumed = mf.solve(walk("solve.budget=9000", "learning.decay=0"), "particles", out=tmp_path, resume=True)
    assert "Resuming" in capsys.readouterr().err
    np.testing.assert_array_equal(resumed.value, whole.value)
    assert mf.load(tmp_path).problem.budget == 9000


def test_a_larger_budget_solves_an_unresolved_run_again(tmp_path):
    hard = "solve.tolerance=1e-5"
    assert mf.solve(walk(hard, "solve.budget=0.001"), "characteristics", out=tmp_path).status == "unresolved"
    assert mf.solve(walk(hard), "characteristics", out=tmp_path, resume=True).status == "ok"


def test_an_edited_problem_stays_and_does_not_become_the_results(tmp_path):
    mf.solve(walk(), "particles", out=tmp_path)
    path = tmp_path / "problem.toml"
    path.write_text(edited := path.read_text().replace("alpha = 1.0", "alpha = 3.0  # mine"))
    assert mf.load(tmp_path).problem.network.alpha == 1
    for alpha in (3, 4):
        mf.solve(mf.Problem.from_file(path, [f"network.alpha={alpha}"]), "particles", out=tmp_path, overwrite=True)
        assert (path.read_text(), mf.load(tmp_path).problem.network.alpha) == (edited, alpha)


def test_a_changed_result_is_set_aside(tmp_path):
    mf.solve(walk(), "particles", out=tmp_path)
    (tmp_path / "result.nc").write_text("mine")
    mf.solve(walk(), "particles", out=tmp_path, overwrite=True)
    assert ((tmp_path / "result-changed-1.nc").read_text(), mf.load(tmp_path).status) == ("mine", "ok")


@pytest.mark.parametrize(("module", "name", "code"), [(fcntl, "flock", errno.ENOSYS), (os, "fsync", errno.EACCES)])
def test_a_lasting_fault_is_not_called_resumable(module, name, code, tmp_path, monkeypatch):
    monkeypatch.setattr(module, name, failing(OSError(code, os.strerror(code))))
    with pytest.raises(mf.InputError, match=os.strerror(code)):
        mf.solve(walk(), "particles", out=tmp_path / "run")
    assert not any(tmp_path.iterdir())


def test_a_failed_init_leaves_nothing(tmp_path):
    with pytest.raises(mf.InputError, match="cannot be written"):
        init("walk", tmp_path / "new" / f"{'long' * 99}.toml")
    assert not any(tmp_path.iterdir())


def test_control_results_are_stored_whole(tmp_path):
    problem = case("river-q", "solve.times=[0, 0.1]", "solve.tolerance=0.05")
    result, loaded = mf.solve(problem, "characteristics", out=tmp_path), mf.load(tmp_path)
    assert (loaded.actions, loaded.series.keys()) == (result.actions, result.series.keys())
    for part in (lambda r: r.output, lambda r: r.policy, lambda r: r.drive_history.curves):
        np.testing.assert_array_equal(part(loaded), part(result))


@pytest.mark.parametrize(
    "options",
    [
        {"problem": "walk.toml"},
        {"method": ["fem"]},
        {"comm": "runs/x"},
        {"out": 3},
        {"threads": 0},
        {"out": "x", "wall_time": "1h"},
        {"out": "x", "checkpoint_every": float("nan")},
        {"out": "x", "overwrite": "no"},
    ],
)
def test_misuse_is_refused(options):
    with pytest.raises(mf.InputError, match=list(options)[-1].replace("_", "-")):
        mf.solve(**{"problem": walk()} | options)


@pytest.mark.parametrize("folder", [None, "no\0such", "nowhere"])
def test_only_a_run_can_be_loaded(folder):
    with pytest.raises(mf.InputError, match="folder"):
        mf.load(folder)
