"""Charts of what the network has learnt, state by state. Values are (S,) at one time, or (F, S) for a film."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import to_hex

from meanfield.arrays import Array
from meanfield.plots import style
from meanfield.plots.charts.chart import Axis, Chart, Heat, Line, limits
from meanfield.plots.charts.states import StatePlane, short_name, state_line
from meanfield.plots.film import film_of
from meanfield.results.result import Result

_MOST_ACTION_NAMES = 24
_LONG_LABEL = 16  # letters, from which only two labels fit side by side


def value_curves(result: Result, values: Mapping[str, Array]) -> Chart:
    """One labelled curve for each of `values`, from light to dark, over V*."""
    line = state_line(result)
    names, target = [style.literal(result.states[k]) for k in line.shown], result.true_value[line.shown]
    marks = [Line(line.x, target, "$V^*$", style.PALE, width=4.5, names=names)]
    for (label, value), shade in zip(values.items(), np.linspace(0.2, 0.85, len(values))[::-1], strict=True):
        marks.append(
            Line(
                line.x,
                value[..., line.shown],
                label,
                to_hex(colormaps["viridis"](shade)),
                dash="-" if line.by_input else "",
                width=1.3,
                marker="o" if line.marked or not line.by_input else "",
                size=(3.2 if line.by_input else 4.5) if line.marked else 1.8,
                names=names,
            )
        )
    columns = 2 if max(map(len, values), default=0) > _LONG_LABEL else 3
    y = Axis("$V_t(s)$", limits(*(mark.y for mark in marks)))
    return Chart("The value $V$ and its goal $V^*$", line.axis, y, marks, legend_columns=columns)


def value_maps(result: Result, plane: StatePlane, value: Array) -> tuple[Chart, Chart]:
    """Heat maps of V and of V − V* over two inputs. Their colours mean the same at all times."""
    target, known = result.true_value, np.vstack([film_of(result).value, result.value])
    reach = max(np.abs(limits(known - target)))
    x, y = plane.positions(result.mu == 0)
    unvisited = [Line(x, y, r"$\mu = 0$", style.INK, dash="", marker="x", size=5)] if len(x) else []
    caption = "Crosses are states of μ = 0, which training never visits." if len(x) else ""

    def chart(title: str, label: str, shown: Array, colours: str, span: tuple[float, float]) -> Chart:
        heat = Heat(plane.x, plane.y, plane.place(shown), plane.is_table, label, colormaps[colours], span)
        return Chart(title, Axis("$s_1$" + plane.note), Axis("$s_2$"), [heat, *unvisited], caption)

    return (
        chart("The value $V$", "$V_t$", value, "viridis", limits(known, target)),
        chart("What is left: $V - V^*$", "$V_t - V^*$", value - target, "RdBu_r", (-reach, reach)),
    )


def policy_table(result: Result, policy: Array) -> Chart:
    """`policy` is (S, A), or (F, S, A)."""
    chart = _action_table(result, policy, r"$\pi_t(u \mid s)$", "Blues", (0.0, 1.0))
    return replace(chart, title=r"The policy $\pi$", caption="The probability of each action, in each state.")


def output_table(result: Result, output: Array) -> Chart:
    """`output` is (S, A), or (F, S, A)."""
    assert result.output is not None
    chart = _action_table(result, output, "$f_t(s, u)$", "viridis", limits(result.output, output))
    return replace(chart, title="The output $f$", caption="Q in Q-learning, and the logits in policy gradient.")


def _action_table(result: Result, table: Array, label: str, colours: str, span: tuple[float, float]) -> Chart:
    line, rows = state_line(result, evenly_spaced=True), np.arange(len(result.actions))
    heat = Heat(line.x, rows, table[..., line.shown, :].swapaxes(-1, -2), True, label, colormaps[colours], span)
    named = rows[:: -(-len(rows) // _MOST_ACTION_NAMES)]
    actions = Axis("action $u$", ticks=list(named), names=[short_name(result.actions[k]) for k in named])
    return Chart("", line.axis, actions, [heat])
