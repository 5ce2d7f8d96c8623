"""The box and the cells of a noisy problem: first from the pilot, and then from the detail that a mesh has shown."""

import numpy as np
from scipy.special import ndtri

from meanfield.arrays import Array
from meanfield.model.problem import Problem
from meanfield.solvers.fem.adapt.meshes.boxes import choose_box
from meanfield.solvers.fem.adapt.pilot import Pilot
from meanfield.solvers.fem.noisy.detail import Detail
from meanfield.solvers.fem.space import LANES

MOST_REFINEMENT = 2.5  # of a cell's width at a time: the detail says little about far narrower cells
_MOST_COARSENING = 1.25  # wider cells in the tails would ring, and leak through the companion's walls
_LEAKED_SHARE = 3e-3  # of the tolerance: the mass that noise may carry beyond a wall
_FEWEST_CELLS = 4
_FIRST_CELLS = {2: (8, 16), 3: (4, 7, 7), 4: (4, 5, 5, 5)}
_FIRST_GRADING = 1.2  # the first mesh's outermost cells are about cosh of this times as wide as those in its middle
_GRADING = 0.5  # widths change by at most this times the distance
_SAMPLES = 16  # in each old cell, at which the new widths are worked out
_WIDENING = 0.2  # of the box, added beyond a wall that mass meets
_BUSY_WALL = 0.1  # of the mass at the busiest wall


def first_box(problem: Problem, pilot: Pilot) -> Array:
    """Where the pilot's neurons go, which feel no noise, widened by as far as noise carries them against decay."""
    motion, box = problem.equation.motion, choose_box(problem, pilot, margin=0.05)
    time = pilot.time[:, None]
    memory = np.where(motion.decay > 0, -np.expm1(-2 * motion.decay * time) / (motion.decay + 1e-300), 2 * time)
    output = max(1.0, problem.network.alpha * problem.initial.std[0] / pilot.scale)
    reach = -ndtri(_LEAKED_SHARE * problem.tolerance / output) * np.sqrt(motion.diffusion * memory)  # (F, d)
    centre = pilot.weights @ pilot.theta
    ends = np.stack([pilot.theta.min(axis=1), pilot.theta.max(axis=1)]).clip(*box.T) - centre
    # A tail that the flow spreads is as Gaussian as the noise, so the two add in squares. An edge moves as a whole.
    bounded = np.isfinite([[law.support for law in part.marginals] for part in problem.initial.components]).any(axis=0)
    extent = np.where(bounded.T[:, None], np.abs(ends) + reach, np.hypot(ends, reach))
    low, high = (centre - extent[0]).min(axis=0), (centre + extent[1]).max(axis=0)
    return np.column_stack([np.minimum(box[:, 0], low), np.maximum(box[:, 1], high)])


def first_edges(problem: Problem, box: Array) -> list[Array]:
    edges = []
    for axis, ((low, high), count) in enumerate(zip(box, _FIRST_CELLS[len(box)], strict=True)):
        graded = np.sinh(np.linspace(-_FIRST_GRADING, _FIRST_GRADING, count + 1)) / np.sinh(_FIRST_GRADING)
        edges.append(_through_jumps(problem, axis, low + (high - low) * (graded + 1) / 2))
    return edges


def wanted_widths(edges: list[Array], detail: Detail, degree: int, allowed: float) -> list[Array]:
    """For each old cell, the width at which all layers of cells hold the same detail, `allowed` in all.

    A layer's detail falls as its width to the power degree + 1, and that of a whole axis as the power degree.
    """
    needs = [np.maximum(layers, 1e-300) ** (1 / (degree + 1)) for layers in detail.layers]
    # Each axis gets an equal share, since the work is the product of the axes' cells.
    counts = [need * (need.sum() * len(edges) / allowed) ** (1 / degree) for need in needs]
    return [np.diff(axis) / count for axis, count in zip(edges, counts, strict=True)]


def divide(problem: Problem, edges: list[Array], widths: list[Array], box: Array) -> list[Array]:
    """New edges across the `box`, near the `widths` that are wanted in the old cells."""
    divided = []
    for axis, (old, wanted) in enumerate(zip(edges, widths, strict=True)):
        low, high = box[axis]
        wanted = wanted.clip(np.diff(old) / MOST_REFINEMENT, np.diff(old) * _MOST_COARSENING)
        corners = np.unique([low, *old.clip(low, high), high])
        ends = np.append(np.linspace(corners[:-1], corners[1:], _SAMPLES, endpoint=False).T, high)
        x = (ends[1:] + ends[:-1]) / 2
        width = np.exp(np.interp(x, (old[1:] + old[:-1]) / 2, np.log(wanted)))
        rising = np.minimum.accumulate(width - _GRADING * x) + _GRADING * x
        falling = np.minimum.accumulate((width + _GRADING * x)[::-1])[::-1] - _GRADING * x
        passed = np.append(0, np.cumsum(np.diff(ends) / np.minimum(rising, falling)))
        # The kernel takes whole chunks of a, so a part of one would cost as much.
        multiple = LANES if axis == 0 else 1
        count = max(_FEWEST_CELLS, multiple * int(np.ceil(passed[-1] / multiple - 0.1)))
        # Rounding keeps round-off, which differs with the number of ranks, out of the mesh.
        share = (np.interp(np.linspace(0, passed[-1], count + 1), passed, ends) - low) / (high - low)
        divided.append(_through_jumps(problem, axis, low + (high - low) * np.unique(share.round(6))))
    return divided


def widened(box: Array, detail: Detail) -> Array:
    """Beyond the walls that most mass lies next to."""
    busy = np.zeros(box.shape, dtype=bool)
    busy[: len(detail.walls)] = detail.walls >= _BUSY_WALL * detail.walls.max()
    return box + busy * [-_WIDENING, _WIDENING] * np.diff(box)


def _through_jumps(problem: Problem, axis: int, edges: Array) -> Array:
    """With the nearest edge moved onto each jump of ν_0, so that the mesh holds it exactly."""
    jumps = {end for part in problem.initial.components for end in part.marginals[axis].support}
    inside, kept = sorted(jump for jump in jumps if edges[0] < jump < edges[-1]), np.ones(len(edges), dtype=bool)
    kept[[1 + np.abs(edges[1:-1] - jump).argmin() for jump in inside]] = False
    return np.union1d(edges[kept], inside)
