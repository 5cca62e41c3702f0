"""Matrix products."""

import ngraph.core as ng
from ngraph.frontends.onnx.importing.registry import operator
from ngraph.graph.op import Op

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
    y = (a.swapaxes(-1, -2) if transA and a.ndim > 1 else a) @ (b.T if transB else b)
    y = y if alpha == 1 else alpha * y
    if c is not None and beta:
        y = y + (c if beta == 1 else beta * c)
    return ng.cast(y, a.dtype)
