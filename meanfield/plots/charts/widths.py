"""Charts of how networks of growing width approach the limit."""

from collections.abc import Sequence

import numpy as np

from meanfield.plots import style
from meanfield.plots.charts.chart import Axis, Band, Chart, Line, Mark, log_limits
from meanfield.results.result import CrossCheck

VALUE_GAP, MEASURE_GAP = r"$\Vert V^{(N)} - V\Vert_\mu$", r"sliced $W(\nu^{(N)}, \nu)$"
_MOST_TICKS = 7


def width_axis(widths: Sequence[int]) -> Axis:
    ticks = list(widths[:: 1 + len(widths) // _MOST_TICKS])
    return Axis("width $N$", log_limits(np.array(widths)), True, ticks=ticks, names=[f"{n:,}" for n in ticks])


def convergence(check: CrossCheck) -> Chart:
    """Each gap beside a line of slope −1/2."""
    widths = np.array(check.widths, dtype=float)
    gaps = (VALUE_GAP, check.value_gap, check.slope), (MEASURE_GAP, check.measure_gap, check.measure_slope)
    marks: list[Mark] = []
    for (name, given, slope), colour, marker in zip(gaps, style.COLOURS, style.MARKERS, strict=False):
        gap = style.loggable(np.array(given, dtype=float))
        if np.isfinite(gap).any():
            label = f"{name}, slope " + (f"${slope:.2f}$" if np.isfinite(slope) else "unknown")
            level = np.exp(np.nanmean(np.log(gap * np.sqrt(widths))))
            marks.append(Line(widths, gap, label, colour, width=1.2, marker=marker, size=6))
            marks.append(Line(widths, level / np.sqrt(widths), "", style.GREY, "--", 1))
    marks.append(Line(np.empty(0), np.empty(0), "expected: slope $-1/2$", style.GREY, "--", 1))
    caption = (
        f"Root mean square over {check.seeds} independent networks of each width, and over the saved times after 0. "
        "The expected slope is −1/2: four times the neurons halve the gap, until it reaches this solution's own error."
    )
    if np.isfinite(np.array(check.measure_gap, dtype=float)).any():
        caption += " Sliced W measures how far a network's neurons lie from ν."
    sizes = [mark.y for mark in marks if isinstance(mark, Line)]
    if check.predicted_gap is not None and check.predicted_gap_error is not None:
        predicted, doubt = np.array(check.predicted_gap), np.array(check.predicted_gap_error)
        low, high = np.maximum(predicted - doubt, predicted / 10), predicted + doubt
        marks.append(Band(widths, low, high, "predicted for $V$", style.SKY, 0.45))
        sizes += [low, high]
        caption += " The band is what the finite-size theory predicts for V, with that prediction's uncertainty."
    y = Axis("gap to the limit", log_limits(*sizes), log=True)
    heading = "" if check.passed else "cross-check failed"
    return Chart("Finite networks against the limit", width_axis(check.widths), y, marks, caption, heading, 1)
