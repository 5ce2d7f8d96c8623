"""`meanfield steady`."""

import sys
from typing import Annotated

import typer

from meanfield.cli.options import Out, Overwrite, ProblemFile, Settings
from meanfield.compute.launch import launched_ranks
from meanfield.errors import InputError

_FILE = "steady.nc"


def steady(
    problem: ProblemFile,
    out: Out,
    settings: Settings = None,
    overwrite: Overwrite = False,
    eigenvalues: Annotated[int, typer.Option(metavar="K", min=1, max=20, help="How many to store.")] = 6,
) -> None:
    """Find the steady state of training with noise and weight decay, and whether it is stable."""
    from meanfield.cli.jobs import NO_ANSWER
    from meanfield.model.problem import Problem
    from meanfield.results.folder import write_netcdf
    from meanfield.runs.claim import claim
    from meanfield.solvers.steady.state import NoSteadyState, check, steady_state

    if launched_ranks() > 1:
        raise InputError("steady uses one process. Run it without mpiexec.")
    read = Problem.from_file(problem, settings or ())
    check(read)
    try:
        with claim(out, read, overwrite, method="steady") as job:
            state = steady_state(read)
            write_netcdf(job.file(_FILE), state.variables(eigenvalues))
            job.finish(None, **state.summary(eigenvalues))
    except NoSteadyState as error:
        print(error, file=sys.stderr)
        raise typer.Exit(NO_ANSWER) from None
    print(state, f"{'numbers':<15} {job.published(_FILE)}", sep="\n")
    raise typer.Exit(0 if state.status == "ok" else NO_ANSWER)
