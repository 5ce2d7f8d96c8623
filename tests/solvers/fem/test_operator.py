"""The operator: against the same weak form in UFL, and what it conserves."""

import basix
import basix.ufl
import dolfinx
import numpy as np
import pytest
import ufl
from hypothesis import given
from hypothesis import strategies as st
from meshing import SIZES, rate_by_kernel, shuffled_grid, stepper_on, walk_with
from mpi4py import MPI
from support import BIN, case

import meanfield as mf
from meanfield.mesh.basis import SIMPLICES, basis, lagrange, quadrature
from meanfield.mesh.grid import Grid, positions
from meanfield.neurons.skeleton import skeleton
from meanfield.solvers.fem.operator.sigma import RunningSums, Table, at_nodes
from meanfield.solvers.fem.operator.tables import facets
from meanfield.solvers.fem.partition import create_mesh

CELLS = [("triangle", 3), ("quadrilateral", 3), ("tetrahedron", 2), ("hexahedron", 2)]
RATES = {"output_rate": 0.7, "inner_rate": 1.6}
DYNAMICS = {
    "plain": mf.Dynamics(),
    "decay": mf.Dynamics(decay=0.3, **RATES),
    "noise": mf.Dynamics(noise=0.2, decay=0.3, **RATES),
}


def learning_form(potential, rates, rho, test, dx, dS):
    """Transport, at the speed of the cell that the mass leaves."""
    velocity, normal = ufl.elem_mult(rates, ufl.grad(potential)), ufl.FacetNormal(dx.ufl_domain())
    own, other = (ufl.dot(velocity(side), normal("+")) for side in "+-")
    flux = ufl.conditional(own + other > 0, ufl.max_value(own, 0) * rho("+"), ufl.min_value(other, 0) * rho("-"))
    outflow = rho * ufl.max_value(ufl.dot(velocity, normal), 0)
    return rho * ufl.dot(velocity, ufl.grad(test)) * dx - flux * ufl.jump(test) * dS, outflow


def decay_form(decay, rho, test, dx, dS):
    velocity = -ufl.elem_mult(decay, ufl.SpatialCoordinate(dx.ufl_domain()))
    speed = ufl.dot(velocity, ufl.FacetNormal(dx.ufl_domain()))("+")
    flux = speed * ufl.conditional(speed > 0, rho("+"), rho("-"))
    return rho * ufl.dot(velocity, ufl.grad(test)) * dx - flux * ufl.jump(test) * dS


def diffusion_form(diffusion, rho, test, dx, dS, grid, aligned):
    mesh, p, size = dx.ufl_domain(), grid.degree, grid.nodes.shape[1]
    matrix, normal = ufl.diag(diffusion), ufl.FacetNormal(mesh)
    if grid.cell in SIMPLICES:
        bound = (size + 1) * p * (p + size - 1) / size * ufl.FacetArea(mesh) / ufl.CellVolume(mesh)
    else:
        across = ufl.Jacobian(mesh).T * normal
        bound = ((p + 1) ** 2 if aligned else size * (p + 1) * (p + 2)) / ufl.sqrt(ufl.dot(across, across))
    penalty = ufl.avg(bound) / 2 * ufl.dot(normal, matrix * normal)("+")
    on_facets = (
        ufl.dot(ufl.avg(matrix * ufl.grad(rho)), ufl.jump(test, normal))
        + ufl.dot(ufl.avg(matrix * ufl.grad(test)), ufl.jump(rho, normal))
        - penalty * ufl.jump(rho) * ufl.jump(test)
    )
    return on_facets * dS - ufl.dot(matrix * ufl.grad(rho), ufl.grad(test)) * dx


def rate_by_ufl(problem, whole, drive, coefficients, soft_walls, aligned=False):
    """dρ/dt from plain UFL on a mesh of all of Θ, in the basis of `coefficients` (cells, basis)."""
    mesh, degree, dynamics = create_mesh(whole, MPI.COMM_SELF), whole.degree, problem.dynamics
    order, ours = mesh.topology.original_cell_index, basis(whole.cell, degree)
    space = dolfinx.fem.functionspace(mesh, ("DG", degree))
    to_theirs = ours.values(space.element.interpolation_points)
    rho, test = dolfinx.fem.Function(space), ufl.TestFunction(space)
    rho.x.array[space.dofmap.list] = coefficients[order] @ to_theirs.T
    potential = dolfinx.fem.Function(
        dolfinx.fem.functionspace(mesh, basix.ufl.wrap_element(lagrange(whole.cell, degree + 1)))
    )
    inputs = np.column_stack([problem.process.inputs, np.ones(problem.process.size)])[:, : problem.dimension - 1]
    potential.interpolate(lambda x: x[0] * (drive @ np.tanh(inputs @ x[1 : problem.dimension])))

    rates = np.array([dynamics.output_rate, *[dynamics.inner_rate] * (problem.dimension - 1)])
    gain, decay, diffusion = (dolfinx.fem.Constant(mesh, rates * k) for k in (1.0, dynamics.decay, dynamics.noise))
    dx = ufl.dx(mesh, metadata={"quadrature_degree": max(2 * degree, degree + 2)})
    dS, ds = (measure(mesh, metadata={"quadrature_degree": 2 * degree}) for measure in (ufl.dS, ufl.ds))
    weak, outflow = learning_form(potential, gain, rho, test, dx, dS)
    weak += decay_form(decay, rho, test, dx, dS) + diffusion_form(diffusion, rho, test, dx, dS, whole, aligned)
    outflow *= dolfinx.fem.Constant(mesh, float(soft_walls))
    options = {"cffi_extra_compile_args": ["-O0"]}
    per_cell = ufl.TestFunction(constants := dolfinx.fem.functionspace(mesh, ("DG", 0)))
    load, lost, volume = (
        dolfinx.fem.assemble_vector(dolfinx.fem.form(form, jit_options=options)).array
        for form in (weak - outflow * test * ds, outflow * per_cell * ds, per_cell * dx)
    )
    mass = dolfinx.fem.assemble_matrix(dolfinx.fem.form(ufl.TrialFunction(space) * test * dx, jit_options=options))
    rate = np.empty_like(coefficients)
    nodal = np.linalg.solve(mass.to_dense(), load)[space.dofmap.list] + (lost / volume)[constants.dofmap.list]
    rate[order] = nodal @ np.linalg.inv(to_theirs).T
    return rate


@pytest.fixture
def compiler_on_path(monkeypatch):
    monkeypatch.setenv("PATH", str(BIN), prepend=":")


@pytest.mark.parametrize(("cell", "degree"), CELLS)
@pytest.mark.parametrize(("terms", "soft_walls"), [("plain", True), ("plain", False), ("noise", True)])
def test_kernel_equals_ufl_on_a_mesh_of_all_of_theta(cell, degree, terms, soft_walls, compiler_on_path):
    problem, rng = walk_with(SIZES[cell], dynamics=DYNAMICS[terms]), np.random.default_rng(0)
    grid = shuffled_grid(cell, 2 if SIZES[cell] == 3 else 4, 2.0, degree)
    value, u = rng.normal(size=5), rng.normal(size=(len(grid.cells), basis(cell, degree).size))
    theirs = rate_by_ufl(problem, grid, problem.drive(value), u, soft_walls)
    ours = rate_by_kernel(problem, grid, value, u[..., None, None], soft_walls=soft_walls)[..., 0, 0]
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-11 * np.abs(theirs).max())


@pytest.mark.parametrize("terms", DYNAMICS)
@pytest.mark.parametrize(("dimension", "degree"), [(2, 3), (3, 3)])
def test_kernel_equals_ufl_on_a_product_mesh(dimension, degree, terms, compiler_on_path):
    problem, rng = walk_with(dimension, dynamics=DYNAMICS[terms]), np.random.default_rng(1)
    # Nine intervals of a: one chunk of each sign, and a part of a third; 0 lies inside an interval.
    edges = [
        np.array([-3, -2, -1.5, -1, -0.4, 0.3, 1, 1.5, 2.5, 3]),
        np.array([-2, -0.5, 1, 2]),
        np.array([-1, -0.4, 0.2, 2]),
    ][:dimension]
    grid, whole = Grid.rectilinear(edges, degree), Grid.rectilinear([edges[0], *edges], degree)
    whole = Grid(whole.cell, whole.nodes, whole.cells, None, degree)
    value, u = rng.normal(size=5), rng.normal(size=(len(whole.cells), basis(whole.cell, degree).size))
    theirs = rate_by_ufl(problem, whole, problem.drive(value), u, False, aligned=True)

    def as_product(array):
        x = positions(whole.cell, whole.nodes[whole.cells], basis(whole.cell, degree).points).reshape(-1, dimension)
        cell, reference, interval, place = grid.locate(x)
        product = np.zeros((len(grid.cells), basis(grid.cell, degree).size, grid.a_cells, degree + 1))
        in_w, in_a = basis(grid.cell, degree).values(reference), basis("interval", degree).values(place[:, None])
        product[cell, in_w.argmax(axis=1), interval, in_a.argmax(axis=1)] = array.ravel()
        return product

    np.testing.assert_allclose(
        rate_by_kernel(problem, grid, value, as_product(u), soft_walls=False),
        as_product(theirs),
        rtol=0,
        atol=1e-11 * np.abs(theirs).max(),
    )


@pytest.mark.parametrize("terms", ["plain", pytest.param("noise", marks=pytest.mark.full)])
@pytest.mark.parametrize("product", [True, False])
@pytest.mark.parametrize("cell", ["triangle", "quadrilateral", "tetrahedron", "hexahedron"])
def test_mass_is_conserved_and_the_longest_step_is_stable(cell, product, terms):
    problem = walk_with(SIZES[cell] + product, dynamics=DYNAMICS[terms])
    grid = shuffled_grid(cell, 4 if SIZES[cell] == 3 else 8, 4.5, 3, np.linspace(-5, 6, 8) if product else None)
    stepper = stepper_on(problem, grid, accuracy=np.inf)
    stepper.stabilised.longest = 0.0
    stepper.start()
    for _ in range(12):
        stepper.advance(1e3)
    masses = stepper.space.point_masses(stepper.u, slice(None))
    assert masses.sum() == pytest.approx(1, abs=1e-12)
    assert np.abs(masses).sum() < 1.25


@given(st.integers(0, 2**32), st.sampled_from(["quadrilateral", "triangle"]))
def test_diffusion_is_symmetric_and_only_ever_smooths(seed, cell):
    rng = np.random.default_rng(seed)
    problem = walk_with(3, dynamics=mf.Dynamics(noise=1.0, inner_rate=rng.uniform(0.1, 10)))
    grid = shuffled_grid(cell, 3, 2.0, 3, np.cumsum(rng.uniform(0.05, 2, 7)) - 3, jitter=rng.choice([0, 0.3]))
    space, value = stepper_on(problem, grid).space, problem.process.true_value  # at which there is no drive
    mass = space.mass[np.argsort(space.partition.keys), :, None, None] * space.a_weights
    u, v = rng.normal(size=(2, *mass.shape))
    on_u, on_v = (mass * rate_by_kernel(problem, grid, value, x) for x in (u, v))
    assert np.vdot(v, on_u) == pytest.approx(np.vdot(u, on_v), abs=1e-10 * np.abs(on_u).sum())
    assert np.vdot(u, on_u) < 0
    constant = (space.integrals / space.mass)[np.argsort(space.partition.keys), :, None, None] * np.ones_like(u)
    assert np.abs(rate_by_kernel(problem, grid, value, constant)).max() < 1e-11 * np.abs(on_u / mass).max()


@pytest.mark.parametrize("cell", SIMPLICES)
@pytest.mark.parametrize("degree", range(1, 7))
def test_neighbours_share_their_facet_points_at_every_degree(cell, degree):
    partition = stepper_on(walk_with(SIZES[cell]), shuffled_grid(cell, 2, 2.0, degree)).space.partition
    x = positions(cell, partition.vertices, facets(cell, degree).points)
    other = np.repeat(partition.neighbour, x.shape[1] // partition.neighbour.shape[1], axis=1)
    np.testing.assert_allclose(x[other, partition.match][other >= 0], x[other >= 0], atol=1e-12)
    assert quadrature(cell, 2 * degree)[1].min() > 0


def test_a_few_states_span_tanh_on_many_but_not_relu():
    box, rng = np.array([[-5.0, 5]] * 3), np.random.default_rng(5)
    smooth, visited = case("ring-relu", "network.activation='tanh'"), rng.normal(size=(100, 3))
    states, expansion = skeleton(smooth.features, box, visited, 1e-6)
    sigma = np.tanh(smooth.process.inputs * rng.uniform(-5, 5, 500) + rng.uniform(-5, 5, 500))
    assert len(states) < 45
    assert np.abs(expansion @ sigma[states] - sigma).max() < 2e-5
    assert skeleton(case("ring-relu").features, box, visited, 1e-6)[1] is None


@pytest.mark.parametrize("is_product", [True, False])
def test_running_sums_stand_for_the_table_of_relu(is_product):
    features, rng = case("ring-relu").features, np.random.default_rng(0)
    nodes, weights, c = rng.normal(size=(50, 3 - is_product)), rng.normal(size=50), rng.normal(size=700)
    table, sums = Table(features, nodes, is_product), at_nodes(features, nodes, is_product)
    assert isinstance(sums, RunningSums)
    np.testing.assert_allclose(sums.over_nodes(weights), table.over_nodes(weights), atol=1e-11)
    np.testing.assert_allclose(sums.over_states(c), table.over_states(c), atol=1e-11)
