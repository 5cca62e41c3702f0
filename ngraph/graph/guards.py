"""What a trace with open lengths has assumed about them.

The trace runs for the lengths of one call, the *example*. Each question about a length gets the
example's answer, and leaves a *guard*. Other calls share the trace only if all its guards hold.
"""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from ngraph.graph.context import current_source
from ngraph.ir import polynomials
from ngraph.ir.polynomials import (
    Atom,
    Polynomial,
    Quotient,
    Symbol,
    add,
    atoms_in,
    constant_of,
    is_never_negative,
    number,
    of_atom,
)
from ngraph.util.source import Source

# Shorter lengths are numbers in a trace of their own, as they broadcast or leave nothing to do.
LEAST_OPEN = 2
# What costs are estimated at: a length, and a batch of tensors that have further open lengths.
USUAL_LENGTH, _USUAL_BATCH = 128, 8
_REMEMBERED_CALLS = 1024


class Guard(NamedTuple):
    """It holds where `test(terms, 0)` does."""

    terms: Polynomial
    test: Callable[[int, int], bool]

    def holds(self, values: Sequence[int]) -> bool:
        return self.test(value_at(self.terms, values), 0)


def value_at(terms: Polynomial, values: Sequence[int]) -> int:
    result: int = polynomials.evaluate(terms, lambda symbol: values[symbol.position])
    return result


class Guards:
    """`given` are the example's lengths. `groups` list those of each tensor, batch first."""

    def __init__(self, given: Sequence[int], groups: Sequence[Sequence[int]]) -> None:
        self.given, self._groups = tuple(given), groups
        # The example's value of each symbol. Those after the given ones are `_derived` from them.
        self.example = list(given)
        self._derived: list[Polynomial] = []
        # In the order that they were made, as one may be needed to evaluate the next.
        self._guards: dict[Guard, Source | None] = {}
        # What equalities have shown atoms to be.
        self.replacements: dict[Atom, Polynomial] = {}
        self._calls: dict[tuple[int, ...], tuple[int, ...] | None] = {}

    def start(self, position: int) -> Polynomial:
        """What a given length is, before anything has been asked of it."""
        own, value = of_atom(Symbol(False, position, LEAST_OPEN, 0)), self.given[position]
        if value < LEAST_OPEN:
            self._guards[Guard(add(own, number(-value)), operator.eq)] = None
            return number(value)
        self._guards[Guard(add(own, number(-LEAST_OPEN)), operator.ge)] = None
        return own

    def _add(self, terms: Polynomial, test: Callable[[int, int], bool]) -> None:
        if (guard := Guard(terms, test)) not in self._guards:
            self._guards[guard] = current_source()
            self._calls.clear()

    def simplest(self, terms: Polynomial) -> Polynomial:
        while any(atom in self.replacements for atom in atoms_in(terms)):
            terms = polynomials.substitute(terms, self.replacements.get)
        return terms

    def is_negative(self, terms: Polynomial) -> bool:
        answer = value_at(terms, self.example) < 0
        needed = add(number(-1), terms, -1) if answer else terms
        if not is_never_negative(needed):
            self._add(needed, operator.ge)
        return answer

    def is_zero(self, terms: Polynomial) -> bool:
        """If so, it is 0 from now on: lengths that were found equal become one expression."""
        if value := value_at(terms, self.example):
            if not is_never_negative(add(number(-1), terms, 1 if value > 0 else -1)):
                self._add(terms, operator.ne)
            return False
        while terms := self.simplest(terms):
            self._solve(_without_factors(terms, self.example))
        return True

    def _solve(self, terms: Polynomial) -> None:
        """Replace one atom of an equation, in the way that leaves the most calls open."""
        for atom, value in sorted(_solutions(terms), key=lambda x: x[0], reverse=True):
            if isinstance(atom, Symbol) or constant_of(value) is not None:
                return self._replace(atom, value)
        for atom in atoms_in(terms):
            if isinstance(atom, Quotient) and (divisor := constant_of(atom.divisor)):
                # With the remainder fixed, the quotient is a plain symbol.
                whole = next(atoms_in(atom.dividend))
                if isinstance(whole, Symbol):
                    count, rest = divmod(self.example[whole.position], divisor)
                    part = of_atom(Symbol(False, len(self.example), min(count, 1), 0))
                    self._derived.append(polynomials.floor_divide(of_atom(whole), atom.divisor))
                    self.example.append(count)
                    self._add(add(part, number(-min(count, 1))), operator.ge)
                    return self._replace(whole, add(number(rest), part, divisor))
        symbols = [x for x in atoms_in(terms) if isinstance(x, Symbol)]
        # Two tensors that are flattened to one length most likely have the same dims.
        pairs = itertools.combinations(sorted(set(symbols)), 2)
        dims = {n: dim for group in self._groups for dim, n in enumerate(group)}
        for a, b in sorted(pairs, key=lambda pair: len({dims.get(x.position) for x in pair})):
            is_apart = not any(a in atoms and b in atoms for atoms, _ in terms)
            if is_apart and self.example[a.position] == self.example[b.position]:
                return self._replace(b, of_atom(a))
        return self._replace(symbols[0], number(self.example[symbols[0].position]))

    def _replace(self, atom: Atom, value: Polynomial) -> None:
        self._add(add(of_atom(atom), value, -1), operator.eq)
        self.replacements[atom] = value

    def _values(self, given: Sequence[int]) -> list[int]:
        values = list(given)
        for terms in self._derived:
            values.append(value_at(terms, values))
        return values

    def _broken(self, values: Sequence[int]) -> Guard | None:
        return next((guard for guard in self._guards if not guard.holds(values)), None)

    def admit(self, given: tuple[int, ...]) -> tuple[int, ...] | None:
        """The value of each symbol in a call with these lengths, if all guards hold for it."""
        try:
            return self._calls[given]
        except KeyError:
            if len(self._calls) >= _REMEMBERED_CALLS:
                self._calls.clear()
            values = self._values(given)
            result = self._calls[given] = None if self._broken(values) else tuple(values)
            return result

    def objection(self, given: Sequence[int]) -> tuple[list[int], Source | None]:
        """Of a guard that fails: the given lengths that it is about, and the line that asked."""
        guard = self._broken(self._values(given))
        assert guard is not None
        return self._given_in(guard.terms), self._guards[guard]

    def _given_in(self, terms: Polynomial) -> list[int]:
        positions: set[int] = set()
        for atom in atoms_in(terms):
            if isinstance(atom, Symbol):
                own = atom.position - len(self.given)
                positions.update([atom.position] if own < 0 else self._given_in(self._derived[own]))
        return sorted(positions)

    def typical_values(self) -> list[int]:
        """Values that the guards allow. They come from the example only if no usual ones do.

        So the code, and with it each bit of a result, does not depend on which call came first.
        """
        starts = [self.simplest(self.start(n)) for n in range(len(self.given))]
        batches: set[int] = set()
        others: set[int] = set()
        for group in self._groups:
            if dims := [own for n in group if (own := self._given_in(starts[n]))]:
                batches.update(dims[0] if dims[1:] else ())
                others.update(*dims[1:])
        usual = [
            _USUAL_BATCH if n in batches - others else USUAL_LENGTH for n in range(len(starts))
        ]

        def values_for(wanted: list[int]) -> list[int]:
            free = [max(n, LEAST_OPEN) for n in self._values(wanted)]
            return self._values([value_at(terms, free) for terms in starts])

        def progress(wanted: list[int]) -> int:
            broken = self._broken(values_for(wanted))
            return len(guards) if broken is None else guards.index(broken)

        guards = list(self._guards)
        while (reached := progress(usual)) < len(guards):
            about = self._given_in(guards[reached].terms)
            asked = sorted({own for n in about for own in self._given_in(starts[n])})
            gap = value_at(guards[reached].terms, values_for(usual))
            better = next((x for x in _nearby(usual, asked, gap) if progress(x) > reached), None)
            if better is None:
                return self.example
            usual = better
        return values_for(usual)


def _nearby(lengths: list[int], positions: Sequence[int], gap: int) -> Iterator[list[int]]:
    """With others at one of `positions`, or at all of them, from the nearest outwards."""
    # Where the guard is about a quotient, it takes a multiple of the gap to close it.
    for times, position, change in itertools.product(range(1, 9), positions, (gap, -gap)):
        yield [length + times * change * (n == position) for n, length in enumerate(lengths)]
    for power in sorted(range(-8, 25), key=abs):
        for extra in range(8):
            for chosen in [*([n] for n in positions), positions]:
                yield [
                    max(int(length * 2.0**power), LEAST_OPEN) + extra if n in chosen else length
                    for n, length in enumerate(lengths)
                ]


def _without_factors(terms: Polynomial, example: Sequence[int]) -> Polynomial:
    """An equation that implies `terms == 0`, without the factors that all its terms share."""
    for atom in terms[0][0]:
        if all(atom in atoms for atoms, _ in terms) and value_at(of_atom(atom), example):
            terms = polynomials.floor_divide(terms, of_atom(atom))
    return polynomials.floor_divide(terms, number(math.gcd(*(c for _, c in terms))))


def _solutions(terms: Polynomial) -> Iterator[tuple[Atom, Polynomial]]:
    """The atoms that `terms == 0` gives as a polynomial of the others."""
    for atoms, coefficient in terms:
        if len(atoms) == 1 and abs(coefficient) == 1:
            rest = add(terms, of_atom(atoms[0]), -coefficient)
            if atoms[0] not in atoms_in(rest):
                yield atoms[0], add((), rest, -coefficient)
