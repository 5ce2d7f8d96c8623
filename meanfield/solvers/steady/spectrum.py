"""The eigenvalues of the equation linearised about a steady state, by Galerkin's method.

Write ν = ν*(1 + h), and let D(h, ψ) = τ Σ_j k_j E[∂_j h ∂_j ψ] under ν*. For every function ψ,

    d/dt E[h ψ] = −D(h, ψ) + D(a δg, ψ)/τ,     δg = Σ_s δc_s σ(s; ·),     δf = α E[a σ h] + δb₀.

h is expanded in H_n(z) χ(w). The H_n are the orthonormal Hermite polynomials of z = (a − E[a | w])/std(a | w), so
the integrals over a are exact, and the χ are orthonormal under the law of w.
"""

from dataclasses import dataclass

import numpy as np

from meanfield.arrays import Array
from meanfield.model.problem import Problem
from meanfield.solvers.lazy.linearised import growth_rates
from meanfield.solvers.steady.basis import bumps, new_directions, polynomials
from meanfield.solvers.steady.gibbs import GibbsOnNodes, tabulate
from meanfield.solvers.steady.nodes import nodes_in
from meanfield.solvers.steady.refinement import MOST_ENTRIES, Refined
from meanfield.solvers.steady.relaxation import Relaxation

_NODES = {1: 4000, 2: 120**2, 3: 30**3}
_SOBOL_NODES = 1 << 14
_POLYNOMIALS = {1: 13, 2: 36}  # they carry the tails, and all of a Gaussian law's modes
_POLYNOMIALS_BEYOND = 150
_BUMPS = {1: 160}
_BUMPS_BEYOND = 450
_RESPONSES = 60  # functions added for σ and g σ, through which a perturbation reaches the output
_HERMITE = {1: 36}
_HERMITE_BEYOND = 16
_COARSE = 0.5  # of the nodes and of each of these counts, for the estimate of the error
_FREE_MODES = 24  # random starts, which find the modes that the output does not see
_KRYLOV_STEPS = 7


@dataclass(frozen=True, eq=False)
class Spectrum:
    """Eigenvalues from the rightmost on, each with its distance from the nearest one on a coarser basis."""

    values: Array
    errors: Array


def spectrum(problem: Problem, refined: Refined) -> Spectrum:
    fine, coarse = (_eigenvalues(problem, refined, share) for share in (1.0, _COARSE))
    return Spectrum(fine, np.abs(fine[:, None] - coarse).min(axis=1))


def _eigenvalues(problem: Problem, refined: Refined, share: float) -> Array:
    """With this `share` of the nodes and of the basis."""
    size, solution = problem.dimension - 1, refined.solution
    count = min(_NODES.get(size, _SOBOL_NODES), MOST_ENTRIES // (2 * problem.dimension * problem.equation.size))
    nodes, law = nodes_in(refined.box, int(share * count)), solution.law.law
    on_nodes = GibbsOnNodes(law, nodes, tabulate(problem, nodes))
    points, weights = nodes.points[:, on_nodes.occupied], on_nodes.weights[on_nodes.occupied]

    sigma, slope = problem.features.evaluate(points)
    response = np.array([sigma, *problem.features.partials(points, slope)]).swapaxes(1, 2)  # σ, as (1 + D, n, K)
    a_mean = response @ law.a_mean_factors  # (1 + D, n)
    response *= np.sqrt(weights)[:, None]
    carried = a_mean[0, :, None] * response  # E[a | w] σ
    carried[1:] += a_mean[1:, :, None] * response[0]

    unit = np.broadcast_to(np.eye(size)[:, None], (size, *points.T.shape))
    surface = np.concatenate([a_mean[..., None], np.concatenate([points.T[None], unit])], axis=2)
    basis = polynomials(points, weights, int(share * _POLYNOMIALS.get(size, _POLYNOMIALS_BEYOND)))
    for candidates, most in (
        (np.concatenate([response, carried], axis=2), _RESPONSES),
        (bumps(surface, weights, int(share * _BUMPS.get(size, _BUMPS_BEYOND))), None),
    ):
        basis = np.concatenate([basis, new_directions(basis, candidates, most)], axis=2)
    relaxation = Relaxation(law, basis, a_mean[1:], int(share * _HERMITE.get(size, _HERMITE_BEYOND)))

    moments = np.zeros((*relaxation.shape, problem.equation.size))  # E[ψ a σ], with a σ = (E[a | w] + std H_1) σ
    moments[0], moments[1] = basis[0].T @ carried[0], law.a_std * basis[0].T @ response[0]
    modes = _slow_modes(relaxation, moments, problem.equation.motion.decay.min())
    damped = relaxation(modes)
    to_output = np.tensordot(moments, modes, axes=([0, 1], [0, 1]))
    # In the variable α h, the powers of α cancel.
    from_drive = np.tensordot(damped, moments, axes=([0, 1], [0, 1])) / problem.dynamics.noise
    reduced = np.tensordot(modes, damped, axes=([0, 1], [0, 1]))
    values = growth_rates(problem, solution.output, reduced, from_drive, to_output)
    return values[np.lexsort((-values.imag, -values.real))]


def _slow_modes(relaxation: Relaxation, moments: Array, rate: float) -> Array:
    """Orthonormal coefficients that span what the output sees, and the modes that relax at about `rate` or slower."""
    solve, shape = relaxation.shifted_inverse(rate / 2), (*relaxation.shape, -1)
    free = np.random.default_rng(0).standard_normal((*relaxation.shape, _FREE_MODES))
    block, modes = np.concatenate([moments, solve(solve(free))], axis=2), np.empty((1, free[..., 0].size, 0))
    for _ in range(_KRYLOV_STEPS):
        block[0, 0] = 0  # the constant would change the mass
        new = new_directions(modes, block.reshape(1, modes.shape[1], -1), None if not modes.size else 2 * _RESPONSES)
        modes, block = np.concatenate([modes, new], axis=2), solve(new.reshape(*relaxation.shape, new.shape[2]))
    return modes.reshape(shape)
