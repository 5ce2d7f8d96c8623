"""What a process must satisfy before anything is computed from it."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from meanfield.arrays import Array, finite_array
from meanfield.errors import InputError
from meanfield.model.messages import listing
from meanfield.model.processes import chain
from meanfield.model.processes.choices import Choices
from meanfield.model.processes.transitions import Transitions, without_round_off

EXACT_SUM = 1e-12  # probabilities that sum to one this closely are left as they are
_SOUND_SUM = 1e-9  # the readers normalise, so a larger gap is a mistake and not round-off
_SHOWN_CLASSES = 6


def checked_law(weights: ArrayLike | None, name: str, states: Sequence[str]) -> Array | None:
    """The `weights` on the `states`, normalised."""
    if weights is None:
        return None
    law = without_round_off(finite_array(weights, name))
    if law.shape != (len(states),):
        raise InputError(f"{name} has shape {law.shape}. Give one weight for each of the {len(states):,} states.")
    if law.min() < 0:
        raise InputError(f"{name} is {law.min()} at state {states[int(law.argmin())]}. Give no negative weight.")
    if not 0 < law.sum() < np.inf:
        raise InputError(f"{name} sums to {law.sum()}. Give at least one state a positive weight.")
    return law if abs(law.sum() - 1) <= EXACT_SUM else law / law.sum()


def check_transitions(transitions: Transitions, choices: Choices | None, states: Sequence[str]) -> None:
    transitions.check(len(states))
    total = np.bincount(transitions.source, transitions.probability, len(states))
    worst = int(np.abs(total - 1).argmax())
    if abs(total[worst] - 1) > _SOUND_SUM:
        raise InputError(f"The probabilities of state {states[worst]} sum to {total[worst]}. Make it 1.")
    if choices is not None:
        moves = choices.moves.scaled(choices.share[choices.moves.source])
        made = replace(moves, source=choices.state[moves.source]).take(moves.probability > 0)
        if not all(map(np.array_equal, vars(made).values(), vars(transitions).values())):
            raise InputError("The transitions are not those that the actions make. Replace choices too, or with None.")


def check_episodes_end(restarted: sparse.csr_array, states: Sequence[str]) -> None:
    """`restarted` is the chain with one more state, which an episode's end leads to."""
    endless = np.flatnonzero(~chain.reachable(restarted.T, np.array([len(states)])))
    if len(endless):
        raise InputError(
            f"process.gamma is 1, but no episode ever terminates from {listing(states, endless)}, so V* is "
            "not defined. Give a gamma below 1, or mark the transitions that end an episode as terminated."
        )


def several_classes(classes: list[Array], states: Sequence[str]) -> InputError:
    shown = "; ".join(f"{{{listing(states, members)}}}" for members in classes[:_SHOWN_CLASSES])
    return InputError(
        f"The chain has {len(classes):,} closed classes, so its invariant law is not unique: "
        f"{shown}{'; …' if len(classes) > _SHOWN_CLASSES else ''}. Give the states a start or a mu, "
        "or mark the transitions that end an episode as terminated."
    )
