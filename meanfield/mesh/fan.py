"""A mesh of rings and rays for two inner weights, and rays that fit it to ReLU's kinks.

Neurons gather on a kink and slide along it. Each kink therefore runs down the middle of a thin wedge of cells. It must
not lie on a facet: mass that is pressed against a facet from both sides has moments that fall for ever. The two kinks
that bound the dead directions, where σ = 0 on every state, are the exception. Mass crosses them once, and stays.
"""

import math

import numpy as np

from meanfield.arrays import Array
from meanfield.mesh.grid import Grid

WIDEST_SECTOR = 0.5  # radians; two of them make a cell at the centre
_SLIVER = 1.5  # wedges that are less than this many widths apart share a side, since a cell between would be thinner
_BULGE = 0.6  # how far a central cell's outer corner stands out, over its half width, so that it is not flat
_SAME_ANGLE = 1e-9
# A cubic through a kink in the middle of a cell is a parabola. The velocity is then linear, and cannot oscillate.
KINK_INTERPOLANT_DEGREE = 3


def kink_angles(inputs: Array) -> Array:
    """The directions of w in [0, 2π) at which w·s = 0 for a row s of `inputs` (S, 2), in order."""
    s = inputs[inputs.any(axis=1)]
    lines = np.sort(np.arctan2(s[:, 0], -s[:, 1]) % np.pi)
    lines = lines[np.diff(lines, append=lines[:1] + np.pi) > _SAME_ANGLE]
    return np.concatenate([lines, lines + np.pi])


def fitted_rays(inputs: Array, wedge: float, sector: float = WIDEST_SECTOR) -> Array:
    """An even number of increasing angles that span one turn, with wedges of about `wedge` radians on the kinks.

    Between the wedges, no two are more than `sector` apart.
    """
    kinks = kink_angles(inputs)
    middles = kinks + np.diff(kinks, append=kinks[0] + 2 * np.pi) / 2
    dead = np.flatnonzero((inputs @ _directions(middles).T <= 0).all(axis=0) & (middles - kinks > wedge / 2))
    # Start the turn after the dead directions or else after the widest gap, so that no wedge straddles the start.
    first = 1 + (dead[0] if len(dead) else int(np.argmax(middles - kinks)))
    kinks = np.concatenate([kinks[first:], kinks[:first] + 2 * np.pi])
    if len(dead):
        inner = kinks[(kinks > kinks[0] + wedge / 2) & (kinks < kinks[-1] - wedge / 2)]
        sites = [(kinks[0], 0.0), *((centre, wedge / 2) for centre in _centres(inner, wedge)), (kinks[-1], 0.0)]
    else:
        sites = [(centre, wedge / 2) for centre in _centres(kinks, wedge)]
    rays = [angle for angle, half in sites if not half]
    for (low, after), (high, before) in zip(sites, [*sites[1:], (sites[0][0] + 2 * np.pi, sites[0][1])], strict=True):
        if high - low > after + before + (_SLIVER - 1) * wedge:
            between = np.linspace(low + after, high - before, math.ceil((high - before - low - after) / sector) + 1)
            rays += list(between[int(not after) : None if before else -1])
        elif after and before:
            rays.append((low + high) / 2)
    angles = np.sort(rays)
    if len(angles) % 2:
        gaps = np.diff(angles, append=angles[0] + 2 * np.pi)
        angles = np.sort([*angles, angles[gaps.argmax()] + gaps.max() / 2])
    return angles


def fan(a_edges: Array, radii: Array, rays: Array, degree: int) -> Grid:
    """Quadrilaterals between the `rays` and the rings of these `radii`. Those at the centre span two sectors each."""
    count, here = len(rays), np.arange(len(rays))
    after, origin = (here + 1) % count, len(radii) * count
    nodes = radii[:, None, None] * _directions(rays)
    # A central cell is a symmetric kite. Were its outer corner on its ray, a kink could run along its side.
    half = np.diff(rays[::2], append=rays[0] + 2 * np.pi) / 2
    nodes[0, 1::2] = (radii[0] * (1 + _BULGE * half))[:, None] * _directions(rays[::2] + half)
    rings = [np.column_stack([here, here + count, after, after + count]) + k * count for k in range(len(radii) - 1)]
    kites = np.column_stack([np.full(count // 2, origin), here[::2], after[1::2], here[1::2]])
    points = np.vstack([nodes.reshape(-1, 2), np.zeros(2)])
    return Grid("quadrilateral", points, np.vstack([kites, *rings]), a_edges, degree)


def _centres(kinks: Array, wedge: float) -> list[float]:
    """Kinks within half a wedge of each other share one."""
    groups: list[list[float]] = []
    for kink in kinks:
        if groups and kink - groups[-1][0] < wedge / 2:
            groups[-1].append(kink)
        else:
            groups.append([kink])
    return [(group[0] + group[-1]) / 2 for group in groups]


def _directions(angles: Array) -> Array:
    return np.column_stack([np.cos(angles), np.sin(angles)])
