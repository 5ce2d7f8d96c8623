"""Which regime of training a run is in."""

import numpy as np

from meanfield.model.initial import PyTorchDefault
from meanfield.model.problem import Problem
from meanfield.readers.snapshots.run import Run

_LAZY_ALPHA = 10.0  # neurons move by about 1/α of their size


def regime(problem: Problem, run: Run, frames: int) -> str:
    """The scaling's regime, and how far the hidden weights moved in the first `frames` frames."""
    first, last = run.theta[0, :, 1:], run.theta[frames - 1, :, 1:]
    size, alpha = np.linalg.norm(first), problem.network.alpha
    moved = f" The hidden weights moved by {100 * np.linalg.norm(last - first) / size:.3g} % of their size." * bool(
        size
    )
    if isinstance(problem.initial, PyTorchDefault):
        return (
            f"Lazy, not mean-field. PyTorch's default scaling is α = N = {alpha:g} with output weights of size 1/√N, "
            f"so the output layer learns on nearly fixed random features.{moved} Its V starts at random at any width, "
            "so it stays apart from the PDE's V, which starts at 0, until both have learned."
        )
    if alpha >= _LAZY_ALPHA:
        return f"Lazy (α = {alpha:g}): the features stay nearly fixed unless the rewards are as large as α.{moved}"
    if not problem.dynamics.inner_rate:
        return "Random features: the hidden layer is frozen."
    return f"Mean-field (α = {alpha:g}): the features are learned.{moved}"
