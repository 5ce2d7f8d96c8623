"""Steppers that move a cloud of neurons: along the exact flow, or by discrete gradient steps."""

from dataclasses import dataclass

import numpy as np

from meanfield.arrays import Array
from meanfield.compute.ranks import Ranks
from meanfield.compute.shards import Shards
from meanfield.model.equation import DIVERGENCE
from meanfield.model.problem import Problem
from meanfield.model.processes.sampling import Sampler
from meanfield.solvers.clouds.flow import Flow
from meanfield.solvers.clouds.schemes import DormandPrince, RosenbrockW, Step
from meanfield.solvers.work import stage_seconds
from meanfield.stepping.context import Record, Snapshot
from meanfield.stepping.control import next_time
from meanfield.stepping.ending import Breakdown, Ending
from meanfield.stepping.journal import step_factor

MAX_IMPLICIT_STATES = 3000  # the implicit step factors an S × S matrix
_POSITION_SLACK = 10.0  # errors of single neurons mostly cancel in V, so they may be this much larger
_STAGES_ALWAYS_ALLOWED = 10_000
_EXPLICIT_STEPS = 100  # if fewer than these remain, the scheme stays explicit
_REVIEW_EVERY = 32  # steps between choices of the scheme


@dataclass(frozen=True, eq=False)
class Cloud:
    """This rank's neurons: `theta` (n, d), their `weights` (n,), and their indices `keys` in the whole cloud."""

    theta: Array
    weights: Array
    keys: Array

    @classmethod
    def of(cls, theta: Array) -> "Cloud":
        """A whole network (N, d) on one rank."""
        return cls(theta, np.full(len(theta), 1 / len(theta)), np.arange(len(theta)))


class CloudStepper:
    """The state that both steppers share. `theta` is (d, n), and `value` is V at `time`."""

    _saved: tuple[str, ...] = ("time", "stages")

    def __init__(self, problem: Problem, cloud: Cloud, ranks: Ranks | None = None) -> None:
        self.problem, self.keys = problem, cloud.keys
        self.flow = Flow(problem, cloud.weights, ranks)
        self.time, self.stages = 0.0, 0
        self.place(np.array(cloud.theta.T, dtype=np.float64, order="C"))
        self.scale = problem.scale(self.value)

    def advance(self, until: float) -> None:
        raise NotImplementedError

    def run_to(self, time: float) -> Array:
        """Step to `time`, and return the neurons (n, d). Raises Breakdown if learning diverges."""
        while self.time < time:
            self.advance(time)
        return self.theta.T

    def snapshot(self) -> Snapshot:
        return Snapshot(
            {name: np.array(getattr(self, name)) for name in self._saved}, self.keys, {"theta": self.theta.T}
        )

    def restore(self, shared: Record, shards: Shards) -> None:
        for name in self._saved:
            setattr(self, name, shared[name].item())
        self.place(np.ascontiguousarray(shards.take("theta", self.keys).T))

    def place(self, theta: Array) -> None:
        self.theta, self.value = theta, self.flow.value(theta)

    def _guard(self) -> None:
        if not np.abs(self.value).max() < DIVERGENCE * self.scale:
            raise Breakdown(Ending.DIVERGED)


class FlowStepper(CloudStepper):
    """The exact flow, with a local error of `accuracy` in the tolerance's measure.

    It is explicit, and turns linearly implicit once the coupling through V is all that limits the step.
    """

    velocity: Array
    _saved = (*CloudStepper._saved, "dt", "implicit", "tries", "mean_dt")

    def __init__(self, problem: Problem, cloud: Cloud, accuracy: float, ranks: Ranks | None = None) -> None:
        super().__init__(problem, cloud, ranks)
        self.accuracy = accuracy
        self.implicit, self.tries, self.mean_dt = False, 0, 0.0
        self.dt = 0.5 / max(self.flow.stiffness(self.theta, 4), 1e-12)
        # A wide cloud may take as long as it needs. The budget stops one that needs ever more steps.
        neurons = int(self.flow.ranks.sum(len(cloud.weights)))
        self.most_stages = max(_STAGES_ALWAYS_ALLOWED, problem.budget / 4 / stage_seconds(problem, neurons))

    def advance(self, until: float) -> None:
        scheme = RosenbrockW() if self.implicit else DormandPrince()
        end = next_time(self.time, until, self.dt)
        dt = end - self.time
        with np.errstate(all="ignore"):  # a step that overflows is rejected
            step = scheme(self.flow, self.theta, self.velocity, self.value, dt)
            error = self._error(step)
        self.stages += step.stages
        factor = step_factor(error, scheme.error_order)
        # A step cut short by a stop says little about how long the next may be.
        self.dt = max(self.dt, dt * factor) if end == until and factor > 1 else dt * factor
        if error <= 1:
            self.time, self.theta, self.velocity, self.value = end, step.theta, step.velocity, step.value
            self.mean_dt += dt / _REVIEW_EVERY
            self._guard()
        if self.stages > self.most_stages:
            raise Breakdown(Ending.OVER_BUDGET)
        self.tries += 1
        if self.tries % _REVIEW_EVERY == 0 and self.flow.states <= MAX_IMPLICIT_STATES:
            self._choose_scheme(max(until, self.problem.times[-1]))

    def place(self, theta: Array) -> None:
        self.theta = theta
        self.velocity, self.value = self.flow(theta)

    def _error(self, step: Step) -> float:
        in_value = np.abs(self.flow.tangent(step.theta, step.error)).max() / max(self.scale, np.abs(self.value).max())
        moved, size = self.flow.ranks.sum([np.vdot(x * self.flow.weights, x) for x in (step.error, self.theta)])
        return float(np.maximum(in_value, np.sqrt(moved / max(size, 1e-300)) / _POSITION_SLACK) / self.accuracy)

    def _choose_scheme(self, end: float) -> None:
        # Explicit steps are stable up to dt·λ = 3.3. Implicit ones cost more, and pay only in the long run.
        far = self.implicit or end - self.time > _EXPLICIT_STEPS * self.mean_dt
        self.implicit, self.mean_dt = bool(far and self.mean_dt * self.flow.stiffness(self.theta) > 1.8), 0.0


class GradientStepper(CloudStepper):
    """Gradient steps of length `step` on the mean-field clock, each on `batch` sampled transitions or on all.

    A step is cut short only to land on a stop that is not a whole number of steps away.
    """

    def __init__(
        self, problem: Problem, cloud: Cloud, step: float, batch: int | None, seed: int, ranks: Ranks | None = None
    ) -> None:
        super().__init__(problem, cloud, ranks)
        self.step, self.batch, self.seed = step, batch, seed

    def advance(self, until: float) -> None:
        problem = self.problem
        if self.batch is None:
            drive = problem.drive(self.value)
        else:
            # A stream for each step, so that a checkpoint needs no generator state.
            rng = np.random.default_rng([self.seed, 1, self.stages])
            drive = problem.drive.sampled(self.value, Sampler(self.batch), rng)
        end = until if until - self.time < self.step * (1 + 1e-6) else self.time + self.step
        with np.errstate(all="ignore"):
            self.place(self.theta + (end - self.time) * self.flow.velocity(self.theta, drive))
        self.time, self.stages = end, self.stages + 1
        self._guard()
