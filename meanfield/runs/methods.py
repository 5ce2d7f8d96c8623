"""The methods, by name. To add one, write a module that is a `Method`, and give it a line in MODULES."""

from dataclasses import dataclass
from importlib import import_module
from typing import Protocol, cast

from meanfield.compute.ranks import Ranks
from meanfield.errors import InputError
from meanfield.model.problem import Problem
from meanfield.results.result import Result
from meanfield.stepping.context import Context

_MESH_LIBRARIES = ("dolfinx", "basix", "mpi4py")


class Method(Protocol):
    """The functions of a method's module."""

    def check(self, problem: Problem, ranks: Ranks) -> None:
        """Raise InputError if the method cannot run, before anything is written. Collective."""

    def forecast(self, problem: Problem) -> str:
        """One line on the size of a run. It may raise as `check` does."""

    def solve(self, problem: Problem, context: Context) -> Result:
        """Collective."""


@dataclass(frozen=True)
class Modules:
    """A method's module for one hidden layer, and for more. Each is imported on demand: the mesh's starts MPI."""

    shallow: str
    deep: str | None = None

    def check(self, problem: Problem, ranks: Ranks) -> None:
        self.module(problem).check(problem, ranks)

    def forecast(self, problem: Problem) -> str:
        return self.module(problem).forecast(problem)

    def solve(self, problem: Problem, context: Context) -> Result:
        return self.module(problem).solve(problem, context)

    def module(self, problem: Problem) -> Method:
        layers = problem.network.layers
        if (name := self.shallow if layers == 1 else self.deep) is None:
            raise InputError(
                f"A network with {layers} hidden layers has no density of neurons to solve for. Use --method ensemble "
                "for its limit, or particles for one network."
            )
        try:
            return cast(Method, import_module(name))
        except ModuleNotFoundError as error:
            if error.name not in _MESH_LIBRARIES:
                raise
            raise InputError(
                "The fem method needs DOLFINx, which PyPI does not have. Get it with `conda install -c conda-forge "
                "fenics-dolfinx=0.11 mpich`, or with `make env` in a clone; or use --method characteristics."
            ) from None


MODULES = {
    "fem": Modules("meanfield.solvers.fem.method"),
    "characteristics": Modules("meanfield.solvers.clouds.characteristics"),
    "particles": Modules("meanfield.solvers.clouds.particles", "meanfield.solvers.deep.particles"),
    "kernel": Modules("meanfield.solvers.lazy.method", "meanfield.solvers.lazy.method"),
    "ensemble": Modules("meanfield.solvers.deep.ensemble", "meanfield.solvers.deep.ensemble"),
}
_DEFAULT = Modules("meanfield.runs.choice", "meanfield.runs.choice")


def solver(method: str | None) -> Modules:
    """The method of that name or, for None, the default, which chooses among them."""
    if method is not None and not (isinstance(method, str) and method in MODULES):
        raise InputError(f"The method is {method!r}. Choose from {', '.join(MODULES)}.")
    return _DEFAULT if method is None else MODULES[method]


def forecast(problem: Problem) -> dict[str, str]:
    """For each method, a line on the size and memory of a run, or on why it cannot run."""
    lines = {}
    for name, method in MODULES.items():
        try:
            lines[name] = method.forecast(problem)
        except InputError as error:
            lines[name] = str(error)
    return lines
