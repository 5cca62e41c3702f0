"""Building blocks for the lowering rules of ops."""

from collections.abc import Iterable
from typing import Any

from ngraph.graph.axes import Axes, Axis
from ngraph.graph.context import building
from ngraph.graph.errors import axes_error, require_axes
from ngraph.graph.op import NONE, Kind, Op, Tangents
from ngraph.graph.traced_lengths import Formula, OpenNumber, number_node, settled
from ngraph.ir import Node, Shape, build
from ngraph.ir.lengths import is_open
from ngraph.util.dtypes import FLOAT64, INT64, DType, is_complex, real_of, stored_type


class lowering_at:
    """While this is open, new nodes and errors carry the line of `op`."""

    def __init__(self, op: Op) -> None:
        self._source = op.source

    def __enter__(self) -> None:
        self._outer = building.source, build.origin.source
        building.source = build.origin.source = self._source

    def __exit__(self, *exception: object) -> None:
        building.source, build.origin.source = self._outer


def shape_of(op: Op, axes: Axes | None = None) -> Shape:
    axes = op.axes if axes is None else axes
    lengths = axes.lengths
    if None in lengths:
        name = axes[lengths.index(None)].name
        raise axes_error(f"axis {name!r} has no length", [op], "set its `length` before compiling")
    return tuple(map(settled, lengths)) if is_open(*lengths) else lengths


def require_as_built(op: Op, node: Node) -> None:
    """Refuse an op whose axes were renamed or resized in a way that its operands contradict."""
    if not op.axes:
        return
    names = op.axes.names
    if len(set(names)) < len(names):
        raise axes_error(
            f"axis {max(names, key=names.count)!r} appears twice, as an axis was renamed after use",
            [op],
            "give one of the two another name",
        )
    for axis, length, actual in zip(op.axes, shape_of(op), node.shape):
        if length != actual:
            raise resized_error(op, axis, actual)


def resized_error(op: Op, axis: Axis, actual: int) -> ValueError:
    return axes_error(
        f"axis {axis.name!r} was given the length {axis.length}, but its op makes it {actual}",
        [op],
        "set the length of the operand's axis, which this one follows",
    )


def dims_of(op: Op, axes: Iterable[Axis]) -> list[int]:
    """Where `axes` are in `op`."""
    names = op.axes.names
    try:
        return [names.index(axis.name) for axis in axes]
    except ValueError:
        require_axes("compile, as an axis was renamed after use", op, Axes(axes))
        raise


def spread(node: Node, axes: Axes, op: Op) -> Node:
    """`node`, whose dims are `axes`, broadcast by name to the axes of `op`."""
    if axes is op.axes:
        return node
    shape, dims = shape_of(op), dims_of(op, axes) if axes else []
    if is_complex(op.dtype) and len(node.shape) > len(axes):
        shape, dims = (*shape, 2), [*dims, len(shape)]
    return build.broadcast(node, shape, dims)


def parameter_node(op: Op) -> Node:
    """An input of a function, for the value of `op`."""
    return build.parameter(*stored_type(shape_of(op), op.dtype))


def arranged(node: Node, owner: Op, axes: Iterable[Axis]) -> Node:
    """The node of `owner`, with its dims in the order of `axes`."""
    return build.permute(node, dims_of(owner, axes) + [owner.ndim] * is_complex(owner.dtype))


FILLED = Kind(
    "filled", lambda op: build.full(op.params["value"], shape_of(op), op.dtype), through=NONE
)


def filled(value: Any, axes: Axes, dtype: DType) -> Op:
    op = Op(FILLED, (), axes, dtype, value=value)
    op.is_constant = True
    return op


OPEN_NUMBER = Kind("length", lambda op: number_node(op.params["value"]), through=NONE)


def open_number(value: OpenNumber) -> Op:
    """A length or a formula as a traced Python number."""
    op = Op(OPEN_NUMBER, (), Axes(), FLOAT64 if isinstance(value, Formula) else INT64, value=value)
    op.is_weak = op.is_positional = True
    return op


def pass_cotangent(op: Op, position: int, cotangent: Op) -> Op:
    return cotangent


def pass_tangent(op: Op, tangents: Tangents) -> Op | None:
    """The JVP of an op whose value is that of its last input."""
    return tangents[-1]


IDENTITY = Kind(
    "identity",
    lambda op, x: build.cast(x, real_of(op.dtype)),
    pass_tangent,
    pass_cotangent,
    holds_complex=True,
)


def identity(x: Op) -> Op:
    """A new op with the value of `x`, to differentiate by."""
    op = Op(IDENTITY, [x], x.axes, x.dtype)
    op.is_weak = x.is_weak
    return op
