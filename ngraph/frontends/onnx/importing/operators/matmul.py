"""Matrix products."""

import ngraph.core as ng
from ngraph.frontends.onnx.importing.registry import operator
from ngraph.graph.op import Op
from ngraph.ops.elementwise.base import widened

operator("MatMul")(lambda a, b: a @ b)
operator("Einsum")(lambda *xs, equation: ng.einsum(equation, *xs))


@operator("Gemm")
def gemm(
    a: Op,
    b: Op,
    c: Op | None = None,
    *,
    alpha: float = 1,
    beta: float = 1,
    transA: int = 0,
    transB: int = 0,
) -> Op:
    dtype = a.dtype
    if alpha != 1 or c is not None:
        # In 16 bits, the product may overflow where the result does not.
        a, b, c = widened(a), widened(b), None if c is None else widened(c)
    y = (a.swapaxes(-1, -2) if transA and a.ndim > 1 else a) @ (b.T if transB else b)
    y = y if alpha == 1 else alpha * y
    if c is not None and beta:
        y = y + (c if beta == 1 else beta * c)
    return ng.cast(y, dtype)
