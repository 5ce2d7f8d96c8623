"""A peer's coupling through V, with the same economy as ours: σ is tabulated once, on a lattice in (w, b)."""

from types import SimpleNamespace

import numpy as np
from numpy.polynomial import Legendre, Polynomial


class Lattice:
    """The nodes of a continuous interpolant one degree above the density's, on the job's uniform mesh."""

    def __init__(self, job: SimpleNamespace) -> None:
        self.job, self.degree = job, job.degree + 1
        self.widths = np.ptp(job.box, axis=1) / job.cells
        lobatto = np.r_[0, (Legendre.basis(self.degree).deriv().roots().real + 1) / 2, 1]
        self.shapes = lagrange_polynomials(lobatto)
        self.axes = [
            job.box[k, 0] + self.widths[k] * np.append(np.arange(job.cells[k])[:, None] + lobatto[:-1], job.cells[k])
            for k in (1, 2)
        ]
        self.shape = tuple(len(axis) for axis in self.axes)
        self.table = np.tanh(job.x[:, None, None] * self.axes[0][:, None] + self.axes[1]).reshape(len(job.x), -1)

    def g(self, value: np.ndarray) -> np.ndarray:
        """g at the nodes, flat."""
        return (self.job.offset + self.job.coupling @ value) @ self.table

    def value(self, nodes: np.ndarray, load: np.ndarray) -> np.ndarray:
        """V from shares `load` of ∫ a ρ times the shape functions of `nodes`."""
        return self.table @ np.bincount(nodes.ravel(), load.ravel(), self.table.shape[1])


def lagrange_polynomials(points: np.ndarray) -> list[Polynomial]:
    return [Polynomial(column) for column in np.linalg.inv(np.vander(points, increasing=True)).T]
