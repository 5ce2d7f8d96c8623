"""Where ticks go, the same in the figures and in the report's player."""

from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import Formatter, Locator, MaxNLocator

from meanfield.arrays import Array
from meanfield.plots import style


def round_ticks(low: float, high: float) -> Array:
    ticks = np.asarray(MaxNLocator(7, steps=[1, 2, 5, 10]).tick_values(low, high))
    return ticks[(low <= ticks) & (ticks <= high)]


def log_ticks(low: float, high: float) -> Array:
    """A handful of round numbers for a logarithmic axis, however many decades it spans."""
    decades = np.log10(high / low)
    if decades < 0.8:
        return round_ticks(low, high)
    powers = 10 ** np.arange(np.floor(np.log10(low)), np.log10(high), 1 + decades // 6)
    ticks = np.outer(powers, [1] if decades > 2.4 else [1, 3] if decades > 1.2 else [1, 2, 5]).ravel()
    return ticks[(low <= ticks) & (ticks <= high)]


@dataclass(frozen=True)
class Clock:
    """The time axis. Learning slows, so t sits at log(1 + t/`unit`); at t itself if there is no unit."""

    unit: float | None
    end: float

    @classmethod
    def of(cls, times: Array) -> "Clock":
        later = np.unique(times[times > 0])
        if len(later) < 3 or np.median(later) > later[-1] / 3:
            return cls(None, float(later.max(initial=0)) or 1.0)
        return cls(float(10 ** np.floor(np.log10(np.quantile(later, 0.2)))), float(later[-1]))

    def place(self, t: Array) -> Array:
        return t if self.unit is None else np.sign(t) * np.log1p(np.abs(t) / self.unit)

    def time_at(self, x: Array) -> Array:
        return x if self.unit is None else np.sign(x) * np.expm1(np.abs(x)) * self.unit

    @property
    def span(self) -> Array:
        """The places of both ends, with a margin."""
        return np.array([-0.04, 1.04]) * self.place(np.array(self.end))

    @property
    def ticks(self) -> Array:
        if self.unit is None:
            ticks = round_ticks(0, self.end)
        else:
            decades = int(np.log10(self.end / self.unit) + 1e-9)
            steps = [1, 3] if decades < 2 else [1]
            ticks = np.append(0, np.outer(self.unit * 10.0 ** np.arange(0, decades + 1, 1 + decades // 6), steps))
        return ticks[ticks <= self.end * (1 + 1e-9)]


def set_time_axis(ax: Axes, times: Array) -> None:
    clock = Clock.of(times)
    if clock.unit is not None:
        ax.set_xscale("function", functions=(clock.place, clock.time_at))
    ax.set_xticks(clock.ticks, style.numbers(clock.ticks))
    ax.set(xlim=clock.time_at(clock.span), xlabel="$t$")


def set_log_axis(ax: Axes) -> None:
    """Make y logarithmic, if anything drawn has a place on it."""
    if not any((np.asarray(line.get_ydata()) > 0).any() for line in ax.lines):
        return
    ax.set_yscale("log")
    ax.yaxis.set_major_locator(_LogTicks())
    ax.yaxis.set_major_formatter(_Numbers())
    ax.tick_params(axis="y", which="minor", labelleft=False)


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
