"""Figures of the measure ν_t on planes of Θ."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import TYPE_CHECKING, cast

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import Colormap, to_rgb
from matplotlib.image import AxesImage

from meanfield.arrays import Array
from meanfield.errors import InputError
from meanfield.plots import style
from meanfield.plots.arrows import Field
from meanfield.plots.colour import NEGATIVE, POSITIVE, Scale, colours, profile_scale, scale_of
from meanfield.plots.film import evenly, film_of, known_time, still, time_label
from meanfield.plots.planes import Plane, images, planes, signed_profile, window
from meanfield.results.result import Film, Result

if TYPE_CHECKING:
    from meanfield.results.density import MeshFrames

_FULL_RESOLUTION = 640
_CELL_PIECES = 8


def density(
    result: Result,
    t: float | None = None,
    ax: Axes | None = None,
    *,
    plane: tuple[str, str] | None = None,
    particles: bool = False,
    velocity: bool = False,
    colorbar: bool = True,
    cmap: str | None = None,
) -> Axes:
    """ν_t, or its marginal on `plane`, such as ("w", "a"). `t` is a saved or filmed time; the default is the last.

    The window and the colours are the same for every `t`. A method without a density is drawn as its neurons.
    """
    return Map(result, plane, False, cmap).draw(t, ax, particles, velocity, colorbar)


def signed_mass(
    result: Result,
    t: float | None = None,
    ax: Axes | None = None,
    *,
    plane: tuple[str, str] | None = None,
    particles: bool = False,
    velocity: bool = False,
    colorbar: bool = True,
    cmap: str | None = None,
) -> Axes:
    """∫ a ν_t(da, ·), the weight that V gives each feature: a map as in `density`, or a curve over one inner weight."""
    if len(result.parameters) > 2:
        return Map(result, plane, True, cmap).draw(t, ax, particles, velocity, colorbar)
    t, view = known_time(result, t), Map(result)
    span = view.spans[0]
    scale = profile_scale(signed_profile(view.film, span)[1], view.spans)
    w, (mass,) = signed_profile(still(result, t), span)
    ax = style.given_or_new(ax)
    ax.plot(w, mass, color=style.INK, linewidth=0.9)
    ax.fill_between(w, mass.clip(min=0), color=POSITIVE, linewidth=0)
    ax.fill_between(w, mass.clip(max=0), color=NEGATIVE, linewidth=0)
    ax.set_yscale("asinh", linear_width=scale.knee)
    ax.set_yticks(scale.ticks, style.numbers(scale.ticks))
    ax.minorticks_off()
    reach = 1.5 * max(scale.top, np.abs(mass).max())
    ax.set(
        xlim=span,
        ylim=(-reach, reach),
        xlabel="$w$",
        ylabel=r"$\int a\,\nu_t(\mathrm{d}a, w)$",
        title=time_label(result, t),
    )
    return ax


def filmstrip(
    result: Result,
    times: Sequence[float] | None = None,
    ax: Sequence[Axes] | None = None,
    *,
    plane: tuple[str, str] | None = None,
    signed: bool = False,
    particles: bool = False,
    velocity: bool = False,
    cmap: str | None = None,
) -> list[Axes]:
    """A row of maps with one colour bar. `ax` has one axes for each time; the default is up to five saved times."""
    view = Map(result, plane, signed, cmap)
    shown = list(result.time[evenly(len(result.time), 5)] if times is None else times)
    if not shown or (ax is not None and len(ax) != len(shown)):
        raise InputError(f"There are {len(shown)} times to draw. Give at least one, and as many axes as times.")
    if ax is None:
        from matplotlib import pyplot

        figure = pyplot.figure(figsize=(1.2 + 2 * len(shown), 2.7), layout="constrained")
        ax = figure.subplots(1, len(shown), squeeze=False)[0]
    for k, (t, axes) in enumerate(zip(shown, ax, strict=True)):
        view.draw(t, axes, particles, velocity, colorbar=k == len(shown) - 1)
        if k:
            axes.set_ylabel("")
            axes.tick_params(labelleft=False)
    return list(ax)


class Map:
    """One plane of a run, with the window and colour scale that all its times share."""

    def __init__(
        self,
        result: Result,
        names: tuple[str, str] | None = None,
        signed: bool = False,
        cmap: str | None = None,
        full_resolution: bool = True,
    ) -> None:
        film = film_of(result)
        if not planes(film):
            film = still(result, known_time(result, None))
        self.result, self.film, self.plane = result, film, _chosen_plane(result, film, names, signed)
        self.spans = np.array([window(film, self.plane.x), window(film, self.plane.y)])
        self.full_resolution = full_resolution and len(result.parameters) == 2 and result.frames is not None
        self.scale = scale_of(film, self.plane)
        self.colours: Colormap = colours(self.plane) if cmap is None else colormaps[cmap]

    def draw(self, t: float | None, ax: Axes | None, particles: bool, velocity: bool, colorbar: bool) -> Axes:
        result, plane = self.result, self.plane
        t = known_time(result, t)
        ax = style.given_or_new(ax)
        frame = cache(lambda: still(result, t))  # costly at a time that was not filmed, and not always needed
        background = self.colours(0.5 if plane.signed else 0.0) if self.scale else "white"
        ink = "white" if sum(to_rgb(background)) < 1.5 else style.INK
        if self.scale:
            image = self._paint(t, frame, self.scale, ax)
            if colorbar:
                self._add_colorbar(image, self.scale, ax)
        if particles or not self.scale:
            self._scatter(frame(), ax, ink, legend=colorbar)
        if velocity:
            self._quiver(frame(), ax, ink)
        x, y = (style.symbol(result.parameters[j]) for j in (plane.x, plane.y))
        ax.set(xlim=self.spans[0], ylim=self.spans[1], xlabel=x, ylabel=y, facecolor=background)
        ax.set_title(time_label(result, t))
        ax.locator_params(nbins=6, steps=[1, 2, 5, 10])
        return ax

    def _paint(self, t: float, frame: Callable[[], Film], scale: Scale, ax: Axes) -> AxesImage:
        if self.full_resolution and t in self.result.time:
            extent, image = self.spans, self._full_density(t)
        else:
            stack = images(frame(), self.plane)
            assert stack is not None and self.film.box is not None
            extent, image = self.film.box[[self.plane.x, self.plane.y]], stack[0]
        return ax.imshow(
            image,
            self.colours,
            scale.norm,
            aspect="auto",
            interpolation="bilinear",
            interpolation_stage="data",
            origin="lower",
            extent=tuple(extent.ravel()),
        )

    def _full_density(self, t: float) -> Array:
        """The mean over each pixel. Its value at the centre would miss a filament that is thinner."""
        grid, axes = cast("MeshFrames", self.result.frames).grid, (self.plane.x, self.plane.y)
        knots = [grid.a_edges, *grid.nodes.T] if grid.is_product else grid.nodes.T
        (x, along_x), (y, along_y) = (_subpixels(span, knots[j]) for span, j in zip(self.spans, axes, strict=True))
        points = np.empty((len(y), len(x), 2))
        points[..., axes[0]], points[..., axes[1]] = np.meshgrid(x, y)
        return along_y @ self.result.density(t, points.reshape(-1, 2)).reshape(len(y), len(x)) @ along_x.T

    def _add_colorbar(self, image: AxesImage, scale: Scale, ax: Axes) -> None:
        names = ", ".join(style.symbol(self.result.parameters[j])[1:-1] for j in sorted((self.plane.x, self.plane.y)))
        label = rf"$\int a\,\nu_t(\mathrm{{d}}a, {names})$" if scale.signed else rf"$\nu_t({names})$"
        # The film's pixels average over filaments, so the full density can pass the top of their scale.
        extend = "max" if self.full_resolution else "neither"
        bar = ax.figure.colorbar(image, cax=ax.inset_axes((1.03, 0, 0.045, 1)), extend=extend)
        bar.set_ticks(scale.ticks, labels=style.numbers(scale.ticks))
        bar.set_label(label)
        bar.minorticks_off()

    def _scatter(self, frame: Film, ax: Axes, ink: str, legend: bool) -> None:
        if frame.particles is None:
            raise InputError(
                f"This run filmed no network at t = {frame.time[0]:g}. Leave out `particles`, "
                "or use a time in result.film.time of a run made by `meanfield run`."
            )
        theta = frame.particles[0]
        x, y = theta[:, self.plane.x], theta[:, self.plane.y]
        if self.scale:
            ax.scatter(x, y, 1.3, ink, linewidths=0, alpha=0.75)
            return
        for side, colour, label in (
            (theta[:, 0] >= 0, style.VERMILION, "$a > 0$"),
            (theta[:, 0] < 0, style.BLUE, "$a < 0$"),
        ):
            ax.scatter(x[side], y[side], 5, colour, linewidths=0, alpha=0.7, label=label, rasterized=len(x) > 5000)
        if legend and self.plane.y:
            ax.legend(loc="upper right", fontsize="small", markerscale=2, handletextpad=0)

    def _quiver(self, frame: Film, ax: Axes, ink: str) -> None:
        if self.result.problem is None:
            raise InputError("The velocity needs the problem, which this run lacks. Set result.problem first.")
        arrows = Field(self.result.problem, frame).arrows(self.plane, self.spans)
        steps = arrows.drawn[0]
        ax.quiver(
            *arrows.points.T,
            *steps.T,
            color=ink,
            alpha=0.5,
            angles="xy",
            scale_units="xy",
            scale=1,
            pivot="middle",
            width=0.0035,
            headwidth=4,
            minlength=0,
        )


def _chosen_plane(result: Result, film: Film, names: tuple[str, str] | None, signed: bool) -> Plane:
    allowed = result.parameters[1:] if signed else result.parameters
    if len(allowed) < 2:
        raise InputError("With one inner weight the signed mass is a curve, not a map. Draw it with signed_mass.")
    if names is None:
        return next(plane for plane in planes(film) if plane.signed == signed)
    if len(names) != 2 or len(set(names) & set(allowed)) != 2:
        raise InputError(f"plane is {names!r}. Give two different names from {', '.join(allowed)}.")
    return Plane(result.parameters.index(names[0]), result.parameters.index(names[1]), signed)


def _subpixels(span: Array, knots: Array) -> tuple[Array, Array]:
    """Points that are dense where the mesh's `knots` are, and the matrix that averages them over each pixel."""
    pixels, knots = np.linspace(span[0], span[1], _FULL_RESOLUTION + 1), np.unique(knots)
    places = np.linspace(0, len(knots) - 1, min(_CELL_PIECES * (len(knots) - 1), 2 * _FULL_RESOLUTION) + 1)
    edges = np.union1d(pixels, np.interp(places, np.arange(len(knots)), knots).clip(pixels[0], pixels[-1]))
    inside = np.searchsorted(pixels, edges[:-1], side="right") - 1 == np.arange(_FULL_RESOLUTION)[:, None]
    return (edges[:-1] + edges[1:]) / 2, inside * np.diff(edges) / np.diff(pixels)[:, None]
