"""Pooling. That along one axis arrives as pooling along two."""

import math
from collections.abc import Sequence
from typing import Any

from ngraph.frontends.torch.operators.backward import pulled_back
from ngraph.frontends.torch.registry import Call, operator
from ngraph.graph.op import Op
from ngraph.nn import functional
from ngraph.ops.indexing.gather import take_along_axis


def _define(rank: int) -> None:
    maximum, average, adaptive_maximum, adaptive_average = (
        getattr(functional, f"{kind}_pool{rank}d")
        for kind in ("max", "avg", "adaptive_max", "adaptive_avg")
    )

    @operator(f"max_pool{rank}d_with_indices")
    def max_pool(x: Op, size: Sequence[int], stride: Sequence[int], *rest: Any, call: Call) -> Any:
        if call.is_used(1):
            return maximum(x, size, stride or None, *rest, return_indices=True)
        return maximum(x, size, stride or None, *rest), None

    @operator(f"avg_pool{rank}d")
    def avg_pool(x: Op, size: Sequence[int], stride: Sequence[int], *rest: Any) -> Any:
        return average(x, size, stride or None, *rest)

    @operator(f"adaptive_max_pool{rank}d")
    def adaptive_max_pool(x: Op, sizes: Sequence[int]) -> Any:
        return adaptive_maximum(x, sizes, return_indices=True)

    operator(f"_adaptive_avg_pool{rank}d")(adaptive_average)

    @operator(f"avg_pool{rank}d_backward")
    def avg_pool_backward(cotangent: Op, x: Op, *settings: Any) -> Op:
        return pulled_back(lambda x: avg_pool(x, *settings), cotangent, x)[0]

    @operator(f"_adaptive_avg_pool{rank}d_backward")
    def adaptive_avg_pool_backward(cotangent: Op, x: Op) -> Op:
        return pulled_back(lambda x: adaptive_average(x, cotangent.shape[-rank:]), cotangent, x)[0]

    @operator(f"max_pool{rank}d_with_indices_backward", f"adaptive_max_pool{rank}d_backward")
    def max_pool_backward(cotangent: Op, x: Op, *rest: Any) -> Op:
        def flat(y: Op) -> Op:
            return y.reshape(*y.shape[:-rank], math.prod(y.shape[-rank:]))

        def at_maxima(x: Op) -> Op:
            return take_along_axis(flat(x), flat(rest[-1]))

        return pulled_back(at_maxima, flat(cotangent), x)[0]


_define(2)
_define(3)
