"""Looking up rows of a table."""

import functools
from typing import Any

import ngraph.numpy as xp
from ngraph.frontends.torch.operators.backward import pulled_back
from ngraph.frontends.torch.registry import Call, operator
from ngraph.graph.op import Op
from ngraph.nn.embedding import embedding as looked_up
from ngraph.nn.module import refuse
from ngraph.ops.nn.bags import Bags

# Modes of a bag, by their numbers in ATen. The other is the sum.
_MEAN, _MAX = 1, 2


@operator("embedding")
def embedding(table: Op, ids: Op, padding_idx: int, scale_grad_by_freq: bool, sparse: bool) -> Op:
    padding = None if padding_idx < 0 else padding_idx
    return looked_up(ids, table, padding, scale_grad_by_freq=scale_grad_by_freq)


@operator("embedding_dense_backward")
def embedding_backward(cotangent: Op, ids: Op, rows: int, padding_idx: int, scale: bool) -> Op:
    table = xp.zeros((rows, cotangent.shape[-1]), cotangent.dtype)
    return pulled_back(lambda x: embedding(x, ids, padding_idx, scale, False), cotangent, table)[0]


def _bags(offsets: Op, number: int, ids: Op, padding_idx: int) -> Bags:
    return Bags.starting_at(offsets, number, ids, None if padding_idx < 0 else padding_idx)


def _added(bags: Bags, rows: Op, mode: int, weights: Op | None) -> Op:
    rows = rows if weights is None else rows * weights[:, None]
    return bags.mean(rows) if mode == _MEAN else bags.sum(rows)


@operator("_embedding_bag", "_embedding_bag_forward_only")
def embedding_bag(table: Op, ids: Op, offsets: Op, *settings: Any, call: Call) -> list[Op | None]:
    """The result, the bag of each id, the size of each bag, and the ids of the maxima."""
    scale_grad_by_freq, mode, _, weights, has_end, padding_idx = settings
    bags = _bags(offsets, offsets.shape[0] - has_end, ids, padding_idx)
    rows = embedding(table, ids, -1, scale_grad_by_freq, False)
    if mode == _MAX and ids.shape[0]:
        places = bags.argmax(rows)
        y, winners = bags.picked(rows, places), ids[places]
    else:
        y = _added(bags, rows, mode, weights)
        winners = xp.zeros(y.shape if mode == _MAX else bags.number)
    # Some of PyTorch's kernels leave the second result empty.
    is_empty = call.node.meta["val"][1].shape == (0,)
    saved = [xp.zeros(0) if is_empty else bags.in_bag, bags.sizes, winners]
    return [y, *(x if call.is_used(n) else None for n, x in enumerate(saved, 1))]


@operator("_embedding_bag_backward")
def embedding_bag_backward(cotangent: Op, ids: Op, offsets: Op, *rest: Any) -> Op:
    _, _, winners, rows, scale_grad_by_freq, mode, sparse, weights, padding_idx = rest
    refuse("EmbeddingBag", sparse=(sparse, False))
    bags = _bags(offsets, cotangent.shape[0], ids, padding_idx)

    def forward(table: Op) -> Op:
        if mode == _MAX:
            return bags.picked(table, winners)
        return _added(bags, embedding(table, ids, -1, scale_grad_by_freq, False), mode, weights)

    return pulled_back(forward, cotangent, xp.zeros((rows, cotangent.shape[1]), cotangent.dtype))[0]


@operator("_embedding_bag_per_sample_weights_backward")
def bag_weights_backward(cotangent: Op, table: Op, ids: Op, offsets: Op, *rest: Any) -> Op:
    _, mode, padding_idx = rest
    bags, weights = _bags(offsets, cotangent.shape[0], ids, padding_idx), xp.zeros(ids.shape)
    forward = functools.partial(_added, bags, table[ids], mode)
    return pulled_back(forward, cotangent, weights.astype(table.dtype))[0]
