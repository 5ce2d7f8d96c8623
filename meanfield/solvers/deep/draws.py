"""Initial weights: drawn independently, as a script does, or spread evenly so that a network is nearer its limit."""

from collections.abc import Sequence

import numpy as np
from scipy.special import ndtri

from meanfield.arrays import Array
from meanfield.model.initial import InitialLaw
from meanfield.model.problem import Problem
from meanfield.solvers.clouds.quadrature import sobol_points
from meanfield.solvers.deep.layers import Pass, Profile, Weights

_OUTPUT_WEIGHTS, _MIDDLE = 11, 12  # random streams, apart from those of the steppers
_EVEN_DIRECTIONS = 4  # of each pass; a few hundred points cannot be even in many more dimensions
_SKETCHED_INPUTS = 64  # enough to find those directions


def independent_weights(problem: Problem, width: int, seed: Sequence[int]) -> Weights:
    theta = np.ascontiguousarray(problem.initial.draw(width, seed).T)
    theta[0] = problem.initial.draw(width, (*seed, _OUTPUT_WEIGHTS))[:, 0]
    normals = np.random.default_rng([*seed, _MIDDLE, 1]).standard_normal((problem.network.layers - 1, width, width))
    normals *= middle_spread(problem, width)
    return Weights(theta, normals)


def even_weights(problem: Problem, width: int, seed: Sequence[int], spread: float) -> Weights:
    """Weights with the same limit, whose W has entries of this `spread`.

    Most of what a network does depends on a, on w, and on the few combinations of each W that the first forward and
    backward pass read. Those are normal given the rest, so they can come from a scrambled Sobol sequence: one point
    for each neuron. All other combinations stay independent.
    """
    rng, law, layers = np.random.default_rng([*seed, _MIDDLE, 2]), problem.initial, problem.network.layers
    inputs = problem.features.inputs
    inputs = inputs[rng.permutation(len(inputs))[:_SKETCHED_INPUTS]]
    count = min(_EVEN_DIRECTIONS, len(inputs))
    inner, first_normals = even_neurons(law, slice(1, None), width, count, rng)
    output, last_normals = even_neurons(law, slice(1), width, count, rng)
    between = [even_normals(width, 2 * count, rng) for _ in range(layers - 2)]
    forward = [*(normals[:, ::2] for normals in between), last_normals]
    backward = [first_normals, *(normals[:, 1::2] for normals in between)]
    weights = Weights(np.vstack([output.T, inner.T]), np.zeros((layers - 1, width, width)))
    if spread:
        weights.middle[:] = spread * rng.standard_normal(weights.middle.shape)
        _set_passes(Profile(problem.network), inputs, weights, spread * np.array(forward), spread * np.array(backward))
    return weights


def middle_spread(problem: Problem, width: int) -> float:
    """Of the entries of W(0). Only this tells the two parametrisations apart."""
    return width**0.5 if problem.network.parametrisation == "mup" else 1.0


def even_normals(count: int, dimension: int, rng: np.random.Generator) -> Array:
    """(count, dimension): standard normals that are spread evenly, with each column's mean and variance exact."""
    normals = ndtri(sobol_points(dimension, count, int(rng.integers(2**62)), slice(0, count)))
    return (normals - normals.mean(axis=0)) / normals.std(axis=0)


def even_neurons(
    law: InitialLaw, coordinates: slice, count: int, extra: int, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Those `coordinates` of `count` neurons from `law`, and `extra` normals for each, all even together."""
    mixed, size = len(law.components) > 1, len(range(law.dimension)[coordinates])
    normals, z = even_normals(count, mixed + size + extra, rng), np.zeros((count, law.dimension))
    z[:, coordinates] = normals[:, mixed : mixed + size]
    dividers = ndtri(np.cumsum([part.weight for part in law.components])[:-1])
    chosen = np.searchsorted(dividers, normals[:, 0])
    for k, part in enumerate(law.components):
        z[chosen == k] = part.from_normal(z[chosen == k])
    return z[:, coordinates], normals[:, mixed + size :]


def _set_passes(profile: Profile, inputs: Array, weights: Weights, forward: Array, backward: Array) -> None:
    """Make each W take its main directions to `forward`, and its transpose to `backward`, both (L − 1, N, count)."""
    count, read = forward.shape[-1], []
    for layer, matrix in enumerate(weights.middle):
        read.append(_main_directions(Pass(profile, inputs, weights).features[layer], count))
        matrix += (forward[layer] - matrix @ read[layer]) @ read[layer].T
    for layer, matrix in reversed(list(enumerate(weights.middle))):
        written = _main_directions(Pass(profile, inputs, weights).signals[layer + 1], count)
        change = backward[layer].T - written.T @ matrix
        matrix += written @ (change - change @ read[layer] @ read[layer].T)  # which leaves the forward pass as it is


def _main_directions(rows: Array, count: int) -> Array:
    """(N, count): orthonormal, and spanning as much of the `rows` as so few can."""
    return np.linalg.svd(rows, full_matrices=False)[2][:count].T
