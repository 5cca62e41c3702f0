"""Matrix products."""

from collections.abc import Sequence
from typing import Any

import ngraph.numpy as xp
from ngraph.frontends.torch.operators.casting import converted, is_number, scaled
from ngraph.frontends.torch.registry import DECOMPOSED, Call, operator
from ngraph.graph.op import Op
from ngraph.ops.linalg.grouped import grouped_inner, grouped_matmul

DECOMPOSED += ["addmv"]


@operator("mm", "bmm", "matmul", "dot", "mv", "_int_mm")
def matmul(x: Op, y: Op, out_dtype: Any = None, *, call: Call) -> Op:
    return xp.matmul(converted(x, call.dtype), converted(y, call.dtype))


def _added(bias: Op, product: Op, beta: Any, alpha: Any) -> Op:
    # With a `beta` of 0 even NaN in the bias is ignored.
    product = scaled(product, alpha)
    return product if is_number(beta, 0) else product + scaled(converted(bias, product.dtype), beta)


@operator("addmm", "baddbmm")
def addmm(
    bias: Op, x: Op, y: Op, out_dtype: Any = None, *, beta: Any, alpha: Any, call: Call
) -> Op:
    return _added(bias, matmul(x, y, call=call), beta, alpha)


@operator("addbmm")
def addbmm(bias: Op, x: Op, y: Op, *, beta: Any, alpha: Any) -> Op:
    return _added(bias, xp.einsum("bij,bjk->ik", x, y), beta, alpha)


@operator("einsum")
def einsum(equation: str, tensors: Sequence[Op], *, path: Any, call: Call) -> Op:
    operands = [converted(x, call.dtype) for x in tensors]
    left, arrow, right = equation.partition("->")
    if arrow and "..." in left and "..." not in right:
        # Unlike NumPy, PyTorch sums over an ellipsis that the result lacks.
        result = xp.einsum(f"{left}->...{right}", *operands)
        return xp.sum(result, tuple(range(result.ndim - len(right.replace(" ", "")))))
    return xp.einsum(equation, *operands)


@operator("_grouped_mm")
def grouped_mm(x: Op, y: Op, ends: Op | None, bias: Op | None, out_dtype: Any) -> Op:
    if bias is not None:
        raise NotImplementedError("`bias` must be None")
    if ends is None:
        return xp.matmul(x, y)
    if x.ndim == 3:
        return grouped_matmul(y.T, xp.matrix_transpose(x), ends).T
    return grouped_matmul(x, y, ends) if y.ndim == 3 else grouped_inner(x.T, y, ends)


@operator("transformers::grouped_mm_fallback")
def experts(x: Op, weights: Op, ends: Op) -> Op:
    """Hugging Face's mixtures of experts use this where `_grouped_mm` lacks their dtype."""
    return grouped_matmul(x, weights, ends)
