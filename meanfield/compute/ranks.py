"""The ranks that share a solve. One rank alone needs no MPI."""

import os
import sys
import time
import traceback
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from meanfield.arrays import Array
from meanfield.compute.launch import end_all_ranks, launched_ranks, may_be_alone
from meanfield.compute.ledger import Ledger, damaged
from meanfield.compute.shards import remove_shards, shard_files, write_shard
from meanfield.errors import InputError, Stopped

if sys.platform == "darwin":  # there, MPICH's default provider is reported to spin, and to hang in finalising
    os.environ.setdefault("FI_PROVIDER", "tcp")


class Ranks:
    """A thin layer over an mpi4py communicator, or over none. Every method but `share` is collective."""

    def __init__(self, comm: Any = None) -> None:
        self.comm = comm
        self.rank: int = 0 if comm is None else comm.rank
        self.size: int = 1 if comm is None else comm.size

    @classmethod
    def world(cls) -> "Ranks":
        """All ranks of this job."""
        if launched_ranks() == 1 and "mpi4py.MPI" not in sys.modules:
            return cls()
        try:
            from mpi4py import MPI
        except ImportError:
            raise InputError("Running on several ranks needs mpi4py. Install it from conda-forge.") from None
        if MPI.COMM_WORLD.size == 1 and not may_be_alone():
            raise InputError(
                f"The launcher started {launched_ranks()} processes, but each sees itself alone: it belongs to "
                f"another MPI than {MPI.get_vendor()[0]}. Use {os.path.dirname(sys.executable)}/mpiexec."
            )
        return cls(MPI.COMM_WORLD)

    def share(self, count: int) -> slice:
        """This rank's part of `count` items."""
        return slice(count * self.rank // self.size, count * (self.rank + 1) // self.size)

    def sum(self, values: Any) -> Array:
        return self._reduce(values, "SUM")

    def max(self, values: Any) -> Array:
        return self._reduce(values, "MAX")

    def gather[T](self, item: T) -> list[T]:
        """Every rank's item, on every rank."""
        return [item] if self.size == 1 else self.comm.allgather(item)

    def each[T](self, work: Callable[[], T]) -> T:
        """Run `work` on every rank. Bad input or a file error on any is raised on all, so that none is left waiting."""
        if self.size == 1:
            return work()
        fault: Exception | None = None
        try:
            outcome = work()
        except (InputError, OSError) as error:
            fault = error
        for reported in self.gather(fault):
            if reported:
                raise reported
        return outcome

    def first[T](self, work: Callable[[], T]) -> T:
        """Run `work` on rank 0, and give every rank what it returned or raised."""
        outcome: Any = self.each(lambda: work() if self.rank == 0 else None)
        return outcome if self.size == 1 else self.comm.bcast(outcome)

    def write(self, folder: Path, keys: Array, rows: dict[str, Array]) -> dict[Path, int]:
        """Replace the shards in `folder` by each rank's `rows`. Returns all ranks' files, with their checksums."""

        def record(checksums: Mapping[Path, int | None]) -> None:
            if ledger := Ledger.covering(folder):
                ledger.note(checksums)

        self.first(lambda: remove_shards(folder))
        self.first(lambda: record(dict.fromkeys(shard_files(folder, range(self.size), rows))))
        parts = self.gather(self.each(lambda: write_shard(folder, self.rank, keys, rows)))
        written = {path: value for part in parts for path, value in part.items()}
        self.first(lambda: record(written))
        return written

    def damaged(self, checksums: Mapping[Path, int]) -> Path | None:
        """One of these files that is missing or has another checksum. The ranks share the reading."""
        mine = sorted(checksums.items())[self.rank :: self.size]
        return next(filter(None, self.gather(self.each(lambda: damaged(mine)))), None)

    def abort_on_uncaught_errors(self) -> None:
        """Without this, an exception on one rank would leave the others waiting for ever."""
        from mpi4py import MPI

        def abort(*exception: Any) -> None:
            if isinstance(exception[1], MPI.Exception):
                time.sleep(2)  # most likely another rank is aborting, and has the real message
            code = 4 if isinstance(exception[1], Stopped) else 70
            end_all_ranks(MPI.COMM_WORLD, code, "".join(traceback.format_exception(*exception)).rstrip())

        sys.excepthook = abort

    def _reduce(self, values: Any, operation: str) -> Array:
        if self.size == 1:
            return np.asarray(values)
        from mpi4py import MPI

        total = np.array(values, dtype=np.float64, order="C")
        self.comm.Allreduce(MPI.IN_PLACE, total, getattr(MPI, operation))
        return total
