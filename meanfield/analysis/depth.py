"""The cross-check of a deep network: do ordinary networks of growing width approach the ensemble's limit?"""

from dataclasses import dataclass, field
from functools import partial

import numpy as np

from meanfield.analysis import rates
from meanfield.arrays import Array
from meanfield.model.problem import Problem
from meanfield.results.result import CrossCheck
from meanfield.solvers.deep.learner import require_fit, stage_seconds
from meanfield.solvers.deep.members import TYPICAL_STAGES, in_batches, independent_start, trained
from meanfield.stepping.context import Context

WIDTHS, SEEDS = (32, 64, 128, 256, 512), 32  # which give the slope to about 0.04
_ACCURACY = 1e-4  # of a step: far below the gap of the widest network


@dataclass(eq=False)
class DepthCheckState:
    gaps: list[Array] = field(default_factory=list)  # of each network, by width and then by seed


def cross_check(
    problem: Problem, value: Array, floor: Array, widths: list[int], seeds: int, context: Context
) -> CrossCheck:
    """Against the limit's `value` (T, S) at the problem's times, whose own error is `floor` (T,). Collective."""
    require_fit(problem, widths[-1], "give lower widths", context.ranks)
    costs = np.repeat([_seconds(problem, width) for width in widths], seeds)
    with context.keeping("cross-check", DepthCheckState) as state:
        for index, width in enumerate(widths):
            done, end = len(state.gaps), (index + 1) * seeds
            if not (left := range(done - index * seeds, seeds)):
                continue
            context.display.expect(costs[done:end].sum(), costs[end:].sum())
            for batch in in_batches(partial(_gaps, problem, value, width), left, problem, width, context):
                state.gaps += batch
                context.display.progress(f"cross-check, width {width:,}", (len(state.gaps) - done) / len(left))
                context.checkpoints.offer(context.place)
    gaps = np.reshape(state.gaps, (len(widths), seeds, -1))
    failures = rates.failures("V", gaps, floor, np.array(widths), problem.times)
    mean, unmeasured = np.sqrt((gaps**2).mean(axis=(1, 2))), [np.nan] * len(widths)
    slope = rates.slope(np.array(widths), mean)
    return CrossCheck(widths, mean.tolist(), slope, unmeasured, np.nan, not failures, seeds, failures)


def expected_seconds(problem: Problem) -> float:
    """Nominal."""
    return SEEDS * sum(_seconds(problem, width) for width in WIDTHS)


def _seconds(problem: Problem, width: int) -> float:
    return TYPICAL_STAGES * stage_seconds(problem, width)


def _gaps(problem: Problem, value: Array, width: int, seed: int) -> Array:
    """(T,): one network's gap in V; infinite once it has diverged."""
    start = independent_start(problem, width, (problem.particles.seed, width, seed))
    output = trained(problem, start, _ACCURACY, problem.times).output
    gaps, count = np.full(len(value), np.inf), np.isfinite(output).all(axis=1).sum()
    gaps[:count] = problem.process.norm(problem.drive.value(output[:count]) - value[:count])
    return gaps
