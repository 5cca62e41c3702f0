"""Working out, while tracing, the values that follow from constants and shapes alone.

An array that holds open lengths has the dtype `object`. They stay open through integer arithmetic
and through whatever only moves elements. Anything else takes their values, and so leaves guards.
"""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

import ngraph.core as ng
from ngraph import ir
from ngraph.graph.computation import ComputationOp
from ngraph.graph.context import overriding
from ngraph.graph.lowering import lower
from ngraph.graph.op import Op
from ngraph.graph.traced_lengths import known, settled
from ngraph.ir import build, scalar_functions
from ngraph.ir.lengths import is_open
from ngraph.ir.passes.substitute import with_lengths
from ngraph.util.dtypes import BOOL, INT64, Array, DType, extremes, is_float, precision


class DataDependent(NotImplementedError):
    """A value that decides a shape is not known while tracing."""


class _Unequal(NamedTuple):
    """A question that leaves its guard only once it is asked.

    Div asks about a remainder, which matters only for a negative quotient.
    """

    x: Any
    y: Any

    def __bool__(self) -> bool:
        return bool(self.x != self.y)


def _both(x: Any, y: Any) -> bool:
    return bool(y and x if isinstance(x, _Unequal) else x and y)


_ARITHMETIC: dict[str, Callable[..., Any]] = {
    "neg": operator.neg,
    "abs": operator.abs,
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "floordiv": lambda x, y: x // y if y else 0,
    "mod": lambda x, y: x % y if y else 0,
    "max": max,
    "min": min,
    "eq": operator.eq,
    "ne": _Unequal,
    "lt": operator.lt,
    "le": operator.le,
}


def _each(function: Callable[..., Any], *arrays: Array) -> Array:
    result = np.empty(arrays[0].shape, object)
    for place in np.ndindex(result.shape):
        result[place] = function(*(x.item(place) for x in arrays))
    return result


def concrete(x: Array, dtype: DType) -> Array:
    """`x` with the values of any open lengths in it."""
    return _each(bool if dtype == BOOL else known, x).astype(dtype) if x.dtype == object else x


def _holds(dtype: DType, x: Any) -> bool:
    """Whether a cast to `dtype` leaves `x` as it is."""
    most = 2 ** precision(dtype) if is_float(dtype) else int(extremes(dtype)[1])
    return (is_open(x) or type(x) is int) and (dtype == INT64 or bool(0 <= x <= most))


def _evaluated(node: ir.Node, *inputs: Array) -> Any:
    """What the reference back end gives for `node`."""
    match node.primitive:
        case ir.Constant():
            return node.array
        case ir.Map(function):
            return scalar_functions.evaluate(function, inputs, node.dtype)
    parameters = tuple(build.parameter(x.shape, x.dtype) for x in inputs)
    if isinstance(node.primitive, ir.MultiResult):
        outputs = build.results(node.primitive, parameters)
    else:
        outputs = [node.with_inputs(parameters)]
    program = ir.Program(ir.Function(parameters, tuple(outputs)), len(inputs), len(outputs), ())
    results = ng.transformers.allocate_transformer("numpy").compile(program).bind([])(*inputs)
    return results if isinstance(node.primitive, ir.MultiResult) else results[0]


def _moved(node: ir.Node, inputs: Sequence[Array], data: int) -> Array:
    """The first `data` inputs only have their elements moved, so numbers can stand for those."""
    elements = np.concatenate([x.astype(object).ravel() for x in inputs[:data]])
    starts = np.cumsum([0, *(x.size for x in inputs[:data])])
    places = [np.arange(n, n + x.size).reshape(x.shape) for n, x in zip(starts, inputs[:data])]
    indices = [concrete(x, own.dtype) for x, own in zip(inputs[data:], node.inputs[data:])]
    found = _evaluated(ir.Node(node.primitive, (), node.shape, INT64, None), *places, *indices)
    result: Array = elements[found.ravel()].reshape(found.shape)
    return result


def _kept_open(node: ir.Node, inputs: Sequence[Array]) -> Array | None:
    """The value of `node`, if it can be had without the values of the lengths in `inputs`."""
    is_whole = not is_float(node.inputs[-1].dtype)
    match node.primitive:
        case ir.View() | ir.Reshape() | ir.Concatenate() | ir.UpdateSlice():
            return _moved(node, inputs, len(inputs))
        case ir.Gather():
            return _moved(node, inputs, 1)
        case ir.Map("select"):
            return _each(lambda condition, x, y: x if condition else y, *inputs)
        case ir.Map("and") if node.dtype == BOOL:
            return _each(_both, *inputs)
        case ir.Map("cast") if BOOL not in (node.dtype, node.inputs[0].dtype):
            return inputs[0] if all(_holds(node.dtype, x) for x in inputs[0].flat) else None
        case ir.Map(name) if name in _ARITHMETIC and is_whole and node.inputs[0].dtype != BOOL:
            return _each(_ARITHMETIC[name], *inputs)
        case ir.Reduce(name, dims) if is_whole and node.dtype != BOOL:
            rows = np.moveaxis(inputs[0], dims, range(len(dims))).reshape(-1, *node.shape)
            return _each(
                lambda *xs: functools.reduce(_ARITHMETIC[name], xs),
                *(rows[n, ...] for n in range(len(rows))),
            )
    return None


def _value(node: ir.Node, inputs: Sequence[Any]) -> Any:
    if isinstance(node.primitive, ir.LengthOf):
        result = np.empty((), object)
        result[()] = node.primitive.length
        return result
    if isinstance(node.primitive, ir.Result):
        return inputs[0][node.primitive.position]
    primitive, shape = (with_lengths(x, known) for x in (node.primitive, node.shape))
    node = ir.Node(primitive, node.inputs, shape, node.dtype, node.source)
    if all(x.dtype != object for x in inputs):
        return _evaluated(node, *inputs)
    if (value := _kept_open(node, inputs)) is None:
        return _evaluated(node, *(concrete(x, own.dtype) for x, own in zip(inputs, node.inputs)))
    value = _each(settled, value)
    is_done = not any(is_open(x) or isinstance(x, _Unequal) for x in value.flat)
    return concrete(value, node.dtype) if is_done else value


def _worked_out(op: Op) -> Array:
    function = lower(ComputationOp([op])).program.function
    values: dict[ir.Node, Any] = {}
    for node in function.nodes:
        values[node] = _value(node, [values[x] for x in node.inputs])
    result: Array = values[function.outputs[0]]
    return concrete(result, BOOL) if op.dtype == BOOL else result


class ConstantFolder:
    """Keeps track of the known ops."""

    def __init__(self) -> None:
        self._values: dict[Op, Array | None] = {}

    def add(self, op: Op) -> None:
        self._values.setdefault(op, None)

    def knows(self, op: Op) -> bool:
        return op.is_constant or op in self._values

    def open_value(self, op: Op, name: str = "a condition") -> Array:
        """The value of `op`, which may hold open lengths."""
        if not self.knows(op):
            raise DataDependent(
                f"a shape depends on the data, through {name}\nFix: shapes must follow from "
                "constants, other shapes, and small inputs that are given as plain arrays."
            )
        value = op.const if op.is_constant else self._values[op]
        if value is None:
            with overriding(trace=None):
                value = self._values[op] = _worked_out(op)
        return value

    def value(self, op: Op, name: str = "a condition") -> Array:
        return concrete(self.open_value(op, name), op.dtype)
