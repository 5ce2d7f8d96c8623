"""Results for the tests of figures: a film whose pictures are known exactly, and small real networks."""

from functools import cache
from itertools import combinations

import numpy as np
from scipy import sparse
from scipy.stats import norm
from support import case

import meanfield as mf
from meanfield.results.result import Film

MEAN = np.array([1.5, -1.0, 0.5, 2.0])
BOX = (-8.0, 9.0)
NAMES = ("<script>", "$x_", "$a$", "</script><b>", "R&D")


def ring(inputs, activation="tanh", bias=True):
    """A problem on a ring of states with the given inputs (S, k)."""
    count, dimension = len(inputs), 1 + inputs.shape[1] + bias
    chain = 0.5 * (sparse.eye_array(count) + sparse.eye_array(count, k=1) + sparse.eye_array(count, k=1 - count))
    process = mf.Process.from_arrays(chain.tocsr(), np.sin(3 * inputs[:, 0]), inputs, 0.5)
    initial = mf.Gaussian(np.resize(MEAN, dimension), np.ones(dimension))
    return mf.Problem(process, mf.Network(activation, bias), initial, [0, 1, 4])


@cache
def gaussian_run(dimension, states=5, pixels=64):
    """Unit Gaussians about MEAN that narrow with time, in the form that the fem method films."""
    rng = np.random.default_rng(0)
    line = np.roll(np.linspace(-1, 1, states), 2)
    problem = ring(np.column_stack([line, line**2][: max(1, dimension - 2)]), bias=dimension > 2)
    time, mean, target = np.array([0, 0.5, 1, 2, 4]), MEAN[:dimension], problem.process.true_value
    stds, value = 1 / (1 + time), np.outer(1 - np.exp(-time), target)
    grid = BOX[0] + (np.arange(pixels) + 0.5) * (BOX[1] - BOX[0]) / pixels

    def images(first):
        pairs = list(combinations(mean[first:], 2))
        return np.array([[np.outer(norm.pdf(grid, x, s), norm.pdf(grid, y, s)) for x, y in pairs] for s in stds])

    neurons = mean + stds[:, None, None] * rng.standard_normal((200, dimension))
    signed = mean[0] * images(1) if dimension > 2 else None
    saved = np.isin(time, problem.times)
    return mf.Result(
        method="fem",
        status="ok",
        error_estimate=2.5e-4,
        tolerance=1e-3,
        time=time[saved],
        value=value[saved],
        true_value=target,
        mu=np.full(states, 1 / states),
        mass=np.ones(3),
        second_moment=mean**2 + stds[saved, None] ** 2,
        states=NAMES if states == len(NAMES) else problem.process.names,
        parameters=problem.parameter_names,
        film=Film(time, value, neurons, np.array([BOX] * dimension), images(0), signed),
        problem=problem,
    )


@cache
def network_run(name, *overrides):
    return mf.solve(case(name, *overrides), "particles")
