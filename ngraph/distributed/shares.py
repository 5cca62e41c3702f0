"""Each rank's share of the batch, by which its gradients are weighted."""

import math
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any

import numpy as np

import ngraph.core as ng
from ngraph.core import Axes, Op
from ngraph.distributed.collectives import SUM_OF_COTANGENTS, allgather, allreduce
from ngraph.distributed.world import world
from ngraph.graph.bodies import PARAMETER
from ngraph.graph.errors import value_error
from ngraph.graph.op import NONE, Kind, ancestors
from ngraph.graph.storage import AssignableTensorOp
from ngraph.ir import Node, build
from ngraph.ops.reductions.statistics import count
from ngraph.util.dtypes import FLOAT64, Array
from ngraph.util.source import warn
from ngraph.util.walk import postorder


def _lower_decision(op: Op, x: Node) -> Node:
    def decided(x: Array) -> list[Array]:
        return [np.asarray(op.params["decide"](x), FLOAT64)]

    return build.call_out(op.kind.name, decided, [x], [((), FLOAT64)])[0]


_DECISION = Kind("share of the batch", _lower_decision, through=NONE)


def _from_all_ranks(decide: Callable[[Array], float], x: Op) -> Op:
    """Every rank decides from the same table, so that all raise or none does."""
    return Op(_DECISION, [allgather(x)], dtype=FLOAT64, decide=decide)


def _by_the_length_that_differs(inputs: Sequence[Op]) -> Op:
    axes = [axis for x in inputs for axis in x.axes]
    is_first = np.array([n == 0 for x in inputs for n in range(len(x.axes))])

    def decide(lengths: Array) -> float:
        differs = (lengths != lengths[0]).any(axis=0)
        if not differs.any():
            return 1 / len(lengths)
        found = np.unique(lengths[:, differs], axis=1).astype(int)
        if found.shape[1] > 1 or not (differs & is_first).any():
            listed = " and ".join(map(str, found.T.tolist()))
            problem = f"DataParallel cannot tell the counts of examples from the lengths {listed}"
            raise value_error(problem, [], "name the batch axis 'N', or give `examples`")
        return float(found[world().rank, 0] / found.sum())

    own = [count(Axes([axis]), FLOAT64) for axis in axes]
    return _from_all_ranks(decide, ng.stack(own, ng.make_axis(len(own), "length")))


def _require_even(counts: Array) -> float:
    if (counts != counts[0]).any():
        problem = (
            "a collective in the loss has mixed the ranks' gradients, so they cannot be weighted "
            f"by their shares of the batch, {counts.round(4).tolist()}"
        )
        fix = "use opt(cost); or multiply each loss by its share and the ranks, and give examples=1"
        raise value_error(problem, [], fix)
    return float(counts[0])


def _with_bodies(ops: Sequence[Op]) -> Iterator[Op]:
    for op in ops:
        yield op
        for body in op.params.get("bodies", ()):
            yield from _with_bodies(ancestors(body.outputs))


def _is_handed_in(gradient: Op) -> bool:
    """Whether it is only an input in another shape, and so shows nothing of a batch."""

    def size(x: Op) -> int:
        return math.prod(n or 1 for n in x.axes.lengths)

    while len(gradient.inputs) == 1 and size(gradient.inputs[0]) == size(gradient):
        gradient = gradient.inputs[0]
    return not gradient.inputs


def _share_in(reached: Sequence[Op], examples: Any, weights: Collection[Op]) -> Op:
    batches = (x.axes.find_by_name("N") for x in reached if x.has_value)
    if examples is not None:
        own = ng.ones([], FLOAT64) * examples
    elif batch := next(filter(None, batches), None):
        own = count(batch, FLOAT64)
    else:
        given = (x for x in reached if isinstance(x, AssignableTensorOp) or x.kind is PARAMETER)
        if inputs := [x for x in given if x.axes and x not in weights]:
            return _by_the_length_that_differs(inputs)
        if world().size > 1:
            warn("DataParallel sees no batch, so all ranks weigh the same; give it `examples`")
        own = ng.ones([], FLOAT64)
    return ng.stop_gradient(own / allreduce(own))


def share_of_cost(cost: Op, examples: Any) -> Op:
    return _share_in(ancestors([cost]), examples, cost.variables())


def share_of_gradients(gradients: Sequence[Op], weights: Sequence[Op], examples: Any) -> Op:
    # What made the weights, such as an earlier step, is not about this batch.
    earlier = set(ancestors(weights))
    computed = [x for x in gradients if not _is_handed_in(x)]
    reached = postorder(computed, lambda op: () if op in earlier else op.inputs)
    share = _share_in(reached, examples, earlier)
    if any(op.kind is SUM_OF_COTANGENTS for op in _with_bodies(reached)):
        return _from_all_ranks(_require_even, share)
    return share
