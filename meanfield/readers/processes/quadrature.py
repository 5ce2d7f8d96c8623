"""A process on a continuous state space, through quadrature nodes (Nyström's method)."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from meanfield.arrays import Array, finite_array
from meanfield.errors import InputError
from meanfield.model import checks
from meanfield.model.processes.decisions import ROUNDING, Actions
from meanfield.model.processes.process import Process
from meanfield.model.processes.transitions import check_size
from meanfield.readers.processes.arrays import from_arrays
from meanfield.readers.processes.layouts import plain_array


def from_kernel(
    density: Callable[..., ArrayLike],
    reward: Callable[..., ArrayLike],
    box: ArrayLike,
    nodes: int | Sequence[int],
    gamma: float,
    *,
    periodic: bool = False,
    actions: Sequence[Any] | None = None,
    policy: Callable[..., ArrayLike] | None = None,
    action_inputs: Actions = None,
) -> Process:
    """The chain P_ij = density(s_i, s_j) w_j on `nodes` points along each side of `box`, [low, high] or k of them.

    `density(s, t)` and `reward(s, t)` get arrays that broadcast to (S, S), with a last axis of length k if k > 1.
    With `actions`, they are called as (s, a, t), and `policy(s, a)` is the probability of a; the default is uniform.
    A reward of −inf means that the state lacks the action. Actions enter the network one-hot, or by `action_inputs`.
    The nodes are Gauss–Legendre's, or evenly spaced if `periodic`. μ comes out as the invariant density times w.
    """
    if actions is not None and (isinstance(actions, str) or not np.iterable(actions)):
        raise checks.refusal(actions, "actions", "Give a list of the values that the functions take as a.")
    actions = None if actions is None else list(actions)
    points, weights = _lattice(box, nodes, checks.flag(periodic, "periodic"), 1 if actions is None else len(actions))
    s = points[:, 0] if points.shape[1] == 1 else points
    calls = [(s[:, None], s[None])] if actions is None else [(s[:, None], a, s[None]) for a in actions]
    square = (len(s), len(s))
    P = np.stack([_values(density, "density", square, *call) * weights for call in calls])
    R = np.stack([_values(reward, "reward", square, *call) for call in calls])
    total = np.where(np.isneginf(R).all(axis=-1), 1.0, P.sum(axis=-1))
    worst = np.unravel_index(np.abs(total - 1).argmax(), total.shape)
    if abs(total[worst] - 1) > ROUNDING:
        raise InputError(
            f"The density out of s = {s[worst[1]]} integrates to {total[worst]:.6g} on these nodes. "
            "Use more nodes, or a density that is normalised on the box."
        )
    if actions is None:
        return from_arrays(P[0], R[0], points, gamma, policy=policy, actions=action_inputs)  # type: ignore[arg-type]
    shares = None if policy is None else np.column_stack([_values(policy, "policy", square[:1], s, a) for a in actions])
    return from_arrays(P, R, points, gamma, policy=shares, actions=action_inputs, layout="pymdptoolbox")


def _lattice(box: ArrayLike, nodes: int | Sequence[int], periodic: bool, actions: int) -> tuple[Array, Array]:
    sides, counts = np.atleast_2d(finite_array(box, "box")), np.atleast_1d(plain_array(nodes))
    if sides.ndim != 2 or sides.shape[1] != 2 or (sides[:, 0] >= sides[:, 1]).any():
        raise InputError(f"box is {sides.tolist()}. Give [low, high], low < high, for each input.")
    if counts.dtype.kind != "i" or counts.shape not in ((1,), (len(sides),)) or counts.min() < 1 or not actions:
        raise InputError(
            f"nodes is {nodes}, for {actions} actions. Give a positive whole number, or one for each input."
        )
    counts = np.broadcast_to(counts, len(sides))
    size = int(np.prod(counts, dtype=float))
    check_size(size, actions * size**2)
    axes, weights = [], np.ones(1)
    for (low, high), n in zip(sides, counts, strict=True):
        x, w = ((2 * np.arange(n) + 1) / n - 1, np.full(n, 2 / n)) if periodic else np.polynomial.legendre.leggauss(n)
        axes.append(low + (high - low) * (x + 1) / 2)
        weights = np.outer(weights, w * (high - low) / 2).ravel()
    return np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(size, -1), weights


def _values(function: Callable[..., ArrayLike], name: str, shape: tuple[int, ...], *arguments: Any) -> Array:
    try:
        returned = plain_array(function(*arguments))
    except TypeError as error:
        raise InputError(
            f"{name} cannot be called with {len(arguments)} arguments ({error}). Give a function that works on arrays."
        ) from error
    absent = np.isneginf(returned) if name == "reward" and returned.dtype.kind == "f" else np.zeros((), bool)
    values = np.where(absent, -np.inf, finite_array(np.where(absent, 0, returned), name))
    if values.ndim not in (0, len(shape)) or any(n not in (1, shape[0]) for n in values.shape):
        raise InputError(f"{name} returned the shape {values.shape}. Return an array that broadcasts to {shape}.")
    return np.broadcast_to(values, shape)
