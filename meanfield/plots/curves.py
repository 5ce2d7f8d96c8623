"""Figures of V_t, of the policy, and of series against time."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from matplotlib.axes import Axes

from meanfield.errors import InputError
from meanfield.plots.charts import series, widths
from meanfield.plots.charts.paper import draw, draw_table
from meanfield.plots.charts.states import state_plane
from meanfield.plots.charts.values import output_table, policy_table, value_curves, value_maps
from meanfield.plots.film import evenly, known_time, time_label, value_at
from meanfield.results.result import CrossCheck, Result

_MOST_CURVES = 6


def values(
    result: Result, times: Sequence[float] | None = None, ax: Axes | None = None, *, heat_maps: bool = True
) -> Axes:
    """V_t at saved or filmed `times` against V*. The default is up to six saved times.

    Over two inputs it is a pair of heat maps, of V_t and V_t − V*, for each time; by default the last. They share the
    place of `ax`, which gets the first. `heat_maps=False` gives curves there too, with the states in order of V*.
    """
    plane = state_plane(result) if heat_maps else None
    default = [None] if plane else result.time[evenly(len(result.time), _MOST_CURVES)]
    known = [known_time(result, t) for t in (default if times is None else times)]
    shown = {time_label(result, t): value_at(result, t) for t in known}
    if not (plane and shown):
        return draw(value_curves(result, shown), ax)
    rows = [[replace(chart, heading=label) for chart in value_maps(result, plane, v)] for label, v in shown.items()]
    return draw_table(rows, ax)


def policy(result: Result, t: float | None = None, ax: Axes | None = None) -> Axes:
    """For control: the probability of each action in each state, at a saved time. The default is the last."""
    k = _saved_for_control(result, t)
    assert result.policy is not None
    return draw(replace(policy_table(result, result.policy[k]), heading=time_label(result, result.time[k])), ax)


def output(result: Result, t: float | None = None, ax: Axes | None = None) -> Axes:
    """For control: Q or the logits, by state and action, at a saved time. The default is the last."""
    k = _saved_for_control(result, t)
    assert result.output is not None
    return draw(replace(output_table(result, result.output[k]), heading=time_label(result, result.time[k])), ax)


def error(result: Result, ax: Axes | None = None) -> Axes:
    """‖V_t − V*‖_μ, with dots at the saved times. It is dotted where unresolved, and shaded within numerical error."""
    return compare({"": result}, ax)


def compare(results: Mapping[str, Result], ax: Axes | None = None, *, against: Result | None = None) -> Axes:
    """One labelled curve for each run: ‖V_t − V*‖_μ, or its distance from the run `against` at shared saved times.

    What lies below a run's own numerical error is shaded in its colour.
    """
    if not isinstance(results, Mapping) or not results:
        raise InputError('There are no runs to compare. Give a mapping such as {"N = 64": result}.')
    return draw(series.errors(results) if against is None else series.gaps(results, against), ax)


def error_estimate(result: Result, ax: Axes | None = None) -> Axes:
    """The estimated numerical error of V at each saved time, in the tolerance's measure, against the tolerance."""
    return draw(series.error_estimate(result), ax)


def density_error(result: Result, ax: Axes | None = None) -> Axes:
    """The L¹ error of the mesh's density at each saved time, against the level up to which it counts as resolved."""
    if (chart := series.density_error(result)) is None:
        raise InputError("This run measured no error of a mesh's density. Solve with the fem method to get one.")
    return draw(chart, ax)


def entropy(result: Result, ax: Axes | None = None) -> Axes:
    """H = −∫ ν log ν at the saved times."""
    if (chart := series.entropy(result)) is None:
        raise InputError("This run has no entropy. Solve the PDE, with a smooth activation, to get one.")
    return draw(chart, ax)


def moments(result: Result, ax: Axes | None = None) -> Axes:
    """The root mean square of each parameter at the saved times. Of more than six, the inner weights are pooled."""
    return draw(series.moments(result), ax)


def feature_motion(result: Result, ax: Axes | None = None) -> Axes:
    """For a deep network: how far each hidden layer's features have moved, at the saved times."""
    if (chart := series.feature_motion(result)) is None:
        raise InputError("This run did not measure its features. Solve with network.layers of 2 or more.")
    return draw(chart, ax)


def cross_check(result: Result | CrossCheck, ax: Axes | None = None) -> Axes:
    """The gaps in V and between the measures against the width N, each beside a line of slope −1/2."""
    check = result.cross_check if isinstance(result, Result) else result
    if check is None:
        raise InputError("This run has no cross-check. Make one with `meanfield run`.")
    return draw(widths.convergence(check), ax)


def _saved_for_control(result: Result, t: float | None) -> int:
    if not result.actions:
        raise InputError('This run has no actions. Solve with learning.rule = "q-learning" or "policy-gradient".')
    return result.time_index(np.max(result.time, initial=0) if t is None else t)
