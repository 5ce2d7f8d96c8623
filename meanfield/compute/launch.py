"""What a launcher such as mpiexec or srun tells a process, read without starting MPI, and how one ends them all."""

import os
import sys
import time
from typing import Any, NoReturn

_MPI_SIZES, _MPI_RANKS = ("PMI_SIZE", "OMPI_COMM_WORLD_SIZE"), ("PMI_RANK", "OMPI_COMM_WORLD_RANK")
_FORWARDING_SECONDS = 0.3  # for the launcher to pass on a rank's last words, which an abort would cut short


def launched_ranks() -> int:
    # `srun -n 4 --pty bash` reserves four tasks, but a command typed in that shell is one process.
    from_slurm = () if "SLURM_PTY_PORT" in os.environ else ("SLURM_STEP_NUM_TASKS",)
    return _first_of(*_MPI_SIZES, *from_slurm, default=1)


def launched_rank() -> int:
    return _first_of(*_MPI_RANKS, "SLURM_PROCID", default=0) if launched_ranks() > 1 else 0


def may_be_alone() -> bool:
    """Whether a process that MPI finds alone may go on. Slurm's first task may, since others need not exist."""
    return _first_of(*_MPI_SIZES, default=1) == 1 and launched_rank() == 0


def _first_of(*names: str, default: int) -> int:
    return next((int(os.environ[name]) for name in names if os.environ.get(name, "").isdecimal()), default)


def end_all_ranks(world: Any, code: int, message: str) -> NoReturn:
    """Say `message`, and end every rank of the communicator `world` with the exit `code`."""
    print(message, file=sys.__stderr__, flush=True)
    time.sleep(_FORWARDING_SECONDS)
    world.Abort(code)
    # MPICH's Abort may return. Python's exit handlers would then send messages that the others mistake for data.
    os._exit(code)
