"""The settings of a problem that belong to one kind of method: the mesh, and the finite network."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from meanfield.arrays import finite_array
from meanfield.errors import InputError
from meanfield.model import checks
from meanfield.model.initial import LARGEST_WEIGHT, MAX_WIDTH
from meanfield.model.processes.sampling import Sampling

MAX_DEGREE = 6
MAX_CELLS = 10**6  # along one parameter
MAX_BATCH = 10**7  # a batch is drawn at once, at about 100 bytes for each transition
MAX_SEED = 2**63 - 1  # the largest whole number of TOML
_THINNEST_BOX = 1e-12  # relative to its ends, beside which its cells must survive round-off


@dataclass(frozen=True)
class Scheme:
    """The devices by which the mesh may save work or stay stable. With all of them off, it is plain upwind Galerkin."""

    slowing: bool = True  # the fastest places, which hold next to no mass, do not set the step
    damping: bool = True  # the highest mode along each axis of a box changes at half the rate
    soft_walls: bool = True  # what leaves through a wall is put back evenly across its cell
    frozen_cells: bool = True  # cells are updated only once mass is next to them
    filtering: bool = True  # the highest modes are worn down in cells that cannot resolve the velocity

    def __post_init__(self) -> None:
        vars(self).update({name: checks.flag(value, f"mesh.scheme.{name}") for name, value in vars(self).items()})


@dataclass(frozen=True)
class Mesh:
    """The mesh of Θ. Give `box` and `cells` (a first), or a gmsh `file`; what is left out is chosen."""

    box: Sequence[Sequence[float]] | None = None
    cells: Sequence[int] | None = None
    degree: int = 3
    file: Path | str | None = None
    scheme: Scheme = Scheme()

    def __post_init__(self) -> None:
        checks.instance(self.scheme, "mesh.scheme", Scheme, "mf.Scheme(slowing=False)")
        checked: dict[str, Any] = {"degree": checks.whole(self.degree, "mesh.degree", 1, MAX_DEGREE)}
        if self.file is not None:
            if self.box is not None or self.cells is not None:
                raise InputError("mesh.file comes with mesh.box or mesh.cells. Keep the file, or the other two.")
            checked["file"] = checks.path(self.file, "mesh.file")
        if self.box is not None:
            box = finite_array(self.box, "mesh.box", LARGEST_WEIGHT)
            if box.shape[1:] != (2,) or (box[:, 1] - box[:, 0] <= _THINNEST_BOX * np.abs(box).max(axis=1)).any():
                raise InputError(f"mesh.box is {box.tolist()}. Give [low, high], low < high, for each parameter.")
            checked["box"] = box.tolist()
        if self.cells is not None:
            cells = finite_array(self.cells, "mesh.cells")
            if cells.ndim != 1 or ((cells < 1) | (cells > MAX_CELLS) | (cells % 1 != 0)).any():
                remedy = f"Give a list with one whole number for each parameter, from 1 to {MAX_CELLS:,}."
                raise checks.refusal(self.cells, "mesh.cells", remedy)
            checked["cells"] = cells.astype(int).tolist()
        vars(self).update(checked)


@dataclass(frozen=True)
class Particles:
    """A network of `width` neurons. `step` (on the mean-field clock) and `batch` make its training discrete."""

    width: int = 1024
    seed: int = 0
    doubled: bool = False
    step: float | None = None
    batch: int | None = None
    sampling: str = Sampling.INDEPENDENT.value

    def __post_init__(self) -> None:
        checked: dict[str, Any] = {
            "width": checks.whole(self.width, "particles.width", 1, MAX_WIDTH),
            "seed": checks.whole(self.seed, "particles.seed", 0, MAX_SEED, "Give a whole number from 0 to 2⁶³ − 1."),
            "doubled": checks.flag(self.doubled, "particles.doubled"),
        }
        if self.step is not None:
            remedy = "Give a positive time, or leave it out for the flow."
            checked["step"] = checks.number(self.step, "particles.step", checks.TINY, np.finfo(float).max, remedy)
        if self.batch is not None:
            checked["batch"] = checks.whole(self.batch, "particles.batch", 1, MAX_BATCH)
        vars(self).update(checked)
        if self.doubled and self.width % 2:
            raise InputError(f"particles.width is {self.width}. Give an even number, since the network is doubled.")
        if self.batch is not None and self.step is None:
            raise InputError(f"particles.batch is {self.batch}, but the flow has no batches. Give particles.step too.")
        if not isinstance(self.sampling, str) or self.sampling not in list(Sampling):
            raise checks.refusal(self.sampling, "particles.sampling", f"Choose from {', '.join(Sampling)}.")
        if self.sampling == Sampling.TRAJECTORY and self.batch is None:
            raise InputError('particles.sampling is "trajectory", but nothing is sampled. Give particles.batch.')
