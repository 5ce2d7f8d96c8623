"""A deep network as the steppers see it: one flat vector of θ, the matrices W, and the output bias."""

import numpy as np

from meanfield.arrays import Array
from meanfield.compute.memory import gigabytes, memory_limit
from meanfield.compute.ranks import Ranks
from meanfield.compute.shards import Shards
from meanfield.errors import InputError
from meanfield.model.problem import Problem
from meanfield.solvers.deep.layers import Pass, Profile, Weights
from meanfield.solvers.work import SECONDS_PER_STAGE
from meanfield.stepping.learning.learner import Learner

# Nominal costs of a stage, with the stepper's sums: each weight of W is moved through memory some fifteen times.
_SECONDS_PER_WEIGHT, _SECONDS_PER_PRODUCT, _SECONDS_PER_ACTIVATION = 5e-9, 1.5e-10, 1e-8
_VECTORS = 16  # that a step holds at once
_ACTIVATIONS = 12  # arrays (K, N) for each layer: a pass, the one before it, and temporaries
_WEIGHT_SLACK = 10.0  # errors of single weights mostly cancel in V, so they may be this much larger


def stage_seconds(problem: Problem, width: int) -> float:
    layers, size = problem.network.layers, problem.equation.size
    matrices = (layers - 1) * width**2 * (_SECONDS_PER_WEIGHT + size * _SECONDS_PER_PRODUCT)
    return matrices + layers * (size * width * _SECONDS_PER_ACTIVATION + SECONDS_PER_STAGE)


def weight_count(problem: Problem, width: int) -> int:
    return width * (problem.dimension + (problem.network.layers - 1) * width)


def network_bytes(problem: Problem, width: int) -> float:
    activations = problem.network.layers * problem.equation.size * width
    return 8.0 * (_VECTORS * weight_count(problem, width) + _ACTIVATIONS * activations)


def require_fit(problem: Problem, width: int, remedy: str, ranks: Ranks) -> None:
    """Refuse a network that one rank cannot hold. Collective."""
    if (needed := network_bytes(problem, width)) > (limit := memory_limit(ranks) / ranks.size):
        widths = 2 ** np.arange(width.bit_length())
        fitting = max((n for n in widths.tolist() if network_bytes(problem, n) <= limit), default=1)
        raise InputError(
            f"A deep network of width {width:,} needs about {gigabytes(needed)}, and a rank has {gigabytes(limit)}, "
            f"enough for a width of {fitting:,}. More ranks do not help, so {remedy}."
        )


class DeepLearner(Learner):
    """Every rank holds the whole network, and stores its share of the neurons.

    `offset` (K,) is added to the output.
    """

    def __init__(self, problem: Problem, width: int, ranks: Ranks | None = None) -> None:
        self.problem, self.width, self.ranks = problem, width, ranks or Ranks()
        self.profile, self.is_smooth = Profile(problem.network), not problem.features.has_kinks
        self.offset = np.zeros(problem.equation.size)
        self._motion, self._alpha = problem.equation.motion, problem.network.alpha
        self.keys, self._size = np.arange(width)[self.ranks.share(width)], weight_count(problem, width) + 1
        self._last: tuple[Array, Pass] | None = None
        if self._motion.decay.any() or self._motion.bias_decay:
            self.decay = np.full(self._size, self._motion.decay[1])
            self.decay[:width], self.decay[-1] = self._motion.decay[0], self._motion.bias_decay

    @property
    def stage_seconds(self) -> float:
        return stage_seconds(self.problem, self.width)

    def vector(self, weights: Weights) -> Array:
        return np.concatenate([weights.theta.ravel(), weights.middle.ravel(), [0.0]])

    def weights(self, y: Array) -> Weights:
        """Views of `y`."""
        edge = self.problem.dimension * self.width
        return Weights(y[:edge].reshape(-1, self.width), y[edge:-1].reshape(-1, self.width, self.width))

    def at(self, y: Array) -> Pass:
        if self._last is None or self._last[0] is not y:
            self._last = y, Pass(self.profile, self.problem.features.inputs, self.weights(y))
        return self._last[1]

    def output(self, y: Array) -> Array:
        return self._alpha * self.at(y).mean_output + self.offset + y[-1]

    def push(self, y: Array, drive: Array, out: Array) -> Array:
        of_a, of_w = self._motion.gain[:2] / self._alpha
        self.at(y).write_velocity(of_a * drive, of_w * drive, self.weights(out))
        out[-1] = self._motion.bias_gain * drive.sum()
        return out

    def tangent(self, y: Array, direction: Array) -> Array:
        return self._alpha * self.at(y).tangent(self.weights(direction)) + direction[-1]

    def kernel_times(self, y: Array, drives: Array) -> Array:
        if len(drives) > self.width:  # the kernel would be larger than a matrix W
            return super().kernel_times(y, drives)
        return (self.at(y).tangent_kernel(*self._motion.gain[:2]) + self._motion.bias_gain) @ drives

    def linearise_stages(self, size: int, reduced: bool) -> float:
        return size if self.problem.equation.size > self.width else 1.0

    def relative_error(self, y: Array, error: Array) -> float:
        """Of θ. An error in W is small beside W(0) in the "mup" scaling, so it counts by what it does to the output."""
        theta, wrong = self.weights(y).theta, self.weights(error).theta
        return float(np.linalg.norm(wrong) / (np.linalg.norm(theta) or 1.0) / _WEIGHT_SLACK)

    def noise(self, seed: tuple[int, ...]) -> Array:
        return np.zeros(self._size)  # `check_deep` allows none

    def rows(self, y: Array, momentum: Array | None = None) -> tuple[Array, dict[str, Array]]:
        share, rows = self.ranks.share(self.width), dict[str, Array]()
        for prefix, vector in {"": y, "momentum_": momentum}.items():
            if vector is not None:
                theta, middle = self.weights(vector)
                rows |= {f"{prefix}theta": theta.T[share], f"{prefix}middle": middle.transpose(1, 0, 2)[share]}
        return self.keys, rows

    def from_rows(self, shards: Shards, momentum: bool = False) -> Array:
        theta, middle = (shards.take(f"{'momentum_' * momentum}{name}") for name in Weights._fields)
        return self.vector(Weights(theta.T, middle.transpose(1, 0, 2)))
