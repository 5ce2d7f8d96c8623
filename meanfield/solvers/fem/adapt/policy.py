"""What to do after an attempt. It looks only at errors, and knows nothing of meshes, budgets or messages."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, StrEnum, auto

import numpy as np

from meanfield.solvers.fem.adapt.errors import Errors
from meanfield.stepping.ending import Ending

MOST_ATTEMPTS = 8  # each has at least twice the unknowns of the one before, so the last has hundreds of times the first
_PATIENCE = 3  # a finer mesh is often no better, but this many in a row that are no better will not be followed by one
_LONGER, _CLOSER = 1.1, 0.8  # a better attempt stays close for this much longer, or has this share of the excess

# The error falls about as the cells' width to these powers. The density's is low, since filaments thin as time goes on.
_VALUE_ORDER, _DENSITY_ORDER = 3.5, 2.0
_BEST_DENSITY_ORDER = 3.0  # no refinement that we have measured did better
_VALUE_AIM = 0.35  # of the tolerance; the rest is for the characteristics, and for a forecast that is rough
_DENSITY_AIM = 0.8  # of its tolerance; it falls steadily, and the characteristics take none of it
_UNSEEN_ERROR = 2.0  # an attempt that stopped at its first miss would have gone on to about this many times the error
_AFTER_BLOW_UP = 1.7  # there is no error to go by, so take a middling step
_LEAST_GROWTH, _MOST_GROWTH = 1.25, 2.0  # less changes too little, and more would trust the order too far
_USEFUL_GROWTH = 1.12  # where no more can be afforded, this much is still worth a try
_TAKES_ALL = 0.9  # an uncertainty of this share of a tolerance leaves no room for any mesh's error
_GAIN_ALONG_A = 0.6  # unless finer intervals of a bring the gap down to this share, the error lies in w


class Freedom(Enum):
    """What the user has left to the solver."""

    NOTHING = auto()
    ALONG_A = auto()  # a file gives the mesh of w
    EVERYTHING = auto()


class Obstacle(StrEnum):
    BUDGET = "budget"
    MEMORY = "memory"
    WALLS = "walls"
    GIVEN_MESH = "given mesh"
    REFERENCE = "reference"  # the characteristics are too uncertain to judge
    RARE_MASS = "rare mass"  # V comes from neurons far out in a tail of ν_0
    NO_PROGRESS = "no progress"


@dataclass(frozen=True)
class Stop:
    obstacle: Obstacle | None = None  # None where the tolerances hold
    needed: float | None = None  # nominal seconds or bytes, where the budget or the memory is the obstacle


@dataclass(frozen=True)
class Refine:
    """Multiply the cells along each axis by `growth`. Less than `least` cannot succeed."""

    growth: float
    least: float = _USEFUL_GROWTH
    for_density: bool = False  # it is the density that asks for the most


def decide(attempts: Sequence[Errors], freedom: Freedom, most_attempts: int = MOST_ATTEMPTS) -> Stop | Refine:
    if any(errors.holds for errors in attempts):  # sharper characteristics may have cleared an earlier one
        return Stop()
    if obstacle := _obstacle(attempts, freedom, most_attempts):
        return Stop(obstacle)
    return _refinement(attempts[-1])


def _obstacle(attempts: Sequence[Errors], freedom: Freedom, most_attempts: int) -> Obstacle | None:
    last = attempts[-1]
    if last.ending is Ending.OVER_BUDGET:
        return Obstacle.BUDGET
    if last.is_wall_bound:
        return Obstacle.WALLS
    if last.ending is Ending.DONE and _cannot_be_judged(last):
        return Obstacle.REFERENCE
    if freedom is Freedom.NOTHING:
        return Obstacle.GIVEN_MESH
    if freedom is Freedom.ALONG_A and len(attempts) > 1 and last.largest_gap > _GAIN_ALONG_A * attempts[-2].largest_gap:
        return Obstacle.GIVEN_MESH
    if len(attempts) >= most_attempts or _is_stuck(attempts):
        return Obstacle.NO_PROGRESS
    return None


def _cannot_be_judged(errors: Errors) -> bool:
    """Whether the uncertainty fills a tolerance, and the mesh lies within it."""
    tolerances = errors.tolerances
    return any(
        uncertainty.max() > max(_TAKES_ALL * tolerance, gap.max())
        for gap, uncertainty, tolerance in (
            (errors.gap, errors.uncertainty, tolerances.value),
            (errors.moment_gap, errors.moment_uncertainty, tolerances.moments),
        )
    )


def _is_stuck(attempts: Sequence[Errors]) -> bool:
    earlier, recent = attempts[:-_PATIENCE], attempts[-_PATIENCE:]
    return bool(earlier) and not any(all(_is_better(new, old) for old in earlier) for new in recent)


def _is_better(new: Errors, old: Errors) -> bool:
    if new.ending is Ending.DONE:
        return old.ending is not Ending.DONE or new.excess < _CLOSER * old.excess
    return new.close_until > _LONGER * old.close_until


def _refinement(errors: Errors) -> Refine:
    if errors.ending not in (Ending.DONE, Ending.MISSED):
        return Refine(_AFTER_BLOW_UP)
    tolerances, missed = errors.tolerances, errors.ending is Ending.MISSED
    gaps = [errors.largest_gap / tolerances.value * (_UNSEEN_ERROR if missed else 1)]
    gaps += [errors.moment_gap.max(initial=0) / tolerances.moments]
    for_value = (max(gaps) / _VALUE_AIM) ** (1 / _VALUE_ORDER)
    for_density = (errors.density_excess / _DENSITY_AIM) ** (1 / _DENSITY_ORDER)
    return Refine(
        float(np.clip(max(for_value, for_density), _LEAST_GROWTH, _MOST_GROWTH)),
        max(_USEFUL_GROWTH, errors.density_excess ** (1 / _BEST_DENSITY_ORDER)),
        bool(for_density > for_value),
    )
