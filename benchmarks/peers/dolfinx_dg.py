"""Plain DOLFINx: the upwind weak form in UFL on hexahedra of all of Θ, assembled as a vector, with a diagonal mass."""

import basix
import basix.ufl
import dolfinx
import numpy as np
import ufl
from dolfinx import fem, mesh
from job import race_stages, read_job
from mpi4py import MPI

# -Ofast is -O3 with leave to reorder sums, which lets the compiler vectorise them.
JIT = {"cffi_extra_compile_args": ["-Ofast", "-march=native"], "cffi_libraries": ["m"]}

job = read_job()
domain = mesh.create_box(MPI.COMM_SELF, job.box.T.copy(), job.cells.tolist(), mesh.CellType.hexahedron)
gauss = basix.ufl.element("DG", "hexahedron", job.degree, lagrange_variant=basix.LagrangeVariant.gl_centroid)
densities = fem.functionspace(domain, gauss)
# The potential a g(w) shares the density's space. One degree more, as we take, is more accurate but slower.
rho, potential = fem.Function(densities), fem.Function(densities)

# degree + 1 Gauss points a direction are the fewest that keep the order, and they are the density's nodes.
rule = {"quadrature_degree": 2 * job.degree + 1}
dx, dS = ufl.Measure("dx", domain, metadata=rule), ufl.Measure("dS", domain, metadata=rule)
phi, velocity = ufl.TestFunction(densities), ufl.grad(potential)
speed = ufl.dot(velocity, ufl.FacetNormal(domain))("+")
flux = speed * ufl.conditional(speed > 0, rho("+"), rho("-"))
transport = fem.form(rho * ufl.dot(velocity, ufl.grad(phi)) * dx - flux * ufl.jump(phi) * dS, jit_options=JIT)
mass = fem.assemble_vector(fem.form(phi * dx, jit_options=JIT)).array.copy()
rate = fem.Function(densities).x.array

# σ is tabulated once, on the distinct (w, b) among the nodes.
theta = densities.tabulate_dof_coordinates()
distinct, column = np.unique(theta[:, 1].round(9) + 1j * theta[:, 2].round(9), return_inverse=True)
sigma = np.tanh(job.x[:, None] * distinct.real + distinct.imag)
a, moment = theta[:, 0].copy(), theta[:, 0] * mass


def value():
    return sigma @ np.bincount(column, moment * rho.x.array)


def stage(V, dt):
    np.multiply(a, ((job.offset + job.coupling @ V) @ sigma)[column], out=potential.x.array)
    rate[:] = 0
    fem.assemble_vector(rate, transport)
    rho.x.array[:] += dt * rate / mass
    return value()


rho.x.array[:] = np.exp(-0.5 * ((theta / job.std) ** 2).sum(axis=1))
rho.x.array[:] /= rho.x.array @ mass
race_stages(job, value(), stage, len(mass), f"DOLFINx {dolfinx.__version__}")
