"""How neurons move under a drive: a sum of terms."""

from dataclasses import dataclass, fields
from typing import Protocol

import numpy as np

from meanfield.arrays import Array
from meanfield.model import checks

_STRONGEST = 1e12  # products of such coefficients stay far from overflow


@dataclass(frozen=True, eq=False)
class Motion:
    """The coefficients of the equation, to which each term adds. Arrays have one entry for each parameter j.

    dθ_j = (gain_j v_j − decay_j θ_j) dt + √(2 diffusion_j) dB_j
    db₀  = (bias_gain Σ α c − bias_decay b₀) dt
    """

    gain: Array
    decay: Array
    diffusion: Array
    bias_gain: float = 0.0
    bias_decay: float = 0.0

    @classmethod
    def of(cls, dimension: int, **given: Array | float) -> "Motion":
        """With zeros for all that is not `given`."""
        return cls(**{name: np.zeros(dimension) for name in ("gain", "decay", "diffusion")} | given)  # type: ignore[arg-type]

    def __add__(self, other: "Motion") -> "Motion":
        return Motion(*(getattr(self, part.name) + getattr(other, part.name) for part in fields(self)))


class Term(Protocol):
    def motion(self, rates: Array) -> Motion:
        """Its part of the equation, for parameters with the relative `rates` k_j."""


@dataclass(frozen=True)
class Learning:
    """k_j v_j"""

    def motion(self, rates: Array) -> Motion:
        return Motion.of(len(rates), gain=rates)


@dataclass(frozen=True)
class WeightDecay:
    """−k_j ω θ_j"""

    strength: float

    def motion(self, rates: Array) -> Motion:
        return Motion.of(len(rates), decay=rates * self.strength)


@dataclass(frozen=True)
class Noise:
    """√(2 k_j τ) dB_j"""

    strength: float

    def motion(self, rates: Array) -> Motion:
        return Motion.of(len(rates), diffusion=rates * self.strength)


@dataclass(frozen=True)
class OutputBias:
    """db₀/dt = k₀ (Σ α c − ω₀ b₀)"""

    rate: float
    decay: float

    def motion(self, rates: Array) -> Motion:
        return Motion.of(len(rates), bias_gain=self.rate, bias_decay=self.rate * self.decay)


@dataclass(frozen=True)
class Dynamics:
    """The keys of [learning] that hold for every rule: noise τ, weight decay ω, rates k, and a target network."""

    noise: float = 0.0
    decay: float = 0.0
    output_rate: float = 1.0
    inner_rate: float = 1.0
    output_bias_rate: float = 1.0
    output_bias_decay: float = 0.0
    target_period: float | None = None

    def __post_init__(self) -> None:
        given = dict(vars(self))
        if (period := given.pop("target_period")) is not None:
            remedy = "Give a positive time, or leave it out for no target network."
            vars(self)["target_period"] = checks.number(period, "learning.target_period", checks.TINY, 1e300, remedy)
        for name, value in given.items():
            remedy = f"Give a number from 0, which switches it off, to {_STRONGEST:g}."
            vars(self)[name] = checks.number(value, f"learning.{name}", 0, _STRONGEST, remedy)

    def terms(self, output_bias: bool) -> list[Term]:
        bias = [OutputBias(self.output_bias_rate, self.output_bias_decay)] if output_bias else []
        return [Learning(), WeightDecay(self.decay), Noise(self.noise), *bias]

    def motion(self, dimension: int, output_bias: bool) -> Motion:
        rates = np.array([self.output_rate, *[self.inner_rate] * (dimension - 1)], dtype=float)
        return sum((term.motion(rates) for term in self.terms(output_bias)), Motion.of(dimension))
