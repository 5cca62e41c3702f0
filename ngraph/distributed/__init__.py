"""Training in several processes, over MPI. MPI starts when one of these is first used."""

from ngraph.distributed.collectives import allgather, allreduce, broadcast
from ngraph.distributed.data_parallel import DataParallel
from ngraph.distributed.world import rank, size

__all__ = ["DataParallel", "allgather", "allreduce", "broadcast", "rank", "size"]
