"""Writes a random program, running each line at once so that real ops tell the axes and dtypes."""

import copy
import itertools
import math
import textwrap
from dataclasses import dataclass

import ngraph as ng
from ngraph.util.dtypes import is_float
from tests.random_graphs.program import HEADER, Statement, needed

FLOATS = ["float32", "float32", "float64"]
WHOLE = ["int32", "int32", "int64", "int8", "uint8", "int16", "uint16", "uint32", "uint64", "bool"]
SHORT = [1, 2, 2, 3, 3, 4, 5, 7, 8]
LONG = [11, 13, 16, 17, 24, 31, 32, 33, 37, 48, 64, 65, 67, 97, 131]
MOST_ELEMENTS = 12_000
MOST_AXES = 5


class Unsuitable(Exception):
    """A recipe does not apply to the operands that it drew."""


@dataclass(eq=False)
class Value:
    """An op of the program. It formats as its name."""

    name: str
    op: ng.Op
    uses: int = 0

    def __repr__(self):
        return self.name

    @property
    def axes(self):
        """Lengths by name. As text, this is an `axes` argument."""
        return dict(zip(self.op.axes.names, self.op.axes.lengths))

    @property
    def dtype(self):
        return self.op.dtype.name

    @property
    def is_float(self):
        return is_float(self.op.dtype)


def size(axes):
    """The number of elements, as it would be without the empty axes."""
    return math.prod(max(length, 1) for length in axes.values())


def require(condition):
    if not condition:
        raise Unsuitable


class Builder:
    """What a recipe draws its operands from.

    A `smooth` graph is for finite differences: it is float64, and keeps clear of poles and ties.
    """

    def __init__(self, rng, recipes, smooth):
        self.rng, self.recipes, self.smooth = rng, recipes, smooth
        self.statements, self.values, self.effects, self.variables = [], [], [], []
        self.depth = 0
        self._serials = itertools.count()
        self._namespace = {}
        exec(HEADER, self._namespace)
        self._float = "float64" if smooth else rng.choice(FLOATS)
        self._wild = not smooth and self.chance(0.2)
        pools = [LONG, rng.choice([SHORT, LONG, LONG]), rng.choice([SHORT, LONG]), SHORT, SHORT]
        self.lengths = dict(zip("ABCDE", map(rng.choice, pools)))
        if self.chance(0.07):
            self.lengths[rng.choice("ABCDE")] = 0

    def chance(self, probability):
        return self.rng.random() < probability

    def one_of(self, *options):
        return self.rng.choice(options)

    def shuffled(self, axes):
        return dict(self.rng.sample(list(axes.items()), len(axes)))

    def some(self, axes, least=0):
        """At least `least` of `axes`, in any order."""
        require(len(axes) >= least)
        return dict(self.rng.sample(list(axes.items()), self.rng.randint(least, len(axes))))

    def unused_name(self, axes):
        return self.rng.choice([name for name in "ABCDEFGHN" if name not in axes][:4])

    def extended(self, axes, count):
        """`axes` and up to `count` more of the graph's own, in any order."""
        axes = dict(axes)
        for name, length in self.shuffled(self.lengths).items():
            if count and name not in axes and size(axes) * length <= MOST_ELEMENTS:
                axes[name], count = length, count - 1
        return self.shuffled(axes)

    def float_dtype(self):
        return self._float if self.smooth or self.chance(0.85) else self.rng.choice(FLOATS)

    def dtype(self, whole=0.2):
        return self.rng.choice(WHOLE) if self.chance(whole) else self.float_dtype()

    def number(self):
        return self.one_of(0, 1, -1, 2, 3, 0.5, -1.5, 0.3)

    def _input_source(self, maker, axes, dtype):
        styles = ["smooth"] if self.smooth else ["smooth", "coarse"] + ["extreme"] * self._wild
        return f"{maker}({axes}, {dtype!r}, {self.rng.choice(styles)!r}, {self.rng.randrange(999)})"

    def let(self, expression, prefix="v"):
        """Add a line to the program, without offering its value to later recipes."""
        name = f"{prefix}{next(self._serials)}"
        source = f"{name} = {expression}"
        try:
            exec(source, self._namespace)
        except Exception as error:
            lines = [s.source for s in needed(self.statements, source)]
            error.add_note("\n".join(["while building:", HEADER, *lines, source]))
            raise
        value, stand_in = Value(name, self._namespace[name]), None
        if prefix == "v" and value.op.has_value:
            stand_in = f"{name} = {self._input_source('fed', value.axes, value.dtype)}"
        self.statements.append(Statement(name, source, stand_in))
        return value

    def input(self, axes, dtype=None, maker=None):
        """A new placeholder, variable or constant."""
        maker = maker or self.one_of(*["fed"] * (8 if self.smooth else 3), "variable", "constant")
        value = self.let(self._input_source(maker, axes, dtype or self.dtype()), "x")
        if maker == "variable":
            self.variables.append(value)
        self.values.append(value)
        value.uses = 1
        return value

    def existing(self, suits):
        """A value that `suits`, or None. New and unused ones are likeliest, which makes depth."""
        options = [value for value in self.values if suits(value)]
        if not options:
            return None
        weights = [
            (n + 1) * (1 if value.uses else 6) * (1 + len(value.axes))
            for n, value in enumerate(options)
        ]
        [value] = self.rng.choices(options, weights)
        value.uses += 1
        return value

    def tensor(self, rank=0):
        """An operand with at least `rank` axes."""
        found = self.existing(lambda value: len(value.axes) >= rank)
        return found or self.input(self.extended({}, max(rank, self.one_of(1, 2, 2, 3, 3, 4))))

    def partner(self, *others):
        """An operand that broadcasts with `others`."""
        axes = {name: length for other in others for name, length in other.axes.items()}

        def suits(value):
            agrees = all(axes.get(name, n) == n for name, n in value.axes.items())
            repeats = value in others and self.chance(0.8)
            return agrees and not repeats and size(axes | value.axes) <= MOST_ELEMENTS

        found = self.chance(0.8) and self.existing(suits)
        return found or self.input(self.some(axes))

    def within(self, axes):
        """An operand whose axes are among `axes`."""
        found = self.chance(0.85) and self.existing(lambda v: v.axes.items() <= axes.items())
        return found or self.input(self.some(axes))

    def exactly(self, axes, dtype=None):
        """An operand with just `axes`, in any order."""
        found = self.chance(0.8) and self.existing(
            lambda value: value.axes == axes and dtype in (None, value.dtype)
        )
        return found or self.input(self.shuffled(axes), dtype)

    def positive(self, x):
        """Source for `x` made positive. Some graphs go without, to meet NaN and infinities."""
        if self._wild and self.chance(0.5):
            return f"{x}"
        return self.one_of(f"(ng.square({x}) + 0.5)", f"(ng.absolute({x}) + 0.25)")

    def bounded(self, x):
        """Source for `x` made small, with the same exception."""
        if self._wild and self.chance(0.5):
            return f"{x}"
        return self.one_of(f"ng.clip({x}, -2.5, 2.5)", f"(3 * ng.tanh({x}))")

    def indices(self, x, length):
        """Source for integers over the axes of `x` that lie in `range(length)`."""
        require(length)
        return f"(ng.cast({x} * 3, 'int32') % {length})"

    def conformed(self, x, like):
        """Source for a function of `x` with the axes and dtype of `like`."""
        extra = [name for name, n in x.axes.items() if like.axes.get(name) != n]
        total = f"ng.sum({x}, over={extra})" if extra else x
        return f"ng.cast(ng.broadcast({total}, {like.axes}), {like.dtype!r})"

    def grow(self, count):
        """Apply `count` recipes."""
        options = [r for r in self.recipes if r.smooth or not self.smooth]
        options = [r for r in options if not (r.effect and self.depth)]
        while count:
            [recipe] = self.rng.choices(options, [r.weight for r in options])
            uses = {value: value.uses for value in self.values + self.effects}
            try:
                value = self.let(recipe.write(self))
                require(size(value.axes) <= MOST_ELEMENTS and len(value.axes) <= MOST_AXES)
            except Unsuitable:
                for value, before in uses.items():
                    value.uses = before
            else:
                (self.values if value.op.has_value else self.effects).append(value)
                count -= 1

    def function(self, parameters, returns):
        """Define a random function, as for the body of a loop, and give its name.

        It takes values like `parameters`, may use those around it, and returns a tuple of values
        like `returns`.
        """
        require(self.depth < 2)
        body = copy.copy(self)
        body.depth, body.values, body.variables = self.depth + 1, list(self.values), []
        body.statements = []
        names = [body.input(like.axes, like.dtype, "fed") for like in parameters]
        body.statements.clear()
        for parameter in names:
            parameter.uses = 0
        body.grow(self.rng.randint(2, 5))
        ends = [body.conformed(end, like) for end, like in zip(reversed(body.values), returns)]
        require(len(ends) == len(returns))
        last = f"return ({', '.join(ends)},)"
        used = needed(body.statements, last)
        # Storage is made once, outside, however often the body runs.
        self.statements += [s for s in used if s.name.startswith("x")]
        lines = [s.source for s in used if not s.name.startswith("x")]
        name = f"f{next(self._serials)}"
        source = f"def {name}({', '.join(map(str, names))}):\n"
        source += textwrap.indent("\n".join([*lines, last]), "    ")
        exec(source, self._namespace)
        self.statements.append(Statement(name, source))
        return name
