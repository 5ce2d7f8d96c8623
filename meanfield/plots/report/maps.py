"""The report's maps of ν_t, with the layers that a reader switches."""

from dataclasses import dataclass, field, replace

import numpy as np
from matplotlib.colors import to_hex

from meanfield.arrays import Array
from meanfield.plots import style
from meanfield.plots.charts.chart import Axis
from meanfield.plots.film import evenly, is_deep
from meanfield.plots.maps.arrows import Arrows, Field, obstacle
from meanfield.plots.maps.colour import Scale
from meanfield.plots.maps.figures import quantity
from meanfield.plots.maps.footage import Footage
from meanfield.plots.maps.planes import Image, Plane
from meanfield.plots.page import plotly
from meanfield.plots.page.payload import Change, Json, Packed
from meanfield.plots.page.text import markup, plain
from meanfield.results.sources import Source

_MOST_PAIRS = 3e8  # neuron-state pairs spent on arrows, which keeps a report to a few seconds
_MOST_PIXELS = 1.3e7  # in all frames of all planes, which keeps it to a few megabytes
_FINER, _MOST_FINER = 2, 5  # times as many pixels along a side, at up to this many saved times
_BINS_ON_A_SCREEN = 0.8  # of the natural number, at which a picture is a little grainy
_MESH_BINS = 192  # its density is smooth, so a browser can fill in between them
_LEVELS = 255  # odd, so that a signed scale has a level for zero
_TRAILS = 120
_ON_DARK, _ARROW_ON_DARK = "#ffffff", "#8dffd8"  # neither is in a colour scale's lower range


@dataclass
class Maps:
    """The figures, and what the page must say and offer with them."""

    figures: list[plotly.Figure] = field(default_factory=list)
    arrow_meanings: dict[str, list[str]] = field(default_factory=dict)  # → the figures' titles
    notes: list[str] = field(default_factory=list)


def maps(footage: Footage) -> Maps:
    result, planes, found = footage.result, footage.planes, Maps()
    if not planes:
        return found
    why = obstacle(result)
    velocity = None if why else Field(result, footage.film.time)
    if velocity is None or velocity.cost(planes) > _MOST_PAIRS:
        found.notes.append(
            f"The velocity is not drawn: {why or 'there are too many states to find it in every frame'}."
        )
        velocity = None
    if len(footage.coordinates) < (count := len(result.parameters)):
        found.notes.append(f"Of {count} parameters, the maps show a and the inner weights that move most.")
    neurons = _Neurons(footage)
    for plane in planes:
        box = footage.window(plane)
        x, y = (Axis(style.symbol(result.parameters[j]), tuple(span)) for j, span in zip(plane.pair, box, strict=True))
        layout, traces = plotly.layout(x, y), []
        title = f"Neurons in ({x.label}, {y.label})"
        if footage.sources:
            scale, label = footage.scale(plane, box), quantity(result, plane)
            title = ("Signed mass " if plane.signed else "Density ") + label
            layout["plot_bgcolor"] = to_hex(scale.colours(0.5 if plane.signed else 0.0))
            for source in footage.sources:
                images = _images(footage, plane, source)
                traces.append(_heat_map(images, scale, [x.label, y.label, label]) | {"layer": source})
        traces += neurons.traces(plane, x, y)
        if velocity:
            arrows = velocity.arrows(plane, box)
            traces += _arrows(arrows, on_dark=bool(footage.sources))
            found.arrow_meanings.setdefault(arrows.meaning, []).append(markup(title))
        found.figures.append(plotly.Figure(markup(title), "", traces, layout | {"showlegend": False}, is_map=True))
    return found


def _images(footage: Footage, plane: Plane, source: Source) -> list[Image]:
    """One for each frame. Readers pause at the saved times, so those get finer pixels."""
    box, times = footage.window(plane), footage.film.time
    saved = np.isin(times, footage.result.time[evenly(len(footage.result.time), _MOST_FINER)])
    sides = np.where(saved, _FINER, 1)
    affordable = np.sqrt(_MOST_PIXELS / len(footage.planes) / (sides**2).sum())
    most = footage.natural_bins * _BINS_ON_A_SCREEN if source is Source.PASSIVE else _MESH_BINS
    bins = np.minimum(sides * affordable, most).astype(int).tolist()
    return [footage.still(plane, t, source, box, bins[k], as_filmed=not saved[k]) for k, t in enumerate(times)]


def _heat_map(images: list[Image], scale: Scale, labels: list[str]) -> Json:
    """Each pixel is a level, and `readings` has the value of each. The levels go on where the colours saturate."""
    whole = replace(scale, top=max(scale.top, *(float(np.abs(image.values).max()) for image in images)))

    def level(values: list[float]) -> Array:
        return np.asarray(whole.norm(values)) * (_LEVELS - 1)

    def frame(image: Image) -> Json:
        (x0, x1), (y0, y1) = image.centres(0)[:2], image.centres(1)[:2]
        return {"z": Packed(whole.levels(image.values, _LEVELS)), "x0": x0, "dx": x1 - x0, "y0": y0, "dy": y1 - y0}

    x, y, label = map(markup, labels)
    readings = np.asarray(whole.norm.inverse(np.linspace(0, 1, _LEVELS)))
    readings[_LEVELS // 2 if scale.signed else 0] = 0
    ticks = {"tickvals": level(scale.ticks), "ticktext": [*map(markup, style.numbers(scale.ticks))]}
    darkest, brightest = level([-scale.top * scale.signed, scale.top])
    return {
        "type": "heatmap",
        "frames": [*map(frame, images)],
        "readings": readings,
        "zmin": darkest,
        "zmax": brightest,
        "zsmooth": "fast",
        "colorscale": plotly.colour_stops(scale.colours),
        "colorbar": plotly.COLORBAR | ticks,
        "hovertemplate": f"{x} = %{{x:.3~g}}, {y} = %{{y:.3~g}}<br>{label} ≈ <b>%{{text}}</b><extra></extra>",
        "columns": [plain(name) for name in labels],
    }


class _Neurons:
    """The filmed neurons, whose arrays all planes share."""

    def __init__(self, footage: Footage) -> None:
        self.on_dark, self.places, self.paths = bool(footage.sources), {}, {}
        if (theta := footage.film.particles) is not None:
            self.places = {j: Packed(theta[..., j].astype(np.float32), Change.BY_FRAME) for j in footage.coordinates}
            self.paths = {j: Packed(self.places[j].values[:, :_TRAILS].T, Change.GROWING) for j in footage.coordinates}
            self.orange = Packed(
                ((theta[..., 0] >= 0) & (not is_deep(footage.result))).astype(np.uint8), Change.BY_FRAME
            )

    def traces(self, plane: Plane, x: Axis, y: Axis) -> list[Json]:
        if not self.places:
            return []
        by_sign = {"color": self.orange, "colorscale": [(0, style.BLUE), (1, style.VERMILION)], "cmin": 0, "cmax": 1}
        trails = {"layer": "trails", "type": "scatter", "x": self.paths[plane.x], "y": self.paths[plane.y]}
        trails |= {"mode": "lines", "line": {"color": _ON_DARK if self.on_dark else style.INK, "width": 0.7}}
        dots = {"layer": "neurons", "type": "scatter", "x": self.places[plane.x], "y": self.places[plane.y]}
        dots |= {
            "mode": "markers",
            "marker": {"color": _ON_DARK, "size": 2.5} if self.on_dark else by_sign | {"size": 4},
        }
        reading = f"{markup(x.label)} = %{{x:.4~g}}, {markup(y.label)} = %{{y:.4~g}}<extra></extra>"
        readable = {"hovertemplate": reading, "columns": ["neurons", plain(x.label), plain(y.label)]}
        return [
            trails | {"opacity": 0.45, "hoverinfo": "skip"},
            dots | ({"hoverinfo": "skip"} if self.on_dark else readable),
        ]


def _arrows(arrows: Arrows, on_dark: bool) -> list[Json]:
    """Each arrow is a tail, a tip and a gap in one line. A wider line beneath sets it off from bright colours."""
    half = arrows.drawn / 2
    path = np.stack([arrows.points - half, arrows.points + half, np.full_like(half, np.nan)], 2, dtype=np.float32)
    x, y = (Packed(path[..., side].reshape(len(path), -1), Change.BY_FRAME) for side in (0, 1))
    colour, halo = (_ARROW_ON_DARK, "#000000") if on_dark else (style.INK, "#ffffff")
    shaft = {"layer": "arrows", "type": "scatter", "x": x, "y": y, "hoverinfo": "skip"}
    tips = {"symbol": "arrow", "angleref": "previous", "size": [0, 7, 0] * len(arrows.points), "opacity": 1}
    tips |= {"color": colour, "line": {"color": halo, "width": 0.5}}
    return [
        shaft | {"mode": "lines", "line": {"color": halo, "width": 2.6}},
        shaft | {"mode": "lines+markers", "line": {"color": colour, "width": 1.3}, "marker": tips},
    ]
