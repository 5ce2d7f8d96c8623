"""Charts against time."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import cycle

import numpy as np

from meanfield.arrays import Array
from meanfield.errors import InputError
from meanfield.plots import style
from meanfield.plots.charts.chart import Axis, Band, Chart, Level, Line, Mark, limits, log_limits
from meanfield.plots.film import history, known_entropy, own_error, trusted_until, value_error_estimates
from meanfield.plots.ticks import time_axis
from meanfield.results.result import DENSITY_TOLERANCE, Result

_MOST_MARKERS = 30
_DECADES_BELOW = 1e5  # how far below its tolerance an error is followed; an exact start would reach round-off
_LARGEST_L1_ERROR = 2.0
_FEATURE_MOTION = "feature_motion_"


@dataclass(frozen=True, eq=False)
class _Run:
    """A distance at `times`, below whose `floor` numerical error could explain it."""

    label: str
    times: Array
    distance: Array
    floor: Array
    saved: Array
    trusted_until: float


def errors(results: Mapping[str, Result]) -> Chart:
    """‖V_t − V*‖_μ of each run."""
    runs = []
    for label, result in results.items():
        times, distance = history(result)
        runs.append(_Run(label, times, distance, own_error(result, times), result.time, trusted_until(result)))
    is_control = any(result.actions for result in results.values())
    return replace(
        _distances(runs, r"$\Vert V_t - V^*\Vert_\mu$"),
        title="Distance from the optimal value" if is_control else "Left to learn",
        caption="It belongs to the learning, not to the solver. Markers are saved times.",
    )


def gaps(results: Mapping[str, Result], reference: Result) -> Chart:
    """The distance of each run from the `reference`, at the saved times that they share."""
    runs = []
    for label, result in results.items():
        times, mine, theirs = np.intersect1d(result.time, reference.time, return_indices=True)
        if result.states != reference.states or not len(times):
            raise InputError(f"The run {label!r} and `against` differ in their states, or share no saved time.")
        distance = np.sqrt((result.value[mine] - reference.value[theirs]) ** 2 @ reference.mu)
        floor = own_error(result, times) + own_error(reference, times)
        runs.append(_Run(label, times, distance, floor, times, min(map(trusted_until, (result, reference)))))
    return _distances(runs, r"$\Vert V_t - V_t^{\mathrm{ref}}\Vert_\mu$")


def error_estimate(result: Result) -> Chart:
    estimates, tolerance = value_error_estimates(result), result.tolerance
    low, high = log_limits(estimates, np.array([tolerance / 10, 3 * tolerance]))
    marks: list[Mark] = [
        _at_saved_times(result, style.loggable(estimates), "estimate"),
        Level("y", tolerance, "tolerance", style.VERMILION),
    ]
    if len(unknown := result.time[~np.isfinite(estimates)]):
        marks.append(Line(unknown, np.full(len(unknown), high), "no estimate", style.VERMILION, "", marker="^", size=7))
    y = Axis("relative error of $V$", (max(low, tolerance / _DECADES_BELOW), 1.5 * high), log=True)
    caption = "The largest error over the states, divided by the larger of max |V*| and max |V₀|. It is an estimate."
    return Chart("Numerical error of $V$", time_axis(result.time), y, marks, caption)


def density_error(result: Result) -> Chart | None:
    errors, tolerance = result.density_error, result.density_tolerance or DENSITY_TOLERANCE
    if errors is None or not np.isfinite(errors).any():
        return None
    marks: list[Mark] = [
        _at_saved_times(result, style.loggable(errors), "estimate"),
        Level("y", tolerance, "resolved below this", style.VERMILION),
    ]
    low, _ = log_limits(errors, np.array([tolerance / 10]))
    y = Axis("$L^1$ error on the mesh", (max(low, tolerance / _DECADES_BELOW), 1.3 * _LARGEST_L1_ERROR), True)
    caption = (
        "∫ |ν on the mesh − ν|, which is at most 2. It grows as the density forms filaments thinner than a cell. "
        "V can stay accurate all the same."
    )
    return Chart("Numerical error of the density", time_axis(result.time), y, marks, caption)


def entropy(result: Result) -> Chart | None:
    values, doubt = known_entropy(result)
    if not np.isfinite(values).any():
        return None
    caption = "H = −∫ ν log ν. It falls as the neurons gather, and noise raises it."
    caption += "" if np.isfinite(values).all() else " At the times that are left out it is unknown, or there is none."
    marks: list[Mark] = [
        Band(result.time, values - doubt, values + doubt, "numerical error"),
        _at_saved_times(result, values),
    ]
    return Chart("Entropy of the neurons", time_axis(result.time), Axis("entropy $H$"), marks, caption)


def moments(result: Result) -> Chart:
    squares = {style.symbol(name): result.second_moment[:, j] for j, name in enumerate(result.parameters)}
    if len(squares) > len(style.COLOURS):
        squares = {"$a$": result.second_moment[:, 0], "inner weights": result.second_moment[:, 1:].mean(axis=1)}
    sizes = {label: np.sqrt(square) for label, square in squares.items()}
    chart = _sizes(result, sizes, "root mean square")
    return replace(chart, title="Size of the parameters", caption="In the lazy regime these hardly change.")


def feature_motion(result: Result) -> Chart | None:
    """Of a deep network."""
    layers = {
        f"layer {name.removeprefix(_FEATURE_MOTION)}": values
        for name, values in sorted(result.series.items())
        if name.startswith(_FEATURE_MOTION)
    }
    if not layers:
        return None
    caption = "The change in each hidden layer's activations since t = 0, over all inputs and neurons. "
    caption += "A lazy network keeps them all near 0."
    return replace(
        _sizes(result, layers, "root mean square change"), title="How far the features have moved", caption=caption
    )


def _sizes(result: Result, sizes: Mapping[str, Array], label: str) -> Chart:
    marks = [_at_saved_times(result, size, name, k) for k, (name, size) in enumerate(sizes.items())]
    return Chart("", time_axis(result.time), Axis(label, (0, limits(np.zeros(1), *sizes.values())[1])), marks)


def _at_saved_times(result: Result, values: Array, label: str = "", look: int = 0) -> Line:
    marker = style.MARKERS[look] if len(values) <= _MOST_MARKERS else ""
    return Line(result.time, values, label, style.COLOURS[look], marker=marker, size=5)


def _distances(runs: list[_Run], label: str) -> Chart:
    """Dotted where a run is unresolved, and shaded below its own numerical error."""
    lines: list[Line] = []
    bands: list[Band] = []
    low, high = log_limits(*(run.distance for run in runs))
    looks = zip(cycle(style.COLOURS), cycle(style.MARKERS[:5]))  # unequal cycles tell 30 runs apart
    for run, (colour, marker) in zip(runs, looks, strict=False):
        sizes, sure = style.loggable(run.distance), run.times <= run.trusted_until
        saved = np.isin(run.times[sure], run.saved)
        marker = marker if saved.sum() <= _MOST_MARKERS else ""
        name = style.literal(str(run.label))
        lines.append(Line(run.times[sure], sizes[sure], name, colour, marker=marker, size=5, marked=saved))
        if not sure.all():
            rest = slice(max(sure.sum() - 1, 0), None)
            lines.append(Line(run.times[rest], sizes[rest], "", colour, ":"))
        if (run.floor > low).any():
            name = "" if bands else "within numerical error"
            bands.append(Band(run.times, np.full(len(sizes), low), run.floor.clip(low, high), name, colour, 0.14))
    if len(lines) > len(runs):
        lines.append(Line(np.empty(0), np.empty(0), "unresolved", style.GREY, ":"))
    x = time_axis(np.concatenate([run.times for run in runs]))
    return Chart("", x, Axis(label, (low, high), log=True), [*bands, *lines])
