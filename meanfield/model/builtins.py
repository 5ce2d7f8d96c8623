"""Processes with known answers: the paper's ring, and three from Sutton and Barto."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from meanfield.arrays import Array, finite_array
from meanfield.errors import InputError
from meanfield.model import checks
from meanfield.model.processes.decisions import Actions, Decisions, Policy
from meanfield.model.processes.grids import grid_inputs
from meanfield.model.processes.process import Process
from meanfield.model.processes.transitions import LARGEST_REWARD, MAX_STATES, TERMINATED, Transitions

_REWARDS = (-LARGEST_REWARD, LARGEST_REWARD)
_STEPS = {"north": (-1, 0), "south": (1, 0), "east": (0, 1), "west": (0, -1)}
_LINES = ((0, 1, 2), (3, 4, 5), (6, 7, 8), (0, 3, 6), (1, 4, 7), (2, 5, 8), (0, 4, 8), (2, 4, 6))


def ring(size: int = 30, gamma: float = 0.9, target: Callable[[Array], Array] | ArrayLike | None = None) -> Process:
    """States spread evenly on [−1, 1]. Each stays or steps to the next, cyclically, and r = (I − γP) V*.

    `target` is V*, as values or as a function of x. The default is sin πx + ½ cos 2πx.
    """
    size = checks.whole(size, "size", 1, MAX_STATES)
    names, x, here = _line(size)
    if target is None:
        target = np.sin(np.pi * x) + 0.5 * np.cos(2 * np.pi * x)
    value = finite_array(target(x) if callable(target) else target, "The ring's target")
    if value.shape != x.shape:
        raise InputError(f"The ring's target has shape {value.shape}. Give one value for each of its {size} states.")
    reward = value - checks.number(gamma, "process.gamma", 0, 1) * (value + np.roll(value, -1)) / 2
    moves = Transitions(here, (here + np.tile([0, 1], size)) % size, np.full(2 * size, 0.5), reward[here])
    return Process(moves, x, gamma, names)


def random_walk(size: int = 5, gamma: float = 1.0, left: float = 0.0, right: float = 1.0) -> Process:
    """A fair walk from the middle of a line, which ends with the reward `left` or `right` on stepping off it."""
    size = checks.whole(size, "size", 1, MAX_STATES)
    names, x, here = _line(size)
    there = here + np.tile([-1, 1], size)
    reward = np.zeros(2 * size)
    reward[[0, -1]] = checks.number(left, "left", *_REWARDS), checks.number(right, "right", *_REWARDS)
    there[[0, -1]] = TERMINATED
    start = 1.0 * (np.arange(size) == size // 2)
    return Process(Transitions(here, there, np.full(2 * size, 0.5), reward), x, gamma, names, start)


def random_walk_19(gamma: float = 1.0) -> Process:
    """The walk on 19 states, which pays −1 on the left."""
    return random_walk(19, gamma, left=-1.0)


def gridworld(gamma: float = 0.9, policy: Policy = None, actions: Actions = None) -> Process:
    """The 5 × 5 grid of figure 3.2, row by row from the top left. The actions are north, south, east and west."""
    source, action = np.divmod(np.arange(100), 4)
    row, column = np.divmod(source, 5) + np.array(list(_STEPS.values()))[action].T
    inside = (row >= 0) & (row < 5) & (column >= 0) & (column < 5)
    target, reward = np.where(inside, 5 * row + column, source), np.where(inside, 0.0, -1.0)
    for special, exit_, prize in ((1, 21, 10), (3, 13, 5)):
        target[source == special], reward[source == special] = exit_, prize
    moves = Transitions(source, target, np.ones(100), reward)
    decisions = Decisions(moves, grid_inputs(5, 5), _names(25), action, tuple(_STEPS))
    return Process.from_decisions(decisions, gamma, policy, actions)


def tic_tac_toe(gamma: float = 1.0, policy: Policy = None, actions: Actions = None) -> Process:
    """Every position, named like "X.O......", with the empty board first. The inputs are +1 for X and −1 for O.

    `policy` moves both sides; the actions are the cells "0" to "8". A finished position has the one action "end",
    which pays +1 if X has won and −1 if O has, and ends the episode.
    """
    boards, index, rows = ["." * 9], {"." * 9: 0}, []
    for here, board in enumerate(boards):  # grows as positions are found
        winner = next((board[i] for i, j, k in _LINES if board[i] == board[j] == board[k] != "."), None)
        if winner or "." not in board:
            rows.append((here, 9, TERMINATED, (winner == "X") - (winner == "O")))
            continue
        mark = "X" if board.count(".") % 2 else "O"
        for cell in (cell for cell in range(9) if board[cell] == "."):
            following = board[:cell] + mark + board[cell + 1 :]
            if index.setdefault(following, len(boards)) == len(boards):
                boards.append(following)
            rows.append((here, cell, index[following], 0))
    source, action, target, reward = np.array(rows).T
    moves = Transitions(source, target, np.ones(len(rows)), reward.astype(float))
    inputs = [["O.X".index(cell) - 1 for cell in board] for board in boards]
    start = np.arange(len(boards)) == 0
    decisions = Decisions(moves, inputs, tuple(boards), action, (*"012345678", "end"), start)
    return Process.from_decisions(decisions, gamma, policy, actions)


BUILTINS: dict[str, Callable[..., Process]] = {
    "ring": ring,
    "walk": random_walk,
    "walk5": random_walk,
    "walk19": random_walk_19,
    "gridworld": gridworld,
    "tic-tac-toe": tic_tac_toe,
}


def _names(size: int) -> tuple[str, ...]:
    return tuple(f"s{i}" for i in range(size))


def _line(size: int) -> tuple[tuple[str, ...], Array, Array]:
    """The names and inputs of states on a line, and each state's index twice."""
    return _names(size), np.linspace(-1, 1, size), np.repeat(np.arange(size), 2)
