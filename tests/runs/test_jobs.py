"""The command line as users run it: run folders, real MPI jobs, checkpoints and faults."""

import contextlib
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time

import numpy as np
import psutil
import pytest
import xarray
from meshing import shuffled_grid, write_gmsh
from support import BIN, CASES, ROOT, case, command, launcher

import meanfield as mf
from meanfield.errors import Stopped

WALK = CASES / "walk5" / "problem.toml"
FIXED = ("--set", "mesh.box=[[-6, 6], [-5, 5], [-5, 5]]", "--set", "mesh.cells=[8, 7, 7]")


def summary(folder):
    return json.loads((folder / "summary.json").read_text())


def python(code, ranks=1, timeout=120):
    line = [*launcher(ranks), sys.executable, "-c", code]
    return subprocess.run(line, capture_output=True, text=True, timeout=timeout, cwd=ROOT / "tests")


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    folder = tmp_path_factory.mktemp("unbroken") / "run"
    done = command("run", WALK, "--out", folder)
    assert done.returncode == 0, done.stderr
    assert done.stdout.split()[-1] == str(folder / "report.html")
    return folder


def test_a_run_folder_is_complete_and_movable(unbroken, tmp_path):
    moved = shutil.copytree(unbroken, tmp_path / "moved")
    facts = summary(moved)
    assert (facts["format"], facts["method"], facts["status"], facts["cross_check"]["passed"]) == (2, "fem", "ok", True)
    with xarray.open_dataset(moved / "result.nc") as data:
        assert data["value"].dims == ("time", "state")
        assert data["second_moment"].sel(parameter="a", time=0) == pytest.approx(1, abs=1e-3)
        np.testing.assert_allclose(data["true_value"], np.arange(1, 6) / 6)
    result = mf.load(moved)
    assert result.density(0, [[0, 0, 0]]) == pytest.approx((2 * np.pi) ** -1.5, rel=0.03)
    assert result.to_xarray()["value"].sel(state="s2").values.tolist() == result.value[:, 2].tolist()
    (moved / "report.html").unlink()
    assert command("report", moved).returncode == 0
    assert (moved / "report.html").stat().st_size > 1e5


def test_reading_and_help_start_no_mpi(unbroken):
    code = "import sys, meanfield as mf, meanfield.cli.app; assert 'numpy' not in sys.modules"
    code += f"; mf.load({str(unbroken)!r}).sample(5, 9)"
    done = python(code + "; assert not {'dolfinx', 'mpi4py.MPI'} & set(sys.modules)")
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    ("setting", "named"),
    [
        ("solve.tolerence=1", "tolerance"),
        ("initial.std=[1, -1, 1]", "initial.std"),
        ("initial.std=[1, 1]", "initial.std"),
        ("process.transitions='lost.csv'", "lost.csv"),
        ("process.gamma=nan", "gamma"),
        ("mesh.box=[[5, 9], [-5, 5], [-5, 5]]", "initial mass"),
    ],
)
def test_bad_input_exits_2_and_leaves_no_folder(setting, named, tmp_path):
    done = command("solve", WALK, "--out", tmp_path / "run", "--set", setting)
    assert done.returncode == 2
    assert named in done.stderr
    assert "Traceback" not in done.stderr
    assert not (tmp_path / "run").exists()


def test_nothing_is_replaced_unasked(tmp_path):
    problem, folder = case("walk5"), tmp_path / "run"
    (tmp_path / "thesis.tex").write_text("mine")
    with pytest.raises(mf.InputError, match="not a run"):
        mf.solve(problem, "particles", out=tmp_path, overwrite=True)
    mf.solve(problem, "particles", out=folder)
    with pytest.raises(mf.InputError, match="--overwrite"):
        mf.solve(problem, "kernel", out=folder)
    (folder / "notes.txt").write_text("mine")
    mf.solve(mf.Problem.from_file(folder / "problem.toml"), "kernel", out=folder, overwrite=True)
    assert (mf.load(folder).method, mf.load(folder).problem.process.size) == ("kernel", 5)
    assert (folder / "notes.txt").read_text() == (tmp_path / "thesis.tex").read_text() == "mine"


def test_a_miss_exits_3_with_its_results(tmp_path):
    done = command("solve", WALK, "--out", tmp_path, *FIXED[:2], "--set", "mesh.cells=[4, 2, 2]")
    assert done.returncode == 3
    assert "mesh.cells" in done.stdout
    assert mf.load(tmp_path).status == "unresolved"


@pytest.mark.parametrize("options", [FIXED, ("--method", "particles"), ("--method", "characteristics")])
def test_ranks_do_not_change_the_answer(options, tmp_path):
    results = []
    for ranks in (1, 2, 3):
        done = command("solve", WALK, "--out", tmp_path / str(ranks), *options, ranks=ranks)
        assert done.returncode == 0, done.stderr
        assert done.stdout.count("error estimate") == 1
        results.append(mf.load(tmp_path / str(ranks)))
    for result in results[1:]:
        np.testing.assert_allclose(result.value, results[0].value, rtol=0, atol=1e-10)
        np.testing.assert_allclose(result.sample(100, 50), results[0].sample(100, 50), atol=1e-8)


@pytest.mark.parametrize("cell", ["triangle", "hexahedron", "tetrahedron"])
def test_ranks_do_not_change_the_answer_on_shuffled_meshes(cell, tmp_path):
    mesh = write_gmsh(shuffled_grid(cell, 4, 4.5, 3), tmp_path / "mesh.msh")
    options = ("--set", f"mesh.file='{mesh}'", "--set", "solve.times=[0, 5]", "--set", "solve.tolerance=0.03")
    for ranks in (1, 2):
        assert command("solve", WALK, "--out", tmp_path / str(ranks), *options, ranks=ranks).returncode == 0
    np.testing.assert_allclose(mf.load(tmp_path / "2").value, mf.load(tmp_path / "1").value, rtol=0, atol=1e-10)


def test_the_order_holds_in_parallel():
    code = "from meshing import *; ranks = Ranks.world(); order = linear_order('triangle', 2, [16, 24, 36], ranks)[0]"
    done = python(code + "\nif ranks.rank == 0: print(ranks.size, order)", ranks=2)
    ranks, order = map(float, done.stdout.split())
    assert ranks == 2
    assert 2.5 < order < 3.6


def test_a_rank_may_own_no_cells(tmp_path):
    options = (
        *FIXED[:2],
        "--set",
        "mesh.cells=[8, 1, 2]",
        "--set",
        "solve.times=[0, 1]",
        "--set",
        "solve.tolerance=0.5",
    )
    codes = [
        command("solve", WALK, "--out", tmp_path / str(n), *options, ranks=n, timeout=120).returncode for n in (1, 3)
    ]
    assert codes == [0, 0]
    np.testing.assert_allclose(mf.load(tmp_path / "3").value, mf.load(tmp_path / "1").value, rtol=0, atol=1e-10)


@pytest.mark.parametrize(
    "entry",
    ["from meanfield.cli import main; main()", "import meanfield as mf; mf.solve(mf.Problem.from_file(sys.argv[2]))"],
)
def test_an_exception_on_one_rank_ends_the_job(entry, tmp_path):
    done = python(
        "import sys; from mpi4py import MPI; from meanfield.solvers.fem.stepper import DensityStepper\n"
        "if MPI.COMM_WORLD.rank == 1: DensityStepper.advance = lambda *_: 1 / 0\n"
        f"sys.argv = ['meanfield', 'solve', {str(WALK)!r}, '--out', {str(tmp_path)!r}]\n{entry}",
        ranks=2,
    )
    assert done.returncode == 70
    assert done.stderr.count("ZeroDivisionError") == 1


def test_a_rank_whose_abort_returns_does_nothing_more():
    done = python(
        "import atexit, types; from meanfield.compute.launch import end_all_ranks\n"
        "atexit.register(print, 'an exit handler ran')\n"
        "end_all_ranks(types.SimpleNamespace(Abort=lambda code: None), 70, 'the cause')"
    )
    assert (done.returncode, done.stdout, done.stderr) == (70, "", "the cause\n")


def test_bad_input_is_said_once_on_many_ranks(tmp_path):
    done = command("solve", WALK, "--out", tmp_path, "--set", "network.alpha=-1", ranks=2, timeout=60)
    assert (done.returncode, done.stderr.count("error:")) == (2, 1)


def test_a_launcher_of_another_mpi_is_noticed(tmp_path):
    environment = os.environ | {"OMPI_COMM_WORLD_SIZE": "4", "OMPI_COMM_WORLD_RANK": "0"}
    done = command("solve", WALK, "--out", tmp_path / "run", env=environment)
    assert done.returncode == 2
    assert "another MPI" in done.stderr


@pytest.mark.parametrize(
    ("method", "settings"),
    [
        ("fem", ["solve.tolerance=5e-4", "solve.times=[0, 3, 6]"]),
        ("characteristics", ["solve.tolerance=1e-5", "solve.times=[0, 3, 6]"]),
        ("particles", ["solve.times=[0, 3, 1e5]", "particles.width=64"]),
        ("particles", ["solve.times=[0, 3, 6]", "particles.step=0.01", "particles.batch=4"]),
    ],
)
def test_a_run_that_is_stopped_again_and_again_ends_as_an_unbroken_one(method, settings, tmp_path, monkeypatch):
    from meanfield.compute.interrupt import Interrupt

    problem, steps, stops = case("walk5", *settings), iter(range(1, 10**9)), 0
    straight = mf.solve(problem, method)
    monkeypatch.setattr(Interrupt, "code", lambda _: int(next(steps) % 11 == 0))
    while True:
        try:
            result = mf.solve(problem, method, out=tmp_path, resume=True)
            break
        except Stopped:
            stops += 1
            assert summary(tmp_path)["status"] == "stopped"
    assert stops > 3
    assert result.stages == straight.stages
    np.testing.assert_allclose(result.value, straight.value, rtol=0, atol=1e-12)
    np.testing.assert_allclose(result.film.value, straight.film.value, rtol=0, atol=1e-12)
    assert not (tmp_path / "checkpoints").exists()


def test_a_stopped_run_resumes_on_another_number_of_threads(tmp_path, monkeypatch):
    from meanfield.compute.interrupt import Interrupt

    problem, steps = case("walk5"), iter(range(1, 10**9))
    straight = mf.solve(problem, "characteristics", threads=1)
    monkeypatch.setattr(Interrupt, "code", lambda _: int(next(steps) % 9 == 0))
    for stops in range(999):
        with contextlib.suppress(Stopped):
            result = mf.solve(problem, "characteristics", out=tmp_path, resume=True, threads=1 + stops % 3)
            break
    assert stops > 3
    np.testing.assert_allclose(result.film.value, straight.film.value, rtol=0, atol=1e-12)
    np.testing.assert_allclose(result.neurons(5)[0], straight.neurons(5)[0], rtol=0, atol=1e-12)


def started(folder, ranks, until, *options):
    """A `run` that has saved a checkpoint with a place whose name holds `until`."""
    line = [*launcher(ranks), BIN / "meanfield", "run", WALK, "--out", folder, "--resume", "--checkpoint-every", "0.02"]
    job = subprocess.Popen([*line, *options], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
    deadline = time.monotonic() + 200
    while job.poll() is None and time.monotonic() < deadline:
        try:
            if any(until in path.read_text() for path in folder.glob("checkpoints/*/*/manifest.json")):
                return job
        except OSError:  # old checkpoints vanish while they are listed
            pass
        time.sleep(0.005)
    job.kill()
    pytest.fail(f"no checkpoint in {until}: {job.communicate()[1]}")


def finish(folder, unbroken, ranks=1):
    done = command("run", WALK, "--out", folder, "--resume", ranks=ranks)
    assert done.returncode == 0, done.stderr
    result, straight = mf.load(folder), mf.load(unbroken)
    np.testing.assert_allclose(result.value, straight.value, rtol=0, atol=1e-9)
    np.testing.assert_allclose(result.cross_check.value_gap, straight.cross_check.value_gap, rtol=0, atol=1e-9)
    return done


def test_kills_lose_nothing_on_any_number_of_ranks(unbroken, tmp_path):
    for ranks, task in [(1, "/reference/"), (2, "/fem/mesh-1"), (1, "/sequel/")]:
        job = started(tmp_path, ranks, task)
        for process in [psutil.Process(job.pid), *psutil.Process(job.pid).children(recursive=True)][::-1]:
            subprocess.run(["kill", "-9", str(process.pid)], capture_output=True)
        job.communicate()
    assert "Resuming" in finish(tmp_path, unbroken, ranks=2).stderr


@pytest.mark.parametrize(
    ("number", "ranks"), [(signal.SIGTERM, 2), (signal.SIGUSR1, 2), (signal.SIGINT, 2), (signal.SIGINT, 1)]
)
def test_a_signal_saves_and_exits_4(number, ranks, tmp_path):
    job = started(tmp_path, ranks, "/reference/")
    job.send_signal(number)
    message = job.communicate(timeout=60)[1]
    assert job.returncode == 4
    assert message.count(number.name) == 1


def test_a_second_job_is_refused(tmp_path):
    job = started(tmp_path, 1, "/reference/")
    job.send_signal(signal.SIGSTOP)
    try:
        done = command("run", WALK, "--out", tmp_path, "--resume")
    finally:
        job.kill()
        job.communicate()
    assert (done.returncode, "Another job" in done.stderr) == (2, True)


def stop_after_steps(problem, method, folder, count, monkeypatch):
    from meanfield.compute.interrupt import Interrupt

    steps = iter(range(1, 10**9))
    with monkeypatch.context() as patch, pytest.raises(Stopped) as stop:
        patch.setattr(Interrupt, "code", lambda _: int(next(steps) == count))
        mf.solve(problem, method, out=folder, resume=True, checkpoint_every=0)
    return str(stop.value)


def test_a_damaged_checkpoint_or_a_full_disk_loses_nothing_older(tmp_path, monkeypatch, capsys):
    problem = case("walk5", "particles.step=0.5")
    stop_after_steps(problem, "particles", tmp_path, 20, monkeypatch)
    newest = max(tmp_path.glob("checkpoints/*/0*/*/theta.0.npy"))
    newest.write_bytes(newest.read_bytes()[:-8] + bytes(8))

    def full(_):
        raise OSError(28, os.strerror(28))

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full)
        assert "No space left" in stop_after_steps(problem, "particles", tmp_path, 5, monkeypatch)
    assert re.search(r"000020 is damaged(.|\n)*Resuming from .*000019", capsys.readouterr().err)
    result = mf.solve(problem, "particles", out=tmp_path, resume=True)
    assert "000019" in capsys.readouterr().err
    np.testing.assert_array_equal(result.value, mf.solve(problem, "particles").value)


def test_the_wall_time_stops_a_run_and_a_changed_problem_is_refused(tmp_path):
    assert command("solve", WALK, "--out", tmp_path, "--wall-time", "0").returncode == 4
    with pytest.raises(mf.InputError, match=r"process\.gamma: was 1\.0, is now 0\.9"):
        mf.solve(case("walk5", "process.gamma=0.9"), out=tmp_path, resume=True)
    with pytest.raises(mf.InputError, match="--resume"):
        mf.load(tmp_path)


def test_later_times_extend_a_run_while_its_mesh_suffices(tmp_path, capsys):
    first = mf.solve(case("walk5", "solve.times=[0, 5, 20]"), out=tmp_path)
    longer = mf.solve(case("walk5", "solve.times=[0, 5, 20, 22]"), out=tmp_path, resume=True)
    assert "Continued from t = 20" in capsys.readouterr().err
    assert longer.stages < first.stages / 2
    np.testing.assert_array_equal(longer.value[:3], first.value)
    np.testing.assert_allclose(longer.value[3], mf.solve(longer.problem, "characteristics").value[3], atol=1.5e-3)
    assert mf.load(tmp_path).sample(5, 3).shape == (3, 3)


def test_later_times_start_again_where_the_mesh_does_not_suffice(tmp_path, capsys):
    mf.solve(case("ring-bump", "solve.times=[0, 0.1]"), "fem", out=tmp_path)
    longer = mf.solve(case("ring-bump", "solve.times=[0, 0.1, 30]"), "fem", out=tmp_path, resume=True)
    assert "started again" in capsys.readouterr().err
    assert longer.status == "ok"
