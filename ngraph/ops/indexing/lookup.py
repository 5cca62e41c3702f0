"""Looking ids up in a table, of which one row may be padding."""

from typing import Any

from ngraph.graph.axes import AxesLike, make_axes
from ngraph.graph.errors import axes_error
from ngraph.graph.op import Op
from ngraph.graph.positions import InternalAxis
from ngraph.graph.storage import as_op, operand
from ngraph.ops.elementwise.base import cast, stop_gradient
from ngraph.ops.elementwise.logic import equal, where
from ngraph.ops.indexing.gather import checked, gathered, take
from ngraph.ops.views import broadcast, cast_axes

__all__ = ["lookuptable"]


def _fixed_padding(rows: Op, ids: Op, padding_id: int | None) -> Op:
    if padding_id is None:
        return rows
    fixed = where(equal(ids, padding_id), stop_gradient(rows), rows)
    return broadcast(cast(fixed, rows.dtype), rows.axes)


def lookuptable(
    lut: Any,
    idx: Any,
    axes: AxesLike,
    update: bool = True,
    pad_idx: int | None = None,
    docstring: str | None = None,
) -> Op:
    """The rows `idx` of `lut`. `axes` is `lut.axes` with the indexed axis replaced by `idx`'s.

    Row `pad_idx` gets no gradient, and without `update` none does.
    """
    lut, idx, axes = operand(as_op(lut)), operand(as_op(idx)), make_axes(axes)
    operands = {"lut": lut, "idx": idx}
    if (lut.ndim, idx.ndim, len(axes)) != (2, 1, 2):
        fix = "give a table with two axes, indices with one, and two axes for the result"
        raise axes_error(f"cannot look up into {axes}", operands, fix)
    places = [n for n in (0, 1) if axes[n] == idx.axes[0]]
    places = places or [n for n in (0, 1) if axes[1 - n] == lut.axes[1 - n]]
    if len(places) != 1:
        fix = "give the table's axes, with that of the indices in place of the indexed one"
        raise axes_error(f"{axes} does not tell which axis is looked up", operands, fix)
    indexed = lut.axes[places[0]]
    if axes[1 - places[0]] == indexed:
        problem = f"cannot look up into {axes}, which has the table's {indexed.name!r} out of place"
        raise axes_error(problem, operands, "keep the order of the table's axes")
    indices = cast_axes(checked(idx, indexed, "lookuptable"), InternalAxis(idx.axes[0]))
    rows = gathered(lut, indexed, indices)
    rows = _fixed_padding(rows, indices, pad_idx) if update else stop_gradient(rows)
    return cast_axes(rows, axes).annotated(docstring=docstring)


def embedding(table: Op, ids: Op, padding_id: int | None = None) -> Op:
    """The rows of `table`, which is not positional. The row `padding_id` gets no gradient."""
    return _fixed_padding(take(table, table.axes[0], ids), ids, padding_id)
