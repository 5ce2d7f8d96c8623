"""A chart on matplotlib's axes."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colorbar import Colorbar

from meanfield.plots import style
from meanfield.plots.charts.chart import Axis, Band, Chart, Heat, Level, Line, Mark
from meanfield.plots.ticks import label_decades

_LEGEND_ROW = 0.11  # of the data's height
_UPRIGHT_LETTERS = 30  # the most that fit side by side under an axis


def draw(chart: Chart, ax: Axes | None = None) -> Axes:
    """On `ax`, or on new axes."""
    ax = style.given_or_new(ax)
    for mark in chart.marks:
        _draw_mark(mark, ax)
    _set_axis(chart.x, "x", ax)
    _set_axis(chart.y, "y", ax)
    if chart.heading:
        ax.set_title(chart.heading)
    if chart.legend_columns:
        rows = -(-len(ax.get_legend_handles_labels()[0]) // chart.legend_columns)
        style.make_room_above(ax, _LEGEND_ROW * rows)
        style.legend(ax, chart.legend_columns, "upper center")
    else:
        style.legend(ax)
    return ax


def draw_table(rows: Sequence[Sequence[Chart]], ax: Axes | None = None) -> Axes:
    """Several charts in the place of `ax`, which gets the first."""
    shape = len(rows), len(rows[0])
    ax = style.given_or_new(ax, 3.9 * shape[1], 3.1 * shape[0])
    left, bottom, right, top = ax.get_position().extents
    place = ax.get_subplotspec() or ax.figure.add_gridspec(left=left, bottom=bottom, right=right, top=top)[0]
    cells = place.subgridspec(*shape)
    ax.set_subplotspec(cells[0, 0])
    for i, j in np.ndindex(shape):
        draw(rows[i][j], ax.figure.add_subplot(cells[i, j]) if i or j else ax)
    return ax


def add_colorbar(image: ScalarMappable, label: str, ax: Axes, extend: str = "neither") -> Colorbar:
    return ax.figure.colorbar(image, cax=ax.inset_axes((1.03, 0, 0.045, 1)), label=label, extend=extend)


def _draw_mark(mark: Mark, ax: Axes) -> None:
    # The invisible prefix keeps matplotlib from dropping a label that starts with an underscore.
    label = "\u200b" + mark.label if mark.label.startswith("_") else mark.label or None
    match mark:
        case Line():
            ax.plot(
                mark.x,
                mark.y,
                color=mark.colour,
                linestyle=mark.dash,
                linewidth=mark.width,
                marker=mark.marker,
                markersize=mark.size,
                markeredgewidth=1 if mark.marker == "x" else 0,
                markevery=None if mark.marked is None else list(mark.marked),
                label=label,
            )
        case Band():
            ax.fill_between(mark.x, mark.low, mark.high, color=mark.colour, alpha=mark.opacity, lw=0, label=label)
        case Level():
            across = ax.axvline if mark.axis == "x" else ax.axhline
            across(mark.at, color=mark.colour, linestyle=mark.dash, linewidth=1, label=label)
        case Heat():
            add_colorbar(_draw_heat(mark, ax), mark.label, ax)


def _draw_heat(heat: Heat, ax: Axes) -> ScalarMappable:
    low, high = heat.limits
    if heat.is_table:
        edges = (_edges(heat.x), _edges(heat.y))
        return ax.pcolormesh(*edges, heat.values, cmap=heat.colours, vmin=low, vmax=high, rasterized=True)
    area = float(np.clip(8000 / len(heat.x), 4, 120))  # in points², so that the dots cover about a fifth of the axes
    return ax.scatter(heat.x, heat.y, area, heat.values, cmap=heat.colours, vmin=low, vmax=high, linewidths=0)


def _edges(centres: np.ndarray) -> np.ndarray:
    if len(centres) == 1:
        return centres + np.array([-0.5, 0.5])
    halfway = (centres[1:] + centres[:-1]) / 2
    return np.concatenate([[2 * centres[0] - halfway[0]], halfway, [2 * centres[-1] - halfway[-1]]])


def _set_axis(axis: Axis, name: str, ax: Axes) -> None:
    drawn, set_scale, set_limits = (
        (ax.xaxis, ax.set_xscale, ax.set_xlim) if name == "x" else (ax.yaxis, ax.set_yscale, ax.set_ylim)
    )
    drawn.set_label_text(axis.label)
    if axis.limits:
        set_limits(*axis.limits)
    if axis.log:
        set_scale("log")
        label_decades(drawn)
    elif axis.knee:
        set_scale("asinh", linear_width=axis.knee)
    else:
        ax.locator_params(axis=name, nbins="auto", steps=[1, 2, 5, 10])  # type: ignore[arg-type]
    if axis.ticks is not None:
        names = list(axis.names or style.numbers(axis.ticks))
        slanted = name == "x" and len("".join(axis.names or ())) > _UPRIGHT_LETTERS
        slant = {"rotation": 35, "ha": "right", "rotation_mode": "anchor"} if slanted else {}
        drawn.set_ticks(axis.ticks, names, **slant)  # type: ignore[arg-type]
        drawn.set_ticks([], minor=True)
