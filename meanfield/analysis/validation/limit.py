"""A user's runs beside the PDE's solution, and beside correct runs of the same width.

This shows the limit and does not decide the verdict: the noise of the first draw hides most faults here.
"""

from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path
from time import perf_counter

import numpy as np
from threadpoolctl import threadpool_limits

from meanfield.analysis.distances import SlicedWasserstein
from meanfield.analysis.finite_size import FiniteSize
from meanfield.analysis.validation.outcome import Validation
from meanfield.analysis.validation.replay.fresh import fresh_frames
from meanfield.analysis.validation.replay.segments import network_at, output_of, spaced
from meanfield.arrays import Array
from meanfield.model.problem import Problem
from meanfield.model.processes.sampling import Sampling
from meanfield.model.settings import Particles
from meanfield.readers.snapshots.run import Run
from meanfield.results.result import Result
from meanfield.solvers.clouds import characteristics
from meanfield.stepping.context import Context

SIMULATED_RUNS = 19  # one more falls outside their range one time in ten
_SHOWN_FRAMES = 9
_SAMPLE = 1 << 15
_BUDGET, _PREDICTION_SECONDS = 6.0, 0.5  # nominal seconds, for the PDE and for each law of finite size
_OF_THE_BAND = 0.2  # the PDE's tolerance, in units of 1/√N


@dataclass(frozen=True, eq=False)
class Gaps:
    """R runs at T times: V (R, T, S), and its distance and the measure's to the PDE's (R, T). NaN where unknown."""

    value: Array
    value_gap: Array
    measure_gap: Array


@dataclass(frozen=True, eq=False)
class Group:
    """Runs with the same settings, and correct runs like them."""

    runs: list[Run]
    time: Array
    own: Gaps
    simulated: Gaps
    predicted: Array  # (T,): the root mean square of the gap in V that `finite_size` expects

    @property
    def width(self) -> int:
        return self.runs[0].width


@dataclass(frozen=True, eq=False)
class Comparison:
    limit: Result
    groups: list[Group]

    def width_gaps(self) -> tuple[Array, Array, Array]:
        """The widths, and the root mean square of ‖V^(N) − V‖_μ of the user's and of correct runs.

        It covers the times after 0 that all runs share. All three are empty if there is none.
        """
        times = set.intersection(
            *(set(_rounded(g.time[np.isfinite(g.own.value_gap).all(axis=0)])) for g in self.groups)
        )
        shared = list(times - {0.0})
        widths = sorted({group.width for group in self.groups}) if shared else []

        def pooled(width: int, side: str) -> float:
            groups = [group for group in self.groups if group.width == width]
            gaps = np.concatenate([getattr(g, side).value_gap[:, np.isin(_rounded(g.time), shared)] for g in groups])
            return np.sqrt(np.mean(gaps**2))

        own, simulated = (np.array([pooled(width, side) for width in widths]) for side in ("own", "simulated"))
        return np.array(widths), own, simulated

    @property
    def slope(self) -> float | None:
        """Of the logarithm of the user's gap against log N. The theory expects −1/2."""
        widths, gaps, _ = self.width_gaps()
        return float(np.polyfit(np.log(widths), np.log(gaps), 1)[0]) if len(widths) > 1 and gaps.all() else None


def limit_problem(found: Validation) -> Problem:
    """The problem at the runs' times before any blow-up, with a tolerance well inside the band of the widest run."""
    reached = [run.time[_shown(run)[_shown(run) < k]] for run, k in zip(found.runs, found.healthy, strict=True)]
    times = np.unique(_rounded(np.concatenate(reached)))
    tolerance = max(found.problem.tolerance, _OF_THE_BAND / np.sqrt(max(run.width for run in found.runs)))
    problem, speed = found.problem, 1 / (1 - found.runs[0].training.momentum)
    # Momentum speeds up the drift, and not the noise.
    rates = {key: speed * getattr(problem.dynamics, key) for key in ("output_rate", "inner_rate", "output_bias_rate")}
    dynamics = replace(problem.dynamics, noise=problem.dynamics.noise / speed, **rates)
    budget = min(problem.budget, _BUDGET)
    return problem.replace(times=times, tolerance=tolerance, budget=budget, dynamics=dynamics, density_tolerance=None)


def compare(found: Validation, frames: Path) -> Comparison:
    """Solve `limit_problem(found)`, with its measure stored under `frames`, and measure all runs against it."""
    started = perf_counter()
    with threadpool_limits(1):
        limit = characteristics.solve(limit_problem(found), Context(frames=frames))
    limit.seconds = perf_counter() - started
    alike: dict[tuple, list[Run]] = defaultdict(list)
    for run in found.runs:
        alike[run.width, run.step, run.batch, run.training.sampling, run.doubled, run.time.tobytes()].append(run)
    problem, healthy, groups = found.problem, dict(zip(found.runs, found.healthy, strict=True)), []
    references = {t: (v, SlicedWasserstein(_sample(limit, t))) for t, v in zip(limit.time, limit.value, strict=True)}
    predictions: dict[bool, FiniteSize] = {}  # by whether the start is doubled

    def gaps(clouds: list[Array], time: Array) -> Gaps:
        process = problem.process
        value = np.full((len(clouds), len(time), process.size), np.nan)
        value_gap, measure_gap = np.full((2, *value.shape[:2]), np.nan)
        for i, run in enumerate(clouds):
            for k, (t, network) in enumerate(zip(_rounded(time), run, strict=False)):
                if not np.isfinite(network).all():
                    break
                value[i, k] = problem.drive.value(output_of(problem, network))
                if t in references:
                    value_gap[i, k] = process.norm(value[i, k] - references[t][0])
                    measure_gap[i, k] = references[t][1](network[:, : problem.dimension])
        return Gaps(value, value_gap, measure_gap)

    with threadpool_limits(1), np.errstate(all="ignore"):
        for runs in alike.values():
            shown = _shown(runs[0])
            time = runs[0].time[shown]
            own = [np.array([network_at(problem, r.saved.weights, k) for k in shown if k < healthy[r]]) for r in runs]
            model = max(runs, key=healthy.__getitem__)
            reached = time[shown < healthy[model]]
            simulated = [fresh_frames(found.replayers[model], model, reached, seed) for seed in range(SIMULATED_RUNS)]
            doubled = model.doubled and problem.initial.can_double
            if doubled not in predictions:
                predictions[doubled] = _finite_size(limit, doubled)
            predicted = _predicted(predictions[doubled], model, found.replayers[model].sampling, time)
            groups.append(Group(runs, time, gaps(own, time), gaps(simulated, time), predicted))
    return Comparison(limit, sorted(groups, key=lambda group: group.width))


def _sample(limit: Result, time: float) -> Array:
    """From the solver's own neurons, since moving fresh ones through a long run costs more than solving it."""
    theta, weights = limit.neurons(time)
    return np.random.default_rng(0).choice(theta, _SAMPLE, p=weights / weights.sum())


def _finite_size(limit: Result, doubled: bool) -> FiniteSize:
    assert limit.problem
    return FiniteSize(limit.problem.replace(particles=Particles(doubled=doubled)), _PREDICTION_SECONDS)


def _predicted(laws: FiniteSize, run: Run, sampling: Sampling, time: Array) -> Array:
    gaps = laws.gap(run.width, run.step, run.batch, sampling if run.batch else None)
    known = {t: gap for t, gap in zip(laws.time, gaps, strict=True) if np.isfinite(gap)}
    return np.array([known.get(t, np.nan) for t in _rounded(time)])


def _shown(run: Run) -> Array:
    return spaced(len(run.time), _SHOWN_FRAMES)


def _rounded(times: Array) -> Array:
    """Times without the round-off of their conversion, which differs from width to width."""
    return np.array([float(f"{t:.10g}") for t in times])
