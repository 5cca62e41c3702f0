"""Proving that a mask made from positions leaves nothing to compute outside a band of a matrix.

A NaN behind such a mask may go unseen: 0 times anything counts as 0, and minus infinity plus
anything as minus infinity.
"""

from collections.abc import Mapping, Sequence, Set

import numpy as np

from ngraph import ir
from ngraph.ir import Function, Node
from ngraph.ir.affine import Affine
from ngraph.ir.build import uniform_value
from ngraph.ir.lengths import at_most, is_open
from ngraph.ir.scalar_functions import evaluate, neutral_element
from ngraph.util.dtypes import Array, extremes, precision

# The least and the greatest distance from a query to a key that matters.
Band = tuple[int, int]


def _holds_exactly(node: Node, value: Affine) -> bool:
    low, high = value.bounds(node.shape)
    if is_open(low, high):
        return node.dtype.kind == "i" and node.dtype.itemsize >= 4
    if node.dtype.kind in "iu":
        return bool(extremes(node.dtype)[0] <= low and high <= extremes(node.dtype)[1])
    return node.dtype.kind == "f" and max(-low, high) <= 2 ** precision(node.dtype)


def _positions(node: Node, arguments: Mapping[Node, Node], depth: int = 8) -> Affine | None:
    """The value of `node`, if it is an affine function of its dims."""
    node = arguments.get(node, node)
    if (number := uniform_value(node)) is not None:
        return Affine((), int(number)) if float(number).is_integer() else None
    found = [_positions(x, arguments, depth - 1) if depth else None for x in node.inputs]
    inputs = [x for x in found if x is not None]
    signs = {"cast": [1], "neg": [-1], "add": [1, 1], "sub": [1, -1]}
    match node.primitive:
        case ir.Iota():
            value = Affine.of(0)
        case ir.LengthOf(length):
            value = Affine((), length)
        case ir.View(index) if len(inputs) == len(found) == 1:
            value = inputs[0].at(index)
        case ir.Map(function) if function in signs and len(inputs) == len(found):
            value = Affine.combine(zip(inputs, signs[function]))
        case _:
            return None
    return value if _holds_exactly(node, value) else None


def _partly_known(node: Node, function: str, values: Sequence[Array | None]) -> Array | None:
    if function == "select":
        if values[0] is not None:
            return values[1 if values[0] else 2]
        return values[1] if values[1] is not None and values[1] == values[2] else None
    absorbing = {"mul": 0, "absorbing_mul": 0, "and": 0, "div": 0, "add": -np.inf, "sub": -np.inf}
    if node.dtype == bool:
        absorbing["or"] = 1
    for x in values[:1] if function in ("div", "sub") else values:
        if x is not None and function in absorbing and x == absorbing[function]:
            return x
    return None


def _changes_no_sink(body: Function, test: Node, outcome: bool, ties: Set[Node]) -> bool:
    known: dict[Node, Array | None] = {}
    sinks = {x.inputs[0] for x in body.outputs}
    for node in body.nodes:
        values = [known[x] for x in node.inputs]
        given = [x for x in values if x is not None]
        known[node] = uniform_value(node)
        match node.primitive:
            case _ if node is test:
                known[node] = np.asarray(outcome)
            case ir.View() if len(values) == 1:
                known[node] = values[0]
            case ir.Map(function) if len(given) == len(values):
                known[node] = evaluate(function, given, node.dtype)
            case ir.Map() if node in ties and given == [-np.inf]:
                known[node] = np.asarray(False)
            case ir.Map(function):
                known[node] = _partly_known(node, function, values)
            case ir.Reduce(function) if given != [neutral_element(function, node.dtype)]:
                return False
            case ir.Contract() if node in sinks and 0 not in given:
                return False
    return True


def band_of(body: Function, arguments: Sequence[Node], shape: ir.Shape, ties: Set[Node]) -> Band:
    """`shape` is that of the wide nodes of `body`. It ends in the keys and the queries.

    `ties` compare a node with its own maximum, as the derivative of that does.
    """
    (keys, queries), rank = shape[-2:], len(shape)
    low, high = -queries, keys
    given = dict(zip(body.inputs, arguments))
    for node in body.nodes:
        if node.primitive not in (ir.Map("lt"), ir.Map("le")) or node.shape != shape:
            continue
        left, right = (_positions(x, given) for x in node.inputs)
        if left is None or right is None:
            continue
        # The test holds where this is at least 0.
        margin = Affine.combine([(right, 1), (left, -1)], -(node.primitive == ir.Map("lt")))
        for outcome in (False, True):
            needed = Affine.combine([(margin, -1)], -1) if outcome else margin
            sign = needed.step(rank - 2)
            is_diagonal = abs(sign) == 1 and needed.terms == ((rank - 2, sign), (rank - 1, -sign))
            if is_diagonal and _changes_no_sink(body, node, outcome, ties):
                if sign > 0:
                    low = max(low, -needed.offset)
                else:
                    high = min(high, needed.offset)
    # A query without any key has a softmax of NaN, which must not be skipped.
    has_keys = at_most(low, high) and at_most(0, high) and at_most(low + queries, keys)
    return (low, high) if has_keys else (-queries, keys)
