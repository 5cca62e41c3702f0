"""Loop nests for elementwise stages and reductions."""

import math
from collections.abc import Callable, Sequence

from ngraph.ir.scalar_functions import neutral_element
from ngraph.schedule.ir import Expr, Load, Reduced, Reduction
from ngraph.schedule.layout import operation_count
from ngraph.schedule.target import Target
from ngraph.util.dtypes import FLOAT32, FLOAT64, is_float
from ngraph_cpu import scalar
from ngraph_cpu.casts import cast
from ngraph_cpu.code import Value
from ngraph_cpu.point import Point
from ngraph_cpu.prefetch import prefetch_rows

_WIDEST_REGISTER = 16

Loops = Sequence[tuple[int, int]]
Body = Callable[[Point, list[Value]], Sequence[Value] | None]


def nest(
    point: Point,
    loops: Loops,
    width: int,
    body: Body,
    needs: Sequence[Expr] = (),
    carried: Sequence[Value] = (),
    splits: bool = True,
) -> list[Value]:
    """Run `body` over `(dim, extent)` loops, the last in vectors of `width` and shorter ones."""
    if not loops:
        return list(body(point, list(carried)) or ())
    (dim, extent), inner = loops[0], loops[1:]
    code = point.frame.code
    if inner:
        return code.loop(
            0,
            extent,
            1,
            lambda i, c: nest(point.moved(dim, i), inner, width, body, needs, c, splits),
            carried,
        )
    point = point.moved(dim, 0)
    point.hoist(needs, [dim])
    whole = extent - extent % width
    if whole:
        carried = code.loop(
            0, whole, width, lambda i, c: body(point.moved(dim, i, width), c), carried
        )
    while whole < extent:
        # LLVM makes poor code for a vector of several registers unless its width is a power of 2.
        rest = extent - whole
        rest = 2 ** int(math.log2(rest)) if rest > _WIDEST_REGISTER and splits else rest
        carried = body(point.moved(dim, whole, rest), list(carried)) or ()
        whole += rest
    return list(carried)


def emit_stage(point: Point, extents: Sequence[int], target: Target) -> None:
    """The loops of a stage that is not a product, over `extents` from `point` on."""
    stage = point.frame.stage
    if isinstance(stage.core, Reduction):
        _emit_reduction(point, extents, stage.core, target)
        return
    loops = [(dim, extents[dim]) for dim in stage.order]
    ordered = [loop for loop in loops if loop[0] >= stage.rank]
    emit_elementwise(point, ordered, point.frame.merged(loops[len(ordered) :]), target)


def emit_elementwise(point: Point, ordered: Loops, loops: Loops, target: Target) -> None:
    stores = point.frame.stage.stores
    lanes = target.lanes(stores[0].dtype)
    if not ordered and _transpose(point, loops, min(lanes, 8)):
        return
    # Only independent dims may share a vector.
    outer, inner = [*ordered, *loops[:-1]], loops[-1:]

    def row(p: Point, _: list[Value]) -> None:
        if outer:
            prefetch_rows(point, p, outer[-1], inner, target)
        nest(p, inner, lanes, lambda q, _: q.store_all(), stores)

    nest(point, outer, 1, row, stores if not inner else ())


def emit_scatter_shard(point: Point, shard: Value, shards: int, target: Target) -> None:
    """The updates of a scatter that go to the rows of one of `shards`, in their order."""
    stage, code = point.frame.stage, point.frame.code
    [store] = stage.stores
    loops = [(dim, stage.extents[dim]) for dim in stage.order]
    listed = [loop for loop in loops if loop[0] >= stage.rank]
    row = point.frame.merged(loops[len(listed) :])

    def is_own(index: Value) -> Value:
        return index.binary("urem", shards).compare("eq", shard)

    def update(p: Point, _: list[Value]) -> None:
        def write() -> None:
            nest(p, row, target.lanes(store.dtype), lambda q, _: q.store_all(), [store])

        prefetch_rows(point, p, listed[-1], row, target, is_own)
        code.branch(is_own(*p.evaluate(store.args[1:])), write)

    nest(point, listed, 1, update)


def _transpose(point: Point, loops: Loops, size: int) -> bool:
    """Emit a copy that transposes as shuffles of square blocks, if the stage is such a copy."""
    store, *others = point.frame.stage.stores
    load, *indirect = store.args
    if (
        others
        or indirect
        or not isinstance(load, Load)
        or load.args
        or load.guards
        or load.dtype.itemsize < 4
    ):
        return False
    source, target = point.frame.addresses[load], point.frame.addresses[store]
    across = next((loop for loop in loops if source.step(loop[0]) == 1), None)
    down = next((loop for loop in loops if target.step(loop[0]) == 1), None)
    if across is None or down is None or across == down or min(across[1], down[1]) < 3:
        return False
    code = point.frame.code

    def block(corner: Point, columns: int, rows: int) -> None:
        start, end = corner.pointer(load), corner.pointer(store)
        vectors = [
            code.load(
                code.offset(start, load.dtype, row * source.step(down[0])), load.dtype, columns
            ).padded(size)
            for row in range(rows)
        ]
        vectors = _transposed(vectors + [vectors[0].like(0)] * (size - rows))
        for column, vector in enumerate(vectors[:columns]):
            place = code.offset(end, load.dtype, column * target.step(across[0]))
            code.store(place, vector if rows == size else vector.shuffle(range(rows)))

    def strip(p: Point, _: list[Value]) -> None:
        corner = Point(p.frame, p.position)
        nest(corner, [across], size, lambda q, _: block(q, q.width, p.width))

    nest(point, [*(loop for loop in loops if loop not in (across, down)), down], size, strip)
    return True


def _transposed(rows: list[Value]) -> list[Value]:
    """Each round swaps one bit of the row number with that bit of the lane number."""
    size = len(rows)
    bit = size // 2
    while bit:
        low = [size + lane - bit if lane & bit else lane for lane in range(size)]
        high = [lane + bit for lane in low]
        rows = [
            rows[row & ~bit].shuffle(high if row & bit else low, rows[row | bit])
            for row in range(size)
        ]
        bit //= 2
    return rows


def _emit_reduction(
    point: Point, extents: Sequence[int], reduction: Reduction, target: Target
) -> None:
    frame = point.frame
    stage, code = frame.stage, frame.code
    outer = frame.merged((dim, extents[dim]) for dim in stage.order if dim < stage.rank)
    inner = frame.merged((dim, extents[dim]) for dim in stage.order if dim >= stage.rank)
    across_results = not inner or stage.order[-1] < stage.rank or reduction.running
    dtype = (
        FLOAT64
        if is_float(reduction.dtype) and reduction.function in ("add", "mul")
        else reduction.dtype
    )
    neutral = neutral_element(reduction.function, dtype)
    results = [expr for expr in stage.expressions if isinstance(expr, Reduced)]
    # Several accumulators hide the latency of a step, unless the operand already does.
    width = target.lanes(FLOAT32) * (2 if operation_count(stage.expressions) < 16 else 1)
    if across_results and operation_count(stage.expressions) < 8:
        # Rows are then read in long runs, which the hardware prefetches.
        width = target.lanes(FLOAT32) * target.registers // 4
    if not across_results:
        width = min(width, 2 ** math.ceil(math.log2(inner[-1][1])))

    def combine(x: Value, y: Value) -> Value:
        return scalar.apply(reduction.function, [x, y], dtype)

    def finish(p: Point, total: Value) -> None:
        p.known.update(dict.fromkeys(results, cast(total, reduction.dtype)))
        p.store_all()

    def accumulate(p: Point, carried: list[Value]) -> list[Value]:
        [total], [term] = carried, p.evaluate(reduction.args)
        total = combine(total, cast(term, dtype).splat(p.width).padded(total.width, neutral))
        if reduction.running:
            finish(p, total)
        return [total]

    def one_result(p: Point, _: list[Value]) -> None:
        start = code.constant(neutral, dtype, p.width if across_results else width)
        [total] = nest(
            p, inner, 1 if across_results else width, accumulate, reduction.args, [start]
        )
        while total.width > p.width:
            lanes = range(total.width)
            total = combine(
                total.shuffle(lanes[: total.width // 2]), total.shuffle(lanes[total.width // 2 :])
            )
        if not reduction.running:
            finish(p, total)

    nest(point, outer, width if across_results else 1, one_result)
