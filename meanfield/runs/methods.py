"""The methods, by name."""

from importlib import import_module
from types import ModuleType

from meanfield.errors import InputError
from meanfield.model.problem import Problem

# Each module has check(problem, ranks), forecast(problem) and solve(problem, context).
_MODULES = {
    "fem": "fem.method",
    "characteristics": "clouds.characteristics",
    "particles": "clouds.particles",
    "kernel": "lazy.method",
}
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
