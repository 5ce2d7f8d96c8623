"""What the three measurements share: the problem's pace, the marching of small clouds, and when to stop."""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from meanfield.arrays import Array
from meanfield.model.problem import Problem
from meanfield.passive.kinks import has_kinks
from meanfield.solvers.clouds.quadrature import quadrature_cloud
from meanfield.solvers.clouds.steppers import Cloud, FlowStepper, GradientStepper
from meanfield.stepping.ending import Breakdown, Ending

POINTS = 512  # of a quadrature, whose own error is then a few percent of what is measured on it
WANTED_ERROR = 0.04  # relative, and one standard error, of a gap
ORDINARY_ACCURACY = 1e-4  # of a flow's steps, where differences between clouds are not small
_WIDENING = 0.2  # enough to cover the tails, and little enough to leave every weight room for a nudge
_LOOKS = 24  # times at which the fastest rate is measured, besides the saved ones

type Stepper = FlowStepper | GradientStepper


@dataclass(frozen=True, eq=False)
class Estimate:
    """A mean square at the saved times, and its standard error."""

    value: Array
    error: Array

    @classmethod
    def of(cls, samples: Array) -> "Estimate":
        """From independent `samples` along the first axis."""
        with np.errstate(invalid="ignore"):  # a run that diverged is infinitely far
            return cls(samples.mean(axis=0), samples.std(axis=0, ddof=1) / np.sqrt(len(samples)))

    def __mul__(self, factor: float) -> "Estimate":
        return Estimate(self.value * factor, self.error * factor)

    def __add__(self, other: "Estimate") -> "Estimate":
        return Estimate(self.value + other.value, np.hypot(self.error, other.error))


class Study:
    """Each measurement may take about `seconds` of nominal work, and one march within it `march_seconds`."""

    def __init__(self, problem: Problem, times: Array, seconds: float, march_seconds: float) -> None:
        self.problem, self.times, self.seconds, self.march_seconds = problem, times, seconds, march_seconds
        self.is_rough = problem.equation.is_noisy or has_kinks(problem)
        self.spent = 0.0  # nominal seconds

    def cloud(self, scramble: int, points: int = POINTS) -> Cloud:
        """A quadrature of ν₀. Neurons 2i and 2i + 1 mirror each other in a."""
        return quadrature_cloud(self.problem.initial, points, scramble, None, _WIDENING)

    def few_times(self, most: int) -> Array:
        return self.times[:: math.ceil(len(self.times) / most)]

    def mean_over_states(self, values: Array) -> Array:
        """Under μ, over the last axis. States of μ = 0 do not count, even where they are infinite."""
        seen = self.problem.process.mu > 0
        return values[..., seen] @ self.problem.process.mu[seen]

    def values[S: Stepper](self, stepper: S, prepare: Callable[[S, float], None] | None = None) -> Array:
        """V (T, S) at the saved times: infinite once learning has diverged, and NaN beyond the work allowed.

        `prepare` is called before each step, with the time that the stepper is heading for.
        """
        values = np.full((len(self.times), self.problem.process.size), np.nan)
        index = -1
        try:
            for index in self.arrivals(stepper, self.times, prepare):
                values[index] = self.problem.drive.value(stepper.output)
        except Breakdown as breakdown:
            values[index + 1 :] = np.inf if breakdown.ending == Ending.DIVERGED else np.nan
        return values

    def arrivals[S: Stepper](
        self, stepper: S, stops: Array, prepare: Callable[[S, float], None] | None = None
    ) -> Iterator[int]:
        """The index of each of the `stops` as the stepper gets there."""
        try:
            for index, stop in enumerate(map(float, stops)):
                while stepper.time < stop:
                    if stepper.state.seconds > self.march_seconds:
                        raise Breakdown(Ending.OVER_BUDGET)
                    if prepare:
                        prepare(stepper, stop)
                    stepper.advance(stop)
                yield index
        finally:
            self.spent += stepper.state.seconds

    def until_precise(
        self,
        group: Callable[[int], Array],
        least: int,
        wanted: float = WANTED_ERROR,
        estimator: Callable[[Array], Estimate] = Estimate.of,
    ) -> Estimate:
        """A squared gap from the samples of `group`(0), `group`(1), …, as many as are worth the work."""
        groups: list[Array] = []
        deadline = self.spent + self.seconds
        while True:
            groups.append(group(len(groups)))
            if len(groups) >= least:
                estimate = estimator(np.concatenate(groups))
                if self.spent > deadline or not (estimate.error > 2 * wanted * estimate.value).any():
                    return estimate

    def fastest_rate(self, time: float) -> float:
        """λ: about the fastest rate of learning near `time`. Gradient steps are stable only below 2/λ."""
        looks, rates = self._rates
        after = min(int(np.searchsorted(looks, time, "right")), len(looks) - 1)
        return float(rates[max(after - 1, 0) : after + 1].max())

    @cached_property
    def fastest_rates(self) -> Array:
        """(T,): the largest λ up to each saved time."""
        looks, rates = self._rates
        return np.maximum.accumulate(rates)[np.searchsorted(looks, self.times, "right") - 1]

    @cached_property
    def _rates(self) -> tuple[Array, Array]:
        stepper = FlowStepper(self.problem, self.cloud(0), ORDINARY_ACCURACY)
        end, rates = self.times[-1], [stepper.stiffness()]
        looks = np.expm1(np.linspace(0, np.log1p(rates[0] * end), _LOOKS))[:-1] / max(rates[0], 1 / (end or 1.0))
        looks = np.union1d(looks, np.append(self.few_times(_LOOKS), end))
        with suppress(Breakdown):  # the rates so far then stand for the rest
            rates += (stepper.stiffness() for _ in self.arrivals(stepper, looks[1:]))
        return looks[: len(rates)], np.maximum(rates, 1 / (end or 1.0))
