"""Figures of the measure ν_t on planes of Θ."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import Colormap, to_rgb
from matplotlib.image import AxesImage
from numpy.typing import ArrayLike

from meanfield.arrays import Array, finite_array
from meanfield.errors import InputError
from meanfield.model import checks
from meanfield.plots import style
from meanfield.plots.charts import paper
from meanfield.plots.film import evenly, is_deep, known_time, time_label
from meanfield.plots.maps.arrows import Field
from meanfield.plots.maps.colour import Scale
from meanfield.plots.maps.footage import Footage
from meanfield.plots.maps.planes import Image, Plane
from meanfield.plots.maps.profile import signed_profile
from meanfield.results.marginal import MAX_BINS
from meanfield.results.result import MAX_SAMPLE, Result
from meanfield.results.sources import Source

_MESH_BINS = 512
_FEWEST_NEURONS = 1024
_MOST_VECTOR_DOTS = 5000  # more would make a PDF slow to open


@dataclass(frozen=True, eq=False)
class Look:
    """The options that all maps take. docs/figures.md has a table of them."""

    plane: tuple[str, str] | None = None
    box: ArrayLike | None = None
    bins: int | None = None
    source: str | None = None
    neurons: int | None = None
    particles: bool = False
    velocity: bool = False
    colorbar: bool = True
    cmap: str | None = None

    def __post_init__(self) -> None:
        if self.bins is not None:
            checks.whole(self.bins, "bins", 2, MAX_BINS)
        if self.neurons is not None:
            checks.whole(self.neurons, "neurons", _FEWEST_NEURONS, MAX_SAMPLE)
        if self.cmap is not None and self.cmap not in colormaps:
            raise InputError(f'cmap is {self.cmap!r}. Give the name of a matplotlib colour map, such as "Blues".')

    def window(self, sides: int) -> Array | None:
        if self.box is None:
            return None
        box = np.atleast_2d(finite_array(self.box, "box"))
        if box.shape != (sides, 2) or (box[:, 0] >= box[:, 1]).any():
            which = "the horizontal and then the vertical parameter" if sides == 2 else "w"
            raise InputError(f"box is {box.tolist()}. Give [low, high], low < high, for {which}.")
        return box


def density(result: Result, t: float | None = None, ax: Axes | None = None, **look: Any) -> Axes:
    """ν_t, or its marginal on a `plane` such as ("w", "a"). `t` is a saved or filmed time; the default is the last.

    The window and the colours are the same for every `t`. A method without a density is drawn as its neurons.
    The other options are `box`, `bins`, `source`, `neurons`, `particles`, `velocity`, `colorbar` and `cmap`.
    """
    return Map.of(result, Look(**look)).draw(known_time(result, t), ax)


def signed_mass(result: Result, t: float | None = None, ax: Axes | None = None, **look: Any) -> Axes:
    """∫ a ν_t(da, ·), the weight that V gives each feature: a map as in `density`, or a curve over one inner weight."""
    t, chosen = known_time(result, t), Look(**look)
    if is_deep(result):
        raise InputError("A deep network's first layer has no output weights, so no signed mass. Draw its `density`.")
    if len(result.parameters) > 2:
        return Map.of(result, chosen, signed=True).draw(t, ax)
    box, footage = chosen.window(1), Footage(result)
    chart = signed_profile(footage, t, chosen.source, None if box is None else box[0], chosen.bins)
    ax = paper.draw(replace(chart, heading=time_label(result, t)), ax)
    if footage.sources:
        _write_origin(footage.origin(t, footage.source(t, chosen.source)), ax, style.INK)
    return ax


def filmstrip(
    result: Result,
    times: Sequence[float] | None = None,
    ax: Sequence[Axes] | None = None,
    *,
    signed: bool = False,
    **look: Any,
) -> list[Axes]:
    """A row of maps with one colour bar. `ax` has one axes for each time; the default is up to five saved times."""
    given = result.time[evenly(len(result.time), 5)] if times is None else times
    shown = [known_time(result, t) for t in given]
    if not shown or (ax is not None and len(ax) != len(shown)):
        raise InputError(f"There are {len(shown)} times to draw. Give at least one, and as many axes as times.")
    view = Map.of(result, Look(**look), signed)
    if ax is None:
        from matplotlib import pyplot

        figure = pyplot.figure(figsize=(1.2 + 2.2 * len(shown), 2.8), layout="constrained")
        ax = figure.subplots(1, len(shown), squeeze=False)[0]
    for k, (t, axes) in enumerate(zip(shown, ax, strict=True)):
        view.draw(t, axes, with_key=k == len(shown) - 1)
        if k:
            axes.set_ylabel("")
            axes.tick_params(labelleft=False)
    return list(ax)


class Map:
    """One plane of a run, with the window and colour scale that all its times share."""

    def __init__(self, footage: Footage, plane: Plane, look: Look, as_filmed: bool = False) -> None:
        """If `as_filmed`, all frames will be drawn, and the saved times must look like the others."""
        self.footage, self.plane, self.look, self.as_filmed = footage, plane, look, as_filmed
        self.result, box = footage.result, look.window(2)
        self.box = footage.window(plane) if box is None else box

    @classmethod
    def of(cls, result: Result, look: Look, signed: bool = False, as_filmed: bool = False) -> "Map":
        names, allowed = look.plane, result.parameters[1:] if signed else result.parameters
        if len(allowed) < 2:
            raise InputError("With one inner weight the signed mass is a curve, not a map. Draw it with signed_mass.")
        count = look.neurons if as_filmed else None  # a still moves its own, to one time only
        if names is None:
            footage = Footage(result, count=count)
            a, first, *others = footage.coordinates
            return cls(
                footage,
                Plane(first, others[0] if signed or (others and is_deep(result)) else a, signed),
                look,
                as_filmed,
            )
        if len(names) != 2 or len(set(names) & set(allowed)) != 2:
            raise InputError(f"plane is {names!r}. Give two different names from {', '.join(allowed)}.")
        plane = Plane(result.parameters.index(names[0]), result.parameters.index(names[1]), signed)
        return cls(Footage(result, plane.pair, count), plane, look, as_filmed)

    @cached_property
    def scale(self) -> Scale:
        return self.footage.scale(self.plane, self.box)

    @cached_property
    def colours(self) -> Colormap:
        return self.scale.colours if self.look.cmap is None else colormaps[self.look.cmap]

    def draw(self, t: float, ax: Axes | None, with_key: bool = True) -> Axes:
        """At a known time. The key is the colour bar, or the legend of dots."""
        footage, look = self.footage, self.look
        source = footage.source(t, look.source) if footage.sources or look.source else None
        ax, with_key = style.given_or_new(ax), with_key and look.colorbar
        background = self.colours(0.5 if self.plane.signed else 0.0) if source else "white"
        ink = "white" if sum(to_rgb(background)) < 1.5 else style.INK
        ax.set_facecolor(background)
        if source:
            image = self._paint(self._image(t, source), source, ax)
            _write_origin(footage.origin(t, source, look.neurons), ax, ink)
            if with_key:
                self._add_colorbar(image, ax)
            if look.particles:
                across, up = footage.dots(t)[:, self.plane.pair].T
                ax.scatter(across, up, 1.6, ink, linewidths=0, alpha=0.8)
        else:
            self._scatter_by_sign(footage.dots(t), ax, with_key)
        if look.velocity:
            self._quiver(t, ax, ink, background)
        x, y = (style.symbol(self.result.parameters[j]) for j in self.plane.pair)
        ax.set(xlim=self.box[0], ylim=self.box[1], xlabel=x, ylabel=y)
        ax.set_title(time_label(self.result, t))
        ax.locator_params(nbins="auto", steps=[1, 2, 5, 10])
        return ax

    def _image(self, t: float, source: Source) -> Image:
        footage, look = self.footage, self.look
        bins = look.bins or (footage.natural_bins if source is Source.PASSIVE else _MESH_BINS)
        return footage.still(self.plane, t, source, self.box, bins, look.neurons, self.as_filmed)

    def _paint(self, image: Image, source: Source, ax: Axes) -> AxesImage:
        return ax.imshow(
            image.values,
            self.colours,
            self.scale.norm,
            aspect="auto",
            interpolation="bilinear" if source is Source.MESH else "antialiased",
            interpolation_stage="data",
            origin="lower",
            extent=tuple(image.box.ravel()),
        )

    def _add_colorbar(self, image: AxesImage, ax: Axes) -> None:
        # The scale is made from coarser pixels, whose averages a filament can pass.
        bar = paper.add_colorbar(image, quantity(self.result, self.plane), ax, "both" if self.plane.signed else "max")
        bar.set_ticks(self.scale.ticks, labels=style.numbers(self.scale.ticks))
        bar.minorticks_off()

    def _scatter_by_sign(self, theta: Array, ax: Axes, with_legend: bool) -> None:
        groups = [(theta[:, 0] >= 0, style.VERMILION, "$a > 0$"), (theta[:, 0] < 0, style.BLUE, "$a < 0$")]
        if is_deep(self.result):
            groups = [(np.full(len(theta), True), style.BLUE, "first layer")]
        for side, colour, label in groups:
            x, y = theta[side][:, self.plane.pair].T
            ax.scatter(x, y, 5, colour, linewidths=0, alpha=0.7, label=label, rasterized=len(theta) > _MOST_VECTOR_DOTS)
        if with_legend and self.plane.y:
            ax.legend(loc="upper right", fontsize="small", markerscale=2, handletextpad=0)

    def _quiver(self, t: float, ax: Axes, ink: str, halo: Any) -> None:
        arrows = Field(self.result, np.array([t])).arrows(self.plane, self.box)
        shape: dict[str, Any] = {"width": 0.006, "headwidth": 3.8, "headlength": 4, "headaxislength": 3.6, "lw": 0.3}
        placed: dict[str, Any] = {"angles": "xy", "scale_units": "xy", "scale": 1, "pivot": "middle"}
        ax.quiver(*arrows.points.T, *arrows.drawn[0].T, color=ink, edgecolor=halo, **shape, **placed)


def quantity(result: Result, plane: Plane) -> str:
    """What the colours of a plane stand for."""
    names = ", ".join(style.symbol(result.parameters[j])[1:-1] for j in sorted(plane.pair))
    return rf"$\int a\,\nu_t(\mathrm{{d}}a, {names})$" if plane.signed else rf"$\nu_t({names})$"


def _write_origin(words: str, ax: Axes, ink: str) -> None:
    ground = {"facecolor": ax.get_facecolor(), "alpha": 0.7, "linewidth": 0, "pad": 1.5}
    ax.text(0.025, 0.02, words, transform=ax.transAxes, color=ink, fontsize="x-small", va="bottom", bbox=ground)
