"""How much detail a mesh may leave unresolved. These rules only size meshes: the estimate alone decides what is `ok`.

At the degrees that the solver chooses, the distance to the companion is about 0.3 × the detail in the density, and
0.01 to 0.04 × its square in V.
"""

import numpy as np

from meanfield.model.problem import Problem
from meanfield.solvers.fem.adapt.errors import WALL_WEIGHT
from meanfield.solvers.fem.noisy.estimate import RESOLVED, Estimate
from meanfield.solvers.fem.noisy.trial import Trial
from meanfield.stepping.ending import Ending

SHARP_DETAIL = 0.05  # the density is then good to 1 %, which users get unasked where it is cheap
WALL_SHARE = 0.1  # of the lost mass: with less than this next to a wall, it left by another
_SHARP = 0.022  # the estimate in L¹ of such a density, whose error is less than half of that
_DENSITY_PER_DETAIL = 0.3
_VALUE_PER_SQUARE = 0.01, 0.04
_AIM = 0.5  # of each tolerance, since the rules are rough
_LEAST_GAIN = 1.6  # in the detail, of one attempt over the one before
_RINGING_LOSS = 3e-3  # of the detail: ringing alone takes up to about this much mass through absorbing walls
_LEAK_SHARE = 0.3  # of the tolerance: what lost mass may take from V


def needed_detail(problem: Problem, surveys: list[Trial], scale: float) -> float:
    """The most at which the tolerances should hold. The last two surveys tell how much V minds it."""
    done = [survey for survey in surveys if survey.attempt.ending is Ending.DONE]
    per_square = float(np.mean(_VALUE_PER_SQUARE))
    if len(done) > 1:
        coarse, fine = (np.array(survey.attempt.log.film_output) for survey in done[-2:])
        per_square = np.clip(
            problem.equation.gap(coarse, fine).max() / scale / done[-2].detail.total ** 2, *_VALUE_PER_SQUARE
        )
    in_density = _AIM * min(problem.density_tolerance or RESOLVED, RESOLVED) / _DENSITY_PER_DETAIL
    return min(float(np.sqrt(_AIM * problem.tolerance / per_square)), in_density)


def is_sharp(errors: Estimate) -> bool:
    return bool(errors.density.max(initial=0) <= _SHARP)


def shortfall(errors: Estimate) -> float:
    """By how many times the next attempt should have less detail."""
    in_value = np.sqrt(max(errors.value_excess, errors.moment_excess) / _AIM)
    in_density = errors.density.max(initial=0) / _SHARP if errors.holds else errors.density_excess
    return float(max(in_value, in_density / _AIM, _LEAST_GAIN))


def leaks(problem: Problem, trial: Trial, scale: float) -> bool:
    """Whether the mass that met a wall is more than ringing, and may matter to V."""
    largest_output = max(1.0, problem.network.alpha * float(np.abs(trial.grid.box[0]).max()) / scale)
    ringing = _RINGING_LOSS * trial.detail.total if trial.gaps is None else 0.0
    return trial.most_lost > max(ringing, _LEAK_SHARE * problem.tolerance / largest_output)


def is_walled_in(problem: Problem, errors: Estimate) -> bool:
    """Whether the walls alone keep a resolved density from the tolerance."""
    too_much = WALL_WEIGHT * errors.wall_mass.max(initial=0) > problem.tolerance
    return errors.is_wall_bound or (errors.is_resolved and too_much)
