"""Colours, symbols and empty axes that every figure shares. Nothing here changes matplotlib's settings."""

import re
from collections.abc import Iterable
from pathlib import Path
from string import ascii_lowercase
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from meanfield.arrays import Array

# Okabe and Ito's palette, which readers with any common colour blindness can tell apart.
BLUE, VERMILION, GREEN, PURPLE, ORANGE, SKY = COLOURS = (
    "#0072B2",
    "#D55E00",
    "#009E73",
    "#CC79A7",
    "#E69F00",
    "#56B4E9",
)
INK, GREY, PALE = "#1c2330", "#7d8694", "#c9ced6"
MARKERS = ("o", "s", "^", "D", "v", "P")
DASHES = ("-", "--", "-.", ":")


def literal(text: str) -> str:
    """A user's text, escaped so that matplotlib does not read it as mathematics."""
    return text.replace("$", r"\$")


def symbol(parameter: str) -> str:
    """A parameter's name in the paper's notation: w2 is w₂."""
    return "$" + re.sub(r"(\d+)$", r"_{\1}", parameter) + "$"


def numbers(ticks: Iterable[float], tex: bool = True) -> list[str]:
    """Labels for one axis, all plain or all with powers of ten."""
    values = [float(tick) + 0.0 for tick in ticks]  # which turns −0 into 0
    plain = all(x == 0 or 0.999e-3 <= abs(x) < 1e5 for x in values)

    def label(x: float) -> str:
        if plain or x == 0:
            return f"{x:.8g}".replace("-", "−")
        mantissa, power = (float(part) for part in f"{x:.5e}".split("e"))
        if not tex:
            return f"{mantissa:g}e{power:g}".replace("-", "−")
        factor = {1.0: "", -1.0: "-"}.get(mantissa, rf"{mantissa:g}{{\times}}")
        return f"${factor}10^{{{power:g}}}$"

    return [label(x) for x in values]


def loggable(sizes: Array) -> Array:
    """`sizes` with a gap wherever a logarithmic axis has no place."""
    return np.where((sizes > 0) & np.isfinite(sizes), sizes, np.nan)


def legend(ax: Axes, ncols: int = 1, loc: Any = "best") -> None:
    """A quiet legend, if anything has a label."""
    if ax.get_legend_handles_labels()[0]:
        ax.legend(loc=loc, frameon=False, fontsize="small", ncols=ncols, handlelength=1.6, columnspacing=1)


def make_room_above(ax: Axes, share: float) -> None:
    """Lengthen the y axis by `share` of itself, so that a legend covers no data."""
    scale = ax.yaxis.get_transform()
    low, high = scale.transform(np.array(ax.get_ylim()))
    ax.set_ylim(*scale.inverted().transform(np.array([low, high + share * (high - low)])))


def panel(width: float = 4.6, height: float = 3.3) -> Axes:
    """Axes on a new figure of this size in inches. pyplot does not know it, so it needs no display and no closing."""
    return tidy(Figure(figsize=(width, height), layout="constrained").add_subplot())


def given_or_new(ax: Axes | None, width: float = 4.6, height: float = 3.3) -> Axes:
    """The caller's axes, or new ones that pyplot and notebooks show."""
    if ax is not None:
        return ax
    from matplotlib import pyplot

    return tidy(pyplot.figure(figsize=(width, height), layout="constrained").add_subplot())


def tidy(ax: Axes) -> Axes:
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def say(ax: Axes, text: str) -> None:
    """Explain why the axes are empty."""
    ax.text(0.5, 0.5, text, transform=ax.transAxes, ha="center", va="center", color=GREY, wrap=True)


def save(figure: Figure, stem: Path) -> None:
    """Letter the panels, as a paper's caption needs, and write `stem`.png and `stem`.pdf."""
    panels = [ax for ax in figure.axes if ax.axison and ax.get_label() != "<colorbar>"]
    for letter, ax in zip(ascii_lowercase, panels if len(panels) > 1 else [], strict=False):
        ax.annotate(f"({letter})", (0, 1), (-4, 7), "axes fraction", "offset points", ha="right", fontweight="bold")
    stem.parent.mkdir(parents=True, exist_ok=True)
    for suffix in ("png", "pdf"):
        figure.savefig(f"{stem}.{suffix}", dpi=200)
