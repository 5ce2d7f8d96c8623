"""A user's own rule, from plain functions."""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from inspect import signature
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from meanfield.arrays import Array, finite_array
from meanfield.errors import InputError
from meanfield.model.processes.process import Process
from meanfield.model.processes.sampling import Sampler
from meanfield.model.rules.drive import Drive, Linear

# A step that is about to be rejected may try outputs far beyond the problem's size, where a sound rule can overflow.
_PLAUSIBLE = 10.0
_DERIVATIVE_MISFIT = 1e-3  # far above the error of central differences, and far below that of a wrong formula


@dataclass(frozen=True, eq=False)
class CustomRule:
    """`function(f)` gives α c (K,) from the network's output f (K,), which has one entry for each state.

    `derivative(f)` is its Jacobian (K, K), dense or sparse; without one, differences are used. `sampler(f, batch, rng)`
    estimates α c from one batch. With a target network, all three also get the keyword `target`. `true_value` is what
    V should become, by default the process's.
    """

    function: Callable[..., ArrayLike]
    derivative: Callable[..., Any] | None = None
    sampler: Callable[..., ArrayLike] | None = None
    true_value: ArrayLike | None = None

    def __post_init__(self) -> None:
        for name in ("function", "derivative", "sampler"):
            given = getattr(self, name)
            if not callable(given) and (given is not None or name == "function"):
                raise InputError(f"The rule's {name} is {given!r}. Give a function of the network's output.")

    def drive(self, process: Process) -> Drive:
        drive = _CustomDrive(process, self)
        drive.check()
        return drive


class _CustomDrive(Drive):
    def __init__(self, process: Process, rule: CustomRule) -> None:
        super().__init__(process)
        self._rule = rule
        self._keywords: dict[str, Array] = {}

    def check(self) -> None:
        """A wrong derivative would give wrong eigenvalues that look right."""
        output, change = np.random.default_rng(0).standard_normal((2, self.process.size)) * self._size
        self(np.zeros_like(output))
        if self._rule.derivative is not None:
            claimed, found = self.coupling(output)(change), super().coupling(output)(change)
            if not np.abs(claimed - found).max() <= _DERIVATIVE_MISFIT * np.abs(found).max():
                raise InputError(
                    "The rule's derivative does not match the differences of its function. Return the matrix whose "
                    "entry [i, j] is the derivative of drive i by output j, or leave the derivative out."
                )

    def __call__(self, output: Array) -> Array:
        return self._checked("function", self._rule.function(output.copy(), **self._keywords), output)

    def coupling(self, output: Array) -> Linear:
        if self._rule.derivative is None:
            return super().coupling(output)
        matrix = self._rule.derivative(output.copy(), **self._keywords)
        matrix = matrix if sparse.issparse(matrix) else np.asarray(matrix)
        if matrix.shape != output.shape * 2:
            raise InputError(f"The rule's derivative has shape {matrix.shape}. Return {output.shape * 2}.")
        return (-matrix).__matmul__

    def sampled(self, output: Array, sampler: Sampler, rng: np.random.Generator) -> Array:
        if self._rule.sampler is None:
            return super().sampled(output, sampler, rng)
        return self._checked("sampler", self._rule.sampler(output.copy(), sampler.batch, rng, **self._keywords), output)

    def with_target(self, target: Array) -> Drive:
        for name in ("function", "derivative", "sampler"):
            if (given := getattr(self._rule, name)) and "target" not in signature(given).parameters:
                raise InputError(
                    f"The rule's {name} has no argument named target. Add target=None and bootstrap from it, "
                    "or remove learning.target_period."
                )
        held = copy(self)
        held._keywords = {"target": target}
        return held

    @cached_property
    def true_value(self) -> Array:
        if self._rule.true_value is None:
            return self.process.true_value
        value = finite_array(self._rule.true_value, "The rule's true_value")
        if value.shape != (self.process.size,):
            raise InputError(f"The rule's true_value has shape {value.shape}. Give one number for each state.")
        return value

    @cached_property
    def _size(self) -> float:
        return float(np.abs(self.true_value).max()) or 1.0

    def _checked(self, name: str, returned: ArrayLike, output: Array) -> Array:
        drive = np.asarray(returned)
        if drive.shape != output.shape or drive.dtype.kind not in "fiub":
            raise InputError(
                f"The rule's {name} returns {drive.dtype} of shape {drive.shape}. "
                f"Return one real number for each of the {len(output):,} states."
            )
        if not np.isfinite(drive).all() and np.abs(output).max() <= _PLAUSIBLE * self._size:
            state = np.isfinite(drive).argmin()
            raise InputError(
                f"The rule's {name} returns {drive[state]} at state {self.process.names[state]}, where the output is "
                f"{output[state]:.6g}. Return finite numbers for every output."
            )
        return drive.astype(np.float64, copy=False)
