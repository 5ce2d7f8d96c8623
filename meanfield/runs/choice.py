"""The default method, which chooses among the others."""

from meanfield.compute.ranks import Ranks
from meanfield.model.problem import Problem
from meanfield.results.result import Result
from meanfield.runs.methods import default_method, solver
from meanfield.stepping.context import Context


def check(problem: Problem, ranks: Ranks) -> None:
    solver(default_method(problem)).check(problem, ranks)


def forecast(problem: Problem) -> str:
    return f"{default_method(problem)} will run."


def solve(problem: Problem, context: Context) -> Result:
    if (method := default_method(problem)) == "characteristics":
        context.display.say(f"Θ has {problem.dimension} dimensions, too many for a mesh: solving by {method}.")
    return solver(method).solve(problem, context)
