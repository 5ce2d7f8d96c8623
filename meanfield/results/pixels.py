"""Histograms on equal pixels."""

from collections.abc import Sequence

import numpy as np

from meanfield.arrays import Array
from meanfield.compute.compiling import compiled

_LEFT_OUT = 5e-5  # of the mass, on each side of a box that is chosen; a few far neurons would waste its pixels
_MARGIN = 0.05  # of its width


def pixel_masses(points: Array, box: Array, bins: int | Sequence[int], weights: Array | None = None) -> Array:
    """The weight of `points` (n, k) in each pixel of `box` (k, 2). Without `weights`, each has 1/n."""
    shape = np.broadcast_to(bins, len(box))
    masses = np.bincount(pixel_numbers(points, box, shape) + 1, weights, shape.prod() + 1)[1:].reshape(shape)
    return masses / len(points) if weights is None else masses


def pixel_numbers(points: Array, box: Array, bins: int | Sequence[int] | Array) -> Array:
    """Each point's pixel, counted as `numpy.ravel` does, or −1 outside the box."""
    numbers = np.zeros(len(points), dtype=np.intp)
    for x, (low, high), count in zip(points.T, box, np.broadcast_to(bins, len(box)), strict=True):
        _add_axis(numbers, np.ascontiguousarray(x, dtype=float), float(low), float(high), int(count))
    return numbers


def covering_box(points: Array) -> Array:
    """(k, 2): a box that holds nearly all of the `points` (n, k)."""
    low, high = np.quantile(points, [_LEFT_OUT, 1 - _LEFT_OUT], axis=0, method="inverted_cdf").astype(float)
    margin = _MARGIN * np.where(high > low, high - low, np.maximum(np.abs(low), 1.0))
    return np.column_stack([low - margin, high + margin])


@compiled()
def _add_axis(numbers: Array, x: Array, low: float, high: float, count: int) -> None:
    scale = count / (high - low)
    for i in range(len(x)):
        inside = numbers[i] >= 0 and low <= x[i] <= high
        numbers[i] = numbers[i] * count + min(int((x[i] - low) * scale), count - 1) if inside else -1
