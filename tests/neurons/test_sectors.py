"""ReLU sums by running sums, against every pair of a state and a neuron."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from meanfield.neurons.features import Features
from meanfield.neurons.sectors import SectorResponses
from meanfield.neurons.skeleton import responses


def relu(inputs):
    return Features("relu", inputs, None)


@settings(max_examples=40)
@given(st.integers(1, 300), st.integers(0, 40), st.booleans(), st.booleans(), st.integers(0, 99))
def test_sums_equal_the_plain_ones(states, count, bias, whole_numbers, seed):
    """Whole numbers put neurons exactly on kinks and at w = 0, and repeat states."""
    rng = np.random.default_rng(seed)
    inputs, theta, direction = (rng.normal(0, 2, shape) for shape in ((states, 2), (3, count), (3, count)))
    if whole_numbers:
        inputs, theta = np.sign(inputs.round()), np.sign(theta.round())
    if bias:
        inputs[:, 1] = 1
    weights, c = rng.random(count), rng.normal(size=states)
    sums, z = SectorResponses(relu(inputs), weights), inputs @ theta[1:]
    sigma, on = z.clip(0), z > 0
    np.testing.assert_allclose(sums.output(theta), sigma @ (weights * theta[0]), atol=1e-11)
    np.testing.assert_allclose(sums.velocity(theta, c), [c @ sigma, *theta[0] * (inputs.T * c @ on)], atol=1e-11)
    moved = sigma * direction[0] + on * theta[0] * (inputs @ direction[1:])
    np.testing.assert_allclose(sums.tangent(theta, direction), moved @ weights, atol=1e-11)


def test_dead_neurons_leave_no_round_off_beside_a_rare_live_one():
    inputs = np.column_stack([np.linspace(-1, 1, 500), np.ones(500)])
    theta = np.random.default_rng(0).normal([[0], [0], [-9]], 1, (3, 1000))
    theta[:, 0], weights = 1, np.append(1e-30, np.ones(999))
    sums = responses(relu(inputs), weights, exact=True)
    assert isinstance(sums, SectorResponses)
    np.testing.assert_allclose(sums.output(theta), 1e-30 * inputs.sum(axis=1), atol=1e-44)
    assert not sums.velocity(theta, np.ones(500))[:, 1:].any()


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("row", range(3))
def test_an_overflow_shows_in_the_output(bad, row):
    theta = np.ones((3, 5))
    theta[row, 2] = bad
    with np.errstate(invalid="ignore"):
        assert not np.isfinite(SectorResponses(relu(np.eye(2)), np.ones(5)).output(theta)).all()
