"""The actions of a process. A choice is a pair (s, u) of a state and an action that it offers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.linalg.lapack import dgetrf, dgetrs

from meanfield.arrays import Array, finite_array
from meanfield.errors import InputError
from meanfield.model.messages import listing
from meanfield.model.processes import linear
from meanfield.model.processes.transitions import TERMINATED, Transitions

_DENSE_STATES = 200  # up to here, dense algebra costs less than the overhead of sparse


@dataclass(frozen=True, eq=False)
class Choices:
    """K choices, ordered by state. Arrays over choices have them along the last axis, unless said otherwise."""

    state: Array  # (K,)
    action: Array  # (K,): an index into `action_names`
    share: Array  # (K,): π_b(u | s), the process's own policy
    moves: Transitions  # P(s, u, s′), whose `source` is a choice
    action_names: tuple[str, ...]
    action_inputs: Array | None = None  # (A, m); one-hot where there are none

    def with_inputs(self, inputs: ArrayLike, names: Sequence[str] | None = None) -> "Choices":
        """The actions in the order of `names`, with one row of `inputs` for each."""
        names, rows = tuple(self.action_names if names is None else names), finite_array(inputs, "actions")
        rows = rows[:, None] if rows.ndim == 1 else rows
        if rows.ndim != 2 or len(rows) != len(names) or not rows.shape[1]:
            raise InputError(f"actions has shape {rows.shape}. Give one row of inputs for each of {listing(names)}.")
        index = {name: k for k, name in enumerate(names)}
        if missing := [name for name in self.action_names if name not in index]:
            raise InputError(f"The actions lack {listing(missing)}, which the transitions use. Add a row for each.")
        renumbered = np.array([index[name] for name in self.action_names])
        return replace(self, action=renumbered[self.action], action_names=names, action_inputs=rows)

    def inputs(self, of_states: Array) -> Array:
        """(K, k + m): the state's inputs, then the action's."""
        of_actions = np.eye(len(self.action_names)) if self.action_inputs is None else self.action_inputs
        return np.hstack([of_states[self.state], of_actions[self.action]])

    @cached_property
    def of_transition(self) -> Array:
        """The choice behind each transition of the process, which keeps the moves that π_b can make."""
        return self.moves.source[self.moves.probability * self.share[self.moves.source] > 0]

    @cached_property
    def P(self) -> sparse.csr_array:
        """(K, S)"""
        moves, on = self.moves, self.moves.target != TERMINATED
        shape = len(self.state), len(self.first)
        return sparse.csr_array((moves.probability[on], (moves.source[on], moves.target[on])), shape)

    @cached_property
    def r(self) -> Array:
        return np.bincount(self.moves.source, self.moves.probability * self.moves.reward, len(self.state))

    @cached_property
    def first(self) -> Array:
        """(S,): each state's first choice."""
        return np.flatnonzero(np.diff(self.state, prepend=-1))

    @cached_property
    def uniform(self) -> Array:
        """π̄ (K,)"""
        return 1 / np.bincount(self.state)[self.state]

    def expected(self, value: Array) -> Array:
        """P V, for V of shape (S,) or (S, n)."""
        return self._quick_P @ value

    def backup(self, value: Array, gamma: float) -> Array:
        return self.r + gamma * self.expected(value)

    def sum(self, values: Array) -> Array:
        """Over each state's actions."""
        return np.add.reduceat(values, self.first, axis=-1)

    def best(self, values: Array, softness: float) -> Array:
        """Each state's largest value, or β log Σ π̄ exp(values/β) for the `softness` β."""
        largest = np.maximum.reduceat(values, self.first, axis=-1)
        if not softness:
            return largest
        below = (values - largest[..., self.state]) / softness
        return largest + softness * np.log1p(self.sum(self.uniform * np.expm1(below)))

    def greedy(self, values: Array, softness: float) -> Array:
        """The policy that attains `best`. Ties share it evenly."""
        below = values - self.best(values, 0.0)[..., self.state]
        weights = np.exp(below / softness) if softness else 1.0 * (below == 0)
        return weights / self.sum(weights)[..., self.state]

    def chain(self, policy: Array) -> sparse.csr_array:
        """P_π (S, S)"""
        count = len(policy)
        return sparse.csr_array((policy, np.arange(count), np.append(self.first, count))) @ self.P

    def resolvent(self, policy: Array, gamma: float) -> Callable[[Array, bool], Array]:
        """Applies (I − γP_π)⁻¹, or its transpose, to an array of shape (S,) or (S, n)."""
        if len(self.first) > _DENSE_STATES:
            return self._systems.inverse(gamma * policy)
        factors, pivots, _ = dgetrf(np.eye(len(self.first)) - gamma * self.sum(self._quick_P.T * policy).T)
        return lambda right, transposed: dgetrs(factors, pivots, right, trans=int(transposed))[0]

    def table(self, values: Array) -> Array:
        """(..., state, action), with NaN where a state lacks the action."""
        table = np.full((*values.shape[:-1], len(self.first), len(self.action_names)), np.nan)
        table[..., self.state, self.action] = values
        return table

    @cached_property
    def _systems(self) -> "_Systems":
        return _Systems(self.P, self.state)

    @cached_property
    def _quick_P(self) -> Array | sparse.csr_array:
        return self.P.toarray() if len(self.first) <= _DENSE_STATES else self.P


class _Systems:
    """I − γP_π for any policy. Its entries are linear in π, which spares each one SciPy's sparse products and sums."""

    def __init__(self, P: sparse.csr_array, state: Array) -> None:
        moves, size = P.tocoo(), P.shape[1]
        diagonal = np.arange(size)
        places, entry = np.unique(
            np.append(moves.col.astype(np.int64) * size + state[moves.row], diagonal * (size + 1)), return_inverse=True
        )
        self._to_entries = sparse.csr_array((moves.data, (entry[: moves.nnz], moves.row)), (len(places), len(state)))
        self._identity = np.bincount(entry[moves.nnz :], minlength=len(places))
        self._like = sparse.csc_array((np.ones(len(places)), (places % size, places // size)), (size, size))
        self._inverter = linear.inverter(self._like)

    def inverse(self, discounted_policy: Array) -> Callable[..., Array]:
        entries, like = self._identity - self._to_entries @ discounted_policy, self._like
        return self._inverter(sparse.csc_array((entries, like.indices, like.indptr), like.shape))
