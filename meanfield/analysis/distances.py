"""The sliced Wasserstein distance W₁ from one fixed measure to others."""

import numpy as np

from meanfield.arrays import Array

_DIRECTIONS = 32
_LEVELS = (np.arange(4096) + 0.5) / 4096


class SlicedWasserstein:
    """Distances to the measure that `sample` (n, d) was drawn from, in units of its spread along each axis."""

    def __init__(self, sample: Array) -> None:
        directions = np.random.default_rng(0).standard_normal((_DIRECTIONS, sample.shape[1]))
        self._directions = directions / np.linalg.norm(directions, axis=1, keepdims=True) / sample.std(axis=0)
        self._quantiles = self._quantiles_of(sample)

    def __call__(self, points: Array, weights: Array | None = None) -> float:
        """W₁ on a line is the mean distance between quantile functions."""
        return float(np.abs(self._quantiles_of(points, weights) - self._quantiles).mean())

    def _quantiles_of(self, points: Array, weights: Array | None = None) -> Array:
        projected = self._directions @ points.T
        if weights is None:
            return np.sort(projected, axis=1)[:, (_LEVELS * len(points)).astype(int)]
        return np.array([np.quantile(line, _LEVELS, weights=weights, method="inverted_cdf") for line in projected])
