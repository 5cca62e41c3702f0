"""What an MPI launcher tells a process about its machine. This needs no MPI library."""

import os

# The cores that each rank of this machine may use, once MPI has started.
local_cores: list[set[int]] = []


def _first_number(*names: str) -> int | None:
    values = (os.environ.get(name, "") for name in names)
    return next((int(value) for value in values if value.isdecimal()), None)


def ranks() -> int:
    return _first_number("PMI_SIZE", "OMPI_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS") or 1


def local_rank() -> int:
    return _first_number("MPI_LOCALRANKID", "OMPI_COMM_WORLD_LOCAL_RANK", "SLURM_LOCALID") or 0


def local_ranks() -> int:
    # Slurm writes "4(x2),3". The first machine has the most.
    slurm = os.environ.get("SLURM_STEP_TASKS_PER_NODE", "").replace("(", ",").partition(",")[0]
    fallback = int(slurm) if slurm.isdecimal() else 1
    return max(_first_number("MPI_LOCALNRANKS", "OMPI_COMM_WORLD_LOCAL_SIZE") or fallback, 1)


def own_cores() -> set[int]:
    if hasattr(os, "sched_getaffinity"):
        return set(os.sched_getaffinity(0))
    return set(range(os.cpu_count() or 1))


def fair_cores() -> int:
    """This process's share of the cores that it may use."""
    own = own_cores()
    if sharers := sum(bool(own & cores) for cores in local_cores):
        return max(len(own) // sharers, 1)
    # The launcher may have bound each rank to its share already.
    return max(min(len(own), (os.cpu_count() or 1) // local_ranks()), 1)
