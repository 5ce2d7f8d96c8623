"""A run's drive c(t), which fixes the path of every neuron."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from meanfield.arrays import Array

START, MEAN, END = range(3)
_RIVALS = 2
_STANDARD_ERRORS = 3.0  # as in the error estimate of V


def value_weights(x: Array) -> Array:
    """(..., 3): what a piece's start, mean and end add to c at the fraction `x` of it."""
    return np.stack([(1 - x) * (1 - 3 * x), 6 * x * (1 - x), x * (3 * x - 2)], axis=-1)


def integral_weights(x: Array) -> Array:
    """The integrals of `value_weights` from 0 to `x`."""
    return np.stack([x * (1 - x) ** 2, x * x * (3 - 2 * x), x * x * (x - 1)], axis=-1)


@dataclass(frozen=True, eq=False)
class DriveHistory:
    """c(t) as n parabolas, each given by its first value, its mean and its last value.

    Neurons respond to ∫ c dt, and holding the means keeps errors in that from adding up over the pieces. c jumps at an
    edge where a target network was renewed.

    The first curve is the run's own. Any others are rivals, which differ from it by about a bound on its error.
    """

    edges: Array  # (n + 1,)
    curves: Array  # (1 + rivals, n, 3, K)

    @classmethod
    def mean(cls, histories: Sequence["DriveHistory"]) -> "DriveHistory":
        """Of independent estimates, up to the time that all reach. Their scatter gives the rivals."""
        from scipy.linalg import helmert

        count, edges = len(histories), histories[0]._edges_until(min(history.end for history in histories))
        contrasts = helmert(count)[::-1][:_RIVALS] * _STANDARD_ERRORS / np.sqrt(count)
        shares = 1 / count + np.vstack([np.zeros(count), contrasts])
        curves = np.zeros((len(shares), len(edges) - 1, *histories[0].curves.shape[2:]))
        for share, history in zip(shares.T, histories, strict=True):
            curves += np.multiply.outer(share, history._on(edges))
        return cls(edges, curves)

    def checked_against(self, other: "DriveHistory") -> "DriveHistory":
        """This drive, with another method's as its rival if that gets as far."""
        if other.end < self.end:
            return self
        return DriveHistory(self.edges, np.stack([self.curves[0], other._on(self.edges)]))

    @property
    def end(self) -> float:
        return float(self.edges[-1])

    @property
    def rivals(self) -> list["DriveHistory"]:
        return [DriveHistory(self.edges, curve[None]) for curve in self.curves[1:]]

    @property
    def jumps(self) -> Array:
        """The times at which c jumps."""
        pieces = self.curves[0]
        return self.edges[1:-1][(pieces[:-1, END] != pieces[1:, START]).any(axis=1)]

    def at(self, times: Array, within: tuple[float, float] | None = None) -> Array:
        """c (len(times), K). At a jump it is the value after it, unless that lies outside the interval `within`."""
        piece = self._pieces_of(times)
        if within:
            piece = piece.clip(self._pieces_of(min(within)), self._pieces_of(max(within), before=True))
        return self._combined(value_weights, piece, times)

    def impulse(self, times: Array) -> Array:
        """∫ c dt from 0 to each of the `times`, as (len(times), K)."""
        piece, widths = self._pieces_of(times), np.diff(self.edges)[:, None]
        whole = widths * self.curves[0, :, MEAN]
        return (whole.cumsum(axis=0) - whole)[piece] + widths[piece] * self._combined(integral_weights, piece, times)

    def _combined(self, weights: Callable[[Array], Array], piece: Array, times: Array) -> Array:
        start, end = self.edges[piece], self.edges[piece + 1]
        return (weights((times - start) / (end - start))[:, None] @ self.curves[0, piece])[:, 0]

    def _pieces_of(self, times: Array | float, before: bool = False) -> Array:
        return np.searchsorted(self.edges[1:-1], times, "left" if before else "right")

    def _edges_until(self, end: float) -> Array:
        return np.append(self.edges[self.edges < end], end)

    def _on(self, edges: Array) -> Array:
        """The run's own curve in pieces between other `edges`."""
        if len(edges) == 1:
            return self.curves[0, :0]
        means = np.diff(self.impulse(edges), axis=0) / np.diff(edges)[:, None]
        ends = self._combined(value_weights, self._pieces_of(edges[1:], before=True), edges[1:])
        return np.stack([self.at(edges[:-1]), means, ends], axis=1)
