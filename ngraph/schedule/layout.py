"""Choosing each stage's loop order and each buffer's memory order.

Stages are visited in turn. Each takes the vector dim that costs least given the layouts fixed so
far, then fixes the free buffers that it touches to suit itself.
"""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set

from ngraph.ir.lengths import is_open, typical
from ngraph.ir.scalar_functions import TRANSCENDENTAL
from ngraph.schedule import costs
from ngraph.schedule.ir import (
    Access,
    Apply,
    Buffer,
    Expr,
    GroupedProduct,
    Literal,
    Load,
    Ordering,
    Product,
    Reduction,
    Repeat,
    RepeatWhile,
    Stage,
    Step,
    Store,
    all_steps,
    subexpressions,
    uses,
)
from ngraph.schedule.matrices import large_factors, order_of_factor
from ngraph.schedule.relayout import invariants_of
from ngraph.schedule.target import Target
from ngraph.schedule.winograd import as_winograd
from ngraph.util.dtypes import FLOAT32, is_float


def operation_count(expressions: Iterable[Expr]) -> int:
    operations = [x for x in expressions if x.args or isinstance(x, Access)]
    slow = sum(isinstance(x, Apply) and x.function in TRANSCENDENTAL for x in operations)
    return len(operations) - slow + slow * costs.TRANSCENDENTAL_WORK


def work_of(stage: Stage) -> int:
    """`exact_work_of` in a typical call."""
    work: int = typical(exact_work_of(stage))
    return work


def exact_work_of(stage: Stage) -> int:
    """In scalar operations, of which a product's multiply-add costs a fraction."""
    points = stage.points
    if isinstance(stage.core, Product):
        results = min(math.prod(stage.extents[: stage.rank]), points)
        epilogue = results * operation_count(subexpressions(stage.stores))
        return points // costs.MULTIPLY_ADDS_PER_WORK + epilogue
    sorting = costs.SORT_WORK if isinstance(stage.core, Ordering) else 0
    return points * (operation_count(stage.expressions) + sorting)


def _fix(buffer: Buffer, order: Sequence[int]) -> None:
    owner = buffer.layout_owner
    extra = len(owner.shape) - len(buffer.shape)
    owner.order = (*range(extra), *(dim + extra for dim in order))


def _is_fixed(buffer: Buffer) -> bool:
    return buffer.layout_owner.order is not None


Readers = Mapping[Buffer, list[tuple[Stage, Access]]]


def _wanted_inside(store: Store, readers: Readers) -> Iterator[int]:
    """The dim that a later stage would have innermost, to match another tensor that it reads."""
    if _is_fixed(store.buffer):
        return
    for stage, load in readers.get(store.buffer, [])[:2]:
        for other in stage.accesses:
            if _is_fixed(other.buffer) and other.dims == load.dims:
                inner = [dim for dim, step in other.address.terms if step == 1]
                yield from (
                    own.plain_dim
                    for own, theirs in zip(store.index, load.index)
                    if theirs.plain_dim in inner and own.plain_dim is not None
                )
                break


def _gathers_along(x: Expr, dim: int) -> bool:
    """Whether `x` is a load that has another indirect position for each lane along `dim`."""
    if not (isinstance(x, Load) and x.is_indirect):
        return False
    return any(isinstance(y, Access) and dim in y.dims for y in subexpressions(x.args))


class _Chooser:
    def __init__(
        self,
        stage: Stage,
        target: Target,
        stepped: set[Buffer],
        readers: Readers,
        invariants: Set[Buffer],
    ) -> None:
        self.stage = stage
        self.stepped, self.invariants = stepped, invariants
        self._multiply_adds = target.vector_unit.multiply_adds
        self.lanes = target.lanes(stage.core.dtype if stage.core else FLOAT32)
        self.addresses = {x: x.address for x in stage.accesses if _is_fixed(x.buffer)}
        self.inner = subexpressions([stage.core]) if stage.core else []
        self.outer = subexpressions(stage.stores)
        self.wanted = [dim for store in stage.stores for dim in _wanted_inside(store, readers)]

    def _base_order(self) -> list[int]:
        """Dims by falling stride, in the fixed buffers that have the most dims."""
        ranked = sorted(self.addresses.values(), key=lambda address: -len(address.terms))
        order = list(range(len(self.stage.extents)))
        for address in reversed(ranked[:2]):
            dims = sorted((d for d in address.dims if d >= 0), key=lambda d: -abs(address.step(d)))
            for place, dim in zip(sorted(map(order.index, dims)), dims):
                order[place] = dim
        return order

    def _lanes_used(self, order: Sequence[int]) -> float:
        extents, last = self.stage.extents, order[-1]
        run = extents[last]
        for dim in reversed(
            [d for d in order[:-1] if (d < self.stage.rank) == (last < self.stage.rank)]
        ):
            if any(a.step(dim) != a.step(last) * run for a in self.addresses.values()):
                break
            run *= extents[dim]
        return run / math.ceil(run / self.lanes) * (costs.OPEN_LANES if is_open(run) else 1)

    def _cost_per_point(self, expressions: Sequence[Expr], dim: int, lanes: float) -> float:
        strided = sum(
            abs(self.addresses[x].step(dim)) > 1
            for x in expressions
            if isinstance(x, Access) and x in self.addresses
        )
        gathered = sum(_gathers_along(x, dim) for x in expressions)
        return operation_count(expressions) / lanes + (strided + gathered) * costs.GATHER_CYCLES

    def _product_cost(self, dim: int, lanes: float) -> float:
        assert isinstance(self.stage.core, Product)
        extents = self.stage.extents
        reduced = range(self.stage.rank, len(extents))
        cost = math.prod(extents) / lanes / self._multiply_adds
        for factor in self.stage.core.factors:
            address = self.addresses.get(factor)
            lies_along_sum = address is None or any(address.step(d) == 1 for d in reduced)
            if dim not in factor.dims:
                rate = 0 if lies_along_sum else costs.TRANSPOSE_CYCLES
            elif factor.buffer.memory in self.invariants:
                # It is packed once, before the loop.
                rate = 0
            elif address is None or address.step(dim) == 1:
                rate = costs.PACK_CYCLES
            else:
                rate = costs.TRANSPOSE_CYCLES if lies_along_sum else costs.GATHER_CYCLES
            cost += rate * math.prod(extents[d] for d in factor.dims)
        return cost

    def _cost(self, order: Sequence[int]) -> float:
        stage, dim = self.stage, order[-1]
        lanes = self._lanes_used(order)
        points = math.prod(stage.extents)
        outputs = math.prod(stage.extents[: stage.rank]) if stage.core else points
        if dim < stage.rank or not stage.core:
            cost = outputs * self._cost_per_point(self.outer, dim, lanes)
        else:
            cost = outputs * (operation_count(self.outer) + costs.HORIZONTAL_CYCLES)
        cost += outputs * costs.GATHER_CYCLES * sum(dim != wanted for wanted in self.wanted)
        if isinstance(stage.core, Product):
            return cost + self._product_cost(dim, lanes)
        return cost + points * self._cost_per_point(self.inner, dim, lanes)

    def choose(self, candidates: Sequence[int]) -> None:
        stage = self.stage
        base = self._base_order()
        if not stage.core:
            # A scatter's updates meet in row-major order, and whole rows are best moved at once.
            base = [*range(stage.rank, len(base)), *(dim for dim in base if dim < stage.rank)]
        if isinstance(stage.core, Product):
            # Each matrix of a batch is then in one piece.
            left, right = (x.dims for x in stage.core.factors)
            base.sort(key=lambda dim: not (dim < stage.rank and dim in left & right))
        orders = [
            [*(d for d in base if d != dim), dim] for dim in reversed(base) if dim in candidates
        ]
        stage.order = tuple(
            min(orders, key=self._cost) if len(orders) > 1 else (orders or [base])[0]
        )
        for access in stage.accesses:
            if not _is_fixed(access.buffer):
                self._fix_for(access)

    def _fix_for(self, access: Access) -> None:
        stage = self.stage
        loops = list(stage.order)
        if isinstance(stage.core, Product) and access in stage.core.factors:
            # A factor is read along the vectors if it has their dim, and else along the sum.
            columns = {stage.order[-1]}
            if columns <= access.dims and stage.extents[stage.order[-1]] < 4 * self.lanes:
                # Too short for a tile by itself, it can merge with the factor's other own dims.
                columns = access.dims.difference(
                    *(x.dims for x in stage.core.factors if x is not access)
                )
            loops.sort(key=lambda dim: (dim in columns, dim >= stage.rank))
        elif (
            not isinstance(access, Store)
            and stage.order[-1:]
            and stage.order[-1] not in access.dims
        ):
            return

        def depth(dim: int) -> int:
            if dim == 0 and access.buffer.memory in self.stepped:
                return -2
            return max((loops.index(d) for d in access.index[dim].dims if d >= 0), default=-1)

        _fix(access.buffer, sorted(range(len(access.index)), key=depth))


def as_reduction(product: Product) -> Reduction:
    dtype = product.dtype
    factors = tuple(x if x.dtype == dtype else Apply(dtype, (x,), "cast") for x in product.args)
    return Reduction(dtype, (Apply(dtype, factors, "mul"),), "add", is_dot=True)


def _vector_candidates(stage: Stage, target: Target) -> Sequence[int]:
    if convolution := as_winograd(stage, target):
        return [convolution.column]
    core = stage.core
    if isinstance(core, Ordering):
        return [stage.rank]
    if isinstance(core, GroupedProduct):
        return [dim for dim in range(stage.rank) if dim not in (core.groups, core.rows)]
    if isinstance(core, Product):
        left, right = (x.dims & set(range(stage.rank)) for x in core.factors)
        if left - right and right - left and is_float(core.dtype) and stage.extents[stage.rank :]:
            return sorted(left ^ right)
        # Without rows and columns nothing is reused, so there is nothing to tile for.
        core = stage.core = as_reduction(core)
    return range(len(stage.extents) if core and not core.running else stage.rank)


def _is_free_move(store: Store) -> bool:
    value = store.args[0]
    is_free = isinstance(value, Literal) or (
        isinstance(value, Load) and not _is_fixed(value.buffer)
    )
    return is_free and not _is_fixed(store.buffer)


def choose_layouts(steps: list[Step], external: Sequence[Buffer], target: Target) -> None:
    flat = list(all_steps(steps))
    slices = [x for step in flat if isinstance(step, Repeat) for x in step.slices]
    buffers = dict.fromkeys([*external, *slices, *(x for step in flat for x, _ in uses(step))])
    for buffer in buffers:
        owner = buffer.layout_owner
        is_row_major = buffer.order == tuple(range(len(buffer.shape)))
        if is_row_major or sum(length > 1 for length in owner.shape) < 2:
            owner.pinned()
            while owner.alias_of is not None:
                owner = owner.alias_of.layout_owner.pinned()
    # The dim that a loop steps through goes outermost, so that each step is contiguous.
    stepped = {x.step_of.memory for x in slices if x.step_of}
    readers: dict[Buffer, list[tuple[Stage, Access]]] = {}
    for step in flat:
        if isinstance(step, Stage) and not isinstance(step.core, Product):
            for load in step.accesses:
                if not isinstance(load, Store):
                    readers.setdefault(load.buffer, []).append((step, load))
    invariants: dict[Step, Set[Buffer]] = {}
    for step in flat:
        if isinstance(step, Repeat | RepeatWhile):
            invariants |= dict.fromkeys(step.bodies[0], invariants_of(step))

    # A fill, or a copy between free buffers, suits any layout, so it waits until one is fixed.
    waiting: dict[Buffer, list[Stage]] = {}

    def choose(first: Stage) -> None:
        ready = [first]
        while ready:
            stage = ready.pop()
            if not stage.order:
                chooser = _Chooser(stage, target, stepped, readers, invariants.get(stage, set()))
                chooser.choose(_vector_candidates(stage, target))
                owners = [x.buffer.layout_owner for x in stage.accesses if _is_fixed(x.buffer)]
                ready += [other for owner in owners for other in waiting.pop(owner, ())]

    stages = [step for step in flat if isinstance(step, Stage)]
    for stage in stages if target.multiprocessors else ():
        for factor in large_factors(stage, target):
            if not _is_fixed(factor.buffer) and factor.buffer.layout_owner not in stepped:
                _fix(factor.buffer, order_of_factor(stage, factor))
    for stage in stages:
        if stage.core or not all(map(_is_free_move, stage.stores)):
            choose(stage)
        else:
            for access in stage.accesses:
                waiting.setdefault(access.buffer.layout_owner, []).append(stage)
    for stage in stages:
        choose(stage)
    for buffer in buffers:
        if not _is_fixed(buffer):
            buffer.layout_owner.pinned()
