"""The derivatives of `prod`, of every order, without dividing by an element."""

from functools import reduce

from ngraph.graph.axes import Axes
from ngraph.graph.op import Kind, Op
from ngraph.graph.rules import spread
from ngraph.ir import Node, build
from ngraph.ops.rules import held_inputs, per_position

# A number with a part for each subset of some directions, by bit mask: its mixed derivatives.
Jet = list[Node]


def _multiply(x: Jet, y: Jet) -> Jet:
    return [
        reduce(
            lambda a, b: build.apply("add", a, b),
            (build.apply("mul", x[s], y[whole ^ s]) for s in range(whole + 1) if s & whole == s),
        )
        for whole in range(len(x))
    ]


def _one(parts: int, like: Node, shape: tuple[int, ...]) -> Jet:
    return [build.full(int(part == 0), shape, like.dtype) for part in range(parts)]


def _others(x: Jet) -> Jet:
    """Along dim 0, the product of all other elements: pair the halves up, and come back down."""
    length = x[0].shape[0]
    if length <= 1:
        return _one(len(x), x[0], x[0].shape)
    half = (length + 1) // 2
    padding = _one(len(x), x[0], ())
    low = [build.narrow(part, 0, range(half)) for part in x]
    high = [build.narrow(part, 0, range(half, 2 * half), fill) for part, fill in zip(x, padding)]
    outside = _others(_multiply(low, high))
    halves = zip(_multiply(outside, high), _multiply(outside, low))
    return [build.narrow(build.concatenate(pair, 0), 0, range(length)) for pair in halves]


def _lower(op: Op, *nodes: Node) -> Node:
    over = op.params["over"]
    order = over + (op.axes - over)
    flat = (over.size, *order.lengths[len(over) :])
    x, *directions = (
        build.reshape(
            build.broadcast(node, order.lengths, [order.index(a) for a in given.axes]), flat
        )
        for node, given in zip(nodes, op.inputs)
    )
    jet = [x, *[build.full(0, flat, x.dtype)] * (2 ** len(directions) - 1)]
    for bit, direction in enumerate(directions):
        jet[1 << bit] = direction
    return spread(build.reshape(_others(jet)[-1], order.lengths), order, op)


def _along(op: Op, position: int, direction: Op) -> Op:
    # A mixed derivative is symmetric in its directions, so this is the transpose too.
    return op.rebuilt([*held_inputs(op, position), direction])


OTHERS = Kind("product_of_others", _lower, per_position(_along), _along)


def product_of_others(x: Op, over: Axes) -> Op:
    """For each element, the product of the others along `over`."""
    return Op(OTHERS, [x], x.axes, x.dtype, over=over)
