"""Where ticks go, the same on paper and on a page."""

import numpy as np
from matplotlib.axis import Axis as DrawnAxis
from matplotlib.ticker import Formatter, Locator, MaxNLocator

from meanfield.arrays import Array
from meanfield.plots import style
from meanfield.plots.charts.chart import Axis, limits


def round_ticks(low: float, high: float, most: int = 6) -> Array:
    ticks = np.asarray(MaxNLocator(most, steps=[1, 2, 5, 10]).tick_values(low, high))
    return ticks[(low <= ticks) & (ticks <= high)]


def log_ticks(low: float, high: float) -> Array:
    """A handful of round numbers for a logarithmic axis, however many decades it spans."""
    decades = np.log10(high / low)
    if decades < 0.8:
        return round_ticks(low, high, 8)  # they thin out towards the bottom
    powers = 10 ** np.arange(np.floor(np.log10(low)), np.log10(high), 1 + decades // 6)
    ticks = np.outer(powers, [1] if decades > 2.4 else [1, 3] if decades > 1.2 else [1, 2, 5]).ravel()
    return ticks[(low <= ticks) & (ticks <= high)]


def time_axis(times: Array) -> Axis:
    """Learning slows, so where most `times` are early, the axis turns logarithmic."""
    later = np.unique(times[times > 0])
    end = float(later.max(initial=0)) or 1.0
    if len(later) < 3 or np.median(later) > end / 3:
        return Axis("$t$", limits(np.array([0, end])))
    unit = float(10 ** np.floor(np.log10(np.quantile(later, 0.2))))
    decades = int(np.log10(end / unit) + 1e-9)
    ticks = np.outer(unit * 10.0 ** np.arange(0, decades + 1, 1 + decades // 6), [1, 3] if decades < 3 else [1])
    low, high = unit * np.sinh(limits(np.arcsinh([0, end / unit])))
    return Axis("$t$", (low, high), knee=unit, ticks=[0, *ticks[ticks <= end * (1 + 1e-9)]])


def label_decades(axis: DrawnAxis) -> None:
    """Give a logarithmic axis plain numbers, and enough of them where it spans little."""
    axis.set_major_locator(_LogTicks())
    axis.set_major_formatter(_Numbers())
    axis.set_tick_params(which="minor", label1On=False)


class _Numbers(Formatter):
    def __call__(self, x: float, pos: int | None = None) -> str:
        return style.numbers([x])[0]

    def format_ticks(self, values: list[float]) -> list[str]:
        return style.numbers(values)


class _LogTicks(Locator):
    def __call__(self) -> list[float]:
        assert self.axis is not None
        return list(log_ticks(*sorted(self.axis.get_view_interval())))

    def nonsingular(self, v0: float, v1: float) -> tuple[float, float]:
        return (v0, v1) if v0 < v1 else (v0 / 2, v0 * 2)
