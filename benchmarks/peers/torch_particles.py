"""The particle equations in PyTorch, without autograd and in place. The fastest of a few tilings counts.

In float64 its sigmoid is much faster than its tanh, so σ = 2 s − 1 and σ' = 4 s (1 − s), with s = sigmoid(2 z).
"""

import torch
from job import best_seconds, read_job, write_answer

torch.set_num_threads(1)
job = read_job()
offset, coupling, initial = map(torch.from_numpy, (job.offset, job.coupling, job.theta))
inputs, width = torch.stack([torch.from_numpy(job.x), torch.ones(len(job.x), dtype=torch.float64)]), initial.shape[1]
doubled = 2 * inputs.T


def field(theta, tile, buffers):
    """The velocity and V. With a buffer for each tile σ is kept; with one for all, it is computed twice in cache."""
    tiles, kept = theta.split(tile, dim=1), len(buffers) * tile >= width

    def activate(k):
        return torch.mm(doubled, tiles[k][1:], out=buffers[k if kept else 0]).sigmoid_()

    value = (2 * sum(activate(k) @ tiles[k][0] for k in range(len(tiles))) - theta[0].sum()) / width
    c, velocity = torch.addmv(offset, coupling, value), torch.empty_like(theta)
    weighted, total = 4 * c * inputs, c.sum()
    for k, part in enumerate(velocity.split(tile, dim=1)):
        s = buffers[k] if kept else activate(k)
        torch.addmv(total, s.T, c, beta=-1, alpha=2, out=part[0])
        torch.mul(weighted @ s.addcmul_(s, s, value=-1), tiles[k][0], out=part[1:])
    return velocity, value


@torch.inference_mode()
def race(tile, count):
    form, theta = (tile, torch.empty(count, len(job.x), tile, dtype=torch.float64).unbind()), initial
    start = field(theta, *form)[1]
    for _ in range(job.steps):
        theta = theta + job.dt * field(theta, *form)[0]
    end = field(theta, *form)[1]
    return {"start": start, "end": end, "seconds": best_seconds(lambda: field(initial, *form), job.patience / 2)}


small = next(tile for tile in range(4096, 0, -1) if width % tile == 0)
forms = {(width, 1), (small, 1), (small, width // small)}
best = min((race(*form) for form in forms), key=lambda answer: answer["seconds"])
write_answer(**best, work=width * len(job.x), version=f"PyTorch {torch.__version__}")
