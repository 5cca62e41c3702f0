"""New tensors: filled and counted."""

from collections.abc import Sequence
from typing import Any

import ngraph.numpy as xp
from ngraph.frontends.torch.operators.casting import converted, is_number
from ngraph.frontends.torch.registry import Call, operator
from ngraph.graph.op import Op
from ngraph.util.dtypes import INT64, computed_in


@operator("full")
def full(shape: Sequence[int], value: Any, *, dtype: Any, call: Call) -> Op:
    return xp.broadcast_to(converted(value, call.dtype), shape)


@operator("full_like")
def full_like(x: Op, value: Any, *, dtype: Any, call: Call) -> Op:
    return full(x.shape, value, dtype=dtype, call=call)


@operator("scalar_tensor")
def scalar_tensor(value: Any, *, dtype: Any, call: Call) -> Op:
    return converted(value, call.dtype)


@operator("empty", "empty_strided", "empty_permuted", "_efficientzerotensor")
def empty(shape: Sequence[int], *layout: Any, dtype: Any, call: Call) -> Op:
    return full(shape, 0, dtype=dtype, call=call)


@operator("arange.start_step")
def arange(start: Any, end: Any, step: Any, *, dtype: Any, call: Call) -> Op:
    if any(isinstance(x, Op) for x in (start, end, step)):
        raise NotImplementedError("`start`, `end` and `step` must not depend on the data")
    # Whole numbers count exactly, and keep a length open. For int64 PyTorch drops fractions.
    start, end, step = (
        int(x) if type(x) is float and (x.is_integer() or call.dtype == INT64) else x
        for x in (start, end, step)
    )
    if is_number(start, 0) and is_number(step, 1) and isinstance(end, int):
        return xp.arange(end, dtype=computed_in(call.dtype))
    return xp.arange(start, end, step, dtype=call.dtype)


@operator("tril_indices")
def tril_indices(rows: int, columns: int, offset: int, *, dtype: Any) -> Op:
    return xp.stack(xp.tril_indices(rows, offset, columns))


@operator("triu_indices")
def triu_indices(rows: int, columns: int, offset: int, *, dtype: Any) -> Op:
    return xp.stack(xp.triu_indices(rows, offset, columns))
