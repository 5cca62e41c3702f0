"""Writes a random program in which some lengths are names, and which is valid at each probe."""

import math

from tests.random_graphs.builder import MOST_ELEMENTS, Builder, Unsuitable, Value, require
from tests.random_graphs.late_axes import WITH_LATE_AXES, late_input, late_lengths
from tests.random_graphs.varying import Varying, spelled

# What recipes take the names to be. Only short axes are scanned.
EXAMPLES = [3, 4, 5, 5, 9, 12]
# The other probes. They have each remainder by 2 and by 3, and tell the names apart.
PROBES = [(14, 19, 24), (21, 16, 29)]
# In a call, a value may be this many times as large as a recipe would allow.
GROWTH = 3


def _is_varying(axes):
    return any(isinstance(length, Varying) for length in axes.values())


class OpenBuilder(Builder):
    """Unless the program is for `jit`, each line must also build on axes that have no length."""

    def __init__(self, rng, recipes, through_jit):
        super().__init__(rng, recipes, smooth=False)
        names = rng.sample("ABC", self.one_of(1, 1, 2))
        self.open = {n: Varying((rng.choice(EXAMPLES), *p), n) for n, p in zip(names, PROBES)}
        self.lengths |= self.open
        self._values_by_name, self._most_elements = {}, {}
        self._probes = [
            self._namespace | dict(zip(names, values))
            for values in zip(*(length.values for length in self.open.values()))
        ]
        self._namespace, self._others = self._probes[0], self._probes[1:]
        if not through_jit:
            late = {"ng": WITH_LATE_AXES, "fed": lambda axes, dtype, *_: late_input(axes, dtype)[1]}
            self._others.append(self._namespace | late_lengths(names) | late)

    def length(self, *options):
        return self.one_of(*self.open.values()) if self.chance(0.5) else self.one_of(*options)

    def is_small(self, x, most):
        if is_small := super().is_small(x, most):
            self._most_elements[x.name] = GROWTH * most
        return is_small

    def extended(self, axes, count):
        if count and not _is_varying(axes) and self.chance(0.7):
            name = self.one_of(*self.open)
            axes, count = {name: self.open[name]} | axes, count - (name not in axes)
        return super().extended(axes, count)

    def input(self, axes, dtype=None, maker=None):
        return super().input(axes, dtype, maker or ("fed" if _is_varying(axes) else None))

    def hidden_input(self, axes, dtype, maker):
        require(maker == "fed" or not _is_varying(axes))
        return super().hidden_input(axes, dtype, maker)

    def execute(self, statement):
        super().execute(statement)
        for namespace in self._others:
            try:
                exec(statement.source, namespace)
            except (ValueError, TypeError, IndexError) as error:
                raise Unsuitable from error

    def _value(self, name):
        op = self._namespace[name]
        if not getattr(op, "has_value", False):
            return Value(name, op)
        ops = [namespace[name] for namespace in self._probes]
        require(all(other.axes == op.axes for other in ops))
        at_probes = zip(*(other.axes.lengths for other in ops))
        lengths = tuple(spelled(values, list(self.open.values())) for values in at_probes)
        self._values_by_name[name] = value = Value(name, op, lengths)
        return value

    def _stand_in(self, value):
        # Inputs are arguments of the whole program, so a function's body cannot make one.
        return None if self.depth else super()._stand_in(value)

    def has_open_input(self, names):
        return any(n[0] == "x" and _is_varying(self._values_by_name[n].axes) for n in names)

    def allows(self, names, lengths):
        """Whether, at `lengths`, these values stay small and the inputs among them can exist."""
        for value in filter(None, map(self._values_by_name.get, names)):
            shape = [n.at(lengths) if isinstance(n, Varying) else n for n in value.axes.values()]
            is_impossible = value.name[0] == "x" and min(shape, default=0) < 0
            most = self._most_elements.get(value.name, GROWTH * MOST_ELEMENTS)
            if is_impossible or math.prod(shape) > most:
                return False
        return True
