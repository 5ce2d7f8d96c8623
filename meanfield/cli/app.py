"""The commands and their options."""

from pathlib import Path
from typing import Annotated

import typer

from meanfield.cli.finite_size import finite_size
from meanfield.cli.options import (
    Every,
    Method,
    MethodName,
    Out,
    Overwrite,
    ProblemFile,
    Resume,
    Settings,
    Threads,
    WallTime,
)
from meanfield.cli.steady import steady
from meanfield.cli.validate import validate
from meanfield.compute.interrupt import CHECKPOINT_EVERY, Interrupt
from meanfield.errors import InputError
from meanfield.version import __version__

app = typer.Typer(
    help="The mean-field limit of temporal-difference learning.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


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
    method: Method = None,
    settings: Settings = None,
    overwrite: Overwrite = False,
    resume: Resume = False,
    checkpoint_every: Every = CHECKPOINT_EVERY,
    wall_time: WallTime = None,
    threads: Threads = None,
) -> None:
    """Solve the PDE, cross-check it with particles, and write the report."""
    if method in (MethodName.particles, MethodName.kernel):
        raise InputError(f"`run` cross-checks the PDE, which {method} does not solve. Use `meanfield solve`.")
    _job(problem, out, method, settings, overwrite, resume, checkpoint_every, wall_time, threads, with_report=True)


@app.command()
def solve(
    problem: ProblemFile,
    out: Out,
    method: Method = None,
    settings: Settings = None,
    overwrite: Overwrite = False,
    resume: Resume = False,
    checkpoint_every: Every = CHECKPOINT_EVERY,
    wall_time: WallTime = None,
    threads: Threads = None,
) -> None:
    """Run one solver, with no report."""
    _job(problem, out, method, settings, overwrite, resume, checkpoint_every, wall_time, threads, with_report=False)


app.command()(validate)
app.command()(steady)
app.command("finite-size")(finite_size)


@app.command()
def inspect(problem: ProblemFile, settings: Settings = None) -> None:
    """Show the chain's classes, μ, V*, which method will run, and for how long."""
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
    threads: Threads = None,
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
        demos.run_script(name, out or Path("runs", "demos"), threads)
    elif name in problems.names():
        out = out or _free_folder(name)
        run(problems.path(name), out, settings=settings, overwrite=overwrite, threads=threads)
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

    print(draw_report(folder))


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
    threads: int | None,
    with_report: bool,
) -> None:
    # Listening starts before the imports, so that an early signal also ends in a checkpoint.
    with Interrupt(wall_time).listening() as interrupt:
        from meanfield.cli.jobs import execute
        from meanfield.model.problem import Problem
        from meanfield.runs.in_folder import Output

        output = Output(out, interrupt, overwrite, resume, checkpoint_every)
        code = execute(
            lambda: Problem.from_file(problem, settings or ()), method and str(method), output, threads, with_report
        )
    raise typer.Exit(code)
