"""What is done after an attempt, decided from errors alone."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from meanfield.solvers.fem.adapt.errors import Errors, Tolerances
from meanfield.solvers.fem.adapt.policy import MOST_ATTEMPTS, Freedom, Obstacle, Refine, Stop, decide
from meanfield.stepping.ending import Ending


def errors(gap=0.3, uncertainty=0.3, moments=0.1, walls=0.0, density=None, ending=Ending.DONE, close_until=10.0):
    """At one saved time, each in units of its tolerance."""
    return Errors(
        Tolerances(1e-3, 0.02, None if density is None else 0.05),
        ending,
        np.array([gap * 1e-3]),
        np.array([uncertainty * 1e-3]),
        np.array([[moments * 0.02]]),
        np.zeros((1, 1)),
        np.array([walls]),
        gap * 1e-3,
        close_until,
        None if density is None else np.array([density * 0.05]),
    )


@given(*[st.floats(0, 3)] * 4, st.sampled_from(Ending), st.sampled_from(Freedom), st.integers(1, MOST_ATTEMPTS))
def test_only_a_finished_attempt_within_every_tolerance_is_accepted(
    gap, uncertainty, moments, density, ending, freedom, count
):
    step = decide([errors(gap, uncertainty, moments, density=density, ending=ending)] * count, freedom)
    worst = max(gap + uncertainty, moments, density)
    if abs(worst - 1) > 1e-9:
        assert (step == Stop()) == (ending is Ending.DONE and worst < 1)


def test_a_larger_miss_gets_a_finer_mesh_up_to_twice_as_fine():
    growths = [decide([errors(gap)], Freedom.EVERYTHING).growth for gap in (0.8, 2, 3, 1000)]
    assert growths == sorted(set(growths))
    assert growths[-1] == 2


def test_a_miss_in_the_moments_is_never_dropped():
    attempts = [errors(moments=40 / 1.5**k) for k in range(MOST_ATTEMPTS)]
    assert all(isinstance(decide(attempts[:k], Freedom.EVERYTHING), Refine) for k in range(1, MOST_ATTEMPTS))
    assert decide(attempts, Freedom.EVERYTHING) == Stop(Obstacle.NO_PROGRESS)


def test_meshes_that_come_no_closer_are_given_up():
    assert decide([errors(5)] * 4, Freedom.EVERYTHING) == Stop(Obstacle.NO_PROGRESS)
    lasting_longer = [errors(5, ending=Ending.MISSED, close_until=t) for t in (1, 1, 1, 2)]
    assert isinstance(decide(lasting_longer, Freedom.EVERYTHING), Refine)


def test_a_density_far_from_its_tolerance_needs_more_than_one_refinement():
    step = decide([errors(density=64)], Freedom.EVERYTHING)
    assert step.least > step.growth


@pytest.mark.parametrize(
    ("attempts", "freedom", "obstacle"),
    [
        ([errors(2)], Freedom.NOTHING, Obstacle.GIVEN_MESH),
        ([errors(3), errors(2.5)], Freedom.ALONG_A, Obstacle.GIVEN_MESH),
        ([errors(walls=0.02)], Freedom.EVERYTHING, Obstacle.WALLS),
        ([errors(uncertainty=2)], Freedom.EVERYTHING, Obstacle.REFERENCE),
        ([replace(errors(), moment_uncertainty=np.array([[0.05]]))], Freedom.EVERYTHING, Obstacle.REFERENCE),
        ([errors(ending=Ending.OVER_BUDGET)], Freedom.EVERYTHING, Obstacle.BUDGET),
    ],
)
def test_each_obstacle_is_named(attempts, freedom, obstacle):
    assert decide(attempts, freedom) == Stop(obstacle)
