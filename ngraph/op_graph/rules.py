"""Building blocks for the lowering and derivative rules of op kinds."""

from collections.abc import Callable, Iterable
from typing import Any

from ngraph.compiler import build
from ngraph.compiler.ir import Node, Shape
from ngraph.op_graph.axes import Axes, Axis
from ngraph.op_graph.context import building
from ngraph.op_graph.errors import axes_error, require_axes
from ngraph.op_graph.op import NONE, Kind, Op, Tangents
from ngraph.util.dtypes import FLOAT32, DType, is_float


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
    return lengths


def require_as_built(op: Op, node: Node) -> None:
    """Refuse an op whose axes were renamed or resized in a way that its operands contradict."""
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
    return build.broadcast(node, shape_of(op), dims_of(op, axes))


def arranged(node: Node, owner: Op, axes: Iterable[Axis]) -> Node:
    """The node of `owner`, with its dims in the order of `axes`."""
    return build.permute(node, dims_of(owner, axes))


FILLED = Kind(
    "filled", lambda op: build.full(op.params["value"], shape_of(op), op.dtype), through=NONE
)


def filled(value: Any, axes: Axes, dtype: DType) -> Op:
    op = Op(FILLED, (), axes, dtype, value=value)
    op.is_constant = True
    return op


def tangent_dtype(op: Op) -> DType:
    return op.dtype if is_float(op.dtype) else FLOAT32


def linear(op: Op, tangents: Tangents) -> Op:
    """The JVP of an op that is linear in all its differentiable inputs together."""
    inputs = list(op.inputs)
    for position in range(len(inputs))[op.kind.through]:
        x, tangent = inputs[position], tangents[position]
        inputs[position] = filled(0, x.axes, tangent_dtype(x)) if tangent is None else tangent
    result = op.rebuilt(inputs)
    result.dtype = tangent_dtype(op)
    return result


def multilinear(op: Op, tangents: Tangents) -> Op | None:
    """The JVP of a product: an op that is linear in each input while the others are held."""
    return total(
        op.rebuilt([*op.inputs[:position], tangent, *op.inputs[position + 1 :]])
        for position, tangent in enumerate(tangents)
        if tangent is not None
    )


def per_input(*rules: Callable[..., Op]) -> Callable[[Op, Tangents], Op | None]:
    """A JVP from one term for each input: `rule(tangent, op, *op.inputs)`."""
    return lambda op, tangents: total(
        rule(tangent, op, *op.inputs)
        for rule, tangent in zip(rules, tangents)
        if tangent is not None
    )


def pass_error(op: Op, position: int, error: Op) -> Op:
    return error


def total(terms: Iterable[Op | None]) -> Op | None:
    result = None
    for term in terms:
        if term is not None:
            result = term if result is None else result + term
    return result
