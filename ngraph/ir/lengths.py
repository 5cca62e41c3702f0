"""Open lengths: integers that are known only when a program is called.

They stand where integers do, in shapes and affine maps. Every open dim of a node is at least 2.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from ngraph.ir import polynomials
from ngraph.ir.polynomials import Polynomial, Symbol, add, floor_divide, multiply


def _remainder(p: Polynomial, q: Polynomial) -> Polynomial:
    return add(p, multiply(floor_divide(p, q), q), -1)


def _arithmetic(exact: Callable[..., Polynomial] | None, inexact: Callable[..., Any]) -> Any:
    def method(self: Length, other: Any, order: int = 1) -> Any:
        if exact is not None and (theirs := self._terms_of(other)) is not None:
            return self._made(exact(*(self.terms, theirs)[::order]))
        return self._inexact(inexact, *(self, other)[::order])

    return method, lambda self, other: method(self, other, -1)


def _estimate(test: Callable[[Any, Any], bool]) -> Callable[[Length, Any], bool]:
    return lambda self, other: test(self.typical, typical(other))


class Length:
    """`+ - * // %` are exact, and `==` says whether two are always equal.

    `<` and its kin compare typical values, so they serve costs only; `at_most` is the sure test.
    """

    __slots__ = ("_terms",)

    def __init__(self, terms: Polynomial) -> None:
        self._terms = terms

    @property
    def terms(self) -> Polynomial:
        return self._terms

    @property
    def typical(self) -> int:
        """Its value in one call that the program is valid for."""
        return _typical(self.terms)

    def at(self, values: Sequence[int] | Mapping[int, int]) -> int:
        result: int = polynomials.evaluate(self.terms, lambda symbol: values[symbol.position])
        return result

    def _terms_of(self, other: Any) -> Polynomial | None:
        if isinstance(other, Length):
            return other.terms
        return polynomials.number(other) if isinstance(other, int) else None

    def _made(self, terms: Polynomial) -> Any:
        return length_from(terms)

    def _inexact(self, function: Callable[..., Any], *operands: Any) -> Any:
        return function(*map(typical, operands))

    __add__, __radd__ = _arithmetic(add, operator.add)
    __sub__, __rsub__ = _arithmetic(lambda p, q: add(p, q, -1), operator.sub)
    __mul__, __rmul__ = _arithmetic(multiply, operator.mul)
    __floordiv__, __rfloordiv__ = _arithmetic(floor_divide, operator.floordiv)
    __mod__, __rmod__ = _arithmetic(_remainder, operator.mod)
    __truediv__, __rtruediv__ = _arithmetic(None, operator.truediv)
    __lt__, __le__, __gt__, __ge__ = map(
        _estimate, (operator.lt, operator.le, operator.gt, operator.ge)
    )

    def __divmod__(self, other: Any) -> Any:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> Any:
        return other // self, other % self

    def __neg__(self) -> Any:
        return self * -1

    def __abs__(self) -> Any:
        return -self if self < 0 else self

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Length) and self._terms == other._terms

    def __hash__(self) -> int:
        return hash(self._terms)

    def __repr__(self) -> str:
        """An expression that generated code can hold as it is."""
        text = polynomials.text(self.terms)
        return text if text.isalnum() else f"({text})"


@functools.lru_cache(2**14)
def _typical(terms: Polynomial) -> int:
    result: int = polynomials.evaluate(terms, operator.attrgetter("typical"))
    return result


def length_from(terms: Polynomial) -> Any:
    known = polynomials.constant_of(terms)
    return Length(terms) if known is None else known


def symbol(position: int, least: int, typical: int) -> Any:
    return Length(polynomials.of_atom(Symbol(False, position, least, typical)))


def is_open(*numbers: Any) -> bool:
    for x in numbers:  # noqa: SIM110  (a generator would take longer, and this is called often)
        if isinstance(x, Length):
            return True
    return False


def typical(x: Any) -> Any:
    return x.typical if isinstance(x, Length) else x


def value_of(x: Any, lengths: Sequence[int]) -> int:
    """`x` in the call that gave `lengths`; without those, in a typical one."""
    result: int = x.at(lengths) if lengths and isinstance(x, Length) else typical(x)
    return result


def at_most(a: int, b: int) -> bool:
    """Whether `a <= b` can be shown for every call."""
    room: Any = b - a
    return polynomials.is_never_negative(room.terms) if isinstance(room, Length) else room >= 0


def same(a: Iterable[int], b: Iterable[int]) -> bool:
    """Whether two shapes are equal in every call. Unlike `==`, this leaves no guard."""
    a, b = tuple(a), tuple(b)
    if not is_open(*a, *b):
        return a == b
    return len(a) == len(b) and all(_terms(x) == _terms(y) for x, y in zip(a, b))


def _terms(x: Any) -> Polynomial | None:
    return x.terms if isinstance(x, Length) else None if x is None else polynomials.number(x)


class Positions(NamedTuple):
    """Like a `range`, but each part may be open."""

    start: int
    length: int
    step: int = 1

    @staticmethod
    def between(start: int, stop: int) -> Positions:
        return Positions(start, stop - start if at_most(start, stop) or start < stop else 0)

    @staticmethod
    def sliced(length: int, item: slice) -> Positions:
        """`range(length)[item]`."""
        if not is_open(length, item.start, item.stop, item.step):
            picks = range(length)[item]
            return Positions(picks.start, len(picks), picks.step)
        step = 1 if item.step is None else operator.index(item.step)
        if not step:
            raise ValueError("slice step cannot be zero")
        low, high = (0, length) if step > 0 else (-1, length - 1)

        def clamped(bound: Any, default: int) -> int:
            if bound is None:
                return default
            bound = bound if is_open(bound) else operator.index(bound)
            bound = bound + length if bound < 0 else bound
            return low if bound < low else high if bound > high else bound

        first, last = (low, high) if step > 0 else (high, low)
        start, stop = clamped(item.start, first), clamped(item.stop, last)
        count = -((start - stop) // step)
        return Positions(start, count if count >= 0 else 0, step)

    @property
    def last(self) -> int:
        return self.start + (self.length - 1) * self.step
