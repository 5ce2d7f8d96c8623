"""Gradient descent on the squared residual, where the gradient also passes through the next state's value."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from meanfield.arrays import Array
from meanfield.model.processes.process import TERMINATED, Process
from meanfield.model.processes.sampling import Sampler
from meanfield.model.rules.drive import AffineDrive, Drive, product_with
from meanfield.model.rules.td import TD, residual_matrix, sampled_residual


@dataclass(frozen=True)
class ResidualGradient:
    """Gradient descent on ½‖δ‖²_μ: α c = (I − γP)ᵀ(μ ⊙ δ)."""

    def drive(self, process: Process) -> Drive:
        return _Descent(process, residual_matrix(process), process.r, process.mu, second_successor=True)


@dataclass(frozen=True)
class AttachedTarget:
    """Gradient descent on the mean square of the sampled δ, which is what a forgotten `detach` gives."""

    def drive(self, process: Process) -> Drive:
        moves = process.transitions
        rows, on = np.arange(len(moves.source)), moves.target != TERMINATED
        shape = (len(rows), process.size)
        here = sparse.csr_array((np.ones(len(rows)), (rows, moves.source)), shape)
        there = sparse.csr_array((np.ones(on.sum()), (rows[on], moves.target[on])), shape)
        weights = process.mu[moves.source] * moves.probability
        return _Descent(process, here - process.gamma * there, moves.reward, weights, second_successor=False)


class _Descent(AffineDrive):
    """Descent on ½ Σ weights × (reward − residual V)². The exact gradient's two factors need independent successors."""

    def __init__(
        self, process: Process, residual: sparse.sparray, reward: Array, weights: Array, second_successor: bool
    ) -> None:
        weighted = residual.T @ sparse.diags_array(weights)
        super().__init__(process, weighted @ reward, product_with(weighted @ residual))
        self._second_successor = second_successor

    def with_target(self, target: Array) -> Drive:
        return TD().drive(self.process).with_target(target)  # no gradient passes through a fixed target

    def sampled(self, output: Array, sampler: Sampler, rng: np.random.Generator) -> Array:
        process = self.process
        move = sampler.transitions(process, rng)
        state, delta = process.transitions.source[move], sampled_residual(process, move, output)
        following = process.transitions.target[process.draw_transitions(state, rng) if self._second_successor else move]
        on = following != TERMINATED
        onward = np.bincount(following[on], delta[on], process.size)
        return (np.bincount(state, delta, process.size) - process.gamma * onward) / sampler.batch
