"""`DataParallel`: each rank holds the whole model, and a share of each batch."""

import dataclasses
import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Any, Self
from weakref import WeakKeyDictionary, WeakSet

import ngraph.core as ng
from ngraph.core import Op
from ngraph.distributed.collectives import allreduce, broadcast, joined_rows
from ngraph.distributed.shares import share_of_cost, share_of_gradients
from ngraph.distributed.world import world
from ngraph.graph.errors import value_error
from ngraph.graph.op import ancestors
from ngraph.graph.positions import InternalAxis
from ngraph.ops.elementwise.base import chain
from ngraph.ops.indexing.rows import Rows
from ngraph.ops.views import regroup
from ngraph.optim import NaturalGradient
from ngraph.optim.leaves import Leaf, on_values
from ngraph.optim.state import OptimizerState
from ngraph.optim.stepping import SCALED, Call, Outcome
from ngraph.optim.stored import Commits
from ngraph.optim.wrappers import Wrapped, Wrapper
from ngraph.tracing.running import run
from ngraph.transformers import Transformer
from ngraph.util import checks, trees
from ngraph.util.dtypes import BOOL, INT32

_BUCKET_BYTES = 2**20
# Shapes are fixed, and another rank may look up more rows than this one.
_ROW_HEADROOM = 2
# This rank's batch may be empty when the step is compiled.
_SPARE_ROWS = 1024
# The storage that each transformer has had from rank 0.
_started: WeakKeyDictionary[Transformer, WeakSet[Op]] = WeakKeyDictionary()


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


def _all_rows(rows: Rows, room: int) -> Rows:
    joined = InternalAxis(room)
    # Spare places hold 0. They repeat the first row, so that a lazy rule touches no other.
    shifted = joined_rows(rows.indices + 1, rows.listed, joined)
    indices = ng.maximum(ng.where(shifted, shifted, shifted[0]) - 1, 0)
    values = joined_rows(rows.values, rows.listed, joined)
    return dataclasses.replace(rows, indices=ng.cast(indices, rows.indices.dtype), values=values)


def _is_replicated(storage: Any) -> bool:
    """Other storage may hold a rank's own examples."""
    is_model = storage.is_trainable or storage._is_frozen or storage._is_trained
    return is_model and not storage.axes.batch_axis()


def _start_from_first_rank(transformer: Transformer, state: Sequence[Op]) -> None:
    known = _started.setdefault(transformer, WeakSet())
    # Another order would follow the results, in which ranks may differ.
    for storage in sorted(filter(_is_replicated, set(state) - set(known)), key=lambda x: x.serial):
        transformer.set(storage, world().from_first(transformer.get(storage)))
        known.add(storage)


def _from_first_rank(tree: Any) -> Any:
    return trees.map_leaves(broadcast, tree)


@dataclasses.dataclass(frozen=True, eq=False)
class _CostWeight:
    """Weighs the cost, not its gradient, as a shared batch norm mixes ranks' cotangents."""

    examples: float | None

    def scale_loss(self, cost: Op) -> Op:
        return _weighted(share_of_cost(cost, self.examples), cost)


class DataParallel(Wrapper):
    """Gives `inner` the mean of all ranks' gradients, weighted by their counts of `examples`.

    By default that is the length of the axis `N`, or else the one length that varies by rank.
    `max_rows` bounds the rows that all ranks together look up in one table.
    """

    inner: Wrapped
    examples: Annotated[float | None, checks.optional(checks.non_negative)] = None
    max_rows: Annotated[int | None, checks.optional(checks.positive_count)] = None

    def _validate(self) -> None:
        for member in self.inner._nested():
            if isinstance(member, NaturalGradient | DataParallel):
                problem = f"DataParallel cannot hold a {type(member).__name__}"
                raise value_error(problem, [], "wrap a first-order optimizer, once")
        world()

    @property
    def _data_parallel(self) -> Self:
        return self

    @functools.cached_property
    def _most_rows(self) -> dict[str, int]:
        """By path, the most rows that this rank has looked up in a step."""
        return {}

    @functools.cached_property
    def _cost_weight(self) -> _CostWeight:
        return _CostWeight(self._hyper["examples"])

    def _scalers(self, tree: Mapping[str, Leaf]) -> dict[str, tuple[Any, ...]]:
        inner = self.inner._scalers(tree)
        return {path: (self._cost_weight, *inner.get(path, ())) for path in tree}

    def _storage(self, tree: Any, commits: Commits) -> OptimizerState:
        self._stored.step._before_first_use = _start_from_first_rank
        return super()._storage(tree, commits)

    def _agreed(self, flag: Op) -> Op:
        return ng.cast(allreduce(ng.cast(flag, INT32), "min"), BOOL)

    def _first_params(self, params: Any) -> Any:
        return run(_from_first_rank, params)

    def _weighted_leaves(
        self, leaves: list[Leaf], step: Op, overrides: Mapping[str, Any]
    ) -> list[Leaf]:
        """The leaves as the outermost wrapper must see them, which may sum or skip steps."""
        values, gradients = [x.value for x in leaves], [x.gradient for x in leaves]
        if SCALED not in overrides:
            parts = [x.values if isinstance(x, Rows) else x for x in gradients if x is not None]
            examples = overrides.get("examples", self._hyper["examples"])
            weighted = functools.partial(_weighted, share_of_gradients(parts, values, examples))
            gradients = [on_values(weighted, x) for x in gradients]
        if all(x.variable is None for x in leaves):
            # Arrays cannot be replaced before the first gradient, as storage is, but now they can.
            values = ng.cond(ng.equal(step, 0), _from_first_rank, lambda own: own, values)
        return [
            dataclasses.replace(x, value=value, gradient=gradient)
            for x, value, gradient in zip(leaves, values, gradients)
        ]

    def _room(self, path: str, rows: Rows) -> int:
        if given := self._hyper["max_rows"]:
            return int(given)
        if rows.listed.length is None:
            problem = f"DataParallel cannot tell how many rows of {path!r} a step looks up"
            raise value_error(problem, [rows.indices], "give `max_rows`, as an axis is open")
        most = self._most_rows[path] = max(self._most_rows.get(path, 0), len(rows.listed))
        return int(_ROW_HEADROOM * world().size * most + _SPARE_ROWS)

    def _step(self, call: Call) -> Outcome:
        gradients = {x.path: x.gradient for x in call.leaves if x.gradient is not None}
        dense = {path: x for path, x in gradients.items() if isinstance(x, Op)}
        for bucket in _buckets(dense):
            gradients |= zip(bucket, _summed_together([dense[path] for path in bucket]))
        for path, x in gradients.items():
            if isinstance(x, Rows):
                gradients[path] = _all_rows(x, self._room(path, x))
        leaves = [dataclasses.replace(x, gradient=gradients.get(x.path)) for x in call.leaves]
        new, inner = self._inner_step(call, leaves)
        return Outcome(new, {}, (inner,))
