"""Charts as the traces and layouts of plotly.js."""

from dataclasses import dataclass, field
from importlib.resources import files

import numpy as np
from markupsafe import Markup
from matplotlib.colors import Colormap, to_hex, to_rgb

from meanfield.plots import style
from meanfield.plots.charts.chart import Axis, Band, Chart, Heat, Level, Line
from meanfield.plots.page.payload import Json, packed
from meanfield.plots.page.text import markup, plain
from meanfield.plots.ticks import log_ticks

_DASHES = {"-": "solid", "--": "dash", "-.": "dashdot", ":": "dot"}
_MARKERS = {"o": "circle", "s": "square", "^": "triangle-up", "D": "diamond", "v": "triangle-down", "P": "cross"}
_PIXELS_PER_POINT = 4 / 3
_COLOUR_STOPS = 33
COLORBAR = {"thickness": 10, "outlinewidth": 0, "xpad": 4, "ypad": 0, "ticks": "outside", "ticklen": 3}


@dataclass(frozen=True)
class Figure:
    """Traces have some keys that the page's script reads.

    `layer` is the switch that shows the trace, `columns` names its numbers, and `frames` has more keys for each frame.
    """

    title: Markup
    caption: str
    traces: list[Json]
    layout: Json
    knees: dict[str, float] = field(default_factory=dict)  # of the axes that are neither linear nor logarithmic
    is_map: bool = False


def library() -> bytes:
    """plotly.js, as its Python package ships it."""
    return files("plotly").joinpath("package_data", "plotly.min.js").read_bytes()


def figure(chart: Chart) -> Figure:
    traces: list[Json] = []
    shapes = []
    for mark in chart.marks:
        match mark:
            case Line():
                traces.append(_line(mark, chart))
            case Band():
                traces += _band(mark)
            case Heat():
                traces.append(_heat(mark, chart))
            case Level():
                shapes.append(_level(mark))
    knees = {name: axis.knee for name, axis in (("x", chart.x), ("y", chart.y)) if axis.knee}
    return Figure(markup(chart.title), chart.caption, traces, layout(chart.x, chart.y) | {"shapes": shapes}, knees)


def layout(x: Axis, y: Axis) -> Json:
    return {
        "xaxis": _axis(x),
        "yaxis": _axis(y),
        "font": {"family": "system-ui, Helvetica, Arial, sans-serif", "size": 12, "color": style.INK},
        "margin": {"l": 50, "r": 8, "t": 26, "b": 40},
        "showlegend": True,
        "legend": {"orientation": "h", "x": 0, "xref": "container", "y": 0, "yref": "container", "yanchor": "bottom"},
        "hovermode": "closest",
        "hoverlabel": {"bgcolor": "white", "bordercolor": style.GREY, "font": {"color": style.INK}},
    }


def colour_stops(colours: Colormap) -> list[tuple[float, str]]:
    return [(place, to_hex(colours(place))) for place in np.linspace(0, 1, _COLOUR_STOPS)]


def _axis(axis: Axis) -> Json:
    found: Json = {
        "title": {"text": markup(axis.label), "standoff": 6},
        "type": "log" if axis.log else "linear",
        "showline": True,
        "linecolor": style.GREY,
        "ticks": "outside",
        "showgrid": False,
        "zeroline": False,
        "automargin": True,
        "exponentformat": "power",
    }
    if axis.limits:
        found["range"] = np.log10(axis.limits) if axis.log else _placed(np.array(axis.limits), axis)
    ticks = log_ticks(*axis.limits) if axis.ticks is None and axis.log and axis.limits else axis.ticks
    if ticks is not None:
        names = axis.names or style.numbers(ticks)
        found |= {"tickvals": _placed(np.array(ticks, dtype=float), axis), "ticktext": [*map(markup, names)]}
        found["meta"] = "named" if axis.names else "numbers"  # numbers give way to others in a zoom
    return found


def _placed(values: np.ndarray, axis: Axis) -> np.ndarray:
    return np.arcsinh(values / axis.knee) if axis.knee else values


def _labelled(label: str) -> Json:
    return {"name": markup(label), "showlegend": bool(label)}


def _line(line: Line, chart: Chart) -> Json:
    size = line.size * _PIXELS_PER_POINT
    marker: Json = {"color": line.colour, "size": size if line.marked is None else size * line.marked, "opacity": 1}
    marker |= {
        "symbol": _MARKERS.get(line.marker, "x-thin"),
        "line": {"width": line.marker == "x", "color": line.colour},
    }
    # plotly.js leaves an empty trace out of the legend.
    x, y = (line.x, line.y) if line.x.size else np.full((2, 1), np.nan)
    where = "state %{text}" if line.names else f"{markup(chart.x.label)} = %{{customdata[0]:.6~g}}"
    heading = "%{fullData.name}<br>" if line.label else ""
    return _labelled(line.label) | {
        "type": "scatter",
        "x": packed(x),
        "y": packed(y),
        "text": [*map(markup, line.names or ())],
        "mode": "+".join(["lines"] * bool(line.dash) + ["markers"] * bool(line.marker)),
        "line": {"color": line.colour, "width": line.width * _PIXELS_PER_POINT, "dash": _DASHES.get(line.dash)},
        "marker": marker,
        "hovertemplate": f"{heading}{where}<br><b>%{{customdata[1]:.5~g}}</b><extra></extra>",
        "columns": [plain(line.label), plain(chart.x.label), plain(chart.y.label)],
    }


def _band(band: Band) -> list[Json]:
    edge = {"type": "scatter", "x": packed(band.x), "mode": "lines", "line": {"width": 0}, "hoverinfo": "skip"}
    red, green, blue = (round(255 * part) for part in to_rgb(band.colour))
    fill = {"fill": "tonexty", "fillcolor": f"rgba({red},{green},{blue},{band.opacity})"}
    return [
        edge | _labelled("") | {"y": packed(band.low)},
        edge | _labelled(band.label) | fill | {"y": packed(band.high)},
    ]


def _level(level: Level) -> Json:
    along, across = level.axis, "y" if level.axis == "x" else "x"
    ends = {f"{along}0": level.at, f"{along}1": level.at, f"{across}0": 0, f"{across}1": 1, f"{across}ref": "paper"}
    line = {"color": level.colour, "width": _PIXELS_PER_POINT, "dash": _DASHES[level.dash]}
    return _labelled(level.label) | ends | {"type": "line", "line": line}


def _heat(heat: Heat, chart: Chart) -> Json:
    low, high = heat.limits
    colours = {"colorscale": colour_stops(heat.colours), "colorbar": COLORBAR}
    reading = "z" if heat.is_table else "marker.color"
    trace = _labelled("") | {
        "x": packed(heat.x),
        "y": packed(heat.y),
        "hovertemplate": f"{markup(chart.x.label)}: %{{x}}<br>{markup(chart.y.label)}: %{{y}}<br>"
        f"{markup(heat.label)} = <b>%{{{reading}:.5~g}}</b><extra></extra>",
        "columns": [plain(chart.x.label), plain(chart.y.label), plain(heat.label)],
    }
    if heat.is_table:
        return trace | colours | {"type": "heatmap", "z": packed(heat.values, 2), "zmin": low, "zmax": high}
    size = float(np.clip(150 / np.sqrt(len(heat.x)), 3, 16))  # so that the dots cover about a fifth of the axes
    marker = colours | {"color": packed(heat.values), "cmin": low, "cmax": high, "size": size}
    return trace | {"type": "scatter", "mode": "markers", "marker": marker}
