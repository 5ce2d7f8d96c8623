"""A process from arrays, dense or sparse."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from meanfield.arrays import Array
from meanfield.errors import InputError
from meanfield.model import checks
from meanfield.model.processes.decisions import ROUNDING, Actions, Decisions, Policy, numbered
from meanfield.model.processes.process import Process
from meanfield.model.processes.soundness import EXACT_SUM
from meanfield.model.processes.transitions import (
    SINGLE_ROUND_OFF,
    TERMINATED,
    Transitions,
    check_size,
    without_round_off,
)
from meanfield.readers.processes.actions import from_decisions
from meanfield.readers.processes.layouts import Pairs, as_pairs, plain_array

_ROUNDED_DECIMALS = range(3, 12)  # with fewer, a shortfall is plainly meant; with more, it is round-off


def from_arrays(
    P: Any,
    R: Any,
    states: ArrayLike,
    gamma: float,
    *,
    policy: Policy = None,
    actions: Actions = None,
    action_names: Sequence[str] | None = None,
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
    final = np.zeros(size, bool) if terminal is None else plain_array(terminal)
    if final.shape != (size,) or final.dtype != bool:
        raise InputError(
            f"terminal is {final.dtype} of shape {final.shape}. Give {size:,} booleans, one for each state."
        )
    row, moves = _moves(pairs, final, checks.flag(episodic, "episodic"))
    action = None if pairs.action is None else pairs.action[row]
    count = 0 if pairs.action is None else pairs.action.max() + 1
    labels = distinct_names(action_names, count, "action_names", "actions")
    decisions = Decisions(moves, states, distinct_names(names, size), action, labels, start, mu)
    return from_decisions(decisions, gamma, policy, actions)


def distinct_names(names: Any, count: int, option: str = "names", things: str = "states") -> tuple[str, ...]:
    if names is None:
        return numbered(count)
    listed = names.ravel().tolist() if isinstance(names, np.ndarray) else names if np.iterable(names) else [names]
    texts = tuple(name.decode(errors="replace") if isinstance(name, bytes) else str(name) for name in listed)
    if len(texts) != count or len(set(texts)) != count:
        raise InputError(
            f"{option} has {len(set(texts)):,} distinct entries. Give one for each of the {count:,} {things}."
        )
    return texts


def _moves(pairs: Pairs, final: Array, episodic: bool) -> tuple[Array, Transitions]:
    """The transitions, and the pair that each belongs to."""
    entries, count = pairs.P.tocoo(), len(pairs.state)
    by_pair = pairs.R.ndim == 1
    allowed = np.ones(count, bool)
    if pairs.action is not None and not sparse.issparse(pairs.R):
        allowed = ~np.isneginf(pairs.R).reshape(count, -1).all(axis=1)
    stops = final[pairs.state]
    entries.data = without_round_off(entries.data)
    kept = (allowed & ~stops)[entries.row] & (entries.data != 0)
    row, target, probability = entries.row[kept], entries.col[kept].astype(np.int64), entries.data[kept]
    reward = pairs.R[row] if by_pair else pairs.R[row, target]
    reward = reward.toarray() if sparse.issparse(reward) else reward

    # One more transition for each pair ends the episode. Listing it with probability 0 gets an empty row reported.
    lacking = 1 - np.bincount(row, probability, count)
    ending = _endings(lacking, row, probability, pairs) if episodic else 1.0 * stops
    extra = np.flatnonzero((allowed | stops) & ((ending > 0) | (lacking == 1)))
    last_reward = np.where(stops, 0.0, pairs.R if by_pair else 0.0)
    row = np.append(row, extra)
    return row, Transitions(
        pairs.state[row],
        np.append(np.where(final[target], TERMINATED, target), np.full(len(extra), TERMINATED)),
        np.append(probability, ending[extra]),
        np.append(reward, last_reward[extra]),
    )


def _endings(lacking: Array, row: Array, probability: Array, pairs: Pairs) -> Array:
    """What each row is `lacking` of one, where that is more than the way that P was stored can explain."""
    # Single precision shows in the entries even after they were converted.
    with np.errstate(over="ignore"):
        single = (probability == probability.astype(np.float32)).all()
    ending = np.where(lacking > max(EXACT_SUM, pairs.precision, SINGLE_ROUND_OFF * single), lacking, 0.0)
    decimals = next((d for d in range(_ROUNDED_DECIMALS.stop) if _has_decimals(probability, d, single)), 0)
    rounding = np.bincount(row, minlength=len(lacking)) * 10.0**-decimals / 2 if decimals in _ROUNDED_DECIMALS else 0
    excess = -2 * lacking.min()  # only rounding can take a sum above one
    doubtful = np.flatnonzero((ending > 0) & (ending + EXACT_SUM < np.minimum(np.maximum(rounding, excess), ROUNDING)))
    if len(doubtful):
        raise InputError(
            f"The row of P for state {pairs.state[doubtful[0]]} lacks {ending[doubtful[0]]:.3g} of one, which may be "
            "rounding or the end of an episode. Normalise the rows that end none, or end episodes in a terminal state."
        )
    return ending


def _has_decimals(probability: Array, count: int, single: bool) -> bool:
    return np.allclose(probability, probability.round(count), rtol=SINGLE_ROUND_OFF / 8 if single else 1e-15, atol=0)
