"""Compile the kernels that default solves use, by solving a tiny problem with 2, 3 and 4 parameters."""

import meanfield as mf

for inputs in ([[0], [1]], [[0, 1], [1, 0]], [[0, 1, 1], [1, 0, 1]]):
    size = len(inputs[0]) + 1
    process = mf.Process.from_arrays([[0, 1], [1, 0]], [1, 0], inputs, gamma=0.5)
    mf.solve(mf.Problem(process, mf.Network(bias=False), mf.Gaussian([0] * size, [1] * size), [0.1], tolerance=0.1))
