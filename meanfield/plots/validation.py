"""The report of a validation: the replay that decides it, then the user's runs beside the mean-field limit."""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes

from meanfield.analysis.validation.limit import HONEST_RUNS, Comparison, Group
from meanfield.analysis.validation.outcome import Validation
from meanfield.arrays import Array
from meanfield.plots import style
from meanfield.plots.page import Verdict, embed, write_page

_DOTS = 1024
_TABLE_ROWS = 40
_LINES = 8


def replay(found: Validation, ax: Axes | None = None) -> Axes:
    """Each leg's miss, in units of the most that honest runs show."""
    ax = style.given_or_new(ax)
    if not found.legs:
        style.say(ax, "No leg could be replayed.")
        return ax
    begin, end, excess = np.transpose([(leg.begin, leg.end, leg.excess) for leg in found.legs])
    excess, colours = excess.clip(1e-3, 1e6), np.where(excess > 1, style.VERMILION, style.BLUE)
    ax.axhspan(5e-4, 1, color=style.SKY, alpha=0.25, linewidth=0, label="honest runs")
    ax.hlines(excess, begin, end, colors=list(colours))
    ax.scatter(end, excess, s=18, c=colours)
    ax.set(yscale="log", ylim=(5e-4, 30 * max(1, excess.max())), xlabel="$t$", ylabel="miss / honest limit")
    _mark_parting(found, ax)
    style.legend(ax, ncols=2, loc="upper left")
    return ax


def value(found: Validation, comparison: Comparison, ax: Axes | None = None) -> Axes:
    """V of the widest runs, at the last time that they and the PDE reached."""
    ax, group, limit = style.given_or_new(ax), comparison.groups[-1], comparison.limit
    k, row = _last_shared(group, comparison)
    inputs = found.problem.process.inputs
    on_a_line = inputs.shape[1] == 1
    order = np.argsort(inputs[:, 0] if on_a_line else limit.true_value)
    x = inputs[order, 0] if on_a_line else np.arange(len(order))
    _band(ax, x, group.honest.value[:, k][:, order], style.SKY, "honest runs")
    ax.plot(x, limit.value[row, order], color=style.INK, linewidth=1.2, label="PDE")
    for i, own in enumerate(group.own.value[:_LINES, k]):
        ax.plot(x, own[order], ".", color=style.VERMILION, markersize=5, label=None if i else "yours")
    ax.set(xlabel="$s$" if on_a_line else "states, in the order of $V^*$", ylabel=f"$V$ at $t = {group.time[k]:.4g}$")
    ax.locator_params(axis="x", nbins=5)
    style.make_room_above(ax, 0.15)
    style.legend(ax, ncols=3, loc="upper left")
    return ax


def gap(found: Validation, comparison: Comparison, measure: bool = False, ax: Axes | None = None) -> Axes:
    """The distance to the PDE over time, of V or of the `measure`."""
    ax, name = style.given_or_new(ax), "measure_gap" if measure else "value_gap"
    for group, colour in zip(comparison.groups[::-1], style.COLOURS, strict=False):
        _band(ax, group.time, getattr(group.honest, name), colour)
        for i, own in enumerate(getattr(group.own, name)[:_LINES]):
            label = None if i else f"$N$ = {group.width:,}"
            ax.plot(group.time, own, "o-", color=colour, markersize=3, linewidth=1, label=label)
    ax.set(xlabel="$t$", ylabel=r"sliced $W(\nu^{(N)}, \nu)$" if measure else r"$\Vert V^{(N)} - V\Vert_\mu$")
    ax.set_ylim(bottom=0)
    _mark_parting(found, ax)
    style.make_room_above(ax, 0.25)
    style.legend(ax, ncols=2, loc="upper left")
    return ax


def neurons(found: Validation, comparison: Comparison, ax: Axes | None = None) -> Axes:
    """The widest run's neurons over the PDE's measure, in a and the inner weight that moved most."""
    ax, group = style.given_or_new(ax), comparison.groups[-1]
    k, row = _last_shared(group, comparison)
    run = group.runs[int(np.isfinite(group.own.value_gap[:, k]).argmax())]
    theta = run.theta[np.searchsorted(run.time, group.time[k])]
    j = 1 + int(np.abs(theta - run.theta[0])[:, 1:].mean(axis=0).argmax())
    points, weights = comparison.limit.neurons(comparison.limit.time[row])
    extent = [np.quantile(points[:, i], (1e-3, 1 - 1e-3), weights=weights, method="inverted_cdf") for i in (j, 0)]
    mass, x, y = np.histogram2d(points[:, j], points[:, 0], 20, extent, weights=weights)
    ax.pcolormesh(x, y, np.sqrt(mass.T), cmap="Blues", vmax=1.4 * np.sqrt(mass.max()), rasterized=True)
    shown = theta[np.random.default_rng(0).permutation(len(theta))[:_DOTS]]
    ax.scatter(shown[:, j], shown[:, 0], s=3, color=style.VERMILION, linewidths=0)
    ax.set(xlabel=style.symbol(found.problem.parameter_names[j]), ylabel=f"$a$ at $t = {group.time[k]:.4g}$")
    return ax


def widths(comparison: Comparison, ax: Axes | None = None) -> Axes:
    """The gap in V against the width."""
    ax, (sizes, own, honest) = style.given_or_new(ax), comparison.width_gaps()
    ax.loglog(sizes, style.loggable(honest), "s--", color=style.GREY, label="honest runs")
    ax.loglog(sizes, own, "o-", color=style.VERMILION, label=f"yours, slope ${comparison.slope:.2f}$")
    ax.set(xlabel="$N$", ylabel=r"$\Vert V^{(N)} - V\Vert_\mu$")
    ax.set_xticks(sizes, [f"{size:,}" for size in sizes])
    ax.set_xticks([], minor=True)
    style.legend(ax)
    return ax


def write_report(found: Validation, comparison: Comparison, path: Path) -> Path:
    band = f"The band is the range of {HONEST_RUNS} honest runs of the same width, from other draws."
    deciding = "Each stretch between two frames is replayed from your own neurons. This and the start give the verdict."
    if any(run.batch for run in found.runs):
        deciding += " Sampled legs are also tested together, so they can fail although each is inside."
    pictures = [embed(replay(found, style.panel()), "The replay", deciding)]
    if np.isfinite(comparison.groups[-1].own.value_gap).any():
        pictures += [
            embed(value(found, comparison, style.panel()), "Your V and the PDE's", band),
            embed(neurons(found, comparison, style.panel()), "Your neurons", "Dots are yours; blue is the PDE's mass."),
            embed(gap(found, comparison, False, style.panel()), "Distance of V to the PDE's", band),
            embed(gap(found, comparison, True, style.panel()), "Distance of the measure to the PDE's", band),
        ]
    if comparison.slope is not None:
        caption = "The theory expects a slope of −1/2. With few seeds it is rough."
        pictures.append(embed(widths(comparison, style.panel()), "Approach to the limit", caption))
    title = found.verdict.capitalize() + (f": {found.cause}" if found.cause else "")
    verdict = Verdict("good" if found.verdict == "pass" else "bad" if found.cause else "warn", title, found.message)
    facts = {name: text for name, text in found.facts().items() if name not in ("verdict", "cause", "why")}
    worst = sorted(found.legs, key=lambda leg: -leg.excess)[:_TABLE_ROWS]
    legs = sorted(worst, key=lambda leg: (leg.run, leg.begin))
    heading = "Is this run the dynamics of the theory?"
    return write_page(
        path, "validation.html", heading, verdict, facts, figures=pictures, found=found, legs=legs, pde=comparison.limit
    )


def _band(ax: Axes, x: Array, honest: Array, colour: str, label: str | None = None) -> None:
    ax.fill_between(x, np.fmin.reduce(honest), np.fmax.reduce(honest), color=colour, alpha=0.22, lw=0, label=label)


def _mark_parting(found: Validation, ax: Axes) -> None:
    if found.parts_at is not None:
        ax.axvline(found.parts_at, 0, 0.85, color=style.INK, linestyle=":", linewidth=1, label="parts from the theory")


def _last_shared(group: Group, comparison: Comparison) -> tuple[int, int]:
    """The index in the group's times, and in the PDE's."""
    k = int(np.flatnonzero(np.isfinite(group.own.value_gap).any(axis=0))[-1])
    return k, int(np.abs(comparison.limit.time - group.time[k]).argmin())
