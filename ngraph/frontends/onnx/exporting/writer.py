"""A function of the tensor IR as ONNX nodes."""

from collections.abc import Collection, Sequence
from itertools import zip_longest

from onnx import GraphProto, ValueInfoProto, helper

from ngraph import ir
from ngraph.frontends.onnx.exporting import data_movement, patterns, scalars
from ngraph.frontends.onnx.exporting.builder import Builder, Value, compute_dtype, element_type
from ngraph.ir import Function, Node, build
from ngraph.ir.lengths import is_open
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


def _broadcast(shapes: Sequence[ir.Shape]) -> ir.Shape:
    columns = zip_longest(*(shape[::-1] for shape in shapes), fillvalue=1)
    return tuple(next((n for n in column if n != 1), 1) for column in columns)[::-1]


def _value_info(name: str, dtype: DType, shape: ir.Shape | None) -> ValueInfoProto:
    return helper.make_tensor_value_info(name, element_type(compute_dtype(dtype)), shape)


def _graph(
    b: Builder, inputs: Sequence[tuple[str, DType]], outputs: Sequence[tuple[str, DType]]
) -> GraphProto:
    # A body may not return a name of the graph around it.
    outputs = [(b("Identity", name), dtype) for name, dtype in outputs]
    # ONNX Runtime wants to know that a loop's count and condition are scalars.
    given = [_value_info(*x, () if n < 2 else None) for n, x in enumerate(inputs)]
    returned = [_value_info(*x, None) for x in outputs]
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
                self._results[node] = self._multi_result(node, node.primitive)
            elif not isinstance(node.primitive, ir.Input | ir.View | ir.Constant):
                self._values[node] = self._write(node)
        self.outputs = [(self._expanded(x).name, x.dtype) for x in function.outputs]

    def _unexpanded(self, node: Node) -> Value:
        """A value that broadcasts to the shape of `node`."""
        if node not in self._values:
            self._values[node] = self._write(node)
        return self._values[node]

    def _expanded(self, node: Node) -> Value:
        return self._b.expand(self._unexpanded(node), node.shape)

    def _indices(self, node: Node) -> Value:
        name, shape = self._unexpanded(node)
        return Value(self._b.cast(name, compute_dtype(node.dtype), INT64), shape)

    def _is_weight(self, node: Node) -> bool:
        while isinstance(node.primitive, ir.View | ir.Reshape) or node.primitive == ir.Map("cast"):
            node = node.inputs[0]
        return (
            isinstance(node.primitive, ir.Constant) or self._unexpanded(node).name in self._weights
        )

    def _write(self, node: Node) -> Value:
        b, inputs, dtype = self._b, node.inputs, compute_dtype(node.dtype)
        match node.primitive:
            case ir.Constant():
                return Value(b.constant(node.array, dtype), node.shape)
            case ir.Undefined():
                return Value(b.constant(0, dtype), ())
            case ir.LengthOf(length):
                return Value(b.integer(length), ())
            case ir.Iota():
                return Value(scalars.cast(b, b.range(node.size), INT64, node.dtype), node.shape)
            case ir.Map(function):
                names, shapes = zip(*map(self._unexpanded, inputs))
                if function == "cast":
                    return Value(scalars.cast(b, names[0], inputs[0].dtype, node.dtype), shapes[0])
                name = scalars.apply(b, function, compute_dtype(inputs[-1].dtype), *names)
                return Value(b.narrowed(name, node.dtype), _broadcast(shapes))
            case ir.View(()) | ir.After():
                return self._unexpanded(inputs[0])
            case ir.View(index):
                fill = self._expanded(inputs[1]).name if inputs[1:] else None
                return data_movement.view(b, self._expanded(inputs[0]), node.shape, index, fill)
            case ir.Reshape():
                return b.reshape(self._expanded(inputs[0]), node.shape)
            case ir.Reduce(function, dims):
                pooled = function == "max" and patterns.max_pool(b, inputs[0], dims, self._expanded)
                return pooled or self._reduced(node, _REDUCTIONS[function], dims, keepdims=0)
            case ir.CumulativeSum(dim):
                return self._reduced(node, "CumSum", dim)
            case ir.Contract():
                name, shape = patterns.contraction(b, node, self._expanded, self._is_weight)
                return Value(b.narrowed(name, node.dtype), shape)
            case ir.Concatenate(dim):
                return Value(
                    b("Concat", *(self._expanded(x).name for x in inputs), axis=dim), node.shape
                )
            case ir.UpdateSlice(index):
                return data_movement.update_slice(b, index, *map(self._expanded, inputs))
            case ir.CheckIndices(length, wraps):
                # Gather refuses what lies outside, but for it a negative index is always inside.
                name, shape = self._indices(inputs[0])
                if not wraps:
                    name = b("Where", b("Less", name, b.constant(0)), b.integer(length), name)
                return Value(b.cast(b("Gather", b.range(length), name), INT64, dtype), shape)
            case ir.Gather(dims):
                indices = self._indices(inputs[1])
                return data_movement.gather(b, self._expanded(inputs[0]), dims, indices, node.shape)
            case ir.Scatter(dims, adds):
                base, updates = self._expanded(inputs[0]), self._expanded(inputs[2])
                name, shape = data_movement.scatter(
                    b, dims, adds, base, self._indices(inputs[1]), updates
                )
                return Value(b.narrowed(name, node.dtype), shape)
            case ir.Result(position):
                return Value(self._results[inputs[0]][position], node.shape)
        raise AssertionError(f"{node} has no ONNX form")

    def _reduced(self, node: Node, operator: str, dims: object, **attributes: int) -> Value:
        b, dtype = self._b, compute_dtype(node.dtype)
        wide = INT32 if dtype == BOOL else dtype
        x = b.cast(self._expanded(node.inputs[0]).name, dtype, wide)
        name = b.cast(b(operator, x, b.constant(dims), **attributes), wide, dtype)
        return Value(b.narrowed(name, node.dtype), node.shape)

    def _multi_result(self, node: Node, primitive: ir.MultiResult) -> list[str]:
        b, given = self._b, [self._expanded(x).name for x in node.inputs]
        match primitive:
            case ir.Cond(bodies):
                first, second = (
                    _graph(
                        inner := b.nested(), [], Writer(inner, x, given[1:], self._weights).outputs
                    )
                    for x in bodies
                )
                count = len(primitive.types)
                return b.add_node("If", count, given[0], then_branch=first, else_branch=second)
            case ir.While() | ir.Scan():
                return self._loop(primitive, given)
            case ir.CallOut("print"):
                return given[:1]
            case ir.Sort(types=[(shape, _)], is_falling=is_falling):
                keys = b.cast(given[0], BOOL, INT32) if node.inputs[0].dtype == BOOL else given[0]
                k = b.integers(shape[-1:])
                return b.add_node("TopK", 2, keys, k, largest=int(is_falling))[1:]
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
        iteration, condition, *carries = names = [b.fresh("carried") for _ in types]
        rest = given[count:]
        if scan:
            step = (
                inner("Sub", b.integer(scan.length - 1), iteration) if scan.reverse else iteration
            )
            rest[: scan.xs_count] = [inner("Gather", x, step) for x in rest[: scan.xs_count]]
        outputs = Writer(inner, body, carries + rest, self._weights).outputs
        graph = _graph(
            inner, [*zip(names, types)], [(condition, BOOL) if scan else outputs[0], *outputs]
        )
        limits = (b.integer(scan.length), b.constant(True, BOOL)) if scan else ("", given[0])
        results = b.add_node("Loop", len(outputs), *limits, *given[:count], body=graph)
        if scan and is_open(scan.length):
            # After no steps, a runtime cannot tell the shape of what it would have stacked.
            results[count:] = [
                b("Reshape", y, b.integers(shape), allowzero=1)
                for y, (shape, _) in zip(results[count:], scan.types[count:])
            ]
        if scan and scan.reverse:
            backwards = [b.constant([n]) for n in (-1, data_movement.BEFORE_THE_START, 0, -1)]
            results[count:] = [b("Slice", y, *backwards) for y in results[count:]]
        return results
