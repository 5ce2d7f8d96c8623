"""Averages of ν_t over the pixels of one or two parameters."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import xarray
from numpy.typing import ArrayLike

from meanfield.arrays import Array, finite_array
from meanfield.model import checks
from meanfield.results.density import warn_of_averages
from meanfield.results.mesh import marginals
from meanfield.results.pixels import covering_box, pixel_masses, pixel_numbers
from meanfield.results.sources import Source, best_source, mesh_frames, mesh_resolves

if TYPE_CHECKING:
    from meanfield.results.result import Result

MAX_BINS = 4096
_DRAWN = 1 << 18  # from a mesh whose cells are not boxes
_LARGEST_ERROR = 2.0  # between two laws


@dataclass(frozen=True, eq=False)
class _Pixels:
    axes: list[int]
    bins: list[int]
    box: Array | None
    signed: bool


@dataclass(frozen=True, eq=False)
class _Image:
    masses: Array
    box: Array
    error: float


def marginal(
    result: "Result",
    t: float,
    axes: str | Sequence[str],
    bins: int | Sequence[int],
    box: ArrayLike | None,
    source: str | None,
    signed: bool,
) -> xarray.DataArray:
    chosen = result.axis_numbers(axes)
    if len(chosen) not in (1, 2):
        raise checks.refusal(axes, "axes", f"Give one or two of {', '.join(result.parameters)}.")
    if source not in (None, *Source):
        raise checks.refusal(source, "source", f"Leave it out, or choose from: {', '.join(Source)}.")
    pixels = _Pixels(chosen, _checked_bins(bins, len(chosen)), _checked_box(box, len(chosen)), bool(signed))
    # Passive neurons can be at any time, and all else only at a saved one.
    time = float(result.reached([t])[0] if source == Source.PASSIVE else result.time[result.time_index(t)])
    match used := _default_source(result, time) if source is None else Source(source):
        case Source.MESH:
            image = _of_mesh(result, result.time_index(time), pixels)
        case Source.PASSIVE:
            image = _of_passive_neurons(result, time, pixels)
        case Source.NEURONS:
            image = _of_neurons(*result.neurons(time), pixels)
    names, widths = [result.parameters[axis] for axis in chosen], np.ptp(image.box, axis=1) / pixels.bins
    centres = [
        low + width * (np.arange(n) + 0.5) for low, width, n in zip(image.box[:, 0], widths, pixels.bins, strict=True)
    ]
    error = float(np.minimum(image.error, _LARGEST_ERROR))
    facts = {"time": time, "source": str(used), "error": error, "box": image.box.ravel()}
    name = "signed_mass" if signed else "density"
    return xarray.DataArray(image.masses / widths.prod(), dict(zip(names, centres, strict=True)), names, name, facts)


def _default_source(result: "Result", time: float) -> Source:
    index = result.time_index(time)
    if (source := best_source(result, index)) == Source.MESH and not mesh_resolves(result, index):
        warn_of_averages(f"At t = {time:g} these are the mesh's averages, which may blur what pixels could show.")
    return source


def _of_mesh(result: "Result", index: int, pixels: _Pixels) -> _Image:
    frames = mesh_frames(result)
    error = np.nan if result.density_error is None else result.density_error[index]
    box = frames.grid.box[pixels.axes] if pixels.box is None else pixels.box
    if marginals.is_rectilinear(frames.grid):
        edges = [np.linspace(low, high, count + 1) for (low, high), count in zip(box, pixels.bins, strict=True)]
        return _Image(marginals.pixel_masses(frames, index, pixels.axes, edges, pixels.signed), box, error)
    drawn = _of_neurons(frames.sample(index, _DRAWN, np.random.default_rng(0)), None, replace(pixels, box=box))
    return replace(drawn, error=drawn.error + error)


def _of_passive_neurons(result: "Result", time: float, pixels: _Pixels) -> _Image:
    points = result.passive.cloud(time)[:, pixels.axes]
    box = covering_box(points) if pixels.box is None else pixels.box
    inside = pixel_numbers(points, box, 1) == 0
    image = _of_neurons(*result.passive.focused(time, inside), replace(pixels, box=box))
    if not inside.any() or not result.passive.paths.history.rivals:
        return image
    own, others = result.passive.under_rivals(time, inside)
    here, *there = (pixel_numbers(theta[:, pixels.axes], box, pixels.bins) for theta in (own, *others))
    # At worst, mass that the drive's error moves to another pixel is missing in one and too much in the other.
    return replace(image, error=image.error + 2 * inside.mean() * np.mean(here != np.array(there)))


def _of_neurons(theta: Array, weights: Array | None, pixels: _Pixels) -> _Image:
    """The error is the distance between the two halves of the neurons, which is about twice that of all of them."""
    points = theta[:, pixels.axes]
    box = covering_box(points) if pixels.box is None else pixels.box
    weights = np.full(len(theta), 1 / len(theta)) if weights is None else weights
    # A quadrature's neurons are in order along a, so halves are dealt out at random.
    sides = np.random.default_rng(0).choice([-2.0, 2.0], len(theta))
    error = np.abs(pixel_masses(points, box, pixels.bins, sides * weights)).sum()
    error += np.sqrt(pixel_masses(points, box, 1, weights**2).sum())  # with few pixels, the halves may agree by luck
    return _Image(
        pixel_masses(points, box, pixels.bins, weights * theta[:, 0] if pixels.signed else weights), box, error
    )


def _checked_bins(bins: int | Sequence[int], count: int) -> list[int]:
    given = list(bins) if isinstance(bins, Sequence | np.ndarray) and np.ndim(bins) else [bins] * count
    if len(given) != count:
        raise checks.refusal(bins, "bins", "Give one number of pixels, or one for each axis.")
    return [checks.whole(one, "bins", 1, MAX_BINS) for one in given]


def _checked_box(box: ArrayLike | None, count: int) -> Array | None:
    if box is None:
        return None
    ends = np.atleast_2d(finite_array(box, "box"))
    if ends.shape != (count, 2) or (ends[:, 0] >= ends[:, 1]).any():
        raise checks.refusal(ends.tolist(), "box", "Give [low, high], with low < high, for each of the axes.")
    return ends
