"""Arrays split over ranks on disk. Each rank writes its own files, and any number of ranks can read them back.

Rows carry keys that do not depend on the partition: a cell's index in the input mesh, or a neuron's in the network.
"""

import shutil
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import count, product
from pathlib import Path
from typing import IO

import numpy as np

from meanfield.arrays import Array
from meanfield.compute.ledger import Ledger, checksum, replace_file

_PIECE_BYTES = 1 << 22


def write_durably(path: Path, write: Callable[[IO[bytes]], object]) -> None:
    """Write a file so that a crash leaves all of it or what was there before. In a run folder, it is recorded."""
    if ledger := Ledger.covering(path):
        ledger.note({path: None})
    path.parent.mkdir(parents=True, exist_ok=True)
    replace_file(path, write)
    if ledger:
        ledger.note({path: checksum(path)})


def copy_durably(source: Path, target: Path) -> None:
    with source.open("rb") as original:
        write_durably(target, lambda file: shutil.copyfileobj(original, file))


def shard_files(folder: Path, ranks: Iterable[int], names: Iterable[str]) -> list[Path]:
    return [folder / f"{name}.{rank}.npy" for rank, name in product(ranks, [*names, "keys"])]


def write_shard(folder: Path, rank: int, keys: Array, arrays: dict[str, Array]) -> dict[Path, int]:
    """Write this rank's rows of `arrays`, and return the files with their checksums."""
    folder.mkdir(parents=True, exist_ok=True)
    paths = shard_files(folder, [rank], arrays)
    for path, rows in zip(paths, [*arrays.values(), keys], strict=True):
        replace_file(path, partial(_write_npy, rows=rows))
    return {path: checksum(path) for path in paths}


def remove_shards(folder: Path) -> None:
    files = list(folder.glob("*.npy"))
    if ledger := Ledger.covering(folder):
        ledger.remove(files)
    else:  # a temporary folder, which is all ours
        for path in files:
            path.unlink()


def copy_shards(source: Path, target: Path) -> None:
    """Replace the shards in `target` by those in `source`. They share their space on disk where they can."""
    remove_shards(target)
    ledger = Ledger.covering(source)
    for path in source.glob("*.npy"):
        if ledger and path not in ledger.entries:
            continue
        copy = target / path.name
        if ledger:
            ledger.note({copy: None})
        target.mkdir(parents=True, exist_ok=True)
        try:
            copy.hardlink_to(path)
        except OSError:  # not every file system has hard links
            copy_durably(path, copy)
        if ledger:
            ledger.note({copy: ledger.entries[path].checksum})


def _write_npy(file: IO[bytes], rows: Array) -> None:
    # Unlike numpy.save, this reports a full disk as one, and is quick on a transposed view.
    np.lib.format.write_array_header_1_0(file, {"descr": rows.dtype.str, "fortran_order": False, "shape": rows.shape})
    for piece in pieces(len(rows), rows[:1].nbytes):
        file.write(rows[piece].tobytes())


class Shards:
    """A lazy reader of what `write_shard` wrote on all ranks."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        ranks = next(rank for rank in count(1) if not (folder / f"keys.{rank}.npy").exists())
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
