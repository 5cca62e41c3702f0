"""Building one stage: the scalar expressions of the nodes that it computes."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

from ngraph import ir
from ngraph.ir import Node, Shape
from ngraph.ir.affine import Affine, Index, compose
from ngraph.schedule import costs
from ngraph.schedule.ir import (
    INDIRECT,
    Apply,
    Buffer,
    Coordinate,
    Expr,
    Guards,
    Inside,
    Literal,
    Load,
    Stage,
    Store,
)
from ngraph.util.dtypes import BOOL, INT64


class StageBuilder:
    """A stage over `shape`, whose dims `ordered` are not independent.

    Dims of length 1 are left out of the stage. `index` gives each dim of `shape` in its terms.
    """

    def __init__(
        self, buffers: Mapping[Node, Buffer], shape: Shape, ordered: Sequence[int] = ()
    ) -> None:
        independent = [dim for dim, n in enumerate(shape) if n != 1 and dim not in ordered]
        dims = independent + [dim for dim in ordered if shape[dim] != 1]
        self.stage = Stage(tuple(shape[dim] for dim in dims), len(independent), None, [])
        self.index = tuple(
            Affine.of(dims.index(d)) if d in dims else Affine() for d in range(len(shape))
        )
        self._buffers = buffers
        self._values: dict[tuple[Node, Index, Guards], Expr] = {}
        self._produced: dict[Node, Index] = {}
        self._reads: list[tuple[Node, Index, bool]] = []

    def value(self, node: Node, index: Index, guards: Guards = ()) -> Expr:
        key = (node, index, guards)
        if key not in self._values:
            literal = isinstance(node.primitive, ir.Constant) and not node.shape
            if node in self._buffers and not literal:
                self._reads.append((node, index, not guards))
                self._values[key] = Load(node.dtype, (), self._buffers[node], index, guards)
            else:
                self._values[key] = self.compute(node, index, guards)
        return self._values[key]

    def compute(self, node: Node, index: Index, guards: Guards = ()) -> Expr:
        match node.primitive:
            case ir.Map(function):
                self.note(node)
                args = tuple([self.value(x, index, guards) for x in node.inputs])
                return Apply(node.dtype, args, function)
            case ir.Constant():
                return Literal(node.dtype, (), node.array)
            case ir.Iota():
                return Apply(node.dtype, (Coordinate(INT64, (), index[0]),), "cast")
            case ir.LengthOf(length):
                return Coordinate(INT64, (), Affine((), length))
            case ir.View(inner):
                return self._view(node, compose(inner, index), guards)
            case ir.Gather(dims):
                position = self.value(node.inputs[1], index, guards)
                load = self.load(node.inputs[0], indirect_index(dims, index))
                return Load(node.dtype, (position,), load.buffer, load.index, guards)
        raise AssertionError(f"{node} is not elementwise")

    def _view(self, node: Node, index: Index, guards: Guards) -> Expr:
        x, *fill = node.inputs
        own = tuple(
            (coordinate, length)
            for coordinate, length in zip(index, x.shape)
            if fill and not coordinate.stays_within(length, self.stage.extents)
        )
        inside = self.value(x, index, guards + own)
        if not own:
            return inside
        choices = (Inside(BOOL, (), own), inside, self.value(fill[0], ()))
        return Apply(node.dtype, choices, "select")

    def load(self, node: Node, index: Index) -> Load:
        """A plain load, of a node that is stored or a view of one, or one that is widened."""
        while node not in self._buffers:
            primitive, [node] = node.primitive, node.inputs
            if isinstance(primitive, ir.View):
                index = compose(primitive.index, index)
        self._reads.append((node, index, False))
        return Load(node.dtype, (), self._buffers[node], index)

    def store(self, buffer: Buffer, index: Index, value: Expr) -> None:
        self.note(buffer.node)
        self.stage.stores.append(Store(buffer.dtype, (value,), buffer, index))

    def note(self, node: Node) -> None:
        if node.source is not None and node.inputs:
            self.stage.sources.add(node.source)

    def produce(self, node: Node, index: Index, value: Expr, buffer: Buffer) -> None:
        """Store `node`, and let the nodes that join this stage have it without a load."""
        self._values[node, index, ()] = value
        self._produced[node] = index
        self.store(buffer, index, value)

    def place_for(self, node: Node) -> Index | None:
        """The index at which this stage could compute an elementwise node too, if there is one."""
        extents = self.stage.extents[: self.stage.rank]
        if len(self._values) > costs.LARGEST_STAGE or node.size != math.prod(extents):
            return None
        alone = StageBuilder(self._buffers, node.shape)
        alone.compute(node, alone.index)
        fresh = [read for read in alone._reads if read[0] in self._produced]
        if fresh:
            dims = _matching_dims(
                fresh[0][1], self._produced[fresh[0][0]], len(alone.stage.extents)
            )
            if dims is None or not all(
                plain and compose(index, dims) == self._produced[x] for x, index, plain in fresh
            ):
                return None
        else:
            dims = tuple(map(Affine.of, range(len(extents))))
            shares_a_load = any(r in self._reads for r in alone._reads if r[0].size == node.size)
            if self.stage.core or not (shares_a_load or node.size <= costs.TINY_STAGE):
                return None
        fits = len(dims) == len(extents) and alone.stage.extents == tuple(
            extents[d.dims[0]] for d in dims
        )
        return compose(alone.index, dims) if fits else None


def _matching_dims(read: Index, written: Index, rank: int) -> Index | None:
    """For each dim of a reader, the writer's dim, if `read` only permutes."""
    pairs = {r.plain_dim: w for r, w in zip(read, written) if w.terms}
    return tuple(pairs[dim] for dim in range(rank)) if set(pairs) == set(range(rank)) else None


def indirect_index(dims: Sequence[int | None], index: Index) -> Index:
    return tuple(Affine.of(INDIRECT) if dim is None else index[dim] for dim in dims)
