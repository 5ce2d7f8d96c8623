"""Compile the kernels that default solves use, by solving tiny problems."""

import meanfield as mf

for size in 2, 3, 4:
    process = mf.Process.from_arrays([[0, 1], [1, 0]], [1, 0], [[0] * (size - 1), [1] * (size - 1)], gamma=0.5)
    network = mf.Network("tanh", bias=False)
    problem = mf.Problem(process, network, mf.Gaussian([0] * size, [1] * size), [0.1], tolerance=0.1)
    mf.solve(problem, "fem")
    if size < 4:  # with noise, the mesh has kernels of its own
        mf.solve(problem.replace(dynamics=mf.Dynamics(noise=0.1, decay=0.1)), "fem")

# ReLU on many states has sums of its own, and a mesh after the first is filtered.
mf.solve(mf.Problem(mf.builtins.ring(100), mf.Network("relu"), mf.Gaussian([0] * 3, [1] * 3), [20], 2e-3), "fem")

# Long after V has settled, the steps turn implicit.
mf.solve(problem.replace(times=[1e5]), "characteristics")
