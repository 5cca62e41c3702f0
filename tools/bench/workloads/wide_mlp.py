"""The `mlp` model at sizes where large matrix products are all that counts."""

from tools.bench.workloads import Problem, mlp

with_ngraph, with_jax, with_torch = mlp.with_ngraph, mlp.with_jax, mlp.with_torch
with_pytensor = mlp.with_pytensor


def problem(odd: bool, scale: int = 1) -> Problem:
    batch, widths = (1021, [701, 2039, 2027, 13]) if odd else (1024, [784, 2048, 2048, 10])
    return mlp.sized(batch * scale, widths)
