"""`DataParallel`: each rank holds the whole model, and a share of each batch."""

import dataclasses
import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any
from weakref import WeakKeyDictionary, WeakSet

import ngraph as ng
from ngraph import Op
from ngraph.distributed.collectives import allreduce, broadcast, joined_rows
from ngraph.distributed.world import world
from ngraph.op_graph.bodies import PARAMETER
from ngraph.op_graph.elementwise import chain
from ngraph.op_graph.errors import explain
from ngraph.op_graph.op import ancestors
from ngraph.op_graph.positions import InternalAxis
from ngraph.op_graph.rows import Rows
from ngraph.op_graph.statistics import count
from ngraph.op_graph.views import regroup
from ngraph.optim import NaturalGradient, TrainState
from ngraph.optim.leaves import Leaf, on_values
from ngraph.optim.optimizer import Optimizer
from ngraph.optim.state import OptimizerState
from ngraph.optim.stepping import SCALED, Call, Outcome
from ngraph.optim.wrappers import Wrapper, an_optimizer
from ngraph.transformers import Transformer
from ngraph.util import checks, trees
from ngraph.util.dtypes import BOOL, FLOAT64, INT32, INT64

_BUCKET_BYTES = 2**20
# The storage that each transformer has had from rank 0.
_started: WeakKeyDictionary[Transformer, WeakSet[Op]] = WeakKeyDictionary()


def _examples_behind(ops: Sequence[Op]) -> Op:
    """The length of `N`, or else the size of the first input whose size differs by rank."""
    reached = ancestors(ops)
    for x in reached:
        if x.has_value and (batch := x.axes.find_by_name("N")):
            return count(batch, FLOAT64)
    inputs = [x for x in reached if x.is_placeholder or x.kind is PARAMETER]
    if not inputs:
        return ng.ones([], FLOAT64)
    listed = ng.make_axis(len(inputs), "input")
    sizes = ng.stack([ng.cast(count(x.axes, FLOAT64), INT64) for x in inputs], listed)
    differs = ng.not_equal(allreduce(sizes, "max"), allreduce(sizes, "min"))
    return ng.cast(
        ng.where(ng.max(differs), ng.take(sizes, listed, ng.argmax(differs)), 1), FLOAT64
    )


def _share(examples: Any, behind: Sequence[Op]) -> Op:
    own = _examples_behind(behind) if examples is None else ng.ones([], FLOAT64) * examples
    return ng.stop_gradient(own / allreduce(own))


def _weighted(share: Op, x: Op) -> Op:
    # A rank with no examples may hold NaN.
    return chain(x, ng.cast(share, x.dtype))


def _buckets(gradients: Mapping[str, Op]) -> Iterator[list[str]]:
    """In the order that the backward pass makes them."""
    depth: dict[Op, int] = {}
    for op in ancestors(list(gradients.values())):
        depth[op] = 1 + max(map(depth.__getitem__, op.inputs), default=0)
    open_buckets: dict[Any, list[str]] = {}
    for path in sorted(gradients, key=lambda path: depth[gradients[path]]):
        dtype = gradients[path].dtype
        bucket = open_buckets.setdefault(dtype, [])
        bucket.append(path)
        sizes = (gradients[x].axes for x in bucket)
        if sum(x.size for x in sizes if None not in x.lengths) * dtype.itemsize >= _BUCKET_BYTES:
            yield open_buckets.pop(dtype)
    yield from open_buckets.values()


def _summed_together(parts: Sequence[Op]) -> list[Op]:
    if len(parts) == 1 or any(None in x.axes.lengths for x in parts):
        return list(map(allreduce, parts))
    flat = [regroup(x, x.axes, ng.make_axis(x.axes.size, "bucket")) for x in parts]
    total, sums, start = allreduce(ng.concat_along_axis(flat, flat[0].axes[0])), [], 0
    for x in parts:
        own = total[start : (start := start + x.axes.size)]
        sums.append(regroup(own, own.axes, x.axes))
    return sums


def _all_rows(rows: Rows, room: int | None) -> Rows:
    # Shapes are fixed, and no rank knows the others' batches.
    joined = InternalAxis(room or 2 * world().size * len(rows.listed) + 1024)
    # Spare places hold 0. They repeat the first row, so that a lazy rule touches no other.
    shifted = joined_rows(rows.indices + 1, rows.listed, joined)
    indices = ng.maximum(ng.where(shifted, shifted, shifted[0]) - 1, 0)
    values = joined_rows(rows.values, rows.listed, joined)
    return dataclasses.replace(rows, indices=ng.cast(indices, rows.indices.dtype), values=values)


def _start_from_first_rank(transformer: Transformer, state: Sequence[Op]) -> None:
    known = _started.setdefault(transformer, WeakSet())
    # What has a batch axis is about a rank's own examples. Other orders would follow the results.
    for storage in sorted(
        (x for x in state if x not in known and not x.axes.batch_axis()), key=lambda x: x.serial
    ):
        transformer.set(storage, world().from_first(transformer.get(storage)))
        known.add(storage)


def _from_first_rank(tree: Any) -> Any:
    return trees.map_leaves(broadcast, tree)


@dataclasses.dataclass(frozen=True, eq=False)
class _CostWeight:
    """Weighs the cost rather than its gradient, as a shared batch norm mixes the ranks' errors."""

    examples: float | None

    def scale_loss(self, cost: Op) -> Op:
        return _weighted(_share(self.examples, [cost]), cost)


class DataParallel(Wrapper):
    """Gives `inner` the mean of all ranks' gradients, weighted by their counts of `examples`.

    By default that is the length of the axis `N`, or else the size of an input that varies by rank.
    `max_rows` bounds the rows that all ranks together look up in one table.
    """

    _checks = {
        "inner": an_optimizer,
        "examples": checks.optional(checks.non_negative),
        "max_rows": checks.optional(checks.positive_count),
    }

    def __init__(
        self, inner: Optimizer, examples: float | None = None, max_rows: int | None = None
    ) -> None:
        self._configure(locals())
        for member in self.inner._family():
            if isinstance(member, NaturalGradient | DataParallel):
                problem = f"DataParallel cannot hold a {type(member).__name__}"
                raise ValueError(explain(problem, [], "wrap a first-order optimizer, once"))
        world()

    @functools.cached_property
    def _cost_weight(self) -> _CostWeight:
        return _CostWeight(self._hyper["examples"])

    def _scalers(self, tree: Mapping[str, Leaf]) -> dict[str, tuple[Any, ...]]:
        inner = self.inner._scalers(tree)
        return {path: (self._cost_weight, *inner.get(path, ())) for path in tree}

    def _storage(self, tree: Any, commits: list[Any]) -> OptimizerState:
        self._stored.step._before_first_use = _start_from_first_rank
        return super()._storage(tree, commits)

    def _agreed(self, flag: Op) -> Op:
        return ng.cast(allreduce(ng.cast(flag, INT32), "min"), BOOL)

    def _init(self, params: Any) -> OptimizerState:
        return super()._init(_from_first_rank(params))

    def create(self, params: Any, focus: Any = None) -> TrainState:
        """Rank 0's `params` with this optimizer and its first state."""
        return super().create(ng.jit(_from_first_rank)(params), focus)

    def _step(self, call: Call) -> Outcome:
        gradients = {x.path: x.gradient for x in call.leaves if x.gradient is not None}
        if SCALED not in call.overrides:
            parts = [x.values if isinstance(x, Rows) else x for x in gradients.values()]
            weighted = functools.partial(_weighted, _share(call.hyper["examples"], parts))
            gradients = {path: on_values(weighted, x) for path, x in gradients.items()}
        dense = {path: x for path, x in gradients.items() if isinstance(x, Op)}
        for bucket in _buckets(dense):
            gradients |= zip(bucket, _summed_together([dense[path] for path in bucket]))
        for path, x in gradients.items():
            if isinstance(x, Rows):
                gradients[path] = _all_rows(x, self._hyper["max_rows"])
        values = [x.value for x in call.leaves]
        if all(x.variable is None for x in call.leaves):
            # Arrays cannot be replaced before the first gradient, as storage is, but now they can.
            values = ng.cond(ng.equal(call.n, 0), _from_first_rank, lambda own: own, values)
        leaves = [
            dataclasses.replace(x, value=value, gradient=gradients.get(x.path))
            for x, value in zip(call.leaves, values)
        ]
        new, inner = self._inner_step(call, leaves)
        return Outcome(new, {}, (inner,))
