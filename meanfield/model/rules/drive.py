"""What a rule is, and the drive that it makes of a process."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Protocol, runtime_checkable

import numpy as np
from scipy import sparse

from meanfield.arrays import Array
from meanfield.errors import InputError
from meanfield.model.processes.process import Process
from meanfield.model.processes.sampling import Sampler

type Linear = Callable[[Array], Array]
"""A matrix (K, K), as its product with an array of shape (K,) or (K, n)."""

_DENSE_OUTPUTS = 128  # up to here, a dense product costs less than the overhead of a sparse one
_NUDGE = 6e-6  # the cube root of round-off, at which central differences are most accurate


class Drive(ABC):
    """A rule on one process: the map from the network's output f (K,) to α c (K,).

    The network has one output for each row of `inputs`: the states, unless a subclass says otherwise. Only
    `__call__` must be given.
    """

    is_affine = False

    def __init__(self, process: Process) -> None:
        self.process = process

    @abstractmethod
    def __call__(self, output: Array) -> Array: ...

    def coupling(self, output: Array) -> Linear:
        """M = −∂(α c)/∂f at `output`. By default it is found by differences."""
        reach = _NUDGE * (np.abs(output).max() or np.abs(self.true_value).max() or 1.0)

        def along(change: Array) -> Array:
            step = reach / (np.abs(change).max() or 1.0)
            return (self(output - step * change) - self(output + step * change)) / (2 * step)

        return lambda change: np.apply_along_axis(along, 0, change)

    def sampled(self, output: Array, sampler: Sampler, rng: np.random.Generator) -> Array:
        """An estimate of α c from one batch of transitions, unbiased in the long run."""
        raise InputError(
            "This rule has no sampler, so it cannot train on batches. Give one, or remove particles.batch."
        )

    def with_target(self, target: Array) -> "Drive":
        """The same rule, bootstrapping from the fixed output `target`. If it is affine, its M is the same for all."""
        raise InputError("This rule does not bootstrap, so it has no target network. Remove learning.target_period.")

    @property
    def inputs(self) -> Array:
        """(K, k): what the network is given."""
        return self.process.inputs

    @property
    def true_value(self) -> Array:
        """(S,): what V should become."""
        return self.process.true_value

    def value(self, output: Array) -> Array:
        """V (..., S) of outputs (..., K)."""
        return output

    def judged(self, output: Array) -> Array:
        """(..., J): all that the tolerance covers, in the units of V. It starts with V."""
        return output

    def by_action(self, output: Array) -> dict[str, Array]:
        """For control, `output` and `policy` as (..., state, action)."""
        return {}


@runtime_checkable
class Rule(Protocol):
    def drive(self, process: Process) -> Drive: ...


class AffineDrive(Drive):
    """α c = offset − M f."""

    is_affine = True

    def __init__(self, process: Process, offset: Array, matrix: Linear) -> None:
        super().__init__(process)
        self.offset, self.matrix = offset, matrix

    def __call__(self, output: Array) -> Array:
        return self.offset - self.matrix(output)

    def coupling(self, output: Array) -> Linear:
        return self.matrix


def product_with(matrix: sparse.sparray) -> Linear:
    return (matrix.toarray() if matrix.shape[0] <= _DENSE_OUTPUTS else matrix.tocsr()).__matmul__


def times_rows(weights: Array, columns: Array) -> Array:
    """diag(`weights`) times an array of shape (K,) or (K, n)."""
    return (weights * columns.T).T
