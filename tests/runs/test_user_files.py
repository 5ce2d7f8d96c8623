"""Whatever the user keeps in a run folder survives every command."""

import os
import shutil
import tarfile
from pathlib import Path

import numpy as np
import pytest
from support import ROOT
from training_loop import problem as trained_problem
from training_loop import train

import meanfield as mf
from meanfield.cli.app import app
from meanfield.readers.problem_store import store_problem
from meanfield.solvers.fem import pictures

pytestmark = pytest.mark.filterwarnings("ignore:.*did not keep its drive")

OWN = "{run}/problem.toml"
INTO = ("--out", "{run}")
SOLVE = ("solve", "{problem}", *INTO, "--method", "{method}")
NOISY = ("--set", "learning.noise=0.1", "--set", "learning.decay=0.1")
COMMANDS = {
    "no flag": SOLVE,
    "resume": (*SOLVE, "--resume", "--checkpoint-every", "0"),
    "overwrite": (*SOLVE, "--overwrite", "--threads", "2"),
    "stop": (*SOLVE, "--overwrite", "--wall-time", "0"),
    "later times": (*SOLVE, "--resume", "--set", "solve.times=[0, 1, 5, 6]"),
    "own problem": ("solve", OWN, *INTO, "--method", "particles", "--overwrite"),
    "kernel": ("solve", "{problem}", *INTO, "--method", "kernel", "--overwrite"),
    "mesh": ("solve", "{problem}", *INTO, "--method", "fem", "--overwrite"),
    "init": ("init", "walk", *INTO),
}
COSTLY = {
    "report": ("report", "{run}"),
    "run": ("run", "{problem}", *INTO, "--overwrite"),
    "demo": ("demo", "walk", *INTO, "--overwrite", "--set", "solve.times=[0, 1]"),
    "validate": ("validate", "{trained}/problem.toml", "{trained}/run.npz", *INTO, "--overwrite"),
    "steady": ("steady", "{problem}", *INTO, "--overwrite", *NOISY),
    "finite-size": ("finite-size", "{run}"),
}
STARTS = {"finished": "particles", "stopped": "particles", "fem": "fem", "stopped-flow": "particles"}
NAMES = ("notes.txt", "model_100.pt", "mine.0.npy", "keys.old.npy", "000009/a.npz", "times-9/b", "x.partial", "0/.c")
# Names that commands would like to use themselves.
WANTED = ("report.html", "density.vtkhdf", "steady.nc", "summary.json.partial", ".staging/d")


def meanfield(*arguments):
    try:
        return app(list(map(str, arguments)), standalone_mode=False) or 0
    except mf.InputError:
        return 2
    except mf.Stopped:
        return 4


@pytest.fixture(autouse=True)
def films_as_small_as_the_archives(monkeypatch):
    monkeypatch.setitem(pictures._PIXELS, 2, 24)


@pytest.fixture(scope="module")
def starts(tmp_path_factory):
    """Run folders of both formats, finished and stopped, all of one problem."""
    root = tmp_path_factory.mktemp("starts")
    with tarfile.open(ROOT / "tests" / "stored" / "format-1.tar.xz") as archive:
        archive.extractall(root, filter="data")
    problem = mf.Problem.from_file(root / "fem" / "problem.toml")
    mf.solve(problem, "particles", out=root / "finished")
    with pytest.raises(mf.Stopped):
        mf.solve(problem, "particles", out=root / "stopped", wall_time=0)
    store_problem(trained_problem(), root / "trained")
    np.savez(root / "trained" / "run.npz", **train())
    return root


def plant(run, outside, rng):
    """Put files and links all over `run`, and edit what users edit. Returns all that is now the user's."""
    shutil.copytree(run, outside)  # for links to lead to files that look like a run's
    planted = [path for path in outside.rglob("*") if path.is_file()]
    rooms = [run / name for name in ("frames", "checkpoints", "inputs", "jobs")]
    if rng.random() < 0.4 and (room := rng.choice(rooms[:3])).is_dir():
        shutil.rmtree(room)
        room.symlink_to(outside / room.name)
        planted.append(room)
    folders = [run, *rooms, *(path for path in sorted(run.rglob("*")) if path.is_dir())]
    places = [folder / name for folder in folders for name in rng.choice(NAMES, 2)]
    for path in places + [run / name for name in WANTED if rng.random() < 0.7]:
        if not os.path.lexists(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            target = rng.choice([None, None, outside, outside / "summary.json", outside / "nowhere"])
            path.symlink_to(target) if target else path.write_bytes(rng.bytes(9))
            planted.append(path)
    for path, addition in ((run / "problem.toml", "# mine\n"), (run / "inputs" / "states.csv", "F,1.5\n")):
        if rng.random() < 0.4:
            path.write_text(path.read_text() + addition)
            planted.append(path)
    return planted


def content(path):
    return os.readlink(path) if path.is_symlink() else path.read_bytes() if path.exists() else None


def check(start, name, seed, starts, tmp_path):
    run = shutil.copytree(starts / start, tmp_path / "run")
    planted = plant(run, tmp_path / "outside", np.random.default_rng([seed, *f"{start} {name}".encode()]))
    if (start, name) == ("stopped-flow", "resume") and (run / "frames").is_symlink():
        # The link then leads to the unfinished job's own frames, which each further pass of particles writes anew.
        its_own = {
            tmp_path / "outside" / path.relative_to(starts / start) for path in (starts / start).glob("frames/**/*")
        }
        planted = [path for path in planted if path not in its_own]
    before = {path: content(path) for path in planted}
    words = {"run": run, "problem": starts / "fem" / "problem.toml", "trained": starts / "trained"}
    code = meanfield(*(word.format(**words, method=STARTS[start]) for word in (COMMANDS | COSTLY)[name]))
    assert {path: content(path) for path in planted} == before
    assert not (tmp_path / "outside" / "nowhere").exists()
    if name in ("resume", "overwrite", "kernel", "mesh", "run", "demo", "validate"):  # the files are no obstacle either
        assert code == 0
        assert name == "kernel" or np.isfinite(mf.load(run).sample(0, 3)).all()
    assert name != "steady" or code == 0


@pytest.mark.parametrize("start", STARTS)
@pytest.mark.parametrize("name", COMMANDS)
def test_planted_files_survive_each_flag(start, name, starts, tmp_path):
    check(start, name, 0, starts, tmp_path)


@pytest.mark.parametrize("name", COSTLY)
def test_planted_files_survive_each_command(name, starts, tmp_path):
    check("fem", name, 0, starts, tmp_path)


@pytest.mark.full
@pytest.mark.parametrize("seed", [1, 2])
@pytest.mark.parametrize("start", STARTS)
@pytest.mark.parametrize("name", COMMANDS | COSTLY)
def test_planted_files_survive_every_combination(start, name, seed, starts, tmp_path):
    check(start, name, seed, starts, tmp_path)


@pytest.mark.parametrize("start", STARTS)
def test_a_run_leaves_nothing_of_the_one_that_it_replaces(start, starts, tmp_path):
    run, problem = shutil.copytree(starts / start, tmp_path / "run"), mf.load(starts / "fem").problem
    listings = []
    for folder in (run, tmp_path / "new"):
        mf.solve(problem, "kernel", out=folder, overwrite=True)
        listings.append(sorted(path.name if path.parent.name != "jobs" else "" for path in Path(folder).rglob("*")))
    assert listings[0] == listings[1]
