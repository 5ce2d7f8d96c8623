"""A Markov reward process: the chain that a decision process becomes under a fixed policy."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from meanfield.arrays import Array, finite_array
from meanfield.errors import InputError
from meanfield.model import checks
from meanfield.model.messages import listing
from meanfield.model.processes import chain, linear, soundness
from meanfield.model.processes.choices import Choices
from meanfield.model.processes.transitions import TERMINATED as TERMINATED
from meanfield.model.processes.transitions import Transitions as Transitions
from meanfield.model.processes.transitions import cumulative_table

LARGEST_INPUT = 1e12  # beside a larger one, a bias is lost in round-off
_ROUNDED_MU = 1e-3  # an invariant law that was typed to a few digits is invariant this closely


@dataclass(frozen=True)
class Origin:
    """The [process] section that a process was read from, and what its files held, by key."""

    section: Mapping[str, Any]
    files: Mapping[str, bytes] = field(repr=False)


@dataclass(frozen=True, eq=False, repr=False)
class Process:
    """S states with `inputs` of shape (S, k). `start` and `given_mu` are weights on them, normalised here.

    Build one with `from_arrays`, `from_tables`, `from_gymnasium`, `from_kernel`, `from_data` or `mf.builtins`.
    """

    transitions: Transitions
    inputs: Array
    gamma: float
    names: tuple[str, ...]
    start: Array | None = None
    given_mu: Array | None = None
    remarks: tuple[str, ...] = ()  # the reader's part of `notes`
    choices: Choices | None = None  # the actions, where there are any
    origin: Origin | None = field(default=None, init=False)  # replace() drops it, so it is never out of date

    def __post_init__(self) -> None:
        checks.instance(self.transitions, "transitions", Transitions, "mf.Process.from_arrays(...) builds for you")
        inputs = finite_array(self.inputs, "states", LARGEST_INPUT)
        inputs = inputs[:, None] if inputs.ndim == 1 else inputs
        if inputs.ndim != 2 or len(inputs) != len(self.names) or not inputs.shape[1]:
            raise InputError(
                f"states has shape {inputs.shape}, but the process has {len(self.names):,} states. "
                "Give one row of inputs for each."
            )
        gamma = finite_array(self.gamma, "process.gamma")
        if gamma.ndim or not 0 <= gamma <= 1:
            raise InputError(f"process.gamma is {self.gamma}. Give a discount from 0 to 1.")
        object.__setattr__(self, "inputs", inputs)
        object.__setattr__(self, "gamma", float(gamma))
        object.__setattr__(self, "start", soundness.checked_law(self.start, "start", self.names))
        object.__setattr__(self, "given_mu", soundness.checked_law(self.given_mu, "mu", self.names))
        soundness.check_transitions(self.transitions, self.choices, self.names)
        if self.gamma == 1:
            soundness.check_episodes_end(self._restarted, self.names)
        if self.start is None and self.given_mu is None and self._labels.max() > 0:
            raise soundness.several_classes(self.closed_classes, self.names)

    @staticmethod
    def from_arrays(P: Any, R: Any, states: ArrayLike, gamma: float, **options: Any) -> "Process":
        """From dense or sparse arrays. For layouts and options, see docs/processes.md."""
        from meanfield.readers.processes.arrays import from_arrays

        return checks.called(from_arrays, P, R, states, gamma, **options)

    @staticmethod
    def from_tables(transitions: Any, states: Any, gamma: float, policy: Any = None, actions: Any = None) -> "Process":
        """From a table of transitions and a table of states, each a path or a pandas DataFrame."""
        from meanfield.readers.processes.tables import from_tables

        return from_tables(transitions, states, gamma, policy, actions)

    @staticmethod
    def from_data(points: Any, targets: ArrayLike | None = None, weights: ArrayLike | None = None) -> "Process":
        """Regression, from a table, or from the inputs (n,) or (n, k) and their `targets` (n,)."""
        from meanfield.readers.processes.data import from_data

        return from_data(points, targets, weights)

    @staticmethod
    def from_decisions(decisions: Any, gamma: float, policy: Any = None, actions: Any = None) -> "Process":
        """From the `Decisions` that a reader or a builtin lists, with a policy and actions in any of their forms."""
        from meanfield.readers.processes.actions import from_decisions

        return from_decisions(decisions, gamma, policy, actions)

    @staticmethod
    def from_gymnasium(environment: Any, gamma: float, **options: Any) -> "Process":
        """From a tabular environment or its id. See `meanfield.readers.processes.gym.from_gymnasium`."""
        from meanfield.readers.processes.gym import from_gymnasium

        return from_gymnasium(environment, gamma, **options)

    @staticmethod
    def from_kernel(density: Any, reward: Any, box: ArrayLike, nodes: Any, gamma: float, **options: Any) -> "Process":
        """From a continuous state space, by quadrature. See `meanfield.readers.processes.quadrature.from_kernel`."""
        from meanfield.readers.processes.quadrature import from_kernel

        return checks.called(from_kernel, density, reward, box, nodes, gamma, **options)

    def __repr__(self) -> str:
        return f"<Process: {self.size:,} states, {len(self.transitions.source):,} transitions, γ = {self.gamma:g}>"

    @property
    def size(self) -> int:
        return len(self.inputs)

    @cached_property
    def P(self) -> sparse.csr_array:
        """The chain, (S, S). A row lacks the probability that the episode ends."""
        moves = self.transitions
        on = (moves.target != TERMINATED) & (moves.probability > 0)
        ends = moves.source[on].astype(np.int32), moves.target[on].astype(np.int32)
        return sparse.csr_array((moves.probability[on], ends), (self.size,) * 2)

    @cached_property
    def r(self) -> Array:
        """The mean reward of a step from each state."""
        moves = self.transitions
        return np.bincount(moves.source, moves.probability * moves.reward, self.size)

    @cached_property
    def termination(self) -> Array:
        """The probability that a step from each state ends the episode."""
        moves = self.transitions
        return np.bincount(moves.source, moves.probability * (moves.target == TERMINATED), self.size)

    @cached_property
    def true_value(self) -> Array:
        """V* = (I − γP)⁻¹ r."""
        try:
            return linear.solve(self.gamma * self.P, self.r)
        except linear.IllConditioned:
            raise InputError(
                f"V* cannot be computed reliably: at process.gamma = {self.gamma} the horizon is too long "
                "for this chain, or the rewards overflow. Lower gamma, or scale the rewards."
            ) from None

    @cached_property
    def mu(self) -> Array:
        """The law that states are sampled from: `given_mu`, or the long-run law of the chain with its restarts."""
        if self.given_mu is not None:
            return self.given_mu
        try:
            law = chain.long_run_law(self._restarted, self._labels, np.append(self.start_law, 0))[:-1]
        except linear.IllConditioned:
            raise InputError(
                "The invariant law cannot be computed reliably, as the chain mixes too slowly. Give it as mu."
            ) from None
        return law / law.sum()

    @cached_property
    def closed_classes(self) -> list[Array]:
        """The states of each closed class, with the restart after an episode counted as a transition."""
        label = self._labels[:-1]
        recurrent = np.flatnonzero(label != chain.TRANSIENT)
        ordered = recurrent[np.argsort(label[recurrent], kind="stable")]
        return sorted(np.split(ordered, np.bincount(label[recurrent]).cumsum()[:-1]), key=lambda states: states[0])

    @cached_property
    def notes(self) -> tuple[str, ...]:
        """What users should be told about how their process was understood."""
        if self.given_mu is not None:
            unseen, cause = np.flatnonzero(self.given_mu == 0), "as given"
        else:
            visited = chain.reachable(self._restarted, np.flatnonzero(self.start_law)) & (
                self._labels != chain.TRANSIENT
            )
            unseen, cause = np.flatnonzero(~visited[:-1]), "transient or never reached"
        if not len(unseen):
            return self.remarks
        count = f"{len(unseen):,} of {self.size:,} states"
        return (*self.remarks, f"μ = 0 at {count} ({cause}), so V is not learned there: {listing(self.names, unseen)}.")

    def bellman(self, value: Array) -> Array:
        """T V = r + γ P V."""
        return self.r + self.gamma * (self.P @ value)

    def norm(self, value: Array) -> Array:
        """The norm of L²(μ), along the last axis."""
        return np.sqrt(value**2 @ self.mu)

    def draw_states(self, n: int, rng: np.random.Generator) -> Array:
        """`n` independent states from μ."""
        return np.searchsorted(self._cumulative_mu, rng.random(n), "right")

    def draw_transitions(self, states: Array, rng: np.random.Generator) -> Array:
        """One transition out of each of `states`, as an index into `transitions`."""
        order, cumulative, first, last = self.cumulative_transitions
        low, high = cumulative[first[states]], cumulative[last[states] + 1]
        drawn = np.searchsorted(cumulative, low + (high - low) * rng.random(len(low)), "right") - 1
        return order[np.minimum(drawn, last[states])]

    @cached_property
    def _cumulative_mu(self) -> Array:
        cumulative = self.mu.cumsum()
        return cumulative / cumulative[-1]

    @cached_property
    def cumulative_transitions(self) -> tuple[Array, Array, Array, Array]:
        return cumulative_table(self.transitions.source, self.transitions.probability, self.size)

    @cached_property
    def path_starts(self) -> Array:
        """The cumulative law that a sampled path starts from: the start law, or μ where no episode ever ends."""
        return self.start_law.cumsum() if self.termination.any() else self._cumulative_mu

    @cached_property
    def is_on_policy(self) -> bool:
        """Whether μ is invariant, so that a path visits the states as μ weighs them."""
        moved = self.mu @ self.P + (self.mu @ self.termination) * self.start_law
        return self.given_mu is None or bool(np.abs(moved - self.mu).sum() < _ROUNDED_MU)

    @property
    def required_choices(self) -> Choices:
        if self.choices is None:
            raise InputError(
                "The process has no actions, and Q-learning and policy gradient need them. Give the transitions an "
                'action column, or use learning.rule = "td".'
            )
        return self.choices

    def with_actions(self, inputs: ArrayLike, names: Sequence[str] | None = None) -> "Process":
        """A copy whose actions enter the network by these `inputs`, one row for each, and not one-hot."""
        if names is not None:
            given, names = names, [str(name) for name in names] if np.iterable(names) else []
            if not names or len(set(names)) < len(names):
                raise checks.refusal(given, "names", "Give a list that names each action once.")
        choices = self.required_choices.with_inputs(finite_array(inputs, "actions", LARGEST_INPUT), names)
        # In the order of states and actions, however the process was built: stored outputs rely on it.
        order = np.lexsort((choices.action, choices.state))
        moves = replace(choices.moves, source=np.argsort(order)[choices.moves.source])
        choices = replace(choices, action=choices.action[order], share=choices.share[order], moves=moves)
        return replace(self, choices=choices)

    def with_rewards_scaled(self, factor: float) -> "Process":
        """A copy whose every reward is `factor` times as large."""

        def scaled(moves: Transitions) -> Transitions:
            return replace(moves, reward=factor * moves.reward)

        choices = self.choices and replace(self.choices, moves=scaled(self.choices.moves))
        return replace(self, transitions=scaled(self.transitions), choices=choices)

    @property
    def start_law(self) -> Array:
        return np.full(self.size, 1 / self.size) if self.start is None else self.start

    @cached_property
    def _restarted(self) -> sparse.csr_array:
        """P with one more state between an episode's end and the next start, which keeps it sparse."""
        ending, starting = sparse.csr_array(self.termination[:, None]), sparse.csr_array(self.start_law[None])
        return sparse.block_array([[self.P, ending], [starting, None]], format="csr")

    @cached_property
    def _labels(self) -> Array:
        return chain.closed_classes(self._restarted)
