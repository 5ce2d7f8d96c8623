"""`solve`: one call for every method."""

import time
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

from threadpoolctl import threadpool_limits

from meanfield.errors import InputError
from meanfield.model.problem import Problem
from meanfield.results.result import Result
from meanfield.solvers.watcher import Context

# Each module has check(problem, team), forecast(problem) and solve(problem, context).
_MODULES = {"fem": "fem.solver", "characteristics": "characteristics", "particles": "particles", "kernel": "kernel"}
MAX_MESH_DIMENSION = 4


def default_method(problem: Problem) -> str:
    return "fem" if problem.dimension <= MAX_MESH_DIMENSION else "characteristics"


def solver(method: str) -> ModuleType:
    if method not in _MODULES:
        raise InputError(f"The method is {method!r}. Choose from {', '.join(_MODULES)}.")
    try:
        return import_module(f"meanfield.solvers.{_MODULES[method]}")
    except ModuleNotFoundError as error:
        if error.name not in ("dolfinx", "basix", "mpi4py"):
            raise
        raise InputError(
            "The fem method needs DOLFINx, which PyPI does not have. Get it with `conda install -c conda-forge "
            "fenics-dolfinx=0.11 mpich`, or with `make env` in a clone; or use --method characteristics."
        ) from None


def forecast(problem: Problem) -> dict[str, str]:
    """For each method, a line on the size and memory of a run, or on why it cannot run."""
    lines = {}
    for method in _MODULES:
        try:
            lines[method] = solver(method).forecast(problem)
        except InputError as error:
            lines[method] = str(error)
    return lines


def solve(problem: Problem, method: str | None = None, comm: Any = None, out: Path | str | None = None) -> Result:
    from meanfield.solvers.team import Team
    import tempfile

    method = method or default_method(problem)
    start = time.perf_counter()
    solver(method).check(problem, Team(comm))
    with threadpool_limits(1):
        result = solver(method).solve(problem, Context(Team(comm), frames=Path(out or tempfile.mkdtemp())))
    result.seconds = time.perf_counter() - start
    return result
