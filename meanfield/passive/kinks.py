"""Whether neurons meet kinks, on which ν_t gathers mass and so loses its density."""

import numpy as np

from meanfield.model.problem import Problem
from meanfield.neurons.activations import Activation

_PROBED = np.linspace(-30, 30, 240_001)  # z, far beyond where usual activations bend
_COARSER = 4


def has_kinks(problem: Problem) -> bool:
    """Whether f′ jumps, and the inner weights move."""
    activation = problem.network.activation
    if not problem.equation.motion.gain[1:].any():
        return False
    if not isinstance(activation, Activation):
        return activation == "relu"
    with np.errstate(all="ignore"):
        slope = np.broadcast_to(activation.derivative(_PROBED), _PROBED.shape)
        # A smooth slope changes in proportion to the step in z, and a jump does not.
        fine, coarse = (np.nanmax(np.abs(np.diff(slope[::stride]))) for stride in (1, _COARSER))
    return bool(fine > 1.5 * coarse / _COARSER + 1e-12)


def has_density(problem: Problem) -> bool:
    """Whether ν_t has a density at times after 0."""
    if problem.equation.motion.diffusion.all():
        return True
    return problem.initial.has_density and not has_kinks(problem)
