"""Lengths that a recipe takes for integers, but that a program spells as formulas such as `A + 2`.

Each line of such a program runs at several *probes*: sets of values for the names. The formula of
an op's length is guessed from its values there, so it owes nothing to the compiler's open lengths.
A guess that is wrong elsewhere does no harm, as the fixed and the open program share it.
"""

import itertools
import operator


def _at_probes(length, count):
    return length.values if isinstance(length, Varying) else (length,) * count


def _arithmetic(function, sign):
    def method(self, other, order=1):
        if not isinstance(other, int):
            return NotImplemented
        a, b = (self, other)[::order]
        values = tuple(map(function, *(_at_probes(x, len(self.values)) for x in (a, b))))
        if len(set(values)) == 1:
            return values[0]
        return self if values == self.values else Varying(values, f"({a} {sign} {b})")

    return method, lambda self, other: method(self, other, -1)


class Varying(int):
    """As an integer, it is its value at the first probe. It equals only what does at all probes."""

    def __new__(cls, values, formula):
        self = super().__new__(cls, values[0])
        self.values, self.formula = tuple(values), formula
        return self

    __add__, __radd__ = _arithmetic(operator.add, "+")
    __sub__, __rsub__ = _arithmetic(operator.sub, "-")
    __mul__, __rmul__ = _arithmetic(operator.mul, "*")
    __floordiv__, __rfloordiv__ = _arithmetic(operator.floordiv, "//")

    def __eq__(self, other):
        return isinstance(other, Varying) and self.values == other.values

    def __ne__(self, other):
        return not self == other

    def __hash__(self):
        return hash(self.values)

    def __repr__(self):
        return self.formula

    def at(self, lengths):
        return eval(self.formula, dict(lengths))


def _guesses(values, names):
    pairs = list(itertools.combinations_with_replacement(names, 2))
    for base in [*names, *(a * b for a, b in pairs), *(a + b for a, b in pairs)]:
        factor = (values[-1] - values[0]) // (base.values[-1] - base.values[0])
        yield base * factor + (values[0] - factor * int(base))
    for base, stride in itertools.product(names, (2, 3)):
        for rest in range(stride):
            yield (base + (values[0] * stride + rest - int(base))) // stride


def spelled(values, names):
    """The length that has `values` at the probes. If no formula of `names` fits, it is a number."""
    if len(set(values)) == 1:
        return values[0]
    unspelled = Varying(values, str(values[0]))
    return next((guess for guess in _guesses(values, names) if guess == unspelled), unspelled)
