"""Sums, means and maxima of runs of a table's rows. All operands are positional."""

from typing import NamedTuple

from ngraph.graph.op import Op
from ngraph.ops.elementwise.arithmetic import maximum, minimum
from ngraph.ops.elementwise.base import cast, ones_like, stop_gradient, widened
from ngraph.ops.elementwise.logic import where
from ngraph.ops.indexing.gather import arange, take_along_axis
from ngraph.ops.reductions.cumulative import cumsum
from ngraph.ops.selection.scatter_reductions import segment_reduced
from ngraph.util.dtypes import INT64


class Bags(NamedTuple):
    """The bag that each row is `in_bag`, of `number`. A row in the bag `number` is left out."""

    in_bag: Op
    number: int

    @classmethod
    def starting_at(cls, offsets: Op, number: int, ids: Op, padding_id: int | None) -> "Bags":
        starts = segment_reduced(ones_like(offsets), offsets, ids.shape[0] + 1, "add")
        in_bag = cumsum(cast(starts[:-1], INT64), axis=0) - 1
        return cls(
            in_bag if padding_id is None else where(ids == padding_id, number, in_bag), number
        )

    def _reduced(self, rows: Op, how: str) -> Op:
        return segment_reduced(rows, self.in_bag, self.number + 1, how)

    @property
    def sizes(self) -> Op:
        return self._reduced(ones_like(self.in_bag), "add")[:-1]

    def sum(self, rows: Op) -> Op:
        return self._reduced(widened(rows), "add")[:-1]

    def mean(self, rows: Op) -> Op:
        """Zeros for an empty bag."""
        total = self.sum(rows)
        return total / cast(maximum(self.sizes, 1), total.dtype)[:, None]

    def argmax(self, rows: Op) -> Op:
        """For each bag and column, the first row with the maximum. An empty bag has the last."""
        rows, last = stop_gradient(rows), rows.shape[0] - 1
        is_below = rows < self._reduced(rows, "max")[self.in_bag]
        places = where(is_below, last, arange(rows.shape[0], INT64)[:, None])
        return minimum(self._reduced(places, "min")[:-1], last)

    def picked(self, rows: Op, places: Op) -> Op:
        """`rows` at `places` for each bag and column, or zeros for an empty bag."""
        return where(self.sizes[:, None] > 0, take_along_axis(rows, places, 0), 0)
