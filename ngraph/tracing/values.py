"""The arrays, numbers and ops that enter a trace."""

from typing import Any

import numpy as np

from ngraph.graph.axes import Axes, Axis
from ngraph.graph.bodies import PARAMETER
from ngraph.graph.errors import value_error
from ngraph.graph.op import Op
from ngraph.graph.origins import is_eager
from ngraph.graph.positions import positional_axes
from ngraph.graph.rules import filled
from ngraph.graph.storage import as_array, as_dtype, as_op, constant, operand, positional_constant
from ngraph.graph.traced_lengths import OpenNumber
from ngraph.tracing.module import Module
from ngraph.transformers.evaluation import evaluate
from ngraph.util import trees
from ngraph.util.device_arrays import is_on_gpu, shape_and_dtype
from ngraph.util.dtypes import BOOL, COMPLEX128, FLOAT64, INT64, DType
from ngraph.util.walk import postorder

_NUMBER_TYPES = {bool: BOOL, int: INT64, float: FLOAT64, complex: COMPLEX128}
# A module takes long to say that it lacks an attribute.
_NEVER_TENSORS = type, str, Module


def is_python_number(x: Any) -> bool:
    return type(x) in _NUMBER_TYPES


def is_tensor(x: Any) -> bool:
    if isinstance(x, Op | np.ndarray | np.number | np.bool_) or is_python_number(x):
        return True
    if isinstance(x, _NEVER_TENSORS):
        return False
    return (
        hasattr(x, "__array__")
        or hasattr(x, "__dlpack__")
        or hasattr(x, "__cuda_array_interface__")
    )


def is_graph_op(x: Any) -> bool:
    """Whether `x` is an op, other than an array that `ng.tensor` has named."""
    return isinstance(x, Op) and not x.__dict__.get("_is_array")


def raw(x: Any) -> Any:
    """What a computation is fed for `x`."""
    return evaluate([x])[0] if isinstance(x, Op) else x


def with_arrays(leaves: list[Any]) -> list[Any]:
    """`leaves`, with arrays in place of eager ops. One pass works all of them out."""
    values = iter(evaluate([x for x in leaves if is_eager(x)]))
    found = [next(values) if is_eager(x) else x for x in leaves]
    return [y.item() if y is not x and x.is_weak else y for x, y in zip(leaves, found)]


def as_eager_ops(results: Any) -> Any:
    """The arrays of a call that was given eager ops, as such ops."""
    return trees.map_leaves(
        lambda x: positional_constant(x, is_eager=True) if type(x) is np.ndarray else x, results
    )


def type_of(x: Any) -> tuple[Axes, DType]:
    if isinstance(x, Op | OpenNumber):
        return (op := as_op(x)).axes, op.dtype
    if is_python_number(x):
        if type(x) is int and not -(2**63) <= x < 2**63:
            raise value_error(
                f"{x} does not fit in int64", [], "give it as np.uint64, or as a float"
            )
        return Axes(), _NUMBER_TYPES[type(x)]
    if is_on_gpu(x):
        shape, dtype = shape_and_dtype(x)
        return positional_axes(shape), as_dtype(dtype)
    array = as_array(x, "an argument")
    if isinstance(names := getattr(x, "dims", None), tuple):
        return Axes(map(Axis, array.shape, names)), as_dtype(array.dtype)
    return positional_axes(array.shape), as_dtype(array.dtype)


def _with_rules_of(x: Any, op: Op) -> Op:
    op.is_positional |= not op.axes and (not isinstance(x, Op) or x.is_positional)
    op.is_weak = x.is_weak if isinstance(x, Op) else is_python_number(x)
    op._is_numpy_scalar = isinstance(x, np.generic)
    return op


def standing_for(x: Any, open_axes: Axes | None = None) -> Op:
    """An op for any later argument of the type of `x`."""
    axes, dtype = type_of(x)
    op = Op(PARAMETER, (), open_axes or axes, dtype)
    op.is_input = True
    return _with_rules_of(x, op)


def as_traced(x: Any, role: str = "a value") -> Op:
    """`x` as an op. An array keeps its dtype, and a Python number takes that of what it meets."""
    if isinstance(x, Op | OpenNumber):
        return operand(x)
    if not is_tensor(x):
        raise value_error(f"{role} is {x!r}", [], "give an op, an array or a number")
    make: Any = filled if is_python_number(x) else constant
    return _with_rules_of(x, make(x, *type_of(x)))


def _is_done(x: Any) -> bool:
    """Whether `x` is an effect that a trace has already put in program order."""
    if not isinstance(x, Op) or x.has_value:
        return False
    parts = postorder([x], lambda op: [part for part in op.inputs if not part.has_value])
    return all(part.is_traced for part in parts)


def without_effects(result: Any) -> Any:
    """What a body gave, with None for each effect, so that it may end in `ng.assign`."""
    return trees.map_leaves(lambda x: None if _is_done(x) else x, result)
