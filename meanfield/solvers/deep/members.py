"""The networks of an ensemble: each is trained by itself, and they are shared out over ranks and threads."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain

import numpy as np

from meanfield.arrays import Array
from meanfield.compute.memory import memory_limit
from meanfield.compute.ranks import Ranks
from meanfield.compute.threads import side_by_side
from meanfield.model.problem import Problem
from meanfield.solvers.deep.draws import even_weights, independent_weights, middle_spread
from meanfield.solvers.deep.lazy import is_centred
from meanfield.solvers.deep.learner import DeepLearner, network_bytes, stage_seconds
from meanfield.stepping.context import Context
from meanfield.stepping.ending import Ending
from meanfield.stepping.film import film_times
from meanfield.stepping.learning.flow import AdaptiveStepper
from meanfield.stepping.march import march

TYPICAL_STAGES = 200  # of one network, until some have been trained
_PACING_WIDTH = 64  # enough for the rate to a digit
_BATCH_SECONDS = 0.5  # nominal, for each thread between two chances to stop

type Start = tuple[DeepLearner, Array]


@dataclass(frozen=True, eq=False)
class Member:
    """One network at F times. Rows are NaN from where it broke down."""

    output: Array  # (F, K)
    second_moment: Array  # (F, d)
    feature_motion: Array  # (F, L)
    ending: Ending
    reached: float
    stages: int
    seconds: float  # nominal
    neurons: Array | None  # (F, N, d)


def independent_start(problem: Problem, width: int, seed: tuple[int, ...], ranks: Ranks | None = None) -> Start:
    """A network as a script would draw it."""
    learner = DeepLearner(problem, width, ranks)
    return learner, learner.vector(independent_weights(problem, width, seed))


def even_start(problem: Problem, width: int, seed: tuple[int, ...], ranks: Ranks | None = None) -> Start:
    """A network with the same limit, without the noise that is known to vanish there."""
    learner = DeepLearner(problem, width, ranks)
    y = learner.vector(even_weights(problem, width, seed, middle_spread(problem, width) * _remembers_w(problem)))
    if is_centred(problem):
        learner.offset = -learner.output(y)
    return learner, y


def _remembers_w(problem: Problem) -> bool:
    """Whether the limit depends on W(0).

    In the "mean-field" scaling it adds only N^(−1/2) to each h. Left in, that would in time carry a network off a
    saddle on which the limit stays. But on a kink its sign decides which neurons of the second layer ever learn.
    """
    law, network = problem.initial, problem.network
    signs_matter = problem.features.has_kinks and network.layers == 2 and bool(law.mean[0] or law.std[0])
    return network.parametrisation == "mup" or signs_matter


def trained(problem: Problem, start: Start, accuracy: float, times: Array, keep_neurons: bool = False) -> Member:
    learner, y = start
    stepper, first = AdaptiveStepper(problem, learner, y, accuracy), learner.at(y)
    sizes = problem.equation.size, problem.dimension, problem.network.layers
    output, second_moment, feature_motion = (np.full((len(times), size), np.nan) for size in sizes)
    neurons = np.full((len(times), learner.width, problem.dimension), np.nan) if keep_neurons else None

    def observe(stepper: AdaptiveStepper, time: float) -> None:
        row, now = np.searchsorted(times, time), learner.at(stepper.y)
        output[row], second_moment[row] = stepper.output, np.mean(now.weights.theta**2, axis=1)
        feature_motion[row] = now.feature_motion(first)
        if neurons is not None:
            neurons[row] = now.weights.theta.T

    ending = march(stepper, times, observe, Context(), "")
    state = stepper.state
    return Member(output, second_moment, feature_motion, ending, state.time, state.stages, state.seconds, neurons)


def film_times_of(problem: Problem) -> Array:
    """Film times paced by the initial rate of learning."""
    stepper = AdaptiveStepper(problem, *even_start(problem, _PACING_WIDTH, (0,)), problem.tolerance)
    return film_times(problem.times, stepper.stiffness())


def in_batches[T](
    train: Callable[[int], T], seeds: range, problem: Problem, width: int, context: Context
) -> Iterator[list[T]]:
    """`train(seed)` for networks of this `width`, in order, a batch at a time. Every rank gets all. Collective."""
    ranks = context.ranks
    fitting = int(memory_limit(ranks) / ranks.size / network_bytes(problem, width))
    threads = max(1, min(*ranks.gather(context.threads), fitting))
    each = max(1, int(_BATCH_SECONDS / (TYPICAL_STAGES * stage_seconds(problem, width))))
    size = each * threads * ranks.size
    for first in range(0, len(seeds), size):
        batch = seeds[first : first + size]
        mine = ranks.each(lambda: side_by_side(train, batch[ranks.share(len(batch))], threads))  # noqa: B023
        yield list(chain.from_iterable(ranks.gather(mine)))
