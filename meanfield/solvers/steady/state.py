"""The steady state that users get."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from meanfield.arrays import Array, finite_array
from meanfield.errors import InputError
from meanfield.model import checks
from meanfield.model.problem import Problem
from meanfield.solvers.steady.newton import NoConvergence
from meanfield.solvers.steady.refinement import NotNormalisable, Refined, refine
from meanfield.solvers.steady.spectrum import Spectrum, spectrum

MAX_OUTPUTS = 2000  # Newton's method works on dense matrices
MAX_PARAMETERS = 16  # beyond this the nodes no longer find the law's peaks
MAX_SAMPLES = 10**8
_STORED_NEURONS = 10_000  # enough for a scatter plot
_NEUTRAL = 1e-11  # of the fastest rate: a slower growth is the round-off of a zero


class NoSteadyState(InputError):
    """The problem has no steady state, or none was found."""


class SteadyState:
    """The Gibbs law ν* whose own output gives its drive. Look at `status` before use.

    `value` is V (S,), and `error_estimate` its numerical error over ‖V*‖∞. For control, `output` and `policy` are
    (state, action).
    """

    def __init__(self, problem: Problem, refined: Refined) -> None:
        self.problem, self._refined = problem, refined
        solution, by_action = refined.solution, problem.drive.by_action(refined.solution.output)
        self.value: Array = problem.drive.value(solution.output)
        self.true_value: Array = problem.drive.true_value
        self.output, self.policy = by_action.get("output"), by_action.get("policy")
        self.output_bias, self.second_moment = solution.bias, solution.law.second_moment()
        self.error_estimate = refined.error_estimate
        self.status, self.message = "ok", ""
        if not self.error_estimate <= problem.tolerance:
            self.status = "unresolved"
            self.message = (
                f"The error estimate {self.error_estimate:.1e} misses the tolerance {problem.tolerance:.1e}: the law "
                "is too sharp for the quadrature. Raise learning.noise, or loosen solve.tolerance."
            )

    @property
    def error(self) -> float:
        """‖V − V*‖_μ: the bias that noise and decay leave."""
        return float(self.problem.process.norm(self.value - self.true_value))

    def density(self, points: ArrayLike) -> Array:
        """ν* at `points` (n, d), as (n,)."""
        where, names = np.atleast_2d(finite_array(points, "points")), self.problem.parameter_names
        if where.ndim != 2 or where.shape[1] != len(names):
            raise InputError(
                f"points has shape {where.shape}. Give one row per point, with the columns {', '.join(names)}."
            )
        return self._refined.solution.law.density(where)

    def sample(self, n: int, rng: int | np.random.Generator | None = 0) -> Array:
        """`n` independent neurons from ν*, as (n, d)."""
        return self._refined.solution.law.sample(checks.whole(n, "n", 0, MAX_SAMPLES), np.random.default_rng(rng))

    def eigenvalues(self, k: int = 6) -> Array:
        """The rightmost `k` (complex) of the linearised equation, without the 0 that conserves mass."""
        return self._spectrum.values[: self._listed(k)]

    def eigenvalue_errors(self, k: int = 6) -> Array:
        """An estimate of the absolute error of each."""
        return self._spectrum.errors[: self._listed(k)]

    @property
    def stable(self) -> bool:
        """Whether no small perturbation grows."""
        return bool(self.eigenvalues(1)[0].real < _NEUTRAL * np.abs(self._spectrum.values).max())

    def summary(self, k: int) -> dict[str, Any]:
        """For summary.json, with `k` eigenvalues as pairs of their real and imaginary parts."""
        names = "status", "message", "error_estimate", "stable", "value"
        pairs = [[x.real, x.imag] for x in self.eigenvalues(k)]
        return {name: getattr(self, name) for name in names} | {
            "tolerance": self.problem.tolerance,
            "eigenvalues": pairs,
        }

    def variables(self, k: int) -> dict[str, tuple[tuple[str, ...], Array]]:
        """Name → (dimensions, values), with `k` eigenvalues and some neurons."""
        process = self.problem.process
        variables: dict[str, tuple[tuple[str, ...], Array]] = {
            "state": (("state",), np.array(process.names, dtype=object)),
            "parameter": (("parameter",), np.array(self.problem.parameter_names, dtype=object)),
            "value": (("state",), self.value),
            "true_value": (("state",), self.true_value),
            "mu": (("state",), process.mu),
            "second_moment": (("parameter",), self.second_moment),
            "eigenvalue_real": (("mode",), self.eigenvalues(k).real),
            "eigenvalue_imaginary": (("mode",), self.eigenvalues(k).imag),
            "eigenvalue_error": (("mode",), self.eigenvalue_errors(k)),
            "sample": (("neuron", "parameter"), self.sample(_STORED_NEURONS)),
        }
        if self.output is not None and self.policy is not None:
            variables["action"] = ("action",), np.array(process.required_choices.action_names, dtype=object)
            variables |= {"output": (("state", "action"), self.output), "policy": (("state", "action"), self.policy)}
        return variables

    def facts(self) -> dict[str, str]:
        """The headline figures, worded for people."""
        rightmost, error = self.eigenvalues(1)[0], self.eigenvalue_errors(1)[0]
        shown = f"{rightmost.real:.6g}" + (f" ± {rightmost.imag:.6g}i" if rightmost.imag else "")
        doubt = ", though its error leaves the sign open" if error > abs(rightmost.real) else ""
        return {
            "status": self.status,
            "error estimate": f"{self.error_estimate:.1e} (tolerance {self.problem.tolerance:.1e})",
            "‖V − V*‖_μ": f"{self.error:.3g}",
            "stability": f"{'stable' if self.stable else 'unstable'}: the rightmost eigenvalue is {shown}, "
            f"to within {error:.0e}{doubt}",
        } | ({"note": self.message} if self.message else {})

    def __repr__(self) -> str:
        return "\n".join(f"{name:<15} {text}" for name, text in self.facts().items())

    @cached_property
    def _spectrum(self) -> Spectrum:
        return spectrum(self.problem, self._refined)

    def _listed(self, k: int) -> int:
        return checks.whole(k, "k", 0, len(self._spectrum.values))


def steady_state(problem: Problem) -> SteadyState:
    """The steady state of a problem with noise and weight decay. Its times and initial law play no part.

    Raises NoSteadyState where there is none, or where Newton's method finds none.
    """
    check(problem)
    try:
        return SteadyState(problem, refine(problem))
    except NotNormalisable:
        raise NoSteadyState(
            "There is no steady state within reach: the Gibbs law's mass runs to the edge of every box. An unbounded "
            "activation has one only while |g(w)| < ω|w| far out. Raise learning.decay or learning.noise."
        ) from None
    except NoConvergence:
        raise NoSteadyState(
            "Newton's method found no steady state. There may be none, as can happen off-policy. Raise learning.decay "
            "or learning.noise, or follow the equation in time with `meanfield solve`."
        ) from None


def check(problem: Problem) -> None:
    checks.instance(problem, "problem", Problem, "mf.Problem.from_file(path)")
    for key in ("noise", "decay", "output_rate", "inner_rate"):
        if not getattr(problem.dynamics, key):
            raise InputError(
                f"learning.{key} is 0, so the steady state is not a Gibbs law and depends on the start. Give it a "
                f"positive value, such as --set learning.{key}={1 if 'rate' in key else 0.01}."
            )
    if problem.network.layers > 1:
        raise InputError("A deep network has no Gibbs law. Set network.layers = 1, or use `meanfield solve`.")
    if problem.equation.size > MAX_OUTPUTS or problem.dimension > MAX_PARAMETERS:
        raise InputError(
            f"The problem has {problem.equation.size:,} outputs and {problem.dimension} parameters a neuron, and the "
            f"steady state takes {MAX_OUTPUTS:,} and {MAX_PARAMETERS}. Use `meanfield solve` to a late time."
        )
