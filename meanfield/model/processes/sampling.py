"""Where the batches of sampled training come from."""

from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from meanfield.arrays import Array
from meanfield.compute.compiling import compiled
from meanfield.model.processes.process import TERMINATED, Process
from meanfield.model.processes.transitions import cumulative_table


class Sampling(StrEnum):
    INDEPENDENT = "independent"
    TRAJECTORY = "trajectory"


@dataclass
class Sampler:
    """Batches of independent transitions, or the next ones of one path. `state` is where that path has got to."""

    batch: int
    sampling: Sampling = Sampling.INDEPENDENT
    state: int = TERMINATED  # the path then goes on from the start law

    def transitions(self, process: Process, rng: np.random.Generator) -> Array:
        """One batch under the process's own policy, as indices into `process.transitions`."""
        if self.sampling == Sampling.INDEPENDENT:
            return process.draw_transitions(process.draw_states(self.batch, rng), rng)
        table, target = process.cumulative_transitions, process.transitions.target
        moves, self.state = _walk(self.state, *table, target, process.path_starts, 1.0, rng.random((self.batch, 3)))
        return moves

    def choices(self, process: Process, policy: Array, occupancy: Array, rng: np.random.Generator) -> Array:
        """One batch of choices under `policy`, whose discounted law of states is `occupancy`.

        A path restarts with probability 1 − γ after each step, which gives it that law in the long run.
        """
        choices = process.required_choices
        if self.sampling == Sampling.INDEPENDENT:
            cumulative = (occupancy[choices.state] * policy).cumsum()
            return np.searchsorted(cumulative / cumulative[-1], rng.random(self.batch), "right")
        moves, draws = choices.moves, rng.random((self.batch, 3))
        table = cumulative_table(choices.state[moves.source], moves.probability * policy[moves.source], process.size)
        taken, self.state = _walk(self.state, *table, moves.target, process.start_law.cumsum(), process.gamma, draws)
        return moves.source[taken]


@compiled()
def _walk(
    state: int,
    order: Array,
    cumulative: Array,
    first: Array,
    last: Array,
    target: Array,
    starts: Array,
    survival: float,
    draws: Array,
) -> tuple[Array, int]:
    """The moves of a path, and its last state. `starts` is cumulative, and each step has three uniform `draws`."""
    moves = np.empty(len(draws), dtype=np.intp)
    for step in range(len(draws)):
        if state == TERMINATED:
            state = np.searchsorted(starts, draws[step, 0] * starts[-1], side="right")
        low, high = cumulative[first[state]], cumulative[last[state] + 1]
        drawn = np.searchsorted(cumulative, low + (high - low) * draws[step, 1], side="right") - 1
        moves[step] = order[min(drawn, last[state])]
        state = target[moves[step]] if draws[step, 2] < survival else TERMINATED
    return moves, state
