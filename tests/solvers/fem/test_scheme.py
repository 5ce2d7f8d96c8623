"""The scheme: its order against an exact solution, and each of its devices."""

from dataclasses import asdict

import numpy as np
import pytest
from meshing import (
    PLAIN,
    Steady,
    l2_error,
    linear_order,
    linear_problem,
    linear_solution,
    rate_by_kernel,
    run_to,
    shuffled_grid,
    stepper_on,
    walk_with,
)

import meanfield as mf
from meanfield.mesh.basis import basis
from meanfield.mesh.grid import Grid
from meanfield.solvers.fem.adapt.planning import make_plan
from meanfield.solvers.fem.adapt.policy import Freedom
from meanfield.stepping.ending import Breakdown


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
        errors.append(np.sqrt(np.mean((result.mesh_density(1.5, points) - law.pdf(points)) ** 2)))
    assert 3.5 < -np.polyfit(np.log(counts), np.log(errors), 1)[0] < 4.6
    np.testing.assert_allclose(result.value[-1], value, atol=2e-5)


def test_the_default_scheme_keeps_the_order():
    """With all devices, in the amounts that the solver gives them at a tolerance that falls with the cells."""
    counts, errors, (value, law) = [24, 36, 54], [], linear_solution()
    for count in counts:
        problem, grid = linear_problem(tolerance=1e-6 * (24 / count) ** 6), square(8, count)
        plan = make_plan("mesh", problem, grid, problem.times, np.abs(value).max(), Freedom.EVERYTHING, retry=1)
        assert plan.scheme == mf.Scheme() and plan.slowed > 0 and plan.frozen_mass > 0
        amounts = {"slowed": plan.slowed, "frozen_mass": plan.frozen_mass}
        stepper = started(problem, grid, amounts=amounts, **asdict(plan.scheme))
        errors.append(l2_error(run_to(stepper, 1.5), law.pdf))
    assert 3.5 < -np.polyfit(np.log(counts), np.log(errors), 1)[0] < 4.6
    assert errors[-1] < 2e-5
    np.testing.assert_allclose(stepper.output, value, atol=1e-7)


def square(half_width, count, dimension=2):
    return Grid.rectilinear([np.linspace(-half_width, half_width, count + 1)] * dimension, 3)


def started(*arguments, **options):
    stepper = stepper_on(*arguments, **options)
    stepper.start()
    return stepper


def test_slowing_lengthens_the_steps_and_costs_little():
    plain, slowed = (
        run_to(started(linear_problem(), square(16, 40), accuracy=1e-5, slowing=on, amounts={"slowed": 1e-5}), 1.5)
        for on in (False, True)
    )
    assert slowed.state.stages < 0.5 * plain.state.stages
    assert slowed.region.pace.min() < plain.region.pace.min() == 1
    assert slowed.space.total_mass(slowed.u) == pytest.approx(1, abs=1e-12)
    np.testing.assert_allclose(slowed.output, linear_solution()[0], atol=2e-5)


@pytest.mark.parametrize("cell", ["quadrilateral", "triangle"])
def test_decay_carries_no_mass_into_frozen_cells(cell):
    problem, grid = (
        walk_with(3, dynamics=mf.Dynamics(decay=1.0)),
        shuffled_grid(cell, 12, 6.0, 3, np.linspace(-9, 9, 21)),
    )
    problem = problem.replace(initial=mf.Gaussian([4, 3, 3], [0.6] * 3))
    stepper = run_to(started(problem, grid, accuracy=1e-4, frozen_cells=True, amounts={"frozen_mass": 1e-3}), 0.5)
    assert stepper.state.updated < 0.3 * grid.dofs
    assert stepper.space.total_mass(stepper.u) == pytest.approx(1, abs=1e-12)


def test_frozen_cells_save_updates_and_thaw_as_mass_arrives():
    plain, frozen = (
        started(linear_problem(), square(16, 40), frozen_cells=on, amounts={"frozen_mass": 1e-12})
        for on in (False, True)
    )
    first = run_to(frozen, 0.01).state.updated
    assert first < run_to(frozen, 1.5).state.updated < 0.5 * run_to(plain, 1.5).state.updated
    assert plain.state.updated == plain.space.grid.dofs
    assert frozen.space.total_mass(frozen.u) == pytest.approx(1, abs=1e-12)
    np.testing.assert_allclose(frozen.output, plain.output, atol=1e-8)


@pytest.mark.parametrize("dimension", [2, 3])
def test_damping_the_highest_modes_leaves_the_others_alone(dimension):
    problem, rng = walk_with(dimension), np.random.default_rng(0)
    grid = Grid.rectilinear([np.sinh(np.linspace(-2, 2, 5))] * dimension, 3)
    space, line = basis(grid.cell, 3), basis("interval", 3)
    value, u = rng.normal(size=5), rng.normal(size=(len(grid.cells), space.size, 4, 4))
    plain, damped = (rate_by_kernel(problem, grid, value, u, damping=on) for on in (False, True))
    for powers in np.ndindex(*[4] * dimension):
        in_a, in_w = line.weights * line.points[:, 0] ** powers[0], space.weights * (space.points ** powers[1:]).prod(1)
        assert np.allclose(in_w @ (plain @ in_a), in_w @ (damped @ in_a), 0, 1e-12) == (max(powers) < 3)


def test_damped_steps_are_longer_and_stable():
    grid, reached = Grid.rectilinear([np.linspace(-5, 5, 13)] * 3, 3), []
    for damping in False, True:
        stepper = stepper_on(walk_with(3).replace(rule=Steady()), grid, accuracy=np.inf, damping=damping)
        stepper.start()
        for _ in range(60):
            stepper.advance(1e3)
        reached.append(stepper.time)
        masses = stepper.space.point_masses(stepper.u, slice(None))
        assert masses.sum() == pytest.approx(1, abs=1e-12) and np.abs(masses).sum() < 1.6
    assert reached[1] > 1.5 * reached[0]


@pytest.mark.parametrize("dimension", [2, 3, 4])
def test_the_filter_wears_down_the_highest_modes_and_no_others(dimension):
    stepper = started(walk_with(dimension), square(3, 4, dimension), filtering=True)
    stepper.advance(1e-3)
    space, u = stepper.space, stepper.u
    space.scramble(u)
    before, norm = u.copy(), space.square_norm(u)
    np.testing.assert_allclose(stepper.operator.filter(u, 1.0), space.moments(u), atol=1e-12)
    assert space.square_norm(u) < 0.99 * norm
    for powers in np.ndindex(*[4] * (dimension - 1)):
        tested = space.basis.weights * (space.basis.points**powers).prod(axis=1)
        assert np.allclose(np.einsum("ckinl,i->cknl", u - before, tested), 0, 0, 1e-12) == (max(powers) < 3)


def test_the_filter_holds_off_a_blow_up_on_kinks():
    states = np.array([-0.8, -0.3, -0.25, 0.4, 0.7])
    process = mf.Process.from_arrays(np.full((5, 5), 0.2), [0.5, -0.5, 0.5, 1, -1], states, gamma=0.5)
    problem = mf.Problem(process, mf.Network("relu"), mf.Gaussian([0] * 3, [1] * 3), [0, 16], tolerance=1e-2)
    plain, filtered = (
        started(problem, square(8, 12, 3), accuracy=1e-3, damping=True, filtering=on) for on in (False, True)
    )
    with pytest.raises(Breakdown):
        run_to(plain, 16)
    assert run_to(filtered, 16).space.total_mass(filtered.u) == pytest.approx(1, abs=1e-12)
    np.testing.assert_allclose(filtered.output, mf.solve(problem, "characteristics").value[-1], atol=0.1)


@pytest.mark.parametrize("product", [True, False])
def test_soft_walls_keep_mass_that_is_pressed_against_them_bounded(product):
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


def test_a_closed_wall_does_not():
    stepper = started(linear_problem().replace(rule=Steady()), square(3, 8), accuracy=np.inf, soft_walls=False)
    with pytest.raises(Breakdown):
        run_to(stepper, 20)


@pytest.mark.parametrize("scheme", [mf.Scheme(), PLAIN])
def test_the_scheme_that_was_used_is_recorded(scheme, tmp_path):
    result = mf.solve(linear_problem(mesh=mf.Mesh(scheme=scheme)), "fem", out=tmp_path)
    assert result.status == "ok"
    assert mf.load(tmp_path).details["scheme"] == asdict(scheme) | {"filtering": False}  # as on any first mesh
