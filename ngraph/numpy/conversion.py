"""From arrays, numbers and lists to ops, and the dtypes and devices that functions are given."""

from typing import Any

import numpy as np

from ngraph.graph.context import building
from ngraph.graph.op import Op
from ngraph.graph.origins import RANDOM, STATE, is_concrete, origins
from ngraph.graph.storage import as_dtype, operand, positional_constant, value_of
from ngraph.graph.traced_lengths import OpenNumber
from ngraph.ops.alignment import chosen_axes
from ngraph.ops.elementwise.base import cast
from ngraph.ops.numpy_style import stack
from ngraph.util import trees
from ngraph.util.masked import warn_if_masked

__all__ = ["array", "asarray", "astype", "copy", "from_dlpack", "ndim", "shape", "size"]

# An op is on no device until a transformer runs it.
DEVICE = "cpu"


def require_device(device: Any) -> None:
    if device not in (None, DEVICE):
        raise ValueError(f"there is no device {device!r}: a transformer decides where ops run")


def _lists_ops(obj: Any) -> bool:
    leaves = trees.flatten(obj)[0] if isinstance(obj, list | tuple) else []
    return any(isinstance(x, Op | OpenNumber) for x in leaves)


def asarray(obj: Any, /, dtype: Any = None, *, device: Any = None, copy: bool | None = None) -> Op:
    """`obj` as an op. Arrays are copied, and lists may hold ops."""
    require_device(device)
    is_same = isinstance(obj, Op) and (dtype is None or as_dtype(dtype) == obj.dtype)
    if copy is False and not is_same:
        raise ValueError("an op cannot share memory with anything else, so `copy=False` fails")
    if _lists_ops(obj):
        obj = stack([asarray(item, dtype) for item in obj])
    if isinstance(obj, Op | OpenNumber) or hasattr(obj, "_rows"):
        op = operand(obj)
        return cast(op, op.dtype if dtype is None else dtype)
    if dtype is not None and not hasattr(obj, "dtype"):
        warn_if_masked(obj, "an operand")
        obj = np.asarray(obj, as_dtype(dtype))
    op = positional_constant(obj, is_eager=True)
    return op if dtype is None else cast(op, dtype)


def _snapshot(op: Op) -> Op:
    if building.trace is None and op.is_positional and is_concrete(op):
        return asarray(np.asarray(op)) if origins(op) & (STATE | RANDOM) else op
    return op


def array(object: Any, dtype: Any = None, *, copy: bool | None = True, ndmin: int = 0) -> Op:
    """`asarray`, with at least `ndmin` axes, and by default as `copy` makes it."""
    op = asarray(object, dtype, copy=copy)
    op = _snapshot(op) if copy else op
    return op[(None,) * (ndmin - op.ndim)] if ndmin > op.ndim else op


def is_python_number(x: Any) -> bool:
    return isinstance(x, int | float | complex) and not isinstance(x, np.generic)


def operands(*given: Any) -> list[Any]:
    """Operands that promote as NumPy's do. At least one is an op, and Python numbers are weak."""
    found = [asarray(x) if _lists_ops(x) else x for x in given]
    if any(isinstance(x, Op | OpenNumber) for x in found):
        return [operand(x) if isinstance(x, OpenNumber) else x for x in found]
    if not all(map(is_python_number, found)):
        return [x if is_python_number(x) else asarray(x) for x in found]
    first = asarray(found[0])
    # As a weak operand, an integer beyond int64 would wrap.
    first.is_weak = first.dtype.kind != "u"
    return [first, *found[1:]]


def astype(x: Any, dtype: Any, /, *, copy: bool = True, device: Any = None) -> Op:
    """`x` in another dtype. Floats become integers by truncation, saturating, with NaN as 0."""
    return asarray(asarray(x), dtype, device=device)


def copy(a: Any) -> Op:
    """`a`. Outside a trace, it keeps the values that storage and random draws have now."""
    return _snapshot(value_of(asarray(a)))


def from_dlpack(x: Any, /, *, device: Any = None, copy: bool | None = None) -> Op:
    """A copy, as an op, of another library's array."""
    if not hasattr(x, "__dlpack__"):
        raise AttributeError(f"{type(x).__name__} has no `__dlpack__`\nFix: use `asarray`.")
    return asarray(x, device=device, copy=copy)


def ndim(a: Any) -> int:
    """The number of axes."""
    return asarray(a).ndim


def shape(a: Any) -> tuple[int, ...]:
    """The lengths of the axes."""
    return asarray(a).axes.lengths


def size(a: Any, axis: Any = None) -> int:
    """The number of elements, in all or along `axis`."""
    op = asarray(a)
    return op.size if axis is None else chosen_axes("size", op, None, axis).size
