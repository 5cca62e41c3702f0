"""Closed graphs, as the bodies of loops and branches, and the ops that run them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from operator import is_
from typing import Any
from weakref import WeakValueDictionary

from ngraph.graph.axes import Axes
from ngraph.graph.context import building
from ngraph.graph.errors import axes_error, value_error
from ngraph.graph.keys import FRESH_KEY
from ngraph.graph.op import NONE, Kind, Op
from ngraph.graph.rules import lowering_at, parameter_node, require_as_built
from ngraph.graph.storage import STORAGE
from ngraph.ir import After, Function, Node, build
from ngraph.util.dtypes import is_float, is_inexact
from ngraph.util.walk import postorder

PARAMETER = Kind("parameter", through=NONE, holds_complex=True)


def parameter(like: Op, axes: Axes | None = None) -> Op:
    """An op that stands for any value with the type of `like`, or with other axes."""
    op = Op(PARAMETER, (), like.axes if axes is None else axes, like.dtype)
    op.is_positional |= like.is_positional and not op.axes
    op.is_weak = like.is_weak and not op.axes
    return op


def is_known(op: Op) -> bool:
    """Whether `op` needs nothing from anywhere, so that any body can hold it."""
    return not op.inputs and op.kind not in (PARAMETER, STORAGE, FRESH_KEY)


def replay(
    outputs: Iterable[Op],
    replacements: Mapping[Op, Op],
    since: int = 0,
    rebuild: Callable[[Op, list[Op]], Op] = Op.rebuilt,
) -> list[Op]:
    """`outputs` with `replacements` made. Ops older than the serial `since` are not looked into."""
    outputs, new = list(outputs), dict(replacements)

    def inputs_of(op: Op) -> Sequence[Op]:
        return () if op in replacements or op.serial < since else op.inputs

    for op in postorder(outputs, inputs_of):
        if op not in new:
            inputs = [new[x] for x in inputs_of(op)]
            new[op] = op if all(map(is_, inputs, op.inputs)) else rebuild(op, inputs)
    return [new[op] for op in outputs]


@dataclass(frozen=True, eq=False)
class Body:
    """Pure ops that depend on nothing but `parameters`.

    A derivative may append outputs, to keep values that it needs. A pass drops those left unused.
    """

    parameters: list[Op]
    outputs: list[Op]

    def applied(self, arguments: Sequence[Op]) -> list[Op]:
        return replay(self.outputs, dict(zip(self.parameters, arguments, strict=True)))

    def emit(self, arguments: Sequence[Node]) -> list[Node]:
        """Lower the outputs, given the nodes of the parameters."""
        nodes: dict[Op, Any] = dict(zip(self.parameters, arguments, strict=True))
        for op in postorder(self.outputs, lambda op: op.inputs):
            if op not in nodes:
                nodes[op] = lower_op(op, [nodes[x] for x in op.inputs])
        return [nodes[op] for op in self.outputs]

    def lowered(self) -> Function:
        inputs = list(map(parameter_node, self.parameters))
        return Function(tuple(inputs), tuple(self.emit(inputs)))


@dataclass(frozen=True, eq=False)
class Marked(After):
    """Its input, which is the value of `op`."""

    op: Op

    __eq__, __hash__ = object.__eq__, object.__hash__


def lower_op(op: Op, inputs: Sequence[Any]) -> Any:
    with lowering_at(op):
        if op.kind.lower is None:
            problem = "a value from inside a traced function is used outside it"
            raise value_error(problem, [op], "return it, or write it to a variable")
        node = op.kind.lower(op, *inputs)
        if op.has_value:
            require_as_built(op, node)
            if building.marks and is_float(op.dtype):
                return build.node(Marked(op), [node], node.shape, node.dtype)
    return node


def made_since(serial: int) -> Callable[[Op], bool]:
    """What the body of a traced function holds. Older floats stay outside, to differentiate by."""
    return lambda op: op.serial >= serial or (is_known(op) and not is_inexact(op.dtype))


def enclose(
    leading: Sequence[Op], outputs: Sequence[Op], stays: Callable[[Op], bool]
) -> tuple[Body, list[Op]]:
    """A body of the ops that `stays` accepts, and the other ops that those use.

    Its parameters stand for `leading`, and then for those others.
    """
    cut = dict.fromkeys(leading)

    def is_inside(op: Op) -> bool:
        return op not in cut and stays(op)

    reached = postorder(outputs, lambda op: op.inputs if is_inside(op) else ())
    captured = [op for op in reached if op not in cut and not is_inside(op)]
    for op in captured:
        if not op.has_value:
            problem = f"a traced function uses an effect, {op.kind.name}, that was made outside it"
            raise value_error(problem, [op], "build the effect inside the function")
    parameters = [parameter(x) for x in (*leading, *captured)]
    for own, x in zip(parameters[len(leading) :], captured):
        own.is_constant = x.is_constant
    return Body(parameters, replay(outputs, dict(zip([*leading, *captured], parameters)))), captured


def running(kind: Kind, inputs: Sequence[Op], bodies: Sequence[Body], **params: Any) -> Op:
    """An op with a result for each output of its bodies. It lowers to a list of nodes."""
    op = Op(kind, inputs, bodies=tuple(bodies), **params)
    op.has_value = False
    return op


def _result_transpose(op: Op, _: int, cotangent: Op) -> Any:
    return {op.params["position"]: cotangent}


RESULT = Kind(
    "result",
    lambda op, nodes: nodes[op.params["position"]],
    lambda op, tangents: tangents[0].get(op.params["position"]),  # type: ignore[union-attr]
    _result_transpose,
    batch=lambda op, inputs, axis: result(inputs[0], op.params["position"]),
    holds_complex=True,
)


# Derivatives find ops by identity, so each result is one op. That op keeps its owner's id in use.
_results: WeakValueDictionary[tuple[int, int], Op] = WeakValueDictionary()


def result(owner: Op, position: int) -> Op:
    if (op := _results.get((id(owner), position))) is None:
        like = owner.params["bodies"][0].outputs[position]
        is_stacked = "steps" in owner.params and position >= owner.params["carries"]
        axes = owner.params["steps"] + like.axes if is_stacked else like.axes
        op = _results[id(owner), position] = Op(
            RESULT, [owner], axes, like.dtype, position=position
        )
        op.is_positional, op.is_weak = like.is_positional, like.is_weak and not axes
        # Wherever it is first asked for, it belongs where its owner does.
        op.serial, op.source = owner.serial, owner.source
    return op


def results(owner: Op) -> list[Op]:
    return [result(owner, n) for n in range(len(owner.params["bodies"][0].outputs))]


def require_same_shapes(role: str, ops: Sequence[Op], *groups: Sequence[Node]) -> None:
    """Lengths that came late could not be compared while the op was built."""
    for op, *nodes in zip(ops, *groups):
        if others := [node.shape for node in nodes if node.shape != nodes[0].shape]:
            problem = f"{role} has both the shapes {nodes[0].shape} and {others[0]}"
            raise axes_error(problem, [op], "give axes of one name the same length")
