"""Fit the box to the Gibbs law, and add nodes until the steady state stops changing."""

from dataclasses import dataclass

import numpy as np

from meanfield.arrays import Array
from meanfield.model.problem import Problem
from meanfield.solvers.steady.gibbs import NEGLIGIBLE
from meanfield.solvers.steady.newton import Solution, solve_on
from meanfield.solvers.steady.nodes import MOST_GRID_DIMENSIONS, nodes_in, survey_points

MOST_ENTRIES = 1 << 26  # of the table of σ: half a gigabyte
_MOST_NODES = 1 << 21
_CHEAP_ENTRIES = 1 << 22  # up to here a level costs a fraction of a second, so it is taken even within the tolerance
_FIRST_NODES = {1: 200, 2: 40**2, 3: 20**3}
_FIRST_SOBOL_NODES = 1 << 12
_GROWTH = {1: 2.0, 2: 2.25, 3: 2.75}  # of the nodes; it is 4 for Sobol points
_ENOUGH = 1e-8  # no estimate needs to be lower
_LUCK = 8.0  # two levels can agree by chance, so a change is taken to fall by at most this factor
_MARGIN = 0.08  # of the law's extent, on each side
_MOST_WIDENING = 0.3  # of the box on each side, in one go: the drive changes with the box
_MOST_BOXES = 16
_MOST_LATER_WIDENING = 4.0  # of the first level's box. A law that outgrows this only seemed to fit, on too few nodes.


class NotNormalisable(ArithmeticError):
    """The law's mass runs to the edge of every box."""


@dataclass(frozen=True, eq=False)
class Refined:
    solution: Solution
    box: Array  # (D, 2)
    error_estimate: float  # in the tolerance's measure, of V and of the second moments


def refine(problem: Problem) -> Refined:
    size, outputs = problem.dimension - 1, problem.equation.size
    most = min(_MOST_NODES, MOST_ENTRIES // outputs)
    growth = _GROWTH.get(size, 4.0)
    count = min(_FIRST_NODES.get(size, _FIRST_SOBOL_NODES), most / growth**2)
    reach = np.sqrt(2 * NEGLIGIBLE * problem.dynamics.noise / problem.dynamics.decay) * (1 + 2 * _MARGIN)
    solution, box = _boxed(problem, np.tile([-reach, reach], (size, 1)), int(count), None)
    change, estimate, widest = np.inf, np.inf, _MOST_LATER_WIDENING * np.ptp(box, axis=1).max()
    while (count := count * growth) <= most:
        before, last_change = solution, change
        solution, box = _boxed(problem, box, int(count), before.unknowns, widest)
        change = _distance(problem, solution, before)
        estimate = max(2 * change, last_change / _LUCK, np.finfo(float).eps)
        if estimate <= min(problem.tolerance, _ENOUGH if count * outputs < _CHEAP_ENTRIES else np.inf):
            break
    return Refined(solution, box, estimate)


def _distance(problem: Problem, one: Solution, other: Solution) -> float:
    in_value = problem.equation.gap(one.output, other.output) / problem.scale(np.zeros_like(one.output))
    # The moments stand for the density. They are held to the same share that V is, less a digit.
    return float(max(in_value, np.abs(one.law.second_moment() / other.law.second_moment() - 1).max() / 10))


def _boxed(
    problem: Problem, box: Array, count: int, guess: Array | None, widest: float = np.inf
) -> tuple[Solution, Array]:
    """A solution whose law lies within its box, and the box that fits it."""
    for _ in range(_MOST_BOXES):
        solution = solve_on(problem, nodes_in(box, count), guess)
        extent, width = _extent(solution, box), np.ptp(box, axis=1, keepdims=True)
        wanted = extent + _MARGIN * np.ptp(extent, axis=1, keepdims=True) * [-1, 1]
        # Sobol points have no edge, and only need to be about as wide as the law.
        slack = width * (0.0 if len(box) <= MOST_GRID_DIMENSIONS else 2 * _MARGIN)
        if ((extent - box) * [-1, 1] < slack).all():
            return solution, (box + wanted) / 2
        outwards = ((wanted - box) * [-1, 1]).clip(0, _MOST_WIDENING * width)
        box, guess = box + outwards * [-1, 1], solution.unknowns
        if np.ptp(box, axis=1).max() > widest:
            break
    raise NotNormalisable


def _extent(solution: Solution, box: Array) -> Array:
    """(D, 2): where the density of w is not negligible, among the nodes and far beyond them."""
    on_nodes, problem = solution.law, solution.law.law.problem
    far = survey_points(box)
    if problem.network.width is not None:  # a bump draws mass to its own state, however far that is
        far = np.hstack([far, problem.features.inputs.T])
    least = on_nodes.log_shape.max() - NEGLIGIBLE
    held = np.hstack(
        [on_nodes.nodes.points[:, on_nodes.log_shape > least], far[:, on_nodes.law.log_shape(far) > least]]
    )
    return np.column_stack([held.min(axis=1), held.max(axis=1)])
