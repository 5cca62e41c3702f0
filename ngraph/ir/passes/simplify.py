"""Algebraic rewrites. Each holds for infinities and NaN too."""

from itertools import accumulate

import numpy as np

from ngraph import ir
from ngraph.ir import Function, Node, build
from ngraph.ir.affine import Affine, compose
from ngraph.ir.build import uniform_value
from ngraph.ir.lengths import is_open
from ngraph.ir.passes.rewrite import Rules, transform
from ngraph.ir.scalar_functions import evaluate
from ngraph.util.dtypes import BOOL, FLOAT64, INT32, is_float

RULES = Rules()
_MOST_PARTS = 16
# The elements of a constant that is worth looking at for a band.
_LEAST_MASK = 1024


def simplify(function: Function) -> Function:
    return RULES.apply(function)


def _is(x: Node, value: float) -> bool:
    known = uniform_value(x)
    return known is not None and bool(known == value)


@RULES.on(ir.View)
def view_of_view(node: Node, view: ir.View) -> Node | None:
    x = node.inputs[0]
    if len(node.inputs) == 1 and isinstance(x.primitive, ir.View):
        return build.view(x, node.shape, view.index)
    return None


@RULES.on(ir.Constant)
def banded_constant(node: Node, _: ir.Constant) -> Node | None:
    """A mask such as `np.tril` gives becomes a test of positions, which a schedule can see into."""
    dims = [dim for dim, length in enumerate(node.shape) if length > 1]
    if len(dims) != 2 or node.size < _LEAST_MASK:
        return None
    bits = node.array.squeeze().view(f"u{node.dtype.itemsize}")
    diagonals = np.concatenate([bits[:0:-1, 0], bits[0]])
    [changes] = np.nonzero(diagonals[1:] != diagonals[:-1])
    if len(changes) not in (1, 2) or not np.array_equal(bits[1:, 1:], bits[:-1, :-1]):
        return None
    values = diagonals.view(node.dtype)
    rows, columns = (build.iota(node.shape, dim, INT32) for dim in dims)
    result = build.full(values[-1], node.shape, node.dtype)
    for last in changes[::-1].tolist():
        is_below = build.apply("le", build.apply("sub", columns, rows), last + 1 - len(bits))
        result = build.apply(
            "select", is_below, build.full(values[last], node.shape, node.dtype), result
        )
    return result


@RULES.on(ir.Reshape)
def reshape_of_reshape(node: Node, _: ir.Reshape) -> Node | None:
    [x] = node.inputs
    if (value := uniform_value(x)) is not None:
        return build.full(value, node.shape, node.dtype)
    return build.reshape(x.inputs[0], node.shape) if isinstance(x.primitive, ir.Reshape) else None


@RULES.on(ir.Reduce)
def reduction_of_one(node: Node, primitive: ir.Reduce) -> Node | None:
    """A sum still starts from 0, which turns -0 into 0."""
    [x] = node.inputs
    if x.size != node.size:
        return None
    only = build.reshape(x, node.shape)
    return build.apply("add", only, 0) if primitive.function == "add" else only


@RULES.on(ir.Map)
def fold_constants(node: Node, primitive: ir.Map) -> Node | None:
    values = []
    for x in node.inputs:
        if (value := uniform_value(x)) is None:
            return None
        values.append(value)
    return build.full(evaluate(primitive.function, values, node.dtype), node.shape, node.dtype)


@RULES.on(ir.Map)
def broadcast_last(node: Node, primitive: ir.Map) -> Node | None:
    """f(broadcast(x)) -> broadcast(f(x)), so that repeated values are computed once."""
    views = [x.primitive for x in node.inputs if isinstance(x.primitive, ir.View)]
    if len(views) < len(node.inputs):
        return None
    used = sorted({dim for view in views for coordinate in view.index for dim in coordinate.dims})
    if len(used) == len(node.shape):
        return None
    shape = tuple(node.shape[dim] for dim in used)
    narrow = [Affine.of(used.index(d)) if d in used else Affine() for d in range(len(node.shape))]
    inputs = [
        build.view(x.inputs[0], shape, compose(view.index, narrow), *x.inputs[1:])
        for x, view in zip(node.inputs, views)
    ]
    return build.broadcast(build.node(primitive, inputs, shape, node.dtype), node.shape, used)


@RULES.on("mul", "div")
def times_one(node: Node, primitive: ir.Map) -> Node | None:
    x, y = node.inputs
    return x if _is(y, 1) else y if primitive.function == "mul" and _is(x, 1) else None


@RULES.on("mul")
def integer_times_zero(node: Node, _: ir.Map) -> Node | None:
    """Not for floats, where inf * 0 is NaN."""
    if not is_float(node.dtype) and any(_is(x, 0) for x in node.inputs):
        return build.full(0, node.shape, node.dtype)
    return None


@RULES.on("add")
def integer_plus_zero(node: Node, _: ir.Map) -> Node | None:
    """Not for floats, where -0 + 0 is 0."""
    x, y = node.inputs
    return None if is_float(node.dtype) else x if _is(y, 0) else y if _is(x, 0) else None


@RULES.on("absorbing_mul")
def nothing_to_absorb(node: Node, _: ir.Map) -> Node | None:
    for x in node.inputs:
        value = uniform_value(x)
        if value is not None and np.isfinite(value):
            return build.apply("mul", *node.inputs) if value else build.full(0, x.shape, x.dtype)
    return None


@RULES.on("neg")
def double_negation(node: Node, primitive: ir.Map) -> Node | None:
    [x] = node.inputs
    return x.inputs[0] if x.primitive == primitive else None


def _whole_power(x: Node, count: int) -> Node:
    if count == 1:
        return x
    root = _whole_power(x, count // 2)
    square = build.apply("mul", root, root)
    return build.apply("mul", square, x) if count % 2 else square


@RULES.on("pow")
def simple_power(node: Node, _: ir.Map) -> Node | None:
    x, exponent = node.inputs
    if _is(exponent, 0):
        return build.full(1, node.shape, node.dtype)
    if (value := uniform_value(exponent)) is not None and float(value).is_integer():
        count = int(value)
        if count > 0 and (count <= 4 or not is_float(node.dtype)):
            return _whole_power(x, count)
        if is_float(node.dtype) and count == -1:
            return build.apply("div", 1, x)
        # Each multiplication adds an error, which a wider dtype hides.
        if is_float(node.dtype) and abs(count) <= (8 if node.dtype == FLOAT64 else 64):
            wide = _whole_power(build.cast(x, FLOAT64), abs(count))
            return build.cast(wide if count > 0 else build.apply("div", 1, wide), node.dtype)
    if _is(exponent, 0.5):
        root = build.apply("abs", build.apply("sqrt", x))
        return build.apply("select", build.apply("eq", x, -np.inf), np.inf, root)
    return None


@RULES.on("cast")
def cast_of_exact_cast(node: Node, primitive: ir.Map) -> Node | None:
    [middle] = node.inputs
    if middle.primitive != primitive:
        return None
    [x] = middle.inputs
    widens = (
        is_float(x.dtype) and is_float(middle.dtype) and middle.dtype.itemsize > x.dtype.itemsize
    )
    return build.cast(x, node.dtype) if widens or x.dtype == BOOL else None


@RULES.on("select")
def known_choice(node: Node, _: ir.Map) -> Node | None:
    condition, x, y = node.inputs
    if (value := uniform_value(condition)) is not None:
        return x if value else y
    return x if x is y else None


@RULES.on(ir.Scan, ir.While, ir.Cond)
def known_input(node: Node, control: ir.Control) -> Node | None:
    """A uniform constant moves into the bodies, where it can fold and needs no memory."""
    first = len(control.types) if isinstance(control, ir.While) else 0
    if isinstance(control, ir.Scan):
        first = control.carry_count + control.xs_count
    values = list(map(uniform_value, node.inputs[isinstance(control, ir.Cond) :]))

    def informed(body: Function) -> Function:
        used = set(body.nodes)
        known = {
            x: build.full(value, x.shape, x.dtype)
            for x, value in list(zip(body.inputs, values))[first:]
            if value is not None and x in used
        }
        return simplify(transform(body, lambda x: known.get(x, x), lambda f: f)) if known else body

    bodies = tuple(map(informed, control.bodies))
    if bodies == control.bodies:
        return None
    return build.node(control.with_bodies(bodies), node.inputs, node.shape, node.dtype)


def _parts(x: Node) -> tuple[int, list[tuple[range, Node]]] | None:
    """If `x` is zeros but for some ranges of one dim: that dim, and what those ranges hold."""
    if isinstance(x.primitive, ir.Concatenate):
        dim = x.primitive.dim
        if is_open(*(part.shape[dim] for part in x.inputs)):
            return None
        ends = list(accumulate((part.shape[dim] for part in x.inputs), initial=0))
        spans = zip(map(range, ends, ends[1:]), x.inputs)
        return dim, [(span, part) for span, part in spans if not _is_plus_zero(part)]
    if not (isinstance(x.primitive, ir.View) and x.inputs[1:] and _is_plus_zero(x.inputs[1])):
        return None
    pairs = zip(x.primitive.index, x.inputs[0].shape)
    outside = [(i, length) for i, length in pairs if not i.stays_within(length, x.shape)]
    if len(outside) != 1 or len(outside[0][0].terms) != 1 or outside[0][0].terms[0][1] != 1:
        return None
    [(coordinate, length)] = outside
    [dim], start = coordinate.dims, -coordinate.offset
    if is_open(start, length, x.shape[dim]):
        return None
    span = range(max(start, 0), min(start + length, x.shape[dim]))
    return dim, [(span, build.narrow(x, dim, span))] if span else []


def _is_plus_zero(x: Node) -> bool:
    return (value := uniform_value(x)) is not None and not any(value.tobytes())


@RULES.on("add")
def sum_of_separate_parts(node: Node, _: ir.Map) -> Node | None:
    """Such are the gradients of the slices of one tensor. Each part is then computed just once."""
    x, y = map(_parts, node.inputs)
    if x is None or y is None or x[0] != y[0] or len(x[1]) + len(y[1]) > _MOST_PARTS:
        return None
    dim, parts, end = x[0], [], 0
    zeros = build.full(0, node.shape, node.dtype)
    for span, part in sorted(x[1] + y[1], key=lambda pair: pair[0].start):
        if span.start < end:
            return None
        # Adding 0 turns -0 into 0, as the sum did.
        is_done = part.primitive == ir.Map("add") and _is_plus_zero(part.inputs[1])
        parts += [
            build.narrow(zeros, dim, range(end, span.start)),
            part if is_done else build.apply("add", part, 0),
        ]
        end = span.stop
    return build.concatenate([*parts, build.narrow(zeros, dim, range(end, node.shape[dim]))], dim)
