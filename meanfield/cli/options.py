"""The arguments and options that several commands share."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer


class MethodName(StrEnum):
    fem = "fem"
    characteristics = "characteristics"
    particles = "particles"
    kernel = "kernel"
    ensemble = "ensemble"


ProblemFile = Annotated[Path, typer.Argument(metavar="PROBLEM", help="The problem file (TOML).")]
Out = Annotated[Path, typer.Option(metavar="DIR", help="The run folder to write.")]
Method = Annotated[MethodName | None, typer.Option(help="Left out, the solver chooses; `inspect` says which.")]
Settings = Annotated[
    list[str] | None, typer.Option("--set", metavar="SECTION.KEY=VALUE", help="Override the file; the value is TOML.")
]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace an earlier run in DIR.")]
Resume = Annotated[bool, typer.Option("--resume", help="Continue DIR from its checkpoint, or start it.")]
Every = Annotated[float, typer.Option(metavar="SECONDS", help="How often to save a checkpoint.")]
WallTime = Annotated[float | None, typer.Option(metavar="SECONDS", help="Save and stop after this long (exit 4).")]
Threads = Annotated[
    int | None, typer.Option(metavar="K", min=1, help="Threads to use.  [default: every core, or 1 a rank under MPI]")
]
