"""How threads share out the stages that are not products."""

from collections.abc import Sequence

from ngraph.ir.lengths import typical
from ngraph.ir.scalar_functions import neutral_element
from ngraph.schedule.ir import Reduction
from ngraph.util.dtypes import FLOAT64, is_float
from ngraph_cuda.point import Point
from ngraph_cuda.source import THREADS, WARP, literal, size_of, type_name

# Enough blocks to keep a large device busy.
BUSY_BLOCKS = 256
_MOST_BLOCKS = 2**20


def _power_of_two_above(n: int) -> int:
    return 1 << max(n - 1, 0).bit_length()


class StageCode:
    """A stage over `extents` from `origin` on.

    `block` names the number of the block, if the stage may have as many as it likes. Otherwise
    one block does it all.
    """

    def __init__(self, origin: Point, extents: Sequence[int], block: str | None) -> None:
        self._origin, self._block, self._body = origin, block, origin.body
        self._stage = stage = origin.geometry.stage
        self._independent, self._ordered = (
            origin.geometry.merged(
                (d, extents[d]) for d in stage.order if (d >= stage.rank) == is_ordered
            )
            for is_ordered in (False, True)
        )
        self.blocks = 1
        if isinstance(stage.core, Reduction):
            self._reduce(stage.core)
        elif self._scatters_rows():
            self._scatter_rows()
        else:
            self._elementwise()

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

    def _scatters_rows(self) -> bool:
        if self._block is None or size_of(self._ordered) <= WARP:
            return False
        [store] = self._stage.stores
        varies_in = self._origin.geometry.dims[store.args[1]]
        is_narrow = size_of(self._independent) < BUSY_BLOCKS * WARP
        return is_narrow and varies_in.isdisjoint(range(self._stage.rank))

    def _scatter_rows(self) -> None:
        """Each row has one warp that owns it and makes its updates in order, with no atomics."""
        body, origin, updates = self._body, self._origin, size_of(self._ordered)
        per_block = THREADS // WARP
        self.blocks = min(-(-typical(updates) // (4 * per_block)), BUSY_BLOCKS // 2)
        warp = body.let("I", f"{self._block} * {per_block} + thread / {WARP}")
        lane = body.let("I", f"thread % {WARP}")
        with body.loop(0, updates, WARP) as first:
            is_own = body.let("bool", "false")
            with body.block(f"if ({first} + {lane} < {updates})"):
                [row] = origin.at(f"{first} + {lane}", self._ordered).evaluate(
                    self._stage.stores[0].args[1:]
                )
                # An odd count also spreads rows that are a power of two apart.
                body.add(f"{is_own} = U({row}) % {self.blocks * per_block - 1} == {warp};")
            with body.block(f"for (u32 own = __ballot_sync(~0u, {is_own}); own; own &= own - 1)"):
                point = origin.at(f"{first} + __ffs(own) - 1", self._ordered)
                with body.loop(lane, size_of(self._independent), WARP) as item:
                    point.at(item, self._independent).store_all()

    def _team_size(self, terms: int, is_along_terms: bool) -> int:
        """How many threads work on one result."""
        results, terms = typical(size_of(self._independent)), typical(terms)
        wanted = THREADS * (BUSY_BLOCKS if self._block else 1)
        if is_along_terms:
            is_long = terms >= 2 * THREADS and results * WARP < wanted
            return THREADS if is_long else min(_power_of_two_above(terms), WARP)
        # Eight neighbouring results still use all of the least that memory gives at a time.
        most = THREADS // min(_power_of_two_above(results), 8)
        return min(_power_of_two_above(min(wanted // results, terms // 4)), most)

    def _reduce(self, reduction: Reduction) -> None:
        body, loops, ordered = self._body, self._independent, self._ordered
        dtype = (
            FLOAT64
            if is_float(reduction.dtype) and reduction.function in ("add", "mul")
            else reduction.dtype
        )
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

        def finish(point: Point, total: str) -> None:
            point.set_reduced(
                [
                    body.let(
                        type_name(reduction.dtype), f"cast<{type_name(reduction.dtype)}>({total})"
                    )
                ]
            )
            point.store_all()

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
                    finish(term, total)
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
                finish(point, total)
