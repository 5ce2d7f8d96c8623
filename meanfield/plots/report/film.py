"""The part of the report that follows its slider."""

from dataclasses import dataclass, replace

import numpy as np

from meanfield.arrays import Array
from meanfield.passive.paths import FOR_PICTURES
from meanfield.plots import style
from meanfield.plots.charts import series
from meanfield.plots.charts.chart import Chart, Line
from meanfield.plots.charts.states import state_plane
from meanfield.plots.charts.values import output_table, policy_table, value_curves, value_maps
from meanfield.plots.film import film_of, filmed_output, history, is_deep, trusted_until
from meanfield.plots.maps.footage import Footage
from meanfield.plots.maps.profile import signed_profile
from meanfield.plots.page import plotly
from meanfield.plots.page.payload import Json
from meanfield.plots.report import numbers
from meanfield.plots.report.maps import Maps, maps
from meanfield.results.result import Result

_FEWEST_PASSIVE = 1024
_PASSIVE_WORK = 3e9  # neuron-state pairs, which is about three seconds


@dataclass(frozen=True)
class Player:
    """`script` is what the page's script needs beside the `figures`."""

    footage: Footage
    maps: Maps
    figures: list[plotly.Figure]
    script: Json


def player(result: Result) -> Player:
    footage, film = Footage(result, count=_affordable(result)), film_of(result)
    drawn, by_action = maps(footage), _by_action(result)
    plane = state_plane(result)
    charts = [*value_maps(result, plane, film.value)] if plane else [value_curves(result, {"$V_t$": film.value})]
    charts.append(_error(result))
    if by_action:
        charts += [policy_table(result, by_action["policy"]), output_table(result, by_action["output"])]
    if drawn.figures and len(result.parameters) == 2 and not is_deep(result):
        charts.append(signed_profile(footage))
    script = {
        "times": [f"{t:g}" for t in film.time],
        "trusted": film.time <= trusted_until(result),
        "best": [footage.source(t) for t in film.time] if footage.sources else None,
        "origins": {source: [footage.origin(t, source) for t in film.time] for source in footage.sources},
        "table": numbers.table(result, by_action.get("policy")),
        "actions": result.actions,
    }
    # One map and V come first, so that they are in sight together on any screen.
    return Player(footage, drawn, [*drawn.figures[:1], *map(plotly.figure, charts), *drawn.figures[1:]], script)


def _affordable(result: Result) -> int | None:
    """Of passive neurons. Every `run` waits for its report, so that gets fewer than a figure where they are costly."""
    if not result.can_move_neurons:
        return None
    return result.passive.paths.affordable(_PASSIVE_WORK, FOR_PICTURES, _FEWEST_PASSIVE, result.passive.count)


def _by_action(result: Result) -> dict[str, Array]:
    """The output and the policy (F, S, A) in each frame, where the run has both."""
    output = filmed_output(result)
    return {} if result.problem is None or output is None else result.problem.drive.by_action(output)


def _error(result: Result) -> Chart:
    """With a dot at the frame that is shown."""
    chart, (times, errors) = series.errors({"": result}), history(result)
    filmed = np.isin(times, film_of(result).time)
    now = Line(times[filmed, None], style.loggable(errors[filmed, None]), "", style.VERMILION, "", marker="o", size=8)
    return replace(chart, marks=[*chart.marks, now])
