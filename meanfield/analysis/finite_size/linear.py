"""What the first draw of very many neurons leaves, by the linearised dynamics.

For large N, a draw is ν₀ with its mass disturbed by white noise of size N^(−1/2). So the weights of a quadrature are
nudged by a little white noise, and the response is scaled.
"""

from contextlib import suppress
from dataclasses import replace
from functools import cache

import numpy as np

from meanfield.analysis.finite_size.study import ORDINARY_ACCURACY, WANTED_ERROR, Estimate, Study
from meanfield.analysis.finite_size.width import WidthEffect
from meanfield.arrays import Array
from meanfield.solvers.clouds.steppers import Cloud, FlowStepper
from meanfield.stepping.ending import Breakdown

_SIZE, _ACCURACY = 0.1, 1e-6  # of a nudge, relative to a weight; of steps, whose errors it must stand clear of
_NUDGES, _LEAST_GROUPS = 24, 3  # nudges of one quadrature; quadratures
_LEADING = 12  # directions in which a group's nudges have exactly the right covariance
_LOOKS = 6  # times at which those directions are sought
_TRIED, _LARGER = 3, 5.0  # nudges that are also tried at a larger size, and by what factor
_MOST_NONLINEAR = 0.1  # of the squared response


class _Nonlinear(Exception):
    pass


def linear_response(study: Study) -> WidthEffect | None:
    """None where a quadrature's response is not that of ν₀.

    That is so where neurons meet kinks or noise, or where some linger between two filaments: one of those can then
    outweigh all the others.
    """
    variances, floors = [], []

    @cache
    def tried(scramble: int) -> tuple[Cloud, Array, Array]:
        cloud = study.cloud(scramble)
        nudges = _SIZE / np.sqrt(len(cloud.weights)) * _nudges(study, cloud, np.random.default_rng(scramble))
        start = _values(study, cloud, 0.0)
        _require_linear(study, cloud, start, nudges[:_TRIED])
        return cloud, nudges, start

    def group(scramble: int) -> Array:
        cloud, nudges, start = tried(scramble)
        changes = np.array([_values(study, cloud, nudge) - start for nudge in nudges])
        variances.append(np.mean(changes**2, axis=0) * len(cloud.weights) / _SIZE**2)
        floors.append(_step_error(study, start) ** 2 * len(cloud.weights) / _SIZE**2)
        return study.mean_over_states(variances[-1])[None]

    with suppress(_Nonlinear):
        if not study.is_rough:
            for scramble in range(_LEAST_GROUPS):  # before the far greater work that any of them may void
                tried(scramble)
            squared_gap = study.until_precise(group, _LEAST_GROUPS, WANTED_ERROR / 2)
            return WidthEffect(*(_above(max(floors), part) for part in (Estimate.of(np.array(variances)), squared_gap)))
    return None


def _above(floor: float, measured: Estimate) -> Estimate:
    """Up to the `floor`, what was measured may be the error of the steps."""
    return Estimate(measured.value, np.hypot(measured.error, np.minimum(floor, measured.value)))


def _values(study: Study, cloud: Cloud, nudge: Array | float) -> Array:
    nudged = replace(cloud, weights=np.maximum(cloud.weights + nudge, 0.0))
    values = study.values(FlowStepper(study.problem, nudged, _ACCURACY))
    if np.isinf(values).any():
        raise _Nonlinear
    return values


def _require_linear(study: Study, cloud: Cloud, start: Array, nudges: Array) -> None:
    larger = (_LARGER * nudges).clip(-cloud.weights, cloud.weights)
    small, large = (
        np.array([_values(study, cloud, nudge / factor) - start for nudge in larger]) * factor
        for factor in (_LARGER, 1)
    )
    misfit, size = (study.mean_over_states(x**2).mean(axis=0) for x in (large - small, small))
    if (misfit > _MOST_NONLINEAR * size + (_LARGER * _step_error(study, start)) ** 2).any():
        raise _Nonlinear


def _step_error(study: Study, values: Array) -> float:
    """About what the steps leave in V."""
    return _ACCURACY * max(np.nanmax(np.abs(values), initial=0.0), np.abs(study.problem.drive.true_value).max())


def _nudges(study: Study, cloud: Cloud, rng: np.random.Generator) -> Array:
    """(nudges, n): each adds up to 0, and has the covariance diag(w) − w wᵀ of a draw's shares, times N.

    Chance in so few nudges would spoil the variance. It is taken out in the directions that matter most.
    """
    twins = 2 if study.problem.particles.doubled else 1  # a doubled network draws its neurons in pairs
    shares = cloud.weights.reshape(-1, twins).sum(axis=1)
    root, effects = np.sqrt(shares), _direct_effects(study, cloud, rng).reshape(len(shares), twins, -1).mean(axis=1)
    leading = np.linalg.svd(root[:, None] * (effects - shares @ effects), full_matrices=False)[0][:, :_LEADING]
    noise = rng.choice([-1.0, 1.0], (_NUDGES, len(shares)))
    left, _, right = np.linalg.svd(noise @ leading, full_matrices=False)
    noise += (np.sqrt(_NUDGES) * left @ right - noise @ leading) @ leading.T
    nudges = root * noise
    return np.repeat(nudges - np.outer(nudges.sum(axis=1), shares), twins, axis=1) / np.sqrt(twins)


def _direct_effects(study: Study, cloud: Cloud, rng: np.random.Generator) -> Array:
    """(n, 2 × leading): random mixtures of what each neuron adds to the outputs at a few times."""
    problem, times = study.problem, study.times
    stepper = FlowStepper(problem, cloud, ORDINARY_ACCURACY)
    looks = np.unique(np.concatenate([np.linspace(0, times[-1], _LOOKS), study.few_times(_LOOKS)]))
    effects = np.zeros((len(cloud.weights), 2 * _LEADING))
    with suppress(Breakdown):  # the times so far will do
        for _ in study.arrivals(stepper, looks):
            mixtures = rng.standard_normal((2 * _LEADING, problem.equation.size))
            now = (
                np.array([stepper.learner.flow.velocity(stepper.theta, mixture)[0] for mixture in mixtures])
                * stepper.theta[0]
            )
            effects += now.T / (np.sqrt(cloud.weights @ (now**2).sum(axis=0)) or 1.0)
    return effects
