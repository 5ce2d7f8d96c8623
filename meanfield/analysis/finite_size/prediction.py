"""The three laws, each with its constant measured on the problem, and their sum."""

from functools import cached_property

import numpy as np

from meanfield.analysis.finite_size.batches import Ensemble, squared_scatter
from meanfield.analysis.finite_size.linear import linear_response
from meanfield.analysis.finite_size.steps import squared_bias
from meanfield.analysis.finite_size.study import Estimate, Study
from meanfield.analysis.finite_size.width import Limit, WidthEffect, limit_by_quadratures, real_networks
from meanfield.arrays import Array
from meanfield.errors import InputError
from meanfield.model import checks
from meanfield.model.initial import MAX_WIDTH
from meanfield.model.problem import Problem
from meanfield.model.processes.sampling import Sampling
from meanfield.model.settings import Particles
from meanfield.results.result import Result

STABLE = 2.0  # the largest h λ at which gradient steps are stable
_SECONDS = 10.0  # nominal, for one measurement
_MARCHES = 8  # that a stated limit on the work must have room for
_SHARE_OF_BUDGET = 1 / 60  # for one march, where no limit is stated
_WIDTHS = (6, 24, 96, 512)  # of real networks, each of which stands for those near it, and the last for all wider ones
_LONGEST = 1e100  # step, whose square must not overflow
_STANDARD_ERRORS = 2.0
_BIAS_ERROR = 0.06  # of the squared bias, from the steps with which it is measured
_LAW_ERROR = 0.03  # of a squared gap: scaling from a measured setting to the one that was asked for


class FiniteSize:
    """Predictions at the saved `time`s. Each law is measured when it is first needed, and then remembered.

    `seconds` limits the nominal work of each measurement. Times that this does not reach get NaN.
    """

    def __init__(
        self, problem: Problem, seconds: float | None = None, *, times: Array | None = None, limit: Limit | None = None
    ) -> None:
        checks.instance(problem, "problem", Problem, "mf.Problem.from_file(path)")
        if problem.network.layers > 1:
            raise InputError(
                f"The network has {problem.network.layers} hidden layers, and these laws are for one. "
                "Train networks of the size that you want with the particles method."
            )
        if seconds is not None:
            seconds = checks.number(seconds, "seconds", checks.TINY, 1e6, "Give a positive number of seconds.")
        march_seconds = problem.budget * _SHARE_OF_BUDGET if seconds is None else seconds / _MARCHES
        self.problem, self.time, self._limit = problem, problem.times if times is None else times, limit
        self._study = Study(problem, self.time, seconds or _SECONDS, march_seconds)
        self._networks: dict[int, WidthEffect] = {}
        self._scatter: dict[Ensemble, Estimate] = {}
        self._samplings: set[Sampling] = set()

    @property
    def width_variance(self) -> Array:
        """(T, S): N Var V for large N."""
        return self._wide.variance.value

    @property
    def width_variance_error(self) -> Array:
        return _STANDARD_ERRORS * self._wide.variance.error

    @property
    def longest_step(self) -> float:
        """About the longest gradient step that is stable up to the last time."""
        return STABLE / float(self._study.fastest_rates[-1])

    @property
    def can_sample(self) -> bool:
        """Whether the rule can train on batches."""
        try:
            self._checked_sampling(1.0, Sampling.INDEPENDENT)
        except InputError:
            return False
        return True

    @property
    def work(self) -> float:
        """Nominal seconds spent so far."""
        return self._study.spent

    def gap(
        self, width: int | None, step: float | None = None, batch: int | None = None, sampling: str | None = None
    ) -> Array:
        """(T,): the root mean square of ‖V^(N) − V‖_μ. It is infinite from where training would be unstable.

        None leaves a source out: infinite width, the exact flow, or all transitions. `sampling` defaults to the
        problem's.
        """
        return np.sqrt(self._squared_gap(width, step, batch, sampling).value)

    def gap_error(
        self, width: int | None, step: float | None = None, batch: int | None = None, sampling: str | None = None
    ) -> Array:
        """(T,): how far `gap` may itself be off, at two standard errors."""
        square = self._squared_gap(width, step, batch, sampling)
        with np.errstate(invalid="ignore"):
            error = np.sqrt(square.value + _STANDARD_ERRORS * np.hypot(square.error, _LAW_ERROR * square.value))
            return np.where(np.isinf(square.value), np.inf, error - np.sqrt(square.value))

    def _squared_gap(self, width: int | None, step: float | None, batch: int | None, sampling: str | None) -> Estimate:
        width = None if width is None else checks.whole(width, "width", 1, MAX_WIDTH)
        if step is not None:
            step = checks.number(step, "step", checks.TINY, _LONGEST, "Give a positive time, or None.")
        if batch is not None:
            batch, kind = checks.whole(batch, "batch", 1, MAX_WIDTH), self._checked_sampling(step, sampling)
        total = Estimate(*np.zeros((2, len(self.time)))) if width is None else self._of_width(width)
        if step is not None:
            total += self._of_step(step)
        if step is not None and batch is not None:
            total += self._of_batch(step, batch, kind)
        return total

    def _checked_sampling(self, step: float | None, sampling: str | None) -> Sampling:
        if step is None:
            raise InputError("batch is given without a step. Give the length of the gradient steps too.")
        if sampling is not None and (not isinstance(sampling, str) or sampling not in list(Sampling)):
            raise checks.refusal(sampling, "sampling", f"Choose from {', '.join(Sampling)}.")
        kind = Sampling(sampling or self.problem.particles.sampling)
        if kind not in self._samplings:  # the problem itself refuses what its rule or process cannot sample
            self.problem.replace(particles=Particles(step=self.time[-1] or 1.0, batch=1, sampling=kind))
            self._samplings.add(kind)
        return kind

    def _of_width(self, width: int) -> Estimate:
        near = min(_WIDTHS, key=lambda rung: abs(np.log(rung / width)))
        return (self._wide if near == _WIDTHS[-1] else self._real(near)).squared_gap * (1 / width)

    def _real(self, width: int) -> WidthEffect:
        if width not in self._networks:
            self._limit = self._limit or limit_by_quadratures(self._study)
            self._networks[width] = real_networks(self._study, width, self._limit)
        return self._networks[width]

    def _of_step(self, step: float) -> Estimate:
        reach = step * self._study.fastest_rates
        first_order = self._bias * step**2
        # The next order in h is smaller by about hλ/2, and has no known sign.
        error = np.hypot(first_order.error, (_BIAS_ERROR + np.minimum(reach, STABLE) / 4) * first_order.value)
        return Estimate(np.where((reach >= STABLE) & (self.time > 0), np.inf, first_order.value), error)

    def _of_batch(self, step: float, batch: int, sampling: Sampling) -> Estimate:
        step = min(step, STABLE / float(self._study.fastest_rates[0]))  # longer ones have no finite gap anyway
        ensemble = Ensemble.near(self._study, step, batch, sampling)
        if ensemble not in self._scatter:
            self._scatter[ensemble] = squared_scatter(self._study, ensemble)
        return self._scatter[ensemble] * (step / batch)

    @cached_property
    def _wide(self) -> WidthEffect:
        return linear_response(self._study) or self._real(_WIDTHS[-1])

    @cached_property
    def _bias(self) -> Estimate:
        return squared_bias(self._study)


def finite_size(result: Result, seconds: float | None = None) -> FiniteSize:
    """How far finite networks will be from `result`, at its saved times."""
    checks.instance(result, "result", Result, "mf.solve(problem) returns")
    if result.problem is None:
        raise InputError(
            "This run's problem holds Python code, which its folder does not keep. Call mf.FiniteSize(problem)."
        )
    if not len(result.time):
        raise InputError(f"This run reached none of its times, so there is nothing to compare with. {result.message}")
    limit = None
    if result.status == "ok" and result.method not in ("particles", "kernel"):  # those two solve other equations
        limit = Limit(result.value, result.error_estimate * np.abs([result.true_value, result.value[0]]).max())
    return FiniteSize(result.problem, seconds, times=result.time, limit=limit)
