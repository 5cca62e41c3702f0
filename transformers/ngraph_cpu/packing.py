"""Copying a part of a product's factor to scratch memory, in the order that its tiles read."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from ngraph.ir.affine import Affine
from ngraph.ir.lengths import is_open
from ngraph.schedule.ir import Apply, Buffer, Expr, Literal, Load, Stage, Store
from ngraph.schedule.target import Target
from ngraph.util.dtypes import FLOAT32, UINT32, DType
from ngraph_cpu.code import Code, bound_of
from ngraph_cpu.microkernel import Term
from ngraph_cpu.nests import emit_elementwise
from ngraph_cpu.point import Frame, Point

_UINT16 = np.dtype(np.uint16)


class Pairs(Term):
    """The loop along which neighbours are paired. It counts pairs, but strides by terms."""


def half_of(code: Code, length: int) -> int:
    """`length // 2`, where that is at least 1."""
    if not is_open(length):
        return length // 2
    return code.part(code.integer(length) >> 1, int(bound_of(length)) // 2)


@dataclass(frozen=True)
class Copier:
    """Each loop has its strides in the factor and then in the copy."""

    code: Code
    factor: Load
    target: Target

    def _emit(
        self,
        ends: tuple[str, str],
        loops: Sequence[Term],
        stored: DType,
        value: Callable[[Callable[[int], Expr]], Expr],
    ) -> None:
        """`value` makes an element from a function that loads, so many elements further on."""
        extents, *strides = zip(*loops)
        read, written = (Affine.combine(zip(map(Affine.of, range(len(loops))), x)) for x in strides)
        source = Buffer(self.factor.buffer.node, (0,), stored).pinned()
        element = value(lambda ahead: Load(stored, (), source, (Affine(read.terms, ahead),)))
        copy = Buffer(source.node, (0,), element.dtype).pinned()
        stage = Stage(extents, len(loops), None, [Store(copy.dtype, (element,), copy, (written,))])
        frame = Frame(self.code, stage, dict(zip((source, copy), ends)))
        emit_elementwise(Point(frame), [], frame.merged(enumerate(extents)), self.target)

    def copy(self, source: str, place: str, loops: Sequence[Term], dtype: DType) -> None:
        def value(load: Callable[[int], Expr]) -> Expr:
            return load(0) if self.factor.dtype == dtype else Apply(dtype, (load(0),), "cast")

        self._emit((source, place), loops, self.factor.dtype, value)

    def copy_pairs(self, source: str, place: str, loops: Sequence[Term], terms: int) -> None:
        """Two 16-bit terms to an element. If `terms` is odd, the last has a zero beside it."""
        code, at = self.code, next(n for n, x in enumerate(loops) if isinstance(x, Pairs))
        _, step, pitch = loops[at]
        others = [*loops[:at], *loops[at + 1 :]]

        def single(load: Callable[[int], Expr], ahead: int = 0) -> Expr:
            return Apply(UINT32, (load(ahead),), "cast")

        def both(load: Callable[[int], Expr]) -> Expr:
            high = Apply(
                UINT32, (single(load, step), Literal(UINT32, (), np.array(16, UINT32))), "shl"
            )
            return Apply(UINT32, (single(load), high), "or")

        def whole_pairs() -> None:
            own = [*loops[:at], Term(half_of(code, terms), 2 * step, pitch), *loops[at + 1 :]]
            if step == 1 and all(not is_open(x.a_stride) and x.a_stride % 2 == 0 for x in others):
                # Each pair is one word already.
                words = [Term(n, a // 2, b) for n, a, b in own]
                self._emit((source, place), words, FLOAT32, lambda load: load(0))
            else:
                self._emit((source, place), own, _UINT16, both)

        def odd_term() -> None:
            last = code.integer(terms) - 1
            ends = (
                code.offset(source, _UINT16, last * step),
                code.offset(place, UINT32, (last >> 1) * pitch),
            )
            self._emit(ends, others or [Term(1, 0, 0)], _UINT16, single)

        if is_open(terms):
            if bound_of(terms) > 1:
                code.branch(code.integer(terms) > 1, whole_pairs)
            code.branch((code.integer(terms) & 1) > 0, odd_term)
            return
        if terms > 1:
            whole_pairs()
        if terms % 2:
            odd_term()
