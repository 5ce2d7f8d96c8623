"""Compile the kernels that default solves use, by solving tiny problems."""

import meanfield as mf
from meanfield.model.activations import NAMES

for index, activation in enumerate(NAMES):
    size = 2 + index if index < 3 else 2
    process = mf.Process.from_arrays([[0, 1], [1, 0]], [1, 0], [[0] * (size - 1), [1] * (size - 1)], gamma=0.5)
    network = mf.Network(activation, bias=False, width=1.0 if activation == "gaussian" else None)
    mf.solve(mf.Problem(process, network, mf.Gaussian([0] * size, [1] * size), [0.1], tolerance=0.1))
