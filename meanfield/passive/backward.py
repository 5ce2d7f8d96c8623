"""The density at any point, by following the point back to where its neuron started.

Going back undoes the contraction onto a filament, and so magnifies every error by as much. Each point is therefore
followed with ever shorter steps, until two passes agree. Where none do, its filament is thinner than round-off.
"""

from functools import cached_property

import numpy as np

from meanfield.arrays import Array
from meanfield.passive.block import Accuracy, Scheme
from meanfield.passive.paths import FOR_PATHS, FOR_PICTURES, Paths
from meanfield.passive.starts import even_draw, log_density

_PASSES = (
    Accuracy(1e-5, of_each=True),
    *(Accuracy(tolerance, Scheme.EIGHTH_ORDER, of_each=True) for tolerance in (1e-7, 1e-10, 1e-12)),
)
# In log volume, and in initial spreads. The later pass is about a hundred times closer than that to the truth.
_AGREEMENT = 0.02
_PROBES = 256
_MOST_THIN = 0.25  # of the mass; with more on such filaments, values at points no longer describe the law
_LOST, _MOST_WRONG = 1.0, 0.01  # a miss in log ρ at which two passes agreed by chance, and the share that may
_NEIGHBOURS = 1 << 13  # neurons among which a point on such a filament finds its neighbour
_FAR = 20.0  # times the farthest that any probe gets: the density there is taken to be 0
_LOOKS = 33  # times at which the probes' reach is noted


class Backward:
    """ν at one `time`."""

    def __init__(self, paths: Paths, time: float) -> None:
        self._paths, self._time, self._law = paths, time, paths.problem.initial

    @property
    def has_values(self) -> bool:
        """Whether most of the mass lies on filaments that round-off resolves, and the rest is noticed."""
        passes, wrong = self._probes
        return bool((passes == len(_PASSES)).mean() <= _MOST_THIN and wrong.mean() <= _MOST_WRONG)

    @property
    def forward_accuracy(self) -> Accuracy:
        """With which a neuron lands within its own filament, so that the density there is its own."""
        if not self.has_values:
            return FOR_PATHS
        return _PASSES[min(self._probes[0].max() + 1, len(_PASSES) - 1)]

    def log_density(self, points: Array) -> tuple[Array, Array]:
        """log ρ (n,) at `points` (n, d), and which of them lie on a filament that is thinner than round-off.

        Those get the value of the nearest neuron that does so too.
        """
        values, passes = self._followed(points)
        if (thin := passes == len(_PASSES)).any():
            values[thin] = self._of_neighbours(points[thin])
        return values, thin

    def _followed(self, points: Array) -> tuple[Array, Array]:
        """log ρ, and for each point the pass that agreed with the one before; `len(_PASSES)` if none did."""
        passes, pending = np.zeros(len(points), dtype=int), np.flatnonzero((np.abs(points) <= self._limit).all(axis=1))
        origins = np.full((len(points), points.shape[1] + 1), np.nan)  # with the growth of log volume
        units = np.append(self._law.std, 1.0)
        for count, accuracy in enumerate(_PASSES):
            theta, growth = self._paths.with_volumes(points[pending], np.zeros(1), accuracy, self._time, self._limit)
            earlier, later = origins[pending], np.column_stack([theta[0], growth[0]])
            agree = np.isclose(earlier / units, later / units, 0, _AGREEMENT, equal_nan=True).all(axis=1) & (count > 0)
            origins[pending], passes[pending] = later, np.where(agree, count, len(_PASSES))
            pending = pending[~agree]
        values, near = np.full(len(points), -np.inf), ~np.isnan(origins[:, 0])
        values[near] = log_density(self._law, origins[near, :-1]) + origins[near, -1]
        return values, passes

    def _of_neighbours(self, points: Array) -> Array:
        from scipy.spatial import KDTree

        theta, values = self._thin_neurons
        return values[KDTree(theta / self._law.std).query(points / self._law.std)[1]]

    @cached_property
    def _thin_neurons(self) -> tuple[Array, Array]:
        """Neurons on filaments that are thinner than round-off, or else the densest one, with their log ρ."""
        theta, values = self._forward(_NEIGHBOURS)
        thin = self._followed(theta)[1] == len(_PASSES)
        thin[values.argmax()] = True
        return theta[thin], values[thin]

    @cached_property
    def _probes(self) -> tuple[Array, Array]:
        """For a few neurons: the pass that brought each back, and whether it was then wrong unnoticed."""
        theta, carried = self._forward(_PROBES)
        values, passes = self._followed(theta)
        return passes, (passes < len(_PASSES)) & ~(np.abs(values - carried) < _LOST)

    def _forward(self, count: int) -> tuple[Array, Array]:
        """Neurons at the time, and their log ρ."""
        start = even_draw(self._law, count)
        theta, growth = self._paths.with_volumes(start, np.array([self._time]), _PASSES[-1])
        return theta[0], log_density(self._law, start) - growth[0]

    @cached_property
    def _limit(self) -> Array:
        looks = np.unique(np.linspace(0, 1, _LOOKS) ** 2 * self._time)
        return _FAR * np.abs(self._paths.positions(even_draw(self._law, _PROBES), looks, FOR_PICTURES)).max(axis=(0, 1))
