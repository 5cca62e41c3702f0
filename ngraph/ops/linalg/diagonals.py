"""From matrices to their diagonals, and back."""

from typing import Any

from ngraph.graph.axes import DerivedAxis
from ngraph.graph.op import Op
from ngraph.graph.positions import InternalAxis
from ngraph.ops.alignment import chosen_axes, numbered_like, positional_operand
from ngraph.ops.elementwise.base import zeros_like
from ngraph.ops.elementwise.logic import where
from ngraph.ops.indexing.gather import arange, gathered
from ngraph.ops.linalg.matrices import require_matrix, window
from ngraph.ops.numpy_style import eye
from ngraph.ops.slicing import pad, take_cuts
from ngraph.ops.views import broadcast, relabel
from ngraph.util.dtypes import BOOL, INT64


def diagonal(x: Op, offset: int = 0, axis: Any = None) -> Op:
    """The elements `offset` above the diagonal of the two axes `axis`, by default the last two.

    They lie along a new last axis, which has the name of the columns.
    """
    require_matrix("a diagonal", x)
    rows, columns = matrix = (
        x.axes[-2:] if axis is None else chosen_axes("take a diagonal", x, axis)
    )
    top, left = max(-offset, 0), max(offset, 0)
    own = InternalAxis(rows, columns, rule=lambda m, n: max(min(m - top, n - left), 0))
    band = take_cuts(x, [window(rows, own, top)])
    result = broadcast(gathered(band, columns, arange(own, INT64) + left), (x.axes - matrix) + own)
    return numbered_like(relabel(result, own, DerivedAxis(columns, [own])), x)


def diagonal_matrix(vector: Op, offset: int = 0) -> Op:
    """The square matrix that has `vector` at `offset` above its diagonal, and zeros elsewhere."""
    row = pad(positional_operand("diag", vector), [(max(offset, 0), max(-offset, 0))])
    return where(eye(row.shape[0], k=offset, dtype=BOOL), row, zeros_like(row))
