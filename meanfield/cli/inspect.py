"""`meanfield inspect`: how a problem was understood, and what solving it would take."""

import numpy as np

from meanfield.errors import InputError
from meanfield.model.messages import listing
from meanfield.model.problem import Problem
from meanfield.model.processes import chain
from meanfield.model.processes.process import Process
from meanfield.runs.methods import forecast, solver

_ALL_STATES, _FIRST_STATES, _FIRST_CLASSES = 50, 10, 5


def inspect(problem: Problem) -> None:
    process, names = problem.process, problem.parameter_names
    runs = [f"  {method:<17}{line}" for method, line in forecast(problem).items()]
    theta = f"Θ has {problem.dimension} dimensions: {listing(names, most=12)}"
    if (layers := problem.network.layers) > 1:
        theta = f"The network has {layers} hidden layers. A neuron of the first has {problem.dimension - 1} weights."
    print(*_chain(process), *_actions(problem), "", *_states(problem), "", theta, "", sep="\n")
    print(f"With no --method: {_default(problem)}", "", "A run would take", *runs, sep="\n")


def _default(problem: Problem) -> str:
    try:
        return solver(None).forecast(problem)
    except InputError as error:
        return str(error)


def _actions(problem: Problem) -> list[str]:
    if not problem.drive.by_action(np.zeros(problem.equation.size)):
        return []
    names = problem.process.required_choices.action_names
    return [
        f"{len(names):,} actions: {listing(names)}",
        f"The network has an output for each of {problem.equation.size:,} pairs of a state and an action. "
        "V* is the value that the rule aims at.",
    ]


def _chain(process: Process) -> list[str]:
    classes = process.closed_classes
    transient = process.size - sum(map(len, classes))
    lines = [
        f"{process.size:,} states, {len(process.transitions.source):,} transitions, γ = {process.gamma:.12g}, "
        f"{'episodic' if process.termination.any() else 'continuing'}",
        f"{len(classes):,} closed class{'es' * (len(classes) > 1)}, {transient:,} transient states",
    ]
    for states in classes[:_FIRST_CLASSES]:
        if process.termination[states].any():
            kind = "closed by the restart"
        else:
            kind = f"period {period}" if (period := chain.period(process.P, states)) > 1 else "aperiodic"
        lines.append(f"  {len(states):,} states, {kind}: {listing(process.names, states)}")
    return lines + ["  …"] * (len(classes) > _FIRST_CLASSES)


def _states(problem: Problem) -> list[str]:
    process = problem.process
    mu, value = process.mu, problem.drive.true_value
    shown = process.size if process.size <= _ALL_STATES else _FIRST_STATES
    width = max(map(len, ["state", *process.names[:shown]]))
    lines = [f"{'state':<{width}}  {'μ':>14}  {'V*':>14}"]
    lines += [f"{process.names[s]:<{width}}  {mu[s]:>14.6g}  {value[s]:>14.6g}" for s in range(shown)]
    if shown < process.size:
        lines.append(f"… and {process.size - shown:,} more")
    kind = "invariant" if process.given_mu is None else "given"
    return [
        *lines,
        f"μ ({kind}) runs from {np.min(mu):.6g} to {np.max(mu):.6g}",
        f"V* runs from {np.min(value):.6g} to {np.max(value):.6g}, and ‖V*‖_μ = {process.norm(value):.6g}",
    ]
