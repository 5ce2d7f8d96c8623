"""The tangent kernel, and what Theorems 1a and 1b say about learning while it stays put."""

from dataclasses import replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import eigvals, eigvalsh, lstsq

from meanfield.arrays import Array, finite_array
from meanfield.compute.ranks import Ranks
from meanfield.errors import InputError
from meanfield.model.problem import Problem
from meanfield.model.processes.process import Process
from meanfield.model.rules.drive import Rule
from meanfield.model.rules.td import TD
from meanfield.results.result import Result
from meanfield.solvers.clouds.flow import Flow
from meanfield.solvers.lazy import initial_kernel
from meanfield.solvers.lazy import method as kernel
from meanfield.solvers.lazy.exponential import response
from meanfield.solvers.lazy.frozen import Frozen, spectrum

_NOT_LINEAR = (
    "The lazy theorems are about linear learning, with no control, target network or decay of the output bias. "
    'Use mf.solve(problem, "kernel") for those.'
)


def tangent_kernel(problem: Problem, neurons: ArrayLike | None = None, weights: ArrayLike | None = None) -> Array:
    """K (S, S) of `neurons` (N, d), equally weighted unless `weights` are given; without neurons, of ν_0.

    That of ν_0 is in closed form where there is one, and otherwise within `problem.tolerance` of its largest entry.
    """
    return _kernel_and_value(problem, neurons, weights)[0]


def kernel_along(result: Result, samples: int = 65_536) -> Array:
    """K_t (T, S, S) at a run's saved times. A density is sampled, which leaves a noise of order samples^(−1/2)."""
    if (problem := result.problem) is None:
        raise InputError("This result does not hold its problem. Set result.problem to the problem that was solved.")
    if result.method == "kernel":
        return np.tile(tangent_kernel(problem), (len(result.time), 1, 1))
    try:
        clouds = [result.neurons(t) for t in result.time]
    except InputError:  # a mesh has none of its own
        return np.array([tangent_kernel(problem, theta) for theta in result.even_samples(samples)])
    return np.array([tangent_kernel(problem, *cloud) for cloud in clouds])


def kernel_drift(result: Result, samples: int = 65_536) -> Array:
    """‖K_t − K_0‖ / ‖K_0‖ (T,) in the Frobenius norm: near 0 in the lazy regime, of order 1 in the mean-field one."""
    if not len(result.time) or result.time[0] != 0:
        raise InputError("The kernel's drift is measured from t = 0, which was not saved. Add 0 to solve.times.")
    kernels = kernel_along(result, samples)
    return np.linalg.norm(kernels - kernels[0], axis=(1, 2)) / np.linalg.norm(kernels[0])


def with_variance_n(problem: Problem) -> Problem:
    """The usual initialisation, with the variance of a multiplied by N = particles.width, written as α√N.

    The weight that is trained and reported is a/√N.
    """
    alpha = problem.network.alpha * float(np.sqrt(problem.particles.width))
    return problem.replace(network=replace(problem.network, alpha=alpha))


class LazyLimit:
    """Learning from V_0 = `initial` under a fixed `kernel` (S, S), by `rule` (TD(0) unless given).

    Eigenvalues of the kernel below 7e-15 of the largest are round-off, and count as zero.
    """

    def __init__(self, process: Process, kernel: ArrayLike, initial: ArrayLike = 0.0, rule: Rule | None = None) -> None:
        self.process, self.rule, size = process, rule or TD(), process.size
        self.kernel, start = finite_array(kernel, "kernel"), finite_array(initial, "initial")
        if self.kernel.shape != (size, size) or start.shape not in ((), (size,)):
            raise InputError(
                f"kernel has shape {self.kernel.shape} and initial {start.shape}. Give ({size}, {size}) and ({size},)."
            )
        self.initial = np.broadcast_to(start, size)
        self._eigenvalues, self._basis = spectrum(self.kernel)
        rebuilt = (self._basis * self._eigenvalues) @ self._basis.T
        if np.abs(rebuilt - self.kernel).max() > 1e-6 * np.abs(self.kernel).max():
            raise InputError("kernel is not symmetric and positive semi-definite. Give J Jᵀ for a Jacobian J.")
        self._drive = self.rule.drive(process)
        if not self._drive.is_affine:
            raise InputError(_NOT_LINEAR)
        self._frozen = Frozen(self.kernel, self._drive, self.initial)
        self._generator = self._frozen.generator(self._drive, np.zeros(self._frozen.factor.shape[1]))

    @classmethod
    def of(cls, problem: Problem, neurons: ArrayLike | None = None, weights: ArrayLike | None = None) -> "LazyLimit":
        """The limit of one network with these `neurons` (N, d), or without them, of the infinitely wide one."""
        dynamics = problem.dynamics
        if not problem.drive.is_affine or dynamics.target_period or problem.equation.motion.bias_decay:
            raise InputError(_NOT_LINEAR)
        return cls(problem.process, *_kernel_and_value(problem, neurons, weights), problem.rule)

    @property
    def rank(self) -> int:
        return len(self._eigenvalues)

    @property
    def overparametrised(self) -> bool:
        """Whether K_0 has full rank, as Theorem 1a needs. More weights than states do not ensure it."""
        return self.rank == self.process.size

    def value(self, times: ArrayLike) -> Array:
        """V_t (T, S)."""
        when = np.ravel(finite_array(times, "times"))
        if (when < 0).any():
            raise InputError(f"times holds {when.min():g}. Give times from 0 up.")
        forcing = self._frozen.velocity(self._drive, np.zeros(len(self._generator)))
        return self._frozen.output(response(self._generator, forcing[:, None], when).T)

    def rkhs_norm(self, f: ArrayLike) -> Array:
        """‖f‖₀ = √(fᵀK_0⁻¹f) along the last axis. It is infinite outside the range of K_0."""
        values = self._on_states(f)
        parts = values @ self._basis
        outside = np.linalg.norm(values - parts @ self._basis.T, axis=-1) > 1e-7 * np.linalg.norm(values, axis=-1)
        return np.where(outside, np.inf, np.sqrt(parts**2 @ (1 / self._eigenvalues)))

    def project(self, f: ArrayLike) -> Array:
        """Π₀f along the last axis: the nearest function in L²(μ) within the range of K_0."""
        return self._on_states(f) @ self._projection.T

    @cached_property
    def fixed_point(self) -> Array:
        """Ṽ (S,), where learning stands still; for TD(0), Π₀δ = 0 there. V_t tends to it if `rate` is positive."""
        # Unit columns keep the kernel's conditioning out of the system.
        basis, drive = self._frozen.factor / np.linalg.norm(self._frozen.factor, axis=0), self._drive
        try:
            return self.initial + basis @ np.linalg.solve(
                basis.T @ drive.coupling(self.initial)(basis), basis.T @ drive(self.initial)
            )
        except np.linalg.LinAlgError:
            raise InputError("Under this μ there is no single fixed point. Use the invariant μ.") from None

    @property
    def bound(self) -> float:
        """Theorem 1b's bound on ‖Ṽ − V*‖_μ: ‖Π₀f − f‖_μ (1 − λγ)/(1 − γ), with f = V* − V_0. Infinite at γ = 1."""
        process, mu = self.process, self.process.mu
        if not isinstance(self.rule, TD) or (mu @ process.P > mu * (1 + 1e-6) + 1e-14).any():
            raise InputError("Theorem 1b's bound holds only for TD(λ) with the invariant μ. Use fixed_point instead.")
        if process.gamma == 1:
            return np.inf
        left = process.true_value - self.initial
        factor = (1 - self.rule.lambda_ * process.gamma) / (1 - process.gamma)
        return factor * float(process.norm(self.project(left) - left))

    @property
    def rate(self) -> float:
        """‖V_t − Ṽ‖₀² falls as exp(−rate·t) in the long run. Over-parametrised, Ṽ = V*. Negative means divergence."""
        return 2 * float(eigvals(self._generator).real.min(initial=np.inf))

    @property
    def guaranteed_rate(self) -> float:
        """The largest k with ‖V_t − Ṽ‖₀² ≤ exp(−kt) ‖V_0 − Ṽ‖₀² at all times and from every start."""
        return float(eigvalsh(self._generator + self._generator.T).min(initial=np.inf))

    @cached_property
    def _projection(self) -> Array:
        root = np.sqrt(self.process.mu)
        return self._basis @ lstsq(root[:, None] * self._basis, np.diag(root), cond=1e-12)[0]

    def _on_states(self, f: ArrayLike) -> Array:
        values = finite_array(f, "f")
        if values.shape[-1:] != (self.process.size,):
            raise InputError(f"f has shape {values.shape}. Give {self.process.size} values, one for each state.")
        return values


def _kernel_and_value(problem: Problem, neurons: ArrayLike | None, weights: ArrayLike | None) -> tuple[Array, Array]:
    """With the output bias at its start."""
    of_neurons, output = _of_neurons(problem, neurons, weights)
    return of_neurons + problem.equation.motion.bias_gain, output + problem.initial_output_bias


def _of_neurons(problem: Problem, neurons: ArrayLike | None, weights: ArrayLike | None) -> tuple[Array, Array]:
    if neurons is None:
        kernel.check(problem.replace(dynamics=replace(problem.dynamics, noise=0.0, decay=0.0)), Ranks())
        return initial_kernel.closed_form(problem) if initial_kernel.has_closed_form(problem) else _integrated(problem)
    if problem.network.layers > 1:
        raise InputError(
            "A deep network's kernel does not follow from its first neurons. Leave them out, for that of ν_0."
        )
    theta = finite_array(neurons, "neurons")
    if theta.ndim != 2 or theta.shape[1] != problem.dimension or not len(theta):
        names = ", ".join(problem.parameter_names)
        raise InputError(f"neurons has shape {theta.shape}. Give one row per neuron, with the columns {names}.")
    shares = np.ones(len(theta)) if weights is None else finite_array(weights, "weights")
    if shares.shape != (len(theta),) or (shares < 0).any() or not shares.any():
        raise InputError(f"weights has shape {shares.shape}. Give {len(theta)} numbers from 0 up, not all of them 0.")
    flow, columns = Flow(problem, shares / shares.sum()), np.ascontiguousarray(theta.T)
    return flow.kernel(columns, problem.equation.motion.gain), flow.output(columns)


def _integrated(problem: Problem) -> tuple[Array, Array]:
    points = initial_kernel.FIRST_POINTS
    while True:
        kernels, values = initial_kernel.quadrature(problem, points, Ranks())
        mean, start = kernels.mean(axis=0), values.mean(axis=0)
        # The range of the scrambles is about six standard errors of their mean.
        allowed = problem.tolerance * np.array([np.abs(mean).max(), problem.scale(start)])
        if ([np.ptp(kernels, axis=0).max(), np.ptp(values, axis=0).max()] <= allowed).all():
            return mean, start
        points *= 4
        if points > initial_kernel.MAX_POINTS or initial_kernel.quadrature_seconds(problem, points) > problem.budget:
            raise InputError(
                f"Quadrature does not give K_0 and V_0 to {problem.tolerance:.1e} within the budget. "
                "Loosen solve.tolerance, or raise solve.budget."
            )
