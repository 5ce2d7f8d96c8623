"""What a stepper of the density is told, and what it keeps between steps."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from meanfield.arrays import Array
from meanfield.model.settings import Scheme


@dataclass(frozen=True, eq=False)
class Controls:
    """Each amount counts only if the `scheme` has its device."""

    scheme: Scheme
    accuracy: float  # the local error of a step in the output, absolute
    stiffness: Callable[[float], float] = lambda _: 0.0  # λ(t), the fastest rate of the coupling through V
    frozen_mass: float = 0.0  # the mass of a cell below which its neighbours need no update
    slowed: float = 0.0  # the share of learning that mass too fast for the step may carry; see Region
    most_updates: float = np.inf
    skeleton: tuple[Array, Array | None] | None = None  # the inputs on which σ is tabulated, if not all; see Coupling
    visited: Array | None = None  # (..., d): where mass is expected, by which ranks get equal work
    density_accuracy: float = 1e-4  # the local error of a Chebyshev step in L¹
    absorbing: bool = False  # mass that meets a wall, or starts beyond one, is lost


@dataclass
class StepperState:
    time: float = 0.0
    stages: int = 0
    dt: float = np.inf  # the longest SSP step that its error allows
    tries: int = 0
    updates: float = 0.0  # unknowns updated in all stages
    updated: float = 0.0  # and in each stage now
    heeded: float = 1.0  # the part of the fastest crossing rate that limits the step
    bias: float = 0.0
    target: Array | None = None
    chebyshev_dt: float = 0.0  # as `dt`; 0 before the first step
    chebyshev_taken: float = np.inf  # the length of the last step, if it was one of those
    at_rest: bool = False  # the density has settled, and is held as it is
    step_error: float = 0.0  # the largest that a step has made in the output, by its own estimate
