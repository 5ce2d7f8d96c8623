"""Mass so far out in ν₀ that no ordinary point sees it, though it may come to carry the output.

A ReLU start that is nearly all dead is the plain case: the few live neurons grow exponentially. In general, the
neurons that bend at an input, or whose bump covers it, may be too rare to be drawn. Half of the points are then drawn
around the likeliest such neurons, and weighted back. All positions here are normal scores z, so ν₀ is standard normal.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import log_ndtr, ndtr, ndtri, softmax

from meanfield.arrays import Array
from meanfield.compute.ranks import Ranks
from meanfield.model.initial import Component
from meanfield.model.problem import Problem
from meanfield.solvers.clouds.learner import Cloud
from meanfield.solvers.clouds.quadrature import mirrored_cloud, normal_points, quadrature_cloud, stretch

_SEEN = 2.5  # in the points' own standard deviations: a first cloud has a few points beyond this
_FARTHEST = 30.0  # standard deviations; further out, the weights and the neurons that make up for them overflow
_NEAR = 1.5  # in widths of a focus: it then serves another input too
_MOST_FOCI = 128
_FOUND_BY_REFINING = np.log(1e-5)  # more mass than this shows in the scatter of the larger clouds
_NEGLIGIBLE = 0.01  # of the tolerance
_BISECTIONS = 20
_BEYOND_A_KINK = 0.75  # of a focus's points; the rest cover inputs nearby, and kinks that are curved in z
_EDGE = 2.0**-50
_BOUNDED = ("tanh", "sigmoid", "erf", "gaussian")


@dataclass(frozen=True, eq=False)
class Focus:
    """A law to draw from: normal about `centre`, but for a share `beyond` that lies just past it, seen from 0.

    Past a kink is where live neurons are, and their mass falls exponentially there.
    """

    centre: Array  # (d,), with 0 for a
    widths: Array  # (d,)
    beyond: float

    def draw(self, uniform: Array, across: Array) -> Array:
        """(n, d), from uniforms (n,) for the outward direction and scores (n, d − 1) for the others."""
        past, along = uniform < self.beyond, np.empty_like(uniform)
        along[past] = -np.log1p(-uniform[past] / self.beyond) / self._rate
        along[~past] = ndtri(((uniform[~past] - self.beyond) / (1 - self.beyond)).clip(_EDGE, 1 - _EDGE))
        scores, mirror = np.column_stack([along, across]), np.eye(len(self.centre))[0] - self._outward
        return self.centre + self.widths * (scores - np.outer(scores @ mirror, mirror))  # this turns a's axis outward

    def log_density(self, z: Array, stretch: float) -> Array:
        """Where the scores `across` have the standard deviation `stretch`; less the constant of a standard normal."""
        scores = (z - self.centre) / self.widths
        along = scores @ self._outward
        past = self.beyond * self._rate * np.sqrt(2 * np.pi) * np.exp(-self._rate * np.abs(along)) * (along >= 0)
        with np.errstate(divide="ignore"):
            outward = np.log(past + (1 - self.beyond) * np.exp(-0.5 * along**2))
        across = -0.5 * ((scores**2).sum(axis=1) - along**2) / stretch**2 - (z.shape[1] - 1) * np.log(stretch)
        return outward + across - np.log(self.widths).sum()

    @property
    def _outward(self) -> Array:
        return self.centre / np.linalg.norm(self.centre) if self.centre.any() else np.eye(len(self.centre))[1]

    @property
    def _rate(self) -> float:
        """Half that of ν₀, for the reason that other points are drawn too wide."""
        return max(1.0, float(np.linalg.norm(self.centre)) / 2)


@dataclass(frozen=True, eq=False)
class Tails:
    """Where to draw further points, and what share of them. It is false where none are needed."""

    foci: list[Focus]
    shares: Array
    fault: str = ""  # if they do not cover all that may matter

    def __bool__(self) -> bool:
        return bool(self.foci or self.fault)


def hidden_tails(problem: Problem) -> Tails:
    size, find = problem.dimension, _bends if problem.network.width is None else _bumps
    if problem.network.activation == "linear":
        return Tails([], np.empty(0))
    parts = (find(problem, part) for part in problem.initial.components)
    centres, widths, log_mass = map(np.concatenate, zip(*parts, strict=True))
    rare = log_mass < log_ndtr(-_SEEN * stretch(size, 0.4))
    hidden = np.flatnonzero(rare & (log_mass > _least_log_mass(problem))) if rare.any() else np.empty(0, dtype=int)
    waiting, chosen = hidden[np.argsort(-log_mass[hidden], kind="stable")], list[int]()
    while len(waiting) and len(chosen) < _MOST_FOCI and np.linalg.norm(centres[waiting[0]]) < _FARTHEST:
        chosen.append(focus := waiting[0])
        waiting = waiting[np.linalg.norm((centres[waiting] - centres[focus]) / widths[focus], axis=1) > _NEAR]
    # Noise carries other neurons into such places, by paths that are as rare, and those are not drawn more often.
    unseen = log_mass[
        hidden if problem.equation.is_noisy and not _noise_uncovers(problem, centres[hidden]) else waiting
    ]
    fault = ""
    if (unseen := unseen[unseen < _FOUND_BY_REFINING]).size:
        fault = (
            f"Only a share of about 1e{unseen.max() / np.log(10):.0f} of the neurons bend at some inputs. They may "
            "grow to matter, and points cannot cover them. Widen initial.std, or use --method particles."
        )
    foci = [Focus(centres[k], widths[k], _BEYOND_A_KINK * problem.features.has_kinks) for k in chosen]
    # Half of the points go by mass. The others go evenly, since rarer neurons may grow faster.
    return Tails(foci, (softmax(log_mass[chosen]) + 1 / len(foci)) / 2 if foci else np.empty(0), fault)


def tail_cloud(
    problem: Problem, points: int, scramble: int, ranks: Ranks | None = None, widening: float = 0.4
) -> Cloud:
    """`quadrature_cloud`, with as many points again in the hidden tails if there are any."""
    law, tails, ranks = problem.initial, hidden_tails(problem), ranks or Ranks()
    if not tails.foci:
        return quadrature_cloud(law, points, scramble, ranks, widening)
    size, share = law.dimension, ranks.share(points)
    factor, scores = stretch(size, widening), normal_points(size, points, scramble, share)
    # The most even coordinate picks the focus, and then the distance outward.
    uniform, edges, far = ndtr(scores[:, 0]), np.append(0.0, tails.shares.cumsum()), np.empty_like(scores)
    picks = np.searchsorted(edges[1:-1], uniform, side="right")
    for k, focus in enumerate(tails.foci):
        far[picks == k] = focus.draw(
            (uniform[picks == k] - edges[k]) / tails.shares[k], factor * scores[picks == k, 1:]
        )
    z = np.stack([factor * scores, far], axis=1).reshape(-1, size)
    true = -0.5 * (z**2).sum(axis=1)
    drawn = true / factor**2 - size * np.log(factor)
    for focus, part in zip(tails.foci, tails.shares, strict=True):
        drawn = np.logaddexp(drawn, np.log(part) + focus.log_density(z, factor))
    return mirrored_cloud(law, z, np.exp(true - drawn), 2 * share.start, ranks)


def _bends(problem: Problem, part: Component) -> tuple[Array, Array, Array]:
    """For each input s that a neuron can bend at: the nearest z with w·s = 0, unit widths, and the log mass beyond."""
    inputs, laws = np.pad(problem.features.inputs, ((0, 0), (1, 0))), part.marginals
    middle = inputs @ part.from_normal(np.zeros((1, len(laws))))[0]
    toward = -np.sign(middle)[:, None] * inputs
    low, high = np.transpose([law.support for law in laws])
    possible = (toward * np.where(toward > 0, high, np.where(toward < 0, low, 0.0))).sum(axis=1) > 0
    rise = toward * [law.std for law in laws]
    if not (kept := possible & (np.abs(middle) > np.linalg.norm(rise, axis=1)) & rise.any(axis=1)).any():
        return np.empty((0, len(laws))), np.empty((0, len(laws))), np.empty(0)
    toward, steepness = toward[kept], np.linalg.norm(rise[kept], axis=1)
    direction = rise[kept] / steepness[:, None]
    near, step = np.zeros(len(toward)), _FARTHEST
    for _ in range(_BISECTIONS):
        near += step * ((toward * part.from_normal((near + step)[:, None].clip(max=_FARTHEST) * direction)).sum(1) < 0)
        step /= 2
    distance = np.where(near < _FARTHEST, near, np.maximum(_FARTHEST + 1, np.abs(middle[kept]) / steepness))
    return distance[:, None] * direction, np.ones_like(direction), log_ndtr(-distance) + np.log(part.weight)


def _bumps(problem: Problem, part: Component) -> tuple[Array, Array, Array]:
    """For each input: the centre and width of σ² ν₀, and its log mass, as if ν₀ were Gaussian."""
    mean, std = np.transpose([(law.mean, law.std) for law in part.marginals[1:]])
    offset, variance = problem.features.inputs - mean, (problem.network.width or 1.0) ** 2 / 2
    kept = variance / (variance + std**2)  # the share of the variance of ν₀ that is left
    log_mass = (-0.5 * offset**2 / (variance + std**2) + 0.5 * np.log(kept)).sum(axis=1) + np.log(part.weight)
    centres = np.pad(offset * std / (variance + std**2), ((0, 0), (1, 0)))
    # Twice as wide, for the neurons that the bump draws in.
    widths = np.broadcast_to(np.append(1.0, np.minimum(1.0, 2 * np.sqrt(kept))), centres.shape)
    return centres, widths, log_mass if std.any() else np.zeros_like(log_mass)


def first_drive(problem: Problem) -> tuple[Array, float]:
    """α c at the start, times the largest rate, and the tolerance's unit. Both come from a rough V₀."""
    equation, theta = problem.equation, quadrature_cloud(problem.initial, 16, 0)
    neurons = equation.alpha * problem.features.evaluate(theta.theta.T[1:])[0] @ (theta.weights * theta.theta[:, 0])
    shared = equation.start(neurons)
    drive = equation.drive(shared)(neurons + shared.bias) * equation.motion.gain.max()
    return drive, problem.scale(neurons + shared.bias)


def _first_pull(problem: Problem) -> tuple[float, float]:
    """Σ |α c| of the `first_drive`, and the unit."""
    drive, scale = first_drive(problem)
    return float(np.abs(drive).sum()), scale


def _least_log_mass(problem: Problem) -> float:
    """Less mass than this cannot matter by the last time, even under the first drive throughout."""
    pull, scale = _first_pull(problem)
    if not (impulse := pull * problem.times[-1]):
        return np.inf
    length = np.linalg.norm(problem.features.inputs, axis=1).max()
    slope = length if problem.network.width is None else 1 / problem.network.width
    travel = impulse * slope / problem.network.alpha
    # An unbounded neuron grows exponentially. A bounded one gains a linearly, and its kernel grows as a².
    growth = 2 * np.log1p(travel) if problem.network.activation in _BOUNDED else 2 * travel
    kernel = 1 + (slope**2 + length**2) * (problem.initial.mean**2 + problem.initial.std**2).sum()
    return float(np.log(_NEGLIGIBLE * problem.tolerance * scale / (impulse * kernel)) - growth)


def _noise_uncovers(problem: Problem, centres: Array) -> bool:
    """Whether noise brings ordinary neurons to all these places before the rare ones there have grown much."""
    if not len(centres):
        return True
    growth_rate = (
        _first_pull(problem)[0] * np.linalg.norm(problem.features.inputs, axis=1).max() / problem.network.alpha
    )
    std = problem.initial.std
    spread = np.sqrt(std**2 + 2 * problem.equation.motion.diffusion / growth_rate)
    return bool((np.linalg.norm(centres * std / np.where(spread > 0, spread, 1.0), axis=1) < _SEEN).all())
