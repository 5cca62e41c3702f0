"""A function of the tensor IR as ONNX nodes."""

from collections.abc import Collection, Sequence

import numpy as np
from onnx import GraphProto, helper

from ngraph import ir
from ngraph.frontends.onnx.exporting import moving, products, scalars
from ngraph.frontends.onnx.exporting.builder import Builder, Value, carrier, element_type
from ngraph.ir import Function, Node, build
from ngraph.ir.passes.rewrite import transform
from ngraph.ir.passes.simplify import simplify
from ngraph.util.dtypes import BOOL, INT32, INT64, DType

_REDUCTIONS = {"add": "ReduceSum", "mul": "ReduceProd", "max": "ReduceMax", "min": "ReduceMin"}


def cast_before_views(function: Function) -> Function:
    """So that the windows of a 16-bit convolution are still found."""

    def visit(node: Node) -> Node:
        if node.primitive != ir.Map("cast") or not isinstance(node.inputs[0].primitive, ir.View):
            return node
        [view] = node.inputs
        inputs = [build.cast(x, node.dtype) for x in view.inputs]
        return build.node(view.primitive, inputs, node.shape, node.dtype)

    return simplify(transform(function, visit, cast_before_views))


def _graph(
    b: Builder, inputs: Sequence[tuple[str, DType]], outputs: Sequence[tuple[str, DType]]
) -> GraphProto:
    # A body may not return a name of the graph around it.
    outputs = [(b("Identity", name), dtype) for name, dtype in outputs]
    # ONNX Runtime wants to know that a loop's count and condition are scalars.
    given, returned = (
        [
            helper.make_tensor_value_info(
                name, element_type(carrier(dtype)), () if n < 2 and own is inputs else None
            )
            for n, (name, dtype) in enumerate(own)
        ]
        for own in (inputs, outputs)
    )
    return helper.make_graph(b.nodes, b.fresh("body"), given, returned)


class Writer:
    """Views are written only when they are asked for, as Conv and MaxPool look through them."""

    def __init__(
        self, b: Builder, function: Function, inputs: Sequence[str], weights: Collection[str]
    ) -> None:
        self._b, self._weights = b, weights
        self._values = {x: Value(name, x.shape) for x, name in zip(function.inputs, inputs)}
        self._results: dict[Node, list[str]] = {}
        for node in function.nodes:
            if isinstance(node.primitive, ir.MultiResult):
                self._results[node] = self._several(node, node.primitive)
            elif not isinstance(node.primitive, ir.Input | ir.View | ir.Constant):
                self._values[node] = self._written(node)
        self.outputs = [(self._whole(x).name, x.dtype) for x in function.outputs]

    def _thin(self, node: Node) -> Value:
        if node not in self._values:
            self._values[node] = self._written(node)
        return self._values[node]

    def _whole(self, node: Node) -> Value:
        return self._b.expand(self._thin(node), node.shape)

    def _indices(self, node: Node) -> Value:
        name, shape = self._thin(node)
        return Value(self._b.cast(name, carrier(node.dtype), INT64), shape)

    def _is_weight(self, node: Node) -> bool:
        while isinstance(node.primitive, ir.View | ir.Reshape) or node.primitive == ir.Map("cast"):
            node = node.inputs[0]
        return isinstance(node.primitive, ir.Constant) or self._thin(node).name in self._weights

    def _written(self, node: Node) -> Value:
        b, inputs, dtype = self._b, node.inputs, carrier(node.dtype)
        match node.primitive:
            case ir.Constant():
                return Value(b.constant(node.array, dtype), node.shape)
            case ir.Undefined():
                return Value(b.constant(0, dtype), ())
            case ir.Iota():
                return Value(scalars.cast(b, b.range(node.size), INT64, node.dtype), node.shape)
            case ir.Map(function):
                names, shapes = zip(*map(self._thin, inputs))
                if function == "cast":
                    return Value(scalars.cast(b, names[0], inputs[0].dtype, node.dtype), shapes[0])
                name = scalars.apply(b, function, carrier(inputs[-1].dtype), *names)
                return Value(b.narrowed(name, node.dtype), np.broadcast_shapes(*shapes))
            case ir.View(()) | ir.After():
                return self._thin(inputs[0])
            case ir.View(index):
                fill = self._whole(inputs[1]).name if inputs[1:] else None
                return moving.view(b, self._whole(inputs[0]), node.shape, index, fill)
            case ir.Reshape():
                return b.reshape(self._whole(inputs[0]), node.shape)
            case ir.Reduce(function, dims):
                pooled = function == "max" and products.max_pool(b, inputs[0], dims, self._whole)
                return pooled or self._folded(node, _REDUCTIONS[function], dims, keepdims=0)
            case ir.CumulativeSum(dim):
                return self._folded(node, "CumSum", dim)
            case ir.Contract():
                name, shape = products.contraction(b, node, self._whole, self._is_weight)
                return Value(b.narrowed(name, node.dtype), shape)
            case ir.Concatenate(dim):
                return Value(
                    b("Concat", *(self._whole(x).name for x in inputs), axis=dim), node.shape
                )
            case ir.UpdateSlice(index):
                return moving.update_slice(b, index, *map(self._whole, inputs))
            case ir.CheckIndices(length, wraps):
                # Gather refuses what lies outside, but for it a negative index is always inside.
                name, shape = self._indices(inputs[0])
                if not wraps:
                    name = b("Where", b("Less", name, b.constant(0)), b.constant(length), name)
                return Value(b.cast(b("Gather", b.range(length), name), INT64, dtype), shape)
            case ir.Gather(dims):
                indices = self._indices(inputs[1])
                return moving.gather(b, self._whole(inputs[0]), dims, indices, node.shape)
            case ir.Scatter(dims, adds):
                base, updates = self._whole(inputs[0]), self._whole(inputs[2])
                name, shape = moving.scatter(b, dims, adds, base, self._indices(inputs[1]), updates)
                return Value(b.narrowed(name, node.dtype), shape)
            case ir.Result(position):
                return Value(self._results[inputs[0]][position], node.shape)
        raise AssertionError(f"{node} has no ONNX form")

    def _folded(self, node: Node, operator: str, dims: object, **attributes: int) -> Value:
        b, dtype = self._b, carrier(node.dtype)
        wide = INT32 if dtype == BOOL else dtype
        x = b.cast(self._whole(node.inputs[0]).name, dtype, wide)
        name = b.cast(b(operator, x, b.constant(dims), **attributes), wide, dtype)
        return Value(b.narrowed(name, node.dtype), node.shape)

    def _several(self, node: Node, primitive: ir.MultiResult) -> list[str]:
        b, given = self._b, [self._whole(x).name for x in node.inputs]
        match primitive:
            case ir.Cond(bodies):
                first, second = (
                    _graph(
                        inner := b.nested(), [], Writer(inner, x, given[1:], self._weights).outputs
                    )
                    for x in bodies
                )
                count = len(primitive.types)
                return b.several("If", count, given[0], then_branch=first, else_branch=second)
            case ir.While() | ir.Scan():
                return self._loop(primitive, given)
            case ir.CallOut("print"):
                return given[:1]
            case ir.CallOut("argsort", order):
                [x], is_falling = node.inputs, int(order(np.arange(2))[0][0])
                keys = b.cast(given[0], BOOL, INT32) if x.dtype == BOOL else given[0]
                return b.several("TopK", 2, keys, b.constant(x.shape[-1:]), largest=is_falling)[1:]
        assert isinstance(primitive, ir.CallOut)
        raise ValueError(
            f"cannot export {primitive.name}, which ONNX has no operator for\n"
            f"  {node.source.quoted() if node.source else ''}\n"
            "Fix: work it out beforehand, and give it as an input or a constant."
        )

    def _loop(self, loop: ir.Scan | ir.While, given: list[str]) -> list[str]:
        b, inner, [body] = self._b, self._b.nested(), loop.bodies
        scan = loop if isinstance(loop, ir.Scan) else None
        count = scan.carry_count if scan else len(loop.types)
        types = [INT64, BOOL, *(x.dtype for x in body.inputs[:count])]
        turn, goes_on, *carries = names = [b.fresh("carried") for _ in types]
        rest = given[count:]
        if scan:
            step = inner("Sub", b.constant(scan.length - 1), turn) if scan.reverse else turn
            rest[: scan.xs_count] = [inner("Gather", x, step) for x in rest[: scan.xs_count]]
        outputs = Writer(inner, body, carries + rest, self._weights).outputs
        graph = _graph(
            inner, [*zip(names, types)], [(goes_on, BOOL) if scan else outputs[0], *outputs]
        )
        limits = (b.constant(scan.length), b.constant(True, BOOL)) if scan else ("", given[0])
        results = b.several("Loop", len(outputs), *limits, *given[:count], body=graph)
        if scan and scan.reverse:
            backwards = [b.constant([n]) for n in (-1, moving.BEFORE_THE_START, 0, -1)]
            results[count:] = [b("Slice", y, *backwards) for y in results[count:]]
        return results
