"""Runs that blew up or whose steps are unstable, which fail, and files with bad numbers, which are refused."""

from dataclasses import replace

import numpy as np

from meanfield.analysis.validation.outcome import Cause, Finding, StepSize
from meanfield.analysis.validation.replay.optimisers import SGD, Memory, with_memories
from meanfield.analysis.validation.replay.replayer import Replayer
from meanfield.analysis.validation.replay.segments import (
    Segment,
    column_names,
    mean_length,
    network_at,
    output_of,
    segment_of,
    spaced,
)
from meanfield.arrays import Array
from meanfield.errors import InputError
from meanfield.model.equation import DIVERGENCE
from meanfield.model.problem import Problem
from meanfield.readers.snapshots.run import Run

_LARGEST_START = 1e30
_FAR = 0.25  # from the flow, as a share of the motion
_WIDESPREAD = 0.25  # the share of the neurons that a blow-up reaches at least


def starting_scale(problem: Problem, run: Run) -> float:
    """The unit of the output, from the first frame."""
    first = np.nan_to_num(network_at(problem, run.saved.weights, 0), posinf=0, neginf=0)
    if (size := np.abs(first).max()) > _LARGEST_START:
        raise InputError(f"{run.name}: the first frame holds {size:.3g}. Give a run from before it blew up.")
    return problem.scale(output_of(problem, first))


def healthy_frames(problem: Problem, run: Run) -> int:
    """The number of frames before the run blew up.

    A blow-up passes through the output to every neuron that is active, and never heals. Other NaNs are damage.
    """
    broken = ~np.isfinite(run.theta).all(axis=2)
    size = np.where(np.isfinite(run.theta), np.abs(run.theta), 0).max(axis=(1, 2))
    scale = starting_scale(problem, run)
    for k in range(len(run.time)):
        if k and (size[k] > DIVERGENCE * max(size[0], scale) or (broken[k:].mean(axis=1) > _WIDESPREAD).all()):
            return k
        for weights in filter(None, vars(run.saved).values()):
            _require_finite(problem, network_at(problem, weights, k), f"{run.name}: frame {k} (t = {run.time[k]:g})")
        output = output_of(problem, network_at(problem, run.saved.weights, k))
        if k and np.abs(output).max() > problem.equation.divergence_limit(scale):
            return k
    return len(run.time)


def step_sizes(declared: Replayer, runs: list[Run], healthy: list[int]) -> list[StepSize]:
    return [
        StepSize(i, float(run.time[k]), _step_ratio(declared, run, network_at(declared.problem, run.saved.weights, k)))
        for i, run in enumerate(runs)
        if run.step
        for k in spaced(healthy[i])
    ]


def blow_up(declared: Replayer, run: Run, frame: int) -> Finding:
    """What is known about a run whose `frame` is the first that blew up."""
    segment = segment_of(declared.problem, run, frame - 1, frame)
    segment = replace(segment, finish=segment.start)
    cause, when = Cause.BLOW_UP, f"The run blew up between t = {segment.begin:g} and t = {segment.end:g}."
    if (ratio := _step_ratio(declared, run, segment.start)) > 1:
        cause, why = Cause.UNSTABLE_STEPS, _instability(ratio)
    elif np.isfinite(declared.altered().replay(segment, Memory(), declared.pace(segment))).all():
        why = "Its full-batch replay does not."
    else:
        why = "So does its replay: try a lower learning rate, and check whether the PDE itself diverges."
    return Finding("fail", f"{when} {why}", cause, ratio if ratio > 1 else None, segment.end)


def unstable_steps(declared: Replayer, segments: list[Segment]) -> Finding | None:
    """Segments are not the theory's even if they replay, where a bounded activation keeps unstable steps finite."""
    for segment, memory in sorted(with_memories(segments), key=lambda pair: pair[0].end):
        ratio = max(_step_ratio(declared, segment.run, network) for network in (segment.start, segment.finish))
        if ratio > 1 and mean_length(segment.finish - declared.flow(segment, memory)) > _FAR * segment.motion:
            message = f"The run has left the exact flow by t = {segment.end:g}. {_instability(ratio)}"
            return Finding("fail", message, Cause.UNSTABLE_STEPS, ratio, segment.end)
    return None


def with_stability(finding: Finding, sizes: list[StepSize]) -> Finding:
    """Steps that are unstable even briefly magnify round-off, and so can leave a replay in doubt."""
    worst = max((size.ratio for size in sizes), default=0.0)
    doubtful = finding.verdict == "inconclusive" and worst > 1
    return replace(finding, message=f"{finding.message} {_instability(worst)}") if doubtful else finding


def _step_ratio(declared: Replayer, run: Run, network: Array) -> float:
    assert isinstance(declared.optimiser, SGD)
    return run.step * declared.rate(network) / declared.optimiser.stable_reach if run.step else 0.0


def _instability(ratio: float) -> str:
    return (
        f"Its steps are unstable: they are {ratio:.3g} times the longest that the network can take. "
        f"Divide the learning rate by {2 * ratio:.2g} or more."
    )


def _require_finite(problem: Problem, network: Array, place: str) -> None:
    if not np.isfinite(network).all():
        neuron, j = np.argwhere(~np.isfinite(network))[0]
        found = "NaN" if np.isnan(network[neuron, j]) else "infinity"
        where = column_names(problem)[j] + (f" of neuron {neuron}" if j < problem.dimension else "")
        raise InputError(
            f"{place} holds {found} in {where}, and not as a blow-up would leave it. Check how the frames were saved."
        )
