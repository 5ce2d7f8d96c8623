"""With one inner weight, the signed mass ∫ a ν(da, w) is a curve."""

from dataclasses import replace

import numpy as np

from meanfield.arrays import Array
from meanfield.plots import style
from meanfield.plots.charts.chart import Axis, Band, Chart, Line, Mark
from meanfield.plots.maps.colour import NEGATIVE, POSITIVE, Scale
from meanfield.plots.maps.footage import Footage
from meanfield.plots.maps.planes import Plane, centres

_PLANE = Plane(1, 0)
_POINTS, _POINTS_FOR_DOTS = 256, 64
_LEAST = 1e-3  # of its natural size, so that a symmetric law's round-off is not drawn as a pattern
_HEADROOM = 1.5


def signed_profile(
    footage: Footage,
    t: float | None = None,
    source: str | None = None,
    span: Array | None = None,
    bins: int | None = None,
) -> Chart:
    """At the known time `t`, or in every frame."""
    box = footage.window(_PLANE)
    box[0] = box[0] if span is None else span
    w = centres(box[0], bins or (_POINTS if footage.sources else _POINTS_FOR_DOTS))

    def at(time: float, as_filmed: bool) -> tuple[Array, Array]:
        if not footage.sources:
            a, places = footage.dots(time).T
            return w, np.histogram(places, len(w), tuple(box[0]), weights=a)[0] / (len(a) * (w[1] - w[0]))
        image = footage.still(_PLANE, time, footage.source(time, source), box, len(w), as_filmed=as_filmed)
        a = image.centres(1)
        return image.centres(0), a @ image.values * (a[1] - a[0])

    frames = np.array([np.interp(w, *at(time, as_filmed=True), left=0, right=0) for time in footage.film.time])
    w, mass = (w, frames) if t is None else at(t, as_filmed=False)
    scale = Scale.of(frames, True, _LEAST * np.ptp(box[1]) / np.ptp(box[0]))
    reach, zero = _HEADROOM * max(scale.top, np.abs(frames).max(), np.abs(mass).max()), np.zeros(len(w))
    marks: list[Mark] = [
        Band(w, zero, mass.clip(min=0), colour=POSITIVE, opacity=1),
        Band(w, mass.clip(max=0), zero, colour=NEGATIVE, opacity=1),
        Line(w, mass, colour=style.INK, width=0.9),
    ]
    y = Axis(
        r"$\int a\,\nu_t(\mathrm{d}a, w)$", (-reach, reach), knee=scale.knee, ticks=replace(scale, top=reach).ticks
    )
    return Chart("Signed mass", Axis("$w$", tuple(box[0])), y, marks, "The weight that V gives to each feature.")
