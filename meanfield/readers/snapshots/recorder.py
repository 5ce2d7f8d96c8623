"""Record a training run in the plain form."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from meanfield.arrays import Array
from meanfield.errors import InputError
from meanfield.model import checks
from meanfield.readers.snapshots.layers import ROLES, Roles, network, roles_of
from meanfield.readers.snapshots.optimiser import LARGEST, momentum_of, require_sgd, settings_of
from meanfield.readers.snapshots.plain import plain_form
from meanfield.readers.snapshots.run import SINGLE, Saved, Weights, rounding_of
from meanfield.readers.snapshots.tensors import as_array, tensors_of
from meanfield.readers.snapshots.training import Training, step_count

_IN_THE_OPTIMISER = ("lr", "output_lr", "lr_times_width", "momentum", "nesterov", "weight_decay")


class Recorder:
    """Collects frames for `meanfield validate`.

        recorder = mf.Recorder("run.npz", optimizer, loss="mean", batch=32)
        recorder.add(k, model)    # after k gradient steps
        recorder.save()

    The rates, momentum and weight decay are read from a `torch.optim.SGD`. Without one, give `lr`. The keywords are
    `Training`'s. `alpha`, if given, must be the problem's.
    """

    def __init__(self, path: Path | str, optimizer: Any = None, *, alpha: float | None = None, **training: Any) -> None:
        self.path, self.optimizer = checks.path(path, "The recorder's path"), optimizer
        if self.path.suffix != ".npz" or not self.path.parent.is_dir():
            raise InputError(f"The recorder's path is {path}. Give a name that ends in .npz, in a folder that exists.")
        remedy = "Give the problem's network.alpha, a positive number."
        self.alpha = None if alpha is None else checks.number(alpha, "alpha", 1 / LARGEST, LARGEST, remedy)
        if optimizer is not None:
            require_sgd(optimizer)
            if twice := [key for key in _IN_THE_OPTIMISER if key in training]:
                raise InputError(f"{twice[0]} is read from the optimizer. Leave it out.")
            training["groups"] = {}
        self.training = checks.called(Training, **training)
        if self.training.loss is None:
            raise InputError('The recorder needs the clock. Give your optimizer or lr, and a loss such as "mean".')
        self._steps: list[int] = []
        self._parts: dict[str, list[tuple[Array, float | None]]] = {}  # by field of Saved

    def add(self, steps: int, *weights: Any, target: Any = None, update: Any = None) -> None:
        """Copy the network after `steps` gradient steps: a module, a dictionary of tensors, or arrays a, w[, b][, b0].

        `target` is the target network. `update` is the weights' change in the last step, which holds the momentum of
        a loop that has no optimizer. Each is a module, a dictionary or a tuple, like the weights.
        """
        steps = step_count(steps)
        tensors, roles = self._layers(weights, "The model")
        frame, training = {"weights": network(tensors, roles)}, self.training
        if self.optimizer is not None:
            training = replace(training, **settings_of(self.optimizer, {r: tensors[n] for r, n in roles.items()}))
            if training.momentum:
                frame["update"] = network({n: momentum_of(self.optimizer, tensors[n]) for n in roles.values()}, roles)
        for part, given in (("target", target), ("update", update)):
            if given is not None:
                frame[part] = network(*self._layers(given if isinstance(given, tuple | list) else [given], part))
        Weights.of([*frame.values(), *self._parts.get("weights", [])[:1]], f"step {steps} and the steps before")
        if self._steps:
            self._require_sequel(steps, frame.keys() == self._parts.keys(), training)
        self.training = training
        self._steps.append(steps)
        for part, one in frame.items():
            self._parts.setdefault(part, []).append(one)

    def save(self) -> Path:
        """Write the frames so far, and return the file."""
        if len(self._steps) < 2:
            raise InputError(f"The recorder has {len(self._steps)} frame(s). Add at least two before saving.")
        saved = Saved(**{part: Weights.of(frames, str(self.path)) for part, frames in self._parts.items()})
        arrays: dict[str, Any] = plain_form(saved, self.training) | {"steps": self._steps}
        if self.alpha:
            arrays["alpha"] = self.alpha
        if rounding_of(arrays["theta"]) >= SINGLE:
            arrays["theta"] = arrays["theta"].astype(np.float32)
        try:
            np.savez(self.path, **arrays)
        except OSError as error:
            raise InputError(f"{self.path} cannot be written ({error}). Set recorder.path, and save again.") from None
        return self.path

    def _layers(self, given: Any, place: str) -> tuple[dict[str, Any], Roles]:
        if len(given) == 1:
            tensors = tensors_of(given[0])
            return tensors, roles_of(tensors, place, self.training.tensors)
        if not 2 <= len(given) <= len(ROLES):
            raise InputError(f"add got {len(given)} weights. Give the step count, then a model, or a, w, b and b0.")
        sizes = [as_array(weight, f"{place}: {role}").size for role, weight in zip(ROLES, given, strict=False)]
        tensors = dict(zip(("a", "w", "b0") if sizes[2:] == [1] else ROLES, given, strict=False))
        return tensors, roles_of(tensors, place, {role: role for role in tensors})

    def _require_sequel(self, steps: int, same_parts: bool, training: Training) -> None:
        if steps <= self._steps[-1]:
            raise InputError(f"Step {steps} follows step {self._steps[-1]}. Record one network, at increasing steps.")
        if training != self.training:
            raise InputError(
                f"The optimizer's settings changed between steps {self._steps[-1]} and {steps}, and a replay has "
                "constant ones. Record a run without the scheduler."
            )
        if not same_parts:
            raise InputError(f"Step {steps} differs from the others in target or update. Give each always, or never.")
