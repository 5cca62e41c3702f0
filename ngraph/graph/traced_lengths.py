"""Open lengths as traced code sees them: numbers that keep a record of what was asked of them."""

from __future__ import annotations

import math
import numbers
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ngraph.graph.context import building
from ngraph.graph.guards import LEAST_OPEN, Guards, value_at
from ngraph.ir import Collective, Function, Node, build, polynomials
from ngraph.ir.lengths import Length, is_open, length_from
from ngraph.ir.passes.substitute import known_lengths, substituted
from ngraph.ir.polynomials import Polynomial, Quotient, Symbol, add
from ngraph.util.dtypes import FLOAT64, INT64


def _operator(function: Callable[..., Any]) -> Any:
    def method(self: OpenNumber, other: Any) -> Any:
        return self._inexact(function, self, other)

    return method, lambda self, other: self._inexact(function, other, self)


def _on_value(function: Any) -> Any:
    return lambda self, *others: function(self.known(), *others)


class OpenNumber:
    """Whatever needs a Python number gets the example's, and the trace then serves only that."""

    __slots__ = ()
    # NumPy's scalars then leave arithmetic to this class, and so keep a length open.
    __array_priority__ = 1

    example: Any

    def known(self) -> Any:
        raise NotImplementedError

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """So that `isinstance(t, int)` takes the branch that it would for a fixed length."""
        return int if type(self) is TracedLength else float

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(self.__class__, name):
            raise AttributeError(f"{self.__class__.__name__!r} object has no attribute {name!r}")
        return getattr(self.known(), name)

    def __repr__(self) -> str:
        # Traced code may act on the text, as on that of a shape. Afterwards it is only shown.
        return repr(self.example if building.trace is None else self.known())

    def __pos__(self) -> OpenNumber:
        return self

    def _inexact(self, function: Callable[..., Any], *operands: Any) -> Any:
        if all(isinstance(x, OpenNumber) or type(x) in (int, float) for x in operands):
            return Formula(function, operands)
        if all(isinstance(x, OpenNumber | numbers.Number | np.ndarray) for x in operands):
            return function(*map(known, operands))
        return NotImplemented

    __pow__, __rpow__ = _operator(operator.pow)
    __float__, __int__, __round__, __format__, __str__ = map(
        _on_value, (float, int, round, format, str)
    )
    __floor__, __ceil__, __trunc__ = map(_on_value, (math.floor, math.ceil, math.trunc))

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        return np.array(self.known(), dtype)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(value := self.known()), (value,)

    def __copy__(self) -> OpenNumber:
        return self

    def __deepcopy__(self, memo: object) -> OpenNumber:
        return self


def known(x: Any) -> Any:
    return x.known() if isinstance(x, OpenNumber) else x


def _example(x: Any) -> Any:
    return x.example if isinstance(x, Formula | TracedLength) else x


class Formula(OpenNumber):
    """Arithmetic on open lengths that is not a length itself, such as `t ** -0.5`."""

    __slots__ = ("example", "function", "operands")

    def __init__(self, function: Callable[..., Any], operands: tuple[Any, ...]) -> None:
        self.function, self.operands = function, operands
        self.example = function(*map(_example, operands))

    def known(self) -> Any:
        return self.function(*map(known, self.operands))

    def _inexact(self, function: Callable[..., Any], *operands: Any) -> Any:
        result = super()._inexact(function, *operands)
        is_float = not isinstance(result, Formula) or type(result.example) is float
        return result if is_float else result.known()

    __add__, __radd__ = _operator(operator.add)
    __sub__, __rsub__ = _operator(operator.sub)
    __mul__, __rmul__ = _operator(operator.mul)
    __truediv__, __rtruediv__ = _operator(operator.truediv)
    __floordiv__, __rfloordiv__ = _operator(operator.floordiv)
    __mod__, __rmod__ = _operator(operator.mod)
    __lt__, __le__, __gt__, __ge__, __eq__, __ne__ = map(
        _on_value, (operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne)
    )
    __hash__, __bool__, __abs__ = _on_value(hash), _on_value(bool), _on_value(abs)

    def __neg__(self) -> Any:
        return self * -1


def _comparison(test: Callable[[Any, Any], Any]) -> Any:
    def method(self: TracedLength, other: Any) -> Any:
        if (theirs := self._terms_of(other)) is None:
            is_number = isinstance(other, OpenNumber | numbers.Number | np.ndarray)
            return test(self.known(), known(other)) if is_number else NotImplemented
        if test in (operator.eq, operator.ne):
            return test(self.guards.is_zero(add(self.terms, theirs, -1)), True)
        low, high = (self.terms, theirs)[:: 1 if test in (operator.lt, operator.ge) else -1]
        return self.guards.is_negative(add(low, high, -1)) == (test in (operator.lt, operator.gt))

    return method


class TracedLength(OpenNumber, Length):
    """A comparison gives the example's answer, and leaves a guard unless it always would."""

    __slots__ = ("_version", "guards")

    def __init__(self, terms: Polynomial, guards: Guards) -> None:
        self._terms, self.guards, self._version = terms, guards, len(guards.replacements)

    @property
    def terms(self) -> Polynomial:
        if self._version != (version := len(self.guards.replacements)):
            self._terms, self._version = self.guards.simplest(self._terms), version
        return self._terms

    @property
    def example(self) -> int:
        return value_at(self.terms, self.guards.example)

    typical = example

    def known(self) -> int:
        self.guards.is_zero(add(self.terms, polynomials.number(-self.example)))
        return self.example

    def _terms_of(self, other: Any) -> Polynomial | None:
        if isinstance(other, TracedLength) and other.guards is self.guards:
            return other.terms
        # One that has outlived another trace is the number that it was there.
        is_whole = isinstance(other, int | np.integer | TracedLength)
        return polynomials.number(int(other)) if is_whole else None

    def _made(self, terms: Polynomial) -> Any:
        for atom in polynomials.atoms_in(terms):
            if isinstance(atom, Quotient) and self.guards.is_zero(atom.divisor):
                raise ZeroDivisionError("integer division or modulo by zero")
        return traced(terms, self.guards)

    __index__, __hash__ = known, _on_value(hash)
    __lt__, __le__, __gt__, __ge__, __eq__, __ne__ = map(
        _comparison, (operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne)
    )
    __and__, __or__, __xor__ = map(_on_value, (operator.and_, operator.or_, operator.xor))
    __lshift__, __rshift__ = map(_on_value, (operator.lshift, operator.rshift))
    __rand__, __ror__, __rxor__ = __and__, __or__, __xor__

    def __rlshift__(self, other: int) -> int:
        return other << self.known()

    def __rrshift__(self, other: int) -> int:
        return other >> self.known()

    def __pow__(self, other: Any) -> Any:
        # Higher powers soon leave int64, which a tensor would hold them in.
        if type(other) is int and 0 <= other <= 2:
            return math.prod([self] * other)
        result = self._inexact(operator.pow, self, other)
        is_whole = isinstance(result, Formula) and type(result.example) is not float
        return result.known() if is_whole else result

    def __rpow__(self, other: Any) -> Any:
        return other ** self.known() if type(other) is int else self._inexact(pow, other, self)

    def __bool__(self) -> bool:
        return bool(self != 0)


def traced(terms: Polynomial, guards: Guards) -> Any:
    value = polynomials.constant_of(terms := guards.simplest(terms))
    return TracedLength(terms, guards) if value is None else value


def number_in_call(x: Any, guards: Guards, values: Sequence[int]) -> Any:
    """What a length or a formula is in one call. Anything else stays as it is."""
    if isinstance(x, Formula):
        return x.function(*(number_in_call(own, guards, values) for own in x.operands))
    return x.at(values) if isinstance(x, TracedLength) and x.guards is guards else known(x)


def settled(length: Any) -> Any:
    """A number in place of a length that has turned out to be one."""
    return traced(length.terms, length.guards) if isinstance(length, TracedLength) else length


_FUNCTIONS = {"truediv": "div"}


def number_node(x: Any) -> Node:
    """The scalar that a length or a formula is in each call."""
    if not isinstance(x, Formula):
        return build.full(settled(x), (), FLOAT64 if isinstance(x, float) else INT64)
    operands = (build.cast(number_node(own), FLOAT64) for own in x.operands)
    return build.apply(_FUNCTIONS.get(x.function.__name__, x.function.__name__), *operands)


def require_long_dims(function: Function) -> None:
    """Leave the guards by which no open dim is 0 or 1, or fix it where it is."""
    for node in function.nested_nodes():
        for length in node.shape:
            if isinstance(length, TracedLength) and length < LEAST_OPEN:
                length.known()
        if isinstance(node.primitive, Collective):
            # Ranks agree on sizes when they compile.
            for x in node.inputs:
                known(x.size)


def frozen(function: Function, guards: Guards) -> tuple[Function, tuple[Symbol, ...]]:
    """`function` with lengths that leave no further guards, and the symbols in them."""
    typical = guards.typical_values()
    lengths: dict[Polynomial, Any] = {}

    def planned(atom: Any) -> Polynomial | None:
        if not isinstance(atom, Symbol):
            return None
        return polynomials.of_atom(atom._replace(typical=typical[atom.position]))

    def freeze(length: Any) -> Any:
        if length.guards is not guards:
            return length.known()
        if length.terms not in lengths:
            lengths[length.terms] = length_from(polynomials.substitute(length.terms, planned))
        return lengths[length.terms]

    function = known_lengths(substituted(function, freeze))
    atoms = {a for x in lengths.values() if is_open(x) for a in polynomials.atoms_in(x.terms)}
    return function, tuple(sorted(x for x in atoms if isinstance(x, Symbol)))
