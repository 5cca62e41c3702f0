"""Run on each rank of a job, with the way that sums should go: "mpi" or "nccl"."""

import ctypes
import sys

import numpy as np

import ngraph as ng
from ngraph import distributed, optim
from ngraph_cuda import GPUTransformer

WAY, RANK, SIZE = sys.argv[1], distributed.rank(), distributed.size()
gpu = GPUTransformer(nccl={"mpi": False, "nccl": True}.get(WAY))

counts = [5, 2, 3][:SIZE]
own = slice(sum(counts[:RANK]), sum(counts[: RANK + 1]))
rng = np.random.default_rng(0)
table, weights = rng.normal(size=(6, 4)), rng.normal(size=4)
rows = ng.variable({"V": 6, "F": 4}, initial_value=table + RANK)
w = ng.variable({"F": 4}, initial_value=weights + RANK)
ids = ng.placeholder({"N": counts[RANK]}, np.int32)
loss = ng.mean(ng.square(ng.dot(ng.take(rows, "V", ids), w)), over="N")
ranks = [distributed.allreduce(ng.constant(RANK, dtype=dtype), "max") for dtype in ("i2", "i8")]
update = distributed.DataParallel(optim.SGD(0.05))(loss)
step = gpu.computation([update, distributed.allgather(ng.constant(RANK)), *ranks], ids)

for batch in rng.integers(6, size=(3, sum(counts))):
    _, everyone, *highest = step(batch[own])
    errors = 0.05 * 2 * (table[batch] @ weights) / len(batch)
    change = errors @ table[batch]
    np.subtract.at(table, batch, np.outer(errors, weights))
    weights -= change
    assert (everyone.tolist(), highest) == (list(range(SIZE)), [SIZE - 1] * 2)
np.testing.assert_allclose(gpu.get(rows), table, atol=1e-5)
np.testing.assert_allclose(gpu.get(w), weights, atol=1e-5)

count = getattr(ctypes.CDLL("libcuda.so.1"), "emulated_count", None)
print("checked" if count is None else f"checked by {'nccl' if count(b'NCCL calls') else 'mpi'}")
