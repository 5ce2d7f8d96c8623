"""Steppers that move a cloud of neurons: along the exact flow, or by discrete gradient steps."""

from typing import Any

from meanfield.arrays import Array
from meanfield.compute.ranks import Ranks
from meanfield.model.problem import Problem
from meanfield.solvers.clouds.learner import Cloud as Cloud
from meanfield.solvers.clouds.learner import CloudLearner, flattened
from meanfield.stepping.learning.descent import DescentStepper
from meanfield.stepping.learning.flow import AdaptiveStepper
from meanfield.stepping.learning.learner import LearningStepper, Seed


class CloudStepper(LearningStepper[Any]):
    """A stepper's neurons on this rank."""

    learner: CloudLearner

    @property
    def theta(self) -> Array:
        """(d, n)"""
        return self.theta_in(self.y)

    def theta_in(self, y: Array) -> Array:
        return self.learner.theta(y)

    @property
    def weights(self) -> Array:
        return self.learner.flow.weights

    @property
    def keys(self) -> Array:
        return self.learner.keys

    def place(self, theta: Array) -> None:
        """Put the neurons at `theta` (d, n), with no time passing."""
        self.move(flattened(theta, self.shared.bias))

    def run_to(self, time: float) -> Array:
        """Step to `time`, and return the neurons (n, d). Raises Breakdown if learning diverges."""
        self.advance_to(time)
        return self.theta.T


class FlowStepper(AdaptiveStepper, CloudStepper):
    """See AdaptiveStepper, which takes the `options`."""

    def __init__(
        self, problem: Problem, cloud: Cloud, accuracy: float, ranks: Ranks | None = None, **options: Any
    ) -> None:
        super().__init__(problem, CloudLearner(problem, cloud, ranks), flattened(cloud.theta.T), accuracy, **options)

    @property
    def velocity(self) -> Array:
        """The neurons' drift (d, n)."""
        return self.slope[:-1].reshape(self.theta.shape)


class GradientStepper(DescentStepper, CloudStepper):
    """See DescentStepper, which takes the `options`."""

    def __init__(
        self,
        problem: Problem,
        cloud: Cloud,
        step: float,
        batch: int | None,
        seed: Seed,
        ranks: Ranks | None = None,
        **options: Any,
    ) -> None:
        learner = CloudLearner(problem, cloud, ranks)
        super().__init__(problem, learner, flattened(cloud.theta.T), step, batch, seed, **options)
