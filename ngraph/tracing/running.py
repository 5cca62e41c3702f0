"""Running a traced function: as part of an open trace, as part of a graph, or on arrays."""

import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ngraph.graph.axes import Axes, Axis
from ngraph.graph.bodies import replay
from ngraph.graph.computation import ComputationOp
from ngraph.graph.context import building, overriding
from ngraph.graph.effects import doall
from ngraph.graph.errors import explain
from ngraph.graph.guards import Guards
from ngraph.graph.op import Op, ancestors
from ngraph.graph.origins import is_eager
from ngraph.graph.positions import PositionalAxis
from ngraph.graph.storage import mention
from ngraph.graph.trace import Trace
from ngraph.graph.traced_lengths import OpenNumber, number_in_call
from ngraph.ir.lengths import is_open
from ngraph.ops.assignment import assign
from ngraph.ops.elementwise.base import needing
from ngraph.tracing.built import noting_reads
from ngraph.tracing.dynamic import OpenArguments
from ngraph.tracing.unjitted import give_value, interpret
from ngraph.tracing.values import (
    as_eager_ops,
    as_traced,
    is_graph_op,
    is_tensor,
    raw,
    standing_for,
    with_arrays,
)
from ngraph.transformers import Computation, Transformer, stale
from ngraph.transformers.default import default_transformer, require_current
from ngraph.util import trees
from ngraph.util.collector import collector_paused


def entering(x: Any) -> Any:
    """An argument for a function in an open trace. Integers stay, to serve as counts and shapes."""
    return x if isinstance(x, Op | int | OpenNumber) or not is_tensor(x) else as_traced(x)


def _refuse_hidden_ops(leaf: Any) -> None:
    fields = {} if isinstance(leaf, Op) else getattr(leaf, "__dict__", {})
    if ops := [x for x in fields.values() if isinstance(x, Op) and x.is_traced]:
        problem = f"a result is a {type(leaf).__name__}, whose tensors would stay ops"
        raise ValueError(explain(problem, ops[:1], "return a dict, a list or a named tuple"))


def _in_call(x: Any, guards: Guards, lengths: Sequence[int]) -> Any:
    """A result that is no tensor, with the lengths of one call."""
    if isinstance(x, Axes):
        return Axes(_in_call(axis, guards, lengths) for axis in x)
    if isinstance(x, Axis) and is_open(x.length):
        length = number_in_call(x.length, guards, lengths)
        return (
            PositionalAxis(length, x.position)
            if isinstance(x, PositionalAxis)
            else Axis(length, x.name)
        )
    return number_in_call(x, guards, lengths)


class GraphFreed(Exception):
    """What was asked of a recording needs a new trace."""


class Recording:
    """What a function did with its arguments, of which those at `inputs` may vary."""

    @collector_paused()
    def __init__(
        self,
        function: Callable[..., Any],
        arguments: Sequence[Any],
        inputs: Sequence[int],
        opened: OpenArguments | None = None,
        has_values: bool = False,
        keep_on_device: bool = False,
    ) -> None:
        """If it `has_values`, the function may look at them, so it serves only these arguments."""
        self.opened, self._has_values, self._keep_on_device = opened, has_values, keep_on_device
        stand_ins = opened.stand_ins if opened else [None] * len(arguments)
        # An integer that is a length reaches the function as that, and is no input.
        lengths = {n: x for n, x in enumerate(stand_ins) if not isinstance(x, Axes | None)}
        self._inputs = inputs = [n for n in inputs if n not in lengths]
        with overriding(is_jit_disabled=has_values), Trace() as trace:
            self._parameters = [standing_for(arguments[n], stand_ins[n]) for n in inputs]
            for n, parameter in zip(inputs, self._parameters) if has_values else ():
                give_value(parameter, raw(arguments[n]))
            given = dict(zip(inputs, self._parameters)) | lengths
            result = function(
                *(given[n] if n in given else entering(x) for n, x in enumerate(arguments))
            )
            leaves, self._structure = trees.flatten(result)
            self._leaves = [mention(x) if isinstance(x, Op) else x for x in leaves]
        for x in leaves:
            _refuse_hidden_ops(x)
        self._places = [n for n, x in enumerate(leaves) if isinstance(x, Op)]
        self._ops: list[Op] = [self._leaves[n] for n in self._places]
        self._writes = [assign(storage, values[-1]) for storage, values in trace.writes.items()]
        self._reads = trace.entries
        self._needs_placeholders = any(
            op.is_placeholder for op in ancestors([*self._ops, *self._writes])
        )
        # Which objects the result depends on, besides the arguments.
        self.watched = [
            weakref.ref(x) for x in (*trace.watched.values(), *trace.entries, *trace.writes)
        ]
        self._computations: weakref.WeakKeyDictionary[Transformer, Computation]
        self._computations = weakref.WeakKeyDictionary()
        self._checked: object = None
        # Called before it compiles for any transformer but its first.
        self.on_new_transformer: Callable[[Transformer], None] = lambda transformer: None
        self._was_compiled = False
        self._has_graph = True

    def free_graph(self) -> None:
        """Keep only what it takes to call the code that has been compiled."""
        self._has_graph = False
        self._leaves = [None if isinstance(x, Op) else x for x in self._leaves]
        del self._ops, self._writes, self._parameters
        for computation in self._computations.values():
            computation._keep_only_the_call()

    def needs_placeholders(self) -> bool:
        return self._needs_placeholders

    def has_effects(self) -> bool:
        return bool(self._writes)

    def _tree(self, values: Sequence[Any], lengths: Sequence[int] | None = None) -> Any:
        if self._structure is trees.LEAF and self._places:
            return values[0]
        leaves = [x.copy() if isinstance(x, np.ndarray) else x for x in self._leaves]
        if lengths is not None and self.opened:
            leaves = [_in_call(x, self.opened.guards, lengths) for x in leaves]
        for place, value in zip(self._places, values):
            leaves[place] = value
        return self._structure.build(leaves)

    def as_ops(self, arguments: Sequence[Any]) -> Any:
        """The results, each of which also makes the function's writes."""
        # Listing the reads keeps a `sequential` from putting any of them after the writes.
        effects = [doall([*self._reads.values(), *self._writes])] if self._writes else []
        given = {own: as_traced(arguments[n]) for n, own in zip(self._inputs, self._parameters)}
        ops = replay([*self._ops, *effects], given) if given else [*self._ops, *effects]
        if not effects:
            return self._tree(ops)
        if self._places:
            return self._tree(
                [needing(x, ops[-1]) if x.has_value else doall([x, ops[-1]]) for x in ops[:-1]]
            )
        if self._structure.kind is type(None):
            return ops[-1]
        problem = "this writes storage but gives no op, so no computation could run it"
        raise ValueError(explain(problem, [], "return a value, or call it inside ng.jit"))

    def _computation(self, needs_graph: bool = False) -> Computation:
        transformer = default_transformer()
        computation = self._computations.get(transformer)
        if computation is not None and computation._revision != transformer._revision:
            computation = None
        if self._checked != (state := transformer._context()):
            require_current(transformer, self._reads)
            self._checked = state
        if not self._has_graph and (computation is None or needs_graph):
            raise GraphFreed
        if computation is None:
            if self._was_compiled and transformer not in self._computations:
                self.on_new_transformer(transformer)
            revision = transformer._revision
            op = ComputationOp([*self._ops, *self._writes], *self._parameters)
            computation = (
                transformer._compiled(op, transformer.check_finite, self.opened.guards)
                if self.opened
                else transformer.add_computation(op)
            )
            if self._keep_on_device:
                computation._keep_results_on_device()
            self._computations[transformer] = computation
            stale.held.discard(computation)
            self._was_compiled, computation._revision = True, revision
        return computation

    def on_arrays(self, arguments: Sequence[Any], lengths: Sequence[int] | None = None) -> Any:
        """`lengths` are what the guards admit for these arguments, if any lengths are open."""
        if lengths is None:
            given = [raw(arguments[n]) for n in self._inputs]
            if self._has_values:
                return self._tree(interpret([*self._ops, *self._writes], self._parameters, given))
            return self._tree(self._computation()(*given))
        computation, given = self._call(arguments, lengths, needs_graph=False)
        return self._tree(computation(*given), lengths)

    def _call(
        self, arguments: Sequence[Any], lengths: Any, needs_graph: bool = True
    ) -> tuple[Computation, list[Any]]:
        computation, given = (
            self._computation(needs_graph),
            [raw(arguments[n]) for n in self._inputs],
        )
        return computation, [*given, lengths] if computation._is_open else given

    def explain(self, arguments: Sequence[Any], lengths: Any, html: Any) -> Any:
        computation, given = self._call(arguments, lengths)
        return computation.explain(*given, html=html)

    def profile(self, arguments: Sequence[Any], lengths: Any, repeats: int) -> Any:
        computation, given = self._call(arguments, lengths)
        return computation.profile(*given, repeats=repeats)

    def compile(self) -> None:
        """Lowering adds guards, so it has to come before they are asked about any call."""
        self._computation()


def run(function: Callable[..., Any], *arguments: Any) -> Any:
    """`function` of the trees `arguments`: ops for ops, and arrays for arrays."""
    leaves, structure = trees.flatten(arguments)

    def flat(*leaves: Any) -> Any:
        return function(*structure.build(leaves))

    if building.trace is not None:
        return flat(*map(entering, leaves))
    ops = list(filter(is_graph_op, leaves))
    if not all(map(is_eager, ops)):
        return noting_reads(lambda: Recording(flat, leaves, []).as_ops(leaves))
    inputs = [n for n, x in enumerate(leaves) if is_tensor(x) and not isinstance(x, int)]
    recording = Recording(flat, leaves, inputs, has_values=building.is_jit_disabled)
    # Effects on eager ops cannot wait, as nobody may ever look at the results.
    if recording.needs_placeholders() or (ops and not recording.has_effects()):
        return recording.as_ops(leaves)
    results = recording.on_arrays(with_arrays(leaves))
    return as_eager_ops(results) if ops else results
