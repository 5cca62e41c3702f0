"""Mixed precision: products of float32 tensors that round their factors to 16 bits."""

from contextlib import AbstractContextManager

from numpy.typing import DTypeLike

from ngraph.graph.axes import Axes
from ngraph.graph.context import building, overriding
from ngraph.graph.errors import value_error
from ngraph.graph.op import Op
from ngraph.graph.storage import as_dtype
from ngraph.ir import Node, build
from ngraph.util.dtypes import FLOAT32, DType, is_half

__all__ = ["autocast"]


def autocast(dtype: DTypeLike | None = "bfloat16") -> AbstractContextManager[None]:
    """Inside, matrix products, convolutions and attention round float32 factors to `dtype`.

    So do their derivatives. Sums, results and weights stay float32. None or float32 turns it off.
    """
    chosen = None if dtype is None else as_dtype(dtype)
    if chosen is not None and chosen != FLOAT32 and not is_half(chosen):
        raise value_error(f"cannot autocast to {chosen}", [], 'give "bfloat16" or "float16"')
    return overriding(autocast=None if chosen is None or chosen == FLOAT32 else chosen)


def factor_dtype(result: Axes) -> DType | None:
    """What a product that the user asks for rounds to. Norms and other scalars stay exact."""
    dtype: DType | None = building.autocast
    return dtype if result and building.primal is None else None


def rounded(op: Op, *factors: Node) -> list[Node]:
    """The factors of a product, with the precision that it was made with."""
    if (dtype := op.params.get("factors")) is None or op.dtype != FLOAT32:
        return list(factors)
    return [build.cast(build.cast(x, dtype), x.dtype) for x in factors]
