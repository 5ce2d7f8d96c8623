"""The fem method for a noisy problem: from a search over meshes to a result, or to a reason for noisy clouds."""

import numpy as np

from meanfield.compute.memory import gigabytes
from meanfield.model.problem import Problem
from meanfield.results.result import Result
from meanfield.solvers.clouds.verdict import moment_tolerance
from meanfield.solvers.fem.adapt.conclusion import mesh_result
from meanfield.solvers.fem.adapt.limits import fair_seconds, is_given
from meanfield.solvers.fem.adapt.policy import Obstacle, Stop
from meanfield.solvers.fem.noisy.estimate import RESOLVED, Estimate
from meanfield.solvers.fem.noisy.search import Search, SearchState
from meanfield.solvers.fem.noisy.sizing import first_box
from meanfield.solvers.fem.noisy.trial import Trial
from meanfield.solvers.verdict import conclude
from meanfield.solvers.work import stage_seconds
from meanfield.stepping.context import Context
from meanfield.stepping.ending import Ending

_LOST_MASS = 1e-6  # the scheme conserves mass to round-off, so more than this was never on the mesh
# Clouds need about (3 / tolerance)² neurons, for three standard errors of outputs of the size of V, and some steps.
_STANDARD_ERRORS, _CLOUD_STAGES = 3.0, 300
_BUDGET_SHARE = 0.7  # that the default gives the mesh at most, so that clouds can still follow
_USE_CLOUDS = "Use --method characteristics, which averages noisy clouds"


def solve(problem: Problem, context: Context) -> Result:
    with context.keeping("noisy", SearchState) as state:
        search = Search(problem, context.within("noisy"), state, problem.budget)
        if reason := _unfit_pilot(search):
            none = np.empty(0)
            return conclude(problem, "fem", none, none, none, f"{_USE_CLOUDS}.", fault=f"{reason}.")
        stop = _run(search)
        if not search.attempts:
            search.settle()
            _run(search)
        return _result(search, stop)


def solve_if_fair(problem: Problem, context: Context) -> Result | str:
    """The mesh's result, if it is `ok` at a fair cost beside that of noisy clouds. Otherwise, a clause on why not."""
    clouds = _CLOUD_STAGES * stage_seconds(problem, int((_STANDARD_ERRORS / problem.tolerance) ** 2))
    with context.keeping("noisy", SearchState) as state:
        search = Search(
            problem, context.within("noisy"), state, min(_BUDGET_SHARE * problem.budget, fair_seconds(clouds))
        )
        if reason := _unfit_pilot(search):
            return reason
        if (stop := _run(search)).obstacle is not None:
            return _cause(search, stop)
        result = _result(search, stop)
        return result if result.status == "ok" else "The mesh fell short"


def _unfit_pilot(search: Search) -> str:
    pilot = search.pilot
    if pilot.ending is not Ending.DIVERGED or is_given(search.problem.mesh):
        return ""
    return f"Without the noise, learning diverges soon after t = {pilot.time[-1]:.3g}, and no mesh can follow that"


def _run(search: Search) -> Stop:
    context = search.context
    if context.earlier and not search.trials:
        context.display.say("A noisy mesh is checked from t = 0, so the run starts again from there.")
    with context.if_stopped(lambda: _result(search, Stop()) if search.attempts else None):
        return search.run()


def _result(search: Search, stop: Stop) -> Result:
    def merit(trial: Trial) -> tuple[bool, int, float]:
        errors = search.estimate(trial)
        return errors.holds, len(errors.value), -(errors.density.max() if errors.holds else errors.excess)

    best, scale = max(search.attempts, key=merit), search.pilot.scale
    errors = search.estimate(best)
    best.attempt.density_error = errors.density
    advice = "" if stop.obstacle is None else f"{_cause(search, stop)}. {_remedy(search.problem, stop, errors)}"
    # Where the density is not resolved, the distance between two degrees bounds nothing.
    value = np.where(np.maximum.accumulate(errors.density) <= RESOLVED, errors.value, np.inf)
    made = [(trial.attempt, trial.gaps.largest / scale) for trial in search.attempts if trial.gaps]
    fault = _fault(search.problem, best, errors)
    result = mesh_result(
        search.problem, best.attempt, value, errors.wall_mass, made, search.context, advice, fault=fault
    )
    result.details["nominal_seconds"] = search.pilot.work + sum(trial.seconds for trial in search.trials)
    return result


def _fault(problem: Problem, trial: Trial, errors: Estimate) -> str:
    """What keeps the attempt from being `ok`, beyond a miss in V."""
    attempt = trial.attempt
    if attempt.ending is Ending.OVER_BUDGET:
        return f"The mesh stopped at t = {attempt.last.time:.4g}, since going on would pass the budget."
    if attempt.ending not in (Ending.DONE, None):
        return f"The mesh is too coarse: the solution blew up at t = {attempt.last.time:.4g}."
    if (np.abs(np.subtract(attempt.log.mass, 1)) > _LOST_MASS).any():
        return "The cells are too coarse to see the initial law."
    if errors.is_wall_bound:
        return "The density is bound by the walls."
    if not errors.is_resolved:
        return f"The mesh does not resolve the density (error {errors.density.max():.2g} in L¹), so it cannot check V."
    if errors.value_excess <= 1 < errors.moment_excess:
        allowed = moment_tolerance(problem)
        return f"The second moments may be off by {errors.moments.max():.1%}, where {allowed:.1%} is allowed."
    if errors.value_excess <= 1 < errors.density_excess:
        asked = problem.density_tolerance
        return f"The density's error {errors.density.max():.2g} misses solve.density_tolerance = {asked:g}."
    return ""


def _cause(search: Search, stop: Stop) -> str:
    problem = search.problem
    match stop.obstacle:
        case Obstacle.BUDGET if stop.needed:
            return f"The noise is too weak to resolve: a mesh would take {stop.needed:.2g} nominal seconds or more"
        case Obstacle.BUDGET:
            return "No mesh reaches the end within solve.budget"
        case Obstacle.MEMORY:
            return f"The noise is too weak to resolve: a mesh would need {gigabytes(stop.needed or 0)} or more"
        case Obstacle.WALLS:
            box = [[float(f"{x:.3g}") for x in ends] for ends in first_box(problem, search.pilot)]
            return f"{search.trials[-1].most_lost:.1e} of the mass meets a wall; it needs a box of about {box}"
        case Obstacle.GIVEN_MESH:
            return f"{'mesh.cells' if problem.mesh.file is None else 'mesh.file'} is too coarse for this problem"
    return f"{len(search.trials)} ever finer meshes did not come close enough"


def _remedy(problem: Problem, stop: Stop, errors: Estimate) -> str:
    if stop.obstacle in (Obstacle.WALLS, Obstacle.GIVEN_MESH):
        return "Remove [mesh] to let the solver choose."
    if errors.is_complete and errors.is_resolved and max(errors.value_excess, errors.moment_excess) <= 1:
        return f"Use --set solve.density_tolerance={1.5 * errors.density.max():.2g}."
    dropped = ", and remove solve.density_tolerance" if problem.density_tolerance else ""
    return f"{_USE_CLOUDS}{dropped}."
