"""What an MPI launcher tells a process about its machine. This needs no MPI library."""

import os

from ngraph.util import cgroups, source, system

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


def fair_cores() -> int:
    """This process's share of the cores that it may use, and of a container's time on them."""
    own = system.own_cores()
    if sharers := sum(bool(own & cores) for cores in local_cores):
        share = len(own) // sharers
    else:
        # The launcher may have bound each rank to its share already.
        share = min(len(own), system.core_count() // local_ranks())
    if (limit := cgroups.core_limit()) is not None:
        share = min(share, limit // (len(local_cores) or local_ranks()))
    return max(share, 1)


def warn_of_idle_cores() -> None:
    """Unless told otherwise, Open MPI binds each rank of a small job to a single core."""
    if "OMPI_COMM_WORLD_SIZE" not in os.environ or local_rank():
        return
    own, offered = len(system.own_cores()), len(system.parents_cores())
    if own < min(offered, cgroups.core_limit() or offered) // local_ranks():
        source.warn(
            f"Open MPI has bound this rank to {own} of {offered} cores, and others stay idle\n"
            "Fix: give mpiexec --bind-to none, or set NGRAPH_THREADS if this is meant."
        )
