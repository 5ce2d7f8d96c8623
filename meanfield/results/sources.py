"""Where a result's knowledge of ν_t comes from."""

from enum import StrEnum
from typing import TYPE_CHECKING

from meanfield.errors import InputError
from meanfield.results.frames import Frames
from meanfield.results.mesh.frames import MeshFrames

if TYPE_CHECKING:
    from meanfield.results.result import Result


class Source(StrEnum):
    MESH = "mesh"
    PASSIVE = "passive neurons"  # moved through the run's drive
    NEURONS = "neurons"  # the run's own


def best_source(result: "Result", index: int) -> Source:
    """The mesh while it resolves the density, then passive neurons, and without those whatever the run stored."""
    if result.can_move_neurons and not mesh_resolves(result, index):
        return Source.PASSIVE
    return Source.MESH if isinstance(stored_frames(result), MeshFrames) else Source.NEURONS


def mesh_resolves(result: "Result", index: int) -> bool:
    until = result.density_valid_until
    return isinstance(result.frames, MeshFrames) and until is not None and result.time[index] <= until


def stored_frames(result: "Result") -> Frames:
    if result.frames is None:
        raise InputError(
            f"The {result.method} method has no density and no neurons. Solve with fem or characteristics to get them."
        )
    return result.frames


def mesh_frames(result: "Result") -> MeshFrames:
    if not isinstance(result.frames, MeshFrames):
        raise InputError(f"This result is from the {result.method} method, which has no mesh. Solve with fem for one.")
    return result.frames


def why_neurons_cannot_move(result: "Result") -> str:
    """With the remedy, for a result that cannot."""
    problem = result.problem
    if problem is not None and problem.equation.is_noisy:
        return "With noise, a neuron's path is random. Solve with particles to see some."
    if problem is not None and problem.network.layers > 1:
        return "In a deep network, no single drive moves the neurons. result.neurons gives those of the first layer."
    if result.drive_history is not None:
        return (
            "The problem holds Python code, which a run folder does not keep. "
            "Give it back with dataclasses.replace(result, problem=problem)."
        )
    return "This run did not keep its drive. Solve again with fem or characteristics, which do."
