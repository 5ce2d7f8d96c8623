"""The laws of single coordinates, from which initial laws are built."""

from dataclasses import dataclass
from numbers import Real
from typing import Any, Protocol

import numpy as np
from scipy.special import ndtr

from meanfield.arrays import Array
from meanfield.errors import InputError
from meanfield.model import checks


class Marginal(Protocol):
    """The law of one coordinate."""

    @property
    def mean(self) -> float: ...
    @property
    def std(self) -> float: ...
    @property
    def support(self) -> tuple[float, float]: ...
    @property
    def symmetric(self) -> bool: ...

    def pdf(self, x: Array) -> Array: ...

    def from_normal(self, z: Array) -> Array:
        """The increasing map that carries a standard normal to this law."""


def normal(mean: float, std: float) -> Marginal:
    return _Normal(mean, std) if std else _Fixed(mean)


def flat(low: float, high: float) -> Marginal:
    return _Flat((low + high) / 2, (high - low) / np.sqrt(12), (low, high)) if low < high else _Fixed(low)


def given(law: Any, name: str) -> Marginal:
    """A user's distribution from `scipy.stats`, or a number at which the coordinate starts."""
    return _Fixed(float(law)) if isinstance(law, Real) else _FromScipy(law, name)


@dataclass(frozen=True)
class _Normal:
    mean: float
    std: float
    support = (-np.inf, np.inf)
    symmetric = True

    def pdf(self, x: Array) -> Array:
        return np.exp(-0.5 * ((x - self.mean) / self.std) ** 2) / (self.std * np.sqrt(2 * np.pi))

    def from_normal(self, z: Array) -> Array:
        return self.mean + self.std * z


@dataclass(frozen=True)
class _Flat:
    mean: float
    std: float
    support: tuple[float, float]
    symmetric = True

    def pdf(self, x: Array) -> Array:
        low, high = self.support
        return ((low <= x) & (x <= high)) / (high - low)

    def from_normal(self, z: Array) -> Array:
        low, high = self.support
        return low + (high - low) * ndtr(z)


@dataclass(frozen=True)
class _Fixed:
    """Every neuron starts at `mean`."""

    mean: float
    std = 0.0
    symmetric = True

    @property
    def support(self) -> tuple[float, float]:
        return self.mean, self.mean

    def pdf(self, x: Array) -> Array:
        raise InputError("The initial law has a spread of 0, so it has no density. Make every spread positive.")

    def from_normal(self, z: Array) -> Array:
        return np.full(np.shape(z), self.mean)


class _FromScipy:
    """A frozen law such as `stats.norm(0, 1)`, or one of the newer kind such as `stats.Normal()`."""

    def __init__(self, law: Any, name: str) -> None:
        remedy = "Give one continuous law, such as scipy.stats.laplace(0, 1) or scipy.stats.Normal()."
        methods = ("standard_deviation", "icdf", "iccdf") if hasattr(law, "icdf") else ("std", "ppf", "isf")
        try:
            std, self._lower_quantile, self._upper_quantile = (getattr(law, method) for method in methods)
            self.mean, self.std, self.pdf = float(law.mean()), float(std()), law.pdf
            self.support = (float(law.support()[0]), float(law.support()[1]))
        except (AttributeError, TypeError, ValueError):
            raise checks.refusal(law, name, remedy) from None
        if not 0 < self.std < np.inf:
            raise InputError(f"{name} has standard deviation {self.std}. Give a law with a finite variance.")
        z = np.linspace(0.1, 4, 14)
        if not np.isfinite(self.pdf(self.from_normal(z))).any():  # the newer discrete laws have an infinite pdf
            raise checks.refusal(law, name, remedy)
        self.symmetric = np.allclose(self.from_normal(z) + self.from_normal(-z), 2 * self.mean, 0, 1e-8 * self.std)

    def from_normal(self, z: Array) -> Array:
        tail = ndtr(-np.abs(z))
        return np.where(z < 0, self._lower_quantile(tail), self._upper_quantile(tail))
