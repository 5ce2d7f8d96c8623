"""How format-1.tar.xz was made. It runs only with meanfield 0.2.0 (commit d678d4e) on the path.

Each run lies beside NAME.json, the values of the same job when it is not stopped. To keep the archive small, films have
fewer frames, pixels and neurons than that version's defaults, and the pilot's record, which is optional, is gone.
"""

import contextlib
import json
import tarfile
import tempfile
from pathlib import Path
from unittest import mock

from meanfield.interrupt import Interrupt
from meanfield.solvers.checkpoints import DiskJournal
from meanfield.solvers.job import Output, run_job
from meanfield.solvers.team import Team
from meanfield.solvers.watcher import Display

import meanfield as mf
from meanfield.analysis.cross_check import with_cross_check
from meanfield.plots.report import write_report
from meanfield.solvers import march, track
from meanfield.solvers.fem import camera

SMALL = ["network.bias=false", "initial.mean=[0, 0]", "initial.std=[1, 1]", "solve.tolerance=0.003"]
SHORT, LONG = "solve.times=[0, 1, 5]", "solve.times=[0, 1, 5, 6]"
GIVEN = ["mesh.box=[[-6, 6], [-6, 6]]", "mesh.cells=[12, 12]"]
STEPS = ["particles.width=64", "particles.step=0.05", "particles.batch=4"]
# name: method, settings, and the task in which it stops once past the time
STOPPED = {
    "given-mesh": ("fem", GIVEN, "mesh 1", 2),
    "chosen-mesh": ("fem", [], "mesh 1", 2),
    "in-estimate": ("fem", [], "error estimate", 2),
    "in-cross-check": ("fem", [], "cross-check", 2),
    "later-times": ("fem", GIVEN, "mesh 1", 5.2),
    "characteristics": ("characteristics", [], "scramble 3", 2),
    "first-scramble": ("characteristics", [], "scramble 1", 2),
    "flow": ("particles", ["particles.width=64"], "pass 2", 2),
    "steps": ("particles", STEPS, "gradient steps", 2),
    "kernel": ("kernel", [], "", 0),
}


def job(folder, method, settings, sequel=None):
    problem = mf.Problem.from_file(mf.problems.path("walk"), [*SMALL, *settings])
    return run_job(problem, method, Team(), Display(), Output(folder, Interrupt(), resume=True), sequel)


def stopping(task, time, offer=DiskJournal.offer):
    def stop_or_go_on(journal, name, snapshot):
        journal.interrupt.signal = int(task in name and snapshot().shared.get("time", 1) > time)
        offer(journal, name, snapshot)

    return mock.patch.object(DiskJournal, "offer", stop_or_go_on)


camera._PIXELS[2], march._FILM_FRAMES, track._FILM_NEURONS = 24, 12, 64
with tempfile.TemporaryDirectory() as scratch, tarfile.open(Path(__file__).with_name("format-1.tar.xz"), "w:xz") as tar:
    root = Path(scratch, "stored")
    for method in ("fem", "characteristics", "particles", "kernel"):
        result = job(root / method, method, [SHORT, "particles.width=64"])
        (root / f"{method}.json").write_text(json.dumps(result.value.tolist()))
    write_report(result, root / "kernel")
    for name, (method, settings, task, time) in STOPPED.items():
        folder, times = root / f"stopped-{name}", LONG if name == "later-times" else SHORT
        unbroken = job(Path(scratch, name), method, [times, *settings])
        folder.with_suffix(".json").write_text(json.dumps(unbroken.value.tolist()))
        if times == LONG:
            job(folder, method, [SHORT, *settings])
        with stopping(task, time), contextlib.suppress(mf.Stopped):
            job(folder, method, [times, *settings], with_cross_check if task == "cross-check" else None)
    for pilot in root.glob("*/checkpoints/*/tasks/07ae38b93d8054d84aac3703.npz"):
        pilot.unlink()
    tar.add(root, ".")
