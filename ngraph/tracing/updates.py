"""Writes that a layer makes on the side, such as those to running statistics."""

from collections.abc import Mapping

from ngraph.graph.context import building
from ngraph.graph.effects import doall
from ngraph.graph.op import Op
from ngraph.graph.origins import is_concrete
from ngraph.ops.assignment import assign, fitted
from ngraph.ops.elementwise.base import needing
from ngraph.ops.views import broadcast
from ngraph.transformers.default import default_transformer
from ngraph.transformers.evaluation import evaluate


def with_updates(result: Op, updates: Mapping[Op, Op]) -> Op:
    """`result`, with each storage set to its new value.

    That happens at this point of a trace, at once if `result` is concrete, and otherwise whenever
    a computation needs `result`.
    """
    if building.trace is None and is_concrete(result):
        values = [broadcast(fitted(x, storage), storage.axes) for storage, x in updates.items()]
        for storage, value in zip(updates, evaluate(values)):
            default_transformer().set(storage, value)
        return result
    writes = [assign(storage, value) for storage, value in updates.items()]
    return result if building.trace is not None else needing(result, doall(writes))
