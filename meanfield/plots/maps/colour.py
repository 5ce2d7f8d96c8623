"""One colour scale for all times, on which both the filaments and the faint bulk show."""

from dataclasses import dataclass

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import AsinhNorm, Colormap, LinearSegmentedColormap

from meanfield.arrays import Array
from meanfield.plots.ticks import log_ticks

NIGHT, POSITIVE, NEGATIVE = "#000004", "#ffab40", "#56b4e9"
_DENSITY = colormaps["magma"]
# Blue against orange, with lightness rising from zero on both sides.
_SIGNED = LinearSegmentedColormap.from_list(
    "signed", ["#e3f5ff", NEGATIVE, "#1f6cb0", "#16305c", NIGHT, "#55210f", "#b8500f", POSITIVE, "#fff3d1"], 255
)
_FAINT_MASS = 0.03  # the share of the mass that lies in the scale's linear part
# Of the logarithmic part. What is denser still, such as mass that has collapsed to a point, takes the last colour.
_LEAST_RANGE, _MOST_RANGE = 15, 1000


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
        ordered = np.sort(sizes, axis=None)
        mass = ordered.cumsum(dtype=float)
        knee = ordered[np.searchsorted(mass, _FAINT_MASS * mass[-1])]
        top = float(max(min(ordered[-1], knee * _MOST_RANGE), least)) or 1.0
        return cls(float(np.clip(knee, top / _MOST_RANGE, top / _LEAST_RANGE)), top, signed)

    @property
    def colours(self) -> Colormap:
        return _SIGNED if self.signed else _DENSITY

    @property
    def norm(self) -> AsinhNorm:
        return AsinhNorm(self.knee, -self.top if self.signed else 0, self.top)

    @property
    def ticks(self) -> list[float]:
        ticks = log_ticks(self.knee, self.top).tolist()
        if self.signed and len(ticks) > 3:  # both signs share the bar
            ticks = ticks[::-2][::-1]
        return [*(-tick for tick in reversed(ticks) if self.signed), 0.0, *ticks]

    def levels(self, values: Array, count: int) -> Array:
        """The nearest of `count` equal steps of the scale. It is `norm`, but several times quicker."""
        place = np.arcsinh(values / self.knee, dtype=np.float32) / np.float32(np.arcsinh(self.top / self.knee))
        return np.rint(((place + 1) / 2 if self.signed else place).clip(0, 1) * (count - 1)).astype(np.uint8)
