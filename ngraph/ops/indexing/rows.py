"""Some rows of a tensor, as ops: the form in which the gradient of a lookup stays sparse."""

from __future__ import annotations

from dataclasses import dataclass, replace

from ngraph import ir
from ngraph.graph.axes import Axes, Axis, length_of
from ngraph.graph.op import NONE, Kind, Op
from ngraph.graph.positions import InternalAxis
from ngraph.graph.rules import IDENTITY, filled, shape_of
from ngraph.ir import build
from ngraph.ir.lengths import same
from ngraph.ops.elementwise.arithmetic import ADD
from ngraph.ops.elementwise.base import CAST, NEEDING, cast, widened
from ngraph.ops.elementwise.logic import equal
from ngraph.ops.indexing.gather import arange, gathered, is_sparse, scattered
from ngraph.ops.slicing import EMBED, concat_along_axis
from ngraph.ops.views import BROADCAST, REGROUP, broadcast, regroup, relabel
from ngraph.util.dtypes import BOOL, INT32, INT64

UNDEFINED = Kind(
    "undefined", lambda op: build.node(ir.Undefined(), (), shape_of(op), op.dtype), through=NONE
)


@dataclass(frozen=True)
class Rows:
    """Positions `indices` of `axis`, in a tensor over `axes` that is zero elsewhere.

    `indices` are checked and have one axis, which `values` have in place of `axis`.
    """

    axes: Axes
    axis: Axis
    indices: Op
    values: Op

    @staticmethod
    def of(axes: Axes, axis: Axis, indices: Op, values: Op) -> Rows:
        """From indices with any number of axes."""
        over = (indices.axes | values.axes) - axes
        flat = InternalAxis(over.flatten(force=True))
        place = axes.index(axis)
        values = broadcast(values, axes[:place] + over + axes[place + 1 :])
        indices, values = (regroup(x, over, flat) for x in (broadcast(indices, over), values))
        return Rows(axes, axis, indices, broadcast(values, axes[:place] + flat + axes[place + 1 :]))

    @property
    def listed(self) -> Axis:
        return self.indices.axes[0]

    def with_values(self, values: Op) -> Rows:
        return replace(self, values=values)

    def read(self, whole: Op) -> Op:
        return gathered(whole, self.axis, self.indices)

    def written(self, whole: Op, values: Op) -> Op:
        return scattered(whole, self.axis, self.indices, cast(values, whole.dtype), adds=False)

    def added_to(self, whole: Op) -> Op:
        if widened(whole) is whole:
            values = cast(self.values, whole.dtype)
            return scattered(whole, self.axis, self.indices, values, adds=True)
        # Each sum is rounded once, and the rest of the tensor is not widened.
        return self.written(whole, widened(self.read(whole)) + self.summed()[0].values)

    def dense(self) -> Op:
        zeros = filled(0, self.axes, self.values.dtype)
        return scattered(zeros, self.axis, self.indices, self.values, adds=True)

    def summed(self) -> tuple[Rows, Op]:
        """These rows, each holding the sum of all with its index; and a mask of one for each index.

        The time does not depend on the length of `axis`.
        """
        listed, group = self.listed, InternalAxis(self.listed)
        turn = arange(listed, INT32 if (listed.length or 2**31) < 2**31 else INT64)
        # Only what has just been written is read, so the table needs no initial values.
        table = self.written(Op(UNDEFINED, (), Axes(self.axis), turn.dtype), turn)
        leader = cast(self.read(table), INT64)
        values = widened(self.values)
        zeros = filled(0, Axes(group if a == listed else a for a in values.axes), values.dtype)
        sums = gathered(scattered(zeros, group, leader, values, adds=True), group, leader)
        return self.with_values(sums), equal(leader, turn, dtype=BOOL)


def joined(parts: list[Rows]) -> Rows:
    """Rows of one axis, end to end."""
    first = parts[0]
    if len(parts) == 1:
        return first

    def end_to_end(ops: list[Op]) -> Op:
        named = [
            relabel(x, part.listed, InternalAxis(part.listed).named(first.listed.name))
            for x, part in zip(ops, parts)
        ]
        return concat_along_axis(named, first.listed)

    indices = end_to_end([part.indices for part in parts])
    values = end_to_end([part.values for part in parts])
    flat = InternalAxis(indices.axes[0])
    return Rows(
        first.axes, first.axis, *(relabel(x, first.listed, flat) for x in (indices, values))
    )


def summands(x: Op) -> list[Op]:
    """Ops whose sum is `x`, but for the order of axes and the dtype."""
    terms, pending, opened = [], [x], set()
    while pending:
        term = pending.pop()
        same_axes = all(part.axes.is_equal_set(term.axes) for part in term.inputs)
        # Opening a shared sum again could take exponential time.
        if term.kind in (ADD, BROADCAST, CAST, IDENTITY) and same_axes and term not in opened:
            opened.add(term)
            pending += reversed(term.inputs)
        else:
            terms.append(term)
    return terms


def _renaming(term: Op) -> tuple[Axes, Axes] | None:
    """The old axes and the new, if all that `term` does is relabel."""
    if term.kind is REGROUP and same(term.params["old"].lengths, term.params["new"].lengths):
        return term.params["old"], term.params["new"]
    if term.kind is EMBED and None not in term.axes.lengths:
        cuts = term.params["cuts"]
        if all(
            c.part is not None and same(c.positions(), (0, length_of(c.whole), 1)) for c in cuts
        ):
            return Axes(c.part for c in cuts), Axes(c.whole for c in cuts)
    return None


def _rows_in(gradient: Op) -> list[Rows] | None:
    found = []
    for term in summands(gradient):
        if is_sparse(term) and not term.inputs[1].axes & term.axes:
            found.append(Rows.of(term.axes, term.params["axis"], *term.inputs[1:]))
            continue
        names = _renaming(term)
        if names is None or (inner := _rows_in(term.inputs[0])) is None:
            return None
        new = dict(zip(*names))
        for rows in inner:
            old = names[0] - rows.axis
            values = relabel(rows.values, old, [new[axis] for axis in old])
            found.append(Rows.of(term.axes, new.get(rows.axis, rows.axis), rows.indices, values))
    return found


def as_rows(gradient: Op) -> Rows | None:
    """`gradient` as rows, if it all comes from lookups along one axis."""
    parts = _rows_in(gradient.inputs[-1] if gradient.kind is NEEDING else gradient)
    if not parts or any(part.axis != parts[0].axis for part in parts):
        return None
    rows = joined([part.with_values(cast(part.values, gradient.dtype)) for part in parts])
    return Rows.of(gradient.axes, rows.axis, rows.indices, rows.values)
