"""Work in nominal seconds, the unit of `solve.budget`."""

from meanfield.model.problem import Problem

# Work is counted, not timed, so that a solve makes the same choices on every machine. These rates turn counts
# into the nominal seconds of `solve.budget`.
PAIRS_PER_SECOND = 900e6
UNKNOWNS_PER_SECOND = 300e6
SECONDS_PER_STAGE = 6e-5


def stage_seconds(problem: Problem, neurons: int) -> float:
    """Nominal seconds for one evaluation of a cloud's velocity."""
    per_neuron = problem.process.size * (1 + problem.dimension / 15) + 4 * problem.dimension
    return neurons * per_neuron / PAIRS_PER_SECOND + SECONDS_PER_STAGE
