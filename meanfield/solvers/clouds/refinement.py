"""Characteristics that are refined on demand: first the time steps, then the number of points and of scrambles."""

import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from meanfield.arrays import Array
from meanfield.compute.memory import memory_limit
from meanfield.model.problem import Problem
from meanfield.neurons.features import CACHED
from meanfield.solvers.clouds.level import Level
from meanfield.solvers.clouds.particles import cloud_bytes
from meanfield.solvers.clouds.quadrature import MOST_LATTICE_DIMENSIONS
from meanfield.solvers.clouds.steppers import FlowStepper
from meanfield.solvers.clouds.tails import hidden_tails, tail_cloud
from meanfield.solvers.clouds.track import Track, default_film_times, track
from meanfield.solvers.clouds.trials import Trials, choose_steps
from meanfield.solvers.clouds.verdict import ADVICE_MARGIN, scale_hint
from meanfield.solvers.clouds.wedges import longest_step
from meanfield.solvers.work import SECONDS_PER_STAGE, stage_seconds
from meanfield.stepping.context import Context
from meanfield.stepping.together import fill

SCRAMBLES = 6  # of a new level
_FIRST_POINTS, _FEWEST_POINTS = 512, 256
_FIRST_PAIRS = 1 << 19  # of a neuron and an output: a first cloud with more has fewer points
_MANY_STAGES, _OVERHEADS = 5000, 2.5  # from these on, a first cloud grows until a stage costs this many overheads
_LAZY_ALPHA = 5.0  # beyond this the flow map is smooth, and wider points pay
_TRIAL_POINTS, _TRIAL_SCRAMBLE = 256, 1000  # no level has that scramble
_SPARE_SCRAMBLES = 1.1  # times as many as the scatter asks for, which is only an estimate
_WORTH_A_TRY = 2  # doublings of the points that a smooth flow would save
_SLOW_SECONDS = 20.0  # nominal: a user who must wait longer is told why, if that is known
_MOST_RECORDED = 4e6  # stages times outputs; beyond it, recording the drive rivals the march, so only two do
_SOME_DIVERGED = 4.0  # the excess that stands for scrambles which disagree on whether learning diverges


class _Design(NamedTuple):
    widenings: tuple[float, float]  # see quadrature_cloud: for small α, and for large
    usual_rate: float  # the error falls at least about as points^−rate, which only plans the next level
    best_rate: float  # scrambles that agree faster than this are taken to agree by luck
    most_scrambles: int
    planned_scrambles: float  # a new level is sized to need from this many to 2.6 times as many


_SOBOL = _Design((0.1, 0.45), 0.7, 1.0, 20, 6.6)
_LATTICE = _Design((0.4, 0.5), 0.7, 1.3, 48, 20.0)
_NOISY = _Design((0.1, 0.1), 0.5, 0.6, 48, 20.0)  # noise soon undoes the evenness of the points


@dataclass(eq=False)
class Scrambles:
    """One level's tracks, with None for those that are still to be marched."""

    points: int
    tracks: list[Track | None]
    least_scatter: Array  # (T,): from the level before; see _Design.best_rate


@dataclass(eq=False)
class CharacteristicsState:
    trials: Trials = field(default_factory=Trials)
    done: Scrambles | None = None
    under_way: Scrambles | None = None
    work: float = 0.0  # nominal seconds
    stages: int = 0


def first_points(problem: Problem) -> int:
    fitting = max(1, _FIRST_PAIRS // (2 * problem.equation.size))
    return int(np.clip(2 ** (fitting.bit_length() - 1), _FEWEST_POINTS, _FIRST_POINTS))


def neuron_count(problem: Problem, points: int) -> int:
    return 2 * points * len(problem.initial.components) * (2 if hidden_tails(problem).foci else 1)


class Characteristics:
    """A solution, with the `state` that its caller keeps. With `keep`, the first scramble gives frames and neurons."""

    level: Level

    def __init__(
        self,
        problem: Problem,
        context: Context,
        state: CharacteristicsState,
        label: str = "characteristics",
        keep: bool = False,
    ) -> None:
        self.problem, self.context, self.state, self.label, self.keep = problem, context, state, label, keep
        self.obstacle, self.film_times = "", default_film_times(problem)
        self._memory, self._unseen = memory_limit(context.ranks), hidden_tails(problem).fault
        self._design = _LATTICE if problem.dimension <= MOST_LATTICE_DIMENSIONS else _SOBOL
        self._design = _NOISY if problem.equation.is_noisy else self._design
        self._neurons_per_point, self._slow_hint = neuron_count(problem, 1), scale_hint(problem)
        self._longest_step = longest_step(problem)
        self._trial_points = _TRIAL_POINTS * first_points(problem) ** 2 // _FIRST_POINTS**2  # fewer still if costly
        self._steps = choose_steps(problem, state.trials, self._trial)
        if state.done is None and state.under_way is None:
            # After a breakdown, two scrambles are enough to say how good the times before it are.
            count = 2 if self._steps.like.broke_down or self._unseen else SCRAMBLES
            state.under_way = Scrambles(self._starting_points(), [None] * count, np.zeros(len(problem.times)))
        self._march_level()

    @property
    def work(self) -> float:
        return self.state.work

    @property
    def stages(self) -> int:
        return self.state.stages

    @property
    def level_work(self) -> float:
        return sum(run.seconds for run in self.level.tracks)

    def frames(self, points: int) -> Path | None:
        return self.context.frames / f"points-{points}" if self.keep and self.context.frames else None

    def refine(
        self, target: float | Array, budget: float, later: float = 1.0, moments: float | Array | None = None
    ) -> None:
        """Add points until the uncertainty is at most `target`, and the moments' at most `moments`, within `budget`.

        Either is a number, or one for each saved time. Levels are sized so that more scrambles can take them on to
        `later` times the target.
        """
        while self.refine_once(target, budget, later, moments):
            pass

    def refine_once(self, target: float | Array, budget: float, later: float, moments: float | Array | None) -> bool:
        """One round of `refine`, and whether there was any to do."""
        if self.level.diverged_at is not None or self.level.fault or not (excess := self._excess(target, moments)) > 1:
            return False
        if (plan := self._plan(excess, budget, later)) is None:
            return False
        if self._slow_hint and self.work + self.level_work * excess**2 > _SLOW_SECONDS:
            self.context.display.say(f"This solve needs many neurons. {self._slow_hint}")
            self._slow_hint = ""
        self.state.under_way = plan
        self._march_level()
        return True

    def _starting_points(self) -> int:
        """Where the steps are very many, a cloud whose stages are mostly overhead would waste its time."""
        points, like = first_points(self.problem), self._steps.like
        while (
            like.stages > _MANY_STAGES
            and not like.broke_down
            and stage_seconds(self.problem, 2 * points * self._neurons_per_point) < _OVERHEADS * SECONDS_PER_STAGE
        ):
            points *= 2
        return points

    def _plan(self, excess: float, budget: float, later: float) -> Scrambles | None:
        level, done, design = self.level, self.state.done, self._design
        assert done is not None
        count = len(level.tracks)
        wanted = math.ceil(_SPARE_SCRAMBLES * count * min(excess, 1e9) ** 2)
        # Near the target, more scrambles of the same size waste none of the work done.
        if wanted / later**2 <= design.most_scrambles:
            if not self._affordable(level.points, wanted - count, budget, wanted):
                return None
            # The scatter of a few may mislead, so they come in small, even numbers, which also suit two threads.
            more = min(wanted - count + (wanted - count) % 2, SCRAMBLES - 2)
            return Scrambles(level.points, [*done.tracks, *[None] * more], done.least_scatter)
        growth = self._growth(wanted / later**2)
        while growth > 1 and not self._affordable(level.points * growth, SCRAMBLES, budget, wanted):
            growth //= 2
        if growth == 1 or (self.obstacle and SCRAMBLES * growth ** (2 * design.usual_rate) < 1.5 * count):
            return None
        scatter = np.pad(level.scatter, (0, len(self.problem.times) - len(level.scatter)))
        return Scrambles(level.points * growth, [None] * SCRAMBLES, scatter / growth**design.best_rate)

    def _growth(self, scrambles: float) -> int:
        """By what factor to multiply the points, where their present number would need this many scrambles."""
        design = self._design
        doublings = math.floor(math.log2(scrambles / design.planned_scrambles) / (2 * design.usual_rate))
        # Most flows are smooth, and do with far fewer. Where one is not, so small a level is little to waste.
        if (
            hopeful := math.ceil(math.log2(scrambles / SCRAMBLES) / (2 * design.best_rate))
        ) <= doublings - _WORTH_A_TRY:
            doublings = hopeful
        # A cloud that outgrows the cache costs twice as much for each neuron, so the largest that fits comes first.
        fitting = CACHED // (self._neurons_per_point * self.level.points * self.problem.equation.size)
        return int(2 ** max(1, min(doublings, fitting.bit_length() - 1 if fitting > 1 else 4)))

    def _excess(self, target: float | Array, moments: float | Array | None) -> float:
        """How many times too large the part of the uncertainty is that more points remove."""
        level = self.level
        if len(level.output) < len(self.problem.times):
            return _SOME_DIVERGED
        parts = [(level.sampling_error, level.uncertainty, target)]
        if moments is not None:
            parts.append((level.moment_sampling_error.T, level.moment_uncertainty.T, moments))
        if not all(np.isfinite(whole).all() for _, whole, _ in parts):
            return 0.0
        return max(float((part / np.maximum(aim - (whole - part), aim / 2)).max()) for part, whole, aim in parts)

    def _affordable(self, points: int, scrambles: int, budget: float, wanted: int) -> bool:
        """If not, the obstacle says what would do for the `wanted` number of scrambles of the present size."""
        problem, level = self.problem, self.level
        looser = level.looser_than(problem.tolerance)
        clouds = min(self.context.threads, SCRAMBLES) if self.context.ranks.size == 1 else 1
        if clouds * cloud_bytes(self._neurons_per_point * points, problem.dimension) > self._memory:
            self.obstacle = f"More points do not fit in memory: use more nodes or fewer threads, or try {looser}."
        elif self.work + scrambles * self._seconds(points, level.tracks[-1], level.points) > budget:
            needed = self.work + self.level_work * wanted / len(level.tracks)
            more = problem.budget * ADVICE_MARGIN * max(1.0, needed / max(budget, 1e-9))
            self.obstacle = f"More points would pass the budget: try --set solve.budget={more:.0f}, or {looser}."
        else:
            return True
        return False

    def _seconds(self, points: int, like: Track, its_points: int) -> float:
        costs = (stage_seconds(self.problem, self._neurons_per_point * count) for count in (points, its_points))
        return like.seconds * next(costs) / next(costs)

    def _trial(self, name: str, scramble: int, accuracy: float) -> Track:
        earlier = self.state.trials.runs
        expected = earlier[-1].seconds if earlier else 0.0
        self.context.display.expect(expected, SCRAMBLES * expected * first_points(self.problem) / self._trial_points)
        stepper = self._stepper(self._trial_points, _TRIAL_SCRAMBLE + scramble, accuracy)
        label = f"{self.label}, steps to {accuracy:.0e}"
        return self._counted(track(label, self.problem, stepper, self.context.within(name), self.film_times))

    def _stepper(self, points: int, scramble: int, accuracy: float) -> FlowStepper:
        problem, ranks = self.problem, self.context.ranks
        widening = self._design.widenings[problem.network.alpha >= _LAZY_ALPHA]
        cloud = tail_cloud(problem, points, scramble, ranks, widening)
        return FlowStepper(problem, cloud, accuracy, ranks, seed=(points, scramble)).within(self._longest_step)

    def _counted(self, run: Track) -> Track:
        self.state.work += run.seconds
        self.state.stages += run.stages
        return run

    def _march_level(self) -> None:
        """Finish the level that is under way, if any, and take the statistics of the latest."""
        state, problem = self.state, self.problem
        if (plan := state.under_way) is not None:
            before = state.done.tracks if state.done and state.done.points == plan.points else []
            tracks = fill(plan.tracks, lambda index, context: self._scramble(plan, index, context), self.context)
            for run in tracks[len(before) :]:
                self._counted(run)
            state.done, state.under_way = plan, None
        assert state.done is not None
        tracks = [run for run in state.done.tracks if run is not None]
        self.level = Level.of(problem, state.done.points, tracks, self._steps, state.done.least_scatter, self._unseen)

    def _scramble(self, plan: Scrambles, index: int, context: Context) -> Track:
        problem, points, kept = self.problem, plan.points, self.keep and index == 0
        seconds = self._seconds(points, self._steps.like, self._trial_points)
        is_costly = self._steps.like.stages * problem.equation.size > _MOST_RECORDED
        context.display.expect(seconds, seconds * (plan.tracks.count(None) - 1) / context.threads)
        return track(
            f"{self.label}, {points:,} points, scramble {index + 1}",
            problem,
            self._stepper(points, index, self._steps.accuracy(index)),
            context.within(f"points-{points}-scramble-{index}"),
            self.film_times,
            self.frames(points) if kept else None,
            show_neurons=kept,
            record_drive=index < (2 if is_costly else SCRAMBLES) and not problem.equation.is_noisy,
        )
