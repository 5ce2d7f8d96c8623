"""ν_t at points."""

from meanfield.results.mesh.frames import MeshFrames

__all__ = ["MeshFrames"]
