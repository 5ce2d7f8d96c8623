"""Reference answers to the random problems, which share no code with meanfield."""

from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.integrate import RK23, RK45
from scipy.special import erf, expit, logsumexp, softmax
from scipy.stats import norm, qmc

SCRAMBLES = 4
MOST_STAGES = 40_000
KINK_STEPS = (3000, 6000)  # scrambles take these in turn, so that their spread holds the steps' error
DEAD_STEPS = (3000, 4500)  # fewer would jump the wedges between close kinks
BETWEEN = 150  # times between the saved ones, at which V is kept too


class NoReference(Exception):
    """The reference's steps became too short to finish."""


class Learning(NamedTuple):
    inputs: np.ndarray
    drive: Callable  # of the output and the target
    value: Callable
    true_value: np.ndarray


class Reference(NamedTuple):
    """`uncertainty` is twice the standard error of V over `scale`; that of the moments is relative."""

    time: np.ndarray
    value: np.ndarray
    second_moment: np.ndarray
    scale: float
    uncertainty: np.ndarray
    moment_uncertainty: np.ndarray


def invariant(P):
    restarted = P + (1 - P.sum(axis=1, keepdims=True)) / len(P)
    return np.linalg.lstsq(np.vstack([restarted.T - np.eye(len(P)), np.ones(len(P))]), np.eye(len(P) + 1)[-1])[0]


def learning(spec):
    P, r, gamma = spec["P"], spec["r"], spec["gamma"]
    if "rule" not in spec:
        mu, true_value = invariant(P), np.linalg.solve(np.eye(len(P)) - gamma * P, r)
        return Learning(spec["states"], lambda f, target: mu * (r + gamma * P @ target - f), lambda f: f, true_value)
    (size, count), beta = r.shape, spec["entropy"]
    inputs = np.array([[*s, *u] for s in spec["states"] for u in spec["actions"]])

    def best(q):
        q = q.reshape(size, count)
        return beta * (logsumexp(q / beta, axis=1) - np.log(count)) if beta else q.max(axis=1)

    def evaluate(f):
        policy = softmax(f.reshape(size, count), axis=1)
        reward = r - beta * np.log(policy * count + 1e-300)
        resolvent = np.linalg.inv(np.eye(size) - gamma * np.einsum("su,ust->st", policy, P))
        value = resolvent @ (policy * reward).sum(axis=1)
        advantage = reward + gamma * (P @ value).T - value[:, None]
        return value, (resolvent.mean(axis=0)[:, None] * policy * advantage).ravel()

    optimum = np.zeros(size)
    for _ in range(500):
        optimum = best(r + gamma * (P @ optimum).T)
    if spec["rule"] == "policy-gradient":
        return Learning(inputs, lambda f, _: evaluate(f)[1], lambda f: evaluate(f)[0], optimum)
    weight = np.repeat(invariant(P.mean(axis=0)), count) / count
    return Learning(inputs, lambda f, target: weight * ((r + gamma * (P @ best(target)).T).ravel() - f), best, optimum)


def neuron(spec, states, w):
    """σ (S, n), and a function from c to Σ_s c_s ∇σ (D, n)."""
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


def renewals(spec):
    """The times at which a target network is renewed, and the end."""
    end = spec["times"][-1]
    return np.append(np.arange(0, end, spec.get("target_period") or end), end)


def all_times(spec):
    between = spec["times"][-1] * np.expm1(np.linspace(0, np.log(1e4), BETWEEN)[:-1]) / (1e4 - 1)
    known = np.union1d(spec["times"], renewals(spec))
    return np.union1d(known, between[np.abs(between[:, None] - known).min(axis=1) > 1e-3 * between])


def mirrored(z):
    return np.hstack([z, z * np.where(np.arange(len(z)) == 0, -1, 1)[:, None]])


def wide_points(spec, points, seed):
    """Neurons (d, n) that are drawn too wide, and the weights that undo it."""
    z = mirrored(1.3 * norm.ppf(qmc.Sobol(len(spec["mean"]), seed=seed).random(points) + 2.0**-31).T)
    weight = np.exp(-0.5 * (1 - 1 / 1.3**2) * (z * z).sum(axis=0))
    return spec["mean"][:, None] + spec["std"][:, None] * z, weight / weight.sum()


def live_points(spec, points, seed):
    """ReLU neurons of one input, spread evenly far into the tails. The dead ones never move, and are left out."""
    reach = np.array([[4.5], [11], [11]])
    z = mirrored(reach * (2 * qmc.Sobol(3, seed=seed).random(2 * points).T - 1))
    theta, weight = (
        spec["mean"][:, None] + spec["std"][:, None] * z,
        (2 * reach * norm.pdf(z)).prod(axis=0) / z.shape[1],
    )
    live = ((spec["states"] * theta[1] + theta[2]).max(axis=0) > 0) & (np.hypot(z[1], z[2]) < 11)
    return theta[:, live], weight[live]


def one_scramble(spec, points, seed, steps=None):
    """V and the second moments at `all_times`, the tolerance's unit, and the stages taken.

    With a number of `steps`, they are equal and no error controls them.
    """
    rule, alpha, size = learning(spec), spec["alpha"], len(spec["mean"])
    start, weight = (live_points if spec.get("mostly_dead") else wide_points)(spec, points, seed)
    blocks = [slice(k, k + 2048) for k in range(0, len(weight), 2048)]
    left_out = spec["mean"] ** 2 + spec["std"] ** 2 - start**2 @ weight if spec.get("mostly_dead") else 0.0

    def state(moved):
        theta = start + moved.reshape(size, -1) / alpha
        neurons = [neuron(spec, rule.inputs, theta[1:, block]) for block in blocks]
        output = alpha * sum(n[0] @ (weight[b] * theta[0, b]) for n, b in zip(neurons, blocks, strict=True))
        return theta, neurons, output

    def rate(_, moved):
        theta, neurons, output = state(moved)
        c = rule.drive(output, target if spec.get("target_period") else output)
        parts = [np.vstack([c @ s, theta[0, b] * pull(c)]) for (s, pull), b in zip(neurons, blocks, strict=True)]
        return np.hstack(parts).ravel()

    def seen(moved):
        theta, _, output = state(moved)
        return rule.value(output), theta**2 @ weight + left_out

    moved, times, stages, accuracy = np.zeros(start.size), all_times(spec), 0, step_accuracy(spec)
    rows = [seen(moved)]
    scale = np.abs([rule.true_value, rows[0][0]]).max()
    floor = accuracy * min(scale, alpha * spec["std"].min())
    for begin, end in pairwise(renewals(spec)):
        target = state(moved)[2]
        solver = RK45(rate, begin, moved, end, rtol=accuracy, atol=floor)
        if steps:
            step = min(times[-1] / steps, end - begin)
            solver = RK23(rate, begin, moved, end, max_step=step, first_step=step, atol=1e30)
        while solver.status == "running":
            if solver.step() or stages + solver.nfev > MOST_STAGES:
                raise NoReference
            if len(due := times[len(rows) : np.searchsorted(times, solver.t, "right")]):
                rows.extend(map(seen, solver.dense_output()(due).T))
        moved, stages = solver.y, stages + solver.nfev
    return *map(np.array, zip(*rows, strict=True)), scale, stages + len(times) / 2


def reference(spec, most_pairs=2.5e9):
    """Aimed at a fifth of the tolerance. Where neurons slide on kinks and stall the steps, those are prescribed."""
    if spec.get("mostly_dead"):
        return refined(spec, most_pairs, DEAD_STEPS)
    try:
        return refined(spec, most_pairs, (None, None))
    except NoReference:
        if spec["activation"] != "relu":
            raise
        return refined(spec, most_pairs, KINK_STEPS)


def refined(spec, most_pairs, steps):
    points, outputs = 2048, spec["r"].size
    while True:
        values, moments, scales, stages = zip(
            *(one_scramble(spec, points, 1000 + k, steps[k % 2]) for k in range(SCRAMBLES)), strict=True
        )
        of_value, of_moments = (2 * np.std(x, axis=0, ddof=1) / np.sqrt(SCRAMBLES) for x in (values, moments))
        scale, moment = float(np.mean(scales)), np.mean(moments, axis=0)
        uncertainty = np.hypot(of_value.max(axis=1) / scale, step_accuracy(spec))
        growth = 2 if uncertainty.max() < 0.3 * spec["tolerance"] else 4
        if uncertainty.max() <= spec["tolerance"] / 5 or 2 * points * growth * outputs * sum(stages) > most_pairs:
            return Reference(all_times(spec), np.mean(values, axis=0), moment, scale, uncertainty, of_moments / moment)
        points *= growth
