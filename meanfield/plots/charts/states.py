"""Where the states go in a chart, however many there are and whatever their inputs."""

from dataclasses import dataclass

import numpy as np

from meanfield.arrays import Array
from meanfield.plots import style
from meanfield.plots.charts.chart import Axis
from meanfield.plots.film import evenly
from meanfield.plots.ticks import round_ticks
from meanfield.results.result import Result

_MOST_SHOWN = 1000
_MOST_CELLS = 64  # along a side of a heat map
_LEAST_FILLED = 0.4  # the share of a table's cells that must hold a state; walls and holes leave the others empty
_MOST_NAMED = 12
_MOST_MARKED = 64
_LONGEST_NAME = 16


@dataclass(frozen=True, eq=False)
class StateLine:
    """The states `shown` (n,) at the rising positions `x` (n,). If `by_input`, x is their input."""

    shown: Array
    x: Array
    by_input: bool
    axis: Axis

    @property
    def marked(self) -> bool:
        """Whether there is room for a marker at each state."""
        return len(self.x) <= _MOST_MARKED


@dataclass(frozen=True, eq=False)
class StatePlane:
    """States by their two inputs: `shown` (y, x) in a table, with −1 in empty cells, or (n,) at scattered points."""

    shown: Array
    x: Array
    y: Array
    note: str

    @property
    def is_table(self) -> bool:
        return self.shown.ndim == 2

    def place(self, values: Array) -> Array:
        """`values` (..., S) where their states are."""
        return np.where(self.shown < 0, np.nan, values[..., self.shown])

    def positions(self, chosen: Array) -> tuple[Array, Array]:
        """The inputs of the shown states for which `chosen` (S,) is true."""
        x, y = np.meshgrid(self.x, self.y) if self.is_table else (self.x, self.y)
        kept = self.place(chosen) == 1
        return x[kept], y[kept]


def state_line(result: Result, evenly_spaced: bool = False) -> StateLine:
    """By input where that is one number, and otherwise in order of V*."""
    count, inputs = len(result.states), _inputs(result, 1)
    ranks = evenly(count, _MOST_SHOWN)
    shown = np.argsort(result.true_value if inputs is None else inputs[:, 0], kind="stable")[ranks]
    by_input = inputs is not None and not evenly_spaced
    x = inputs[shown, 0] if inputs is not None and by_input else ranks + 1.0
    legible = count <= _MOST_NAMED and (np.diff(x) > np.ptp(x) / (2 * _MOST_NAMED)).all()
    # Names such as "0" and "1" must not be read as inputs.
    label = (
        "states in order of $V^*$" if inputs is None else "states by their input" if legible or not by_input else "$s$"
    )
    label += _how_many(len(shown), count)
    if legible:
        axis = Axis(label, ticks=list(x), names=[short_name(result.states[k]) for k in shown])
    else:
        axis = Axis(label, ticks=None if by_input else sorted({max(1, int(k)) for k in round_ticks(0, count)}))
    return StateLine(shown, x, by_input, axis)


def state_plane(result: Result) -> StatePlane | None:
    """None unless two inputs both vary and tell the states apart."""
    inputs, count = _inputs(result, 2), len(result.states)
    if inputs is None:
        return None
    (x, column), (y, row) = (np.unique(side, return_inverse=True) for side in inputs.T)
    if min(len(x), len(y)) == 1 or len(np.unique(row * len(x) + column)) < count:
        return None
    if count < _LEAST_FILLED * len(x) * len(y):
        shown = evenly(count, _MOST_CELLS**2)
        return StatePlane(shown, inputs[shown, 0], inputs[shown, 1], _how_many(len(shown), count))
    table = np.full((len(y), len(x)), -1)
    table[row, column] = np.arange(count)
    across, up = (slice(None, None, -(-len(side) // _MOST_CELLS)) for side in (x, y))
    shown = table[up, across]
    return StatePlane(shown, x[across], y[up], _how_many(int((shown >= 0).sum()), count))


def short_name(name: str) -> str:
    """A user's name for a state or an action, as a tick's label."""
    return style.literal(name if len(name) <= _LONGEST_NAME else name[: _LONGEST_NAME - 1] + "…")


def _inputs(result: Result, size: int) -> Array | None:
    inputs = result.problem.process.inputs if result.problem else None
    return inputs if inputs is not None and inputs.shape[1] == size else None


def _how_many(shown: int, count: int) -> str:
    return f" ({shown:,} of {count:,} shown)" if shown < count else ""
