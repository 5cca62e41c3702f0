"""Ordering the stored nodes of a function, and fusing them into stages.

An elementwise node joins the open stage if it reads that stage's values at the very point where
they are made. All nodes that can join do so before another stage is opened, which is how a bias,
an activation or a whole optimizer rule ends up in the epilogue of a contraction.
"""

import heapq
from collections.abc import Iterable, Sequence
from dataclasses import replace

from ngraph import ir
from ngraph.ir import Function, Node, build
from ngraph.ir.affine import Affine, Index, compose, identity_index
from ngraph.schedule import costs
from ngraph.schedule import ir as kernels
from ngraph.schedule.copies import drop_unread_stores, elide_copies, store_parts_in_place
from ngraph.schedule.ir import (
    Buffer,
    GroupedProduct,
    Ordering,
    Product,
    Reduced,
    Reduction,
    Stage,
    Step,
    Store,
)
from ngraph.schedule.placement import Placement, is_elementwise
from ngraph.schedule.rewrites.assembly import Assemble
from ngraph.schedule.rewrites.blockwise import Blockwise
from ngraph.schedule.rewrites.grouped import GroupedContract
from ngraph.schedule.stages import StageBuilder, indirect_index
from ngraph.schedule.sweeps import mark_stages
from ngraph.schedule.target import Target

_ALIASES = (ir.Input, ir.Constant, ir.Reshape, ir.CheckIndices, ir.After)


def schedule_function(
    function: Function,
    inputs: Sequence[Buffer],
    targets: Sequence[Buffer],
    machine: Target,
    early_checks: Sequence[Node] = (),
) -> list[Step]:
    """Steps that leave the outputs in `targets`, which may be among `inputs`.

    Outputs beyond the targets are computed for their effects.
    """
    replaced = dict(zip(inputs, function.inputs))
    outputs: dict[Node, Buffer] = {}
    for output, target in zip(function.outputs, targets):
        if output is not replaced.get(target):
            # Each target is filled from a buffer of its own, so the final copies cannot clash.
            shared = output in outputs or isinstance(output.primitive, _ALIASES)
            outputs[_copy_of(output) if shared else output] = target
    roots = (*outputs, *function.outputs[len(targets) :])
    scheduler = _Scheduler(Function(function.inputs, roots), inputs, machine, early_checks, targets)
    scheduler.run([(replaced[t], node) for node, t in outputs.items() if t in replaced])
    for output, target in outputs.items():
        scheduler.write(target, output)
    steps = store_parts_in_place(scheduler.steps, scheduler.placing, scheduler.temporaries)
    steps = drop_unread_stores(steps, scheduler.temporaries)
    return elide_copies(steps, scheduler.temporaries)


def _copy_of(x: Node) -> Node:
    return Node(ir.View(identity_index(x.shape)), (x,), x.shape, x.dtype, x.source)


class _Scheduler:
    def __init__(
        self,
        function: Function,
        inputs: Sequence[Buffer],
        machine: Target,
        early_checks: Sequence[Node] = (),
        targets: Sequence[Buffer] = (),
    ) -> None:
        self._machine = machine
        # The stages that put a part into an `Assemble`.
        self.placing: list[Stage] = []
        self.steps: list[Step] = []
        self.temporaries: set[Buffer] = set()
        self._placement = Placement(function, machine)
        self._buffers = dict(zip(function.inputs, inputs))
        self._results: dict[Node, list[Buffer]] = {}
        self._open: StageBuilder | None = None
        self._urgent = set(ir.ancestors(early_checks))
        self._protected = (
            [target for target in targets if target in set(inputs)] if early_checks else []
        )

    def run(self, updates: Sequence[tuple[Node, Node]]) -> None:
        order = self._placement.preferred_order(updates)
        sources = self._placement.sources
        waiting = {node: len(sources[node]) for node in order}
        users: dict[Node, list[Node]] = {node: [] for node in order}
        priority = {}
        for position, node in enumerate(order):
            for source in sources[node]:
                users[source].append(node)
            free = isinstance(node.primitive, ir.Input | ir.Constant | ir.Reshape | ir.Result)
            # A collective starts as soon as it can, and is waited for as late as it can.
            waits = isinstance(node.primitive, ir.Collective) and node.primitive.is_wait
            free |= isinstance(node.primitive, ir.Collective) and not waits
            priority[node] = (
                not free,
                node not in self._urgent,
                waits,
                not is_elementwise(node),
                # A scalar that came later would cut in two the large stage that needs it.
                is_elementwise(node) and node.size > 1,
                # A reduction follows its operand, which is then still in the cache.
                not isinstance(node.primitive, ir.Reduce),
                position,
            )

        ready = [priority[node] for node in order if not waiting[node]]
        heapq.heapify(ready)
        while ready:
            done = [order[heapq.heappop(ready)[-1]]]
            if isinstance(done[0].primitive, ir.Reduce) and done[0].size:
                if siblings := self._siblings(done[0], (order[x[-1]] for x in ready)):
                    done += siblings
                    ready = [x for x in ready if order[x[-1]] not in siblings]
                    heapq.heapify(ready)
                self._reduce(done)
            elif not self._join(done[0]):
                self._emit(done[0])
            urgent = done[0] in self._urgent
            while done:
                for user in users[done.pop()]:
                    waiting[user] -= 1
                    if waiting[user]:
                        continue
                    if (not urgent or user in self._urgent) and self._join(user):
                        done.append(user)
                    else:
                        heapq.heappush(ready, priority[user])

    def _siblings(self, first: Node, ready: Iterable[Node]) -> list[Node]:
        """Reductions like `first` that share a large source with it, and so save a pass."""
        [x], sources = first.inputs, self._placement.sources
        if x.size < costs.Costs(self._machine).uncached_elements or first in self._urgent:
            return []
        large = {own for own in sources[first] if own.size * costs.LIGHT_GROWTH > x.size}
        alike = [
            node
            for node in ready
            if node.primitive == first.primitive and not large.isdisjoint(sources[node])
            if (node.inputs[0].shape, node.dtype) == (x.shape, first.dtype)
        ]
        return alike[: self._machine.sibling_reductions - 1]

    def _reduce(self, nodes: Sequence[Node]) -> None:
        first = nodes[0]
        assert isinstance(first.primitive, ir.Reduce)
        dims = first.primitive.dims
        self._open = stage = self._begin(first.inputs[0].shape, dims)
        operands = tuple(stage.value(node.inputs[0], stage.index) for node in nodes)
        stage.stage.core = Reduction(first.dtype, operands, first.primitive.function)
        kept = tuple(i for dim, i in enumerate(stage.index) if dim not in dims)
        for position, node in enumerate(nodes):
            self._buffers[node] = self._temporary(node)
            stage.produce(node, kept, Reduced(node.dtype, (), position), self._buffers[node])

    def _temporary(self, node: Node) -> Buffer:
        buffer = Buffer(node, node.shape, node.dtype)
        self.temporaries.add(buffer)
        return buffer

    def _begin(self, shape: ir.Shape, ordered: Sequence[int] = ()) -> StageBuilder:
        self._open = None
        builder = StageBuilder(self._buffers, shape, ordered)
        self.steps.append(builder.stage)
        return builder

    def _join(self, node: Node) -> bool:
        stage = self._open
        if stage is None or not is_elementwise(node) or (index := stage.place_for(node)) is None:
            return False
        value = stage.compute(node, index)
        self._buffers[node] = self._temporary(node)
        stage.produce(node, index, value, self._buffers[node])
        return True

    def write(self, buffer: Buffer, x: Node, place: Index | None = None) -> Buffer:
        """Copy `x` to all of `buffer`, or to the part that `place` gives."""
        if x.size and not isinstance(x.primitive, ir.Undefined):
            stage = self._begin(x.shape)
            index = stage.index if place is None else compose(place, stage.index)
            stage.store(buffer, index, stage.value(x, stage.index))
        return buffer

    def _emit(self, node: Node) -> None:
        match node.primitive:
            case ir.Input() | ir.Undefined():
                return
            case ir.Constant():
                buffer = Buffer.like(node).pinned()
            case ir.Reshape():
                # Its readers cannot join the stage that fills its memory.
                self._open = None
                buffer = Buffer.like(node).pinned()
                buffer.alias_of = self._buffers[node.inputs[0]].pinned()
            case ir.After():
                self._open = None
                buffer = self._buffers[node.inputs[0]]
            case ir.Result(position):
                buffer = self._results[node.inputs[0]][position]
            case ir.CheckIndices() as check:
                buffer = self._buffers[node.inputs[0]].pinned()
                self._add(
                    kernels.Check(check, buffer, self._protected if node in self._urgent else ())
                )
            case ir.MultiResult() as primitive:
                self._results[node] = self._call(node, primitive)
                return
            case _:
                buffer = self._temporary(node)
                if node.size:
                    self._fill(node, buffer)
        self._buffers[node] = buffer

    def _add(self, step: Step) -> None:
        self._open = None
        self.steps.append(step)

    def _fill(self, node: Node, buffer: Buffer) -> None:
        inputs = node.inputs
        match node.primitive:
            case ir.Contract(left, right):
                lengths = dict(zip(left + right, inputs[0].shape + inputs[1].shape))
                shape, rank = tuple(lengths[label] for label in sorted(lengths)), len(node.shape)
                self._open = stage = self._begin(shape, range(rank, len(shape)))
                factors = tuple(
                    stage.load(x, tuple(stage.index[label] for label in labels))
                    for x, labels in zip(inputs, (left, right))
                )
                stage.stage.core = Product(node.dtype, factors)
                stage.produce(node, stage.index[:rank], Reduced(node.dtype, ()), buffer)
            case GroupedContract(sums_rows):
                self._grouped(node, sums_rows, buffer)
            case ir.CumulativeSum(dim):
                stage = self._begin(node.shape, [dim])
                operand = stage.value(inputs[0], stage.index)
                stage.stage.core = Reduction(node.dtype, (operand,), "add", running=True)
                stage.store(buffer, stage.index, Reduced(node.dtype, ()))
            case Assemble(places):
                for x, place in zip(inputs, places):
                    count = len(self.steps)
                    self.write(buffer, x, place)
                    self.placing += [step for step in self.steps[count:] if isinstance(step, Stage)]
            case ir.UpdateSlice(place):
                if inputs[1].size != node.size:
                    self.write(buffer, inputs[0])
                self.write(buffer, inputs[1], place)
            case ir.Scatter(dims, adds):
                base, indices, updates = inputs
                self.write(buffer, base)
                if not updates.size:
                    return
                # Along these dims two updates may meet.
                stage = self._begin(
                    updates.shape, [d for d in range(len(updates.shape)) if d not in dims]
                )
                args = (stage.value(updates, stage.index), stage.value(indices, stage.index))
                stage.note(node)
                stage.stage.stores.append(
                    Store(node.dtype, args, buffer, indirect_index(dims, stage.index), adds)
                )
            case _:
                self._open = stage = self._begin(node.shape)
                stage.produce(node, stage.index, stage.compute(node, stage.index), buffer)

    def _sort(self, x: Node, is_falling: bool, order: Buffer) -> Buffer:
        if not order.nbytes or x.shape[-1] == 1:
            return self.write(order, build.full(0, order.shape, order.dtype))
        stage = self._begin(x.shape, [len(x.shape) - 1])
        operand = stage.value(x, stage.index)
        stage.stage.core = Ordering(order.dtype, (operand,), order.shape[-1], is_falling)
        stage.store(order, (*stage.index[:-1], Affine()), Reduced(order.dtype, ()))
        return order

    def _grouped(self, node: Node, sums_rows: bool, buffer: Buffer) -> None:
        x, y, starts = node.inputs
        if sums_rows:
            self._open = stage = self._begin((*node.shape, x.shape[0]), [3])
            group, row, column, term = stage.index
            places: list[Index] = [(term, row), (term, column)]
            kept: Index = (group, row, column)
        else:
            stage = self._begin((y.shape[0], *node.shape, x.shape[1]), [3])
            group, row, column, term = stage.index
            places, kept = [(row, term), (group, term, column)], (row, column)
        places += [(group,), (group._replace(offset=1),)]
        loads = tuple(map(stage.load, (x, y, starts, starts), places))
        stage.stage.core = GroupedProduct(node.dtype, loads, groups=0, rows=3 if sums_rows else 1)
        stage.produce(node, kept, Reduced(node.dtype, ()), buffer)

    def _blockwise(self, primitive: Blockwise, inputs: list[Buffer]) -> list[Buffer]:
        [body] = primitive.bodies
        inner = _Scheduler(body, inputs, replace(self._machine, sibling_reductions=1))
        inner.run([])
        outputs = [inner._buffers[x] for x in body.outputs]
        steps = drop_unread_stores(inner.steps, inner.temporaries.difference(outputs))
        stages = [step for step in steps if isinstance(step, Stage)]
        self._open = None
        self.steps += [*mark_stages(stages, primitive), *stages]
        self.temporaries |= inner.temporaries
        return outputs

    def _call(self, node: Node, primitive: ir.MultiResult) -> list[Buffer]:
        if isinstance(primitive, Blockwise):
            return self._blockwise(primitive, [self._buffers[x] for x in node.inputs])
        outputs = [
            self._temporary(Node(ir.Result(n), (node,), *type_, node.source))
            for n, type_ in enumerate(primitive.types)
        ]
        if isinstance(primitive, ir.Sort) and self._machine.has_cpu_kernels:
            return [self._sort(node.inputs[0], primitive.is_falling, outputs[0].pinned())]
        carried = 0
        if isinstance(primitive, ir.Scan | ir.While):
            carried = primitive.carry_count if isinstance(primitive, ir.Scan) else len(outputs)
        carries = [self.write(buffer, x) for buffer, x in zip(outputs[:carried], node.inputs)]
        inputs = [self._buffers[x] for x in node.inputs[carried:]]
        match primitive:
            case ir.CallOut():
                self._add(kernels.HostCall(primitive, inputs, outputs))
            case ir.Cond(bodies):
                # What a branch passes on unchanged is put in place first, like a carry. That copy
                # can vanish, where one inside the branch could not.
                for n, position in _passed_on(bodies).items():
                    inputs[position + 1] = self.write(outputs[n], node.inputs[position + 1])
                branches = [
                    schedule_function(body, inputs[1:], outputs, self._machine) for body in bodies
                ]
                self._add(kernels.Branch(branches, inputs, outputs))
            case ir.While([body]):
                steps = schedule_function(body, carries + inputs, carries, self._machine)
                self._add(kernels.RepeatWhile([steps], inputs + carries, outputs))
            case ir.Scan([body], _, length, _, count, reverse):
                xs, ys = list(map(_step_of, inputs[:count])), list(map(_step_of, outputs[carried:]))
                steps = schedule_function(
                    body, carries + xs + inputs[count:], carries + ys, self._machine
                )
                self._add(
                    kernels.Repeat([steps], inputs + carries, outputs, length, reverse, xs + ys)
                )
        return outputs


def _passed_on(bodies: Sequence[Function]) -> dict[int, int]:
    """Outputs that some body takes straight from an input, and those inputs, by position."""
    pairs: dict[int, int] = {}
    for body in bodies:
        for n, output in enumerate(body.outputs):
            if isinstance(output.primitive, ir.Input):
                pairs.setdefault(body.inputs.index(output), n)
    return {n: position for position, n in pairs.items()}


def _step_of(whole: Buffer) -> Buffer:
    return Buffer(whole.node, whole.shape[1:], whole.dtype, step_of=whole)
