"""The density's stepper on the whole equation, against exact answers; and its threads, ranks and stored rows."""

import json
import subprocess
import sys
from copy import deepcopy

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from meshing import l2_error, run_to, shuffled_grid, stepper_on, toy, toy_solution, walk_with
from support import ROOT, launcher

import meanfield as mf
from meanfield.compute.shards import Shards, write_shard
from meanfield.mesh.grid import Grid
from meanfield.solvers.fem import integrators, region
from meanfield.solvers.fem.balance import owners
from meanfield.solvers.fem.operator import coupling, launch

NOISY = mf.Dynamics(noise=0.1, decay=0.5)


def solved(problem, grid, end, **options):
    stepper = stepper_on(problem, grid, **options)
    stepper.start()
    return run_to(stepper, end)


def square(count, degree=3, dimension=2, half_width=7):
    return Grid.rectilinear([np.linspace(-half_width, half_width, count + 1)] * dimension, degree)


@pytest.mark.parametrize(("degree", "finest"), [(1, 8e-3), (2, 6e-4), (3, 5e-5), (4, 3e-6)])
def test_the_noisy_toy_converges_at_order_degree_plus_one(degree, finest):
    counts, law = [20, 30, 45], toy_solution(toy(NOISY), 1.0)[1]
    errors = [l2_error(solved(toy(NOISY), square(n, degree), 1.0, accuracy=1e-8), law.pdf) for n in counts]
    assert degree + 0.5 < -np.polyfit(np.log(counts), np.log(errors), 1)[0] < degree + 1.6
    assert errors[-1] < finest


@pytest.mark.parametrize("product", [True, False])
@pytest.mark.parametrize(
    "dynamics",
    [
        mf.Dynamics(output_rate=0.4, inner_rate=1.5),
        mf.Dynamics(inner_rate=0, noise=0.2, decay=0.1),
        mf.Dynamics(output_rate=0, noise=0.2, decay=0.1),
        mf.Dynamics(decay=0.4, output_rate=1.5, output_bias_rate=0.7, output_bias_decay=0.3),
        mf.Dynamics(noise=0.3, decay=0.2, inner_rate=0.5, target_period=0.3),
    ],
)
def test_every_term_follows_the_toys_exact_equations(dynamics, product):
    problem = toy(dynamics, output_bias=dynamics.output_bias_decay > 0)
    grid = square(24, half_width=10) if product else shuffled_grid("quadrilateral", 24, 10.0, 3, jitter=0)
    stepper, (value, law) = solved(problem, grid, 1.0, accuracy=1e-7), toy_solution(problem, 1.0)
    assert stepper.output[0] == pytest.approx(value, abs=3e-6)
    assert l2_error(stepper, law.pdf) < 1e-2
    assert stepper.space.total_mass(stepper.u) == pytest.approx(1, abs=1e-12)


def test_chebyshev_steps_take_over_where_diffusion_would_set_the_cost():
    problem, grid = toy(mf.Dynamics(noise=1.0, decay=1.0), times=(0, 30)), square(16)
    explicit = stepper_on(problem, grid, accuracy=1e-5)
    explicit.stabilised.longest = 0.0
    explicit.start()
    stabilised = solved(problem, grid, 30.0, accuracy=1e-5)
    assert stabilised.state.stages < 0.5 * run_to(explicit, 30.0).state.stages
    assert stabilised.output[0] == pytest.approx(toy_solution(problem, 30.0)[0], abs=1e-5)
    assert stabilised.space.total_mass(stabilised.u) == pytest.approx(1, abs=1e-12)


def scalar_chebyshev_step(rate, start, dt, stages):
    def stage(out, source, base, blend):
        out.u = blend.new * (source.u + blend.dt * rate(source.u)) + blend.kept * base.u

    first, end, spare = (integrators.Iterate(np.array(start), np.zeros(1)) for _ in range(3))
    integrators.chebyshev_step(stage, first, end, spare, dt, stages, np.linalg.norm)
    return end.u, spare.u


@given(st.integers(3, integrators.MOST_CHEBYSHEV_STAGES))
def test_a_chebyshev_step_is_stable_to_its_limit_and_of_order_two(stages):
    rates = np.linspace(0, integrators.chebyshev_limit(stages), 2000)
    assert np.abs(scalar_chebyshev_step(lambda u: -rates * u, np.ones(2000), 1.0, stages)[0]).max() <= 1 + 1e-9
    assert rates[-1] > 0.4 * stages**2
    (long, estimate), (short, _) = (scalar_chebyshev_step(np.square, [1.0], dt, stages) for dt in (0.01, 0.005))
    assert (long - 1 / 0.99) / (short - 1 / 0.995) == pytest.approx(8, rel=0.1)
    # The estimate is the error less that of the trapezoidal rule, dt³ u‴/12.
    assert long[0] - 1 / 0.99 - estimate[0] == pytest.approx(0.01**3 * 6 / 12, rel=0.1)


@pytest.mark.parametrize("dynamics", [mf.Dynamics(), NOISY])
def test_the_numbers_do_not_depend_on_the_threads(dynamics, monkeypatch):
    monkeypatch.setattr(launch, "UNKNOWNS_PER_THREAD", 100)
    monkeypatch.setattr(coupling, "PRODUCTS_PER_THREAD", 100)
    monkeypatch.setattr(region, "_UNKNOWNS_PER_THREAD", 100)
    problem, options = (
        walk_with(3, dynamics=dynamics),
        {"accuracy": 1e-5, "frozen_cells": True, "amounts": {"frozen_mass": 1e-8}},
    )
    one, three = (solved(problem, square(9, dimension=3), 1.0, threads=count, **options) for count in (1, 3))
    assert len(three.operator._interior) == 3
    assert one.state.stages == three.state.stages
    np.testing.assert_allclose(three.u, one.u, rtol=0, atol=1e-14)


def test_stored_rows_do_not_depend_on_the_lanes(monkeypatch, tmp_path):
    problem, options = toy(mf.Dynamics()), {"accuracy": 1e-6, "frozen_cells": True, "amounts": {"frozen_mass": 1e-14}}
    grid = square(26, half_width=18)
    narrow = solved(problem, grid, 0.5, **options)
    write_shard(tmp_path / "narrow", 0, *narrow.rows())
    with monkeypatch.context() as patch:
        patch.setattr("meanfield.solvers.fem.stepper.LANES", 8)
        wide = stepper_on(problem, grid, **options)
    assert wide.space.lanes == 8
    wide.restore(deepcopy(narrow.state), Shards(tmp_path / "narrow"))
    np.testing.assert_array_equal(wide.rows()[1]["coefficients"], narrow.rows()[1]["coefficients"])
    write_shard(tmp_path / "wide", 0, *run_to(wide, 0.7).rows())
    again = stepper_on(problem, grid, **options)
    again.restore(deepcopy(wide.state), Shards(tmp_path / "wide"))
    np.testing.assert_allclose(run_to(again, 1.0).output, run_to(narrow, 1.0).output, atol=1e-6)


@given(st.integers(0, 2**32), st.integers(1, 7))
def test_ranks_get_equal_work(seed, ranks):
    rng = np.random.default_rng(seed)
    centres = rng.normal(size=(600, 2))
    work = np.where(centres[:, 0] > rng.normal(0, 0.5), 20.0, 1.0)
    shares = np.bincount(owners(centres, work, ranks), work, ranks)
    assert np.ptp(shares) <= 2 * work.max()


ON_RANKS = """
import json, numpy as np, meanfield as mf
from meshing import run_to, shuffled_grid, stepper_on, walk_with
from meanfield.compute.ranks import Ranks
from meanfield.mesh.grid import Grid
ranks, seen = Ranks.world(), {}
noisy = walk_with(3, dynamics=mf.Dynamics(noise=0.2, decay=0.3))
lopsided = Grid.rectilinear([np.linspace(-6, 6, 9), np.linspace(-6, 30, 25), np.linspace(-6, 6, 9)], 3)
runs = {cell: (noisy, shuffled_grid(cell, 5, 5.0, 3, np.linspace(-5, 5, 6))) for cell in ("triangle", "quadrilateral")}
runs |= {"one cell": (noisy, Grid.rectilinear([np.linspace(-3, 3, 5), *[np.array([-3.0, 3])] * 2], 3))}
for name, (problem, grid) in (runs | {"lopsided": (walk_with(3), lopsided)}).items():
    stepper = stepper_on(problem, grid, ranks, 1e-5, frozen_cells=name == "lopsided", amounts={"frozen_mass": 1e-9})
    stepper.start()
    run_to(stepper, 1.0)
    chunks = np.diff(stepper.region.active[: stepper.space.owned]).clip(0).sum()
    seen[name] = [stepper.output.tolist(), stepper.state.stages, ranks.gather(int(chunks))]
if ranks.rank == 0:
    print(json.dumps(seen))
"""


def test_ranks_give_the_serial_numbers_and_share_the_updated_cells():
    one, two = (
        json.loads(
            subprocess.check_output([*launcher(count), sys.executable, "-c", ON_RANKS], cwd=ROOT / "tests", timeout=300)
        )
        for count in (1, 2)
    )
    for name, (output, stages, _) in one.items():
        np.testing.assert_allclose(two[name][0], output, rtol=0, atol=1e-12)
        assert two[name][1] == stages
    assert max(two["lopsided"][2]) < 0.58 * one["lopsided"][2][0]


def test_a_density_that_has_settled_is_held_unless_its_steady_state_may_be_unstable():
    problem = toy(mf.Dynamics(noise=1.0, decay=1.0), times=(0, 1e9))
    settled = solved(problem, square(16), 1e9, accuracy=1e-5)
    assert settled.state.at_rest and settled.state.stages < 40_000
    assert settled.output[0] == pytest.approx(toy_solution(problem, 100.0)[0], abs=1e-4)
    unknown = solved(problem.replace(rule=mf.ResidualGradient()), square(8), 100.0, accuracy=1e-5)
    assert not unknown.state.at_rest
