"""Seeded random problems, and reference answers that share no code with meanfield."""

import numpy as np
from scipy.integrate import solve_ivp
from scipy.special import erf, expit
from scipy.stats import norm, qmc

ACTIVATIONS = ("tanh", "sigmoid", "erf", "relu", "softplus", "linear", "gaussian")
SCRAMBLES = 4
MOST_STAGES = 40_000


class NoReference(Exception):
    """The reference's steps became too short to finish."""


def log_uniform(rng, low, high, size=None):
    return np.exp(rng.uniform(np.log(low), np.log(high), size))


def draw(seed):
    """A problem as plain numbers. P is substochastic where the chain has episodes."""
    rng = np.random.default_rng([2027, seed])
    activation, size = ACTIVATIONS[seed % len(ACTIVATIONS)], int(rng.integers(4, 13))
    inputs = 2 if rng.random() < 0.25 else 1
    bias = bool(activation != "gaussian" and rng.random() < 0.7)
    states = rng.uniform(-1, 1, (size, inputs))
    P = rng.random((size, size)) * (rng.random((size, size)) < 0.3) + 0.3 * np.roll(np.eye(size), 1, axis=1)
    P /= P.sum(axis=1, keepdims=True)
    gamma = rng.uniform(0.5, 0.95)
    if rng.random() < 0.35:
        ends = rng.choice(size, 2, replace=False)
        P[ends] *= rng.uniform(0.2, 0.7, (2, 1))
        gamma = 1.0 if rng.random() < 0.5 else gamma
    shape = np.sin(states @ rng.normal(0, 2, inputs) + rng.uniform(0, 6.3)) + 0.2 * rng.normal(size=size)
    target = shape / np.abs(shape).max() * log_uniform(rng, 0.01, 50)
    dimension = 1 + inputs + bias
    alpha = 1.0 if rng.random() < 0.5 else float(log_uniform(rng, 1, 1000))
    tolerance = float(rng.choice([1e-2, 3e-3, 1e-3, 1e-4], p=[0.22, 0.18, 0.45, 0.15]))
    return {
        "P": P,
        "r": target - gamma * P @ target,
        "gamma": gamma,
        "states": states,
        "activation": activation,
        "bias": bias,
        "width": rng.uniform(0.25, 0.7) if activation == "gaussian" else None,
        "alpha": alpha,
        "mean": rng.normal(0, 0.5, dimension) * (rng.random(dimension) < 0.7) * (rng.random() < 0.4),
        "std": log_uniform(rng, *((0.05, 0.2) if rng.random() < 0.2 else (0.4, 2)), dimension),
        "times": np.array([0, 0.1, 0.3, 1]) * float(f"{log_uniform(rng, 5, 100):.2g}"),
        "tolerance": max(tolerance, 1e-3) if alpha > 10 else tolerance,
    }


def neuron(spec, w):
    """σ (S, n), and a function from c to Σ_s c_s ∇σ (D, n)."""
    states = spec["states"]
    if spec["activation"] == "gaussian":
        offset = (states.T[:, :, None] - w[:, None]) / spec["width"]
        sigma = np.exp(-0.5 * (offset**2).sum(axis=0))
        return sigma, lambda c: c @ (offset * sigma) / spec["width"]
    x = np.column_stack([states, np.ones(len(states))]) if spec["bias"] else states
    z = x @ w
    sigma, slope = {
        "tanh": lambda: (f := 1 - 2 / (np.exp(2 * z.clip(max=40)) + 1), 1 - f * f),
        "sigmoid": lambda: (f := expit(z), f * (1 - f)),
        "erf": lambda: (erf(z), 2 / np.sqrt(np.pi) * np.exp(-z * z)),
        "relu": lambda: (np.maximum(z, 0), (z > 0).astype(float)),
        "softplus": lambda: (np.logaddexp(0, z), expit(z)),
        "linear": lambda: (z, np.ones_like(z)),
    }[spec["activation"]]()
    return sigma, lambda c: (x.T * c) @ slope


def step_accuracy(spec):
    """Linear neurons converge so completely that the steps' noise would be all of the error."""
    return 1e-9 if spec["activation"] == "linear" else spec["tolerance"] / 100


def one_scramble(spec, points, seed):
    P, alpha, size = spec["P"], spec["alpha"], len(spec["mean"])
    restarted = P + (1 - P.sum(axis=1, keepdims=True)) / len(P)
    mu = np.linalg.lstsq(np.vstack([restarted.T - np.eye(len(P)), np.ones(len(P))]), np.eye(len(P) + 1)[-1])[0]
    # Points 1.3 times too wide, weighted back, and mirrored in a.
    z = 1.3 * norm.ppf(qmc.Sobol(size, seed=seed).random(points) + 2.0**-31).T
    z = np.hstack([z, z * np.where(np.arange(size) == 0, -1, 1)[:, None]])
    weight = np.exp(-0.5 * (1 - 1 / 1.3**2) * (z * z).sum(axis=0))
    weight /= weight.sum()
    start = spec["mean"][:, None] + spec["std"][:, None] * z
    blocks = [slice(k, k + 2048) for k in range(0, 2 * points, 2048)]

    def state(moved):
        theta = start + moved.reshape(size, -1) / alpha
        neurons = [neuron(spec, theta[1:, block]) for block in blocks]
        return (
            theta,
            neurons,
            alpha * sum(n[0] @ (weight[b] * theta[0, b]) for n, b in zip(neurons, blocks, strict=True)),
        )

    calls = iter(range(MOST_STAGES))

    def rate(_, moved):
        if next(calls, None) is None:
            raise NoReference
        theta, neurons, value = state(moved)
        c = mu * (spec["r"] + spec["gamma"] * P @ value - value)
        parts = [np.vstack([c @ s, theta[0, b] * pull(c)]) for (s, pull), b in zip(neurons, blocks, strict=True)]
        return np.hstack(parts).ravel()

    initial = state(np.zeros(start.size))[2]
    scale = max(np.abs(np.linalg.solve(np.eye(len(P)) - spec["gamma"] * P, spec["r"])).max(), np.abs(initial).max())
    accuracy = step_accuracy(spec)
    floor = accuracy * min(scale, alpha * spec["std"].min())
    path = solve_ivp(
        rate, spec["times"][[0, -1]], np.zeros(start.size), t_eval=spec["times"], rtol=accuracy, atol=floor
    )
    return np.array([state(moved)[2] for moved in path.y.T]), scale, path.nfev


def reference(spec, most_pairs=2.5e9):
    """V at the saved times, its scale, and twice its standard error in that unit, aimed at tolerance / 5."""
    points = 2048
    while True:
        values, scales, stages = zip(*(one_scramble(spec, points, 1000 + k) for k in range(SCRAMBLES)), strict=True)
        uncertainty = 2 * np.std(values, axis=0, ddof=1).max() / np.sqrt(SCRAMBLES) / np.mean(scales)
        growth = 2 if uncertainty < 0.3 * spec["tolerance"] else 4
        if uncertainty <= spec["tolerance"] / 5 or 2 * points * growth * len(spec["P"]) * sum(stages) > most_pairs:
            return np.mean(values, axis=0), float(np.mean(scales)), float(uncertainty)
        points *= growth


def as_problem(spec, **options):
    import meanfield as mf

    process = mf.Process.from_arrays(spec["P"], spec["r"], spec["states"], spec["gamma"], episodic=True)
    network = mf.Network(spec["activation"], spec["bias"], spec["alpha"], spec["width"])
    return mf.Problem(
        process, network, mf.Gaussian(spec["mean"], spec["std"]), spec["times"], spec["tolerance"], **options
    )
