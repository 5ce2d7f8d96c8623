"""The particle method for a deep network: one of finite width, drawn at random."""

from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from meanfield.arrays import Array
from meanfield.compute.memory import gigabytes
from meanfield.compute.ranks import Ranks
from meanfield.model.problem import Problem
from meanfield.results.result import Result
from meanfield.solvers.clouds.particles import check_steps, train
from meanfield.solvers.deep.learner import DeepLearner, network_bytes, require_fit, weight_count
from meanfield.solvers.deep.members import film_times_of, independent_start
from meanfield.solvers.deep.scope import check_deep, motion_series, with_scaling_note
from meanfield.stepping.context import Context
from meanfield.stepping.learning.descent import DescentStepper
from meanfield.stepping.learning.flow import AdaptiveStepper
from meanfield.stepping.learning.learner import LearningStepper


class _WithNeurons(LearningStepper[Any]):
    """This rank's share of the neurons, for frames and the film."""

    learner: DeepLearner

    @property
    def keys(self) -> Array:
        return self.learner.keys

    @property
    def theta(self) -> Array:
        return self.theta_in(self.y)

    def theta_in(self, y: Array) -> Array:
        return self.learner.weights(y).theta[:, self.keys]

    @property
    def weights(self) -> Array:
        return np.full(len(self.keys), 1 / self.learner.width)


class _Flow(AdaptiveStepper, _WithNeurons):
    pass


class _Descent(DescentStepper, _WithNeurons):
    pass


def check(problem: Problem, ranks: Ranks) -> None:
    check_deep(problem)
    require_fit(problem, problem.particles.width, "lower particles.width, or use --method ensemble", ranks)
    check_steps(problem, ranks)


def forecast(problem: Problem) -> str:
    check_deep(problem)
    width = problem.particles.width
    return f"{problem.network.layers} layers of {width:,} neurons, {gigabytes(network_bytes(problem, width))}"


def solve(problem: Problem, context: Context) -> Result:
    settings = problem.particles
    learner, y = independent_start(problem, settings.width, (settings.seed,), context.ranks)
    first = learner.at(y)
    with threadpool_limits(context.threads):
        result = train(
            problem,
            context,
            lambda accuracy: _Flow(problem, learner, y, accuracy),
            lambda step: _Descent(problem, learner, y, step, settings.batch, settings.seed, sampling=settings.sampling),
            film_times_of(problem),
            learner.stage_seconds,
            lambda stepper: learner.at(stepper.y).feature_motion(first),
            lambda run: motion_series(np.reshape(run.measured, (-1, problem.network.layers))),
            dofs=weight_count(problem, settings.width),
        )
    return with_scaling_note(result, problem)
