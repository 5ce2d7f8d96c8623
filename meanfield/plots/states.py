"""The states along a horizontal axis, however many there are and whatever their inputs."""

from dataclasses import dataclass

import numpy as np

from meanfield.arrays import Array
from meanfield.plots.film import evenly
from meanfield.results.result import Result

_MOST_SHOWN = 1000
_MOST_NAMED = 12
_MOST_MARKED = 64
_LONGEST_NAME = 16


@dataclass(frozen=True, eq=False)
class StateAxis:
    """The states `shown` (n,) at the rising positions `x` (n,). If `continuous`, x is their input."""

    shown: Array
    x: Array
    continuous: bool
    names: list[str]  # of each state shown, or empty where there are too many to print
    label: str

    @property
    def marked(self) -> bool:
        """Whether there is room for a marker at each state."""
        return len(self.x) <= _MOST_MARKED


def state_axis(result: Result) -> StateAxis:
    """By input where that is one number, and otherwise in order of V*."""
    count, inputs = len(result.states), result.problem.process.inputs if result.problem else None
    line = inputs[:, 0] if inputs is not None and inputs.shape[1] == 1 else None
    ranks = evenly(count, _MOST_SHOWN)
    shown = np.argsort(result.true_value if line is None else line, kind="stable")[ranks]
    x = ranks + 1.0 if line is None else line[shown]
    legible = count <= _MOST_NAMED and (np.diff(x) > np.ptp(x) / (2 * _MOST_NAMED)).all()
    names = [_shortened(result.states[k]) for k in shown] if legible else []
    # Names such as "0" and "1" must not be read as inputs.
    label = "states in order of $V^*$" if line is None else "states, placed by their input" if names else "$s$"
    label += f" ({len(shown):,} of {count:,} shown)" if len(shown) < count else ""
    return StateAxis(shown, x, line is not None, names, label)


def _shortened(name: str) -> str:
    return name if len(name) <= _LONGEST_NAME else name[: _LONGEST_NAME - 1] + "…"
