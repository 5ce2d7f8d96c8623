"""Charts of a validation: the replay that decides it, then the user's runs beside the mean-field limit."""

import numpy as np
from matplotlib import colormaps

from meanfield.analysis.validation.limit import SIMULATED_RUNS, Comparison, Group
from meanfield.analysis.validation.outcome import Validation
from meanfield.arrays import Array
from meanfield.plots import style
from meanfield.plots.charts.chart import Axis, Band, Chart, Heat, Level, Line, Mark, limits, log_limits
from meanfield.plots.charts.states import state_line
from meanfield.plots.charts.widths import MEASURE_GAP, VALUE_GAP, width_axis
from meanfield.plots.maps.planes import centres

_DOTS, _SAMPLES, _BINS = 1024, 1 << 15, 32
_LINES = 8  # runs of one width that are drawn
_EXCESS = (1e-3, 1e6)  # what a logarithmic axis shows of a miss, which may be 0 or infinite
_BAND = f"The band is the range of {SIMULATED_RUNS} simulated correct runs with your width and steps, from other draws."


def replay(found: Validation) -> Chart:
    """Each segment's miss, in units of the most that correct runs show."""
    caption = (
        "Each segment between two snapshots is replayed from your own neurons. A miss above 1 is more than correct "
        f"training shows. One below {_EXCESS[0]:g} is drawn at that."
    )
    if found.cause == "unstable-steps":
        caption += " This chart is not the evidence here: a replay takes the same unstable steps."
    elif any(run.batch for run in found.runs):
        caption += " Sampled segments are also tested together, so they can fail although each is below 1."
    begin, end, excess = np.reshape([(part.begin, part.end, part.excess) for part in found.segments], (-1, 3)).T
    excess, times, floor = excess.clip(*_EXCESS), limits(np.zeros(1), end), _EXCESS[0] / 2
    marks: list[Mark] = [Band(np.array(times), np.full(2, floor), np.ones(2), "correct runs", style.SKY, 0.25)]
    for chosen, colour in ((excess <= 1, style.BLUE), (excess > 1, style.VERMILION)):
        x = np.column_stack([begin, end, np.full(len(end), np.nan)])[chosen].ravel()
        ends = np.arange(len(x)) % 3 == 1
        marks.append(Line(x, np.repeat(excess[chosen], 3), "", colour, marker="o", size=5, marked=ends))
    y = Axis("miss / most in correct runs", (floor, 30 * excess.max(initial=1)), log=True)
    title = "The replay" if found.segments else "No segment could be replayed"
    return Chart(title, Axis("$t$", times), y, [*marks, *_parting(found)], caption)


def stability(found: Validation) -> Chart:
    """The step in units of the longest stable one, for each run."""
    run, time, ratio = np.reshape([(size.run, size.time, size.ratio) for size in found.stability], (-1, 3)).T
    marks: list[Mark] = [Level("y", 1.0, "unstable above this", style.VERMILION)]
    for k in np.unique(run):
        marks.append(Line(time[run == k], ratio[run == k].clip(*_EXCESS), "", style.BLUE, marker="o"))
    y = Axis("step / longest stable step", log_limits(ratio.clip(*_EXCESS), np.array([0.5, 2])), log=True)
    caption = "Above 1, each step overshoots, and the run oscillates where the theory's flow would settle."
    return Chart("The length of your steps", Axis("$t$"), y, marks, caption)


def value(comparison: Comparison) -> Chart:
    """V of the widest runs, at the last time that they and the PDE reached."""
    group, limit = comparison.groups[-1], comparison.limit
    (k, row), line = _last_shared(group, comparison), state_line(limit)
    names = [style.literal(limit.states[s]) for s in line.shown]
    marks: list[Mark] = [
        _band(line.x, group.simulated.value[:, k][:, line.shown], style.SKY, "correct runs"),
        Line(line.x, limit.value[row, line.shown], "PDE", style.INK, width=1.2, names=names),
    ]
    for i, own in enumerate(group.own.value[:_LINES, k]):
        marks.append(Line(line.x, own[line.shown], "" if i else "yours", style.VERMILION, "", marker="o", names=names))
    return Chart("Your $V$ and the PDE's", line.axis, Axis(f"$V$ at $t$ = {group.time[k]:.4g}"), marks, _BAND)


def gap(found: Validation, comparison: Comparison, of_measure: bool) -> Chart:
    """The distance to the PDE over time, of V or of the measure."""
    marks: list[Mark] = []
    caption = _BAND
    for group, colour in zip(comparison.groups[::-1], style.COLOURS, strict=False):
        own, simulated = (runs.measure_gap if of_measure else runs.value_gap for runs in (group.own, group.simulated))
        marks.append(_band(group.time, simulated, colour))
        for i, sizes in enumerate(own[:_LINES]):
            marks.append(Line(group.time, sizes, "" if i else f"$N$ = {group.width:,}", colour, width=1, marker="o"))
        if group.predicted is not None and not of_measure:
            marks.append(Line(group.time, group.predicted, "", colour, "--", 1))
            caption = _BAND + " Dashed is the root mean square that the finite-size theory predicts."
    title = "Distance of the neurons" if of_measure else "Distance of $V$"
    return Chart(
        title, Axis("$t$"), Axis(MEASURE_GAP if of_measure else VALUE_GAP), [*marks, *_parting(found)], caption
    )


def neurons(found: Validation, comparison: Comparison) -> Chart:
    """The widest run's neurons over the PDE's measure, in a and the inner weight that moved most."""
    group, limit = comparison.groups[-1], comparison.limit
    k, row = _last_shared(group, comparison)
    run = group.runs[int(np.isfinite(group.own.value_gap[:, k]).argmax())]
    theta = run.theta[np.searchsorted(run.time, group.time[k])]
    j = 1 + int(np.abs(theta - run.theta[0])[:, 1:].mean(axis=0).argmax())
    points = limit.even_samples(_SAMPLES)[row][:, [j, 0]]
    box = np.array([limits(np.quantile(side, (1e-3, 1 - 1e-3))) for side in points.T])
    density = np.histogramdd(points, _BINS, box.tolist(), density=True)[0].T
    x, y = (centres(span, _BINS) for span in box)
    shown = theta[np.random.default_rng(0).permutation(len(theta))[:_DOTS]]
    marks: list[Mark] = [
        Heat(x, y, density, True, r"$\nu$", colormaps["Blues"], (0, float(np.quantile(density[density > 0], 0.98)))),
        Line(shown[:, j], shown[:, 0], "", style.VERMILION, "", marker="o", size=2.2),
    ]
    across, up = Axis(style.symbol(found.problem.parameter_names[j])), Axis(f"$a$ at $t$ = {group.time[k]:.4g}")
    return Chart("Your neurons", across, up, marks, "Dots are yours. Blue is the PDE's density.")


def widths(comparison: Comparison) -> Chart:
    """The gap in V against the width."""
    sizes, own, simulated = comparison.width_gaps()
    marks = [
        Line(sizes, style.loggable(simulated), "correct runs", style.GREY, "--", marker="s"),
        Line(sizes, style.loggable(own), f"yours, slope ${comparison.slope:.2f}$", style.VERMILION, marker="o"),
    ]
    caption = "The expected slope is −1/2. With few runs it is rough."
    y = Axis(VALUE_GAP, log_limits(own, simulated), log=True)
    return Chart("Approach to the limit", width_axis(sizes.tolist()), y, marks, caption)


def _band(x: Array, runs: Array, colour: str, label: str = "") -> Band:
    low, high = np.fmin.reduce(runs), np.fmax.reduce(runs)
    known = np.isfinite(low) & np.isfinite(high)
    return Band(x[known], low[known], high[known], label, colour, 0.22)


def _parting(found: Validation) -> list[Level]:
    return [] if found.parts_at is None else [Level("x", found.parts_at, "parts from the theory", dash=":")]


def _last_shared(group: Group, comparison: Comparison) -> tuple[int, int]:
    """The index in the group's times, and in the PDE's."""
    k = int(np.flatnonzero(np.isfinite(group.own.value_gap).any(axis=0))[-1])
    return k, int(np.abs(comparison.limit.time - group.time[k]).argmin())
