"""Which nodes get a buffer, and in what order they would best be computed.

Every other node is inlined into the expression that uses it.
"""

from collections import Counter
from collections.abc import Iterable, Sequence

from ngraph import ir
from ngraph.ir import Function, Node
from ngraph.ir.build import uniform_value
from ngraph.ir.scalar_functions import TRANSCENDENTAL
from ngraph.schedule import costs
from ngraph.schedule.rewrites.assembly import Assemble, is_permutation, is_plain_view
from ngraph.schedule.rewrites.grouped import GroupedContract
from ngraph.schedule.rewrites.narrowing import has_narrow_factors, widened_from
from ngraph.schedule.target import Target
from ngraph.util.dtypes import FLOAT32, FLOAT64
from ngraph.util.walk import postorder

_SLOW = TRANSCENDENTAL | {"div", "floordiv", "mod", "sqrt"}
_OFTEN = costs.RECOMPUTED_USES + 1


def is_elementwise(node: Node) -> bool:
    return isinstance(node.primitive, ir.Map | ir.View | ir.Gather | ir.Iota | ir.LengthOf)


def _repeats(view: Node, primitive: ir.View) -> bool:
    """Whether some element shows twice, as in a broadcast or overlapping windows."""
    positions = 1
    for coordinate, length in zip(primitive.index, view.inputs[0].shape):
        low, high = coordinate.bounds(view.shape)
        positions *= high - low + 1 if view.inputs[1:] else min(length, high - low + 1)
    return view.size > positions


def _needed_in_memory(node: Node, target: Target) -> Iterable[Node]:
    """The inputs that `node` cannot take as an expression."""

    def under_views(x: Node) -> Node:
        while is_plain_view(x):
            x = x.inputs[0]
        return x

    def under_widening(x: Node) -> Node:
        narrow = widened_from(x := under_views(x))
        return x if narrow is None or is_elementwise(own := under_views(narrow)) else own

    match node.primitive:
        case ir.Contract() if has_narrow_factors(node, target):
            return [under_views(x.inputs[0]) for x in node.inputs]
        case GroupedContract() if target.multiprocessors and has_narrow_factors(node, target):
            return [under_views(widened_from(x) or x) for x in node.inputs]
        case ir.Contract() if target.has_cpu_kernels:
            return map(under_widening, node.inputs)
        case ir.Contract() | GroupedContract():
            return map(under_views, node.inputs)
        case ir.Gather():
            return [under_views(node.inputs[0])]
        case ir.UpdateSlice() if uniform_value(node.inputs[0]) is not None:
            return ()
        case ir.Scatter() if uniform_value(node.inputs[0]) is not None:
            return [under_views(node.inputs[1])]
        case ir.Scatter() | ir.UpdateSlice():
            # Then nothing reads the base while it is being updated in place.
            return map(under_views, node.inputs[1:])
        case Assemble():
            # These can join the stages that they come from, which then store straight into it.
            wholes = (x.inputs[0] if is_permutation(x) else x for x in node.inputs)
            return [x for x in wholes if isinstance(x.primitive, ir.Map | ir.Gather)]
        case ir.Scan(carry_count=carries):
            return node.inputs[carries:]
        case ir.While(types=types):
            return node.inputs[len(types) :]
        case ir.Reshape() | ir.After() | ir.CheckIndices() | ir.MultiResult():
            return node.inputs
    return ()


def _is_free_to_repeat(node: Node) -> bool:
    if node.primitive != ir.Map("cast"):
        return node.primitive == ir.Map("neg")
    [x] = node.inputs
    # A kernel to round one number, such as a learning rate, costs more than each reader doing so.
    is_setting = isinstance(x.primitive, ir.Input) and not x.shape
    is_setting &= (x.dtype, node.dtype) == (FLOAT64, FLOAT32)
    return is_setting or node.dtype.itemsize >= x.dtype.itemsize


class Placement:
    def __init__(self, function: Function, target: Target) -> None:
        self._uncached = costs.Costs(target).uncached_elements
        self.nodes, self._outputs = function.nodes, function.outputs
        self.stored = {x for node in self.nodes for x in _needed_in_memory(node, target)}
        self.stored.update(function.outputs)
        # The stored nodes that each node reads, directly or through inlined ones.
        self.sources: dict[Node, tuple[Node, ...]] = {}
        uses = self._count_uses()
        sizes: Counter[Node] = Counter()
        for node in self.nodes:
            self.sources[node] = tuple(
                dict.fromkeys(
                    source
                    for x in node.inputs
                    for source in ((x,) if x in self.stored else self.sources[x])
                )
            )
            size = sum(sizes[x] for x in node.inputs) + isinstance(
                node.primitive, ir.Map | ir.Gather
            )
            size += isinstance(node.primitive, ir.View) and bool(size or node.inputs[1:])
            if isinstance(node.primitive, ir.Constant):
                if node.shape:
                    self.stored.add(node)
                continue
            shared = uses[node] > 1 and isinstance(node.primitive, ir.Map | ir.Gather)
            is_kept = shared and not (size == 1 and _is_free_to_repeat(node))
            is_kept = is_kept and not self._is_better_recomputed(node, size, uses[node])
            if is_kept or size > costs.LARGEST_EXPRESSION or not is_elementwise(node):
                self.stored.add(node)
            elif node not in self.stored:
                sizes[node] = size

    def _is_better_recomputed(self, node: Node, size: int, uses: int) -> bool:
        if node.size < min(costs.LIGHT_ELEMENTS, self._uncached):
            return False
        large = [x for x in self.sources[node] if x.size * costs.LIGHT_GROWTH > node.size]
        if not large:
            # A mask or an outer product is quicker to repeat than to read, and has no layout.
            return size <= costs.LIGHT_NODES and self._is_quick(node)
        # Its readers can as well read its source, and then nothing writes it.
        is_as_cheap = sum(x.nbytes for x in large) <= node.nbytes and node.size >= self._uncached
        is_brief = size <= costs.RECOMPUTED_NODES and uses <= costs.RECOMPUTED_USES
        return is_as_cheap and is_brief and self._is_quick(node)

    def _is_quick(self, node: Node) -> bool:
        if isinstance(node.primitive, ir.Map) and node.primitive.function in _SLOW:
            return False
        inlined = [x for x in node.inputs if x not in self.stored]
        return not isinstance(node.primitive, ir.Gather) and all(map(self._is_quick, inlined))

    def _count_uses(self) -> Counter[Node]:
        """How often each element would be computed if its node were inlined."""
        uses: Counter[Node] = Counter()
        for node in reversed(self.nodes):
            weight = 1
            if isinstance(node.primitive, ir.View):
                passed_on = 1 if node in self.stored else uses[node]
                weight = _OFTEN if _repeats(node, node.primitive) else min(passed_on, _OFTEN)
            for x in set(node.inputs):
                uses[x] += weight
        return uses

    def preferred_order(self, updates: Sequence[tuple[Node, Node]]) -> list[Node]:
        """The stored nodes, with the readers of each old value ahead of what gives its new one.

        `updates` pairs an input with the output that replaces it, in place if this order holds.
        """
        stored = [node for node in self.nodes if node in self.stored]
        readers: dict[Node, list[Node]] = {}
        depth: dict[Node, int] = {}
        for node in stored:
            depth[node] = max((depth[x] for x in self.sources[node]), default=0)
            depth[node] += not is_elementwise(node)
            for source in self.sources[node]:
                while isinstance(source.primitive, ir.Reshape | ir.After):
                    source = source.inputs[0]
                readers.setdefault(source, []).append(node)
        waits_for: dict[Node, list[Node]] = {}
        for old, new in updates:
            fused = postorder([new], self._fusible_sources)
            own = set(fused)
            others = [x for x in readers.get(old, ()) if x not in own]
            for head in fused:
                if head.inputs and not is_elementwise(head):
                    waits_for.setdefault(head, []).extend(others)
        # Finishing shallow outputs first frees the most memory: each layer's update comes as soon
        # as the backward pass has left that layer.
        roots = sorted(self._outputs, key=depth.__getitem__)
        return postorder(roots, lambda node: [*self._products_last(node), *waits_for.get(node, ())])

    def _products_last(self, node: Node) -> Sequence[Node]:
        """The sources, in an order that lets an elementwise node be the epilogue of a product."""
        if not is_elementwise(node):
            return self.sources[node]
        return sorted(self.sources[node], key=lambda x: isinstance(x.primitive, ir.Contract))

    def _fusible_sources(self, node: Node) -> list[Node]:
        if not (is_elementwise(node) or isinstance(node.primitive, ir.Result)):
            return []
        whole = isinstance(node.primitive, ir.Result)
        return [x for x in self.sources[node] if whole or x.size == node.size > 1]
