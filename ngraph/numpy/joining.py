"""Putting arrays together, and taking them apart."""

from collections.abc import Iterable
from typing import Any

from ngraph.graph.axes import Axis, length_of
from ngraph.graph.errors import value_error
from ngraph.graph.op import Op
from ngraph.numpy.arguments import whole_number
from ngraph.numpy.conversion import asarray
from ngraph.numpy.manipulation import atleast_1d, atleast_2d, atleast_3d
from ngraph.ops import numpy_style
from ngraph.ops.alignment import one_axis
from ngraph.ops.numpy_style import is_several
from ngraph.ops.rearranging import part

__all__ = [
    "append",
    "array_split",
    "column_stack",
    "concat",
    "concatenate",
    "dstack",
    "hstack",
    "split",
    "stack",
    "unstack",
    "vstack",
]


def concat(arrays: Iterable[Any], /, axis: Any = 0) -> Op:
    """The arrays end to end along `axis`. With None they are flattened first."""
    return numpy_style.concatenate(list(map(asarray, arrays)), axis)


concatenate = concat


def append(arr: Any, values: Any, axis: Any = None) -> Op:
    """`arr` and then `values`, by default both flattened."""
    return concat([arr, values], axis)


def stack(arrays: Iterable[Any], /, axis: Any = 0) -> Op:
    """The arrays side by side along a new axis: at the position `axis`, or first if it is named."""
    ops = list(map(asarray, arrays))
    return numpy_style.stack(ops, Axis(len(ops), axis) if isinstance(axis, str) else axis)


def hstack(tup: Iterable[Any]) -> Op:
    """The arrays joined along their second axis; vectors, along their first."""
    ops = list(map(atleast_1d, tup))
    return concat(ops, int(any(x.ndim > 1 for x in ops)))


def vstack(tup: Iterable[Any]) -> Op:
    """The arrays joined along their first axis. Vectors become rows."""
    return concat(map(atleast_2d, tup))


def dstack(tup: Iterable[Any]) -> Op:
    """The arrays joined along their third axis."""
    return concat(map(atleast_3d, tup), 2)


def column_stack(tup: Iterable[Any]) -> Op:
    """The arrays joined along their second axis. Vectors become columns."""
    return concat([x[:, None] if x.ndim == 1 else x for x in map(atleast_1d, tup)], 1)


def unstack(x: Any, /, *, axis: Any = 0) -> tuple[Op, ...]:
    """The slices of `x` along `axis`, without that axis."""
    op = asarray(x)
    own = one_axis("unstack", op, axis, None)
    return tuple(part(op, own, n) for n in range(len(own)))


def split(ary: Any, indices_or_sections: Any, axis: Any = 0) -> list[Op]:
    """`ary` cut into that many equal parts, or at those positions."""
    return numpy_style.split(asarray(ary), indices_or_sections, axis)


def array_split(ary: Any, indices_or_sections: Any, axis: Any = 0) -> list[Op]:
    """`split`, but where the parts cannot be equal, the first are longer by one."""
    x, cuts = asarray(ary), indices_or_sections
    if not is_several(cuts):
        if not (count := whole_number("the number of parts", cuts)):
            raise value_error("cannot split into 0 parts", [x], "give at least 1")
        length = length_of(one_axis("split", x, axis, None))
        cuts = [length // count * n + min(length % count, n) for n in range(1, count)]
    return split(x, cuts, axis)
