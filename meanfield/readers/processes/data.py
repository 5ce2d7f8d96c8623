"""Regression as a process: each point is a state whose episode pays its target and ends."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from meanfield.arrays import Array, finite_array
from meanfield.errors import InputError
from meanfield.model.processes.decisions import numbered
from meanfield.model.processes.process import Process
from meanfield.model.processes.transitions import TERMINATED, Transitions, check_size, without_round_off
from meanfield.readers.table import is_table, read_table


def from_data(points: Any, targets: ArrayLike | None = None, weights: ArrayLike | None = None) -> Process:
    """`points` is a table, or the inputs (n,) or (n, k) that go with `targets` (n,). `weights` are equal by default."""
    if targets is None and weights is None and is_table(points):
        return _from_table(points)
    if targets is None:
        raise InputError("targets is missing. Give one for each point, or give only a table with a column target.")
    inputs = finite_array(points, "points")
    if inputs.ndim not in (1, 2) or not inputs.size:
        raise InputError(f"points has shape {inputs.shape}. Give one row of inputs for each point.")
    count = len(inputs)
    shares = np.ones(count) if weights is None else _column(weights, "weights", count)
    return _regression(inputs, _column(targets, "targets", count), shares, "weights", numbered(count))


def _from_table(source: Any) -> Process:
    table = read_table(source, ("target",), ("weight", "state"), inputs=True, name="data")
    count = len(table.lines)
    weights = table.weights("weight") if "weight" in table.columns else np.ones(count)
    names = table.names("state") if "state" in table.columns else numbered(count)
    return _regression(
        table.inputs(), table.numbers("target"), weights, f"{table.source}: weight", names, table.remarks
    )


def _column(values: ArrayLike, name: str, count: int) -> Array:
    column = finite_array(values, name)
    if column.shape not in ((count,), (count, 1)):
        raise InputError(f"{name} has shape {column.shape}. Give one number for each of the {count:,} points.")
    return column.ravel()


def _regression(
    inputs: Array, targets: Array, weights: Array, place: str, names: tuple[str, ...], remarks: tuple[str, ...] = ()
) -> Process:
    count, weights = len(names), without_round_off(weights)
    check_size(count)
    if weights.min() < 0 or not weights.any():
        raise InputError(f"{place} runs from {weights.min():g} to {weights.max():g}. Give none below 0, and one above.")
    moves = Transitions(np.arange(count), np.full(count, TERMINATED), np.ones(count), targets)
    # Starting from the weights too makes a sampled path draw its points as they weigh them.
    return Process(moves, inputs, 0.0, names, start=weights, given_mu=weights, remarks=remarks)
