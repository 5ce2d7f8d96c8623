"""The measure at the saved times, read from a folder with one subfolder of shards for each."""

import os
import shutil
import tempfile
import weakref
from pathlib import Path
from typing import Any

import numpy as np

from meanfield.arrays import Array
from meanfield.compute.ledger import damaged
from meanfield.compute.shards import Shards
from meanfield.errors import InputError


class Scratch:
    """A temporary folder, which lasts as long as this object."""

    def __init__(self, path: Path | None = None) -> None:
        self.path = path or Path(tempfile.mkdtemp(prefix="meanfield-"))
        weakref.finalize(self, _remove_if_owner, self.path, os.getpid())


def _remove_if_owner(path: Path, owner: int) -> None:
    if os.getpid() == owner:  # a forked child shares the folder with its parent
        shutil.rmtree(path, ignore_errors=True)


class Frames:
    """Frames of weighted particles. `MeshFrames` holds a density instead."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.scratch: Scratch | None = None  # that `folder` lies in, if it is temporary
        self._unchecked: dict[str, list[tuple[Path, int]]] = {}

    def expect(self, checksums: dict[Path, int]) -> None:
        """Hold these files to their checksums when they are first read."""
        for path, value in checksums.items():
            self._unchecked.setdefault(path.relative_to(self.folder).parts[0], []).append((path, value))

    def checked(self, name: str) -> Path:
        """The path of a file or subfolder, once it is known to be as the run wrote it."""
        if not (path := self.folder / name).exists() or damaged(self._unchecked.get(name, ())):
            raise _lost(path)
        self._unchecked.pop(name, None)
        return path

    def shards(self, index: int) -> Shards:
        path = self.checked(str(index))
        try:
            return Shards(path)
        except (OSError, ValueError, IndexError, EOFError):
            raise _lost(path) from None

    def neurons(self, index: int) -> tuple[Array, Array]:
        shards = self.shards(index)
        weights = shards.take("weight")
        return shards.take("theta"), weights / weights.sum()

    def sample(self, index: int, n: int, rng: np.random.Generator) -> Array:
        shards = self.shards(index)
        weights = shards.take("weight")
        return shards.take("theta", rng.choice(len(weights), n, p=weights / weights.sum()))

    def density(self, index: int, points: Array) -> Array:
        raise InputError("Particles have no density. Use result.sample or result.neurons, or solve with fem.")

    def __reduce__(self) -> tuple[Any, ...]:
        """Temporary frames travel inside the pickle, since their folder ends with this object."""
        if self.scratch is None:
            return type(self), (self.folder,), {"_unchecked": self._unchecked}
        files = {path.relative_to(self.folder): path.read_bytes() for path in self.folder.rglob("*") if path.is_file()}
        return _unpacked, (type(self), files)


def _unpacked(kind: type[Frames], files: dict[Path, bytes]) -> Frames:
    scratch = Scratch()
    for name, content in files.items():
        (scratch.path / name).parent.mkdir(parents=True, exist_ok=True)
        (scratch.path / name).write_bytes(content)
    frames = kind(scratch.path)
    frames.scratch = scratch
    return frames


def _lost(path: Path) -> InputError:
    return InputError(
        f"{path} is missing or damaged. If another run has replaced this one, load the folder again. "
        "Otherwise copy the whole run folder, or solve again."
    )
