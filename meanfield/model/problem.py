"""A problem: everything that a solver needs."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from meanfield.arrays import Array, finite_array
from meanfield.errors import InputError
from meanfield.model.dynamics import Dynamics
from meanfield.model.equation import Equation
from meanfield.model.initial import InitialLaw
from meanfield.model.network import Network
from meanfield.model.processes.process import Process
from meanfield.model.processes.sampling import Sampler, Sampling
from meanfield.model.rules.drive import Drive, Rule
from meanfield.model.rules.td import TD
from meanfield.neurons.features import Features

MAX_TIMES = 10_000
MAX_DEGREE = 6
MAX_RENEWALS = 1e6  # each ends a step
_ROUND_OFF = 1e-13  # of one neuron's output, left in a sum over neurons that should cancel


@dataclass(frozen=True)
class Mesh:
    """The mesh of Θ. Give `box` and `cells` (a first), or a gmsh `file`; what is left out is chosen."""

    box: Sequence[Sequence[float]] | None = None
    cells: Sequence[int] | None = None
    degree: int = 3
    file: Path | str | None = None

    def __post_init__(self) -> None:
        if self.degree not in range(1, MAX_DEGREE + 1):
            raise InputError(f"mesh.degree is {self.degree}. Give a whole number from 1 to {MAX_DEGREE}.")
        if self.file is not None and (self.box is not None or self.cells is not None):
            raise InputError("mesh.file comes with mesh.box or mesh.cells. Keep the file, or the other two.")
        if self.box is not None:
            box = finite_array(self.box, "mesh.box")
            if box.ndim != 2 or box.shape[1] != 2 or (box[:, 0] >= box[:, 1]).any():
                raise InputError(f"mesh.box is {box.tolist()}. Give [low, high], low < high, for each parameter.")
        if self.cells is not None and any(n < 1 or n != int(n) for n in self.cells):
            raise InputError(f"mesh.cells is {list(self.cells)}. Give positive whole numbers.")
        if self.cells is not None:
            object.__setattr__(self, "cells", [int(n) for n in self.cells])


@dataclass(frozen=True)
class Particles:
    """A network of `width` neurons. `step` (on the mean-field clock) and `batch` make its training discrete."""

    width: int = 1024
    seed: int = 0
    doubled: bool = False
    step: float | None = None
    batch: int | None = None
    sampling: str = Sampling.INDEPENDENT.value

    def __post_init__(self) -> None:
        if self.width < 1 or (self.doubled and self.width % 2):
            raise InputError(f"particles.width is {self.width}. Give a positive number, and an even one if doubled.")
        if self.seed < 0:
            raise InputError(f"particles.seed is {self.seed}. Give a whole number from 0 up.")
        if self.step is not None and not 0 < self.step < np.inf:
            raise InputError(f"particles.step is {self.step}. Give a positive time, or leave it out for the flow.")
        if self.batch is not None and (self.batch < 1 or self.step is None):
            raise InputError(f"particles.batch is {self.batch}. Give a positive number, together with particles.step.")
        if self.sampling not in list(Sampling):
            raise InputError(f"particles.sampling is {self.sampling!r}. Choose from {', '.join(Sampling)}.")
        if self.sampling == Sampling.TRAJECTORY and self.batch is None:
            raise InputError('particles.sampling is "trajectory", but nothing is sampled. Give particles.batch.')


@dataclass(frozen=True, eq=False)
class Problem:
    """TD learning of `process` by `network` from `initial`, saved at `times` on the mean-field clock.

    `tolerance` bounds max |V − V_exact| over times and states, divided by max(‖V*‖∞, ‖V_0‖∞).
    `budget` bounds the work of refinement, in seconds of one nominal core.
    """

    process: Process
    network: Network
    initial: InitialLaw
    times: Array
    tolerance: float = 1e-3
    rule: Rule = field(default_factory=TD)
    mesh: Mesh = field(default_factory=Mesh)
    particles: Particles = field(default_factory=Particles)
    budget: float = 600.0
    dynamics: Dynamics = field(default_factory=Dynamics)
    initial_output_bias: float = 0.0
    density_tolerance: float | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "times", checked_times(self.times))
        if not 1e-12 <= self.tolerance < 1:
            raise InputError(f"solve.tolerance is {self.tolerance}. Give a number from 1e-12 to below 1, such as 1e-3.")
        if not self.budget > 0:
            raise InputError(f"solve.budget is {self.budget}. Give a positive number of seconds.")
        if self.density_tolerance is not None and not 0 < self.density_tolerance < 2:
            raise InputError(
                f"solve.density_tolerance is {self.density_tolerance}. Give an L¹ error between 0 and 2, such as 0.05."
            )
        self._check_learning()
        names = self.parameter_names
        lengths = {"initial": self.initial.dimension}
        for key in ("box", "cells"):
            if (given := getattr(self.mesh, key)) is not None:
                lengths[f"mesh.{key}"] = len(given)
        for key, length in lengths.items():
            if length != len(names):
                raise InputError(
                    f"{key} has {length} entries, but a neuron has {len(names)} parameters ({', '.join(names)}). "
                    "Give one entry for each, in that order; each input of the states has a weight, "
                    "and for control each input of the actions."
                )
        if self.particles.doubled and not self.initial.can_double:
            raise InputError("particles.doubled is true, but the initial law is not symmetric in a. Set it to false.")

    @classmethod
    def from_file(cls, path: Path | str, overrides: Sequence[str] = ()) -> "Problem":
        """Read a problem file. Each override is `section.key=value`, with a TOML value."""
        from meanfield.readers.problem_file import read_problem

        return read_problem(Path(path), overrides)

    def replace(self, **changes: Any) -> "Problem":
        """A copy with some fields changed."""
        return replace(self, **changes)

    @property
    def parameter_names(self) -> tuple[str, ...]:
        return self.network.parameter_names(self.drive.inputs.shape[1])

    @property
    def dimension(self) -> int:
        """d, the dimension of Θ."""
        return self.initial.dimension

    @cached_property
    def features(self) -> Features:
        return self.network.features(self.drive.inputs)

    @cached_property
    def drive(self) -> Drive:
        """The rule's map from the output f to α c. With a target network, see `Equation.drive`."""
        return self.rule.drive(self.process)

    @cached_property
    def equation(self) -> Equation:
        motion = self.dynamics.motion(self.dimension, self.network.output_bias)
        return Equation(
            self.features, self.network.alpha, self.drive, motion, self.initial_output_bias, self.dynamics.target_period
        )

    def scale(self, initial_output: Array) -> float:
        """The tolerance's unit; see `Equation.scale`."""
        return self.equation.scale(initial_output, _ROUND_OFF * self.network.alpha * self.initial.std[0])

    def _check_learning(self) -> None:
        """Refuse settings that do not go together."""
        at_rest, batch = np.zeros(len(self.drive.inputs)), self.particles.batch
        if finite_array(self.initial_output_bias, "initial.output_bias") and not self.network.output_bias:
            raise InputError("initial.output_bias is given, but the network has none. Set network.output_bias = true.")
        if (period := self.dynamics.target_period) is not None:
            self.drive.with_target(at_rest)
            if (renewals := self.times[-1] / period) > MAX_RENEWALS:
                raise InputError(
                    f"learning.target_period is {period}, which makes {renewals:.1e} renewals; the limit is "
                    f"{MAX_RENEWALS:.0e}. Lengthen it, or leave it out: so short a period is nearly no target."
                )
        if batch is not None:
            self.drive.sampled(at_rest, Sampler(1), np.random.default_rng(0))
        if self.particles.sampling == Sampling.TRAJECTORY and not self.process.is_on_policy:
            raise InputError(
                'particles.sampling is "trajectory", but a path does not visit the states as the given mu weighs '
                'them. Remove mu, or use "independent".'
            )

    def __getstate__(self) -> dict[str, Any]:
        """Without what is cached, which holds closures."""
        return {part.name: getattr(self, part.name) for part in fields(self)}


def checked_times(given: Array) -> Array:
    times = finite_array(given, "solve.times")
    if times.ndim != 1 or not 1 <= times.size <= MAX_TIMES:
        raise InputError(f"solve.times has {times.size} entries. Give a list of 1 to {MAX_TIMES:,} times.")
    if times[0] < 0 or (np.diff(times) <= 0).any():
        raise InputError(f"solve.times is {times[:20].tolist()}. Give increasing times from 0 up, each once.")
    return times
