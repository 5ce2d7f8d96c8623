"""ν_t at points, and random neurons from it."""

import warnings
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from meanfield.arrays import Array
from meanfield.errors import InputError
from meanfield.passive.kinks import has_density
from meanfield.passive.paths import FOR_PATHS
from meanfield.results.mesh.frames import MeshFrames
from meanfield.results.pixels import covering_box, pixel_masses, pixel_numbers
from meanfield.results.sources import Source, best_source, mesh_resolves, stored_frames, why_neurons_cannot_move

if TYPE_CHECKING:
    from meanfield.results.result import Result

_NEURONS_IN_A_BOX = 16  # on average, where averages come from neurons
_MOST_AVERAGED = 4  # parameters; with more, the boxes are as wide as the law itself


class AverageWarning(UserWarning):
    """What was returned are averages of ν_t, where values at points were asked for."""


def density(result: "Result", index: int, points: Array) -> Array:
    time, source = float(result.time[index]), best_source(result, index)
    if mesh_resolves(result, index):
        return stored_frames(result).density(index, points)
    if source != Source.PASSIVE:
        return _averages(result, index, points, _why_unresolved(result, index))
    if not _is_continuous(result, time):
        return _averages(result, index, points, "ν_t has no density: mass lies on kinks, or starts with no spread.")
    backward = result.passive.backward(time)
    if not backward.has_values:
        return _averages(result, index, points, "Much of the mass lies on filaments that are thinner than round-off.")
    values, thin = backward.log_density(points)
    if thin.any():
        warn_of_averages(
            f"At t = {time:g}, {thin.sum():,} of the {len(thin):,} points lie on filaments that are thinner than "
            "round-off. Their values are those of neighbouring neurons, and are right only as averages of log density."
        )
    return np.exp(values)


def sample(result: "Result", index: int, count: int, rng: np.random.Generator) -> Array:
    time, source = float(result.time[index]), best_source(result, index)
    if source == Source.MESH and not mesh_resolves(result, index):
        warn_of_averages(
            f"At t = {time:g} the sample is drawn from the mesh's averages. {_why_unresolved(result, index)}"
        )
    if source != Source.PASSIVE:
        return stored_frames(result).sample(index, count, rng)
    paths = result.passive.paths
    accuracy = result.passive.backward(time).forward_accuracy if _is_continuous(result, time) else FOR_PATHS
    start = paths.problem.initial.draw(count, int(rng.integers(np.iinfo(np.int64).max)))
    return np.ascontiguousarray(paths.positions(start, np.array([time]), accuracy)[0])


def _is_continuous(result: "Result", time: float) -> bool:
    problem = result.passive.paths.problem
    return has_density(problem) if time > 0 else problem.initial.has_density


def _why_unresolved(result: "Result", index: int) -> str:
    error = np.nan if result.density_error is None else result.density_error[index]
    if result.problem is not None and result.problem.equation.is_noisy:
        on_mesh = f"Its L¹ error is {error:.2g}; set solve.density_tolerance for less."
        return on_mesh if isinstance(result.frames, MeshFrames) else "With noise, only a mesh gives values at points."
    return (f"Its L¹ error is {error:.2g}. " if np.isfinite(error) else "") + why_neurons_cannot_move(result)


def _averages(result: "Result", index: int, points: Array, reason: str) -> Array:
    time = float(result.time[index])
    if isinstance(result.frames, MeshFrames):
        warn_of_averages(f"At t = {time:g} these are the mesh's averages, not values at points. {reason}")
        return result.frames.density(index, points)
    if result.method == "particles":
        raise InputError("Particles have no density. Use result.marginal or result.neurons, or leave out the method.")
    if len(result.parameters) > _MOST_AVERAGED:
        raise InputError(f"There is no density to give at t = {time:g}; use result.marginal. {reason}")
    can_move = result.can_move_neurons
    theta, weights = (result.passive.cloud(time), None) if can_move else stored_frames(result).neurons(index)
    box, bins = covering_box(theta), max(1, int((len(theta) / _NEURONS_IN_A_BOX) ** (1 / theta.shape[1])))
    warn_of_averages(f"At t = {time:g} these are averages over {bins} boxes along each axis. {reason}")
    averages = pixel_masses(theta, box, bins, weights).ravel() / np.prod(np.ptp(box, axis=1) / bins)
    return np.append(averages, 0.0)[pixel_numbers(points, box, bins)]


def warn_of_averages(text: str) -> None:
    warnings.warn(text, AverageWarning, skip_file_prefixes=(str(Path(__file__).parent),))
