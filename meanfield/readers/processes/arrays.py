"""A process from arrays, dense or sparse."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from meanfield.arrays import Array
from meanfield.errors import InputError
from meanfield.model.processes.decisions import Decisions, Policy, numbered
from meanfield.model.processes.process import EXACT_SUM, Process
from meanfield.model.processes.transitions import TERMINATED, Transitions, check_size
from meanfield.readers.processes.layouts import Pairs, as_pairs


def from_arrays(
    P: Any,
    R: Any,
    states: ArrayLike,
    gamma: float,
    *,
    policy: Policy = None,
    layout: str | None = None,
    start: ArrayLike | None = None,
    mu: ArrayLike | None = None,
    names: Sequence[str] | None = None,
    terminal: ArrayLike | None = None,
    episodic: bool = False,
    s_indices: ArrayLike | None = None,
    a_indices: ArrayLike | None = None,
) -> Process:
    """`states` holds the inputs, (S,) or (S, k).

    P is (S, S); (A, S, S) as in pymdptoolbox; (S, A, S) as in QuantEcon; or (L, S) with `s_indices` and `a_indices`.
    R has one entry for each state, for each state and action (−inf if it is not allowed), or for each entry of P.
    An episode ends on entering a state of the mask `terminal` or, if `episodic`, with what a row of P lacks of one.
    """
    pairs = as_pairs(P, R, layout, s_indices, a_indices)
    size = pairs.P.shape[1]
    check_size(size, pairs.P.nnz)
    final = np.zeros(size, bool) if terminal is None else np.asarray(terminal)
    if final.shape != (size,) or final.dtype != bool:
        raise InputError(
            f"terminal is {final.dtype} of shape {final.shape}. Give {size:,} booleans, one for each state."
        )
    row, moves = _moves(pairs, final, episodic)
    action = None if pairs.action is None else pairs.action[row]
    actions = () if pairs.action is None else numbered(pairs.action.max() + 1)
    return Decisions(moves, states, state_names(names, size), action, actions, start, mu).under(policy, gamma)


def state_names(names: Any, size: int) -> tuple[str, ...]:
    if names is None:
        return numbered(size)
    texts = tuple(np.asarray(names, str).ravel().tolist())
    if len(texts) != size or len(set(texts)) != size:
        raise InputError(f"names has {len(set(texts)):,} distinct entries. Give one for each of the {size:,} states.")
    return texts


def _moves(pairs: Pairs, final: Array, episodic: bool) -> tuple[Array, Transitions]:
    """The transitions, and the pair that each belongs to."""
    entries, count = pairs.P.tocoo(), len(pairs.state)
    by_pair = pairs.R.ndim == 1
    allowed = ~np.isneginf(pairs.R) if by_pair and pairs.action is not None else np.ones(count, bool)
    stops = final[pairs.state]
    kept = (allowed & ~stops)[entries.row] & (entries.data != 0)
    row, target, probability = entries.row[kept], entries.col[kept].astype(np.int64), entries.data[kept]
    reward = pairs.R[row] if by_pair else pairs.R[row, target]
    reward = reward.toarray() if sparse.issparse(reward) else reward

    # One more transition for each pair ends the episode. Listing it with probability 0 gets an empty row reported.
    lacking = 1 - np.bincount(row, probability, count)
    ending = np.where((stops | episodic) & (lacking > EXACT_SUM), lacking, 0.0)
    extra = np.flatnonzero((allowed | stops) & ((ending > 0) | (lacking == 1)))
    last_reward = np.where(stops, 0.0, pairs.R if by_pair else 0.0)
    row = np.append(row, extra)
    return row, Transitions(
        pairs.state[row],
        np.append(np.where(final[target], TERMINATED, target), np.full(len(extra), TERMINATED)),
        np.append(probability, ending[extra]),
        np.append(reward, last_reward[extra]),
    )
