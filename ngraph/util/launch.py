"""What an MPI launcher tells a process about its machine. This needs no MPI library."""

import os


def _first_number(*names: str) -> int | None:
    values = (os.environ.get(name, "") for name in names)
    return next((int(value) for value in values if value.isdecimal()), None)


def local_rank() -> int:
    return _first_number("MPI_LOCALRANKID", "OMPI_COMM_WORLD_LOCAL_RANK", "SLURM_LOCALID") or 0


def local_ranks() -> int:
    # Slurm writes "4(x2),3". The first machine has the most.
    slurm = os.environ.get("SLURM_STEP_TASKS_PER_NODE", "").replace("(", ",").partition(",")[0]
    fallback = int(slurm) if slurm.isdecimal() else 1
    return max(_first_number("MPI_LOCALNRANKS", "OMPI_COMM_WORLD_LOCAL_SIZE") or fallback, 1)
