"""The values of concrete ops, worked out when they are asked for and without native code."""

import functools
from collections.abc import Sequence
from typing import Any

from ngraph.graph.bodies import lower_op
from ngraph.graph.context import building, overriding
from ngraph.graph.errors import explain
from ngraph.graph.keys import FRESH_KEY, seen_key
from ngraph.graph.op import Op
from ngraph.graph.origins import STATE, origins
from ngraph.graph.storage import READ, STORAGE, mention
from ngraph.ir import Function, IndexOutsideAxis, Input, Node, Program, View, build
from ngraph.ir.passes.prune import prune
from ngraph.transformers.base import Transformer
from ngraph.transformers.default import default_transformer, require_current
from ngraph.transformers.known_values import known_values, room_for
from ngraph.transformers.registry import allocate_transformer
from ngraph.transformers.writes import last_write, latest_write
from ngraph.util.dtypes import Array, from_pairs, is_complex, to_pairs
from ngraph.util.walk import postorder


class StaleValue(ValueError):
    """An op was asked for its value after storage that it reads had changed."""


@functools.cache
def _interpreter() -> Transformer:
    return allocate_transformer("numpy", passes=False)


def _require_unchanged(ops: Sequence[Op]) -> None:
    """What happens to be cached must not decide this, so only pinned values end the search."""

    def is_open(op: Op) -> bool:
        is_settled = op._current_in == now or known_values.is_pinned(op)
        return bool(origins(op) & STATE) and not is_settled

    now = latest_write(), building.transformer
    reached = postorder(ops, lambda op: op.inputs if is_open(op) else ())
    for read in reached:
        if read.kind is not READ or not is_open(read):
            continue
        storage = read.inputs[0]
        if last_write(storage) > read.serial:
            problem = f"{storage.name} has changed since an op that reads it was built"
            fix = "take the value with np.asarray before the change, or build the op again"
        elif read.params.get("transformer") != building.transformer:
            problem = f"an op read {storage.name} while another transformer was the default"
            fix = "take the value with np.asarray in the same `as_default` block"
        else:
            continue
        raise StaleValue(explain(f"{problem}, at {read.source}", {"storage": storage}, fix))
    for op in reached:
        op._current_in = now


def _at_hand(op: Op) -> list[Array] | None:
    """The arrays of an op that takes no computing."""
    if (arrays := known_values.get(op)) is not None:
        # A derivative may since have given a loop more results.
        bodies = op.params.get("bodies")
        return None if bodies and len(bodies[0].outputs) > len(arrays) else arrays
    if op.const is not None and op.const.ndim == op.ndim:
        return [to_pairs(op.const)]
    if op.kind is FRESH_KEY:
        return [seen_key(op)]
    if op.kind is READ:
        transformer = default_transformer()
        try:
            require_current(transformer, op.inputs)
        except ValueError as error:
            raise StaleValue(str(error)) from None
        return [to_pairs(transformer.get(op.inputs[0]))]
    return None


def _listed(lowered: Any) -> list[Node]:
    return [] if lowered is None else [lowered] if isinstance(lowered, Node) else list(lowered)


class _Evaluation:
    """The ops between what is at hand and `roots`, as one function."""

    def __init__(self, roots: Sequence[Op]) -> None:
        self._roots = roots
        self._given: dict[Op, list[Array]] = {}
        self._arguments: dict[Node, Array] = {}
        self._nodes: dict[Op, Any] = {}
        for op in postorder(roots, self._needed_by):
            if op in self._given:
                nodes = [build.parameter(x.shape, x.dtype) for x in self._given[op]]
                self._arguments.update(zip(nodes, self._given[op]))
                self._nodes[op] = nodes[0] if op.has_value else nodes
            else:
                self._nodes[op] = lower_op(op, [self._nodes[x] for x in op.inputs])

    def _needed_by(self, op: Op) -> Sequence[Op]:
        if op not in self._given and (arrays := _at_hand(op)) is not None:
            self._given[op] = arrays
        return () if op in self._given else op.inputs

    def _worth_keeping(self) -> tuple[list[Op], int]:
        """The intermediate ops whose values fit in the cache, and the room there."""
        needed = set(Function((), tuple(self._nodes[x] for x in self._roots)).nodes)
        sizes = {}
        for op, lowered in reversed(self._nodes.items()):
            nodes = _listed(lowered)
            is_free = all(isinstance(x.primitive, Input | View) for x in nodes)
            if not (op.has_value and is_free) and needed.intersection(nodes):
                sizes[op] = sum(x.nbytes for x in nodes)
        left = room = room_for(max(sizes.values(), default=0))
        kept = []
        for op in sorted(sizes, key=sizes.__getitem__):
            left -= sizes[op]
            if left >= 0 and op not in self._given:
                kept.append(op)
        return kept, room

    def run(self) -> None:
        kept, room = self._worth_keeping()
        wanted = dict.fromkeys([*sorted(kept, key=lambda op: op.serial), *self._roots])
        outputs = [node for op in wanted for node in _listed(self._nodes[op])]
        function = prune(Function(tuple(self._arguments), tuple(outputs)))
        program = Program(function, len(self._arguments), len(outputs), ())
        try:
            results = iter(_interpreter().compile(program).bind([])(*self._arguments.values()))
        except IndexOutsideAxis as error:
            raise IndexError(str(error)) from None
        for op, arrays in self._given.items():
            # A value that later ones were computed from can be worked out again, unless it is an
            # argument or read storage. Pinned for good, a loop's values would fill the memory.
            is_pinned = known_values.is_pinned(op)
            if op.inputs and op.kind is not READ and not (is_pinned and origins(op) & STATE):
                known_values.keep(op, arrays, pinned=False)
        roots = set(self._roots)
        for op in wanted:
            known_values.keep(op, [next(results) for _ in _listed(self._nodes[op])], op in roots)
        known_values.trim(room)


def _known(op: Op) -> Array:
    array = (known_values.get(op) or [])[0]
    return from_pairs(array) if is_complex(op.dtype) else array


def evaluate(ops: Sequence[Op]) -> list[Array]:
    """The values of concrete ops, which the caller must not change."""
    ops = [mention(x) if x.kind is STORAGE else x for x in ops]
    values = {x: x.const for x in ops if x.const is not None and x.const.ndim == x.ndim}
    if pending := [x for x in ops if x not in values and not known_values.is_pinned(x)]:
        _require_unchanged(pending)
        with overriding(trace=None):
            _Evaluation([x for x in ops if x not in values]).run()
    return [values[x] if x in values else _known(x) for x in ops]
