"""Results for the tests of figures: a film whose pictures are known exactly, and small real networks."""

import tarfile
from dataclasses import replace
from functools import cache
from itertools import combinations

import numpy as np
from scipy import sparse
from scipy.stats import norm
from support import ROOT, case

import meanfield as mf
from meanfield.passive.history import DriveHistory
from meanfield.results.result import Film

MEAN = np.array([1.5, -1.0, 0.5, 2.0])
BOX = (-8.0, 9.0)
STRETCH = 0.2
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
        density_error=np.full(3, 1e-3),
        problem=problem,
    )


@cache
def stretched_run():
    """Linear neurons under the constant drive STRETCH, whose law is known. The mesh's film is `gaussian_run`'s.

    The two sources disagree, so a test can tell which is shown. The mesh resolves the density up to t = 1.
    """
    process = mf.Process.from_arrays([[1.0]], [1], [1], 0.5)
    problem = mf.Problem(process, mf.Network("linear", False), mf.Gaussian([0, 0], [1, 1]), [0, 1, 4])
    filmed = gaussian_run(2)
    value = np.sinh(2 * STRETCH * filmed.film.time)[:, None]
    return replace(
        filmed,
        value=value[[0, 2, 4]],
        true_value=process.true_value,
        mu=process.mu,
        states=process.names,
        film=replace(filmed.film, value=value),
        density_error=np.array([1e-3, 1e-2, 0.5]),
        drive_history=DriveHistory(np.array([0.0, 4.0]), np.full((1, 1, 3, 1), STRETCH)),
        problem=problem,
    )


def stretched_covariance(t):
    """Of (a, w) in `stretched_run`."""
    return np.cosh(2 * STRETCH * t) * np.eye(2) + np.sinh(2 * STRETCH * t) * np.eye(2)[::-1]


def format_1_run(folder):
    with tarfile.open(ROOT / "tests" / "stored" / "format-1.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return mf.load(folder / "fem")


@cache
def network_run(name, *overrides):
    return mf.solve(case(name, *overrides), "particles")


@cache
def control_run():
    """Three states on a line, where going right pays at the end."""
    left, right = np.eye(3)[[0, 0, 1]], np.eye(3)[[1, 2, 2]]
    process = mf.Process.from_arrays(
        np.array([left, right]), [[0, 0], [0, 0], [0, 1]], [0.5, -0.5, 1], 0.5, policy="uniform"
    )
    problem = mf.Problem(process, mf.Network("tanh"), mf.Gaussian([0] * 5, [1] * 5), [0, 5, 20], rule=mf.QLearning())
    return mf.solve(problem.replace(particles=mf.Particles(64)), "particles")
