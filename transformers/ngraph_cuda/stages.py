"""How threads share out the stages that are not products."""

import math
from collections.abc import Sequence

from ngraph.ir.lengths import typical
from ngraph.ir.scalar_functions import neutral_element
from ngraph.schedule.geometry import Geometry, size_of
from ngraph.schedule.ir import Buffer, Reduction
from ngraph.util.dtypes import FLOAT64, DType, is_float
from ngraph_cuda.point import Point
from ngraph_cuda.source import THREADS, WARP, Loops, literal, type_name
from ngraph_cuda.target import busy_blocks
from ngraph_cuda.transposes import emit_transpose, find_transpose

_MOST_BLOCKS = 2**20


def _power_of_two_above(n: int) -> int:
    return 1 << max(n - 1, 0).bit_length()


def loops_of(geometry: Geometry, extents: Sequence[int]) -> tuple[Loops, Loops]:
    """The independent loops of a stage, and those that run in order."""
    stage = geometry.stage
    independent, ordered = (
        geometry.merged((d, extents[d]) for d in stage.order if (d >= stage.rank) == is_ordered)
        for is_ordered in (False, True)
    )
    return independent, ordered


def accumulator(reduction: Reduction) -> DType:
    is_rounded = is_float(reduction.dtype) and reduction.function in ("add", "mul")
    return FLOAT64 if is_rounded else reduction.dtype


class StageCode:
    """A stage over `extents` from `origin` on.

    `block` names the number of the block, if the stage may have as many as it likes. Otherwise
    one block does it all.
    """

    def __init__(self, origin: Point, extents: Sequence[int], block: str | None) -> None:
        self._origin, self._block, self._body = origin, block, origin.body
        self._stage, self._busy = origin.geometry.stage, busy_blocks(origin.body.target)
        self._independent, self._ordered = loops_of(origin.geometry, extents)
        self.blocks = 1

    def emit(self) -> int:
        """Gives the number of blocks."""
        core = self._stage.core
        if isinstance(core, Reduction) and core.running and self._suits_warps():
            self.scan()
        elif isinstance(core, Reduction):
            self._reduce(core)
        elif self._block and (own := find_transpose(self._origin.geometry, self._body.target)):
            first, step = self._share(tiles := math.prod(own.counts), 1)
            with self._body.loop(first, tiles, step) as number:
                emit_transpose(self._origin, own, number)
        else:
            self._elementwise()
        return self.blocks

    def _share(self, items: int, per_block: int) -> tuple[str, int]:
        """The first item of this block, and the distance to its next."""
        if self._block is None:
            return "0", per_block
        self.blocks = min(-(-items // per_block), _MOST_BLOCKS)
        return f"{self._block} * {per_block}", self.blocks * per_block

    def _elementwise(self) -> None:
        loops, ordered = self._independent, self._ordered
        width = 1 if ordered else self._origin.widest(self._stage.stores, loops)
        items = size_of(loops) // width
        first, step = self._share(items, THREADS)
        with self._body.loop(f"{first} + thread", items, step) as item:
            point = self._origin.at(item, loops, width)
            if not ordered:
                point.store_all()
                return
            with self._body.loop(0, size_of(ordered)) as update:
                point.at(update, ordered).store_all()

    def _suits_warps(self) -> bool:
        """Whether a running sum is better made by a warp for each line than by a thread."""
        terms, lines = (typical(size_of(x)) for x in (self._ordered, self._independent))
        if terms < max(min(WARP // 2, self._body.target.task_work // 8), 2):
            return False
        address = self._origin.geometry.addresses[self._stage.stores[0]]
        is_in_order = abs(address.step(self._ordered[-1][0])) == 1
        return is_in_order or lines < WARP * (self._busy if self._block else 1)

    def scan(self, totals: Buffer | None = None, only_totals: bool = False) -> None:
        """A running sum. `totals` has, or gets, the sum of each part of each line."""
        body, reduction, terms = self._body, self._stage.core, size_of(self._ordered)
        assert isinstance(reduction, Reduction)
        type_, parts = type_name(accumulator(reduction)), totals.shape[1] if totals else 1
        warps, length = size_of(self._independent) * parts, -(-terms // parts)
        start, step = self._share(warps, THREADS // WARP)
        lane = body.let("I", f"thread % {WARP}")
        add = f"[]({type_} x, {type_} y) {{ return f_add(x, y); }}"
        with body.loop(f"{start} + thread / {WARP}", warps, step) as warp:
            number, part = body.digits(warp, [size_of(self._independent), parts])
            line, carried = self._origin.at(number, self._independent), body.let(type_, "{}")
            if totals and not only_totals:
                with body.loop(lane, part, WARP) as n:
                    earlier = f"{body.arrays[totals]}[{warp} - {part} + {n}]"
                    body.add(f"{carried} = f_add({carried}, {earlier});")
                body.add(f"{carried} = reduce_in_warp<{WARP}>({carried}, {add});")
            stop = body.let("I", f"f_min<I>(({part} + 1) * {length}, {terms})")
            with body.loop(f"{part} * {length}", stop, WARP) as first:
                term, total = body.let("I", f"{first} + {lane}"), body.let(type_, "{}")
                with body.block(f"if ({term} < {stop})"):
                    [value] = line.at(term, self._ordered).evaluate(reduction.args)
                    body.add(f"{total} = cast<{type_}>({value});")
                body.add(f"{total} = f_add({carried}, running_sum_in_warp({total}));")
                body.add(f"{carried} = from_lane({total}, {WARP - 1});")
                if not only_totals:
                    with body.block(f"if ({term} < {stop})"):
                        self._finish(line.at(term, self._ordered), reduction, total)
            if totals and only_totals:
                body.add(f"if (!{lane}) {body.arrays[totals]}[{warp}] = {carried};")

    def _finish(self, point: Point, reduction: Reduction, total: str) -> None:
        type_ = type_name(reduction.dtype)
        point.set_reduced([self._body.let(type_, f"cast<{type_}>({total})")])
        point.store_all()

    def _team_size(self, terms: int, is_along_terms: bool) -> int:
        """How many threads work on one result."""
        results, terms = typical(size_of(self._independent)), typical(terms)
        wanted = THREADS * (self._busy if self._block else 1)
        if is_along_terms:
            is_long = terms >= 2 * THREADS and results * WARP < wanted
            return THREADS if is_long else min(_power_of_two_above(terms), WARP)
        # Eight neighbouring results still use all of the least that memory gives at a time.
        most = THREADS // min(_power_of_two_above(results), 8)
        return min(_power_of_two_above(min(wanted // results, terms // 4)), most)

    def _reduce(self, reduction: Reduction) -> None:
        body, loops, ordered = self._body, self._independent, self._ordered
        dtype = accumulator(reduction)
        type_, function = type_name(dtype), f"f_{reduction.function}"
        is_along_terms = (
            bool(ordered)
            and not reduction.running
            and (not loops or self._stage.order[-1] >= self._stage.rank)
        )
        width = self._origin.widest(reduction.args, ordered) if is_along_terms else 1
        results, terms = size_of(loops), size_of(ordered) // width
        size = 1 if reduction.running else self._team_size(terms, is_along_terms)
        teams = THREADS // size
        team, member = (
            (f"thread / {size}", f"thread % {size}")
            if is_along_terms
            else (f"thread % {teams}", f"thread / {teams}")
        )

        start, step = self._share(results, teams)
        with body.loop(start, results, step) as first:
            result = body.let("I", f"{first} + {team}")
            point = self._origin.at(result, loops)
            total = body.let(type_, literal(neutral_element(reduction.function, dtype), dtype))
            with (
                body.block(f"if ({result} < {results})"),
                body.loop(member, terms, size, unroll=4) as number,
            ):
                term = point.at(number, ordered, width)
                for lane in range(width):
                    [value] = term.evaluate(reduction.args, lane)
                    body.add(f"{total} = {function}({total}, cast<{type_}>({value}));")
                if reduction.running:
                    self._finish(term, reduction, total)
            if reduction.running:
                return
            combine = f"[]({type_} x, {type_} y) {{ return {function}(x, y); }}"
            count, pitch = (size // WARP, WARP) if is_along_terms else (size, teams)
            if is_along_terms and size > 1:
                body.add(f"{total} = reduce_in_warp<{min(size, WARP)}>({total}, {combine});")
            if count > 1:
                arguments = f"{total}, {combine}, {member} == 0, {body.reduction_memory(dtype)}"
                body.add(f"{total} = reduce_in_block<{count}, {pitch}>({arguments});")
            with body.block(f"if ({result} < {results} && {member} == 0)"):
                self._finish(point, reduction, total)
