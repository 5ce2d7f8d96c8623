"""A small run of characteristics that tells the mesh where mass goes and where position matters."""

from dataclasses import dataclass

import numpy as np

from meanfield.arrays import Array
from meanfield.model.problem import Problem
from meanfield.solvers.clouds.flow import Flow
from meanfield.solvers.clouds.quadrature import quadrature_cloud
from meanfield.solvers.clouds.steppers import Cloud, FlowStepper
from meanfield.solvers.clouds.track import default_film_times
from meanfield.stepping.ending import Breakdown

_POINTS = 512
_EVERY = 3  # film frames to a pilot frame
_NUDGE = 1e-3  # of the cloud's spread
_PROBED_STATES = 32


@dataclass(frozen=True, eq=False)
class Pilot:
    """n weighted neurons at F times. It ends early if learning diverges."""

    time: Array  # (F,)
    theta: Array  # (F, n, d)
    weights: Array  # (n,)
    velocity: Array  # (F, n, d)
    stiffness: Array  # (F,)
    scale: Array  # (): the tolerance's unit
    importance: Array  # (n,): how much of V a neuron comes to carry, in that unit
    roughness: Array  # (F, n, d): 1 / the distance along each axis over which its later output changes by that much
    sharpness: Array  # (F, n, d): 1 / the distance along each axis over which ν changes near it

    def stiffness_near(self, time: float) -> float:
        later = int(np.searchsorted(self.time, time, side="right"))
        return float(self.stiffness[max(later - 1, 0) : later + 1].max())


def run_pilot(problem: Problem) -> Pilot:
    """Each neuron has d weightless shadows, nudged along the axes, which measure how the flow stretches."""
    # The pilot also measures the mass that passes a user's walls, which takes more neurons.
    walled = problem.mesh.box is not None or problem.mesh.file is not None
    points = _POINTS * (8 if walled and problem.process.size <= 100 else 1)
    cloud, size = quadrature_cloud(problem.initial, points, scramble=100, spread=0.6), problem.dimension
    count, weights = len(cloud.weights), cloud.weights
    with_shadows = Cloud(np.tile(cloud.theta, (size + 1, 1)), np.pad(weights, (0, count * size)), np.arange(0))
    stepper = FlowStepper(problem, with_shadows, accuracy=1e-4)
    film = default_film_times(problem)
    frames, stretches = [], []
    neurons, leaders = cloud.theta, Flow(problem, weights)
    try:
        for time in np.union1d(film[::_EVERY], film[-1:]):
            nudges = _NUDGE * _spread(neurons, weights)
            stepper.place(np.vstack([neurons, *(neurons + nudge for nudge in np.diag(nudges))]).T.copy())
            moved = stepper.run_to(time).reshape(size + 1, count, size)
            neurons = moved[0]
            stretches.append((moved[1:] - neurons).transpose(1, 2, 0) / nudges)
            frames.append((time, neurons, stepper.velocity[:, :count].T, leaders.stiffness(neurons.T.copy(), 6)))
    except Breakdown:
        pass
    times, theta, velocity, stiffness = map(np.array, zip(*frames, strict=True))
    importance, roughness = _sensitivity(problem, theta, weights, stretches)
    if problem.network.alpha > 1:
        # Lazy neurons cancel in V: what counts is each one's share of the change in V, not its own output.
        importance *= min(1.0, 3 * stepper.scale / importance.sum())
    return Pilot(
        times,
        theta,
        weights,
        velocity,
        stiffness,
        np.array(stepper.scale),
        importance / stepper.scale,
        roughness,
        _sharpness(problem, stretches),
    )


def _spread(theta: Array, weights: Array) -> Array:
    return np.sqrt(weights @ (theta - weights @ theta) ** 2)


def _sensitivity(problem: Problem, theta: Array, weights: Array, stretches: list[Array]) -> tuple[Array, Array]:
    """Carry the gradient of each neuron's output back in time through the flow's Jacobians."""
    sizes, slopes = map(np.array, zip(*(_output(problem, neurons) for neurons in theta), strict=True))
    sizes += (sizes @ weights)[:, None]
    largest = sizes.max(axis=0) + 1e-300
    roughness, carried = np.empty_like(theta), np.zeros((*theta.shape[1:], theta.shape[2]))
    for k in reversed(range(len(theta))):
        # Rows are the gradient of the output along each axis, at this time or at the later one that matters most.
        here = (slopes[k] / largest[:, None])[:, :, None] * np.eye(theta.shape[2])
        unit = _spread(theta[k], weights)
        later = np.linalg.norm(carried * unit, axis=(1, 2)) > np.linalg.norm(here * unit, axis=(1, 2))
        roughness[k] = np.maximum(np.linalg.norm(carried, axis=1), np.linalg.norm(here, axis=1))
        carried = np.where(later[:, None, None], carried, here) @ stretches[k]
        roughness[k] = np.maximum(roughness[k], 0.5 / unit)  # the bulk of ν itself must be resolved
    return problem.network.alpha * weights * largest, roughness


def _sharpness(problem: Problem, stretches: list[Array]) -> Array:
    """How fast a neuron's starting point, in units of ν_0's width, changes with its present one."""
    width = np.min([[law.std for law in part.marginals] for part in problem.initial.components], axis=0)
    origin, sharpness = np.diag(1 / width), []
    for stretch in stretches:
        origin = origin @ np.linalg.inv(stretch + 1e-6 * np.eye(len(width)))
        sharpness.append(np.linalg.norm(origin, axis=1))
    return np.array(sharpness)


def _output(problem: Problem, theta: Array) -> tuple[Array, Array]:
    """The size over states of each neuron's output a σ, (n,), and of its derivative along each axis, (n, d)."""
    inputs = problem.process.inputs
    features = problem.network.features(inputs[:: -(-len(inputs) // _PROBED_STATES)])
    a, w = np.abs(theta[:, 0]), theta[:, 1:].T
    sigma, slope = features.evaluate(w)
    parts = [sigma, *features.partials(w, a * slope)]
    sizes = np.sqrt(np.square(parts).mean(axis=1))
    return a * sizes[0], sizes.T
