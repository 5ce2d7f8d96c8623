"""Colours, symbols and empty axes that every figure shares. Nothing here changes matplotlib's settings."""

import re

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
INK, GREY = "#1c2330", "#7d8694"
MARKERS = ("o", "s", "^", "D", "v", "P")
DASHES = ("-", "--", "-.", ":")


def literal(text: str) -> str:
    """A user's text, escaped so that matplotlib does not read it as mathematics."""
    return text.replace("$", r"\$")


def symbol(parameter: str) -> str:
    """A parameter's name in the paper's notation: w2 is w₂."""
    return "$" + re.sub(r"(\d+)$", r"_{\1}", parameter) + "$"


def number(x: float) -> str:
    """A tick's label, short and with a true minus sign."""
    mantissa, _, power = f"{x + 0.0:.5e}".partition("e")
    plain = x == 0 or -3 <= int(power) <= 4
    return (f"{x + 0.0:.8g}" if plain else f"{float(mantissa):g}e{int(power)}").replace("-", "−")


def loggable(sizes: Array) -> Array:
    """`sizes` with a gap wherever a logarithmic axis has no place."""
    return np.where((sizes > 0) & np.isfinite(sizes), sizes, np.nan)


def legend(ax: Axes, ncols: int = 1) -> None:
    """A quiet legend, if anything has a label."""
    if ax.get_legend_handles_labels()[0]:
        ax.legend(frameon=False, fontsize="small", ncols=ncols, handlelength=1.6, columnspacing=1)


def panel(width: float = 4.6, height: float = 3.3) -> Axes:
    """Axes on a new figure of this size in inches. pyplot does not know it, so it needs no display and no closing."""
    return tidy(Figure(figsize=(width, height), layout="constrained").add_subplot())


def given_or_new(ax: Axes | None) -> Axes:
    """The caller's axes, or new ones that pyplot and notebooks show."""
    if ax is not None:
        return ax
    from matplotlib import pyplot

    return tidy(pyplot.figure(figsize=(4.6, 3.3), layout="constrained").add_subplot())


def tidy(ax: Axes) -> Axes:
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def say(ax: Axes, text: str) -> None:
    """Explain why the axes are empty."""
    ax.text(0.5, 0.5, text, transform=ax.transAxes, ha="center", va="center", color=GREY, wrap=True)
