"""Loop nests for elementwise stages."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

from ngraph.ir.lengths import is_open
from ngraph.schedule.geometry import size_of
from ngraph.schedule.ir import Apply, Expr, Load
from ngraph.schedule.target import Target
from ngraph.util.dtypes import INT32, is_half
from ngraph_cpu.casts import cast
from ngraph_cpu.code import Value
from ngraph_cpu.point import Point, ramp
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
    if is_open(extent):
        return _open_loop(point, (dim, extent), width, body, carried)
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


def _open_loop(
    point: Point, loop: tuple[int, int], width: int, body: Body, carried: Sequence[Value]
) -> list[Value]:
    """Whole vectors, and then one whose lanes beyond the length are masked."""
    (dim, extent), code = loop, point.frame.code

    def whole(i: Value, own: list[Value]) -> Sequence[Value] | None:
        return body(point.moved(dim, i, width), own)

    if width == 1:
        return code.loop(0, extent, 1, whole, carried)
    rest = (end := code.integer(extent)).binary("urem", width)
    carried = code.loop_if_any(0, end := end - rest, width, whole, carried)

    def last() -> Sequence[Value] | None:
        count = rest.convert("trunc", INT32)
        mask = ramp(count, width) < count.splat(width)
        return body(replace(point.moved(dim, end, width), mask=mask), list(carried))

    return code.when(rest > 0, last, carried)


def blocks(point: Point, loops: Loops, size: int, body: Callable[[Point, int], None]) -> None:
    """Call `body(first point, length)` over `loops`, for blocks of up to `size` of the last."""
    if not loops or not is_open(loops[-1][1]):
        nest(
            point, loops, size, lambda p, _: body(Point(p.frame, p.position), p.width), splits=False
        )
        return
    code, (dim, extent) = point.frame.code, loops[-1]

    def row(p: Point, _: list[Value]) -> None:
        code.in_parts(
            extent, size, lambda at, n: body(Point(p.frame, p.position).moved(dim, at), n)
        )

    nest(point, loops[:-1], 1, row)


def emit_stage(point: Point, extents: Sequence[int], target: Target) -> None:
    """The loops of an elementwise stage, over `extents` from `point` on."""
    stage = point.frame.stage
    loops = [(dim, extents[dim]) for dim in stage.order]
    ordered = [loop for loop in loops if loop[0] >= stage.rank]
    emit_elementwise(point, ordered, point.frame.merged(loops[len(ordered) :]), target)


def emit_elementwise(point: Point, ordered: Loops, loops: Loops, target: Target) -> None:
    stores = point.frame.stage.stores
    lanes = target.lanes(stores[0].dtype)
    # Only independent dims may share a vector.
    outer, inner = [*ordered, *loops[:-1]], loops[-1:]

    def row(p: Point, _: list[Value]) -> None:
        if outer:
            prefetch_rows(point, p, outer[-1], inner, target)
        nest(p, inner, lanes, lambda q, _: q.store_all(), stores)

    def plainly() -> None:
        nest(point, outer, 1, row, stores if not inner else ())

    if ordered or not _transpose(point, loops, min(lanes, 8), plainly):
        plainly()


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


def _transpose(point: Point, loops: Loops, size: int, plainly: Callable[[], None]) -> bool:
    """Emit a copy that transposes as shuffles of square blocks, if the stage is such a copy."""
    store, *others = point.frame.stage.stores
    load, *indirect = store.args
    if isinstance(load, Apply) and load.function == "cast" and is_half(load.args[0].dtype):
        [load] = load.args
    if (
        others
        or indirect
        or not isinstance(load, Load)
        or load.args
        or load.guards
        or store.dtype.itemsize < 4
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
            )
            for row in range(rows)
        ]
        vectors = [cast(vector, store.dtype).padded(size) for vector in vectors]
        vectors = _transposed(vectors + [vectors[0].like(0)] * (size - rows))
        for column, vector in enumerate(vectors[:columns]):
            place = code.offset(end, store.dtype, column * target.step(across[0]))
            code.store(place, vector if rows == size else vector.shuffle(range(rows)))

    def side(start: Point, loop: tuple[int, int], body: Callable[[Point, int], None]) -> None:
        if not is_open(loop[1]):
            return blocks(start, [loop], size, body)
        # The last block overlaps the one before it.
        last = code.integer(loop[1]) - size
        code.loop(
            0,
            loop[1],
            size,
            lambda i, _: body(start.moved(loop[0], i.intrinsic("smin", last)), size),
        )
        return None

    def plane(corner: Point, _: list[Value]) -> None:
        side(corner, down, lambda p, rows: side(p, across, lambda q, n: block(q, n, rows)))

    def in_blocks() -> None:
        nest(point, [loop for loop in loops if loop not in (across, down)], 1, plane)

    if tests := [code.integer(n) > size - 1 for _, n in (across, down) if is_open(n)]:
        code.branch(tests[0] & tests[-1], in_blocks, plainly)
    else:
        in_blocks()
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


def cut_of(loops: Loops, most: int) -> int:
    """The outermost loop within which there is a fixed number of steps, up to `most`."""
    sizes = (size_of(loops[n + 1 :]) for n in range(len(loops)))
    return next(n for n, size in enumerate(sizes) if not is_open(size) and size <= most)
