"""The methods, by name. To add one, write a module that is a `Method` and list it here."""

from importlib import import_module
from typing import Protocol, cast

from meanfield.compute.ranks import Ranks
from meanfield.errors import InputError
from meanfield.model.problem import Problem
from meanfield.results.result import Result
from meanfield.stepping.context import Context

# They are imported on demand, because the mesh's starts MPI.
MODULES = {
    "fem": "meanfield.solvers.fem.method",
    "characteristics": "meanfield.solvers.clouds.characteristics",
    "particles": "meanfield.solvers.clouds.particles",
    "kernel": "meanfield.solvers.lazy.method",
}
_DEFAULT = "meanfield.runs.choice"
_MESH_LIBRARIES = ("dolfinx", "basix", "mpi4py")


class Method(Protocol):
    """The functions of a method's module."""

    def check(self, problem: Problem, ranks: Ranks) -> None:
        """Raise InputError if the method cannot run, before anything is written. Collective."""

    def forecast(self, problem: Problem) -> str:
        """One line on the size of a run. It may raise as `check` does."""

    def solve(self, problem: Problem, context: Context) -> Result:
        """Collective."""


def solver(method: str | None) -> Method:
    """The method of that name or, for None, the default, which chooses among them."""
    if method is not None and method not in MODULES:
        raise InputError(f"The method is {method!r}. Choose from {', '.join(MODULES)}.")
    try:
        return cast(Method, import_module(_DEFAULT if method is None else MODULES[method]))
    except ModuleNotFoundError as error:
        if error.name not in _MESH_LIBRARIES:
            raise
        raise InputError(
            "The fem method needs DOLFINx, which PyPI does not have. Get it with `conda install -c conda-forge "
            "fenics-dolfinx=0.11 mpich`, or with `make env` in a clone; or use --method characteristics."
        ) from None


def forecast(problem: Problem) -> dict[str, str]:
    """For each method, a line on the size and memory of a run, or on why it cannot run."""
    lines = {}
    for method in MODULES:
        try:
            lines[method] = solver(method).forecast(problem)
        except InputError as error:
            lines[method] = str(error)
    return lines


def default_method(problem: Problem) -> str:
    return "fem" if problem.dimension <= 4 else "characteristics"
