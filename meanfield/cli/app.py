"""The commands and their options."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from meanfield.cli.validate import validate
from meanfield.compute.interrupt import Interrupt
from meanfield.errors import InputError
from meanfield.version import __version__

app = typer.Typer(
    help="The mean-field limit of temporal-difference learning.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


class Method(StrEnum):
    fem = "fem"
    characteristics = "characteristics"
    particles = "particles"
    kernel = "kernel"


ProblemFile = Annotated[Path, typer.Argument(metavar="PROBLEM", help="The problem file (TOML).")]
Out = Annotated[Path, typer.Option(metavar="DIR", help="The run folder to write.")]
Settings = Annotated[
    list[str] | None, typer.Option("--set", metavar="SECTION.KEY=VALUE", help="Override the file; the value is TOML.")
]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace an earlier run in DIR.")]
Resume = Annotated[bool, typer.Option("--resume", help="Continue DIR from its checkpoint, or start it.")]
Every = Annotated[float, typer.Option(metavar="SECONDS", help="How often to save a checkpoint.")]
WallTime = Annotated[float | None, typer.Option(metavar="SECONDS", help="Save and stop after this long (exit 4).")]


def _print_version(asked: bool) -> None:
    if asked:
        print(f"meanfield {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    pass


@app.command()
def run(
    problem: ProblemFile,
    out: Out,
    method: Annotated[Method | None, typer.Option(help="fem, or characteristics beyond 4 parameters.")] = None,
    settings: Settings = None,
    overwrite: Overwrite = False,
    resume: Resume = False,
    checkpoint_every: Every = 120,
    wall_time: WallTime = None,
) -> None:
    """Solve the PDE, cross-check it with particles, and write the report."""
    if method in (Method.particles, Method.kernel):
        raise InputError(f"`run` cross-checks the PDE, which {method} does not solve. Use `meanfield solve`.")
    _job(problem, out, method, settings, overwrite, resume, checkpoint_every, wall_time, with_report=True)


@app.command()
def solve(
    problem: ProblemFile,
    out: Out,
    method: Annotated[
        Method | None, typer.Option(help="[default: fem, or characteristics beyond 4 parameters]")
    ] = None,
    settings: Settings = None,
    overwrite: Overwrite = False,
    resume: Resume = False,
    checkpoint_every: Every = 120,
    wall_time: WallTime = None,
) -> None:
    """Run one solver, with no report."""
    _job(problem, out, method, settings, overwrite, resume, checkpoint_every, wall_time, with_report=False)


app.command()(validate)


@app.command()
def inspect(problem: ProblemFile, settings: Settings = None) -> None:
    """Show the chain's classes, μ, V*, and the size of a run."""
    from meanfield.cli.inspect import inspect
    from meanfield.model.problem import Problem

    read = Problem.from_file(problem, settings or ())
    inspect(read)
    for note in read.process.notes:
        print(f"note: {note}")


@app.command()
def demo(
    name: Annotated[str, typer.Argument(help="A packaged problem or a demo script; `list` shows them.")] = "ring",
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="[default: the first free runs/NAME]")] = None,
    settings: Settings = None,
    overwrite: Overwrite = False,
) -> None:
    """Run a packaged problem, or one of the paper's experiments."""
    from meanfield import problems
    from meanfield.cli import demos

    name, scripts = name.replace("_", "-"), demos.titles()
    if name == "list":
        listed = dict.fromkeys(problems.names(), "A packaged problem: solve, cross-check, report.") | scripts
        print(*(f"{name:<16} {title}" for name, title in listed.items()), sep="\n")
    elif name in scripts:
        if settings:
            raise InputError(f"The demo {name} is a script, which --set cannot change. Copy {demos.scripts()[name]}.")
        demos.run_script(name, out or Path("runs", "demos"))
    elif name in problems.names():
        _job(problems.path(name), out or _free_folder(name), None, settings, overwrite, False, 120, None, True)
    else:
        raise InputError(f"There is no demo {name!r}. Choose from {', '.join(sorted({*problems.names(), *scripts}))}.")


@app.command()
def init(
    name: Annotated[str, typer.Argument(help="A packaged problem.")] = "ring",
    out: Annotated[Path | None, typer.Option(help="Where to write it.")] = None,
) -> None:
    """Write out a packaged problem, commented, to edit."""
    from meanfield.cli.init import init

    init(name, out)


@app.command()
def report(folder: Annotated[Path, typer.Argument(metavar="DIR", help="A run folder.")]) -> None:
    """Redraw a run's report without solving again."""
    from meanfield.cli.jobs import draw_report
    from meanfield.results.folder import load, read_summary

    if "verdict" in read_summary(folder):
        raise InputError(f"{folder} is a validation, whose report needs your snapshots. Validate again.")
    print(draw_report(load(folder), folder))


def _free_folder(name: str) -> Path:
    from itertools import count

    from meanfield.compute.ranks import Ranks

    folders = (Path("runs", name if k == 1 else f"{name}-{k}") for k in count(1))
    return Ranks.world().first(lambda: next(folder for folder in folders if not folder.exists()))


def _job(
    problem: Path,
    out: Path,
    method: str | None,
    settings: list[str] | None,
    overwrite: bool,
    resume: bool,
    checkpoint_every: float,
    wall_time: float | None,
    with_report: bool,
) -> None:
    # Listening starts before the imports, so that an early signal also ends in a checkpoint.
    with Interrupt(wall_time).listening() as interrupt:
        from meanfield.cli.jobs import execute
        from meanfield.model.problem import Problem
        from meanfield.runs.job import Output

        output = Output(out, interrupt, overwrite, resume, checkpoint_every)
        code = execute(lambda: Problem.from_file(problem, settings or ()), method and str(method), output, with_report)
    raise typer.Exit(code)
