"""Op graphs as networkx graphs."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from ngraph.graph.bodies import Body
from ngraph.graph.errors import value_error
from ngraph.graph.op import Op
from ngraph.graph.storage import STORAGE, is_state
from ngraph.util.walk import postorder

if TYPE_CHECKING:
    import networkx


def _ops_in(given: Any) -> list[Op]:
    given = given if isinstance(given, Op) else getattr(given, "computation_op", given)
    if isinstance(given, Op):
        return [given, *getattr(given, "parameters", ())]
    if given is None:
        return []
    if isinstance(given, str | bytes) or hasattr(given, "ndim") or not isinstance(given, Iterable):
        problem = f"a graph is made of ops, not of a {type(given).__name__}"
        raise value_error(problem, [], "give an op, a computation, or a list of them")
    parts = given.values() if isinstance(given, Mapping) else given
    return [op for part in parts for op in _ops_in(part)]


def bodies_of(op: Op) -> Sequence[Body]:
    bodies: Sequence[Body] = op.params.get("bodies", ())
    return bodies


def scope_of(op: Op) -> str:
    """A derivative or a copy of an op counts as in the scope of that op."""
    return str(home[-1][1].name) if (home := op._home()) else ""


def kind_of(op: Op) -> str:
    if op.kind is STORAGE:
        if op.is_placeholder or op.is_trainable:
            return "placeholder" if op.is_placeholder else "variable"
        return "persistent_tensor" if is_state(op) else "temporary"
    names = {"AssignOp": "assign", "ComputationOp": "computation", "filled": "constant"}
    return names.get(op.kind.name, op.kind.name)


def _needs(op: Op) -> list[Op]:
    return [*op.args, *(x for body in bodies_of(op) for x in body.outputs)]


def to_networkx(ops: Any) -> networkx.DiGraph[Op]:
    """A graph of `ops` and all that they need, with an edge from each operand to its user.

    `ops` is an op, a computation, or a collection of them. The nodes are the ops themselves, with
    the strings `name`, `kind`, `dtype`, `axes`, `scope` and `source`. The outputs of the body of a
    loop or a branch have edges to the op that runs it.
    """
    import networkx  # slow to import

    graph: networkx.DiGraph[Op] = networkx.DiGraph()
    for op in postorder(_ops_in(ops), _needs):
        graph.add_node(
            op,
            name=op.name,
            kind=kind_of(op),
            dtype=str(op.dtype) if op.has_value else "",
            axes=str(op.axes),
            scope=scope_of(op),
            source=str(op.source),
        )
        graph.add_edges_from((x, op) for x in _needs(op))
    return graph
