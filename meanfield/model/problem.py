"""A problem: everything that a solver needs."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from meanfield.arrays import Array, finite_array
from meanfield.errors import InputError
from meanfield.model import checks
from meanfield.model.checks import TINY
from meanfield.model.dynamics import Dynamics
from meanfield.model.equation import Equation
from meanfield.model.initial import LARGEST_WEIGHT, InitialLaw, PyTorchDefault
from meanfield.model.messages import suggestion
from meanfield.model.network import Network
from meanfield.model.processes.process import Process
from meanfield.model.processes.sampling import Sampler, Sampling
from meanfield.model.rules.drive import Drive, Rule
from meanfield.model.rules.td import TD
from meanfield.model.settings import Mesh as Mesh
from meanfield.model.settings import Particles as Particles
from meanfield.model.settings import Scheme as Scheme
from meanfield.neurons.features import Features

MAX_TIMES = 10_000
MAX_STEPS = 1e10  # of discrete training; more would take weeks
MAX_RENEWALS = 1e6  # each ends a step
_ROUND_OFF = 1e-13  # of one neuron's output, left in a sum over neurons that should cancel
_UNSTATED_PARTICLES = Particles()
_PARTS = {
    "process": (Process, "mf.Process.from_tables(...) or mf.builtins.ring()"),
    "network": (Network, 'mf.Network("tanh")'),
    "initial": (InitialLaw, "mf.Gaussian(mean, std)"),
    "rule": (Rule, "mf.TD(), mf.QLearning() or mf.CustomRule(function)"),
    "mesh": (Mesh, "mf.Mesh(cells=[8, 8, 8])"),
    "particles": (Particles, "mf.Particles(width=100)"),
    "dynamics": (Dynamics, "mf.Dynamics(decay=0.1)"),
}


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
    particles: Particles = _UNSTATED_PARTICLES
    budget: float = 600.0
    dynamics: Dynamics = field(default_factory=Dynamics)
    initial_output_bias: float = 0.0
    density_tolerance: float | None = None

    def __post_init__(self) -> None:
        for name, (kind, example) in _PARTS.items():
            checks.instance(getattr(self, name), name, kind, example)
        vars(self).update(self._checked_numbers())
        if isinstance(self.initial, PyTorchDefault):
            vars(self).update(self._in_pytorch_scaling(self.initial.width))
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

        return read_problem(checks.path(path, "The problem file"), overrides)

    def replace(self, **changes: Any) -> "Problem":
        """A copy with some fields changed."""
        known = [part.name for part in fields(self)]
        for name in changes.keys() - known:
            raise InputError(f"A problem has no field {name!r}. {suggestion(name, known)}")
        return replace(self, **changes)

    def at_width(self, width: int) -> "Problem":
        """A copy for a network of `width` neurons. PyTorch's start, and with it α, depends on the width."""
        particles = replace(self.particles, width=width)
        if not isinstance(self.initial, PyTorchDefault):
            return replace(self, particles=particles)
        network = replace(self.network, alpha=width)
        return replace(self, particles=particles, network=network, initial=PyTorchDefault(width))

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
        rate = self.dynamics.output_bias_rate * self.initial.bias_rate_unit
        motion = replace(self.dynamics, output_bias_rate=rate).motion(self.dimension, self.network.output_bias)
        return Equation(
            self.features, self.network.alpha, self.drive, motion, self.initial_output_bias, self.dynamics.target_period
        )

    def scale(self, initial_output: Array) -> float:
        """The tolerance's unit; see `Equation.scale`."""
        return self.equation.scale(initial_output, _ROUND_OFF * self.network.alpha * self.initial.std[0])

    def _checked_numbers(self) -> dict[str, Any]:
        tolerances = "Give a number from 1e-12 to below 1, such as 1e-3."
        checked = {
            "times": checked_times(self.times),
            "tolerance": checks.number(self.tolerance, "solve.tolerance", 1e-12, np.nextafter(1, 0), tolerances),
            "budget": checks.number(self.budget, "solve.budget", TINY, np.inf, "Give a positive number of seconds."),
            "initial_output_bias": checks.number(
                self.initial_output_bias, "initial.output_bias", -LARGEST_WEIGHT, LARGEST_WEIGHT
            ),
        }
        if self.density_tolerance is not None:
            remedy = "Give an L¹ error between 0 and 2, such as 0.05."
            checked["density_tolerance"] = checks.number(
                self.density_tolerance, "solve.density_tolerance", TINY, np.nextafter(2, 0), remedy
            )
        return checked

    def _in_pytorch_scaling(self, width: int) -> dict[str, Any]:
        """The fields that follow from PyTorch's default start."""
        network = self.network
        if network.layers > 1 or network.activation == "gaussian":
            raise InputError(
                'The initial law "pytorch" is that of one hidden nn.Linear layer, so it goes neither with more layers '
                'nor with the "gaussian" activation. Give initial.mean and initial.std.'
            )
        if network.alpha not in (1, width):
            raise InputError(
                f'network.alpha is {network.alpha:g}, but the initial law "pytorch" sets it to the width, {width}. '
                "Remove it."
            )
        return {
            "initial": PyTorchDefault(width, self.drive.inputs.shape[1], bool(network.bias)),
            "network": replace(network, alpha=width),
            "particles": Particles(width) if self.particles is _UNSTATED_PARTICLES else self.particles,
        }

    def _check_learning(self) -> None:
        """Refuse settings that do not go together."""
        at_rest, batch = np.zeros(len(self.drive.inputs)), self.particles.batch
        if self.initial_output_bias and not self.network.output_bias:
            raise InputError("initial.output_bias is given, but the network has none. Set network.output_bias = true.")
        if (period := self.dynamics.target_period) is not None:
            self.drive.with_target(at_rest)
            if (renewals := self.times[-1] / period) > MAX_RENEWALS:
                raise InputError(
                    f"learning.target_period is {period}, which makes {renewals:.1e} renewals; the limit is "
                    f"{MAX_RENEWALS:.0e}. Lengthen it, or leave it out: so short a period is nearly no target."
                )
        if (step := self.particles.step) is not None and self.times[-1] > MAX_STEPS * step:
            raise InputError(
                f"particles.step is {step:g}, which makes more than {MAX_STEPS:.0e} steps. Lengthen it, or leave it "
                "out: so short a step is the flow."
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
