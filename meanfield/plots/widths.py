"""The figure of the cross-check: how networks of growing width approach the PDE's solution."""

import numpy as np
from matplotlib.axes import Axes

from meanfield.errors import InputError
from meanfield.plots import style
from meanfield.plots.ticks import set_log_axis
from meanfield.results.result import CrossCheck, Result


def cross_check(result: Result | CrossCheck, ax: Axes | None = None) -> Axes:
    """The gaps in V and between the measures against the width N, each beside a line of slope −1/2."""
    check = result.cross_check if isinstance(result, Result) else result
    if check is None:
        raise InputError("This run has no cross-check. Make one with `meanfield run`.")
    ax, widths = style.given_or_new(ax), np.array(check.widths, dtype=float)
    gaps = (
        (r"$\Vert V^{(N)} - V\Vert_\mu$", check.value_gap, check.slope),
        (r"sliced $W(\nu^{(N)}, \nu)$", check.measure_gap, check.measure_slope),
    )
    for (name, given, slope), colour, marker in zip(gaps, style.COLOURS, style.MARKERS, strict=False):
        gap = style.loggable(np.array(given, dtype=float))
        label = f"{name}, slope " + (f"${slope:.2f}$" if np.isfinite(slope) else "unknown")
        ax.plot(widths, gap, marker=marker, markersize=5, color=colour, linewidth=1.2, label=label)
        if np.isfinite(gap).any():
            level = np.exp(np.nanmean(np.log(gap * np.sqrt(widths))))
            ax.plot(widths, level / np.sqrt(widths), "--", color=style.GREY, linewidth=1, zorder=1)
    ax.plot([], [], "--", color=style.GREY, linewidth=1, label="slope $-1/2$")
    set_log_axis(ax)
    style.make_room_above(ax, 0.3)
    ax.set(xscale="log", xlabel="$N$", ylabel="gap to the mean-field limit")
    ticks = check.widths[:: 1 + len(widths) // 7]
    ax.set_xticks(ticks, [f"{width:,}" for width in ticks])
    ax.set_xticks([], minor=True)
    if not check.passed:
        ax.set_title("cross-check failed", color=style.VERMILION)
    style.legend(ax, loc="upper right")
    return ax
