"""py-pde on the noisy problem: its compiled central differences, under its adaptive Runge–Kutta method."""

import time

import numba
import numpy as np
import pde
from job import read_job, write_answer

job = read_job()
grid = pde.CartesianGrid(job.box.tolist(), job.points.tolist())
a, w, b = grid.axes_coords
sigma = np.tanh(job.x[:, None, None] * w[:, None] + b).reshape(len(job.x), -1)
volume = float(np.prod(grid.discretization))


def value(density):
    return volume * sigma @ (a @ density.reshape(len(a), -1))


class FokkerPlanck(pde.PDEBase):
    def evolution_rate(self, state, t=0):
        return pde.ScalarField(grid, self.make_evolution_rate(state, "numba")(state.data, t))

    def make_evolution_rate(self, state, backend):
        divergence = grid.make_operator("divergence", bc={"normal_value": 0}, backend=backend)
        laplace = grid.make_operator("laplace", bc={"derivative": 0}, backend=backend)
        slope, x, offset, coupling, noise, decay = 1 - sigma**2, job.x, job.offset, job.coupling, job.noise, job.decay

        @numba.njit(fastmath=True)
        def rate(view, t):
            density = np.ascontiguousarray(view)
            c = offset + coupling @ (volume * (sigma @ (a @ density.reshape(len(a), -1))))
            g, along_w, along_b = c @ sigma, (c * x) @ slope, c @ slope
            flux = np.empty((3, *density.shape))
            for i in range(len(a)):
                for j in range(len(w)):
                    for k in range(len(b)):
                        here, node = density[i, j, k], j * len(b) + k
                        flux[0, i, j, k] = here * (g[node] - decay * a[i])
                        flux[1, i, j, k] = here * (a[i] * along_w[node] - decay * w[j])
                        flux[2, i, j, k] = here * (a[i] * along_b[node] - decay * b[k])
            return noise * laplace(density) - divergence(flux)

        return rate


state = pde.ScalarField(grid, np.exp(-0.5 * ((grid.cell_coords / job.std) ** 2).sum(axis=-1)))
state /= state.integral
solver = pde.RungeKuttaSolver(FokkerPlanck(), backend="numba", adaptive=True, tolerance=job.accuracy)
advance = solver.make_stepper(state, dt=0.1)
advance(state.copy(), 0.0, 1e-3)  # compiles
start, values, now = time.perf_counter(), [], 0.0
for stop in job.times:
    now = advance(state, now, stop) if stop > now else now
    values.append(value(state.data))
write_answer(value=values, seconds=time.perf_counter() - start, version=f"py-pde {pde.__version__}")
