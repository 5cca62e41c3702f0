"""Stable sorting of rows, by unsigned keys that rise in the wanted order."""

from collections.abc import Sequence

import numpy as np

from ngraph.schedule.ir import Ordering
from ngraph.schedule.target import Target
from ngraph.util.alignment import aligned
from ngraph.util.dtypes import INT64, computed_in
from ngraph_cpu.casts import cast
from ngraph_cpu.code import Code, Value, bound_of
from ngraph_cpu.nests import nest
from ngraph_cpu.point import Point

# Up to so many results, insertion is quicker than the passes of a radix sort.
_MOST_INSERTED = 64
_RADIX = 256


def _key(x: Value, is_falling: bool) -> Value:
    size = max(x.dtype.itemsize, 4)
    signed, unsigned, sign = np.dtype(f"i{size}"), np.dtype(f"u{size}"), -(2 ** (8 * size - 1))
    if x.dtype.kind in "ub":
        key = cast(x, unsigned).convert("bitcast", signed)
    elif x.dtype.kind == "i":
        key = cast(x, signed) ^ sign
    else:
        # Adding 0 makes the two zeros equal.
        x = cast(x, computed_in(x.dtype)) + 0
        bits = x.convert("bitcast", signed)
        key = (bits ^ (bits >> 8 * size - 1 | sign)).where(x.compare("ne", x), -1)
    return (key ^ -1 if is_falling else key).convert("bitcast", unsigned)


class _Array:
    def __init__(self, code: Code, start: str, dtype: np.dtype[np.generic]) -> None:
        self.code, self.start, self.dtype = code, start, dtype

    def __getitem__(self, position: Value | int) -> Value:
        return self.code.load(self.code.offset(self.start, self.dtype, position), self.dtype)

    def __setitem__(self, position: Value | int, value: Value) -> None:
        self.code.store(self.code.offset(self.start, self.dtype, position), value)


def _insertion_sort(keys: _Array, length: int, order: _Array, count: int) -> None:
    """Keep the `count` least so far, which most keys do not get into."""
    code = keys.code
    best = _Array(code, code.allocate("best", keys.dtype, count + 1), keys.dtype)
    gap = _Array(code, code.allocate("gap", INT64, 1), INT64)
    # The list starts at 1, after a key that stops every search.
    best[0] = code.constant(0, keys.dtype)

    def insert(i: Value) -> None:
        gap[0] = i.intrinsic("smin", count - 1)
        with code.while_true(lambda: keys[i] < best[gap[0]]):
            at = gap[0]
            best[at + 1], order[at], gap[0] = best[at], order[at - 1], at - 1
        best[gap[0] + 1], order[gap[0]] = keys[i], i

    code.loop(0, count, 1, lambda i, _: insert(i))
    if count != length:
        code.loop_if_any(
            count, length, 1, lambda i, _: code.branch(keys[i] < best[count], lambda: insert(i))
        )


def _radix_sort(keys: _Array, positions: _Array, length: int, order: _Array, count: int) -> None:
    """A pass for each byte, between the two halves of `keys` and of `positions`."""
    code = keys.code
    starts = _Array(code, code.allocate("starts", INT64, _RADIX), INT64)

    def one_pass(shift: Value, carried: list[Value]) -> list[Value]:
        [source], target = carried, code.integer(length) - carried[0]

        def digit(i: Value | int) -> Value:
            return cast(keys[source + i] >> cast(shift, keys.dtype) & _RADIX - 1, INT64)

        def tally(i: Value, _: list[Value]) -> None:
            own = digit(i)
            starts[own] += 1

        def accumulate(own: Value, total: list[Value]) -> list[Value]:
            size, starts[own] = starts[own], total[0]
            return [total[0] + size]

        def move(i: Value, _: list[Value]) -> None:
            own = digit(i)
            place = starts[own]
            starts[own] = place + 1
            keys[place], positions[place] = keys[source + i], positions[source + i]

        def distribute() -> None:
            code.loop(0, _RADIX, 1, accumulate, [target])
            code.loop(0, length, 1, move)

        code.fill(starts.start, code.constant(0, INT64, 4), _RADIX)
        code.loop(0, length, 1, tally)
        differ = starts[digit(0)] < length
        code.branch(differ, distribute)
        return [source.where(differ, target)]

    code.loop(0, length, 1, lambda i, _: positions.__setitem__(i, i))
    [last] = code.loop(0, 8 * keys.dtype.itemsize, 8, one_pass, [code.integer(0)])
    code.loop(0, count, 1, lambda i, _: order.__setitem__(i, positions[last + i]))


def emit_sort(point: Point, extents: Sequence[int], scratch: str, target: Target) -> int:
    """The loops of a stage with an `Ordering`. Gives the bytes of `scratch` that they need."""
    stage, code = point.frame.stage, point.frame.code
    core, length = stage.core, extents[-1]
    assert isinstance(core, Ordering)
    dtype = np.dtype(f"u{max(core.args[0].dtype.itemsize, 4)}")
    keys, is_short = _Array(code, scratch, dtype), bound_of(core.count) <= _MOST_INSERTED
    key_bytes = aligned((1 if is_short else 2) * length * dtype.itemsize)

    def make_keys(p: Point, _: list[Value]) -> None:
        [x] = p.evaluate(core.args)
        place = code.offset(scratch, dtype, p.position[stage.rank])
        code.store(place, _key(x.splat(p.width), core.is_falling), p.mask)

    def row(p: Point, _: list[Value]) -> None:
        nest(p, [(stage.rank, length)], target.lanes(dtype), make_keys, core.args)
        order = _Array(code, p.pointer(stage.stores[0]), INT64)
        if is_short:
            _insertion_sort(keys, length, order, core.count)
        else:
            positions = _Array(code, code.offset(scratch, INT64, key_bytes // 8), INT64)
            _radix_sort(keys, positions, length, order, core.count)

    nest(point, [(dim, extents[dim]) for dim in stage.order[:-1]], 1, row)
    return key_bytes + (0 if is_short else 2 * length * INT64.itemsize)
