"""A result's entropy at the saved times, with its error."""

import warnings
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from meanfield.arrays import Array
from meanfield.passive.entropy import entropy_change, initial_entropy
from meanfield.passive.kinks import has_density
from meanfield.results.mesh.frames import MeshFrames
from meanfield.results.sources import mesh_resolves, why_neurons_cannot_move

if TYPE_CHECKING:
    from meanfield.results.result import Result


def entropy(result: "Result") -> tuple[Array, Array]:
    """Both are NaN where ν_t has no density, and also, with a warning, where the run cannot tell."""
    problem, (values, errors) = result.problem, np.full((2, len(result.time)), np.nan)
    exists = np.full(len(result.time), result.method != "particles")
    if problem is not None:
        exists &= np.where(result.time > 0, has_density(problem), problem.initial.has_density)
    if not exists.any():
        return values, errors
    if result.can_move_neurons:
        paths = result.passive.paths
        values[exists], errors[exists] = initial_entropy(paths.problem.initial)
        if (later := exists & (result.time > 0)).any():
            change, error = entropy_change(paths, result.time[later])
            values[later] += change
            errors[later] += error
    elif isinstance(result.frames, MeshFrames) and result.density_error is not None:
        for index in (index for index in np.flatnonzero(exists).tolist() if mesh_resolves(result, index)):
            values[index] = result.frames.entropy(index)
            errors[index] = _from_density_error(result.density_error[index], len(result.parameters))
    if (unknown := exists & np.isnan(values)).any():
        noisy = problem is not None and problem.equation.is_noisy
        reason = (
            "With noise, only a mesh that resolves the density gives it." if noisy else why_neurons_cannot_move(result)
        )
        text = f"The entropy is not known from t = {result.time[unknown][0]:g} on, and is given as NaN. {reason}"
        warnings.warn(text, skip_file_prefixes=(str(Path(__file__).parent),))
    return values, errors


def _from_density_error(error: float, dimension: int) -> float:
    """Mass that is out of place changes H by its log density. At worst it lies in the tail that holds that much."""
    return float(error * (dimension + np.log(2 / max(error, np.finfo(float).tiny))))
