"""A process from a table of transitions and a table of states."""

from typing import Any

import numpy as np

from meanfield.arrays import Array
from meanfield.model.processes.decisions import Actions, Decisions, Policy
from meanfield.model.processes.process import Process
from meanfield.model.processes.transitions import TERMINATED, Transitions
from meanfield.readers.processes.actions import from_decisions, read_actions
from meanfield.readers.table import Table, is_table, plain_label, read_table


def from_tables(transitions: Any, states: Any, gamma: float, policy: Policy = None, actions: Actions = None) -> Process:
    listed = read_table(states, ("state",), ("start", "mu"), inputs=True, name="states")
    names, inputs = listed.names("state"), listed.inputs()
    start, mu = (listed.weights(column) if column in listed.columns else None for column in ("start", "mu"))

    required = ("state", "next_state", "probability", "reward")
    table = read_table(transitions, required, ("action", "terminated"), name="transitions")
    ends = table.flags("terminated") if "terminated" in table.columns else np.zeros(len(table.lines), bool)
    source = table.indices("state", names, advice=f" Or add it to {listed.short_name}.")
    advice = f" Or add it to {listed.short_name}, or mark the row terminated."
    target = np.where(ends, TERMINATED, table.indices("next_state", names, ends, advice))
    moves = Transitions(source, target, table.weights("probability"), table.numbers("reward"))
    action, action_names = _actions(table, actions) if "action" in table.columns else (None, ())
    decisions = Decisions(moves, inputs, names, action, action_names, start, mu, listed.remarks, table.place)
    return from_decisions(decisions, gamma, policy, actions)


def _actions(table: Table, actions: Actions) -> tuple[Array, tuple[str, ...]]:
    """Each row's action, and their names: in the order of their own table, or else as they first appear."""
    labels = table.labels("action")
    if is_table(actions):
        listed = read_actions(actions)
        names, advice = listed.names("action"), f" Or add it to {listed.short_name}."
    else:
        names, advice = tuple(dict.fromkeys(map(plain_label, labels))), ""
    return table.indices("action", names, advice=advice), names
