"""Run folders of format 1, as version 0.2.0 wrote them. All that is known of that format is here.

Its results and frames read as they are. It kept no record of its files, and its checkpoints belonged to a journal that
was replayed. A folder is converted when a command first writes to it.
"""

import json
import re
import tomllib
from contextlib import suppress
from pathlib import Path
from typing import Any

import tomli_w

from meanfield.compute.ledger import checksum
from meanfield.model.problem import Problem
from meanfield.results.folder import FILM, RESULT, SUMMARY, load
from meanfield.runs.record import JobRecord
from meanfield.runs.workspace import FRAMES, JOB, PROBLEM, Workspace
from meanfield.stepping.context import Display

_SHARD = r"(keys|theta|weight|coefficients|active|mass)\.\d+\.npy"
_FRAME = rf"frames/(times-\d+/)?(mesh-\d+/|points-\d+/)?(\d+/{_SHARD}|mesh\.npz)"
_CHECKPOINT = rf"checkpoints/times-\d+/(\d{{6}}/({_SHARD}|shared\.npz|manifest\.json)|tasks/[0-9a-f]{{24}}\.npz)"
_ARRAYS = re.compile(rf"({_FRAME}|{_CHECKPOINT})(\.partial)?")
_REPORT_END = re.compile(rb"<footer>meanfield [\d.]+ This file is complete in itself.*</html>\s*\Z", re.DOTALL)


def written_files(root: Path) -> dict[Path, int]:
    """The files that format 1 wrote in `root`, known by their exact names and, where users edit, by their content."""
    import h5py

    found = [path for room in ("frames", "checkpoints") for path in _files_under(root / room)]
    files = [path for path in found if _ARRAYS.fullmatch(path.relative_to(root).as_posix())]
    files += [root / SUMMARY, root / JOB, *_unedited_problem(root)]
    has_mesh = any(path.name == "mesh.npz" for path in files)
    files += [root / name for name in (RESULT, FILM, *["density.vtkhdf"] * has_mesh) if h5py.is_hdf5(root / name)]
    report = root / "report.html"
    files += [report] if report.is_file() and _REPORT_END.search(report.read_bytes()) else []
    real = root.resolve()
    return {
        path: checksum(path) for path in files if path.is_file() and path.resolve() == real / path.relative_to(root)
    }


def job_record(root: Path, stored: dict[str, Any]) -> JobRecord:
    settings = {key: value for key, value in stored.items() if key != "method"}
    count = len(settings["solve.times"])
    solved = load(root).details["saved_times"] if (root / RESULT).exists() else None
    earlier = [f"{FRAMES}/times-{solved}"] if solved not in (None, count) else []
    return JobRecord(f"times-{count}", stored["method"], settings, solved == count, bool(earlier), earlier, format=1)


def damage(root: Path, record: JobRecord) -> Path | None:
    return None


def convert_checkpoint(workspace: Workspace, record: JobRecord, problem: Problem, display: Display) -> None:
    old = workspace.ledger.under(workspace.checkpoints)
    if any(path.name == "shared.npz" or path.parent.name == "tasks" for path in old):
        workspace.ledger.remove(old)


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
