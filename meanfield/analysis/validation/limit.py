"""A user's runs beside the PDE's solution, and beside honest runs of the same width.

This shows the limit and does not decide the verdict: the noise of the first draw hides most faults here.
"""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from time import perf_counter

import numpy as np
from threadpoolctl import threadpool_limits

from meanfield.analysis.distances import SlicedWasserstein
from meanfield.analysis.validation.dynamics import Dynamics
from meanfield.analysis.validation.health import value_of
from meanfield.analysis.validation.honest import honest_frames
from meanfield.analysis.validation.legs import spaced
from meanfield.analysis.validation.outcome import Validation
from meanfield.arrays import Array
from meanfield.model.problem import Problem
from meanfield.readers.snapshots.run import Run
from meanfield.results.result import Result
from meanfield.solvers.clouds import characteristics
from meanfield.stepping.context import Context

HONEST_RUNS = 19  # one more falls outside their range one time in ten
_SHOWN_FRAMES = 9
_SAMPLE = 1 << 15
_BUDGET = 6.0


@dataclass(frozen=True, eq=False)
class Gaps:
    """R runs at T times: V (R, T, S), and its distance and the measure's to the PDE's (R, T). NaN where unknown."""

    value: Array
    value_gap: Array
    measure_gap: Array


@dataclass(frozen=True, eq=False)
class Group:
    """Runs with the same settings, and honest runs like them."""

    runs: list[Run]
    time: Array
    own: Gaps
    honest: Gaps

    @property
    def width(self) -> int:
        return self.runs[0].width


@dataclass(frozen=True, eq=False)
class Comparison:
    limit: Result
    groups: list[Group]

    def width_gaps(self) -> tuple[Array, Array, Array]:
        """The widths, and the root mean square of ‖V^(N) − V‖_μ of the user's and of honest runs.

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

        own, honest = (np.array([pooled(width, side) for width in widths]) for side in ("own", "honest"))
        return np.array(widths), own, honest

    @property
    def slope(self) -> float | None:
        """Of the logarithm of the user's gap against log N. The theory expects −1/2."""
        widths, gaps, _ = self.width_gaps()
        return float(np.polyfit(np.log(widths), np.log(gaps), 1)[0]) if len(widths) > 1 and gaps.all() else None


def limit_problem(found: Validation) -> Problem:
    """The problem at the runs' times, with a tolerance well inside the band of the widest run."""
    times = np.unique(_rounded(np.concatenate([run.time[_shown(run)] for run in found.runs])))
    tolerance = max(found.problem.tolerance, 0.2 / np.sqrt(max(run.width for run in found.runs)))
    return found.problem.replace(times=times, tolerance=tolerance, budget=min(found.problem.budget, _BUDGET))


def compare(found: Validation, frames: Path) -> Comparison:
    """Solve `limit_problem(found)`, with its measure stored under `frames`, and measure all runs against it."""
    started = perf_counter()
    with threadpool_limits(1):
        limit = characteristics.solve(limit_problem(found), Context(frames=frames))
    limit.seconds = perf_counter() - started
    alike: dict[tuple, list[Run]] = defaultdict(list)
    for run in found.runs:
        alike[run.width, run.step, run.batch, run.doubled, run.time.tobytes()].append(run)
    declared, healthy, groups = Dynamics(found.problem), dict(zip(found.runs, found.healthy, strict=True)), []
    references = {
        t: (value, SlicedWasserstein(limit.sample(t, _SAMPLE)))
        for t, value in zip(limit.time, limit.value, strict=True)
    }

    def gaps(clouds: list[Array], time: Array) -> Gaps:
        process = found.problem.process
        value = np.full((len(clouds), len(time), process.size), np.nan)
        value_gap, measure_gap = np.full((2, *value.shape[:2]), np.nan)
        for i, run in enumerate(clouds):
            for k, (t, theta) in enumerate(zip(_rounded(time), run, strict=False)):
                value[i, k] = value_of(found.problem, theta)
                if t in references:
                    value_gap[i, k] = process.norm(value[i, k] - references[t][0])
                    measure_gap[i, k] = references[t][1](theta)
        return Gaps(value, value_gap, measure_gap)

    with threadpool_limits(1), np.errstate(all="ignore"):
        for runs in alike.values():
            shown = _shown(runs[0])
            time = runs[0].time[shown]
            own = [run.theta[shown[shown < healthy[run]]] for run in runs]
            model = max(runs, key=healthy.__getitem__)
            reached = time[shown < healthy[model]]
            honest = [honest_frames(declared, model, reached, seed) for seed in range(HONEST_RUNS)]
            groups.append(Group(runs, time, gaps(own, time), gaps(honest, time)))
    return Comparison(limit, sorted(groups, key=lambda group: group.width))


def _shown(run: Run) -> Array:
    return spaced(len(run.time), _SHOWN_FRAMES)


def _rounded(times: Array) -> Array:
    """Times without the round-off of their conversion, which differs from width to width."""
    return np.array([float(f"{t:.10g}") for t in times])
