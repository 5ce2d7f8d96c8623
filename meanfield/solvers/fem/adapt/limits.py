"""Where a mesh cannot be used, and where it is not worth its cost. Asking starts no MPI."""

from meanfield.model.problem import Mesh, Problem

MAX_DIMENSION = 4  # DOLFINx meshes three, and a is the fourth
MAX_OUTPUTS = 20_000  # σ is tabulated on every node for each
USUAL_MESH_SECONDS = 3.0  # nominal, for the progress bar until a pilot has said more
_FAIR_WAIT, _FAIR_RATIO = 17.0, 2.5  # a density on a mesh is worth a short wait, but not a long one
FAIR_PILOT = 30.0  # nominal seconds. A mesh costs many times its pilot, so after a dearer one it is never fair.


def refusal(problem: Problem) -> str:
    """Why there can be no mesh, as a clause, or else nothing."""
    if problem.dimension > MAX_DIMENSION:
        return f"Θ has {problem.dimension} dimensions, and a mesh handles {MAX_DIMENSION}"
    if (size := problem.equation.size) > MAX_OUTPUTS:
        kind = "states" if size == problem.process.size else "state-action pairs"
        return f"The process has {size:,} {kind}, and a mesh handles {MAX_OUTPUTS:,}"
    if not problem.initial.has_density:
        return "The initial law has a spread of 0, so it has no density for a mesh to hold"
    return ""


def is_given(mesh: Mesh) -> bool:
    """Whether the user has chosen any of its geometry."""
    return any(part is not None for part in (mesh.box, mesh.cells, mesh.file))


def fair_seconds(alone: float) -> float:
    """All the nominal seconds that the default may spend on its way to a mesh, where characteristics take `alone`."""
    return _FAIR_WAIT + _FAIR_RATIO * alone
