"""What the first draw of N neurons leaves, from real networks: a variance that falls as 1/N."""

from dataclasses import dataclass

import numpy as np

from meanfield.analysis.finite_size.study import ORDINARY_ACCURACY, Estimate, Study
from meanfield.arrays import Array
from meanfield.solvers.clouds.steppers import Cloud, FlowStepper

_NETWORKS, _LEAST_GROUPS = 12, 2  # in a group
_LIMIT_POINTS, _LIMIT_SCRAMBLES = 1024, 6  # their mean is far nearer the limit than the widest network here


@dataclass(frozen=True, eq=False)
class WidthEffect:
    variance: Estimate  # (T, S): N Var V
    squared_gap: Estimate  # (T,): N E‖V^(N) − V‖²_μ


@dataclass(frozen=True, eq=False)
class Limit:
    value: Array  # (T, S): the PDE's V
    error: Array | float


def real_networks(study: Study, width: int, limit: Limit) -> WidthEffect:
    problem = study.problem
    moments = np.zeros((5, *limit.value.shape))  # sums over the networks of the powers 0 to 4 of V^(N) − V

    def squared_gap(seed: tuple[int, ...]) -> Array:
        cloud = Cloud.of(problem.initial.draw(width, seed, problem.particles.doubled))
        miss = study.values(FlowStepper(problem, cloud, ORDINARY_ACCURACY, seed=seed)) - limit.value
        with np.errstate(invalid="ignore"):
            moments[:] += miss ** np.arange(len(moments))[:, None, None]
        return study.mean_over_states(miss**2)

    def group(number: int) -> Array:
        return np.array([squared_gap((width, number, member)) for member in range(_NETWORKS)])

    square = study.until_precise(group, _LEAST_GROUPS)
    with np.errstate(invalid="ignore"):  # a network that diverged is infinitely far
        count, (mean, second, _, fourth) = moments[0], moments[1:] / moments[0]
        variance = np.where(np.isinf(second), np.inf, (second - mean**2) * count / (count - 1))
        # As much of the mean as the limit's own error may be does not fall with the width.
        doubtful = study.mean_over_states(np.minimum(np.abs(mean), limit.error) ** 2)
        return WidthEffect(
            Estimate(variance, np.sqrt(np.abs(fourth - second**2) / count)) * width,
            Estimate(square.value, np.hypot(square.error, doubtful)) * width,
        )


def limit_by_quadratures(study: Study) -> Limit:
    """For a problem that has not been solved."""
    clouds = (study.cloud(scramble, _LIMIT_POINTS) for scramble in range(_LIMIT_SCRAMBLES))
    values = [
        study.values(FlowStepper(study.problem, cloud, ORDINARY_ACCURACY, seed=k)) for k, cloud in enumerate(clouds)
    ]
    mean = Estimate.of(np.array(values))
    return Limit(np.where(np.isinf(mean.value), np.nan, mean.value), 2 * mean.error)
