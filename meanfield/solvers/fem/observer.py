"""What is taken from the density at the saved times: diagnostics, non-negative cell masses and frames."""

from pathlib import Path

import numpy as np

from meanfield.arrays import Array
from meanfield.solvers.fem.space import Space
from meanfield.solvers.fem.stepper import DensityStepper

_REPAIR_SWEEPS = 24


def diagnostics(space: Space, u: Array) -> dict[str, Array]:
    """Mass, negative mass and second moments of the unlimited solution. Collective."""
    product, sums = space.grid.is_product, np.zeros(2 + len(space.grid.box))
    for piece in space.pieces():
        masses = space.point_masses(u, piece)
        in_w = masses.sum(axis=(1, 3, 4)).ravel() @ space.points[piece].reshape(-1, space.points.shape[2]) ** 2
        in_a = [np.vdot(masses.sum(axis=(0, 2)), space.axis.a**2)] if product else []
        sums += [masses.sum(), -masses.clip(max=0).sum(), *in_a, *in_w]
    sums = space.ranks.sum(sums)
    return {"mass": sums[0], "negative_mass": sums[1], "second_moment": sums[2:]}


def repaired_masses(space: Space, u: Array) -> Array:
    """The mass of each owned cell (cells, intervals of a), made non-negative with total one. Collective.

    A cell with negative mass takes what it lacks from its neighbours, in proportion to theirs. Ringing is local,
    so this keeps mass where it is; clipping would inflate the filaments at the expense of the bulk.
    """
    partition, owned = space.partition, space.owned
    mass = np.zeros((partition.local + 1, space.grid.a_cells))  # the last row is what lies beyond a wall
    mass[:owned] = space.cell_masses(u)

    def around(values: Array) -> Array:
        total = partition.exchange(values)[partition.neighbour].sum(axis=1)
        total[:, 1:] += values[:owned, :-1]
        total[:, :-1] += values[:owned, 1:]
        return total

    share, claim = np.zeros_like(mass), np.zeros_like(mass)
    for _ in range(_REPAIR_SWEEPS):
        lack = -mass[:owned].clip(max=0)
        if space.ranks.sum(lack.sum()) < 1e-5:
            break
        share[:owned] = mass[:owned].clip(0) + 1e-30  # a lack with no mass beside it spreads evenly
        claim[:owned] = lack / np.maximum(around(share), 1e-30)
        mass[:owned] += lack - share[:owned] * around(claim)
    positive = mass[:owned].clip(0)
    return positive / max(space.ranks.sum(positive.sum()), 1e-300)


def write_frame(stepper: DensityStepper, masses: Array, folder: Path) -> None:
    """Each rank writes its own cells. Collective."""
    space = stepper.space
    space.ranks.write(folder, space.partition.keys, space.stored(stepper.u, stepper.region.active) | {"mass": masses})
