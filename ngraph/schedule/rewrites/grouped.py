"""Products with gathered matrices, as in a mixture of experts, without a matrix for each row.

The rows are sorted by the matrix that they use, so that each group of them is one plain product.
"""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass

from ngraph import ir
from ngraph.ir import Function, Node, build
from ngraph.ir.affine import Affine, compose
from ngraph.ir.passes.merge import merge_equal_nodes
from ngraph.ir.passes.rewrite import transform
from ngraph.schedule import costs
from ngraph.schedule.rewrites.assembly import is_permutation
from ngraph.schedule.target import Target
from ngraph.util.dtypes import INT64, computed_in, is_float


@dataclass(frozen=True)
class GroupedContract(ir.Primitive):
    """On `(rows, other, starts)`. Group `g` has the rows from `starts[g]` to `starts[g + 1]`.

    Each row times its group's matrix, `other[g]`. Or, if it `sums_rows`, for each group the sum of
    the outer products of its rows in `rows` and in `other`.
    """

    sums_rows: bool


def _varying(x: Node) -> set[int]:
    if isinstance(x.primitive, ir.View) and not x.inputs[1:]:
        return {dim for coordinate in x.primitive.index for dim in coordinate.dims}
    return {dim for dim, length in enumerate(x.shape) if length > 1}


def _rows_at(x: Node, positions: Node) -> Node:
    shape = positions.size, x.shape[1]
    indices = build.broadcast(positions, shape, [0])
    return build.node(ir.Gather((None, 1)), [x, indices], shape, x.dtype)


def _scattered(length: int, indices: Node, updates: Node) -> Node:
    base = build.full(0, (length,), INT64)
    return build.node(ir.Scatter((None,), True), [base, indices, updates], (length,), INT64)


class _Groups:
    """The rows that `dims` of `indices` stand for, by their index."""

    def __init__(self, indices: Node, dims: list[int], count: int) -> None:
        self.shape = tuple(indices.shape[dim] for dim in dims)
        self.rows = math.prod(self.shape)
        flat = build.reshape(build.only(indices, dims), (self.rows,))
        self._order = build.sort_order(flat, self.rows, is_falling=False)
        sizes = _scattered(count + 1, build.apply("add", flat, 1), build.full(1, flat.shape, INT64))
        self.starts = build.node(ir.CumulativeSum(0), [sizes], sizes.shape, INT64)

    def sorted(self, x: Node) -> Node:
        """A matrix of the rows of `x`, which has the dims of the rows and one more."""
        return _rows_at(build.reshape(x, (self.rows, x.shape[-1])), self._order)

    def unsorted(self, x: Node) -> Node:
        places = _scattered(self.rows, self._order, build.iota((self.rows,), 0))
        return build.reshape(_rows_at(x, places), (*self.shape, x.shape[1]))


def _matrix_dims(
    table: Node, dims: Sequence[int | None], indices: Node, target: Target
) -> tuple[list[int], list[int]] | None:
    """If `indices` pick whole matrices: their dims that count rows, and those of a matrix."""
    matrix = [dim for dim in dims if dim is not None and indices.shape[dim] > 1]
    rows = [dim for dim, length in enumerate(indices.shape) if length > 1 and dim not in matrix]
    if len(matrix) != 2 or not rows or not _varying(indices) <= set(rows):
        return None
    count, size = table.shape[dims.index(None)], math.prod(indices.shape[dim] for dim in matrix)
    is_worth_it = size >= costs.Costs(target).grouped_elements and 1 < count <= indices.size
    is_wide = is_float(table.dtype) and table.dtype == computed_in(table.dtype)
    return (rows, matrix) if is_worth_it and is_wide else None


def _product(node: Node, side: int, target: Target) -> Node | None:
    assert isinstance(node.primitive, ir.Contract)
    labels = node.primitive.left, node.primitive.right
    gathered, own = node.inputs[side], list(labels[side])
    # Roundings, as those of `autocast`, can as well be made on the table.
    dtypes = []
    while is_permutation(gathered) or gathered.primitive == ir.Map("cast"):
        if isinstance(view := gathered.primitive, ir.View):
            own = [-1 if i.plain_dim is None else own[i.plain_dim] for i in view.index]
        else:
            dtypes.append(gathered.dtype)
        [gathered] = gathered.inputs
    if not isinstance(gather := gathered.primitive, ir.Gather):
        return None
    table, indices = gathered.inputs
    table = functools.reduce(build.cast, reversed(dtypes), table)
    if (found := _matrix_dims(table, gather.dims, indices, target)) is None:
        return None
    x, theirs = node.inputs[1 - side], labels[1 - side]
    (rows, matrix), rank = found, len(node.shape)
    column, term = sorted(matrix, key=own.__getitem__)
    wanted = [own[dim] for dim in (*rows, term)]
    is_covered = all(label in wanted or n == 1 for label, n in zip(theirs, x.shape))
    if not own[column] < rank <= own[term] or not is_covered:
        return None
    count = gather.dims.index(None)
    groups = _Groups(indices, rows, table.shape[count])
    index = [Affine.of(wanted.index(label)) if label in wanted else Affine() for label in theirs]
    x = build.view(x, (*groups.shape, indices.shape[term]), index)
    matrices = build.only(table, [count, gather.dims.index(term), gather.dims.index(column)])
    if len(_varying(matrices)) < 3:
        return None
    inputs, shape = (
        [groups.sorted(x), matrices, groups.starts],
        (groups.rows, indices.shape[column]),
    )
    y = groups.unsorted(build.node(GroupedContract(False), inputs, shape, node.dtype))
    result = [own[dim] for dim in (*rows, column)]
    y = build.reduce("add", y, [n for n, label in enumerate(result) if label >= rank])
    return build.broadcast(y, node.shape, [label for label in result if label < rank])


def _outer_factors(updates: Node) -> list[Node] | None:
    """Two tensors of the shape of `updates` whose product that is."""
    shape, index = updates.shape, [Affine.of(dim) for dim in range(len(updates.shape))]
    if isinstance(view := updates.primitive, ir.View) and is_permutation(updates):
        index, [updates] = list(view.index), updates.inputs
    match updates.primitive:
        case ir.Map("mul" | "absorbing_mul"):
            return [build.view(x, shape, index) for x in updates.inputs]
        case ir.Contract(left, right) if updates.size == math.prod(
            dict(zip(left + right, updates.inputs[0].shape + updates.inputs[1].shape)).values()
        ):
            places = [
                [Affine.of(n) if n < len(index) else Affine() for n in x] for x in (left, right)
            ]
            pairs = zip(updates.inputs, places)
            return [build.view(x, shape, compose(tuple(own), index)) for x, own in pairs]
    return None


def _gradient(node: Node, scatter: ir.Scatter, target: Target) -> Node | None:
    base, indices, updates = node.inputs
    found = _matrix_dims(base, scatter.dims, indices, target)
    if found is None:
        return None
    rows, matrix = own_rows, own_matrix = found
    rank = len(updates.shape)
    if isinstance(updates.primitive, ir.Reshape) and matrix == [rank - 2, rank - 1]:
        # An optimizer lists the rows along one dim.
        [updates] = updates.inputs
        *own_rows, first, second = range(max(len(updates.shape), 2))
        own_matrix = [first, second]
    factors = _outer_factors(updates)
    if factors is None or [updates.shape[d] for d in own_matrix] != [
        indices.shape[d] for d in matrix
    ]:
        return None
    factors.sort(key=lambda x: own_matrix[1] in _varying(x))
    if own_matrix[1] in _varying(factors[0]) or own_matrix[0] in _varying(factors[1]):
        return None
    count = scatter.dims.index(None)
    groups = _Groups(indices, rows, base.shape[count])
    inputs = [groups.sorted(build.only(x, [*own_rows, dim])) for x, dim in zip(factors, own_matrix)]
    shape = base.shape[count], *(indices.shape[dim] for dim in matrix)
    total = build.node(GroupedContract(True), [*inputs, groups.starts], shape, node.dtype)
    total = build.broadcast(total, node.shape, [count, *map(scatter.dims.index, matrix)])
    zero = build.uniform_value(base)
    return total if zero is not None and not zero else build.apply("add", base, total)


def group_products(function: Function, target: Target) -> Function:
    def visit(node: Node) -> Node:
        match node.primitive:
            case ir.Contract():
                return _product(node, 0, target) or _product(node, 1, target) or node
            case ir.Scatter(adds=True) as scatter:
                return _gradient(node, scatter, target) or node
        return node

    new = transform(function, visit, lambda body: group_products(body, target))
    is_changed = any(isinstance(x.primitive, GroupedContract) for x in new.nodes)
    # A product and its gradients sort the same rows.
    return merge_equal_nodes(new) if is_changed else new
