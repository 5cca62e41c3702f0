"""Integer polynomials in symbols and floor quotients, in a canonical form that can be hashed."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple, TypeAlias


class Symbol(NamedTuple):
    """The value at `position` among a call's lengths. It is never below `least`."""

    # Atoms of both kinds sort together, by this first.
    is_quotient: bool
    position: int
    least: int
    # The value that costs are estimated at.
    typical: int


class Quotient(NamedTuple):
    is_quotient: bool
    dividend: Polynomial
    divisor: Polynomial


Atom: TypeAlias = Symbol | Quotient
# Pairs of sorted atoms and a nonzero coefficient, by falling degree.
Polynomial: TypeAlias = tuple[tuple[tuple[Atom, ...], int], ...]

_remembered = functools.lru_cache(2**14)


def _collected(terms: Iterable[tuple[tuple[Atom, ...], int]]) -> Polynomial:
    sums: dict[tuple[Atom, ...], int] = {}
    for atoms, coefficient in terms:
        sums[atoms] = sums.get(atoms, 0) + coefficient
    return tuple(sorted((x for x in sums.items() if x[1]), key=lambda x: (-len(x[0]), x[0])))


def number(value: int) -> Polynomial:
    return (((), value),) if value else ()


def of_atom(atom: Atom) -> Polynomial:
    return (((atom,), 1),)


def constant_of(p: Polynomial) -> int | None:
    return 0 if not p else None if p[0][0] else p[0][1]


@_remembered
def add(p: Polynomial, q: Polynomial, weight: int = 1) -> Polynomial:
    """`p + weight * q`."""
    return _collected([*p, *((atoms, weight * c) for atoms, c in q)])


@_remembered
def multiply(p: Polynomial, q: Polynomial) -> Polynomial:
    return _collected((tuple(sorted(a + b)), c * d) for a, c in p for b, d in q)


def _without(atoms: tuple[Atom, ...], others: tuple[Atom, ...]) -> tuple[Atom, ...] | None:
    rest = list(atoms)
    for atom in others:
        if atom not in rest:
            return None
        rest.remove(atom)
    return tuple(rest)


def _exact_quotient(p: Polynomial, q: Polynomial) -> Polynomial | None:
    result: Polynomial = ()
    while p:
        atoms = _without(p[0][0], q[0][0])
        if atoms is None or p[0][1] % q[0][1]:
            return None
        term = ((atoms, p[0][1] // q[0][1]),)
        result, p = add(result, term), add(p, multiply(term, q), -1)
    return result


@_remembered
def floor_divide(p: Polynomial, q: Polynomial) -> Polynomial:
    if not q:
        raise ZeroDivisionError("integer division or modulo by zero")
    if (exact := _exact_quotient(p, q)) is not None:
        return exact
    divisor = constant_of(q)
    if divisor is None:
        return of_atom(Quotient(True, p, q))
    if divisor < 0:
        return floor_divide(add((), p, -1), number(-divisor))
    if p[0][1] < 0 and p[0][0]:
        # So `-(-x // 8)` is the same as `(x + 7) // 8`.
        return add((), floor_divide(add(number(divisor - 1), p, -1), q), -1)
    whole = _collected((atoms, c // divisor) for atoms, c in p)
    rest = add(p, whole, -divisor)
    if constant_of(rest) is not None:
        return whole
    common = math.gcd(divisor, *(c for atoms, c in rest if atoms))
    rest, divisor = _collected((atoms, c // common) for atoms, c in rest), divisor // common
    match rest[0]:
        case ((Quotient(_, inner, by) as atom,), 1) if (constant_of(by) or 0) > 0:
            # (x // a + y) // b is (x + a * y) // (a * b).
            others = add(rest, of_atom(atom), -1)
            joined = add(inner, multiply(others, by)), multiply(by, number(divisor))
            return add(whole, floor_divide(*joined))
    return add(whole, of_atom(Quotient(True, rest, number(divisor))))


def evaluate(p: Polynomial, value_of: Callable[[Symbol], Any], one: Any = 1) -> Any:
    """In any type that has `+`, `*` and `//`, and takes integers on the right of those."""
    total = None
    for atoms, coefficient in p:
        term = None
        for atom in atoms:
            if isinstance(atom, Symbol):
                value = value_of(atom)
            else:
                divisor = constant_of(atom.divisor) or evaluate(atom.divisor, value_of, one)
                value = evaluate(atom.dividend, value_of, one) // divisor
            term = value if term is None else term * value
        term = one if term is None else term
        term = term if coefficient == 1 else term * coefficient
        total = term if total is None else total + term
    return one * 0 if total is None else total


def substitute(p: Polynomial, replacement: Callable[[Atom], Polynomial | None]) -> Polynomial:
    """`p` with each atom replaced for which there is a replacement."""
    total: Polynomial = ()
    for atoms, coefficient in p:
        term = number(coefficient)
        for atom in atoms:
            own = replacement(atom)
            if own is None and isinstance(atom, Quotient):
                parts = (substitute(x, replacement) for x in (atom.dividend, atom.divisor))
                own = floor_divide(*parts)
            term = multiply(term, of_atom(atom) if own is None else own)
        total = add(total, term)
    return total


def atoms_in(p: Polynomial) -> Iterator[Atom]:
    """At every depth, each after those inside it."""
    for atoms, _ in p:
        for atom in atoms:
            if isinstance(atom, Quotient):
                yield from atoms_in(atom.dividend + atom.divisor)
            yield atom


@_remembered
def is_never_negative(p: Polynomial) -> bool:
    """True only where that can be shown from the least value of each symbol."""
    quotient = next((x for atoms, _ in p for x in atoms if isinstance(x, Quotient)), None)
    if quotient is None:
        return all(c >= 0 for _, c in substitute(p, _from_its_least))
    divisor = constant_of(quotient.divisor)
    if divisor is None or any(atoms.count(quotient) > 1 for atoms, _ in p):
        return False
    factor = _collected(
        (rest, c) for atoms, c in p if (rest := _without(atoms, (quotient,))) is not None
    )
    others = add(p, multiply(factor, of_atom(quotient)), -1)
    # `divisor * quotient` lies between `dividend - divisor + 1` and `dividend`.
    if is_never_negative(factor):
        worst = add(quotient.dividend, number(1 - divisor))
    elif is_never_negative(add((), factor, -1)):
        worst = quotient.dividend
    else:
        return False
    return is_never_negative(
        add(add(multiply(factor, worst), others, divisor), number(divisor - 1))
    )


def _from_its_least(symbol: Any) -> Polynomial:
    return add(of_atom(symbol), number(symbol.least))


def from_lists(p: Any) -> Polynomial:
    """A polynomial that has been through JSON."""

    def atom(x: Any) -> Atom:
        return Quotient(True, from_lists(x[1]), from_lists(x[2])) if x[0] else Symbol(*x)

    return tuple((tuple(map(atom, atoms)), coefficient) for atoms, coefficient in p)


def text(p: Polynomial) -> str:
    def factor(atom: Atom) -> str:
        if isinstance(atom, Symbol):
            return f"L{atom.position}"
        return f"floordiv({text(atom.dividend)},{text(atom.divisor)})"

    terms = ("*".join([str(c)] * (c != 1 or not atoms) + [*map(factor, atoms)]) for atoms, c in p)
    return "+".join(terms).replace("+-", "-") or "0"
