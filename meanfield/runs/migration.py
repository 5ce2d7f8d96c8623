"""Run folders of format 1, as version 0.2.0 wrote them. All that is known of that format is here.

Its results and frames read as they are, but it kept no record of its files. Its checkpoints belonged to a journal of
named tasks: tasks/ holds what the finished ones saw, and a numbered folder the one under way. The density or the
neurons are taken over from these, and the work that only judges them is done again.
"""

import hashlib
import json
import re
import tomllib
import zlib
from contextlib import suppress
from dataclasses import dataclass, field, fields
from functools import partial
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
import tomli_w
from scipy.special import ndtri

from meanfield.arrays import Array
from meanfield.compute.interrupt import Interrupt
from meanfield.compute.ledger import checksum, damaged
from meanfield.compute.ranks import Ranks
from meanfield.compute.shards import Shards, copy_shards, pieces
from meanfield.model.equation import Shared
from meanfield.model.problem import Problem
from meanfield.results.folder import FILM, RESULT, SUMMARY, load
from meanfield.runs.checkpoints import DiskCheckpoints, StepperParts
from meanfield.runs.record import JobRecord
from meanfield.runs.workspace import FRAMES, JOB, PROBLEM, Workspace
from meanfield.solvers.clouds.quadrature import golden_strides, lattice_points, sobol_points, widened_cloud
from meanfield.solvers.clouds.track import Track
from meanfield.solvers.work import stage_seconds
from meanfield.stepping.context import Display
from meanfield.stepping.ending import Ending

_SHARD = r"(keys|theta|weight|coefficients|active|mass)\.\d+\.npy"
_FRAME = rf"frames/(times-\d+/)?(mesh-\d+/|points-\d+/)?(\d+/{_SHARD}|mesh\.npz)"
_CHECKPOINT = rf"checkpoints/times-\d+/(\d{{6}}/({_SHARD}|shared\.npz|manifest\.json)|tasks/[0-9a-f]{{24}}\.npz)"
_ARRAYS = re.compile(rf"({_FRAME}|{_CHECKPOINT})(\.partial)?")
_REPORT_END = re.compile(rb"<footer>meanfield [\d.]+ This file is complete in itself.*</html>\s*\Z", re.DOTALL)
_SCRAMBLE = re.compile(r"characteristics, ([\d,]+) (?:lattice )?points, scramble (\d+)")
# Of the quadrature, by whether Θ has over 4 dimensions and whether α is at least 5.
_WIDENINGS = {(False, False): 0.4, (False, True): 0.5, (True, False): 0.1, (True, True): 0.45}
_OLD_NAMES = {"output": "value", "film_output": "film_value", "film_neurons": "film_particles"}
_UNREADABLE = (OSError, ValueError, KeyError, IndexError, TypeError, EOFError, BadZipFile)
_MASS_SLACK = 1e-6  # a frame's masses or weights add up to one but for round-off

type Seen = dict[str, Array]
"""What a task has observed, with a row for each saved time or each time of the film."""


def written_files(root: Path) -> dict[Path, int | None]:
    """The files that format 1 wrote in `root`, known by their exact names and, where users edit, by their content."""
    import h5py

    found = [path for room in ("frames", "checkpoints") for path in _files_under(root / room)]
    files = [path for path in found if _ARRAYS.fullmatch(path.relative_to(root).as_posix())]
    files += [root / SUMMARY, root / JOB, *_unedited_problem(root)]
    has_mesh = any(path.name == "mesh.npz" for path in files)
    files += [root / name for name in (RESULT, FILM, *["density.vtkhdf"] * has_mesh) if h5py.is_hdf5(root / name)]
    report = root / "report.html"
    files += [report] if report.is_file() and _REPORT_END.search(report.read_bytes()) else []
    # An entry for a file that was never written lets an empty tasks/ go with the rest.
    files += [path.parent.with_name("tasks") / f"{0:024}.npz" for path in files if path.name == "shared.npz"]
    direct = [path for path in files if path.resolve() == root.resolve() / path.relative_to(root)]
    unwritten = dict.fromkeys(path for path in direct if path.parent.name == "tasks")
    return unwritten | {path: checksum(path) for path in direct if path.is_file()}


def job_record(root: Path, stored: dict[str, Any]) -> JobRecord:
    settings = {key: value for key, value in stored.items() if key != "method"}
    count = len(settings["solve.times"])
    solved = load(root).details["saved_times"] if (root / RESULT).exists() else None
    earlier = [f"{FRAMES}/times-{solved}"] if solved not in (None, count) else []
    return JobRecord(f"times-{count}", stored["method"], settings, solved == count, bool(earlier), earlier, format=1)


def damage(root: Path, record: JobRecord) -> Path | None:
    """A frame of the result that the job builds on, if it is plainly damaged."""
    result = load(root) if record.is_solved or record.continues else None
    return _damaged_frame(result.frames.folder, len(result.time)) if result and result.frames else None


def convert_checkpoint(workspace: Workspace, record: JobRecord, problem: Problem, display: Display) -> bool:
    """Replace the job's journal by a checkpoint. Returns whether any work was taken over."""
    ledger = workspace.ledger
    old = ledger.under(workspace.checkpoints)
    if not any(path.name == "shared.npz" or path.parent.name == "tasks" for path in old):
        return False
    taken = None
    if not record.is_solved and (journal := _Journal.newest(workspace, problem)):
        taken = journal.mesh(record) or journal.network() or journal.scrambles()
    if taken:
        checkpoints = DiskCheckpoints(workspace.checkpoints, workspace.root, Ranks(), display, Interrupt(), np.inf)
        checkpoints.seconds_before = taken.seconds
        checkpoints.save(taken.states, taken.steppers)
    elif not record.is_solved:
        display.say("The checkpoint from version 0.2.0 holds no density or neurons to go on from.")
    ledger.remove(old)
    return taken is not None


@dataclass
class _Taken:
    seconds: float
    states: dict[str, Any]
    steppers: dict[str, StepperParts] = field(default_factory=dict)


@dataclass(frozen=True)
class _Journal:
    """The newest intact checkpoint. Each method returns None unless it finds its own kind of work, and that whole."""

    workspace: Workspace
    problem: Problem
    folder: Path
    task: str
    seconds: float
    shared: Seen  # the stepper's numbers, and under seen_NAME what it has observed

    @classmethod
    def newest(cls, workspace: Workspace, problem: Problem) -> "_Journal | None":
        for folder in sorted(workspace.checkpoints.glob("[0-9]" * 6), reverse=True):
            with suppress(*_UNREADABLE):
                manifest = json.loads((folder / "manifest.json").read_bytes())
                if not damaged((folder / name, value) for name, value in manifest["files"].items()):
                    shared = _arrays(folder / "shared.npz")
                    return cls(workspace, problem, folder, manifest["task"], manifest["seconds"], shared)
        return None

    def mesh(self, record: JobRecord) -> _Taken | None:
        """The latest mesh, if it is under way or has reached the end."""
        numbers = [int(path.parent.name[5:]) for path in self.workspace.frames.glob("mesh-[0-9]/mesh.npz")]
        if not numbers:
            return None
        from meanfield.mesh.grid import Grid
        from meanfield.solvers.fem.adapt.attempt import Log
        from meanfield.solvers.fem.method import taken_over
        from meanfield.solvers.fem.stepper import StepperState

        for number in sorted(numbers, reverse=True):
            frames = self.workspace.frames / f"mesh-{number}"
            if _damaged_frame(frames, 0):
                continue
            grid = Grid.read(frames / "mesh.npz")
            geometry = np.concatenate([grid.nodes.ravel(), [] if grid.a_edges is None else grid.a_edges])
            mark = zlib.crc32(geometry.round(9).astype(np.float32) + 0)
            if (seen := self._seen(task := f"mesh {number} ({mark:08x}), {grid.dofs:,} unknowns")) is None:
                continue
            before = _seen_before(self.workspace.root) if record.continues and number == 1 else {}
            if 0 in seen.get("film_time", ()):  # it did not continue the earlier run after all
                before = {}
            log = Log(drive=None, **_series(Log, before, seen))
            if _damaged_frame(frames, len(log.output)):
                continue
            last = None if task == self.task else StepperState(seen["reached"].item(), seen["stages"].item())
            taken = _Taken(self.seconds, {"/fem": taken_over(self.problem, frames.name, grid, log, last)})
            if not last:
                numbers_of_stepper = "time", "stages", "dt", "tries", "updates", "updated", "heeded"
                state = StepperState(**{name: self.shared[name].item() for name in numbers_of_stepper})
                taken.steppers[f"/fem/{frames.name}"] = state, partial(copy_shards, self.folder)
            return taken
        return None

    def network(self) -> _Taken | None:
        """The particle method's pass that is under way."""
        if not (found := re.fullmatch(r"gradient steps|particles, pass (\d+)", self.task)):
            return None
        has_frames, width = found[1] != "1", self.problem.particles.width
        if has_frames and _damaged_frame(self.workspace.frames, len(self.shared.get("seen_value", ()))):
            return None
        place = f"/particles/pass-{int(found[1]) - 1}" if found[1] else "/particles/steps"
        taken = _Taken(self.seconds, {})
        self._take_neurons(taken, place, np.full(width, 1 / width))
        return taken

    def scrambles(self) -> _Taken | None:
        """The first scramble of the latest level, and the one under way. The others lack a film to judge."""
        from meanfield.solvers.clouds.refinement import SCRAMBLES, CharacteristicsState, Scrambles, neuron_count

        sizes = [int(path.name[7:]) for path in self.workspace.frames.glob("points-*") if path.name[7:].isdecimal()]
        under_way = _SCRAMBLE.fullmatch(self.task)
        if not (points := int(under_way[1].replace(",", "")) if under_way else max(sizes, default=0)):
            return None
        noun, frames = "points" if self.problem.dimension > 4 else "lattice points", f"points-{points}"
        first = self._seen(f"characteristics, {points:,} {noun}, scramble 1")
        if not first or _damaged_frame(self.workspace.frames / frames, len(first.get("value", ()))):
            return None
        index, weights = int(under_way[2]) - 1 if under_way else 0, partial(scramble_weights, self.problem, points)
        if len(weights(0)) != neuron_count(self.problem, points):  # the tails now get points of their own
            return None
        level = Scrambles(points, [None] * max(SCRAMBLES, index + 2), np.zeros(len(self.problem.times)))
        level.tracks[0] = self._track(first, len(weights(0))) if "ended" in first else None
        taken = _Taken(self.seconds, {"/characteristics": CharacteristicsState(under_way=level)})
        if under_way:
            self._take_neurons(taken, f"/characteristics/{frames}-scramble-{index}", weights(index))
        return taken

    def _take_neurons(self, taken: _Taken, place: str, weights: Array) -> None:
        from meanfield.stepping.learning.descent import DescentState
        from meanfield.stepping.learning.flow import FlowState

        time, stages = self.shared["time"].item(), self.shared["stages"].item()
        track = self._track(self._seen(self.task) or {}, len(weights))
        start = time, track.scale, Shared(), stages, stages * stage_seconds(self.problem, len(weights))
        is_flow = "dt" in self.shared
        state = FlowState(*start, dt=self.shared["dt"].item(), reviewed_at=time) if is_flow else DescentState(*start)
        rows = {"theta": Shards(self.folder).take("theta"), "weight": weights}
        taken.states[f"{place}/track"] = track
        taken.steppers[place] = state, lambda folder: Ranks().write(folder, np.arange(len(weights)), rows)

    def _track(self, seen: Seen, neurons: int) -> Track:
        track = Track(float(seen["scale"][0]), **_series(Track, seen))
        track.mass = [1.0] * len(track.output)  # the weights add up to one, and a lost neuron ended a march
        if "ended" in seen:
            track.ending, track.reached, track.stages = Ending.DONE, seen["reached"].item(), seen["stages"].item()
            track.seconds = track.stages * stage_seconds(self.problem, neurons)
        return track

    def _seen(self, task: str) -> Seen | None:
        """None unless `task` is under way or has reached the end."""
        if task == self.task:
            return {name[5:]: rows for name, rows in self.shared.items() if name.startswith("seen_")}
        with suppress(*_UNREADABLE):
            seen = _arrays(self.folder.parent / "tasks" / f"{hashlib.sha256(task.encode()).hexdigest()[:24]}.npz")
            return seen if seen["ended"] == "done" else None
        return None


def _series(kind: type, *parts: Seen) -> dict[str, Any]:
    """The fields of `kind` that tasks have observed, each as one list over all the `parts`."""
    names = {part.name: _OLD_NAMES.get(part.name, part.name) for part in fields(kind) if part.default_factory is list}
    return {name: [row for seen in parts for row in seen.get(old, ())] for name, old in names.items()}


def _seen_before(root: Path) -> Seen:
    """What the finished run in `root` observed, under the journal's names."""
    result = load(root)
    seen = {"value": result.value, "second_moment": result.second_moment, "mass": result.mass} | result.series
    if film := result.film:
        parts = {"film_time": film.time, "film_value": film.value}
        parts |= {name: images for name in ("marginals", "signed_mass") if (images := getattr(film, name)) is not None}
        seen |= {name: rows[film.time <= result.time[-1]] for name, rows in parts.items()}
    return seen


def _damaged_frame(folder: Path, frames: int) -> Path | None:
    """Format 1 kept no checksums of frames. A cut shows on reading, and zeros in the mass or in what carries it."""
    path = folder / "mesh.npz"
    is_mesh = folder.name.startswith("mesh-")
    try:
        if is_mesh:
            _arrays(path)
        for path in (folder / str(index) for index in range(frames)):
            shards = Shards(path)
            mass = shards.take("mass" if is_mesh else "weight").reshape(shards.size, -1).sum(axis=1)
            if not abs(mass.sum() - 1) < _MASS_SLACK:
                return path
            name, heavy = "coefficients" if is_mesh else "theta", np.flatnonzero(mass > _MASS_SLACK / len(mass))
            for piece in pieces(len(heavy), shards.take(name, heavy[:1]).nbytes):
                if not (rows := shards.take(name, heavy[piece])).reshape(len(rows), -1).any(axis=1).all():
                    return path
    except _UNREADABLE:
        return path
    return None


def _arrays(path: Path) -> Seen:
    with path.open("rb") as file, np.load(file) as arrays:
        return dict(arrays)


def _files_under(folder: Path) -> list[Path]:
    return [] if folder.is_symlink() else [at / name for at, _, names in folder.walk() for name in names]


def _unedited_problem(root: Path) -> list[Path]:
    """problem.toml and the inputs that it names, if they are laid out as a run writes them and state its job."""
    from meanfield.readers.problem_store import changed_settings, fingerprint, stored_problem

    with suppress(OSError, ValueError, KeyError, TypeError, AttributeError):
        text, job = (root / PROBLEM).read_text("utf-8"), json.loads((root / JOB).read_bytes())
        document, problem = tomllib.loads(text), stored_problem(root)
        is_plain = text == tomli_w.dumps(document) and document["solve"]["budget"] == job["solve.budget"]
        if is_plain and problem and changed_settings(job, fingerprint(problem)).keys() == {"method"}:
            values = [value for section in document.values() for value in section.values()]
            return [root / PROBLEM, *(root / v for v in values if re.fullmatch(r"inputs/\w+(\.\w+)?", str(v)))]
    return []


def scramble_weights(problem: Problem, points: int, scramble: int) -> Array:
    """A checkpoint left them out, so that version's quadrature is made again."""
    size, everyone = problem.dimension, (points, scramble, slice(0, points))
    cube = sobol_points(size, *everyone) if size > 4 else lattice_points(golden_strides(size), *everyone)
    widening = _WIDENINGS[size > 4, problem.network.alpha >= 5]
    return widened_cloud(problem.initial, ndtri(cube), 0, Ranks(), widening).weights
