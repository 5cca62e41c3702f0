"""Reductions of truth values. Axes are chosen as for `sum`."""

from typing import Any

from ngraph.graph.op import Op
from ngraph.graph.rules import identity
from ngraph.graph.storage import operand
from ngraph.ops.elementwise.base import cast
from ngraph.ops.promotion import truth_dtype
from ngraph.ops.reductions import basic
from ngraph.util.dtypes import BOOL, INT64


def _as_test(truth: Op, x: Op) -> Op:
    """Other graph ops are always true, which would let any check on these pass."""
    op = identity(cast(truth, truth_dtype([x])))
    op.params["is_test"] = True
    return op


def any_of(x: Any, over: Any = None, **kw: Any) -> Op:
    """Whether some element is nonzero."""
    x = operand(x)
    return _as_test(basic.max(cast(x, BOOL), over, **kw), x)


def all_of(x: Any, over: Any = None, **kw: Any) -> Op:
    """Whether every element is nonzero."""
    x = operand(x)
    return _as_test(basic.min(cast(x, BOOL), over, **kw), x)


def count_nonzero(x: Any, over: Any = None, **kw: Any) -> Op:
    """How many elements are nonzero."""
    return basic.sum(cast(cast(x, BOOL), INT64), over, **kw)
