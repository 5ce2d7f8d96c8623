"""Correct runs that are like a user's in width, doubling, step and batch, from fresh draws."""

from copy import copy

import numpy as np

from meanfield.analysis.validation.replay.optimisers import Memory
from meanfield.analysis.validation.replay.replayer import Replayer
from meanfield.analysis.validation.replay.segments import Segment, network_at, network_of
from meanfield.analysis.validation.replay.steps import Chance
from meanfield.arrays import Array
from meanfield.readers.snapshots.run import Run

_STREAM = 7919  # keeps these draws apart from those of a user who simulated with this package


def fresh_frames(declared: Replayer, run: Run, times: Array, seed: int) -> Array:
    """The network at each of `times`; NaN from where the run diverges."""
    problem, law = declared.problem, declared.problem.initial
    doubled = run.doubled if run.time[0] == 0 else problem.particles.doubled and run.width % 2 == 0
    theta = law.draw(run.width, (_STREAM, seed), doubled and law.can_double)
    network, now, memory = network_of(problem, theta, problem.initial_output_bias), 0.0, Memory()
    chance = Chance(declared.sampling, np.random.default_rng([_STREAM + 1, seed]))
    frames = np.full((len(times), *network.shape), np.nan)
    for k, time in enumerate(times):
        if time > now:
            # The user's frame tells how stiff the segment becomes.
            theirs = network_at(problem, run.saved.weights, int(np.searchsorted(run.time, time)))
            network, now = _train(declared, Segment(run, now, time, network, theirs), memory, chance), time
        if not np.isfinite(network).all():
            break
        frames[k] = network
    return frames


def _train(declared: Replayer, segment: Segment, memory: Memory, chance: Chance) -> Array:
    if not (segment.run.batch or declared.problem.equation.is_noisy):
        return declared.replay(segment, memory)
    pace = declared.pace(segment)
    correction = declared.replay(segment, copy(memory)) - declared.replay(segment, copy(memory), pace) if pace else 0.0
    return declared.replay(segment, memory, pace, chance) + correction
