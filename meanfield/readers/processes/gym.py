"""A process from one of Gymnasium's tabular environments."""

import warnings
from copy import copy
from dataclasses import replace
from math import isclose
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import chdtrc

from meanfield.arrays import Array, finite_array
from meanfield.errors import InputError
from meanfield.model import checks
from meanfield.model.processes.decisions import Actions, Decisions, Policy, numbered
from meanfield.model.processes.grids import grid_inputs
from meanfield.model.processes.process import Process
from meanfield.model.processes.transitions import TERMINATED, Transitions, without_round_off
from meanfield.readers.processes.actions import from_decisions

# Gymnasium's own wrappers that only watch, draw, check or cut an episode short.
_HARMLESS = (
    *("TimeLimit", "OrderEnforcing", "PassiveEnvChecker", "RecordEpisodeStatistics", "Autoreset"),
    *("RecordVideo", "HumanRendering", "RenderCollection"),
)
_OF_THE_REWARD_ALONE = ("TransformReward", "ClipReward")
_TRIED_STEPS, _TRIED_RESETS = 5000, 2000  # each takes some 20 µs
_TRIED_REWARDS = 100  # enough to notice a random one
_IMPLAUSIBLE = 1e-6  # the chance below which the resets do not come from the stated start


def from_gymnasium(
    environment: Any,
    gamma: float,
    *,
    policy: Policy = None,
    actions: Actions = None,
    states: ArrayLike | None = None,
    start: ArrayLike | None = None,
    **options: Any,
) -> Process:
    """`environment` is one that lists its transitions as `P`, or its id, with `options` for `gymnasium.make`.

    A terminated step bootstraps nothing. A time limit is not termination, and is ignored.
    The inputs are `states` or, by default, the coordinates of each state scaled to [−1, 1].
    """
    if options and not isinstance(environment, str):
        raise InputError(f"{', '.join(options)} cannot change an environment that is already made. Pass its id.")
    outer = _made(environment, options) if isinstance(environment, str) else environment
    core = _tabular_core(outer)
    size, count = int(core.observation_space.n), int(core.action_space.n)
    action, moves = _listed(core, size)
    trial = copy(core)
    trial.render_mode, trial.np_random = None, np.random.default_rng(0)
    start = _start(trial, size) if start is None else start
    _check_steps(trial, action, moves)
    for wrapper in _wrappers(outer):
        moves = _through(wrapper, moves, states is not None)
    inputs = _coordinates(core, size) if states is None else states
    return from_decisions(
        Decisions(moves, inputs, numbered(size), action, numbered(count), start), gamma, policy, actions
    )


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
    except Exception as error:  # an environment fails on a bad option in any way that it likes
        raise InputError(
            f"Gymnasium cannot make {name!r}: {error} Check process.gymnasium and process.options."
        ) from None


def _tabular_core(environment: Any) -> Any:
    if not hasattr(environment, "unwrapped"):
        raise checks.refusal(environment, "environment", 'Give a Gymnasium environment, or an id like "FrozenLake-v1".')
    core = environment.unwrapped
    spaces = (getattr(core, name, None) for name in ("observation_space", "action_space"))
    if not hasattr(core, "P") or not all(hasattr(space, "n") for space in spaces):
        raise InputError(
            f"{environment} does not list its transitions as P. "
            "Choose a tabular environment, such as FrozenLake-v1, CliffWalking-v1 or Taxi."
        )
    if getattr(core, "fickle_passenger", False):
        raise InputError("fickle_passenger acts outside the environment's table of transitions. Turn it off.")
    return core


def _listed(core: Any, size: int) -> tuple[Array, Transitions]:
    """The transitions in `P`, and the action of each."""
    try:
        by_state = [core.P[s] if hasattr(core.P[s], "items") else dict(enumerate(core.P[s])) for s in range(size)]
        rows = [(s, a, *outcome) for s, offered in enumerate(by_state) for a in offered for outcome in offered[a]]
        source, action, probability, target, reward, ends = np.array(rows, float).T
        if not np.isin(action, np.arange(core.action_space.n)).all():
            raise ValueError
    except (LookupError, TypeError, ValueError):
        raise InputError(
            "The environment's P is not in Gymnasium's form. Number the states and actions from 0, and make "
            "P[state][action] a list of (probability, next state, reward, terminated)."
        ) from None
    target = np.where(ends, TERMINATED, target).astype(int)
    return action.astype(int), Transitions(source.astype(int), target, without_round_off(probability), reward)


def _start(trial: Any, size: int) -> Array | None:
    """The law that `reset` draws from: the stated one, one state, or the uniform law."""
    stated = getattr(trial, "initial_state_distrib", getattr(trial, "isd", None))
    try:
        seen = np.bincount([int(trial.reset()[0]) for _ in range(_TRIED_RESETS)], minlength=size)
    except (NotImplementedError, TypeError):  # only a table, with no reset of its own
        return stated
    law = np.ones(size) if stated is None else finite_array(stated, "initial_state_distrib")
    if law.shape == seen.shape and not seen[law <= 0].any():
        expected = _TRIED_RESETS * law[law > 0] / law.sum()
        misfit = ((seen[law > 0] - expected) ** 2 / np.maximum(expected, 1)).sum()
        if len(expected) == 1 or chdtrc(len(expected) - 1, misfit) > _IMPLAUSIBLE:
            return stated
    if np.count_nonzero(seen) == 1:
        return seen
    raise InputError(
        "The environment's reset does not draw from its initial_state_distrib. Give start, a weight for each state."
    )


def _check_steps(trial: Any, action: Array, moves: Transitions) -> None:
    """A subclass may change `step` and leave `P` as it was. Toy-text environments keep their state in `s`."""
    if not hasattr(trial, "s"):
        return
    outcomes: dict[tuple[int, int], list[int]] = {}
    for move in np.flatnonzero(moves.probability).tolist():
        outcomes.setdefault((int(moves.source[move]), int(action[move])), []).append(move)
    pairs = list(outcomes)
    for turn in np.random.default_rng(0).permutation(max(len(pairs), _TRIED_STEPS))[:_TRIED_STEPS]:
        state, chosen = pair = pairs[turn % len(pairs)]
        trial.s = state
        _, reward, ended, *_ = trial.step(chosen)
        target = TERMINATED if ended else trial.s
        if not any(
            moves.target[k] == target and isclose(moves.reward[k], reward, rel_tol=1e-6) for k in outcomes[pair]
        ):
            raise InputError(
                f"The environment's step from state {state} by action {chosen} pays {reward} and "
                f"{'ends the episode' if ended else f'leads to {target}'}, which its P does not list. "
                "Make the same change in P, or give the process as arrays or tables."
            )


def _wrappers(environment: Any) -> list[Any]:
    """From the innermost out."""
    return [] if environment is environment.unwrapped else [*_wrappers(environment.env), environment]


def _through(wrapper: Any, moves: Transitions, has_inputs: bool) -> Transitions:
    """The transitions as they are outside `wrapper`."""
    kind = type(wrapper)
    own_name = kind.__name__ if kind.__module__.startswith("gymnasium.") else None
    if own_name in _HARMLESS:
        return moves
    if own_name in _OF_THE_REWARD_ALONE:
        rewards, which = np.unique(moves.reward, return_inverse=True)
        tries = finite_array([[wrapper.reward(r) for r in rewards] for _ in range(_TRIED_REWARDS)], "A wrapped reward")
        if np.ptp(tries, axis=0).any():
            raise InputError(f"The wrapper {own_name} gives one reward several values. Make it return their mean.")
        return replace(moves, reward=tries[0, which])
    if kind.step.__qualname__ == "ObservationWrapper.step":
        if has_inputs:
            return moves
        raise InputError(
            f"The wrapper {kind.__name__} changes what the network sees. Give that as states, one row for each state."
        )
    raise InputError(
        f"The wrapper {kind.__name__} may change the steps, and the environment's P does not show how. Pass "
        "environment.unwrapped if it does not. Otherwise use TransformReward, or make the same change in P."
    )


def _coordinates(core: Any, size: int) -> Array:
    if hasattr(core, "decode"):  # Taxi: row, column, passenger, destination
        digits = np.array([list(core.decode(s)) for s in range(size)])
        return 2 * digits / digits.max(axis=0) - 1
    shape = (core.nrow, core.ncol) if hasattr(core, "nrow") else tuple(getattr(core, "shape", ()))
    return grid_inputs(*shape) if len(shape) == 2 and np.prod(shape) == size else np.linspace(-1, 1, size)
