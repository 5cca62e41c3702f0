"""Putting other lengths, or numbers, in place of the open lengths of a program."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ngraph.ir import Function, LengthOf, Node, Primitive, Program, build
from ngraph.ir.affine import Affine
from ngraph.ir.lengths import Length
from ngraph.ir.passes.rewrite import transform

Replace = Callable[[Length], Any]


def with_lengths(x: Any, replace: Replace) -> Any:
    """A primitive, or one of its fields, with `replace` of each open length. Else `x` itself."""
    if isinstance(x, Length):
        return replace(x)
    if isinstance(x, Function):
        return substituted(x, replace)
    if isinstance(x, Primitive):
        old = vars(x)
        new = {name: with_lengths(value, replace) for name, value in old.items()}
        is_same = all(new[name] is old[name] for name in old)
        return x if is_same else dataclasses.replace(x, **new)  # type: ignore[type-var]
    if type(x) not in (tuple, Affine):
        return x
    parts = [with_lengths(part, replace) for part in x]
    if all(new is old for new, old in zip(parts, x)):
        return x
    return Affine(*parts) if isinstance(x, Affine) else tuple(parts)


def substituted(function: Function, replace: Replace) -> Function:
    new: dict[Node, Node] = {}
    for x in dict.fromkeys([*function.inputs, *function.nodes]):
        primitive, shape = (with_lengths(part, replace) for part in (x.primitive, x.shape))
        new[x] = Node(primitive, tuple([new[own] for own in x.inputs]), shape, x.dtype, x.source)
    return Function(*(tuple(new[x] for x in own) for own in (function.inputs, function.outputs)))


def at_lengths(program: Program, lengths: Sequence[int] | Mapping[int, int]) -> Program:
    """`program` for one call, as a back end that knows nothing of open lengths can take it."""
    function = known_lengths(substituted(program.function, lambda x: x.at(lengths)))
    return dataclasses.replace(program, function=function, symbols=())


def known_lengths(function: Function) -> Function:
    """With a constant for each `LengthOf` whose length is a number."""

    def visit(node: Node) -> Node:
        if isinstance(own := node.primitive, LengthOf) and not isinstance(own.length, Length):
            return build.full(own.length, (), node.dtype)
        return node

    return transform(function, visit, known_lengths)
