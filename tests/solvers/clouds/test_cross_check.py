"""Networks of growing width against the PDE."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
from scipy.stats import wasserstein_distance
from support import case

import meanfield as mf
from meanfield.analysis.cross_check import cross_check
from meanfield.analysis.distances import SlicedWasserstein
from meanfield.model.rules.drive import AffineDrive
from meanfield.stepping.context import Context


def test_the_sliced_distance_on_a_line_is_scipys():
    rng = np.random.default_rng(0)
    first, second = rng.normal(size=(4096, 1)), rng.exponential(size=(512, 1))
    assert SlicedWasserstein(first)(second) == pytest.approx(
        wasserstein_distance(first[:, 0], second[:, 0]) / first.std()
    )


@pytest.fixture(scope="module")
def ring():
    return mf.solve(case("ring-tanh"), "fem")


def test_networks_converge_to_the_pde(ring):
    check = cross_check(ring)
    assert check.passed
    assert check.slope == pytest.approx(-0.5, abs=0.12)
    assert check.measure_gap[0] >= 3 * check.measure_gap[-1]


@dataclass(frozen=True)
class Frozen:
    def drive(self, process):
        return AffineDrive(process, np.zeros(process.size), np.zeros_like)


def test_the_cross_check_fails_with_frozen_particles(ring):
    assert not cross_check(ring, networks=ring.problem.replace(rule=Frozen())).passed


@pytest.mark.parametrize("gamma", [0.88, pytest.param(0.92, marks=pytest.mark.full)])
def test_the_cross_check_fails_with_another_gamma(ring, gamma):
    check = cross_check(ring, networks=ring.problem.replace(process=replace(ring.problem.process, gamma=gamma)))
    assert not check.passed
    assert "gap in V" in check.failures[0]


@pytest.mark.full
def test_the_cross_check_tells_the_noise_from_half_as_much_again():
    result = mf.solve(case("noisy-bump", "solve.tolerance=3e-3"), "characteristics")
    assert cross_check(result).passed
    assert not cross_check(result, networks=case("noisy-bump", "learning.noise=0.003")).passed


def test_control_with_a_target_is_cross_checked_alike_on_any_threads():
    problem = case("river-q", "solve.times=[0, 10, 30]", "solve.tolerance=0.01", "learning.target_period=4")
    result = mf.solve(problem, "characteristics")
    one, two = (cross_check(result, (32, 512), 8, context=Context(threads=threads)) for threads in (1, 2))
    assert one.passed
    assert one.slope == pytest.approx(-0.5, abs=0.25)
    assert (one.value_gap, one.measure_gap) == (two.value_gap, two.measure_gap)


def test_bad_arguments_are_refused(ring):
    network = mf.solve(case("walk5", "particles.width=8"), "particles")
    for arguments in [(ring.problem,), (network,), (ring, 64), (ring, [64, 8]), (ring, [1, 2], 1), (ring, [1, 1e12])]:
        with pytest.raises(mf.InputError):
            cross_check(*arguments)
