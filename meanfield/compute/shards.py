"""Arrays split over ranks on disk. Each rank writes its own files, and any number of ranks can read them back.

Rows carry keys that do not depend on the partition: a cell's index in the input mesh, or a neuron's in the network.
"""

import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO

import numpy as np

from meanfield.arrays import Array

_PIECE_BYTES = 1 << 22


def write_durably(path: Path, write: Callable[[IO[bytes]], object]) -> None:
    """Write a file so that a crash leaves either all of it or what was there before."""
    partial = path.with_name(path.name + ".partial")
    try:
        with partial.open("w+b") as file:
            write(file)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_shard(folder: Path, rank: int, keys: Array, arrays: dict[str, Array]) -> list[Path]:
    """Write this rank's rows of `arrays`, and return the files."""
    folder.mkdir(parents=True, exist_ok=True)
    paths = []
    for name, rows in {**arrays, "keys": keys}.items():
        paths.append(folder / f"{name}.{rank}.npy")
        write_durably(paths[-1], lambda file, rows=rows: _write_npy(file, rows))  # type: ignore[misc]
    return paths


def _write_npy(file: IO[bytes], rows: Array) -> None:
    # Unlike numpy.save, this reports a full disk as one, and is quick on a transposed view.
    np.lib.format.write_array_header_1_0(file, {"descr": rows.dtype.str, "fortran_order": False, "shape": rows.shape})
    for piece in pieces(len(rows), rows[:1].nbytes):
        file.write(rows[piece].tobytes())


class Shards:
    """A lazy reader of what `write_shard` wrote on all ranks."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        ranks = max(1, len(list(folder.glob("keys.*.npy"))))
        self._keys = [np.load(folder / f"keys.{rank}.npy") for rank in range(ranks)]
        self.size = sum(map(len, self._keys))
        self._rank, self._row = np.empty((2, self.size), dtype=np.int64)
        for rank, keys in enumerate(self._keys):
            self._rank[keys], self._row[keys] = rank, np.arange(len(keys))

    def take(self, name: str, keys: Array | None = None, out: Array | None = None) -> Array:
        """The rows of array `name` with these keys (all, by default), in their order."""
        keys = np.arange(self.size) if keys is None else keys
        first = self._open(name, 0)
        out = np.empty((len(keys), *first.shape[1:]), first.dtype) if out is None else out
        for rank in np.unique(self._rank[keys]):
            wanted = np.flatnonzero(self._rank[keys] == rank)
            wanted = wanted[np.argsort(self._row[keys[wanted]])]
            for piece in pieces(len(wanted), out[:1].nbytes):
                # Mapping the file anew for each piece keeps it out of the resident memory.
                out[wanted[piece]] = self._open(name, rank)[self._row[keys[wanted[piece]]]]
        return out

    def _open(self, name: str, rank: int) -> Array:
        return np.load(self.folder / f"{name}.{rank}.npy", mmap_mode="r")


def pieces(rows: int, row_bytes: int) -> Iterator[slice]:
    """Slices that cut `rows` rows into pieces of a few megabytes."""
    step = max(1, _PIECE_BYTES // max(1, row_bytes))
    return (slice(start, min(start + step, rows)) for start in range(0, rows, step))
