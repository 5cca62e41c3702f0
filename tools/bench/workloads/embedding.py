"""Lookups in a large table, with squared error and SGD."""

from typing import Any

import numpy as np

from tools.bench import peers
from tools.bench.workloads import BATCHES, Array, Problem, Step, normal

RATE = 100.0


def problem(odd: bool, scale: int = 1, rows: int = 1_000_000) -> Problem:
    lookups, rows, width = (4001, rows + 3, 29) if odd else (4096, rows, 32)
    rng, lookups = np.random.default_rng(0), lookups * scale
    ids = [rng.integers(rows, size=lookups) for _ in range(BATCHES // 2)]
    # Each row meets two targets, so its gradient never dies down to subnormal numbers.
    return Problem([normal(rng, rows, width)], [(i, normal(rng, lookups, width)) for i in ids * 2])


def with_ngraph(problem: Problem, optimizer: Any = None) -> Step:
    import ngraph as ng
    from ngraph.optim import SGD

    [start] = problem.weights
    table = ng.variable(dict(zip("VF", start.shape)), initial_value=start)
    target = ng.placeholder(dict(zip("NF", problem.batches[0][1].shape)))
    ids = ng.placeholder(target.axes[0], np.int64)
    loss = ng.mean(ng.square(ng.take(table, "V", ids) - target), out_axes=())
    step = (optimizer or SGD(RATE))(loss)
    train = ng.transformers.make_transformer().computation([loss, step], ids, target)
    return lambda ids, target: float(train(ids, target)[0])


def with_jax(problem: Problem) -> Step:
    import jax

    jax.config.update("jax_cpu_enable_async_dispatch", False)

    def update(table: Any, ids: Any, target: Any) -> Any:
        loss, slope = jax.value_and_grad(lambda rows: ((rows - target) ** 2).mean())(table[ids])
        return table.at[ids].add(-RATE * slope), loss

    jitted, table = jax.jit(update, donate_argnums=0), jax.numpy.array(problem.weights[0])

    def step(ids: Array, target: Array) -> float:
        nonlocal table
        table, loss = jitted(table, ids, target)
        return float(loss)

    return step


def with_torch(problem: Problem, compiled: bool, optimizer: Any = None) -> Step:
    import torch
    from torch.nn.functional import embedding, mse_loss

    [table] = peers.torch_parameters(problem.weights)

    def loss(ids: Any, target: Any) -> Any:
        return mse_loss(embedding(ids, table, sparse=True), target)

    made = torch.optim.SGD([table], RATE) if optimizer is None else optimizer([table])
    # Sparse gradients break the graph.
    return peers.torch_step(loss, made, compiled, fullgraph=False)
