"""What a chart consists of.

Text is as matplotlib takes it, with mathematics between dollars. In a chart that follows a page's slider, an array
that changes with time has one more leading axis, for the frames.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from matplotlib.colors import Colormap

from meanfield.arrays import Array
from meanfield.plots import style

_MARGIN = 0.05


@dataclass(frozen=True, eq=False)
class Axis:
    """Linear, logarithmic, or linear up to `knee` and logarithmic beyond. What is left out follows from the data."""

    label: str = ""
    limits: tuple[float, float] | None = None
    log: bool = False
    knee: float | None = None
    ticks: Sequence[float] | None = None
    names: Sequence[str] | None = None  # of the ticks, in place of their numbers


@dataclass(frozen=True, eq=False)
class Line:
    """Points (n,), joined unless `dash` is empty. Only those that are `marked` get the `marker`."""

    x: Array
    y: Array
    label: str = ""
    colour: str = style.BLUE
    dash: str = "-"
    width: float = 1.5
    marker: str = ""
    size: float = 4.0
    marked: Array | None = None
    names: Sequence[str] | None = None  # of the points, for a readout


@dataclass(frozen=True, eq=False)
class Band:
    """The area between two curves."""

    x: Array
    low: Array
    high: Array
    label: str = ""
    colour: str = style.GREY
    opacity: float = 0.2


@dataclass(frozen=True)
class Level:
    """A straight line across the whole chart, where the coordinate `axis` is `at`."""

    axis: Literal["x", "y"]
    at: float
    label: str = ""
    colour: str = style.INK
    dash: str = "--"


@dataclass(frozen=True, eq=False)
class Heat:
    """`values` as colours between `limits`: (y, x) in the cells of a table, or (n,) at scattered points."""

    x: Array
    y: Array
    values: Array
    is_table: bool
    label: str
    colours: Colormap
    limits: tuple[float, float]


type Mark = Line | Band | Level | Heat


@dataclass(frozen=True, eq=False)
class Chart:
    """A page shows the `title` and the `caption`. A figure for a paper shows only the `heading`."""

    title: str
    x: Axis
    y: Axis
    marks: Sequence[Mark]
    caption: str = ""
    heading: str = ""
    legend_columns: int = 0  # if given, the legend gets room above the data


def limits(*arrays: Array) -> tuple[float, float]:
    """An interval about all finite entries, with a margin, and never empty."""
    finite = np.concatenate([np.ravel(array)[np.isfinite(np.ravel(array))] for array in arrays])
    low, high = (float(finite.min()), float(finite.max())) if len(finite) else (0.0, 0.0)
    margin = _MARGIN * (high - low) or max(abs(low), 1.0) / 2
    return low - margin, high + margin


def log_limits(*arrays: Array) -> tuple[float, float]:
    """The same for a logarithmic axis."""
    low, high = limits(*(np.log10(style.loggable(np.asarray(array))) for array in arrays))
    return 10**low, 10**high
