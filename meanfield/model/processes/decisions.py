"""A decision process as a reader found it, and the chain that a policy makes of it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from meanfield.arrays import Array, finite_array
from meanfield.errors import InputError
from meanfield.model.messages import listing, suggestion
from meanfield.model.processes.choices import Choices
from meanfield.model.processes.process import Process
from meanfield.model.processes.soundness import EXACT_SUM
from meanfield.model.processes.transitions import Transitions, without_round_off

ROUNDING = 0.005  # probabilities that sum to one this closely are renormalised

type Policy = str | Path | ArrayLike | PolicyRows | None
"""None or "uniform"; the path of a table; probabilities of shape (S, A); or the index of one action for each state."""

type Actions = str | Path | Mapping[Any, ArrayLike] | ArrayLike | None
"""The actions' inputs: None for one-hot; the path of a table; a row for each name; or an array (A,) or (A, m)."""


class PolicyRows(NamedTuple):
    """π(action | state) = probability. `place` says where the rows with some indices were written."""

    state: Array
    action: Array
    probability: Array
    place: Callable[[Array], str] = lambda rows: "policy"


@dataclass(frozen=True, eq=False)
class Decisions:
    """`moves` holds P(s, a, s′), and `action` each move's index into `action_names`. A choice is a pair (s, a)."""

    moves: Transitions
    inputs: ArrayLike
    names: tuple[str, ...]
    action: Array | None = None
    action_names: Sequence[str] = ()
    start: ArrayLike | None = None
    mu: ArrayLike | None = None
    remarks: tuple[str, ...] = ()
    place: Callable[[Array], str] = lambda rows: "P"
    """Where the moves with these indices were written, for messages."""

    def under(self, policy: PolicyRows | None, gamma: float) -> Process:
        """The chain under `policy`, or under the uniform one. `Process.from_decisions` takes any `Policy`."""
        self.moves.check(len(self.names))
        state, action, choice = self._choices
        offered = np.bincount(state, minlength=len(self.names))
        if not offered.all():
            stuck = listing(self.names, np.flatnonzero(offered == 0))
            raise InputError(
                f"{self.place(np.arange(0))}: no transition leaves {stuck}. "
                "Give each state its transitions, or leave a terminal state out and mark those into it as terminated."
            )
        factor, rounded = _normalising(choice, self.moves.probability, self.place, self._choice_name)
        share, said = (1 / offered[state], ()) if policy is None else self._shares(policy)
        exact = self.moves.scaled(factor)
        moves, choices = exact.scaled(share[choice]), None
        if self.action is not None:
            choices = Choices(state, action, share, replace(exact, source=choice), tuple(self.action_names))
        start = None if self.start is None else finite_array(self.start, "start")
        mu = None if self.mu is None else finite_array(self.mu, "mu")
        inputs, remarks = finite_array(self.inputs, "states"), (*self.remarks, *rounded, *said)
        return Process(moves.take(moves.probability > 0), inputs, gamma, self.names, start, mu, remarks, choices)

    @cached_property
    def _choices(self) -> tuple[Array, Array, Array]:
        """The state and the action of each choice, in increasing order, and the choice of each move."""
        count = len(self.action_names) or 1
        codes = self.moves.source.astype(np.int64) * count + (0 if self.action is None else self.action)
        distinct, choice = np.unique(codes, return_inverse=True)
        return distinct // count, distinct % count, choice

    def _choice_name(self, choice: int) -> str:
        state, action, _ = self._choices
        name = f"state {self.names[state[choice]]}"
        return name if self.action is None else f"{name} and action {self.action_names[action[choice]]}"

    def _shares(self, policy: PolicyRows) -> tuple[Array, tuple[str, ...]]:
        """π(a | s) for each choice, and a remark if it was renormalised."""
        state, action, probability, place = policy
        left_out = np.setdiff1d(np.arange(len(self.names)), state)
        if len(left_out):
            raise InputError(f"{place(np.arange(0))}: no action for {listing(self.names, left_out)}. Cover each state.")
        factor, rounded = _normalising(state, probability, place, lambda s: f"the actions of state {self.names[s]}")
        count = len(self.action_names)
        offered, wanted = self._choices[0] * count + self._choices[1], state * count + action
        choice = np.searchsorted(offered, wanted).clip(max=len(offered) - 1)
        absent = np.flatnonzero((offered[choice] != wanted) & (probability > 0))[:1]
        if len(absent):
            name, chosen = self.names[state[absent[0]]], self.action_names[action[absent[0]]]
            known = [self.action_names[a] for a in self._choices[1][self._choices[0] == state[absent[0]]]]
            raise InputError(f"{place(absent)}: state {name} has no action {chosen}. {suggestion(chosen, known)}")
        return np.bincount(choice, probability * factor, len(offered)), rounded

    def policy_rows(self, given: Any) -> PolicyRows:
        """From probabilities of shape (S, A), or the index of one action for each state."""
        if isinstance(given, PolicyRows):
            return given
        policy, size, count = finite_array(given, "policy"), len(self.names), len(self.action_names)
        if policy.shape == (size,) and np.isin(policy, np.arange(count)).all():
            return PolicyRows(np.arange(size), policy.astype(int), np.ones(size))
        policy = without_round_off(policy)
        if policy.shape != (size, count) or policy.min() < 0:
            raise InputError(
                f"policy has shape {policy.shape}, with entries from {policy.min(initial=0):g} to "
                f"{policy.max(initial=0):g}. Give probabilities of shape {(size, count)}, "
                f"or {size} actions from 0 to {count - 1}."
            )
        state, action = policy.nonzero()
        return PolicyRows(state, action, policy[state, action])


def numbered(count: int) -> tuple[str, ...]:
    """Names for states or actions that have only an index."""
    return tuple(map(str, range(count)))


def _normalising(
    group: Array, probability: Array, place: Callable[[Array], str], name: Callable[[int], str]
) -> tuple[Array, tuple[str, ...]]:
    """The factor on each probability that makes its group sum to one, and a remark if one was off by rounding."""
    total = np.bincount(group, probability)
    gap = np.abs(total - 1)
    worst = int(gap.argmax())
    if gap[worst] > ROUNDING + EXACT_SUM:
        others = np.count_nonzero(gap > ROUNDING + EXACT_SUM) - 1
        raise InputError(
            f"{place(np.flatnonzero(group == worst))}: the probabilities of {name(worst)} sum to {total[worst]:.6g}"
            f"{f' (and {others:,} other sums are off)' if others else ''}. Make them sum to 1, "
            "counting the transitions that end an episode."
        )
    factor = np.where(gap > EXACT_SUM, 1 / total, 1.0)[group]
    if gap[worst] <= 1e-9:
        return factor, ()
    return factor, (
        f"{place(np.arange(0))}: renormalised {np.count_nonzero(gap > 1e-9):,} of {len(total):,} sums of "
        f"probabilities. The furthest from 1 was {total[worst]:.10g}, for {name(worst)}.",
    )
