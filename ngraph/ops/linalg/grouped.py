"""Products in which consecutive groups of rows meet different matrices, as in mixtures of experts.

The groups' lengths depend on data. Each is padded to whole blocks of the mean length, which makes
at most two blocks for each group in all, so the cost is twice that of one dense product.
"""

from dataclasses import dataclass

from ngraph.graph.op import Op
from ngraph.ops.elementwise.arithmetic import minimum
from ngraph.ops.elementwise.base import cast
from ngraph.ops.elementwise.logic import where
from ngraph.ops.indexing.gather import arange
from ngraph.ops.numpy_style import padded, swapaxes
from ngraph.ops.reductions.cumulative import cumsum
from ngraph.ops.requirements import required
from ngraph.ops.selection.scatter_reductions import segment_reduced
from ngraph.ops.selection.searching import searchsorted
from ngraph.util.dtypes import INT64


@dataclass(frozen=True)
class _Blocks:
    # The group of each block, the row in each place of it, and the place of each row. Padding has
    # the row after the last, and a row of no group has the place after the last.
    groups: Op
    rows: Op
    places: Op


def _blocks(ends: Op, length: int) -> _Blocks:
    count, ends = ends.shape[0], cast(ends, INT64)
    starts = padded(ends, [(1, -1)])
    is_broken = (ends < starts) | (ends > length)
    ends = required(ends, is_broken, "the ends of groups must rise, up to the number of rows")
    size = length // count + 1
    own_blocks = (ends - starts + (size - 1)) // size
    block_ends = cumsum(own_blocks)
    # How far the padding before a group moves its rows.
    shifts = (block_ends - own_blocks) * size - starts

    groups = minimum(searchsorted(block_ends, arange(2 * count, INT64), True), count - 1)
    rows = arange(2 * count * size, INT64).reshape(2 * count, size) - shifts[groups][:, None]
    each = arange(length, INT64)
    places = each + shifts[minimum(searchsorted(ends, each, True), count - 1)]
    return _Blocks(
        groups,
        where(rows < ends[groups][:, None], rows, length),
        where(each < ends[-1], places, rows.size),
    )


def _rows_or_zeros(x: Op, positions: Op) -> Op:
    last = x.shape[0] - 1
    if last < 0:
        return padded(x, [(0, 1), (0, 0)])[positions]
    return where((positions <= last)[..., None], x[minimum(positions, last)], 0)


def grouped_matmul(x: Op, matrices: Op, ends: Op) -> Op:
    """`x[ends[g - 1] : ends[g]] @ matrices[g]` for each group `g`. Rows after the last give 0."""
    blocks = _blocks(ends, x.shape[0])
    products = _rows_or_zeros(x, blocks.rows) @ matrices[blocks.groups]
    return _rows_or_zeros(products.reshape(blocks.rows.size, matrices.shape[-1]), blocks.places)


def grouped_inner(x: Op, y: Op, ends: Op) -> Op:
    """For each group of the rows of two matrices, `x[group].T @ y[group]`."""
    blocks = _blocks(ends, x.shape[0])
    products = swapaxes(_rows_or_zeros(x, blocks.rows), 1, 2) @ _rows_or_zeros(y, blocks.rows)
    return segment_reduced(products, blocks.groups, ends.shape[0], "add")
