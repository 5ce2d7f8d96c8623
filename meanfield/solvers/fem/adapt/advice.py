"""Words for why the meshes fell short, and for what will succeed.

A finer mesh or a larger budget is never advised, since nothing shows that it would be enough. Each remedy rests on
something that the run has measured.
"""

import numpy as np

from meanfield.compute.memory import gigabytes
from meanfield.model.problem import Problem
from meanfield.solvers.clouds.verdict import scale_hint
from meanfield.solvers.fem.adapt.attempt import Attempt
from meanfield.solvers.fem.adapt.errors import Errors
from meanfield.solvers.fem.adapt.limits import is_given
from meanfield.solvers.fem.adapt.meshes.boxes import choose_box
from meanfield.solvers.fem.adapt.policy import Obstacle, Stop
from meanfield.solvers.fem.adapt.refinement import Refinement
from meanfield.stepping.ending import Ending

_LOST_MASS = 1e-6  # the scheme conserves mass to round-off, so more than this was never on the mesh
_ROOM = 1.5  # over a measured error, in a tolerance that is advised; another tolerance takes other steps
_RARE = "V comes from a few neurons far out in a tail of ν_0, which no mesh can follow"


def fault(attempt: Attempt, errors: Errors) -> str:
    """What keeps the attempt from being `ok`, beyond a miss in V."""
    at, tolerances = f"at t = {attempt.last.time:.4g}", errors.tolerances
    if attempt.ending is Ending.MISSED:
        return f"The mesh missed the tolerance {at}, and stopped there."
    if attempt.ending is Ending.OVER_BUDGET:
        return f"The mesh stopped {at}, since going on would pass the budget."
    if attempt.ending is not Ending.DONE:
        return f"The mesh is too coarse: the solution blew up {at}, though learning does not diverge."
    if (np.abs(np.subtract(attempt.log.mass, 1)) > _LOST_MASS).any():
        return "The cells are too coarse to see the initial law."
    if errors.is_wall_bound:
        return "The density is bound by the walls."
    if errors.value_excess <= 1 < errors.moment_excess:
        return (
            f"V meets the tolerance, but the second moments may be off by {errors.moment_estimate.max():.1%}, "
            f"where {tolerances.moments:.1%} is allowed."
        )
    if errors.value_excess <= 1 < errors.density_excess and tolerances.density:
        return (
            f"V meets the tolerance, but the density's error {errors.density_excess * tolerances.density:.2g} misses "
            f"solve.density_tolerance = {tolerances.density:g}."
        )
    return ""


def advice(refinement: Refinement, stop: Stop, errors: Errors) -> str:
    if stop.obstacle is None or refinement.reference.level.fault:  # that has its own remedy
        return ""
    return f"{_cause(refinement, stop, errors)} {_remedy(refinement, stop, errors)} {scale_hint(refinement.problem)}"


def why_not_the_mesh(refinement: Refinement, stop: Stop) -> str:
    """A clause on why characteristics take over."""
    count = len(refinement.search.attempts)
    missed = f"{count} mesh{'es' * (count > 1)} missed the tolerance"
    if stop.obstacle is Obstacle.REFERENCE:
        return "Checking a mesh would take far longer than doing without one"
    if stop.obstacle is Obstacle.RARE_MASS:
        return _RARE
    if stop.obstacle is Obstacle.MEMORY:
        return f"A mesh that is fine enough needs {gigabytes(stop.needed or 0)}"
    if stop.obstacle is Obstacle.BUDGET:
        return f"{missed}, and a finer one would take too long" if count else "A mesh would take too long"
    return f"{missed}, and finer ones do not help"


def _cause(refinement: Refinement, stop: Stop, errors: Errors) -> str:
    problem = refinement.problem
    match stop.obstacle:
        case Obstacle.BUDGET if stop.needed:
            return f"A finer mesh would take {np.ceil(stop.needed):,.0f} more nominal seconds, past solve.budget."
        case Obstacle.BUDGET:
            return "No mesh reaches the end within solve.budget."
        case Obstacle.MEMORY:
            return f"A finer mesh needs {gigabytes(stop.needed or 0)}, which this job does not have."
        case Obstacle.WALLS:
            box = [[float(f"{x:.3g}") for x in ends] for ends in choose_box(problem, refinement.pilot)]
            return f"{errors.wall_mass.max(initial=0):.1e} of the mass meets a wall; it needs the box {box}."
        case Obstacle.GIVEN_MESH:
            return f"{'mesh.cells' if problem.mesh.file is None else 'mesh.file'} is too coarse for this problem."
        case Obstacle.RARE_MASS:
            return f"{_RARE}."
        case Obstacle.REFERENCE:
            return "The characteristics that check the mesh are too coarse."
    return f"{len(refinement.search.attempts)} ever finer meshes did not come closer."


def _remedy(refinement: Refinement, stop: Stop, errors: Errors) -> str:
    problem, reference = refinement.problem, refinement.reference
    if stop.obstacle is Obstacle.REFERENCE and reference.obstacle:
        return reference.obstacle
    if errors.ending is Ending.DONE and max(errors.value_excess, errors.moment_excess) <= 1 < errors.density_excess:
        return _for_the_density(problem, errors)
    dropped = "Remove solve.density_tolerance and use" if problem.density_tolerance else "Use"
    remedy = f"{dropped} --method characteristics"
    if is_given(problem.mesh):
        remedy += ", or remove [mesh] and --method to let the solver choose"
    if reference.obstacle and reference.level.uncertainty.max(initial=0) > problem.tolerance:
        return f"{remedy}. They need more too. {reference.obstacle}"
    return f"{remedy}."


def _for_the_density(problem: Problem, errors: Errors) -> str:
    assert errors.density is not None and problem.density_tolerance is not None
    looser = min(_ROOM * errors.density.max(), (errors.density.max() + 2) / 2)  # it must stay below 2
    held = problem.times[np.logical_and.accumulate(errors.density <= problem.density_tolerance)]
    shorter = f", or end at t = {held[-1]:g}" if len(held) > 1 else ""
    return f"Use --set solve.density_tolerance={looser:.3g}{shorter}. At later times result.density needs no mesh."
