"""The drive whose Gibbs law gives that same drive back, by Newton's method on fixed nodes.

The unknowns are y = α c and the output bias b₀. With f = α E[a σ] + b₀ under the Gibbs law of y, they solve
y = strength × drive(f) and db₀/dt = 0. Where Newton's method does not reach `strength` = 1 at once, it is raised to 1
in steps from 0, whose solution is y = 0. Where that branch turns back, y relaxes towards drive(f) to find another.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lstsq

from meanfield.arrays import Array
from meanfield.model.problem import Problem
from meanfield.solvers.steady.gibbs import Gibbs, GibbsOnNodes, tabulate
from meanfield.solvers.steady.nodes import Nodes

_ITERATIONS = 60  # far from the solution, damped steps gain only a fixed factor each
_HALVINGS = 30  # of one step
_CONVERGED = 1e-10  # a full step that moves f by less than this share of its size is the last
_RELAXATIONS, _RELAXED_STEPS = 30, 10  # Newton's method is tried after each group of steps
_SMALLEST_RISE = 1e-3  # of the strength: the branch of solutions turns back there, or ends


class NoConvergence(ArithmeticError):
    """Newton's method found no solution."""


@dataclass(frozen=True, eq=False)
class Solution:
    law: GibbsOnNodes
    bias: float

    @property
    def output(self) -> Array:
        return self.law.law.problem.network.alpha * self.law.mean + self.bias

    @property
    def unknowns(self) -> Array:
        return np.append(self.law.law.drive, self.bias)


def solve_on(problem: Problem, nodes: Nodes, guess: Array | None) -> Solution:
    """`guess` is the `unknowns` of a solution on other nodes."""
    system = _System(problem, nodes)
    if guess is not None and (found := system.newton(system.at(guess), 1.0)):
        return found
    solution = system.at(np.append(np.zeros(problem.equation.size), problem.initial_output_bias))
    strength, rise = 0.0, 1.0
    while strength < 1:
        if found := system.newton(solution, min(1.0, strength + rise)):
            solution, strength, rise = found, strength + rise, 2 * rise
        elif (rise := rise / 4) < _SMALLEST_RISE:
            return system.relax(solution)
    return solution


class _System:
    def __init__(self, problem: Problem, nodes: Nodes) -> None:
        self.problem, self.nodes, self.sigma = problem, nodes, tabulate(problem, nodes)

    def at(self, unknowns: Array) -> Solution:
        return Solution(GibbsOnNodes(Gibbs(self.problem, unknowns[:-1]), self.nodes, self.sigma), float(unknowns[-1]))

    def residual(self, solution: Solution, strength: float) -> Array:
        drive, problem = solution.law.law.drive, self.problem
        bias_velocity = problem.equation.bias_velocity(drive, solution.bias)
        return np.append(drive - strength * problem.drive(solution.output), -bias_velocity)

    def jacobian(self, solution: Solution, strength: float) -> Array:
        """The bias's column is zero where it cannot move, so that the least-squares step leaves it be."""
        problem, size, motion = self.problem, self.problem.equation.size, self.problem.equation.motion
        moves_output = np.column_stack(
            [solution.law.covariance() / problem.dynamics.noise, np.full(size, float(motion.bias_gain > 0))]
        )
        upper = np.eye(size, size + 1) + strength * problem.drive.coupling(solution.output)(moves_output)
        return np.vstack([upper, np.append(np.full(size, -motion.bias_gain), motion.bias_decay)])

    @np.errstate(all="ignore")
    def relax(self, solution: Solution) -> Solution:
        """Implicit steps down the residual, each short enough to follow what grows and to keep most of the law."""
        for _ in range(_RELAXATIONS):
            for _ in range(_RELAXED_STEPS):
                if not np.isfinite(jacobian := self.jacobian(solution, 1.0)).all():
                    raise NoConvergence
                damping = 1 + 2 * max(0.0, -np.linalg.eigvals(jacobian).real.min())
                step = -np.linalg.solve(jacobian + damping * np.eye(len(jacobian)), self.residual(solution, 1.0))
                change = np.sqrt(abs(step[:-1] @ solution.law.covariance() @ step[:-1]))  # of α τ log ν
                reach = self.problem.network.alpha * self.problem.dynamics.noise
                solution = self.at(solution.unknowns + step / max(1.0, change / reach))
            if found := self.newton(solution, 1.0):
                return found
        raise NoConvergence

    @np.errstate(all="ignore")  # a step that overflows is halved
    def newton(self, solution: Solution, strength: float) -> Solution | None:
        residual = self.residual(solution, strength)
        for _ in range(_ITERATIONS):
            if not np.isfinite(jacobian := self.jacobian(solution, strength)).all():
                return None
            step = -lstsq(jacobian, residual, cond=1e-14, lapack_driver="gelsy")[0]
            solvable = np.linalg.norm(jacobian @ step + residual) <= np.linalg.norm(residual) / 2
            for halving in range(_HALVINGS):
                trial = self.at(solution.unknowns + step / 2**halving)
                moved = np.abs(trial.output - solution.output).max()
                if not halving and solvable and moved <= _CONVERGED * self.problem.scale(trial.output):
                    return trial
                if np.linalg.norm(smaller := self.residual(trial, strength)) < np.linalg.norm(residual):
                    solution, residual = trial, smaller
                    break
            else:
                return None
        return None
