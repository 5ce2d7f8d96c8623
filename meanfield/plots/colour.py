"""One colour scale for all times, on which both the filaments and the faint bulk show."""

from dataclasses import dataclass

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import AsinhNorm, Colormap, LinearSegmentedColormap

from meanfield.arrays import Array
from meanfield.plots.planes import Plane, images
from meanfield.plots.ticks import log_ticks
from meanfield.results.result import Film

NIGHT, POSITIVE, NEGATIVE = "#000004", "#ffab40", "#56b4e9"
_DENSITY = colormaps["magma"]
# Blue against orange, with lightness rising from zero on both sides.
_SIGNED = LinearSegmentedColormap.from_list(
    "signed", ["#e3f5ff", NEGATIVE, "#1f6cb0", "#16305c", NIGHT, "#55210f", "#b8500f", POSITIVE, "#fff3d1"], 255
)
_FAINT_MASS = 0.05  # the share of the mass that lies in the scale's linear part
_DECADES = 3.5
_LEAST_SIGNED = 1e-3  # of its natural size, so that a symmetric law's round-off is not drawn as a pattern


@dataclass(frozen=True)
class Scale:
    """Linear up to `knee` and logarithmic from there to `top`; symmetric about 0 if `signed`."""

    knee: float
    top: float
    signed: bool

    @classmethod
    def of(cls, frames: Array, signed: bool, least: float) -> "Scale":
        """The scale for all of `frames`, reaching at least `least`."""
        sizes = np.abs(np.nan_to_num(frames, posinf=0, neginf=0))
        top = max(float(sizes.max()), least) or 1.0
        ordered = np.sort(sizes[:: 1 + len(sizes) // 12], axis=None)
        mass = ordered.cumsum(dtype=float)
        knee = ordered[np.searchsorted(mass, _FAINT_MASS * mass[-1])]
        return cls(float(np.clip(knee, top / 10**_DECADES, top / 15)), top, signed)

    @property
    def norm(self) -> AsinhNorm:
        return AsinhNorm(self.knee, -self.top if self.signed else 0, self.top)

    @property
    def ticks(self) -> list[float]:
        ticks = log_ticks(self.knee, self.top).tolist()
        if self.signed and len(ticks) > 3:  # both signs share the bar
            ticks = ticks[::-2][::-1]
        return [*(-tick for tick in reversed(ticks) if self.signed), 0.0, *ticks]


def colours(plane: Plane) -> Colormap:
    return _SIGNED if plane.signed else _DENSITY


def scale_of(film: Film, plane: Plane) -> Scale | None:
    """The scale of a plane's images over the whole film, if it has images."""
    stack = images(film, plane)
    return None if stack is None else Scale.of(stack, plane.signed, _signed_floor(film, plane) if plane.signed else 0.0)


def profile_scale(mass: Array, spans: Array) -> Scale:
    """The scale of the signed mass (F, n) over one inner weight. `spans` are the windows of w and a."""
    return Scale.of(mass, True, _LEAST_SIGNED * np.ptp(spans[1]) / np.ptp(spans[0]))


def _signed_floor(film: Film, plane: Plane) -> float:
    assert film.box is not None
    sides: Array = np.diff(film.box)[:, 0]
    return float(_LEAST_SIGNED * sides[0] / (sides[plane.x] * sides[plane.y]))
