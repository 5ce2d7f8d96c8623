"""A process from a table of transitions and a table of states."""

from pathlib import Path

import numpy as np

from meanfield.errors import InputError
from meanfield.model.processes.decisions import Decisions, Policy
from meanfield.model.processes.process import Process
from meanfield.model.processes.transitions import TERMINATED, Transitions
from meanfield.readers.table import Table, read_table

_NOT_INPUTS = ("state", "start", "mu")


def from_tables(transitions: Path | str, states: Path | str, gamma: float, policy: Policy = None) -> Process:
    listed = read_table(Path(states), ("state",), ("start", "mu"), others=True)
    names = _distinct_names(listed)
    inputs = [listed.numbers(column) for column in listed.columns if column not in _NOT_INPUTS]
    if not inputs:
        raise InputError(f"{states} has no input column. Add one for each input of the network, such as x.")
    start, mu = (listed.weights(column) if column in listed.columns else None for column in ("start", "mu"))

    table = read_table(Path(transitions), ("state", "next_state", "probability", "reward"), ("action", "terminated"))
    ends = table.flags("terminated") if "terminated" in table.columns else np.zeros(len(table.lines), bool)
    source = table.indices("state", names, advice=f" Or add it to {listed.path.name}.")
    target = table.indices("next_state", names, ends, f" Or add it to {listed.path.name}, or mark the row terminated.")
    moves = Transitions(
        source, np.where(ends, TERMINATED, target), table.weights("probability"), table.numbers("reward")
    )
    actions = tuple(dict.fromkeys(table.labels("action"))) if "action" in table.columns else ()
    action = table.indices("action", actions) if actions else None
    decisions = Decisions(moves, np.column_stack(inputs), names, action, actions, start, mu, place=table.place)
    return decisions.under(policy, gamma)


def _distinct_names(table: Table) -> tuple[str, ...]:
    rows: dict[str, int] = {}
    for row, name in enumerate(table.labels("state")):
        if rows.setdefault(name, row) != row:
            table.refuse("state", row, f"Line {table.lines[rows[name]]} has it too. List each state once.")
    return tuple(rows)
