"""Figures of V_t, and of series against time."""

from collections.abc import Mapping, Sequence
from itertools import cycle

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes

from meanfield.arrays import Array
from meanfield.errors import InputError
from meanfield.plots import style
from meanfield.plots.film import evenly, film_of, history, known_time, time_label, trusted_until, value_at
from meanfield.plots.states import state_axis
from meanfield.plots.ticks import set_log_axis, set_time_axis
from meanfield.results.result import Result

_MOST_MARKERS = 30


def values(result: Result, times: Sequence[float] | None = None, ax: Axes | None = None) -> Axes:
    """V_t at saved or filmed `times` against V*. The default is up to six saved times."""
    given = result.time[evenly(len(result.time), 6)] if times is None else times
    shown, axis = [known_time(result, t) for t in given], state_axis(result)
    ax = style.given_or_new(ax)
    ax.plot(axis.x, result.true_value[axis.shown], color="#c9ced6", linewidth=4.5, label="$V^*$")
    for t, shade in zip(shown, np.linspace(0.12, 0.85, len(shown))[::-1], strict=True):
        ax.plot(
            axis.x,
            value_at(result, t)[axis.shown],
            color=colormaps["viridis"](shade),
            linestyle="-" if axis.continuous else "",
            linewidth=1.2,
            marker="o" if axis.marked or not axis.continuous else "",
            markersize=(2.5 if axis.continuous else 4) if axis.marked else 1,
            label=time_label(result, t),
        )
    ax.locator_params(axis="x", nbins=6, steps=[1, 2, 5, 10], integer=not axis.continuous)
    if axis.names:
        slant = {"rotation": 35, "ha": "right", "rotation_mode": "anchor"} if len("".join(axis.names)) > 30 else {}
        ax.set_xticks(axis.x, [style.literal(name) for name in axis.names], **slant)  # type: ignore[arg-type]
    ax.set(xlabel=axis.label, ylabel="$V_t(s)$")
    columns = 3 if max(shown, default=0) <= trusted_until(result) else 2
    style.make_room_above(ax, 0.11 * (1 + len(shown) // columns))
    style.legend(ax, columns, "upper center")
    return ax


def error(result: Result, ax: Axes | None = None) -> Axes:
    """‖V_t − V*‖_μ, with dots at the saved times. It is dotted where unresolved, and shaded within numerical error."""
    ax = _errors({"": result}, style.given_or_new(ax))
    floor, limits = numerical_floor(result), ax.get_ylim()
    if limits[0] < floor < np.inf:
        ax.axhspan(limits[0], floor, color=style.GREY, alpha=0.15, linewidth=0, label="within the error estimate")
        ax.set_ylim(limits)
    style.legend(ax)
    return ax


def compare(results: Mapping[str, Result], ax: Axes | None = None, *, against: Result | None = None) -> Axes:
    """One labelled curve for each run: ‖V_t − V*‖_μ, or its distance from the run `against` at shared saved times."""
    if not results:
        raise InputError('There are no runs to compare. Give a mapping such as {"N = 64": result}.')
    ax = style.given_or_new(ax)
    if against is None:
        _errors(results, ax)
    else:
        _draw_runs({label: _gap(label, result, against) for label, result in results.items()}, results, ax, against)
        ax.set_ylabel(r"$\Vert V_t - V_t^{\,\mathrm{ref}}\Vert_\mu$")
    style.legend(ax)
    return ax


def error_estimate(result: Result, ax: Axes | None = None) -> Axes:
    """The estimated numerical error of V at each saved time, in the tolerance's measure, against the tolerance."""
    ax = style.given_or_new(ax)
    estimates = result.series.get("value_error_estimate", np.full(len(result.time), result.error_estimate))
    ax.plot(result.time, style.loggable(estimates), "o-", color=style.BLUE, markersize=4, label="estimate")
    ax.axhline(result.tolerance, color=style.VERMILION, linestyle="--", linewidth=1, label="tolerance")
    unknown = result.time[~np.isfinite(estimates)]
    if len(unknown):
        top = ax.get_xaxis_transform()
        ax.plot(unknown, np.full(len(unknown), 0.96), "^", color=style.VERMILION, transform=top, label="no estimate")
    set_log_axis(ax)
    ax.set_ylabel(r"$\Vert V_t - V_t^{\,\mathrm{exact}}\Vert_\infty$, relative")
    # An exact start would stretch the axis down to round-off.
    ax.set_ylim(
        max(min(ax.get_ylim()[0], result.tolerance / 10), result.tolerance / 1e5),
        max(ax.get_ylim()[1], result.tolerance) * 3,
    )
    set_time_axis(ax, result.time)
    style.legend(ax)
    return ax


def moments(result: Result, ax: Axes | None = None) -> Axes:
    """The root mean square of each parameter at the saved times. Of more than six, the inner weights are pooled."""
    ax = style.given_or_new(ax)
    squares = {style.symbol(name): result.second_moment[:, j] for j, name in enumerate(result.parameters)}
    if len(squares) > len(style.COLOURS):
        squares = {"$a$": result.second_moment[:, 0], "inner weights": result.second_moment[:, 1:].mean(axis=1)}
    for (label, square), colour, marker in zip(squares.items(), style.COLOURS, style.MARKERS, strict=False):
        marker = marker if len(square) <= _MOST_MARKERS else ""
        ax.plot(result.time, np.sqrt(square), color=colour, marker=marker, markersize=4, label=label)
    ax.set(ylabel="root mean square", ylim=(0, None))
    set_time_axis(ax, result.time)
    style.legend(ax)
    return ax


def numerical_floor(result: Result) -> float:
    """The error estimate in the units of V, or 0 where those are unknown or the estimate says nothing."""
    film = film_of(result)
    if result.status != "ok" or result.problem is None or 0 not in film.time:
        return 0.0
    return result.error_estimate * result.problem.scale(film.value[0])


def _errors(results: Mapping[str, Result], ax: Axes) -> Axes:
    _draw_runs({label: history(result) for label, result in results.items()}, results, ax)
    ax.set_ylabel(r"$\Vert V_t - V^*\Vert_\mu$")
    return ax


def _gap(label: str, result: Result, reference: Result) -> tuple[Array, Array]:
    times, mine, theirs = np.intersect1d(result.time, reference.time, return_indices=True)
    if result.states != reference.states or not len(times):
        raise InputError(f"The run {label!r} and `against` differ in their states, or share no saved time.")
    return times, np.sqrt((result.value[mine] - reference.value[theirs]) ** 2 @ reference.mu)


def _draw_runs(
    curves: Mapping[str, tuple[Array, Array]], results: Mapping[str, Result], ax: Axes, reference: Result | None = None
) -> None:
    unresolved = False
    looks = zip(cycle(style.COLOURS), cycle(style.MARKERS[:5]))  # unequal cycles tell 30 runs apart
    for (label, (times, sizes)), (colour, marker) in zip(curves.items(), looks, strict=False):
        result, sizes = results[label], style.loggable(sizes)
        sure = times <= min(trusted_until(result), trusted_until(reference or result))
        saved = np.isin(times[sure], result.time)
        marker = marker if saved.sum() <= _MOST_MARKERS else ""
        # The invisible prefix keeps matplotlib from dropping a label that starts with an underscore.
        name = "\u200b" + style.literal(str(label)) if label != "" else None
        ax.plot(times[sure], sizes[sure], color=colour, marker=marker, markersize=4, markevery=list(saved), label=name)
        if not sure.all():
            rest, unresolved = slice(max(sure.sum() - 1, 0), None), True
            ax.plot(times[rest], sizes[rest], ":", color=colour)
    if unresolved:
        ax.plot([], [], ":", color=style.GREY, label="unresolved")
    set_log_axis(ax)
    set_time_axis(ax, np.concatenate([times for times, _ in curves.values()]))
