"""Our scheme in JAX under `jit`: sum-factorised upwind DG on Gauss nodes, on a Cartesian mesh.

Unknowns are (node in a, node in w, node in b, cell in w, cell in b, cell in a). With the nodes in front and the small
sums written out, XLA fuses them into loops that vectorise along a.
"""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from job import race_stages, read_job
from lattice import Lattice, lagrange_polynomials

jax.config.update("jax_enable_x64", True)
job = read_job()
lattice = Lattice(job)
points, weights = np.polynomial.legendre.leggauss(job.degree + 1)
points, weights = (points + 1) / 2, weights / 2
shapes, nodes = lagrange_polynomials(points), len(points)
ends = np.array([[p(end) for p in shapes] for end in (0, 1)])
# From the fluxes at the nodes and through the two ends to the rates at the nodes.
weak = np.column_stack([[p.deriv()(points) * weights for p in shapes], ends[0], -ends[1]]) / weights[:, None]
CELL_AXES = (4, 2, 3)  # of a, w and b, in the slice for one node


def sampler(k, places, order=0):
    """From the lattice's nodes along parameter k to a derivative at `places` in each cell: (places, cells, nodes)."""
    local = np.array([p.deriv(order)(places) for p in lattice.shapes]).T / lattice.widths[k] ** order
    matrix = np.zeros((len(places), job.cells[k], lattice.shape[k - 1]))
    for cell in range(job.cells[k]):
        matrix[:, cell, cell * lattice.degree : (cell + 1) * lattice.degree + 1] = local
    return matrix


at_w, at_b = sampler(1, points), sampler(2, points)
slope_w, slope_b = (sampler(k, np.append(points, 1), 1) for k in (1, 2))  # at the nodes, then at the upper face
a, w, b = (job.box[k, 0] + lattice.widths[k] * (np.arange(job.cells[k]) + points[:, None]) for k in range(3))
volumes = np.einsum("i,j,k->ijk", weights, weights, weights)[..., None, None, None] * lattice.widths.prod()
a = a[:, None, None, None, None, :]


def combine(row, parts):
    return sum(float(factor) * part for factor, part in zip(row, parts, strict=True))


def transport(rho, k, speeds, at_face):
    """−∂(ρ v) along parameter k, for v at each node in that direction and at the cells' upper faces."""
    parts, axis = jnp.unstack(rho, axis=k), CELL_AXES[k]
    count = int(job.cells[k])

    def cut(array, start):
        return jax.lax.slice_in_dim(array, start, start + count - 1, axis=axis)

    speed = cut(jnp.broadcast_to(at_face, parts[0].shape), 0)
    flux = speed * jnp.where(speed > 0, cut(combine(ends[1], parts), 0), cut(combine(ends[0], parts), 1))
    walled = [jnp.pad(flux, [side if n == axis else (0, 0) for n in range(5)]) for side in ((1, 0), (0, 1))]
    fluxes = [v * part for v, part in zip(speeds, parts, strict=True)] + walled
    columns = weak.T.reshape(nodes + 2, *(nodes if n == k else 1 for n in range(6))) / lattice.widths[k]
    return sum(column * jnp.expand_dims(flux, k) for column, flux in zip(columns, fluxes, strict=True))


def value(rho, table):
    moments = sum(jnp.unstack((volumes * a) * rho)).sum(axis=-1)
    return table @ jnp.einsum("jkxy,jxm,kyn->mn", moments, at_w, at_b).ravel()


@partial(jax.jit, donate_argnums=0, keep_unused=True)  # the result goes into `_room`, as fresh pages are slow
def advance(_room, rho, table, V, dt):
    nodal = ((job.offset + job.coupling @ V) @ table).reshape(lattice.shape)
    g, along_w, along_b = (
        jnp.einsum("mn,jxm,kyn->jkxy", nodal, *pair)[None, ..., None]
        for pair in ((at_w, at_b), (slope_w, at_b), (at_w, slope_b))
    )
    *in_w, face_w = jnp.unstack(a * along_w, axis=1)
    *in_b, face_b = jnp.unstack(a * along_b, axis=2)
    rate = transport(rho, 0, [g[0]] * nodes, g[0]) + transport(rho, 1, in_w, face_w) + transport(rho, 2, in_b, face_b)
    new = rho + dt * rate
    return new, value(new, table)


def stage(V, dt):
    global rho, room
    (rho, V), room = advance(room, rho, table, V, dt), rho
    return np.asarray(V)


squares = (
    (a / job.std[0]) ** 2 + (w[:, None, :, None, None] / job.std[1]) ** 2 + (b[:, None, :, None] / job.std[2]) ** 2
)
initial = np.exp(-squares / 2)
rho, table = jnp.asarray(initial / (initial * volumes).sum()), jnp.asarray(lattice.table)
room = jnp.zeros_like(rho)
race_stages(job, np.asarray(jax.jit(value)(rho, table)), stage, rho.size, f"JAX {jax.__version__}")
