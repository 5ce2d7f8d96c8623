"""Small meshes of every cell type, distorted and with their vertices renumbered, and the exact linear neuron."""

from dataclasses import replace
from itertools import pairwise, permutations

import meshio
import numpy as np
from scipy.integrate import solve_ivp
from scipy.stats import multivariate_normal
from support import case

import meanfield as mf
from meanfield.compute.ranks import Ranks
from meanfield.mesh.grid import Grid
from meanfield.model.rules.drive import AffineDrive
from meanfield.solvers.fem.operator.stage import Blend
from meanfield.solvers.fem.stepper import Controls, DensityStepper
from meanfield.stepping.context import Context

PLAIN = mf.Scheme(slowing=False, damping=False, soft_walls=False, frozen_cells=False, filtering=False)
SIZES = {"interval": 1, "triangle": 2, "quadrilateral": 2, "tetrahedron": 3, "hexahedron": 3}
GMSH = {
    "triangle": ("triangle", [0, 1, 2]),
    "quadrilateral": ("quad", [0, 1, 3, 2]),
    "tetrahedron": ("tetra", [0, 1, 2, 3]),
    "hexahedron": ("hexahedron", [0, 1, 3, 2, 4, 5, 7, 6]),
}


def shuffled_grid(cell, count, half_width, degree, a_edges=None, jitter=0.15):
    """`count` boxes a side, cut into simplices if asked, each turned at random but keeping its orientation."""
    rng, size = np.random.default_rng(count), SIZES[cell]
    boxes = Grid.rectilinear([np.linspace(-half_width, half_width, count + 1)] * (size + 1), degree)
    inside = np.abs(boxes.nodes) < half_width * 0.999
    nodes = boxes.nodes + inside * rng.uniform(-jitter, jitter, boxes.nodes.shape) * 2 * half_width / count
    if cell in ("triangle", "tetrahedron"):
        paths = [np.cumsum([0, *2 ** np.array(order)]) for order in permutations(range(size))]
        cells = rng.permuted(np.concatenate([boxes.cells[:, path] for path in paths]), axis=1)
        flipped = np.linalg.det(nodes[cells[:, 1:]] - nodes[cells[:, :1]]) < 0
        cells[flipped, :2] = cells[flipped, 1::-1]
    else:
        bits = (np.arange(2**size)[:, None] >> np.arange(size)) & 1
        turns = [
            (bits ^ flips)[:, order] @ 2 ** np.arange(size)
            for order in map(list, permutations(range(size)))
            for flips in bits
            if np.linalg.det(np.eye(size)[order]) * (-1) ** flips.sum() > 0
        ]
        cells = np.take_along_axis(boxes.cells, rng.choice(turns, len(boxes.cells)), axis=1)
    numbers = rng.permutation(len(nodes))
    return Grid(cell, nodes[np.argsort(numbers)], numbers[rng.permutation(cells)], a_edges, degree)


def write_gmsh(grid, path):
    kind, order = GMSH[grid.cell]
    points = np.pad(grid.nodes, ((0, 0), (0, 3 - grid.nodes.shape[1])))
    tags = {name: [np.ones(len(grid.cells), int)] for name in ("gmsh:physical", "gmsh:geometrical")}
    meshio.gmsh.write(path, meshio.Mesh(points, [(kind, grid.cells[:, order])], cell_data=tags), "2.2", binary=False)
    return path


def stepper_on(problem, grid, ranks=None, accuracy=1e-9, threads=1, amounts=None, **devices):
    """With soft walls, and only those other devices of the scheme that are named."""
    controls = Controls(replace(PLAIN, **{"soft_walls": True} | devices), accuracy, **amounts or {})
    return DensityStepper(problem, grid, controls, Context(ranks or Ranks(), threads=threads))


def run_to(stepper, end):
    while stepper.time < end:
        stepper.advance(end)
    return stepper


def walk_with(dimension, **options):
    process = case("walk5").process if dimension < 4 else case("gridworld").process
    initial = mf.Gaussian(np.full(dimension, 0.2), np.ones(dimension))
    return mf.Problem(process, mf.Network("tanh", bias=dimension > 2), initial, [0, 1], **options)


class Steady:
    """A rule whose drive never changes."""

    def drive(self, process):
        return AffineDrive(process, np.eye(process.size)[-1], np.zeros_like)


def rate_by_kernel(problem, grid, value, coefficients, **devices):
    """dρ/dt for `coefficients` (cells, basis in w, intervals, nodes in a)."""
    stepper = stepper_on(problem, grid, **devices)
    space, keys, u = stepper.space, stepper.space.partition.keys, stepper.u
    padded = np.pad(coefficients[keys], ((0, 0), (0, 0), (0, space.chunks * space.lanes - grid.a_cells), (0, 0)))
    space.by_interval(u)[:] = padded.reshape(space.by_interval(u).shape)
    stepper.region.active[:] = 0, space.chunks
    stepper.operator.share_out()
    stepper.coupling.drive(problem.drive(value))
    stepper.operator.apply(rate := space.zeros(), u, u, Blend(1.0, 1.0, -1.0))
    return space.by_interval(rate).reshape(padded.shape)[np.argsort(keys), :, : grid.a_cells]


STATES, TARGET, STD = np.array([-1.0, 0.5, 1.0]), np.array([-0.5, 0.3, 0.7]), np.array([1.0, 0.8])
CHAIN = np.array([[0.2, 0.8, 0], [0, 0.5, 0.5], [0.6, 0, 0.4]])


def linear_problem(end=1.5, **options):
    process = mf.Process.from_arrays(CHAIN, TARGET - 0.5 * CHAIN @ TARGET, STATES, 0.5)
    return mf.Problem(process, mf.Network("linear", bias=False), mf.Gaussian([0, 0], STD), [0, end], **options)


def linear_solution(end=1.5):
    """V and the Gaussian law at `end`: the flow is a hyperbolic rotation by an angle that obeys a scalar equation."""
    process = linear_problem().process

    def value(angle):
        return 0.5 * (STD**2).sum() * np.sinh(2 * angle) * STATES

    def rate(_, angle):
        return [process.mu * (process.r + 0.5 * CHAIN @ value(angle[0]) - value(angle[0])) @ STATES]

    angle = solve_ivp(rate, (0, end), [0.0], rtol=1e-13, atol=1e-15, method="DOP853").y[0, -1]
    turn = np.array([[np.cosh(angle), np.sinh(angle)], [np.sinh(angle), np.cosh(angle)]])
    return value(angle), multivariate_normal([0, 0], turn @ np.diag(STD**2) @ turn)


def toy(dynamics, output_bias=False, times=(0, 1), **options):
    """One state that loops to itself with r = 1 and γ = ½, and the linear neuron."""
    process = mf.Process.from_arrays([[1.0]], [1.0], [1.0], 0.5)
    network = mf.Network("linear", bias=False, output_bias=output_bias)
    initial = mf.Gaussian([0, 0], [1, 1])
    return mf.Problem(
        process, network, initial, times, dynamics=dynamics, initial_output_bias=0.2 * output_bias, **options
    )


def toy_solution(problem, end):
    """V and the Gaussian law at `end`, from the equations of its covariance and of the output bias."""
    given, has_bias = problem.dynamics, problem.network.output_bias
    rates = np.diag([given.output_rate, given.inner_rate])

    def rate(_, y, target):
        covariance, value = y[:4].reshape(2, 2), y[1] + y[4]
        c = 1 + (value if given.target_period is None else target) / 2 - value
        half = rates @ (np.array([[-given.decay, c], [c, -given.decay]]) @ covariance + given.noise * np.eye(2))
        return [*(half + half.T).ravel(), has_bias * given.output_bias_rate * (c - given.output_bias_decay * y[4])]

    y = np.append(np.diag(problem.initial.std**2), problem.initial_output_bias)
    for span in pairwise([*np.arange(0, end, given.target_period or end), end]):
        y = solve_ivp(rate, span, y, args=(y[1] + y[4],), rtol=1e-13, atol=1e-15, method="DOP853").y[:, -1]
    return y[1] + y[4], multivariate_normal([0, 0], y[:4].reshape(2, 2))


def linear_order(cell, degree, counts, ranks=None, **devices):
    """The fitted order in L² of the unlimited density, on a product mesh ("interval") or a mesh of Θ."""
    errors = []
    for count in counts:
        a_edges = np.linspace(-8, 8, count + 1) if cell == "interval" else None
        stepper = stepper_on(linear_problem(), shuffled_grid(cell, count, 8.0, degree, a_edges), ranks, **devices)
        stepper.start()
        run_to(stepper, 1.5)
        errors.append(l2_error(stepper, linear_solution()[1].pdf))
    return -np.polyfit(np.log(counts), np.log(errors), 1)[0], errors[-1]


def l2_error(stepper, exact):
    from meanfield.mesh.basis import basis, quadrature
    from meanfield.mesh.grid import measures, positions

    space, grid = stepper.space, stepper.space.grid
    points, weights = quadrature(grid.cell, 2 * grid.degree + 4)
    vertices = space.partition.vertices[: space.owned]
    x, measure = positions(grid.cell, vertices, points), measures(grid.cell, vertices, points, weights)
    u = space.by_interval(stepper.u).reshape(space.owned, space.basis.size, -1, grid.a_nodes)[:, :, : grid.a_cells]
    if not grid.is_product:
        return np.sqrt(
            space.ranks.sum(((u[:, :, 0, 0] @ space.basis.values(points).T - exact(x)) ** 2 * measure).sum())
        )
    values = basis("interval", grid.degree).values(points)
    widths = np.diff(grid.a_edges)[:, None]
    theta = np.stack(np.broadcast_arrays(grid.a_edges[:-1, None] + widths * points[:, 0], x[..., None]), axis=-1)
    error = np.einsum("cikn,qi,rn->cqkr", u, values, values) - exact(theta)
    return np.sqrt(space.ranks.sum(np.einsum("cqkr,cq,kr->", error**2, measure, widths * weights)))
