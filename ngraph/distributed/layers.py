"""Layers that work on the batches of all ranks together."""

from typing import TypeVar

import ngraph.core as ng
from ngraph import nn
from ngraph.distributed.collectives import allreduce
from ngraph.tracing.module import revise

M = TypeVar("M", bound=ng.Module)


def sync_batch_norm(model: M) -> M:
    """Make the `ngraph.nn` batch norms in `model` use the batch of all ranks. Returns `model`."""
    for module in model._modules():
        if isinstance(module, nn.BatchNorm1d | nn.BatchNorm2d | nn.BatchNorm3d):
            module._sum_over_ranks = allreduce
            revise(module)
    return model
