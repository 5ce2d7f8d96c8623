"""A Markov reward process: the chain that a decision process becomes under a fixed policy."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.sparse.linalg import spsolve

from meanfield.arrays import Array

TERMINATED = -1


@dataclass(frozen=True, eq=False)
class Transitions:
    """One entry per transition under the policy. `target` is TERMINATED where the episode ends."""

    source: Array
    target: Array
    probability: Array
    reward: Array


@dataclass(frozen=True, eq=False)
class Process:
    transitions: Transitions
    inputs: Array
    gamma: float
    names: tuple[str, ...]
    start: Array | None = None
    given_mu: Array | None = None
    notes: tuple[str, ...] = ()

    @classmethod
    def from_arrays(cls, P: ArrayLike, R: ArrayLike, states: ArrayLike, gamma: float) -> "Process":
        chain = sparse.coo_array(P)
        inputs = np.asarray(states, float).reshape(chain.shape[0], -1)
        moves = Transitions(chain.row, chain.col, chain.data, np.asarray(R, float)[chain.row])
        return cls(moves, inputs, gamma, tuple(f"s{i}" for i in range(len(inputs))))

    @property
    def size(self) -> int:
        return len(self.inputs)

    @cached_property
    def P(self) -> sparse.csr_array:
        moves = self.transitions
        on = moves.target != TERMINATED
        return sparse.csr_array((moves.probability[on], (moves.source[on], moves.target[on])), (self.size,) * 2)

    @cached_property
    def r(self) -> Array:
        moves = self.transitions
        return np.bincount(moves.source, moves.probability * moves.reward, self.size)

    @cached_property
    def true_value(self) -> Array:
        return spsolve(sparse.eye_array(self.size, format="csr") - self.gamma * self.P, self.r)

    @cached_property
    def mu(self) -> Array:
        if self.given_mu is not None:
            return self.given_mu
        chain = self.P.toarray()
        start = np.full(self.size, 1 / self.size) if self.start is None else self.start
        chain += np.outer(1 - chain.sum(1), start)
        return np.linalg.solve(np.eye(self.size) - chain.T + 1, np.ones(self.size))

    def bellman(self, value: Array) -> Array:
        return self.r + self.gamma * (self.P @ value)

    def norm(self, value: Array) -> Array:
        """The norm of L²(μ), along the last axis."""
        return np.sqrt(value**2 @ self.mu)

    def draw_states(self, n: int, rng: np.random.Generator) -> Array:
        """`n` independent states from μ."""
        return rng.choice(self.size, n, p=self.mu.clip(0))

    def draw_transitions(self, states: Array, rng: np.random.Generator) -> Array:
        """One transition out of each of `states`, as an index into `transitions`."""
        order, cumulative = self._transition_table
        return order[np.searchsorted(cumulative, states + rng.random(len(states)), "right").clip(0, len(order) - 1)]

    @cached_property
    def _transition_table(self) -> tuple[Array, Array]:
        order = np.argsort(self.transitions.source, kind="stable")
        return order, np.cumsum(self.transitions.probability[order])
