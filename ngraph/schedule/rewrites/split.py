"""Cutting long sums with few results into parts that threads can share.

The parts depend on shapes alone, so results do not depend on the number of threads.
"""

import math
from typing import NamedTuple

from ngraph import ir
from ngraph.ir import Function, Node, build
from ngraph.ir.affine import Affine, identity_index
from ngraph.ir.lengths import is_open, typical
from ngraph.ir.passes.rewrite import transform
from ngraph.ir.scalar_functions import neutral_element
from ngraph.schedule import costs
from ngraph.schedule.rewrites.assembly import is_permutation
from ngraph.schedule.rewrites.narrowing import widened_from
from ngraph.schedule.target import Target
from ngraph.util.dtypes import FLOAT64, is_float


def _is_down_columns(node: Node) -> bool:
    """Whether a reduction has few results and many rows, as one over a batch has."""
    assert isinstance(node.primitive, ir.Reduce)
    [x], dims = node.inputs, node.primitive.dims
    spread = [dim for dim, length in enumerate(x.shape) if length > 1]
    is_long = node.size <= costs.FEW_COLUMNS and x.size >= costs.MANY_ROWS * max(node.size, 1)
    return is_long and (spread[0] in dims or spread[-1] not in dims)


def split_long_reductions(function: Function, target: Target) -> Function:
    def visit(node: Node) -> Node:
        match node.primitive:
            case ir.Reduce(function) if parts := in_parts(node, target):
                partial = build.reduce(function, parts.terms, parts.within)
                return build.cast(build.reduce(function, partial, parts.among), node.dtype)
            case ir.Contract() as primitive:
                return _split_contract(node, primitive, target)
        return node

    return transform(function, visit, nested=lambda body: split_long_reductions(body, target))


def _choose(lengths: dict[int, int], parts: int) -> tuple[int, int]:
    """The dim to cut, and into how many parts: an exact division if one is near."""
    dim = next((d for d, n in lengths.items() if n >= parts), max(lengths, key=lengths.__getitem__))
    parts = min(parts, lengths[dim])
    return dim, next((n for n in range(parts, parts // 2, -1) if lengths[dim] % n == 0), parts)


def _cut(x: Node, dim: int, parts: int, length: int, fill: Node | None = None) -> Node:
    """`x` with a new first dim, over parts of `dim` that are `length` long."""
    index = [
        Affine(((0, length), (d + 1, 1))) if d == dim else Affine.of(d + 1)
        for d in range(len(x.shape))
    ]
    return build.view(x, (parts, *x.shape[:dim], length, *x.shape[dim + 1 :]), index, fill)


class Parts(NamedTuple):
    terms: Node
    # The dims of `terms` that a part reduces, and then the dims of the partial results.
    within: list[int]
    among: list[int]


def _part_count(node: Node, target: Target) -> int:
    assert isinstance(node.primitive, ir.Reduce)
    terms, limits = node.inputs[0].size, costs.Costs(target)
    if is_open(terms):
        is_shared = not is_open(node.size) and node.size <= costs.FEW_COLUMNS
        return costs.OPEN_PARTS if is_shared else 1
    is_down_columns = _is_down_columns(node)
    if node.size > costs.FEW_SUMS and not is_down_columns:
        return 1
    # Rows that are summed whole already serve as many threads as there are rows.
    is_shared = 2 * terms >= target.task_work and (is_down_columns or node.size < target.most_parts)
    for_threads = min(terms // limits.part_elements, target.most_parts) if is_shared else 1
    return max(for_threads, min(terms // limits.longest_part, costs.PARTS))


def in_parts(node: Node, target: Target) -> Parts | None:
    """The operand of a reduction, if that should be cut."""
    assert isinstance(node.primitive, ir.Reduce)
    [x], parts = node.inputs, _part_count(node, target)
    if parts < 2 or x.size < 2 * parts * node.size:
        return None
    function, dims = node.primitive.function, list(node.primitive.dims)
    if function in ("add", "mul") and is_float(x.dtype):
        x = build.cast(x, FLOAT64)
    # Outer dims are kept whole, so that a part lies within one tile of the stage before.
    kept = []
    while dims[1:] and parts > 1 and (is_open(n := x.shape[dims[0]]) or parts >= n):
        parts = 1 if is_open(n) else -(-parts // n)
        kept.append(dims.pop(0))
    if parts > 1:
        length = x.shape[dims[0]]
        if is_open(length):
            # A part then has a typical length above 1, as any open dim has.
            parts = min(parts, typical(length) // 2)
        else:
            parts = min(parts, length)
            parts = next((n for n in range(parts, 4 * parts) if length % n == 0), parts)
        fill = build.full(neutral_element(function, x.dtype), (), x.dtype)
        x = _cut(x, dims[0], parts, -(-length // parts), fill)
        kept, dims = [0, *(d + 1 for d in kept)], [d + 1 for d in dims]
    left = [dim for dim in range(len(x.shape)) if dim not in dims]
    return Parts(x, dims, list(map(left.index, kept)))


def _is_vector_times_rows(node: Node, primitive: ir.Contract) -> bool:
    """Whether all the results run along the last dim of one factor, as it is written."""
    for x, labels in zip(node.inputs, (primitive.left, primitive.right)):
        index = x.primitive.index if isinstance(x.primitive, ir.View) else identity_index(x.shape)
        last = index[-1].plain_dim if index else None
        if last is not None and labels[last] < len(node.shape) and x.shape[last] == node.size:
            return True
    return False


def _has_windows(x: Node) -> bool:
    while widened_from(x) or is_permutation(x):
        [x] = x.inputs
    return isinstance(x.primitive, ir.View) and x.size > x.inputs[0].size


def _split_by_example(
    node: Node, primitive: ir.Contract, lengths: dict[int, int], target: Target
) -> Node:
    """Each position of the first open dim of the sum is a part, if that leaves enough terms."""
    label = next((label for label, n in lengths.items() if is_open(n)), None)
    if label is None or is_open(node.size) or node.size > costs.FEW_PRODUCTS:
        return node
    terms = typical(math.prod(n for own, n in lengths.items() if own != label))
    if terms < max(costs.Costs(target).part_terms, 2):
        return node
    (x, y), kept = node.inputs, [label, *range(len(node.shape))]
    return build.reduce("add", build.contract(x, primitive.left, y, primitive.right, kept), [0])


def _split_contract(node: Node, primitive: ir.Contract, target: Target) -> Node:
    x, y = node.inputs
    left, right, rank = primitive.left, primitive.right, len(node.shape)
    lengths = {label: n for label, n in zip(left, x.shape) if label >= rank}
    terms = math.prod(lengths.values())
    if is_open(node.size, terms):
        # A GPU's kernel cuts an open sum by itself.
        return (
            node if target.multiprocessors else _split_by_example(node, primitive, lengths, target)
        )
    parts, limits = terms // costs.LONGEST_PRODUCT, costs.Costs(target)
    if node.size <= costs.FEW_PRODUCTS:
        most = min(limits.product_parts, costs.PARTIAL_SUMS // max(node.size, 1))
        for_threads = terms // limits.part_terms
        if _is_vector_times_rows(node, primitive) and terms * node.size >= limits.streamed_matrix:
            # Each part then reads one run of memory.
            for_threads = terms // costs.STREAMED_TERMS
        parts = max(parts, min(for_threads, terms // 2, most))
    if target.multiprocessors and any(map(_has_windows, node.inputs)):
        # A weight's gradient has few tiles. cuBLAS cuts the sums of plain products itself.
        tiles = -(-node.size // costs.GPU_TILE_RESULTS)
        parts = max(parts, min(2 * target.threads // tiles, terms // (4 * limits.part_terms)))
    if parts < 2:
        return node
    label, parts = _choose(lengths, parts)
    length, dims = lengths[label] // parts, (left.index(label), right.index(label))
    a, b = (_cut(side, dim, parts, length) for side, dim in zip((x, y), dims))
    partial = build.contract(a, [-1, *left], b, [-1, *right], range(-1, rank))
    total = build.reduce("add", partial, [0])
    if rest := range(parts * length, lengths[label]):
        a, b = (build.narrow(side, dim, rest) for side, dim in zip((x, y), dims))
        total = build.apply("add", total, build.contract(a, left, b, right, range(rank)))
    return total
