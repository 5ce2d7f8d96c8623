"""Weight decay: transport at the velocity b_j = −decay_j θ_j, which is upwinded by itself."""

import numpy as np

from meanfield.arrays import Array
from meanfield.mesh.basis import SIMPLICES
from meanfield.solvers.fem.operator.drive_free.form import Coefficients, Geometry
from meanfield.solvers.fem.operator.tables import SIMPLEX_MARGIN


def coefficients(geometry: Geometry, decay: Array) -> Coefficients:
    outward = np.vecdot(-decay * geometry.facet_points, geometry.normals[: geometry.owned])
    drift = geometry.measure[..., None] * _in_reference(geometry, decay)
    return Coefficients(drift=drift, own=outward.clip(min=0), other=outward.clip(max=0))


def crossing_rate(geometry: Geometry, decay: Array) -> float:
    """The most cells that it carries mass across in unit time."""
    velocity = _in_reference(geometry, decay)
    crossing = np.abs(velocity).sum(axis=2)
    if geometry.cell in SIMPLICES:
        crossing = SIMPLEX_MARGIN * (crossing + np.abs(velocity.sum(axis=2))) / 2
    return float(crossing.max(initial=0))


def _in_reference(geometry: Geometry, decay: Array) -> Array:
    return np.einsum("cqdx,cqx->cqd", geometry.inverse, -decay * geometry.points)
