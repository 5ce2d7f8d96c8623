"""A cloud of neurons as a learner: y is θ (d, n) row by row, and then the output bias."""

from dataclasses import dataclass

import numpy as np

from meanfield.arrays import Array
from meanfield.compute.compiling import compiled
from meanfield.compute.ranks import Ranks
from meanfield.compute.shards import Shards
from meanfield.model.problem import Problem
from meanfield.solvers.clouds.curvature import contraction_roots, hessians
from meanfield.solvers.clouds.flow import Flow
from meanfield.solvers.work import stage_seconds
from meanfield.stepping.learning.learner import Learner
from meanfield.stepping.schemes import Solve

_POSITION_SLACK = 10.0  # errors of single neurons mostly cancel in V, so they may be this much larger
_MOMENT_SLACK = 3.0  # the moments' tolerance is at least this many times that of V
_NEGLIGIBLE_MOMENT = 1e-6  # of its first value: a moment that decays below this is judged absolutely
_MOST_CURVED = 8  # parameters; with more, only the coupling is implicit
_NOISE_BLOCK = 4096  # neurons for each random stream, so that a rank draws little more than its own
# In stages: a table of σ for dense products, and those products for each output of a whole kernel or each mode.
_TABLE_STAGES, _STAGES_PER_OUTPUT, _STAGES_PER_MODE = 3.0, 0.08, 0.1
_CURVATURE_PAIRS = 5  # for each entry of a neuron's Hessian
_STAGES_PER_TERM = 0.015  # for each output and parameter of a kernel along the neurons' own axes


@dataclass(frozen=True, eq=False)
class Cloud:
    """This rank's neurons: `theta` (n, d), their `weights` (n,), and their consecutive `keys` in the whole cloud."""

    theta: Array
    weights: Array
    keys: Array
    mirrored: bool = False  # neuron 2i + 1 mirrors 2i in a, and so does its noise

    @classmethod
    def of(cls, theta: Array) -> "Cloud":
        """A whole network (N, d) on one rank."""
        return cls(theta, np.full(len(theta), 1 / len(theta)), np.arange(len(theta)))


def flattened(theta: Array, bias: float = 0.0) -> Array:
    """y from neurons (d, n)."""
    return np.append(theta, float(bias))


def least_moments(problem: Problem) -> Array:
    """(d,): added to each E θ_j² wherever an error is taken relative to it."""
    first = problem.initial.mean**2 + problem.initial.std**2
    return _NEGLIGIBLE_MOMENT * np.where(first > 0, first, _NEGLIGIBLE_MOMENT * (first.max() or 1.0))


class CloudLearner(Learner):
    def __init__(self, problem: Problem, cloud: Cloud, ranks: Ranks | None = None) -> None:
        self.problem, self.keys, self._mirrored = problem, cloud.keys, cloud.mirrored
        self.flow = Flow(problem, cloud.weights, ranks)
        self.ranks, self.is_smooth = self.flow.ranks, not problem.features.has_kinks
        self._motion = motion = problem.equation.motion
        self._shape = problem.dimension, len(cloud.weights)
        self._neurons, self._least_moments = int(self.ranks.sum(len(cloud.weights))), least_moments(problem)
        self._gain = None if (motion.gain == 1).all() else motion.gain[:, None]
        if motion.decay.any() or motion.bias_decay:
            self.decay = flattened(motion.decay.repeat(len(cloud.weights)), motion.bias_decay)
        # Single neurons' positions mean little where they slide on kinks or are shaken by noise.
        self._follows_neurons = self.is_smooth and not problem.equation.is_noisy
        self._is_curved = self._follows_neurons and problem.dimension <= _MOST_CURVED
        self._last = np.empty(0), np.empty(0)

    def theta(self, y: Array) -> Array:
        """A view (d, n). It is the same array for the same `y`, which lets the flow remember σ."""
        if y is not self._last[0]:
            self._last = y, self._columns(y)
        return self._last[1]

    @property
    def stage_seconds(self) -> float:
        return stage_seconds(self.problem, self._neurons, self.flow.responses.counted_states)

    def output(self, y: Array) -> Array:
        output = self.flow.output(self.theta(y))
        return output + y[-1] if y[-1] else output

    def push(self, y: Array, drive: Array, out: Array) -> Array:
        velocity = self.flow.velocity(self.theta(y), drive, self._columns(out))
        if self._gain is not None:
            velocity *= self._gain
        out[-1] = self._motion.bias_gain and self._motion.bias_gain * drive.sum()
        return out

    def tangent(self, y: Array, direction: Array) -> Array:
        return self.flow.tangent(self.theta(y), self._columns(direction)) + direction[-1]

    def noise(self, seed: tuple[int, ...]) -> Array:
        (size, count), twins, out = self._shape, 2 if self._mirrored else 1, np.zeros(np.prod(self._shape) + 1)
        first = int(self.keys[0]) // twins if len(self.keys) else 0
        stop, columns = first + count // twins, self._columns(out)
        for block in range(first // _NOISE_BLOCK, -(-stop // _NOISE_BLOCK)):
            origin = block * _NOISE_BLOCK
            low, high = max(first, origin), min(stop, origin + _NOISE_BLOCK)
            normals = np.random.default_rng([*seed, block, 1]).standard_normal((high - origin, size))[low - origin :]
            for twin in range(twins):
                columns[:, (low - first) * twins + twin : (high - first) * twins : twins] = normals.T
        if self._mirrored:
            columns[0, 1::2] *= -1
        columns *= np.sqrt(2 * self._motion.diffusion)[:, None]
        return out

    def relative_error(self, y: Array, error: Array) -> float:
        sums = _error_sums(self.theta(y), self._columns(error), self.flow.weights, self._least_moments.sum())
        moments, shifts, squares, growths = self.ranks.sum(sums)
        moments = moments + self._least_moments
        # Each neuron's growth counts whatever its weight, since the lightest may come to carry the output.
        in_moments = max(np.abs(2 * shifts / moments).max(), abs(2 * growths.sum()) / self._neurons) / _MOMENT_SLACK
        if self._follows_neurons:
            return float(max(in_moments, np.sqrt(squares.sum() / moments.sum()) / _POSITION_SLACK))
        return float(in_moments)

    def rows(self, y: Array, momentum: Array | None = None) -> tuple[Array, dict[str, Array]]:
        rows = {"theta": self._columns(y).T, "weight": self.flow.weights}
        return self.keys, rows if momentum is None else rows | {"momentum": self._columns(momentum).T}

    def from_rows(self, shards: Shards, momentum: bool = False) -> Array:
        if not momentum:
            self.flow = Flow(self.problem, shards.take("weight", self.keys), self.ranks)
        return flattened(shards.take("momentum" if momentum else "theta", self.keys).T)

    def kernel_times(self, y: Array, drives: Array) -> Array:
        return self.flow.kernel_times(self.theta(y), drives)

    def linearise(self, y: Array, drive: Array, dt: float, drives: Array | None) -> tuple[Solve, Array]:
        motion, theta = self._motion, self.theta(y)
        bias_part = 1 / (1 + dt * motion.bias_decay)
        if self._is_curved:
            # In units of √gain the Jacobian is symmetric.
            root = np.sqrt(motion.gain)
            scaled, decay = np.outer(root, root)[..., None], np.diag(motion.decay)[..., None]
            axes = contraction_roots(dt * (scaled * hessians(self.flow, theta, drive) - decay)).swapaxes(0, 1)
            moves = root[:, None] * axes
            own = np.einsum("ijn,ikn->jkn", moves, axes / np.where(root > 0, root, 1.0)[:, None])
            kernel = self.flow.kernel_along(theta, moves, drives)
        else:
            own = 1 / (1 + dt * motion.decay)
            kernel = self.flow.kernel(theta, own * motion.gain, drives)

        def damped(direction: Array) -> Array:
            columns = self._columns(direction)
            columns = np.einsum("jkn,kn->jn", own, columns) if self._is_curved else own[:, None] * columns
            return flattened(columns, bias_part * direction[-1])

        totals = np.ones(len(drive)) if drives is None else drives.sum(axis=0)
        return damped, kernel + bias_part * motion.bias_gain * np.outer(totals, totals)

    def linearise_stages(self, size: int, reduced: bool) -> float:
        products = size * (_STAGES_PER_MODE if reduced else _STAGES_PER_OUTPUT)
        if not self._is_curved:
            return (_TABLE_STAGES + products) * self.flow.responses.table_work
        parameters = self._shape[0]
        per_neuron = _CURVATURE_PAIRS * parameters**2 / (self.problem.equation.size + 4 * parameters)
        return 1 + (products if reduced else _STAGES_PER_TERM * size * parameters) + parameters + per_neuron

    def _columns(self, y: Array) -> Array:
        return y[:-1].reshape(self._shape)


@compiled(error_model="numpy", fastmath={"reassoc", "contract"})
def _error_sums(theta: Array, error: Array, weights: Array, least: float) -> Array:
    """For each parameter: E θ², E θe and E e² for the `error` e, and the unweighted sum of θe / |θ|²."""
    size, count = theta.shape
    sums, inverse = np.empty((4, size)), np.full(count, least)
    for j in range(size):
        for i in range(count):
            inverse[i] += theta[j, i] * theta[j, i]
    for i in range(count):
        inverse[i] = 1 / inverse[i]
    for j in range(size):
        moment = shift = square = growth = 0.0
        for i in range(count):
            moment += weights[i] * theta[j, i] * theta[j, i]
            shift += weights[i] * theta[j, i] * error[j, i]
            square += weights[i] * error[j, i] * error[j, i]
            growth += inverse[i] * theta[j, i] * error[j, i]
        sums[0, j], sums[1, j], sums[2, j], sums[3, j] = moment, shift, square, growth
    return sums
