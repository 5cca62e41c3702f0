"""Finding products that are far larger than their factors and are normalised along one dim.

Attention's scores are the usual case, and lend their words: each *query* is normalised over *keys*.
The product and the elementwise nodes of its size are *wide*. If only reductions and contractions,
the *sinks*, read those, they need never exist as a whole.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from ngraph import ir
from ngraph.ir import Function, Node
from ngraph.ir.lengths import is_open
from ngraph.schedule import costs
from ngraph.schedule.rewrites.assembly import is_permutation, is_plain_view
from ngraph.schedule.target import Target
from ngraph.util.dtypes import is_float
from ngraph.util.walk import postorder

# For each dim of a node, the dim of the family's first product that it runs along, if any.
Labels = tuple[int | None, ...]


@dataclass
class Family:
    wide: dict[Node, Labels]
    sinks: list[Node] = field(default_factory=list)
    # The reductions over keys, and what is made of them on their way back into wide nodes.
    statistics: dict[Node, Labels] = field(default_factory=dict)
    key: int = 0
    query: int = 0

    def factors(self, sink: Node) -> tuple[dict[int, int], Node, Sequence[int]]:
        """Of a contraction: the family's label for each of its own, its other factor and labels."""
        assert isinstance(sink.primitive, ir.Contract)
        sides = list(zip(sink.inputs, (sink.primitive.left, sink.primitive.right)))
        (x, own), (other, theirs) = sides if sink.inputs[0] in self.wide else sides[::-1]
        return {a: b for a, b in zip(own, self.wide[x]) if b is not None}, other, theirs

    def kept_by(self, sink: Node) -> set[int]:
        if isinstance(sink.primitive, ir.Reduce):
            return {x for x in self.wide[sink.inputs[0]] if x is not None} - {self.key}
        return {label for own, label in self.factors(sink)[0].items() if own < len(sink.shape)}

    def is_inner_edge(self, x: Node, user: Node) -> bool:
        """Whether a tile can give `x` to `user` without waiting for other tiles."""
        if x in self.wide:
            return True
        is_member = user in self.wide or user in self.statistics
        return x in self.statistics and is_member and not isinstance(user.primitive, ir.Contract)


def _through_view(view: Node, labels: Labels) -> Labels | None:
    assert isinstance(view.primitive, ir.View)
    result: list[int | None] = [None] * len(view.shape)
    for coordinate, length, label in zip(view.primitive.index, view.inputs[0].shape, labels):
        if label is not None:
            dim = coordinate.plain_dim
            if dim is None or view.shape[dim] != length or result[dim] is not None:
                return None
            result[dim] = label
    return tuple(result)


def _wide_nodes(seed: Node, wide: set[Node], users: Mapping[Node, list[Node]]) -> Family | None:
    labels: dict[Node, Labels] = {}
    first: Labels = tuple(None if n == 1 else dim for dim, n in enumerate(seed.shape))
    pending: list[tuple[Node, Labels | None]] = [(seed, first)]
    while pending:
        node, own = pending.pop()
        if own is None or labels.get(node, own) != own:
            return None
        if node in labels:
            continue
        labels[node] = own
        if isinstance(view := node.primitive, ir.View):
            dims = [coordinate.plain_dim for coordinate in view.index]
            pending.append((node.inputs[0], tuple(None if d is None else own[d] for d in dims)))
        elif isinstance(node.primitive, ir.Map):
            pending += [(x, own) for x in node.inputs if x in wide]
        for user in users[node]:
            if user in wide and not isinstance(user.primitive, ir.Contract):
                pending.append((user, _through_view(user, own) if is_plain_view(user) else own))
    return Family(labels)


def _find_statistics(family: Family) -> bool:
    """Whether some reduction comes back into the wide nodes, and each to its own queries."""
    reductions = [x for x in family.sinks if isinstance(x.primitive, ir.Reduce)]
    known, keys = family.statistics, []
    for node in reductions:
        labels, dims = family.wide[node.inputs[0]], node.primitive.dims  # type: ignore[attr-defined]
        keys.append({labels[dim] for dim in dims} - {None})
        if len(keys[-1]) == 1:
            known[node] = tuple(x for dim, x in enumerate(labels) if dim not in dims)
    if not keys or len(shared := set.intersection(*keys)) != 1:
        return False
    [family.key] = shared

    def inputs_of(node: Node) -> Sequence[Node]:
        return node.inputs if isinstance(node.primitive, ir.Map) or is_plain_view(node) else ()

    comes_back = False
    for node in postorder(list(family.wide), inputs_of):
        given = {known[x] for x in inputs_of(node) if x in known}
        if given and node in family.wide:
            comes_back = True
            if given != {tuple(None if x == family.key else x for x in family.wide[node])}:
                return False
        elif len(given) > 1:
            return False
        elif given and (own := _through_view(node, *given) if is_plain_view(node) else given.pop()):
            known[node] = own
    return comes_back


def _is_sink(node: Node, family: Family) -> bool:
    if isinstance(node.primitive, ir.Reduce):
        return True
    if not isinstance(node.primitive, ir.Contract) or node in family.wide:
        return False
    labels, other, theirs = family.factors(node)
    pair = {family.key, family.query}
    has_both = pair <= {labels.get(label) for label in theirs}
    return other not in family.wide and not has_both and len(pair & family.kept_by(node)) == 1


def _completed(family: Family, seed: Node, users: Mapping[Node, list[Node]]) -> bool:
    readers = (user for x in family.wide for user in users[x])
    inner = {x for x in family.wide if not isinstance(x.primitive, ir.Contract)}
    family.sinks = list(dict.fromkeys(user for user in readers if user not in inner))
    if not _find_statistics(family):
        return False
    assert isinstance(seed.primitive, ir.Contract)
    sides = set(seed.primitive.left), set(seed.primitive.right)
    with_keys, other = sides if family.key in sides[0] else sides[::-1]
    queries = [dim for dim in other - with_keys if seed.shape[dim] > 1]
    if family.key in other or not queries:
        return False
    family.query = max(queries, key=seed.shape.__getitem__)
    return all(_is_sink(node, family) for node in family.sinks)


def _open_dims(node: Node) -> int:
    return sum(map(is_open, node.shape))


def families(function: Function, target: Target) -> Iterator[Family]:
    """No two share a node."""
    limits = costs.Costs(target)
    users: dict[Node, list[Node]] = defaultdict(list)
    wide: set[Node] = set()
    seeds = []
    for node in function.nodes:
        for x in node.inputs:
            users[x].append(node)
        if isinstance(node.primitive, ir.Contract) and is_float(node.dtype):
            factors = sum(x.size for x in node.inputs)
            # A longer sum costs more to repeat, and so must save more.
            terms = math.prod(
                n
                for label, n in zip(node.primitive.left, node.inputs[0].shape)
                if label >= len(node.shape)
            )
            growth = limits.pairwise_growth * max(terms / costs.PAIRWISE_TERMS, 1)
            # With more open lengths than either factor, it can outgrow them without bound.
            is_quadratic = _open_dims(node) > max(map(_open_dims, node.inputs))
            if is_quadratic or node.size >= max(growth * factors, limits.uncached_elements // 32):
                wide.add(node)
                seeds.append(node)
        elif not wide.isdisjoint(node.inputs) and (
            isinstance(node.primitive, ir.Map) or is_permutation(node)
        ):
            wide.add(node)
    taken: set[Node] = set()
    seen: set[Node] = set()
    for seed in seeds:
        if seed not in seen and (family := _wide_nodes(seed, wide, users)):
            seen.update(family.wide)
            if family.wide.keys().isdisjoint(function.outputs) and _completed(family, seed, users):
                members = {*family.wide, *family.sinks, *family.statistics}
                if taken.isdisjoint(members):
                    taken |= members
                    yield family
