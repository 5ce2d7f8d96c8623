"""The Gibbs law ν ∝ exp[(a g(w) − ω|θ|²/2)/τ] of a given drive.

Given w, a is normal with mean g/ω and variance τ/ω. So only w needs quadrature, and its law is
∝ exp[(g²/ω − ω|w|²)/(2τ)].
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import logsumexp

from meanfield.arrays import Array
from meanfield.compute.shards import pieces
from meanfield.model.problem import Problem
from meanfield.solvers.steady.nodes import Nodes

NEGLIGIBLE = 32.0  # a density this many powers of e below its peak adds only round-off
_METROPOLIS_STEPS = 40  # enough to spread the neurons that start at one node over the space between nodes


@dataclass(frozen=True, eq=False)
class Gibbs:
    """`drive` is α c (K,)."""

    problem: Problem
    drive: Array

    @property
    def a_std(self) -> float:
        return float(np.sqrt(self.problem.dynamics.noise / self.problem.dynamics.decay))

    @cached_property
    def a_mean_factors(self) -> Array:
        """(K,): E[a | w] = g/ω is these times σ(·; w)."""
        return self.drive / (self.problem.network.alpha * self.problem.dynamics.decay)

    def a_mean(self, w: Array) -> Array:
        """E[a | w] at the columns of `w` (D, n)."""
        mean = np.empty(w.shape[1])
        for piece in pieces(len(mean), 16 * len(self.drive)):
            mean[piece] = self.a_mean_factors @ self.problem.features.evaluate(w[:, piece])[0]
        return mean

    def log_shape(self, w: Array, a_mean: Array | None = None) -> Array:
        """The log-density of w, up to a constant."""
        a_mean = self.a_mean(w) if a_mean is None else a_mean
        return (a_mean**2 - (w**2).sum(axis=0)) / (2 * self.a_std**2)


class GibbsOnNodes:
    """Integrals over the law, with `sigma` (K, n) tabulated on the `nodes`."""

    def __init__(self, law: Gibbs, nodes: Nodes, sigma: Array) -> None:
        self.law, self.nodes, self.sigma = law, nodes, sigma
        self.a_mean = law.a_mean_factors @ sigma
        self.log_shape = law.log_shape(nodes.points, self.a_mean)
        self.log_total = float(logsumexp(self.log_shape + nodes.log_volume))
        self.weights = np.exp(self.log_shape + nodes.log_volume - self.log_total)
        self.mean = sigma @ (self.weights * self.a_mean)  # E[a σ], (K,)

    @cached_property
    def occupied(self) -> Array:
        return np.flatnonzero(self.weights > self.weights.max() * np.exp(-NEGLIGIBLE))

    def covariance(self) -> Array:
        """Cov(a σ), (K, K)."""
        at = self.occupied
        rooted = self.sigma[:, at] * np.sqrt(self.weights[at] * (self.a_mean[at] ** 2 + self.law.a_std**2))
        return rooted @ rooted.T - np.outer(self.mean, self.mean)

    def second_moment(self) -> Array:
        """E[θ_j²], (d,)."""
        return np.vstack([self.a_mean**2 + self.law.a_std**2, self.nodes.points**2]) @ self.weights

    def density(self, theta: Array) -> Array:
        """At the rows of `theta` (n, d)."""
        law, a, w = self.law, theta[:, 0], theta[:, 1:].T
        a_mean = law.a_mean(w)
        exponent = law.log_shape(w, a_mean) - self.log_total - ((a - a_mean) / law.a_std) ** 2 / 2
        return np.exp(exponent) / (np.sqrt(2 * np.pi) * law.a_std)

    def sample(self, count: int, rng: np.random.Generator) -> Array:
        """Independent neurons (n, d). Each starts at a node, and takes Metropolis steps, which keep the exact law."""
        law, points = self.law, self.nodes.points
        w = points[:, rng.choice(len(self.weights), count, p=self.weights)]
        spread = np.sqrt((points - (points @ self.weights)[:, None]) ** 2 @ self.weights)[:, None]
        log_shape = law.log_shape(w)
        for reach in np.geomspace(1, 0.01, _METROPOLIS_STEPS):  # peaks can be far narrower than the whole law
            proposal = w + reach * spread * rng.standard_normal(w.shape)
            proposed = law.log_shape(proposal)
            taken = proposed - log_shape > -rng.exponential(size=count)
            w[:, taken], log_shape[taken] = proposal[:, taken], proposed[taken]
        return np.vstack([law.a_mean(w) + law.a_std * rng.standard_normal(count), w]).T


def tabulate(problem: Problem, nodes: Nodes) -> Array:
    """σ (K, n)"""
    sigma = np.empty((problem.equation.size, len(nodes.log_volume)))
    for piece in pieces(sigma.shape[1], 16 * len(sigma)):
        sigma[:, piece] = problem.features.evaluate(nodes.points[:, piece])[0]
    return sigma
