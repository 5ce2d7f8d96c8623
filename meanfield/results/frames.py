"""The measure at the saved times, read from a folder with one subfolder of shards for each."""

from pathlib import Path

import numpy as np

from meanfield.arrays import Array
from meanfield.compute.shards import Shards
from meanfield.errors import InputError


class Frames:
    """Frames of weighted particles. `MeshFrames` holds a density instead."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def shards(self, index: int) -> Shards:
        try:
            return Shards(self.folder / str(index))
        except (OSError, ValueError, IndexError, EOFError) as error:
            raise InputError(
                f"The frame {self.folder / str(index)} is missing or damaged ({error}). "
                "Copy the whole run folder, or solve again."
            ) from None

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
