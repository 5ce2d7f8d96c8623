"""Record a training run in the plain form."""

from pathlib import Path
from typing import Any

import numpy as np

from meanfield.arrays import Array
from meanfield.errors import InputError
from meanfield.readers.snapshots.layers import neurons
from meanfield.readers.snapshots.run import SINGLE, rounding_of
from meanfield.readers.snapshots.tensors import as_array, tensors_of
from meanfield.readers.snapshots.training import Training


class Recorder:
    """Collects frames for `meanfield validate`. `alpha` is the problem's; the other keywords are `Training`'s.

    recorder = mf.Recorder("run.npz", lr=lr, loss="mean", batch=32)
    recorder.add(k, model)    # after k gradient steps
    recorder.save()
    """

    def __init__(self, path: Path | str, *, lr: float, loss: str, alpha: float = 1.0, **training: Any) -> None:
        if not 0 < alpha < np.inf:
            raise InputError(f"alpha is {alpha}. Give the problem's network.alpha, a positive number.")
        self.path, self.alpha, self.training = Path(path), alpha, Training(lr, loss, **training)
        if self.path.suffix != ".npz" or not self.path.parent.is_dir():
            raise InputError(f"The recorder's path is {path}. Give a name that ends in .npz, in a folder that exists.")
        self._steps: list[int] = []
        self._frames: list[Array] = []

    def add(self, steps: int, *weights: Any) -> None:
        """Copy the network after `steps` gradient steps: a module, a dictionary of tensors, or arrays a, w[, b]."""
        if len(weights) not in (1, 2, 3):
            raise InputError(f"add got {len(weights)} weights. Give the step count, then a model, or a, w and b.")
        if len(weights) == 1:
            theta = neurons(tensors_of(weights[0]), "The model", self.training.tensors)
        else:
            arrays = dict(zip("awb", map(as_array, weights), strict=False))
            theta = neurons(arrays, "The call", {role: role for role in arrays})
        if self._frames and (steps <= self._steps[-1] or theta.shape != self._frames[0].shape):
            raise InputError(
                f"Step {steps} with shape {theta.shape} follows step {self._steps[-1]} with shape "
                f"{self._frames[0].shape}. Record one network, at increasing steps."
            )
        self._steps.append(steps)
        self._frames.append(theta)

    def save(self) -> Path:
        """Write the frames so far, and return the file."""
        if len(self._frames) < 2:
            raise InputError(f"The recorder has {len(self._frames)} frame(s). Add at least two before saving.")
        frames, steps = np.array(self._frames), np.array(self._steps, dtype=float)
        run = self.training.convert(str(self.path), frames, steps, self.alpha)
        with np.errstate(over="ignore"):
            theta = run.theta.astype(np.float32) if rounding_of(frames) >= SINGLE else run.theta
        arrays: dict[str, Any] = {"theta": theta, "time": run.time, "step": run.step, "alpha": self.alpha}
        if run.batch:
            arrays["batch"] = run.batch
        np.savez(self.path, **arrays)
        return self.path
