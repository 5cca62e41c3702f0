"""Training in several processes, over MPI.

Under a launcher, importing this starts MPI. Otherwise the first use does.
"""

from ngraph.distributed.collectives import allgather, allreduce, broadcast
from ngraph.distributed.data_parallel import DataParallel
from ngraph.distributed.layers import sync_batch_norm
from ngraph.distributed.world import rank, size

__all__ = ["DataParallel", "allgather", "allreduce", "broadcast", "rank", "size", "sync_batch_norm"]
