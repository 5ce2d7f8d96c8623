"""Learning rules. Each is an affine map from the value V to the drive c, one number per state."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy import sparse

from meanfield.arrays import Array
from meanfield.errors import InputError
from meanfield.model.linear import inverse
from meanfield.model.process import TERMINATED, Process

_DENSE_STATES = 128  # up to here, a dense product costs less than the overhead of a sparse one


@dataclass(frozen=True, eq=False)
class Drive:
    """c = offset − M V at α = 1. `coupling` applies M to an array of shape (S,) or (S, n)."""

    offset: Array
    coupling: Callable[[Array], Array]

    def __call__(self, value: Array) -> Array:
        return self.offset - self.coupling(value)


class Rule(Protocol):
    def drive(self, process: Process) -> Drive:
        """The expected drive."""

    def sampled_drive(self, process: Process, value: Array, batch: int, rng: np.random.Generator) -> Array:
        """An unbiased estimate of the drive from `batch` states drawn from μ."""


@dataclass(frozen=True)
class TD:
    """TD(λ): c = μ ⊙ (I − λγP)⁻¹ δ."""

    lambda_: float = 0.0

    def __post_init__(self) -> None:
        if not 0 <= self.lambda_ <= 1:
            raise InputError(f"learning.lambda is {self.lambda_}. Give a number from 0 to 1.")

    def drive(self, process: Process) -> Drive:
        weigh, residual = sparse.diags_array(process.mu), _one_minus(process.gamma, process)
        if self.lambda_ == 0:
            return _linear_drive(process.mu * process.r, weigh @ residual)
        trace = inverse(self.lambda_ * process.gamma * process.P)
        return Drive(process.mu * trace(process.r), lambda value: weigh @ trace(residual @ value))

    def sampled_drive(self, process: Process, value: Array, batch: int, rng: np.random.Generator) -> Array:
        # Going on with probability λγ after each move sums the δ along a path with weights (λγ)^k.
        origin = state = process.draw_states(batch, rng)
        total = np.zeros(process.size)
        while len(state):
            following, delta = _sampled_residual(process, value, state, rng)
            total += np.bincount(origin, delta, process.size)
            goes_on = (following != TERMINATED) & (rng.random(len(state)) < self.lambda_ * process.gamma)
            origin, state = origin[goes_on], following[goes_on]
        return total / batch


@dataclass(frozen=True)
class ResidualGradient:
    """Gradient descent on ½‖δ‖²_μ: c = (I − γP)ᵀ(μ ⊙ δ)."""

    def drive(self, process: Process) -> Drive:
        residual = _one_minus(process.gamma, process)
        weighted = residual.T @ sparse.diags_array(process.mu)
        return _linear_drive(weighted @ process.r, weighted @ residual)

    def sampled_drive(self, process: Process, value: Array, batch: int, rng: np.random.Generator) -> Array:
        # The two factors need independent successors, or the mean is AttachedTarget's.
        state = process.draw_states(batch, rng)
        _, delta = _sampled_residual(process, value, state, rng)
        other = process.transitions.target[process.draw_transitions(state, rng)]
        return _through_both_ends(process, state, other, delta) / batch


@dataclass(frozen=True)
class AttachedTarget:
    """Gradient descent on the mean square of the sampled δ, which is what a forgotten `detach` gives."""

    def drive(self, process: Process) -> Drive:
        moves = process.transitions
        rows, on = np.arange(len(moves.source)), moves.target != TERMINATED
        shape = (len(rows), process.size)
        here = sparse.csr_array((np.ones(len(rows)), (rows, moves.source)), shape)
        there = sparse.csr_array((np.ones(on.sum()), (rows[on], moves.target[on])), shape)
        residual = here - process.gamma * there
        weighted = residual.T @ sparse.diags_array(process.mu[moves.source] * moves.probability)
        return _linear_drive(weighted @ moves.reward, weighted @ residual)

    def sampled_drive(self, process: Process, value: Array, batch: int, rng: np.random.Generator) -> Array:
        state = process.draw_states(batch, rng)
        following, delta = _sampled_residual(process, value, state, rng)
        return _through_both_ends(process, state, following, delta) / batch


def _one_minus(factor: float, process: Process) -> sparse.csr_array:
    return sparse.eye_array(process.size, format="csr") - factor * process.P


def _linear_drive(offset: Array, coupling: sparse.sparray) -> Drive:
    matrix = coupling.toarray() if len(offset) <= _DENSE_STATES else coupling.tocsr()
    return Drive(offset, matrix.__matmul__)


def _sampled_residual(process: Process, value: Array, state: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    move = process.draw_transitions(state, rng)
    following = process.transitions.target[move]
    onward = np.where(following == TERMINATED, 0.0, value[following])
    return following, process.transitions.reward[move] + process.gamma * onward - value[state]


def _through_both_ends(process: Process, state: Array, following: Array, delta: Array) -> Array:
    on = following != TERMINATED
    return np.bincount(state, delta, process.size) - process.gamma * np.bincount(following[on], delta[on], process.size)
