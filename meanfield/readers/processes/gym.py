"""A process from one of Gymnasium's tabular environments."""

import warnings
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from meanfield.arrays import Array
from meanfield.errors import InputError
from meanfield.model.processes.decisions import Actions, Decisions, Policy, numbered
from meanfield.model.processes.grids import grid_inputs
from meanfield.model.processes.process import Process
from meanfield.model.processes.transitions import TERMINATED, Transitions


def from_gymnasium(
    environment: Any,
    gamma: float,
    *,
    policy: Policy = None,
    actions: Actions = None,
    states: ArrayLike | None = None,
    **options: Any,
) -> Process:
    """`environment` is one that lists its transitions as `P`, or its id, with `options` for `gymnasium.make`.

    A terminated step bootstraps nothing. A time limit is not termination, and is ignored.
    The inputs are `states` or, by default, the coordinates of each state scaled to [−1, 1].
    """
    if options and not isinstance(environment, str):
        raise InputError(f"{', '.join(options)} cannot change an environment that is already made. Pass its id.")
    core = (_made(environment, options) if isinstance(environment, str) else environment).unwrapped
    if not hasattr(core, "P"):
        raise InputError(
            f"{environment} does not list its transitions as P. "
            "Choose a tabular environment, such as FrozenLake-v1, CliffWalking-v1 or Taxi."
        )
    if getattr(core, "fickle_passenger", False):
        raise InputError("fickle_passenger acts outside the environment's table of transitions. Turn it off.")
    size, count = int(core.observation_space.n), int(core.action_space.n)
    rows = [(s, a, *outcome) for s in range(size) for a in core.P[s] for outcome in core.P[s][a]]
    source, action, probability, target, reward, ends = np.array(rows, float).T
    moves = Transitions(source.astype(int), np.where(ends, TERMINATED, target).astype(int), probability, reward)
    inputs = _coordinates(core, size) if states is None else states
    start = getattr(core, "initial_state_distrib", None)
    decisions = Decisions(moves, inputs, numbered(size), action.astype(int), numbered(count), start)
    return Process.from_decisions(decisions, gamma, policy, actions)


def _made(name: str, options: dict[str, Any]) -> Any:
    try:
        import gymnasium
    except ImportError:
        raise InputError("process.gymnasium needs Gymnasium. Install it with `pip install gymnasium`.") from None
    if ":" in name:  # Gymnasium would import that module, and a problem file is only data
        raise InputError(f"process.gymnasium is {name!r}. Give a registered id, or make the environment in Python.")
    try:
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            return gymnasium.make(name, **options)
    except (gymnasium.error.Error, ImportError, TypeError, ValueError, LookupError) as error:
        raise InputError(
            f"Gymnasium cannot make {name!r}: {error} Check process.gymnasium and process.options."
        ) from None


def _coordinates(core: Any, size: int) -> Array:
    if hasattr(core, "decode"):  # Taxi: row, column, passenger, destination
        digits = np.array([list(core.decode(s)) for s in range(size)])
        return 2 * digits / digits.max(axis=0) - 1
    shape = (core.nrow, core.ncol) if hasattr(core, "nrow") else tuple(getattr(core, "shape", ()))
    return grid_inputs(*shape) if len(shape) == 2 and np.prod(shape) == size else np.linspace(-1, 1, size)
