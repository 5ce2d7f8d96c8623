"""Skeletons of many states with two inputs, against sums over all of them."""

import numpy as np
import pytest

import meanfield as mf
from meanfield.neurons.skeleton import COARSEST_ACCURACY, responses
from meanfield.passive.field import Field


@pytest.fixture(scope="module")
def ellipse():
    angle = np.random.default_rng(0).uniform(-np.pi, np.pi, 2000)
    process = mf.Process.from_data(np.column_stack([np.cos(angle), 0.7 * np.sin(angle)]), np.sin(angle))
    return mf.Problem(process, mf.Network(), mf.Gaussian([0] * 4, [1] * 4), [1])


@pytest.mark.parametrize("reach", [3, 5, 7.5])
def test_sharp_neurons_on_a_curve_of_states_need_few_of_them(ellipse, reach):
    theta, weights = np.random.default_rng(1).uniform(-reach, reach, (4, 200)), np.full(200, 1 / 200)
    sums = responses(ellipse.features, weights, False, COARSEST_ACCURACY)
    exact = np.tanh(ellipse.features.inputs @ theta[1:]) @ (weights * theta[0])
    np.testing.assert_allclose(sums.output(theta), exact, rtol=0, atol=10 * COARSEST_ACCURACY)
    assert sums.counted_states < 250


def test_passive_neurons_and_their_volumes_move_alike_on_a_coarse_skeleton(ellipse):
    state = np.vstack([ellipse.initial.draw(100, 0).T, np.zeros(100)])
    c, (coarse, exact) = np.random.default_rng(2).standard_normal(2000) / 2000, np.empty((2, *state.shape))
    field = Field(ellipse, 100, 1e-4)
    field(state, c, coarse)
    Field(ellipse, 100, 0.0)(state, c, exact)
    np.testing.assert_allclose(coarse, exact, rtol=0, atol=1e-5 * np.abs(exact).max())
    assert field.pairs < 100 * 250
