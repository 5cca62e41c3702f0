"""From an op graph to a `Program`: axes become dims, and reads and writes become data flow."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from ngraph.graph.bodies import lower_op
from ngraph.graph.computation import ComputationOp
from ngraph.graph.context import overriding
from ngraph.graph.effects import PRINT, STDOUT, after_write, printed
from ngraph.graph.guards import Guards
from ngraph.graph.keys import is_fresh
from ngraph.graph.op import Op, ancestors
from ngraph.graph.ordering import EffectOrder, Version, refuse_cycle
from ngraph.graph.rules import lowering_at, parameter_node, require_as_built, shape_of
from ngraph.graph.storage import READ, STORAGE, AssignableTensorOp, is_state
from ngraph.graph.traced_lengths import frozen, require_long_dims
from ngraph.ir import Function, Node, Program, build
from ngraph.ir.passes.collectives import chain_collectives
from ngraph.ir.passes.prune import prune
from ngraph.util.dtypes import stored_type, to_pairs
from ngraph.util.walk import postorder


@dataclass(frozen=True)
class Lowered:
    """The program's arguments are the computation's parameters, then random keys."""

    program: Program
    state: tuple[AssignableTensorOp, ...]


class _Lowering:
    def __init__(self, computation: ComputationOp) -> None:
        self.ops = ancestors(computation.inputs)
        self.order = EffectOrder(self.ops)
        keys = list(filter(is_fresh, self.ops))
        self.arguments = {op: self._input(op) for op in [*computation.parameters, *keys]}
        used = dict.fromkeys([*self.ops, *computation.parameters])
        self.state = {op: self._input(op) for op in used if is_state(op)}
        self.nodes: dict[Op | Version, Any] = {}

    @staticmethod
    def _input(op: Op) -> Node:
        with lowering_at(op):
            return parameter_node(op)

    def _dependencies(self, item: Op | Version) -> Sequence[Op | Version]:
        if isinstance(item, Version):
            return [x for x in (item.base, item.write) if x is not None]
        return [self.order.seen_by(item)] if item.kind is READ else item.inputs

    def lower(self, roots: Sequence[Op | Version]) -> list[Node]:
        def on_cycle(cycle: list[Op | Version]) -> None:
            refuse_cycle([item for item in cycle if isinstance(item, Op)])

        for item in postorder([*self.ops, *roots], self._dependencies, on_cycle):
            if isinstance(item, Version):
                with lowering_at(item.storage if item.write is None else item.write):
                    self.nodes[item] = self._contents(item)
            else:
                self.nodes[item] = self._value(item)
        return [self.nodes[root] for root in roots]

    def _value(self, op: Op) -> Any:
        inputs = [self.nodes[x] for x in self._dependencies(op)]
        if op.kind is READ:
            with lowering_at(op):
                require_as_built(op, inputs[0])
            return inputs[0]
        if op.kind is STORAGE or op in self.arguments:
            return self.arguments.get(op)
        return lower_op(op, inputs)

    def _contents(self, version: Version) -> Node:
        storage, write = version.storage, version.write
        if write is None:
            return self.arguments.get(storage) or self.state.get(storage) or _fresh(storage)
        value: Node = self.nodes[write]
        if version.base is None:
            return value
        old = self.nodes[version.base]
        if write.kind is PRINT:
            return printed(old, value, write)
        if storage is STDOUT:
            return build.apply("or", old, value)
        return after_write(write.params["slices"], old, value)


def _fresh(temporary: Op) -> Node:
    assert isinstance(temporary, AssignableTensorOp)
    if temporary.initial_value is None:
        return build.full(0, *stored_type(shape_of(temporary), temporary.dtype))
    return build.constant(to_pairs(temporary.initial_array()))


@overriding(trace=None)
def lower(computation: ComputationOp, guards: Guards | None = None) -> Lowered:
    """`guards` are those of its open lengths, to which this adds."""
    while True:
        known_before = len(guards.replacements) if guards else 0
        lowered = _lowered(computation)
        if guards is None:
            return lowered
        require_long_dims(lowered.program.function)
        # Once lengths have been found equal, more of the rules can see that they are.
        if len(guards.replacements) == known_before:
            function, symbols = frozen(lowered.program.function, guards)
            program = replace(lowered.program, function=function, symbols=symbols)
            return Lowered(program, lowered.state)


def _lowered(computation: ComputationOp) -> Lowered:
    lowering = _Lowering(computation)
    final = lowering.order.final
    results = [
        final(op) if op.kind is STORAGE else op
        for op in computation.values
        if op is not None and op.has_value
    ]
    state = [op for op in lowering.state if isinstance(op, AssignableTensorOp)]
    # Feeding a variable overwrites it for good.
    written = [
        n for n, op in enumerate(state) if op in lowering.order.written or op in lowering.arguments
    ]
    tokens = [final(STDOUT)] if STDOUT in lowering.order.written else []
    collectives = [op for op in lowering.ops if op.kind.is_collective]
    outputs = lowering.lower([*results, *(final(state[n]) for n in written), *tokens, *collectives])
    function = Function((*lowering.arguments.values(), *lowering.state.values()), tuple(outputs))
    # Derivatives leave outputs on loops that this computation may not use, prints among them.
    function = chain_collectives(prune(function))
    program = Program(function, len(lowering.arguments), len(results), tuple(written))
    return Lowered(program, tuple(state))
