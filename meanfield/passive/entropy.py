"""The entropy H = −E[log ρ], from the density that passive neurons carry."""

from dataclasses import replace
from functools import partial

import numpy as np

from meanfield.arrays import Array
from meanfield.compute.threads import side_by_side
from meanfield.model.initial import InitialLaw
from meanfield.passive.paths import FOR_AVERAGES, Paths
from meanfield.passive.starts import even_draw, log_density

_SCRAMBLES, _STANDARD_ERRORS = 8, 3.5  # Student's t for 99 %
_NUMBERS_AT_REST = 1 << 15  # in a scramble for H₀, whose neurons need not move
_NEURONS = (32, 2048)  # in a scramble: the least and the most
_WORK, _STORED = 1.5e9, 1 << 21  # pairs of a neuron and a state in all; numbers held for one scramble
_STEP_ERROR = 3e-3  # relative: what the steps of the run and of the neurons leave, which rivals may share


def initial_entropy(law: InitialLaw) -> tuple[float, float]:
    """H₀ and its error."""
    count = 1 << max(_NUMBERS_AT_REST // law.dimension, _NEURONS[1]).bit_length()
    means = [-log_density(law, even_draw(law, count, scramble)).mean() for scramble in range(_SCRAMBLES)]
    return float(np.mean(means)), float(_STANDARD_ERRORS * np.std(means, ddof=1) / np.sqrt(_SCRAMBLES))


def entropy_change(paths: Paths, times: Array) -> tuple[Array, Array]:
    """H − H₀ at the `times`, which is the mean growth of log volume, and its error with that of the drive."""
    law, (least, most) = paths.problem.initial, _NEURONS
    most = int(np.clip(1 << (_STORED // (len(times) * law.dimension)).bit_length(), least, most))
    count = paths.affordable(_WORK / _SCRAMBLES, FOR_AVERAGES, least, most)
    starts = [even_draw(law, count, scramble) for scramble in range(_SCRAMBLES)]

    def growth(along: Paths, theta: Array) -> Array:
        return along.with_volumes(theta, times, FOR_AVERAGES)[1].mean(axis=1)

    means = np.array(side_by_side(partial(growth, paths), starts, paths.threads))
    error = _STANDARD_ERRORS * means.std(axis=0, ddof=1) / np.sqrt(_SCRAMBLES)
    if rivals := paths.history.rivals:
        changes = [growth(replace(paths, history=rival), starts[0]) - means[0] for rival in rivals]
        error += np.sqrt(np.mean(np.square(changes), axis=0))
    return means.mean(axis=0), error + _STEP_ERROR * np.abs(means).max(axis=0)
