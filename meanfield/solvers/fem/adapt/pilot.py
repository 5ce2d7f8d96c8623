"""A small run of characteristics that tells the mesh where mass goes and where position matters."""

from dataclasses import dataclass
from itertools import chain

import numpy as np

from meanfield.arrays import Array
from meanfield.mesh.grid import Grid
from meanfield.model.problem import Problem
from meanfield.solvers.clouds.flow import Flow
from meanfield.solvers.clouds.level import Level
from meanfield.solvers.clouds.steppers import Cloud, FlowStepper
from meanfield.solvers.clouds.tails import tail_cloud
from meanfield.solvers.clouds.track import default_film_times
from meanfield.solvers.work import stage_seconds
from meanfield.stepping.ending import Breakdown, Ending

_POINTS = 512
_POINTS_WITH_WALLS, _FEW_STATES = 4096, 100  # to count the mass that passes a user's walls, where that is cheap
_SCRAMBLE = 100  # none of the characteristics', so that the mesh is not fitted to the points that judge it
_WIDENING = 0.6  # more than theirs, since the pilot must find the edge of the mass
_ACCURACY = 1e-4  # of a step. The pilot only sizes cells, so the tolerance need not enter.
_EVERY = 3  # film frames to a pilot frame
_NUDGE = 1e-3  # of the cloud's spread
_POWER_ITERATIONS = 6
_PROBED_STATES = 32
_MOST_IMPORTANCE = 3.0  # of all neurons together, which is about what it is where they do not cancel
_LEAST_ROUGHNESS = 0.5  # over the spread: the bulk of ν itself must be resolved
_RARE_MASS, _MUCH_OF_V = 1e-6, 0.1  # such neurons put out 1e5 times what an ordinary one does
_LEAST_STRETCH = 1e-6  # neurons that meet on a kink have none


@dataclass(frozen=True, eq=False)
class Pilot:
    """n weighted neurons at F times."""

    time: Array  # (F,)
    theta: Array  # (F, n, d)
    weights: Array  # (n,)
    velocity: Array  # (F, n, d)
    stiffness: Array  # (F,)
    scale: float  # the tolerance's unit
    importance: Array  # (n,): how much of V a neuron comes to carry, in that unit
    roughness: Array  # (F, n, d): 1 / the distance along each axis over which its later output changes by that much
    sharpness: Array  # (F, n, d): 1 / the distance along each axis over which ν changes near it
    ending: Ending = Ending.DONE
    work: float = 0.0  # nominal seconds

    def stiffness_near(self, time: float) -> float:
        later = int(np.searchsorted(self.time, time, side="right"))
        return float(self.stiffness[max(later - 1, 0) : later + 1].max())

    @property
    def rests_on_rare_mass(self) -> bool:
        """Whether much of V comes from so little mass that a mesh's own ringing would drown it."""
        order = np.argsort(self.weights / (self.importance + 1e-300))
        return bool(self.importance[order][np.cumsum(self.weights[order]) < _RARE_MASS].sum() > _MUCH_OF_V)

    def escaped(self, grid: Grid, times: Array) -> Array:
        """The mass that has been outside the mesh by each of the `times`."""
        outside = grid.locate(self.theta.reshape(-1, self.theta.shape[2]))[0].reshape(len(self.time), -1) < 0
        frame = np.searchsorted(self.time, times).clip(max=len(self.time) - 1)
        return (np.logical_or.accumulate(outside) @ self.weights)[frame]


def pilot_seconds(problem: Problem, level: Level) -> float:
    """About the nominal work of a pilot, which takes as many steps as a scramble of these characteristics."""
    return min(run.seconds for run in level.tracks) * _POINTS * (problem.dimension + 1) / level.points


def run_pilot(problem: Problem, seconds: float = np.inf) -> Pilot:
    """Each neuron has d weightless shadows, nudged along the axes, which measure how the flow stretches.

    It ends early if learning diverges, or after about these nominal `seconds`.
    """
    walled = problem.mesh.box is not None or problem.mesh.file is not None
    points = _POINTS_WITH_WALLS if walled and problem.equation.size <= _FEW_STATES else _POINTS
    cloud, size = tail_cloud(problem, points, _SCRAMBLE, None, _WIDENING), problem.dimension
    count, weights = len(cloud.weights), cloud.weights
    with_shadows = Cloud(np.tile(cloud.theta, (size + 1, 1)), np.pad(weights, (0, count * size)), np.arange(0))
    stepper, per_stage = FlowStepper(problem, with_shadows, _ACCURACY), stage_seconds(problem, count * (size + 1))
    film, neurons, leaders = default_film_times(problem), cloud.theta, Flow(problem, weights)
    frames, stretches, ending = [], [], Ending.DONE
    try:
        for time in np.union1d(film[::_EVERY], film[-1:]):
            nudges = _NUDGE * _spread(neurons, weights)
            stepper.place(np.vstack([neurons, *(neurons + nudge for nudge in np.diag(nudges))]).T.copy())
            while stepper.time < time:
                if stepper.stages * per_stage > seconds:
                    raise Breakdown(Ending.OVER_BUDGET)
                stepper.advance(time)
            neurons, *shadows = stepper.theta.T.reshape(size + 1, count, size)
            stretches.append((shadows - neurons).transpose(1, 2, 0) / nudges)
            stiffness = leaders.stiffness(neurons.T.copy(), _POWER_ITERATIONS)
            frames.append((time, neurons.copy(), stepper.velocity[:, :count].T.copy(), stiffness))
    except Breakdown as breakdown:
        ending = breakdown.ending
    times, theta, velocity, stiffnesses = map(np.array, zip(*frames, strict=True))
    outputs, roughness = _sensitivity(problem, theta, weights, stretches)
    # Where α is large or V is small, neurons cancel in V. What counts then is each one's share of the change in V.
    importance = outputs / max(stepper.scale, outputs.sum() / _MOST_IMPORTANCE)
    sharpness, work = _sharpness(problem, stretches), stepper.stages * per_stage
    return Pilot(
        times, theta, weights, velocity, stiffnesses, stepper.scale, importance, roughness, sharpness, ending, work
    )


def _spread(theta: Array, weights: Array) -> Array:
    return np.sqrt(weights @ (theta - weights @ theta) ** 2)


def _sensitivity(problem: Problem, theta: Array, weights: Array, stretches: list[Array]) -> tuple[Array, Array]:
    """Each neuron's largest part in V, and the gradient of that, carried back in time through the flow's Jacobians."""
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
        roughness[k] = np.maximum(roughness[k], _LEAST_ROUGHNESS / unit)
    return problem.network.alpha * weights * largest, roughness


def _sharpness(problem: Problem, stretches: list[Array]) -> Array:
    """How fast a neuron's starting point, in units of ν_0's width, changes with its present one."""
    width = np.min([[law.std for law in part.marginals] for part in problem.initial.components], axis=0)
    origin, sharpness = np.diag(1 / width), []
    for stretch in stretches:
        origin = origin @ np.linalg.inv(stretch + _LEAST_STRETCH * np.eye(len(width)))
        sharpness.append(np.linalg.norm(origin, axis=1))
    return np.array(sharpness)


def _output(problem: Problem, theta: Array) -> tuple[Array, Array]:
    """The size over states of each neuron's output a σ, (n,), and of its derivative along each axis, (n, d)."""
    count = problem.equation.size
    features = problem.equation.features.on(np.arange(0, count, -(-count // _PROBED_STATES)))
    a, w = np.abs(theta[:, 0]), theta[:, 1:].T
    sigma, slope = features.evaluate(w)
    parts = chain([sigma], features.partials(w, slope))
    sizes = np.sqrt([np.einsum("sn,sn->n", part, part) / len(part) for part in parts])
    sizes[1:] *= a
    return a * sizes[0], sizes.T
