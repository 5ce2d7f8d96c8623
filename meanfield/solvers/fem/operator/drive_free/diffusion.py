"""Diffusion, Σ_j diffusion_j ∂_j² ρ, by the symmetric interior penalty method.

The penalty on a jump is (κ + κ⁺)/4 × n·M n, where ‖∇ρ·n‖² on a facet is at most κ times its share of ‖∇ρ‖² on the
cell. That is the least which is sure to be stable, and a larger one would shorten the step.
"""

import numpy as np

from meanfield.arrays import Array
from meanfield.mesh.basis import SIMPLICES
from meanfield.solvers.fem.operator.drive_free.form import Coefficients, Geometry


def coefficients(geometry: Geometry, diffusion: Array, aligned: bool) -> Coefficients:
    """Cells are `aligned` if they are boxes along the axes."""
    inverse, normals = geometry.inverse, geometry.normals
    conduction = geometry.measure[..., None, None] * (inverse * diffusion) @ inverse.swapaxes(2, 3)
    slope = np.einsum("cfdx,cfx->cfd", geometry.facet_inverse, diffusion * normals)
    area = np.linalg.norm(normals, axis=2)
    # The facet's area over the cell's volume, as if the cell were affine with the Jacobian that it has at this point.
    rule = geometry.facets
    shares = np.linalg.norm(rule.normals, axis=1).reshape(rule.sides, -1)
    thinness = area / (shares / shares.sum(axis=1, keepdims=True)).ravel() / geometry.facet_volume
    bound = trace_constant(geometry.cell, geometry.degree, normals.shape[2], aligned) * thinness
    across_facet = (np.vecdot(diffusion * normals, normals) / area)[: geometry.owned]
    penalty = (bound[: geometry.owned] + geometry.across(bound)) / 4 * across_facet / geometry.basis.weights.sum()
    return Coefficients(conduction=conduction, slope=slope, own=penalty, other=-penalty)


def trace_constant(cell: str, degree: int, dimension: int, aligned: bool) -> float:
    """κ times the cell's volume over the facet's area."""
    if cell in SIMPLICES:
        return (dimension + 1) * (degree + dimension - 1) * degree / dimension
    # Along an axis the bound is p (p + 1), at which the highest mode would not decay at all.
    return (degree + 1) ** 2 if aligned else dimension * (degree + 1) * (degree + 2)
