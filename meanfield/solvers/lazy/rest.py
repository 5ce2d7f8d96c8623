"""Whether a solution that never moves has started on an unstable rest point."""

import numpy as np

from meanfield.arrays import Array
from meanfield.compute.ranks import Ranks
from meanfield.model.problem import Problem
from meanfield.solvers.deep.lazy import is_centred
from meanfield.solvers.lazy import initial_kernel
from meanfield.solvers.lazy.frozen import Frozen
from meanfield.solvers.lazy.linearised import growth_rates

_AT_REST = 1e-11  # of the scale: a smaller drive is the round-off of a zero
_NEUTRAL = 1e-9  # of the fastest rate: a slower growth is the round-off of a zero
_MOST_OUTPUTS = 2000  # the eigenvalues are those of a dense matrix


def growth_from_rest(problem: Problem, output: Array) -> float | None:
    """The rate at which departures grow under the kernel of ν_0, if the `output` (T, K) is at rest and they do."""
    if not len(output) or problem.equation.size > _MOST_OUTPUTS:
        return None
    if problem.network.layers > 1 and not (problem.network.parametrisation == "mup" and is_centred(problem)):
        return None  # it has no kernel in the limit
    if problem.dynamics.noise or problem.dynamics.decay:  # the kernel moves; `steady_state` judges these
        return None
    if problem.times[0] > 0 and problem.drive.true_value.any():  # it may have come to rest, under another kernel
        return None
    if max(np.abs(problem.drive(f)).max() for f in output[[0, -1]]) > _AT_REST * problem.scale(output[0]):
        return None
    if initial_kernel.has_closed_form(problem):
        kernel = initial_kernel.closed_form(problem)[0]
    else:
        kernel = initial_kernel.quadrature(problem, 4 * initial_kernel.FIRST_POINTS, Ranks())[0].mean(axis=0)
    factor = Frozen(kernel, problem.drive, output[0]).factor
    rates = growth_rates(problem, output[0], np.zeros((factor.shape[1],) * 2), factor.T, factor)
    rate = float(rates.real.max(initial=0.0))
    return rate if rate > _NEUTRAL * np.abs(rates).max(initial=0.0) else None
