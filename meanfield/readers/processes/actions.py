"""What every source of decision processes shares: the policy, and the inputs that stand for the actions."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from meanfield.arrays import Array, finite_array
from meanfield.errors import InputError
from meanfield.model.messages import located
from meanfield.model.processes.decisions import Actions, Decisions, Policy, PolicyRows
from meanfield.model.processes.process import Process
from meanfield.readers.table import Table, is_table, plain_label, read_table


def from_decisions(decisions: Decisions, gamma: float, policy: Policy = None, actions: Actions = None) -> Process:
    """The process that `decisions` becomes under `policy`. Either of the last two may be a table."""
    uniform = policy is None or (isinstance(policy, str) and policy == "uniform")
    for name, given in (("A policy is", not uniform), ("Inputs of actions are", actions is not None)):
        if given and decisions.action is None:
            raise InputError(f"{name} given, but the process has no actions. Remove that, or add the actions.")
    rows = None if uniform else _policy_rows(policy, decisions) if is_table(policy) else decisions.policy_rows(policy)
    process = decisions.under(rows, gamma)
    if actions is None:
        return process
    if isinstance(actions, Mapping):
        rows_of_inputs = [np.atleast_1d(finite_array(row, "actions")) for row in actions.values()]
        return process.with_actions(rows_of_inputs, list(actions))
    if not is_table(actions):
        return process.with_actions(actions)  # type: ignore[arg-type]
    table = read_actions(actions)
    used = {plain_label(name): name for name in decisions.action_names}
    names = [used.get(plain_label(name), name) for name in table.names("action")]
    inputs = _inputs(table)
    with located(table.source):
        return replace(process, remarks=(*process.remarks, *table.remarks)).with_actions(inputs, names)


def read_actions(source: Any) -> Table:
    return read_table(source, ("action",), (), inputs=True, name="actions")


def _inputs(table: Table) -> Array:
    """A table with no input column only fixes the order, and its actions are one-hot."""
    return table.inputs() if table.input_columns else np.eye(len(table.lines))


def _policy_rows(source: Any, decisions: Decisions) -> PolicyRows:
    table = read_table(source, ("state", "action"), ("probability",), name="policy")
    probability = table.weights("probability") if "probability" in table.columns else np.ones(len(table.lines))
    state, action = table.indices("state", decisions.names), table.indices("action", decisions.action_names)
    return PolicyRows(state, action, probability, table.place)
