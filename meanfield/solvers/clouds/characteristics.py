"""The PDE by its characteristics: particles from the points of a randomised quadrature, in any dimension.

Independent scrambles give the answer (their mean) and its error (their spread).
"""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from meanfield.arrays import Array
from meanfield.compute.memory import gigabytes, memory_limit
from meanfield.compute.ranks import Ranks
from meanfield.model.problem import Problem
from meanfield.neurons.features import CACHED
from meanfield.results.frames import Frames
from meanfield.results.result import Result
from meanfield.solvers.clouds.particles import cloud_bytes
from meanfield.solvers.clouds.quadrature import Rule, best_rule, lattice_points, quadrature_cloud, sobol_points
from meanfield.solvers.clouds.steppers import FlowStepper
from meanfield.solvers.clouds.track import Track, default_film_times, track
from meanfield.solvers.verdict import DIVERGENCE_ADVICE, conclude
from meanfield.solvers.work import stage_seconds
from meanfield.stepping.context import Context

SCRAMBLES = 6
_STANDARD_ERRORS = 3.0
_FIRST_POINTS = 512
_RATE = 0.7  # the error falls at least about as points^−rate, which only plans the next level
_STEP_TRIAL, _TRIAL_SEED = -1, 20  # in place of a scramble's number
_LAZY_ALPHA = 5.0  # beyond this the flow map is smooth, and wider points pay


class _Design(NamedTuple):
    rule: Rule
    noun: str
    spreads: tuple[float, float]  # see quadrature_cloud: for small α, and for large
    best_rate: float  # scrambles that agree faster than this are taken to agree by luck
    most_scrambles: int
    planned_scrambles: float  # a new level is sized to need from this many to 2.6 times as many


_SOBOL = _Design(sobol_points, "points", (0.1, 0.45), 1.0, 20, 6.6)
_LATTICE = _Design(lattice_points, "lattice points", (0.4, 0.5), 1.3, 48, 20.0)


@dataclass(frozen=True, eq=False)
class Level:
    """All scrambles at one number of points. Arrays cover the saved times that every scramble reached."""

    points: int
    tracks: list[Track]
    value: Array
    second_moment: Array
    scale: float
    uncertainty: Array  # in the tolerance's measure, with the time steps' error
    spread: Array  # the standard deviation over scrambles, at every saved time
    least_spread: Array  # from the level before; see _Design.best_rate

    @property
    def diverged_at(self) -> float | None:
        times = [run.diverged_at for run in self.tracks if run.diverged_at is not None]
        return float(np.median(times)) if len(times) == len(self.tracks) else None


class Characteristics:
    """A solution that is refined on demand. With `keep`, the first scramble gives frames and a film."""

    def __init__(self, problem: Problem, context: Context, name: str = "characteristics", keep: bool = False) -> None:
        self.problem, self.context, self.name, self.keep = problem, context, name, keep
        self.work, self.stages, self.obstacle = 0.0, 0, ""
        self._memory = memory_limit(context.ranks)
        self._accuracy = problem.tolerance / 30
        self._design = _SOBOL
        # A checkpoint that was begun on Sobol points goes on with them.
        begun = context.journal.knows(self._task(_FIRST_POINTS // 2, _STEP_TRIAL))
        if best_rule(problem.dimension) is lattice_points and not begun:
            self._design = _LATTICE
        self._step_error = np.full(len(problem.times), np.inf)
        self._tighten_steps()
        self.level = self._solve(_FIRST_POINTS, SCRAMBLES, [], np.zeros(len(problem.times)))

    def refine(self, target: float | Array, budget: float, later: float = 1.0) -> None:
        """Add points until the uncertainty is at most `target`, while `work` stays within `budget`.

        Levels are sized so that more scrambles can take them on to `later` times the target.
        """
        while (
            self.level.diverged_at is None and not self.level.tracks[0].fault and (excess := self._excess(target)) > 1
        ):
            level, count = self.level, len(self.level.tracks)
            # Near the target, more scrambles of the same size waste none of the work done.
            wanted = math.ceil(1.1 * count * excess**2)
            if wanted / later**2 <= self._design.most_scrambles:
                if obstacle := self._obstacle(level.points, wanted - count, budget):
                    self.obstacle = obstacle
                    return
                wanted = min(wanted, count + SCRAMBLES // 2)  # the spread of a few may mislead
                self.level = self._solve(level.points, wanted, level.tracks, level.least_spread)
                continue
            growth = self._growth(wanted / later**2)
            while growth > 1 and (obstacle := self._obstacle(level.points * growth, SCRAMBLES, budget)):
                growth, self.obstacle = growth // 2, obstacle
            if growth == 1:
                return
            least_spread = level.spread / growth**self._design.best_rate
            self.level = self._solve(level.points * growth, SCRAMBLES, [], least_spread)

    @property
    def level_work(self) -> float:
        return sum(self._seconds(self.level.points, run.stages) for run in self.level.tracks)

    def frames(self, points: int) -> Path | None:
        return self.context.frames / f"points-{points}" if self.keep and self.context.frames else None

    def _tighten_steps(self) -> None:
        """Until that moves the V of one small cloud by a small part of the tolerance."""
        coarse = self._track(_FIRST_POINTS // 2, _STEP_TRIAL)
        for _ in range(5):
            self._accuracy /= 5
            fine = self._track(_FIRST_POINTS // 2, _STEP_TRIAL)
            # Where `fine` did not get, the error of the still longer steps before stands in.
            moved = self._step_error[: len(fine.value)] = fine.distance(coarse)
            # Neurons that stick on kinks make short steps very costly.
            share = 0.1 if fine.stages < 3 * coarse.stages else 0.3
            if (moved < share * self.problem.tolerance).all() or len(moved) < len(self.problem.times):
                self._accuracy *= 5
                return
            coarse = fine

    def _growth(self, scrambles: float) -> int:
        """By what factor to multiply the points, where their present number would need this many scrambles."""
        points = self.level.points
        for growth in (2**k for k in range(1, 11)):  # a checkpoint keeps to its own choice
            if self.context.journal.knows(self._task(points * growth, 0)):
                return growth
        doublings = math.floor(math.log2(scrambles / self._design.planned_scrambles) / (2 * _RATE))
        # A cloud that outgrows the cache costs twice as much for each neuron, so the largest that fits comes first.
        fitting = CACHED // (neuron_count(self.problem, points) * self.problem.process.size)
        return int(2 ** max(1, min(doublings, fitting.bit_length() - 1 if fitting > 1 else 4)))

    def _excess(self, target: float | Array) -> float:
        if len(self.level.value) < len(self.problem.times):
            return 4.0  # only some scrambles diverged
        room = np.maximum(target - self._step_error, np.divide(target, 2))
        return (
            float(((self.level.uncertainty - self._step_error) / room).max())
            if np.isfinite(self._step_error).all()
            else 0.0
        )

    def _obstacle(self, points: int, scrambles: int, budget: float) -> str:
        if cloud_bytes(neuron_count(self.problem, points), self.problem.dimension) > self._memory:
            return "More points do not fit in memory: run on more nodes, or loosen solve.tolerance."
        if (needed := self.work + scrambles * self._seconds(points, self.level.tracks[-1].stages)) > budget:
            more = self.problem.budget * max(2, 2 * needed / max(budget, 1e-9))
            return f"More points would pass the budget: try --set solve.budget={more:.0f}, or loosen solve.tolerance."
        return ""

    def _seconds(self, points: int, stages: int) -> float:
        return stages * stage_seconds(self.problem, neuron_count(self.problem, points))

    def _task(self, points: int, scramble: int) -> str:
        purpose = f"scramble {scramble + 1}" if scramble != _STEP_TRIAL else f"steps to {self._accuracy:.0e}"
        return f"{self.name}, {points:,} {self._design.noun}, {purpose}"

    def _track(self, points: int, scramble: int) -> Track:
        problem, ranks, accuracy = self.problem, self.context.ranks, self._accuracy
        spread, rule = self._design.spreads[problem.network.alpha >= _LAZY_ALPHA], self._design.rule
        kept, seed = self.keep and scramble == 0, _TRIAL_SEED if scramble == _STEP_TRIAL else scramble
        run = track(
            self._task(points, scramble),
            problem,
            lambda: FlowStepper(
                problem, quadrature_cloud(problem.initial, points, seed, ranks, spread, rule), accuracy, ranks
            ),
            self.context,
            default_film_times(problem) if kept else None,
            self.frames(points) if kept else None,
        )
        self.stages += run.stages
        self.work += self._seconds(points, run.stages)
        return run

    def _solve(self, points: int, scrambles: int, done: list[Track], least_spread: Array) -> Level:
        tracks = list(done)
        # After a fault, a second scramble is enough to say how good the times before it are.
        while len(tracks) < (2 if tracks and tracks[0].fault else scrambles):
            tracks.append(self._track(points, len(tracks)))
        scrambles = len(tracks)
        count = min(len(run.value) for run in tracks)
        values = np.array([run.value[:count] for run in tracks]) if count else np.empty((scrambles, 0, 1))
        moments = np.array([run.second_moment[:count] for run in tracks]) if count else values
        scale = min(run.scale for run in tracks)
        spread = np.pad(values.std(axis=0, ddof=1).max(axis=1) / scale, (0, len(least_spread) - count))
        error = _STANDARD_ERRORS * np.maximum(spread, least_spread) / math.sqrt(scrambles) + self._step_error
        return Level(
            points, tracks, values.mean(axis=0), moments.mean(axis=0), scale, error[:count], spread, least_spread
        )


def neuron_count(problem: Problem, points: int) -> int:
    return 2 * points * len(problem.initial.components)


def check(problem: Problem, ranks: Ranks) -> None:
    """The first level always fits, and each later one is checked when it is planned."""


def forecast(problem: Problem) -> str:
    neurons = neuron_count(problem, _FIRST_POINTS)
    size = gigabytes(cloud_bytes(neurons, problem.dimension))
    return f"{SCRAMBLES} scrambles of {neurons:,} points ({size}), then more until the tolerance is met"


def solve(problem: Problem, context: Context) -> Result:
    solution = Characteristics(problem, context, keep=True)
    solution.refine(0.8 * problem.tolerance, problem.budget)
    level = solution.level
    frames = solution.frames(level.points)
    return conclude(
        problem,
        "characteristics",
        level.value,
        level.second_moment,
        level.uncertainty,
        solution.obstacle if level.diverged_at is None else DIVERGENCE_ADVICE,
        level.diverged_at,
        level.tracks[0].fault,
        dofs=len(level.tracks) * neuron_count(problem, level.points) * problem.dimension,
        stages=solution.stages,
        details={"scrambles": len(level.tracks), "points": neuron_count(problem, level.points)},
        film=level.tracks[0].film,
        frames=Frames(frames) if frames else None,
    )
