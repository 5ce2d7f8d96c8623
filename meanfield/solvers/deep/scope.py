"""What both methods for deep networks refuse, and what both say in their results."""

from dataclasses import replace

from meanfield.arrays import Array
from meanfield.errors import InputError
from meanfield.model.problem import Problem
from meanfield.results.result import Result

_DEGENERATE = (
    'The "mean-field" parametrisation degenerates from three hidden layers on. In the limit the neurons of each middle '
    "layer stay alike, and where f(0) = 0, as for tanh and ReLU, they never learn. A finite network learns only once "
    'its initial noise has grown, which takes longer the wider it is. Use network.parametrisation = "mup".'
)


def check_deep(problem: Problem) -> None:
    """Refuse what has no meaning for the matrices W."""
    if problem.dynamics.noise:
        raise InputError(
            "learning.noise is defined for one hidden layer, where neurons move independently. Remove it, or set "
            "network.layers = 1. For noisy training of a deep network, give particles.step and particles.batch."
        )
    if problem.particles.doubled:
        raise InputError(
            "particles.doubled is true, but mirrored neurons would cancel the signal that trains the layers below "
            "them. Set it to false; the ensemble method starts at V = 0 without it."
        )


def is_degenerate(problem: Problem) -> bool:
    return problem.network.parametrisation == "mean-field" and problem.network.layers >= 3


def with_scaling_note(result: Result, problem: Problem) -> Result:
    return replace(result, message=f"{result.message} {_DEGENERATE}".strip()) if is_degenerate(problem) else result


def motion_series(feature_motion: Array) -> dict[str, Array]:
    """A result's series, from the motion (T, L) of each layer's features."""
    return {f"feature_motion_{layer}": motion for layer, motion in enumerate(feature_motion.T, 1)}
