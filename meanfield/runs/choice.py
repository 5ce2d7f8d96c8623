"""The default method: the mesh where it meets the tolerance at a fair cost, and otherwise characteristics.

Characteristics run first in any case, since they check the mesh. A mesh that falls short hands them back as they are.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

from meanfield.compute.ranks import Ranks
from meanfield.errors import InputError
from meanfield.model.problem import Problem
from meanfield.results.folder import load
from meanfield.results.result import Result
from meanfield.runs.methods import solver
from meanfield.solvers.clouds.characteristics import Characteristics, CharacteristicsState, expected_seconds, finish
from meanfield.solvers.fem.adapt.limits import fair_seconds, is_given, refusal
from meanfield.stepping.context import Context

_LOOKING_SECONDS = 2.0  # nominal, for a forecast's pilot. A slower one foretells a mesh that is too slow.
_TYPICAL_ATTEMPTS = 3.0  # all the meshes of a run, in the work of the first


class Settled(NamedTuple):
    """A choice that needs no trial."""

    method: str
    reason: str = ""  # a clause, where the choice may surprise


@dataclass(eq=False)
class Choice:
    reference: CharacteristicsState = field(default_factory=CharacteristicsState)
    reason: str = ""  # why not the mesh, once it has declined


def check(problem: Problem, ranks: Ranks) -> None:
    settled = _settled(problem)
    solver(settled.method if settled else "characteristics").check(problem, ranks)


def forecast(problem: Problem) -> str:
    """Which method will run, and about how long it will take."""
    if settled := _settled(problem):
        if settled.method != "characteristics":
            return f"{settled.method}: {solver(settled.method).forecast(problem)}."
        return _by_characteristics(problem, settled.reason)
    from meanfield.solvers.fem.method import first_mesh_seconds

    alone, mesh = expected_seconds(problem), first_mesh_seconds(problem, _LOOKING_SECONDS)
    if mesh is None or alone + mesh > fair_seconds(alone):
        return _by_characteristics(problem, "A mesh would take too long")
    total = min(alone + _TYPICAL_ATTEMPTS * mesh, fair_seconds(alone))
    return f"fem, in about {_roughly(total)} on one core. If the mesh falls short, characteristics take over."


def solve(problem: Problem, context: Context) -> Result:
    if settled := _settled(problem):
        _announce(settled, context)
        return solver(settled.method).solve(problem, context)
    with context.keeping("choice", Choice) as choice:
        reference = cache(lambda: Characteristics(problem, context.within("reference"), choice.reference, keep=True))
        if not choice.reason:
            if isinstance(outcome := _try_the_mesh(problem, reference, context), Result):
                return outcome
            choice.reason = outcome
        _announce(Settled("characteristics", choice.reason), context)
        result = finish(reference())
        result.details["why_not_the_mesh"] = choice.reason
        return result


def _settled(problem: Problem) -> Settled | None:
    if problem.network.layers > 1:
        return Settled("ensemble")
    if is_given(problem.mesh) or problem.density_tolerance is not None:
        return Settled("fem")
    if reason := refusal(problem):
        return Settled("characteristics", reason)
    try:
        solver("fem").module(problem)
    except InputError:
        return Settled("characteristics", "A mesh needs DOLFINx, which is not installed")
    return None


def _try_the_mesh(problem: Problem, reference: Callable[[], Characteristics], context: Context) -> Result | str:
    """The mesh's result, or a clause on why there is none."""
    from meanfield.solvers.fem.method import solve_if_fair

    if context.earlier and load(context.earlier).method == "characteristics":
        return "The earlier times were not solved on a mesh"
    return solve_if_fair(problem, reference, context)


def _by_characteristics(problem: Problem, reason: str) -> str:
    return f"characteristics, in about {_roughly(expected_seconds(problem))} on one core. {reason}."


def _roughly(seconds: float) -> str:
    return f"{float(f'{max(seconds, 1.0):.1g}'):.0f} s"


def _announce(settled: Settled, context: Context) -> None:
    if settled.reason:
        context.display.say(f"{settled.reason}: solving by {settled.method}.")
