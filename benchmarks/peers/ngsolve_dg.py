"""NGSolve's matrix-free DG in its fastest form: `geom_free` on tetrahedra, with neighbours' values from a trace space.

That form wants the velocity as a Piola-mapped field. The mesh repeats one cube and the velocity is affine in a, so
small tables made on that cube give the field, and V, at little cost beside the transport.
"""

from itertools import permutations, product

import ngsolve as ng
import numpy as np
from job import race_stages, read_job
from lattice import Lattice
from netgen import meshing

ng.SetNumThreads(1)
job = read_job()
lattice = Lattice(job)
corner, widths, layers = job.box[:, 0], lattice.widths, int(job.cells[0])


def spaces(cells):
    """For the density and the velocity, on cubes of six tetrahedra in C order."""
    numbers = np.arange(np.prod(cells + 1)).reshape(cells + 1)
    strides = np.array(numbers.strides) // numbers.itemsize
    paths = [(np.r_[0, strides[list(axes)].cumsum()], np.eye(3)[list(axes)]) for axes in permutations(range(3))]
    cube = [path[[1, 0, 2, 3]] if np.linalg.det(moves) > 0 else path for path, moves in paths]  # one orientation
    mesh = meshing.Mesh(dim=3)
    mesh.AddPoints(np.ascontiguousarray(corner + widths * np.indices(cells + 1).reshape(3, -1).T))
    tetrahedra = (numbers[:-1, :-1, :-1].reshape(-1, 1, 1) + cube).reshape(-1, 4).astype(np.int32)
    mesh.AddElements(dim=3, index=mesh.AddRegion("box", dim=3), data=tetrahedra, base=0)
    mesh, options = ng.Mesh(mesh), {"order": job.degree, "all_dofs_together": True}
    return ng.L2(mesh, **options), ng.VectorL2(mesh, piola=True, **options)


def cube_tables():
    """Each lattice shape function's velocity and moment of a, on the first cube and as the change per layer of a."""
    scalars, vectors = spaces(np.ones(3, dtype=int))
    field, a, w, b = ng.GridFunction(vectors), ng.x, ng.y, ng.z
    in_w, in_b = (
        [sum(float(c) * ((x - corner[k]) / widths[k]) ** n for n, c in enumerate(p.coef)) for p in lattice.shapes]
        for k, x in ((1, w), (2, b))
    )
    velocities, moments = [], []
    for along_a, factor in ((1, a), (0, float(widths[0]))):
        for g in (first * second for first, second in product(in_w, in_b)):
            field.Set(ng.CF((along_a * g, factor * g.Diff(w), factor * g.Diff(b))), bonus_intorder=6)
            velocities.append(field.vec.FV().NumPy().copy())
            form = ng.LinearForm(factor * g * scalars.TestFunction() * ng.dx(bonus_intorder=6)).Assemble()
            moments.append(form.vec.FV().NumPy().copy())
    count = len(lattice.shapes) ** 2
    return np.reshape(velocities, (2, count, 3, -1)).transpose(2, 0, 1, 3).copy(), np.reshape(moments, (2, count, -1))


def compiled(integrand):
    return integrand.Compile(realcompile=True, wait=True)  # needs a C++ compiler


to_velocity, to_moments = cube_tables()
layer = np.column_stack([np.ones(layers), np.arange(layers)])
windows = np.lib.stride_tricks.sliding_window_view(
    np.arange(np.prod(lattice.shape)).reshape(lattice.shape), (lattice.degree + 1,) * 2
)
nodes = windows[:: lattice.degree, :: lattice.degree].reshape(-1, to_moments.shape[1])  # of each column of cubes

densities, velocities = spaces(job.cells)
traces = ng.FacetFESpace(densities.mesh, order=job.degree)
both = densities * traces
rho, velocity = ng.GridFunction(densities), ng.GridFunction(velocities)
(inner, both_sides), phi = both.TrialFunction(), densities.TestFunction()
speed = velocity * ng.specialcf.normal(3)
form = ng.BilinearForm(trialspace=both, testspace=densities, geom_free=True, nonassemble=True)
form += compiled(inner * velocity * ng.grad(phi)) * ng.dx
# Mass may leave through the walls, where there is next to none.
form += compiled(-speed * ng.IfPos(speed, inner, both_sides - inner) * phi) * ng.dx(element_boundary=True)
transport = form.mat @ (both.embeddings[0] + both.embeddings[1] @ densities.TraceOperator(traces, False))
inverse_mass = ng.BilinearForm(densities.TrialFunction() * phi * ng.dx, diagonal=True).Assemble().mat.Inverse()
rate = rho.vec.CreateVector()


def value():
    columns = (layer.T @ rho.vec.FV().NumPy().reshape(layers, -1)).reshape(2, len(nodes), -1)
    return lattice.value(nodes, (columns @ to_moments.swapaxes(1, 2)).sum(axis=0))


def update_velocity(V):
    columns = (lattice.g(V)[nodes] @ to_velocity).reshape(3, 2, -1)
    np.matmul(layer, columns, out=velocity.vec.FV().NumPy().reshape(3, layers, -1))


def move(dt):
    rate.data = transport * rho.vec
    rho.vec.data += dt * inverse_mass * rate


def stage(V, dt):
    update_velocity(V)
    move(dt)
    return value()


exponent = sum((x / std) * (x / std) for x, std in zip((ng.x, ng.y, ng.z), job.std.tolist(), strict=True))
rho.Set(ng.exp(-exponent / 2) / float((2 * np.pi) ** 1.5 * job.std.prod()))
start = value()
parts = {"transport": lambda: move(0.0), "velocity": lambda: update_velocity(start), "V": value}
race_stages(job, start, stage, densities.ndof, f"NGSolve {ng.__version__}", **parts)
