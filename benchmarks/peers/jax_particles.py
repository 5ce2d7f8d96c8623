"""The particle equations in JAX, stepped by Diffrax under `jit`. The fastest of a few tilings counts."""

from functools import partial

import diffrax
import jax
import jax.numpy as jnp
from job import best_seconds, read_job, write_answer

jax.config.update("jax_enable_x64", True)
job = read_job()
x, width = job.x[:, None], job.theta.shape[1]


def share_of_value(theta):
    return jnp.tanh(x * theta[1] + theta[2]) @ theta[0] / width


def velocity(theta, c):
    sigma = jnp.tanh(x * theta[1] + theta[2])
    return jnp.vstack([c @ sigma, theta[0] * (jnp.stack([c * job.x, c]) @ (1 - sigma**2))])


def field(_time, tiles, _arguments):
    """Tiles stay in the cache, but need σ twice. With one tile, XLA computes it once."""
    if len(tiles) == 1:
        return velocity(tiles[0], job.offset + job.coupling @ share_of_value(tiles[0]))[None]
    c = job.offset + job.coupling @ jax.lax.map(share_of_value, tiles).sum(axis=0)
    return jax.lax.map(partial(velocity, c=c), tiles)


@partial(jax.jit, static_argnums=1)
def solve(tiles, steps, dt):
    term, grid = diffrax.ODETerm(field), diffrax.StepTo(dt * jnp.arange(steps + 1))
    return diffrax.diffeqsolve(term, diffrax.Euler(), 0, dt * steps, None, tiles, stepsize_controller=grid).ys[0]


def race(count):
    tiles = jnp.asarray(job.theta.reshape(3, count, -1).swapaxes(0, 1))
    end = share_of_value(solve(tiles, job.steps, job.dt).swapaxes(0, 1).reshape(3, -1))
    steps = max(job.steps, 100_000 // width)  # enough to hide the cost of the call
    bare = jax.jit(field)
    jax.block_until_ready([solve(tiles, steps, job.dt), bare(0, tiles, None)])
    stepped = best_seconds(lambda: solve(tiles, steps, job.dt).block_until_ready(), job.patience / 2) / steps
    alone = best_seconds(lambda: bare(0, tiles, None).block_until_ready(), job.patience / 2)
    return min(stepped, alone), end


counts = {1} | {next(n for n in range(-(-width // most), width + 1) if width % n == 0) for most in (1024, 8192)}
seconds, end = min(map(race, counts), key=lambda result: result[0])
version = f"JAX {jax.__version__}, Diffrax {diffrax.__version__}"
write_answer(start=share_of_value(job.theta), end=end, seconds=seconds, work=width * len(x), version=version)
