"""A deep network's right-hand side by PyTorch's autograd. See deep.py."""

import torch
from job import best_seconds, read_job, write_answer

torch.set_num_threads(1)
job = read_job()
inputs, offset, coupling = (torch.tensor(array) for array in (job.inputs, job.offset, job.coupling))
theta, *middle = weights = [torch.tensor(array, requires_grad=True) for array in (job.theta, *job.middle)]
width = theta.shape[1]


def velocity():
    """The rate N² of the matrices goes on the drive, so that no matrix is passed over once more."""
    features = torch.tanh(inputs @ theta[1:])
    for matrix in middle:
        features = torch.tanh(torch.nn.functional.linear(features / width, matrix))
    output = features @ theta[0] / width
    of_theta, *of_middle = torch.autograd.grad(output, weights, width**2 * (offset + coupling @ output.detach()))
    return of_theta / width, of_middle


of_theta, of_middle = velocity()
sizes = [of_theta.norm().item(), torch.stack(of_middle).norm().item()]
write_answer(sizes=sizes, seconds=best_seconds(velocity, job.patience), version=f"PyTorch {torch.__version__}")
