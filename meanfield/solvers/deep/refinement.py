"""Which networks to train next: more of the same widths, or wider ones."""

import math
from dataclasses import dataclass, field

import numpy as np

from meanfield.arrays import Array
from meanfield.compute.memory import gigabytes
from meanfield.model.problem import Problem
from meanfield.solvers.deep.learner import network_bytes, stage_seconds
from meanfield.solvers.deep.limit import RATIO, Level, Limit
from meanfield.solvers.deep.members import TYPICAL_STAGES

FIRST_WIDTH = 512  # the widest of the first three
FIRST_COUNTS = (12, 12, 8)  # fewer networks would say too little about their spread
_DOUBT = 1.5  # standard errors of a measured bias that planning puts down to noise
_LEAST_ROOM = 0.5  # of the tolerance, that the time steps must leave
_WIDER_BIAS, _WIDER_NOISE = (
    0.4,
    0.65,
)  # what doubling the widths leaves of each; both fall a little faster than they must
_AIM = 0.9  # of what is allowed, so that the next round is likely to be the last
_GROWTH = 1.25  # of one level's count, in each step of planning
_MOST_ROUND = 2.0  # times all work so far: early variances are too rough to plan further
_HOPELESS, _FAIR_TRY = 4.0, 0.03  # a need of so many budgets ends a run, once it has used this share of one
_WIDEST_MIDDLE = 1024  # that is worth widening to for their sake
_RAREST_SEEN = 4  # neurons of the rarest kind that a network of the middle width must hold


@dataclass
class Ensemble:
    """All that a checkpoint holds of the ensemble."""

    accuracy: float  # of the time steps
    rarest_share: float = 1.0  # of the neurons that matter
    step_error: Array | None = None  # (F,), in the tolerance's measure, once the accuracy is settled
    width: int = FIRST_WIDTH
    judged_width: int = 0  # the last `width` whose levels were all filled
    neurons: Array | None = None  # (F, FIRST_WIDTH, d): one network's, for pictures
    levels: dict[int, Level] = field(default_factory=dict)
    other_seconds: float = 0.0  # nominal, of trying the steps
    advice: str | None = None  # set once refinement has ended

    @property
    def widths(self) -> list[int]:
        return [self.width // RATIO**2, self.width // RATIO, self.width]

    @property
    def seconds(self) -> float:
        return self.other_seconds + sum(level.seconds for level in self.levels.values())

    @property
    def misses_neurons(self) -> bool:
        return self.rarest_share * self.widths[1] < _RAREST_SEEN

    def current(self) -> list[Level]:
        return [self.levels.setdefault(n, Level(n, count)) for n, count in zip(self.widths, FIRST_COUNTS, strict=True)]

    def network_seconds(self, problem: Problem, width: int) -> float:
        """Nominal, judged by the widest networks so far."""
        known = max((level for level in self.levels.values() if level.count), key=lambda x: x.width, default=None)
        stages = known.seconds / known.count / stage_seconds(problem, known.width) if known else TYPICAL_STAGES
        return stages * stage_seconds(problem, width)

    def pending_seconds(self, problem: Problem) -> float:
        return sum((x.wanted - x.count) * self.network_seconds(problem, x.width) for x in self.current())


def refine(ensemble: Ensemble, problem: Problem, memory: float) -> None:
    """Ask for more networks, or end with `advice`. One network may take `memory` bytes."""
    assert ensemble.step_error is not None
    limit, ensemble.judged_width = Limit(problem, ensemble.current()), ensemble.width
    widest, room = limit.levels[-1], 1 - ensemble.step_error.max() / problem.tolerance
    errors = limit.bias + limit.sampling(limit.counts)
    if len(widest.diverged_at) == widest.count:
        ensemble.advice = ""
    elif widest.stuck:
        ensemble.advice = "Raise solve.budget, or end earlier."
    elif room < _LEAST_ROOM:
        ensemble.advice = (
            "The networks are too sensitive to follow that closely: loosen solve.tolerance or end earlier."
        )
    elif ensemble.rarest_share * _WIDEST_MIDDLE < _RAREST_SEEN:
        ensemble.advice = "Change [initial], so that more neurons respond to every input."
    elif ensemble.misses_neurons or not np.isfinite(errors).all():
        ensemble.advice = _widen(ensemble, problem, memory)
    elif errors.max() <= room:
        ensemble.advice = ""
    else:
        ensemble.advice = _take_cheaper_way(ensemble, problem, limit, room, memory)


def _take_cheaper_way(ensemble: Ensemble, problem: Problem, limit: Limit, room: float, memory: float) -> str | None:
    """Widen, or add networks of the present widths. Returns advice if neither can be done."""
    bias, spent = (limit.bias - _DOUBT * limit.bias_noise(limit.counts)).clip(0), ensemble.seconds
    costs = np.array([level.seconds / level.count for level in limit.levels])
    path = _path_to_aim(limit, limit.counts, costs, bias / room, 1 / room)
    staying = float(costs @ (path[-1] - limit.counts)) if path else np.inf
    widening = _seconds_if_wider(ensemble, problem, limit, bias / room, 1 / room)
    needed = spent + min(staying, widening)
    if needed > _HOPELESS * problem.budget and spent > _FAIR_TRY * problem.budget:
        return _over_budget("Enough networks", needed)
    advice = _over_budget("Enough networks", needed)
    if widening <= staying and not (advice := _widen(ensemble, problem, memory, needed) or ""):
        return None
    allowed = min(problem.budget - spent, _MOST_ROUND * spent)
    if not (affordable := [counts for counts in path if costs @ (counts - limit.counts) <= allowed]):
        return advice
    for level, count in zip(limit.levels, affordable[-1], strict=True):
        level.wanted = int(count)
    return None


def _path_to_aim(limit: Limit, counts: Array, costs: Array, bias: Array, noise: float) -> list[Array]:
    """Growing counts that end within the aim, if the `bias` lets them. Each step adds where that pays best."""

    def foreseen(counts: Array) -> float:
        return float((bias + noise * (limit.bias_noise(counts) + limit.sampling(counts))).max())

    path: list[Array] = []
    while bias.max() < _AIM**2 and (not path or foreseen(counts) > _AIM):
        choices, error = counts + np.diag(np.ceil((_GROWTH - 1) * counts)), foreseen(counts)
        gains = [(error - foreseen(more)) / (costs @ (more - counts)) for more in choices]
        path.append(counts := choices[np.argmax(gains)] if max(gains) > 0 else choices.max(axis=0))
    return path


def _seconds_if_wider(ensemble: Ensemble, problem: Problem, limit: Limit, bias: Array, noise: float) -> float:
    """To reach the aim at twice the widths or, if the bias will not let that be, at the first that can."""
    widths, path = np.array(ensemble.widths), list[Array]()
    while not path:
        widths, bias, noise = 2 * widths, _WIDER_BIAS * bias, _WIDER_NOISE * noise
        costs = np.array([ensemble.network_seconds(problem, int(width)) for width in widths])
        path = _path_to_aim(limit, np.array(FIRST_COUNTS), costs, bias, noise)
    return float(costs @ path[-1])


def _widen(ensemble: Ensemble, problem: Problem, memory: float, needed: float = 0.0) -> str | None:
    """Double the widths, or say why not. `needed` is all the work that is foreseen."""
    cost = np.dot(FIRST_COUNTS, [ensemble.network_seconds(problem, 2 * width) for width in ensemble.widths])
    if (size := network_bytes(problem, 2 * ensemble.width)) > memory:
        return f"Wider networks would need {gigabytes(size)} each: loosen solve.tolerance or end earlier."
    if ensemble.seconds + cost > problem.budget:
        return _over_budget("Wider networks", max(needed, ensemble.seconds + cost))
    ensemble.width *= 2
    return None


def _over_budget(what: str, needed: float) -> str:
    return f"{what} would pass the budget: try --set solve.budget={math.ceil(2 * needed)}, or loosen solve.tolerance."
