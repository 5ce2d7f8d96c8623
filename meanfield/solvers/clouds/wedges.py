"""How long a step may be where ReLU neurons grow by many powers of ten before they show in the output.

Two kinks that lie close enclose a thin wedge, which can hold neurons back. A long step jumps it, and the few neurons
that get across may outgrow all others. Neither the local error nor a somewhat shorter step shows that.
"""

import numpy as np

from meanfield.model.problem import Problem
from meanfield.solvers.clouds.tails import first_drive, hidden_tails

_NARROW = 1e-3  # of the scale: neurons whose output starts below this must grow as if they were rare
_CROSSED = 0.5  # of a wedge, in one step
_MOST_STEPS = 5000  # where kinks lie closer than these resolve, each is weak among its neighbours


def longest_step(problem: Problem) -> float:
    if not problem.features.has_kinks:
        return np.inf
    (drive, scale), law = first_drive(problem), problem.initial
    is_narrow = problem.network.alpha * (law.mean**2 + law.std**2).sum() < _NARROW * scale
    if not (is_narrow or hidden_tails(problem).foci):
        return np.inf
    inputs = problem.features.inputs
    lengths = np.linalg.norm(inputs, axis=1)
    turning = np.abs(drive) * lengths / problem.network.alpha  # how fast each input turns a grown neuron
    normals, which = np.unique(inputs[turning > 0] / lengths[turning > 0, None], axis=0, return_inverse=True)
    if len(normals) < 2:
        return np.inf
    from scipy.spatial import KDTree

    widths = KDTree(normals).query(normals, k=[2])[0][:, 0]
    return max(_CROSSED * float((widths[which] / turning[turning > 0]).min()), problem.times[-1] / _MOST_STEPS)
