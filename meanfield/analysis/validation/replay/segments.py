"""A run, cut into segments: the stretches between neighbouring frames, each of which is replayed from its own start.

Here a network is one array with a row for each neuron: θ and, if there is an output bias, a last column that repeats
b₀/α. In that unit the bias moves about as far as a neuron does.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from meanfield.arrays import Array
from meanfield.model.problem import Problem
from meanfield.readers.snapshots.run import Run, Weights
from meanfield.solvers.clouds.flow import Flow

MAX_FRAMES = 33


@dataclass(frozen=True, eq=False)
class Segment:
    """The network `start` at the time `begin` became `finish` at `end`. `update` and `target` are of `begin`."""

    run: Run
    begin: float
    end: float
    start: Array
    finish: Array
    update: Array | None = None
    target: Array | None = None

    @property
    def motion(self) -> float:
        return mean_length(self.finish - self.start)


def network_of(problem: Problem, theta: Array, bias: float) -> Array:
    if not problem.network.output_bias:
        return theta
    return np.column_stack([theta, np.full(len(theta), bias / problem.network.alpha)])


def network_at(problem: Problem, weights: Weights, frame: int) -> Array:
    return network_of(problem, weights.theta[frame], 0.0 if weights.output_bias is None else weights.output_bias[frame])


def bias_of(problem: Problem, network: Array) -> float:
    return float(problem.network.alpha * network[0, -1]) if problem.network.output_bias else 0.0


def column_names(problem: Problem) -> list[str]:
    return [*problem.parameter_names, *["the output bias"] * problem.network.output_bias]


def flow_at(problem: Problem, network: Array) -> tuple[Flow, Array]:
    """The flow of a network of this width, and its neurons as the columns (d, N) that a flow takes."""
    neurons = np.ascontiguousarray(network[:, : problem.dimension].T)
    return Flow(problem, np.full(len(network), 1 / len(network))), neurons


def output_of(problem: Problem, network: Array) -> Array:
    """f (K,)"""
    flow, neurons = flow_at(problem, network)
    return flow.output(neurons) + bias_of(problem, network)


def mean_length(shift: Array) -> float:
    """The mean length of the rows, or infinity if any is NaN. Unlike a mean square, a few strays do not rule it."""
    return float(np.nan_to_num(np.linalg.norm(shift, axis=1).mean(), nan=np.inf, posinf=np.inf))


def spaced(count: int, most: int = MAX_FRAMES) -> Array:
    """At most `most` evenly spaced indices below `count`, with both ends."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(int)


def segment_of(problem: Problem, run: Run, first: int, last: int) -> Segment:
    start, finish = (network_at(problem, run.saved.weights, frame) for frame in (first, last))
    update, target = (network_at(problem, x, first) if x else None for x in (run.saved.update, run.saved.target))
    return Segment(run, float(run.time[first]), float(run.time[last]), start, finish, update, target)


def segments_of(problem: Problem, run: Run, frames: int) -> list[Segment]:
    """The segments between the first `frames` frames."""
    return [segment_of(problem, run, first, last) for first, last in pairwise(spaced(frames))]
