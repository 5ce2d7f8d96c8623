"""The discretisation itself: against UFL, against an exact solution, and its invariants."""

import basix
import basix.ufl
import dolfinx
import numpy as np
import pytest
import ufl
from meshing import SIZES, linear_order, linear_problem, linear_solution, shuffled_grid, stepper_on
from mpi4py import MPI
from support import BIN, case

import meanfield as mf
from meanfield.mesh.basis import SIMPLICES, basis, lagrange, quadrature
from meanfield.mesh.grid import Grid, positions
from meanfield.model.rules.drive import AffineDrive
from meanfield.neurons.skeleton import skeleton
from meanfield.solvers.fem.partition import create_mesh


def walk_with(dimension):
    process = case("walk5").process if dimension < 4 else case("gridworld").process
    network = mf.Network("tanh", bias=dimension > 2)
    return mf.Problem(process, network, mf.Gaussian(np.full(dimension, 0.2), np.ones(dimension)), [0, 1])


def rate_by_ufl(problem, whole, drive, coefficients):
    """dρ/dt from plain UFL on a mesh of all of Θ, in the basis of `coefficients` (cells, basis)."""
    mesh, degree = create_mesh(whole, MPI.COMM_SELF), whole.degree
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

    velocity, normal = ufl.grad(potential), ufl.FacetNormal(mesh)
    speed = ufl.dot(ufl.avg(velocity), normal("+"))
    flux = speed * ufl.conditional(ufl.gt(speed, 0), rho("+"), rho("-"))
    dx = ufl.dx(metadata={"quadrature_degree": max(2 * degree, degree + 2)})
    weak = rho * ufl.dot(velocity, ufl.grad(test)) * dx - flux * ufl.jump(test) * ufl.dS(
        metadata={"quadrature_degree": 2 * degree}
    )
    outflow = (
        dolfinx.fem.Constant(mesh, float(problem.mesh.box is None)) * rho * ufl.max_value(ufl.dot(velocity, normal), 0)
    )
    ds = ufl.ds(metadata={"quadrature_degree": 2 * degree})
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


def rate_by_kernel(problem, grid, value, coefficients, top=1.0):
    """dρ/dt for `coefficients` (cells, basis in w, intervals, nodes in a)."""
    stepper = stepper_on(problem, grid, top=top)
    space, keys = stepper.space, stepper.space.partition.keys
    padded = np.pad(coefficients[keys], ((0, 0), (0, 0), (0, space.chunks * space.lanes - grid.a_cells), (0, 0)))
    space.by_interval(stepper.u)[:] = padded.reshape(space.by_interval(stepper.u).shape)
    stepper.region.active[:] = 0, space.chunks
    out = space.zeros()
    stepper.stage(out, stepper.u, 1.0, value)
    return space.by_interval(out - stepper.u).reshape(padded.shape)[np.argsort(keys), :, : grid.a_cells]


@pytest.fixture
def compiler_on_path(monkeypatch):
    monkeypatch.setenv("PATH", str(BIN), prepend=":")


@pytest.mark.parametrize(
    ("cell", "degree"), [("triangle", 3), ("quadrilateral", 3), ("tetrahedron", 2), ("hexahedron", 2)]
)
@pytest.mark.parametrize("soft_walls", [True, False])
def test_kernel_equals_ufl_on_a_mesh_of_all_of_theta(cell, degree, soft_walls, compiler_on_path):
    problem, grid, rng = (
        walk_with(SIZES[cell]),
        shuffled_grid(cell, 2 if SIZES[cell] == 3 else 4, 2.0, degree),
        np.random.default_rng(0),
    )
    value, u = rng.normal(size=5), rng.normal(size=(len(grid.cells), basis(cell, degree).size))
    problem = problem if soft_walls else problem.replace(mesh=mf.Mesh(box=grid.box))
    theirs = rate_by_ufl(problem, grid, problem.drive(value), u)
    np.testing.assert_allclose(
        rate_by_kernel(problem, grid, value, u[..., None, None])[..., 0, 0], theirs, atol=1e-11 * np.abs(theirs).max()
    )


@pytest.mark.parametrize(("dimension", "degree"), [(2, 3), (3, 3)])
def test_kernel_equals_ufl_on_a_product_mesh(dimension, degree, compiler_on_path):
    problem, rng = walk_with(dimension), np.random.default_rng(1)
    # Nine intervals of a: one chunk of each sign, and a part of a third; 0 lies inside an interval.
    edges = [
        np.array([-3, -2, -1.5, -1, -0.4, 0.3, 1, 1.5, 2.5, 3]),
        np.array([-2, -0.5, 1, 2]),
        np.array([-1, -0.4, 0.2, 2]),
    ][:dimension]
    grid, whole = Grid.rectilinear(edges, degree), Grid.rectilinear([edges[0], *edges], degree)
    whole = Grid(whole.cell, whole.nodes, whole.cells, None, degree)
    value, u = rng.normal(size=5), rng.normal(size=(len(whole.cells), basis(whole.cell, degree).size))
    # On a product mesh, what meets a wall returns along one axis only; walls have tests of their own.
    u[(np.abs(whole.nodes[whole.cells][..., None] - whole.box) < 1e-9).any(axis=(1, 2, 3))] = 0
    theirs = rate_by_ufl(problem, whole, problem.drive(value), u)

    def as_product(array):
        x = positions(whole.cell, whole.nodes[whole.cells], basis(whole.cell, degree).points).reshape(-1, dimension)
        cell, reference, interval, place = grid.locate(x)
        product = np.zeros((len(grid.cells), basis(grid.cell, degree).size, grid.a_cells, degree + 1))
        in_w, in_a = basis(grid.cell, degree).values(reference), basis("interval", degree).values(place[:, None])
        product[cell, in_w.argmax(axis=1), interval, in_a.argmax(axis=1)] = array.ravel()
        return product

    np.testing.assert_allclose(
        rate_by_kernel(problem, grid, value, as_product(u)), as_product(theirs), atol=1e-11 * np.abs(theirs).max()
    )


@pytest.mark.parametrize(("degree", "finest"), [(1, 4e-3), (2, 2.5e-4), (3, 1e-5), (4, 5e-7)])
def test_density_converges_at_order_degree_plus_one(degree, finest):
    order, error = linear_order("interval", degree, [24, 36, 54])
    assert degree + 0.5 < order < degree + 1.6
    assert error < finest


@pytest.mark.parametrize(("cell", "degree"), [("triangle", 1), ("triangle", 2), ("triangle", 3), ("quadrilateral", 3)])
def test_order_holds_on_shuffled_unstructured_meshes(cell, degree):
    order, _ = linear_order(cell, degree, [16, 24, 36])
    assert degree + 0.5 < order < degree + 1.6


def test_the_density_that_users_get_keeps_the_order():
    counts, errors, (value, law) = [16, 24, 36], [], linear_solution()
    points = np.random.default_rng(0).uniform(-4, 4, (20_000, 2))
    for count in counts:
        result = mf.solve(linear_problem(mesh=mf.Mesh(box=[[-8, 8]] * 2, cells=[count] * 2)))
        errors.append(np.sqrt(np.mean((result.density(1.5, points) - law.pdf(points)) ** 2)))
    assert 3.5 < -np.polyfit(np.log(counts), np.log(errors), 1)[0] < 4.6
    np.testing.assert_allclose(result.value[-1], value, atol=2e-5)


@pytest.mark.parametrize("product", [True, False])
@pytest.mark.parametrize("cell", ["triangle", "quadrilateral", "tetrahedron", "hexahedron"])
def test_mass_is_conserved_and_the_longest_step_is_stable(cell, product):
    problem = walk_with(SIZES[cell] + product)
    grid = shuffled_grid(cell, 4 if SIZES[cell] == 3 else 8, 4.5, 3, np.linspace(-5, 6, 8) if product else None)
    stepper = stepper_on(problem, grid, accuracy=np.inf)
    stepper.start()
    for _ in range(12):
        stepper.advance(1e3)
    masses = stepper.space.point_masses(stepper.u, slice(None))
    assert masses.sum() == pytest.approx(1, abs=1e-12)
    assert np.abs(masses).sum() < 1.25


@pytest.mark.parametrize("dimension", [2, 3])
def test_easing_the_highest_modes_leaves_the_others_alone(dimension):
    problem, rng = walk_with(dimension), np.random.default_rng(0)
    grid = Grid.rectilinear([np.sinh(np.linspace(-2, 2, 5))] * dimension, 3)
    space, line = basis(grid.cell, 3), basis("interval", 3)
    value, u = rng.normal(size=5), rng.normal(size=(len(grid.cells), space.size, 4, 4))
    plain, eased = (rate_by_kernel(problem, grid, value, u, top) for top in (1.0, 0.5))
    for powers in np.ndindex(*[4] * dimension):
        in_a, in_w = line.weights * line.points[:, 0] ** powers[0], space.weights * (space.points ** powers[1:]).prod(1)
        assert np.allclose(in_w @ (plain @ in_a), in_w @ (eased @ in_a), 0, 1e-12) == (max(powers) < 3)


def test_eased_steps_are_longer_and_stable():
    grid, reached = Grid.rectilinear([np.linspace(-5, 5, 13)] * 3, 3), []
    for top in 1.0, 0.5:
        stepper = stepper_on(walk_with(3).replace(rule=Steady()), grid, accuracy=np.inf, top=top)
        stepper.start()
        for _ in range(60):
            stepper.advance(1e3)
        reached.append(stepper.time)
        masses = stepper.space.point_masses(stepper.u, slice(None))
        assert masses.sum() == pytest.approx(1, abs=1e-12) and np.abs(masses).sum() < 1.6
    assert reached[1] > 1.5 * reached[0]


@pytest.mark.parametrize("product", [True, False])
def test_mass_that_is_pressed_against_a_wall_stays_bounded(product):
    problem = linear_problem().replace(rule=Steady())
    stepper = stepper_on(
        problem,
        shuffled_grid("interval" if product else "triangle", 8, 3.0, 3, np.linspace(-3, 3, 7) if product else None),
        accuracy=np.inf,
    )
    stepper.start()
    while stepper.time < 20:
        stepper.advance(20)
    masses = stepper.space.point_masses(stepper.u, slice(None))
    assert masses.sum() == pytest.approx(1, abs=1e-12)
    assert np.abs(masses).sum() < 1.5


class Steady:
    def drive(self, process):
        return AffineDrive(process, np.eye(process.size)[-1], np.zeros_like)


@pytest.mark.parametrize("cell", SIMPLICES)
@pytest.mark.parametrize("degree", range(1, 7))
def test_neighbours_share_their_facet_points_at_every_degree(cell, degree):
    from meanfield.solvers.fem.operator.tables import facets

    partition = stepper_on(walk_with(SIZES[cell]), shuffled_grid(cell, 2, 2.0, degree)).space.partition
    x = positions(cell, partition.vertices, facets(cell, degree).points)
    other = np.repeat(partition.neighbour, x.shape[1] // partition.neighbour.shape[1], axis=1)
    np.testing.assert_allclose(x[other, partition.match][other >= 0], x[other >= 0], atol=1e-12)
    assert quadrature(cell, 2 * degree)[1].min() > 0


def test_a_few_states_span_tanh_on_many_but_not_relu():
    box, rng = np.array([[-5.0, 5]] * 3), np.random.default_rng(5)
    smooth, visited = case("ring-relu", "network.activation='tanh'"), rng.normal(size=(100, 3))
    states, spread = skeleton(smooth.features, box, visited, 1e-6)
    sigma = np.tanh(smooth.process.inputs * rng.uniform(-5, 5, 500) + rng.uniform(-5, 5, 500))
    assert len(states) < 45
    assert np.abs(spread @ sigma[states] - sigma).max() < 2e-5
    assert skeleton(case("ring-relu").features, box, visited, 1e-6)[1] is None
