"""Work in nominal seconds, the unit of `solve.budget`."""

from meanfield.model.problem import Problem

# Work is counted, not timed, so that a solve makes the same choices on every machine. These rates turn counts
# into the nominal seconds of `solve.budget`.
PAIRS_PER_SECOND = 900e6
UNKNOWNS_PER_SECOND = 300e6
SECONDS_PER_STAGE = 6e-5
_PARAMETERS_PER_PAIR = 15  # the products for this many weights cost as much as the activation
_PAIRS_PER_PARAMETER = 4  # what stepping one parameter costs


def stage_seconds(problem: Problem, neurons: int, states: int | None = None) -> float:
    """Nominal seconds for one evaluation of a cloud's velocity, where σ is computed on `states` of the outputs."""
    outputs, size = problem.equation.size, problem.dimension
    states = states or outputs
    per_neuron = states * (1 + size / _PARAMETERS_PER_PAIR) + _PAIRS_PER_PARAMETER * size
    interpolation = outputs * states if states < outputs else 0
    return (neurons * per_neuron + interpolation) / PAIRS_PER_SECOND + SECONDS_PER_STAGE
