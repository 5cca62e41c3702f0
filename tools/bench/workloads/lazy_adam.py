"""The `embedding` model with Adam on the rows that were looked up."""

from tools.bench.workloads import Problem, Step, embedding

RATE = 1e-2

problem = embedding.problem


def with_ngraph(problem: Problem) -> Step:
    from ngraph.optim import Adam

    return embedding.with_ngraph(problem, Adam(RATE, fold_bias=True, sparse="lazy"))


def with_torch(problem: Problem, compiled: bool) -> Step:
    import torch

    return embedding.with_torch(problem, compiled, lambda p: torch.optim.SparseAdam(p, RATE))
