"""job.json: which job a run folder holds, and how far it has come."""

from dataclasses import dataclass, field
from typing import Any

from meanfield.results.folder import FORMAT


@dataclass(frozen=True)
class JobRecord:
    name: str  # of its subfolders
    method: str | None  # as it was asked for: None leaves the choice to the solver
    problem: dict[str, Any]  # the fingerprint
    is_solved: bool = False  # its result is written, though a cross-check may be still to do
    continues: bool = False  # the folder's result is that of the same problem, to an earlier time
    kept_frames: list[str] = field(default_factory=list)  # of earlier results of this problem, which may be in use
    format: int = FORMAT
