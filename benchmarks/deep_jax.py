"""A deep network's right-hand side by JAX's `vjp` under `jit`. See deep.py."""

import jax
import jax.numpy as jnp
from job import best_seconds, read_job, write_answer

jax.config.update("jax_enable_x64", True)
job = read_job()
weights, width = (jnp.asarray(job.theta), [jnp.asarray(matrix) for matrix in job.middle]), job.theta.shape[1]


def output_of(theta, middle):
    features = jnp.tanh(job.inputs @ theta[1:])
    for matrix in middle:
        features = jnp.tanh((features / width) @ matrix.T)
    return features @ theta[0] / width


@jax.jit
def velocity(theta, middle):
    """The rate N² of the matrices goes on the drive, so that no matrix is passed over once more."""
    output, backward = jax.vjp(output_of, theta, middle)
    of_theta, of_middle = backward(width**2 * (job.offset + job.coupling @ output))
    return of_theta / width, of_middle


of_theta, of_middle = velocity(*weights)
sizes = [float(jnp.linalg.norm(of_theta)), float(jnp.linalg.norm(jnp.stack(of_middle)))]
seconds = best_seconds(lambda: jax.block_until_ready(velocity(*weights)), job.patience)
write_answer(sizes=sizes, seconds=seconds, version=f"JAX {jax.__version__}")
