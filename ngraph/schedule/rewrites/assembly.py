"""Tensors that are put together from parts, which their producers can then store in place."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

from ngraph import ir
from ngraph.ir import Function, Node, Shape, build
from ngraph.ir.affine import Affine, Index, compose, identity_index
from ngraph.ir.lengths import at_most, is_open
from ngraph.ir.passes.rewrite import transform
from ngraph.schedule import costs

Part = tuple[Node, Sequence[Affine]]


@dataclass(frozen=True)
class Assemble(ir.Primitive):
    """Element `i` of each input is at `place(i)`. The places cover the result, each once."""

    places: tuple[Index, ...]


def is_plain_view(node: Node) -> bool:
    return isinstance(node.primitive, ir.View) and len(node.inputs) == 1


def is_permutation(node: Node) -> bool:
    """Whether it is a view that only reorders dims, or adds or drops those of length 1."""
    if not isinstance(node.primitive, ir.View) or node.inputs[1:]:
        return False
    [x] = node.inputs
    pairs = [(i.plain_dim, n) for i, n in zip(node.primitive.index, x.shape) if n != 1]
    return x.size == node.size and all(d is not None and node.shape[d] == n for d, n in pairs)


def _assembled(parts: Sequence[Part], shape: Shape) -> Node:
    parts = [(x, place) for x, place in parts if x.size]
    places = tuple(compose(tuple(place), identity_index(x.shape)) for x, place in parts)
    return build.node(Assemble(places), [x for x, _ in parts], shape, parts[0][0].dtype)


def _shifted(starts: Sequence[int]) -> list[Affine]:
    return [Affine.of(dim, 1, start) for dim, start in enumerate(starts)]


def padded(x: Node, ends: Sequence[tuple[int, int]], fill: Node) -> Node:
    """The positions of `x` from the first to the last of `ends`, with `fill` for those outside."""
    shape = tuple(high - low + 1 for low, high in ends)
    beyond = [(-low, high + 1 - n) for (low, high), n in zip(ends, x.shape)]
    lengths = tuple(
        n + min(before, 0) + min(after, 0) for (before, after), n in zip(beyond, x.shape)
    )
    # With open lengths, a margin could be there in some calls only.
    if any(is_open(*pair) for pair in beyond) or not all(at_most(1, n) for n in lengths):
        return build.view(x, shape, _shifted([low for low, _ in ends]), fill)
    starts = [max(before, 0) for before, _ in beyond]
    parts: list[Part] = [
        (build.view(x, lengths, _shifted([max(low, 0) for low, _ in ends])), _shifted(starts))
    ]
    for dim, (before, length) in enumerate(zip(starts, lengths)):
        after = shape[dim] - before - length
        # Equal margins are filled by one loop, with a last dim over the two.
        margins = (
            [(0, before, 2)] if before == after else [(0, before, 1), (before + length, after, 1)]
        )
        for start, width, count in margins:
            place = _shifted([*starts[:dim], start, *[0] * len(shape[dim + 1 :])])
            place[dim] = Affine(((dim, 1), (len(shape), before + length)), start)
            slab = (*lengths[:dim], width, *shape[dim + 1 :], count)
            parts.append((build.view(fill, slab, ()), place))
    return _assembled(parts, shape)


def _are_apart(first: Part, second: Part) -> bool:
    """Whether in some dim their ranges do not meet, or they take turns."""
    for a, b in zip(first[1], second[1]):
        (low, high), (start, end) = a.bounds(first[0].shape), b.bounds(second[0].shape)
        steps, distance = [step for _, step in a.terms + b.terms], a.offset - b.offset
        period = 0 if is_open(distance, *steps) else math.gcd(*steps)
        if at_most(high + 1, start) or at_most(end + 1, low) or (period and distance % period):
            return True
    return False


def _covering_updates(node: Node) -> list[Part] | None:
    """The last slices that were written to `node`, if they leave nothing of what was there."""
    parts: list[Part] = []
    base, covered = node, 0
    while isinstance(base.primitive, ir.UpdateSlice) and len(parts) < costs.COVERING_SLICES:
        parts.append((base.inputs[1], base.primitive.index))
        base, covered = base.inputs[0], covered + base.inputs[1].size
        if covered == node.size:
            pairs = itertools.combinations(parts, 2)
            return parts if all(itertools.starmap(_are_apart, pairs)) else None
    return None


def _is_computed(x: Node) -> bool:
    """Whether a stage would store it, so that it might as well be stored elsewhere."""
    while isinstance(x.primitive, ir.View):
        if not is_permutation(x):
            return True
        x = x.inputs[0]
    return isinstance(x.primitive, ir.Map | ir.Gather | ir.Contract | ir.Reduce | Assemble)


def assemble_parts(function: Function) -> Function:
    """A reshape that only merges dims is such an assembly too, and then fixes no layout."""

    def visit(node: Node) -> Node:
        match node.primitive:
            case ir.Concatenate(dim):
                parts, starts = [], [0] * len(node.shape)
                for x in node.inputs:
                    parts.append((x, _shifted(starts)))
                    starts[dim] += x.shape[dim]
                return _assembled(parts, node.shape)
            case ir.UpdateSlice() if updates := _covering_updates(node):
                return _assembled(updates, node.shape)
            case ir.Reshape() if _is_computed(x := node.inputs[0]):
                inverse = build.reshape(build.parameter(node.shape, x.dtype), x.shape).primitive
                if isinstance(inverse, ir.View):
                    return _assembled([(x, inverse.index)], node.shape)
        return node

    return transform(function, visit, assemble_parts)
