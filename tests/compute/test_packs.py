"""Packs of any width against NumPy."""

import numpy as np
import pytest
from numba import njit

from meanfield.compute.packs import all_below, fold, load, magnitude, store, tile, total, zeros


@pytest.mark.parametrize("width", [12, 16, 20])
def test_a_pack_touches_only_its_own_lanes(width):
    @njit
    def work(rows, out):
        summed = zeros(width)
        for row in range(len(rows)):
            summed += magnitude(load(rows, row * width, width))
        store(out, 0, summed + tile(fold(summed, 4), summed))
        return total(summed), all_below(summed, 100.0)

    rows, out = np.random.default_rng(0).normal(size=(5, width)), np.full(32, np.nan)
    (summed, is_small), expected = work(rows, out), np.abs(rows).sum(axis=0)
    assert summed == pytest.approx(expected.sum()) and is_small
    np.testing.assert_allclose(out[:width], expected + np.tile(expected.reshape(-1, 4).sum(axis=0), width // 4))
    assert np.isnan(out[width:]).all()
