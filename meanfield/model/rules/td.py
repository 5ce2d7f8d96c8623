"""Temporal-difference learning."""

from copy import copy
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import sparse

from meanfield.arrays import Array
from meanfield.model import checks
from meanfield.model.processes.linear import inverse
from meanfield.model.processes.process import TERMINATED, Process
from meanfield.model.processes.sampling import Sampler
from meanfield.model.rules.drive import AffineDrive, Drive, Linear, product_with, times_rows


@dataclass(frozen=True)
class TD:
    """TD(λ): α c = μ ⊙ (I − λγP)⁻¹ δ, with δ = r + γPV − V. At γ = 0 it is regression on r."""

    lambda_: float = 0.0

    def __post_init__(self) -> None:
        vars(self)["lambda_"] = checks.number(self.lambda_, "learning.lambda", 0, 1)

    def drive(self, process: Process) -> Drive:
        return _TDDrive(process, self.lambda_)


class _TDDrive(AffineDrive):
    def __init__(self, process: Process, lambda_: float) -> None:
        self._lambda = lambda_
        self._target: Array | None = None
        self._weigh: Linear = partial(times_rows, process.mu)  # δ ↦ α c
        residual = residual_matrix(process)
        matrix = product_with(sparse.diags_array(process.mu) @ residual)
        if lambda_:
            trace = inverse(lambda_ * process.gamma * process.P)
            self._weigh = lambda delta: times_rows(process.mu, trace(delta))
            matrix = lambda value: self._weigh(residual @ value)  # noqa: E731
        super().__init__(process, self._weigh(process.r), matrix)

    def with_target(self, target: Array) -> Drive:
        held = copy(self)
        held.offset, held.matrix, held._target = self._weigh(self.process.bellman(target)), self._weigh, target
        return held

    def sampled(self, output: Array, sampler: Sampler, rng: np.random.Generator) -> Array:
        process, total = self.process, np.zeros(len(output))
        move = sampler.transitions(process, rng)
        origin = process.transitions.source[move]
        # Going on with probability λγ after each move sums the δ along a path with weights (λγ)^k.
        while len(move):
            total += np.bincount(origin, sampled_residual(process, move, output, self._target), process.size)
            following = process.transitions.target[move]
            goes_on = (following != TERMINATED) & (rng.random(len(move)) < self._lambda * process.gamma)
            origin, move = origin[goes_on], process.draw_transitions(following[goes_on], rng)
        return total / sampler.batch


def residual_matrix(process: Process) -> sparse.csr_array:
    """I − γP, so that δ = r − (I − γP) V."""
    return sparse.eye_array(process.size, format="csr") - process.gamma * process.P


def sampled_backup(process: Process, move: Array, value: Array) -> Array:
    """r + γ V(s′) of the transitions `move`."""
    following = process.transitions.target[move]
    return process.transitions.reward[move] + process.gamma * np.where(following == TERMINATED, 0.0, value[following])


def sampled_residual(process: Process, move: Array, value: Array, target: Array | None = None) -> Array:
    """δ of the transitions `move`."""
    return sampled_backup(process, move, value if target is None else target) - value[process.transitions.source[move]]
