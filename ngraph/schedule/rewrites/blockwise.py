"""Computing wide nodes, such as attention's scores, a block at a time. See `pairwise`.

Sinks that can run together become one `Blockwise` node, whose body computes anew the wide nodes
that they need. A backward pass therefore keeps only the statistics of the forward one.
"""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from ngraph import ir
from ngraph.ir import Function, Node, Shape, build
from ngraph.ir.affine import Affine, Index, compose
from ngraph.ir.passes.rewrite import transform
from ngraph.schedule.rewrites.assembly import is_plain_view
from ngraph.schedule.rewrites.masks import Band, band_of
from ngraph.schedule.rewrites.narrowing import Narrowing, has_narrow_factors, widened_from
from ngraph.schedule.rewrites.pairwise import Family, Labels, families
from ngraph.schedule.target import Target
from ngraph.util.dtypes import FLOAT64, DType, is_float
from ngraph.util.walk import postorder


@dataclass(frozen=True, eq=False)
class Blockwise(ir.MultiResult):
    """Its body, once. The wide nodes there have `shape`, which ends in the keys and the queries.

    Each output is an `After` of a sink, which thus has no epilogue and can sum block by block.
    """

    bodies: tuple[Function, ...] = field(repr=False)
    types: tuple[tuple[Shape, DType], ...] = field(repr=False)
    shape: Shape
    band: Band
    # For the sinks of the body, the dim of `shape` that each of their dims runs along, if any.
    labels: Mapping[Node, Labels] = field(repr=False)


_Use = tuple[Node, Index]


class _Group:
    """Sinks of one family, and the body that computes them."""

    def __init__(
        self, family: Family, sinks: list[Node], levels: Mapping[Node, int], target: Target
    ) -> None:
        self._family, self.sinks = family, sinks
        self._target, self._narrowing = target, Narrowing(target)
        level = levels[sinks[0]]
        self._statistics = {x for x in family.statistics if levels[x] == level}
        seed, labels = next(iter(family.wide.items()))
        pair = [family.key, family.query]
        self._order = [*(x for x in labels if x is not None and x not in pair), *pair]
        self._shape = tuple(seed.shape[dim] for dim in self._order)
        self._key, self._query = len(self._shape) - 2, len(self._shape) - 1
        self._parameters: dict[Node, Node] = {}
        self._values: dict[_Use, Node] = {}
        self._outputs: dict[Node, Node] = {}
        self._labels: dict[Node, Labels] = {}
        outer = build.origin.source
        roots: list[_Use] = [(x, ()) for x in sinks]
        for use in postorder(roots, self._needs):
            build.origin.source = use[0].source
            self._values[use] = self._value(*use)
        build.origin.source = outer
        self.inputs = list(self._parameters)

    def _index(self, labels: Labels) -> Index:
        return tuple(Affine() if x is None else Affine.of(self._order.index(x)) for x in labels)

    def _is_computed(self, node: Node, index: Index) -> bool:
        """What varies with both keys and queries, as a mask does, would be as large as those."""
        is_pairwise = {self._key, self._query} <= {dim for i in index for dim in i.dims}
        return isinstance(node.primitive, ir.Map) and (is_pairwise or node in self._statistics)

    def _needs(self, use: _Use) -> list[_Use]:
        (node, index), wide = use, self._family.wide
        if node in self.sinks:
            own = [(x, self._index(wide[x])) for x in node.inputs if x in wide]
            return [(node, ())] if index else own
        if isinstance(node.primitive, ir.View) and is_plain_view(node):
            return [(node.inputs[0], compose(node.primitive.index, index))]
        return [(x, index) for x in node.inputs] if self._is_computed(node, index) else []

    def _leaf(self, node: Node, is_narrow: bool = False) -> Node:
        """Views stay inside, so that only what is under them need be in memory."""
        if isinstance(node.primitive, ir.Iota) or build.uniform_value(node) is not None:
            return node
        if is_plain_view(node) or (is_narrow and widened_from(node)):
            return node.with_inputs((self._leaf(node.inputs[0], is_narrow),))
        return self._parameters.setdefault(node, build.parameter(node.shape, node.dtype))

    def _value(self, node: Node, index: Index) -> Node:
        """`node[index]`, over `shape`, or with one key if it does not vary with those."""
        inputs = [self._values[use] for use in self._needs((node, index))]
        has_keys = any(i.step(self._key) for i in index)
        shape = self._shape if has_keys else (*self._shape[:-2], 1, self._shape[-1])
        if node in self.sinks and not index:
            return self._sink(node, *inputs)
        if node in self.sinks:
            dims = [dim for dim in range(len(shape)) if dim != self._key]
            return build.cast(build.broadcast(inputs[0], shape, dims), node.dtype)
        if is_plain_view(node):
            return inputs[0]
        if self._is_computed(node, index):
            inputs = [build.view(x, shape, _stretching(x.shape)) for x in inputs]
            return build.node(node.primitive, inputs, shape, node.dtype)
        if isinstance(node.primitive, ir.Contract) and node in self._family.wide:
            own = {n: i.plain_dim for n, i in enumerate(index) if i.terms}
            left, right = (
                self._factor(node, x, labels, own)
                for x, labels in zip(node.inputs, (node.primitive.left, node.primitive.right))
            )
            return self._narrowing.product(build.contract(*left, *right, range(len(shape))))
        return build.view(self._leaf(node), shape, index)

    def _factor(
        self, product: Node, x: Node, labels: Sequence[int], dims: Mapping[int, int | None]
    ) -> tuple[Node, list[object]]:
        """Without its dims of length 1. Its own labels are set apart from the dims of `shape`."""
        kept = [(n, dims.get(label, (label,))) for n, label in zip(x.shape, labels) if n > 1]
        leaf = self._leaf(x, has_narrow_factors(self._narrowing.product(product), self._target))
        return build.reshape(leaf, tuple(n for n, _ in kept)), [own for _, own in kept]

    def _sink(self, node: Node, x: Node) -> Node:
        x = build.view(x, self._shape, _stretching(x.shape))
        kept = sorted(map(self._order.index, self._family.kept_by(node)))
        if isinstance(node.primitive, ir.Reduce):
            total = build.reduce(node.primitive.function, x, [self._key])
            if is_float(node.dtype) and node.primitive.function in ("add", "mul"):
                total = build.cast(total, FLOAT64)
        else:
            own, other, labels = self._family.factors(node)
            dims = {label: self._order.index(dim) for label, dim in own.items()}
            rest = [(n,) for n, length in enumerate(node.shape) if n not in own and length > 1]
            y, theirs = self._factor(node, other, labels, dims)
            total = build.contract(x, range(len(x.shape)), y, theirs, [*kept, *rest])
            total = self._narrowing.product(total)
        self._labels[total] = (*kept, *[None] * (len(total.shape) - len(kept)))
        return self._outputs.setdefault(node, build.after(total, []))

    def results(self, arguments: Sequence[Node]) -> dict[Node, Node]:
        body = Function(tuple(self._parameters.values()), tuple(self._outputs.values()))
        types = tuple((x.shape, x.dtype) for x in body.outputs)
        ties = {x for (node, _), x in self._values.items() if _finds_ties(node)}
        band = band_of(body, arguments, self._shape, ties)
        found = build.results(Blockwise((body,), types, self._shape, band, self._labels), arguments)
        return {node: self._as_original(node, x) for node, x in zip(self._outputs, found)}

    def _as_original(self, node: Node, x: Node) -> Node:
        family = self._family
        kept = sorted(family.kept_by(node), key=self._order.index)
        if isinstance(node.primitive, ir.Reduce):
            labels, dims = family.wide[node.inputs[0]], node.primitive.dims
            shape = tuple(1 if a == family.key else n for a, n in zip(labels, node.inputs[0].shape))
            x = build.broadcast(x, shape, list(map(labels.index, kept)))
            others = [dim for dim in dims if shape[dim] > 1]
            x = build.reduce(node.primitive.function, x, others)
            return build.reshape(build.cast(x, node.dtype), node.shape)
        dims_of = {theirs: label for label, theirs in family.factors(node)[0].items()}
        own = [dims_of[label] for label in kept]
        own += [n for n, length in enumerate(node.shape) if n not in own and length > 1]
        return build.broadcast(x, node.shape, own)


def _finds_ties(node: Node) -> bool:
    if node.primitive != ir.Map("eq"):
        return False
    x, peak = node.inputs
    peak = peak.inputs[0] if is_plain_view(peak) else peak
    return isinstance(own := peak.primitive, ir.Reduce) and (own.function, *peak.inputs) == (
        "max",
        x,
    )


def _stretching(shape: Shape) -> list[Affine]:
    return [Affine.of(dim, length > 1) for dim, length in enumerate(shape)]


def _groups(function: Function, target: Target) -> list[_Group]:
    found = list(families(function, target))
    if not found:
        return []
    owners = {x: own for own in found for x in (*own.wide, *own.sinks, *own.statistics)}

    def is_at_hand(x: Node, user: Node) -> bool:
        # Without a strip of scores to come back to, each statistic takes a kernel of its own.
        return x in owners[x].wide if target.multiprocessors else owners[x].is_inner_edge(x, user)

    # A node's level counts the times that its inputs had to wait for all the tiles of a family.
    levels: dict[Node, int] = {}
    for node in function.nodes:
        waits = [x in owners and not is_at_hand(x, node) for x in node.inputs]
        levels[node] = max((levels[x] + 2 * w for x, w in zip(node.inputs, waits)), default=0)
    groups = []
    for family in found:
        seed = next(iter(family.wide))
        shared = set.intersection(*map(family.kept_by, family.sinks))
        by_level: dict[int, list[Node]] = defaultdict(list)
        for sink in family.sinks:
            # A sum over queries keeps those to one thread. Where that leaves threads idle, it
            # runs by itself instead, shared out by keys. The bits are the same.
            is_apart = math.prod(seed.shape[dim] for dim in shared) < target.threads
            levels[sink] += is_apart and family.key in family.kept_by(sink)
            by_level[levels[sink]].append(sink)
        groups += [_Group(family, sinks, levels, target) for sinks in by_level.values()]
    return groups


def compute_blockwise(function: Function, target: Target) -> Function:
    function = transform(function, lambda x: x, lambda body: compute_blockwise(body, target))
    groups = {sink: group for group in _groups(function, target) for sink in group.sinks}
    if not groups:
        return function
    new: dict[Node, Node] = {}
    outer = build.origin.source
    for node in postorder(
        function.outputs, lambda x: groups[x].inputs if x in groups else x.inputs
    ):
        build.origin.source = node.source
        if node not in groups:
            new[node] = node.with_inputs(tuple(new[x] for x in node.inputs))
        elif node not in new:
            new |= groups[node].results([new[x] for x in groups[node].inputs])
    build.origin.source = outer
    return Function(function.inputs, tuple(new[x] for x in function.outputs))
