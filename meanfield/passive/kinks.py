"""Whether neurons meet kinks, on which ν_t gathers mass and so loses its density."""

from meanfield.model.problem import Problem


def has_kinks(problem: Problem) -> bool:
    """Whether f′ jumps, and the inner weights move."""
    return problem.features.has_kinks and bool(problem.equation.motion.gain[1:].any())


def has_density(problem: Problem) -> bool:
    """Whether ν_t has a density at times after 0."""
    if problem.equation.motion.diffusion.all():
        return True
    return problem.initial.has_density and not has_kinks(problem)
