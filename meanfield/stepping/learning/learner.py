"""What a stepper needs of a network, and what all steppers share."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace

import numpy as np

from meanfield.arrays import Array
from meanfield.compute.ranks import Ranks
from meanfield.compute.shards import Shards
from meanfield.model.equation import Shared
from meanfield.model.problem import Problem
from meanfield.stepping.ending import Breakdown, Ending
from meanfield.stepping.schemes import Solve

type Seed = int | tuple[int, ...]

_SAME_TIME = 1e-12  # relative: a renewal this near a stop differs from it by round-off alone


class Learner(ABC):
    """A network whose parameters on this rank are one flat vector y. Its last entry is the output bias b₀.

        dy = (push(y, α c) − decay × y) dt + noise √dt

    Steppers never change a y in place, so a learner may remember what it computed for the last one.
    """

    ranks: Ranks
    is_smooth = True  # whether `push` is continuous in y
    decay: Array | None = None  # like y

    @property
    @abstractmethod
    def stage_seconds(self) -> float:
        """The nominal cost of one `output` and one `push`, over all ranks."""

    @abstractmethod
    def output(self, y: Array) -> Array:
        """f (K,), with b₀. Collective."""

    @abstractmethod
    def push(self, y: Array, drive: Array, out: Array) -> Array:
        """Write the part of dy/dt that is linear in the `drive` α c into `out`, and return that."""

    @abstractmethod
    def tangent(self, y: Array, direction: Array) -> Array:
        """The derivative of `output` along `direction`. Collective."""

    @abstractmethod
    def noise(self, seed: tuple[int, ...]) -> Array:
        """√(2 diffusion) times standard normals, like y. They depend on `seed`, and not on the number of ranks."""

    @abstractmethod
    def relative_error(self, y: Array, error: Array) -> float:
        """How much an `error` in y matters beyond what it does to the output now, as a relative one. Collective."""

    @abstractmethod
    def rows(self, y: Array, momentum: Array | None = None) -> tuple[Array, dict[str, Array]]:
        """For a checkpoint: keys, and arrays with a row for each that hold all of the vectors but the last entry."""

    @abstractmethod
    def from_rows(self, shards: Shards, momentum: bool = False) -> Array:
        """y, or the `momentum`, from what `rows` gave. The last entry is left to the caller."""

    # Implicit steps use the rest. These forms suit any network; one with a quicker way overrides them.

    def kernel_times(self, y: Array, drives: Array) -> Array:
        """df/dt (K, r) under each of the `drives` (K, r), without decay: the tangent kernel times them. Collective."""
        return np.column_stack([self.tangent(y, self.push(y, drive, np.empty_like(y))) for drive in drives.T])

    def linearise(self, y: Array, drive: Array, dt: float, drives: Array | None) -> tuple[Solve, Array]:
        """D = (I − dt J)⁻¹ for any part J of the Jacobian at a fixed `drive`, and the tangent kernel through D.

        The kernel is (K, K), or is multiplied on both sides by `drives` (K, r). Collective.
        """
        drives = np.eye(len(drive)) if drives is None else drives
        return (lambda direction: direction), drives.T @ self.kernel_times(y, drives)

    def linearise_stages(self, size: int, reduced: bool) -> float:
        """What `linearise` costs for a kernel of this `size`, in stages."""
        return size


@dataclass(eq=False)
class LearningState:
    time: float
    scale: float  # the tolerance's unit
    shared: Shared
    stages: int = 0  # evaluations of dy/dt
    seconds: float = 0.0  # nominal


class LearningStepper[State: LearningState](ABC):
    """A learner at `y`, with its `output` there. It renews the target network, and notices divergence."""

    state: State
    y: Array
    output: Array

    def __init__(self, problem: Problem, learner: Learner, seed: Seed) -> None:
        self.problem, self.equation, self.learner = problem, problem.equation, learner
        self.seed = seed if isinstance(seed, tuple) else (seed,)

    @property
    def time(self) -> float:
        return self.state.time

    @property
    def stages(self) -> int:
        return self.state.stages

    @property
    def scale(self) -> float:
        return self.state.scale

    @property
    def shared(self) -> Shared:
        return self.state.shared

    @property
    def drive(self) -> Array:
        """α c (K,) from now on."""
        return self.equation.drive(self.shared)(self.output)

    @abstractmethod
    def advance(self, until: float) -> None:
        """Try one step that does not pass `until`."""

    def advance_to(self, time: float) -> None:
        """Raises Breakdown if learning diverges."""
        while self.time < time:
            self.advance(float(time))

    def move(self, y: Array) -> None:
        """Put the learner at `y`, with no time passing."""
        self.y, self.output = y, self.learner.output(y)

    def rows(self) -> tuple[Array, dict[str, Array]]:
        return self.learner.rows(self.y)

    def restore(self, state: State, shards: Shards) -> None:
        self.state, y = state, self.learner.from_rows(shards)
        y[-1] = state.shared.bias
        self.move(y)

    def _begin(self, y: Array, shared: Shared | None) -> tuple[float, Shared]:
        """The scale and the shared state of a start at `y`, whose b₀ is set here."""
        y[-1] = self.equation.initial_bias if shared is None else shared.bias
        output = self.learner.output(y)
        return self.problem.scale(output), shared or self.equation.renewed(Shared(float(y[-1])), output)

    def _drift(self, y: Array, drive: Array, out: Array) -> Array:
        self.learner.push(y, drive, out)
        if self.learner.decay is not None:
            out -= self.learner.decay * y
        return out

    def _next_stop(self, until: float) -> float:
        """`until`, or a renewal of the target before it."""
        renewal = self._next_renewal()
        return renewal if renewal < until * (1 - _SAME_TIME) else until

    def _next_renewal(self) -> float:
        return self.equation.next_renewal(self.time * (1 + _SAME_TIME))

    def _arrive(self, time: float) -> None:
        """A step has brought `y` and `output` to `time`."""
        state, renews = self.state, time >= self._next_renewal() * (1 - _SAME_TIME)
        state.time = time
        if self.y[-1] != state.shared.bias:
            state.shared = replace(state.shared, bias=float(self.y[-1]))
        if not np.abs(self.output).max() < self.equation.divergence_limit(state.scale):
            raise Breakdown(Ending.DIVERGED)
        if renews:
            state.shared = self.equation.renewed(state.shared, self.output)
            self.move(self.y)
