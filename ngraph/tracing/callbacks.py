"""Calls from a compiled step back into Python."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ngraph.autodiff.control.scan import one_at_a_time
from ngraph.graph.axes import Axes
from ngraph.graph.bodies import Body, results, running
from ngraph.graph.context import building, overriding
from ngraph.graph.effects import STDOUT
from ngraph.graph.errors import explain, value_error
from ngraph.graph.op import Kind, Op
from ngraph.graph.positions import positional_axes
from ngraph.graph.rules import filled, shape_of
from ngraph.graph.storage import as_array, as_dtype
from ngraph.ir import Node, build
from ngraph.ir.lengths import is_open
from ngraph.ops.rules import MissingDerivative
from ngraph.tracing.running import run
from ngraph.tracing.values import as_traced, is_tensor, type_of
from ngraph.util import trees
from ngraph.util.dtypes import INT64, Array, DType, from_pairs, is_complex, stored_type, to_pairs


def _lower(op: Op, *nodes: Node) -> list[Node]:
    outputs = op.params["bodies"][0].outputs
    shapes = [shape_of(x) for x in outputs]
    # The host checks each result against its shape, of which only a call knows the open lengths.
    lengths = [build.full(n, (), INT64) for shape in shapes for n in shape if is_open(n)]
    known = [[None if is_open(n) else n for n in shape] for shape in shapes]
    function, given = op.params["function"], [x.dtype for x in op.inputs]

    def call(*arrays: Array) -> list[Array]:
        values = [from_pairs(x) if is_complex(dtype) else x for x, dtype in zip(arrays, given)]
        rest = iter(arrays[len(given) :])
        shapes = [tuple(int(next(rest)) if n is None else n for n in shape) for shape in known]
        with overriding(trace=None):
            return list(map(to_pairs, function(values, shapes)))

    types = [stored_type(shape, x.dtype) for shape, x in zip(shapes, outputs)]
    return build.call_out("callback", call, [*nodes, *lengths], types)


def _refuse_derivative(op: Op, _: Any) -> Any:
    fix = "wrap its arguments in ng.stop_gradient, or give it one with ng.custom_jvp"
    raise MissingDerivative(explain("a callback has no derivative", [], fix))


CALLBACK = Kind(
    "callback",
    _lower,
    _refuse_derivative,
    vjp=_refuse_derivative,
    batch=one_at_a_time,
    may_fail=True,
    holds_complex=True,
)


def _is_type(x: Any) -> bool:
    return isinstance(x, tuple) and len(x) == 2 and isinstance(x[1], str | type | np.dtype)


def _like(x: Any) -> Op:
    if not (_is_type(x) or is_tensor(x)):
        fix = "give arrays or ops like the results, or pairs such as ((2, 3), np.float32)"
        raise value_error(f"the `like` of a callback holds {x!r}", [], fix)
    shape = (x[0] if isinstance(x[0], tuple | list) else [x[0]]) if _is_type(x) else ()
    axes, dtype = (positional_axes(shape), as_dtype(x[1])) if _is_type(x) else type_of(x)
    op = filled(0, axes, dtype)
    op.is_positional = not isinstance(x, Op) or x.is_positional
    return op


def _checked(value: Any, shape: tuple[int, ...], dtype: DType, label: str) -> Array:
    array = as_array(value, label)
    if array.shape != shape or not np.can_cast(array.dtype, dtype, "same_kind"):
        found, wanted = f"{array.dtype}{list(array.shape)}", f"{dtype}{list(shape)}"
        raise ValueError(f"{label} is {found}, but `like` says {wanted}")
    return array.astype(dtype, copy=False)


def callback(function: Callable[..., Any], like: Any, *args: Any, ordered: bool = False) -> Any:
    """`function(*args)`, called with arrays when the step runs.

    `like` is a tree like its result, of tensors or of `(shape, dtype)`. The call may be skipped,
    repeated or moved, unless it is `ordered` or `like` is None.
    """
    if not callable(function):
        raise TypeError(f"{function!r} is not a function")
    if building.captures is not None:
        building.captures.skip(function)
    likes, shape = trees.flatten(like, _is_type)
    is_ordered = ordered or not likes

    def traced(args: Sequence[Any]) -> Any:
        leaves, structure = trees.flatten(args)
        places = [n for n, x in enumerate(leaves) if isinstance(x, Op)]
        inputs = [as_traced(leaves[n]) for n in places]
        others = [None if isinstance(x, Op) else x for x in leaves]
        outputs = list(map(_like, likes))
        dtypes = [x.dtype for x in outputs]
        labels = trees.labelled("the result of a callback", shape)

        def on_arrays(arrays: list[Array], shapes: list[Any]) -> list[Array]:
            given = dict(zip(places, arrays))
            result = function(*structure.build(given.get(n, x) for n, x in enumerate(others)))
            found = shape.leaves_of(result, "the result of a callback") if likes else []
            return [*map(_checked, found, shapes, dtypes, labels), *arrays[len(places) :]]

        if is_ordered:
            inputs.append(building.trace.read(STDOUT))
            outputs.append(filled(False, Axes(), STDOUT.dtype))
        found = results(running(CALLBACK, inputs, [Body([], outputs)], function=on_arrays))
        if is_ordered:
            building.trace.write(STDOUT, found[-1])
        return shape.build(found)

    return run(traced, args)
