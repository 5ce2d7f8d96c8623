"""What a launcher such as mpiexec or srun tells a process, read without starting MPI."""

import os


def launched_ranks() -> int:
    return _first_of("PMI_SIZE", "OMPI_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS", default=1)


def launched_rank() -> int:
    return _first_of("PMI_RANK", "OMPI_COMM_WORLD_RANK", "SLURM_PROCID", default=0)


def _first_of(*names: str, default: int) -> int:
    return next((int(os.environ[name]) for name in names if name in os.environ), default)
