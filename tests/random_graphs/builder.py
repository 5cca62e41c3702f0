"""Writes a random program, running each line at once so that real ops tell the axes and dtypes."""

import copy
import itertools
import math
import re
from dataclasses import dataclass

import ngraph as ng
from ngraph.ops.rules import MissingDerivative
from ngraph.util.dtypes import is_float
from tests.random_graphs.program import HEADER, Statement, needed

FLOATS = [*["float32"] * 8, *["float64"] * 4, "float16", "bfloat16"]
WHOLE = ["int32", "int32", "int64", "int8", "uint8", "int16", "uint16", "uint32", "uint64", "bool"]
SHORT = [1, 2, 2, 3, 3, 4, 5, 7, 8]
LONG = [11, 13, 16, 17, 24, 31, 32, 33, 37, 48, 64, 65, 67, 97, 131]
MOST_ELEMENTS = 12_000
MOST_AXES = 5
MOST_DEPTH = 3
# Inside a function, the recipes that define another are this much likelier.
NESTING = 1.2
# Each graph favours some modules of recipes, so that rare ops also meet each other.
THEMES = [
    (),
    (),
    ("control", "derivatives"),
    ("control", "effects"),
    ("control", "transforms"),
    ("transforms", "derivatives", "lookups", "matrices"),
    ("networks", "derivatives"),
    ("networks", "transforms"),
    ("positional", "views", "lookups"),
    ("effects", "lookups"),
    ("complex_numbers", "derivatives", "transforms"),
]
FAVOUR = 4
FORWARD_MODE = re.compile(r"ng\.(jvp|Rop|hvp|gnvp|fvp)\(")


class Unsuitable(Exception):
    """A recipe does not apply to the operands that it drew."""


@dataclass(eq=False)
class Value:
    """An op of the program. It formats as its name."""

    name: str
    op: ng.Op
    # In place of the op's own, where some of them vary.
    lengths: tuple | None = None
    uses: int = 0

    def __repr__(self):
        return self.name

    @property
    def axes(self):
        """Lengths by name. As text, this is an `axes` argument."""
        return dict(zip(self.op.axes.names, self.lengths or self.op.axes.lengths))

    @property
    def count(self):
        return math.prod(self.axes.values())

    @property
    def dtype(self):
        return self.op.dtype.name

    @property
    def is_float(self):
        return is_float(self.op.dtype)


def size(axes):
    """The number of elements, as it would be without the empty axes."""
    return math.prod(max(int(length), 1) for length in axes.values())


def require(condition):
    if not condition:
        raise Unsuitable


class Builder:
    """What a recipe draws its operands from.

    A `smooth` graph is for finite differences: it is float64, and keeps clear of poles and ties.
    An `unrolled` one must mean the same with its loops written out.
    """

    def __init__(self, rng, recipes, smooth, unrolled=False):
        self.rng, self.recipes, self.smooth = rng, recipes, smooth
        self.unrolled = unrolled
        # The values before this position come from outside the function that is being written.
        self.first_own, self.parameters = 0, []
        self.statements, self.values, self.effects, self.variables = [], [], [], []
        self.depth, self.may_write = 0, True
        self._serials = itertools.count()
        self._namespace, self._history = {}, []
        exec(HEADER, self._namespace)
        self._float = "float64" if smooth else rng.choice(FLOATS)
        self._theme = rng.choice(THEMES)
        self._wild = not smooth and self.chance(0.2)
        pools = [LONG, rng.choice([SHORT, LONG, LONG]), rng.choice([SHORT, LONG]), SHORT, SHORT]
        self.lengths = dict(zip("ABCDE", map(rng.choice, pools)))
        if self.chance(0.07):
            self.lengths[rng.choice("ABCDE")] = 0

    def chance(self, probability):
        return self.rng.random() < probability

    def one_of(self, *options):
        return self.rng.choice(options)

    def length(self, *options):
        """A length of a recipe's own, for which any other would do."""
        return self.one_of(*options)

    def is_small(self, x, most):
        """For a recipe whose work grows much faster than its operand and its result do."""
        return size(x.axes) <= most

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

    def new_name(self, prefix):
        return f"{prefix}{next(self._serials)}"

    def execute(self, statement):
        try:
            exec(statement.source, self._namespace)
        except Exception as error:
            require(not self._is_rightly_refused(statement.source, error))
            lines = [s.source for s in needed(self._history, statement.source)]
            error.add_note("\n".join(["while building:", HEADER, *lines, statement.source]))
            raise
        self._history.append(statement)

    def _is_rightly_refused(self, source, error):
        """A custom gradient has no forward mode, and an unbounded loop no reverse mode."""
        if not isinstance(error, MissingDerivative):
            return False
        if "custom_gradient has no forward-mode" in str(error):
            lines = [source, *(s.source for s in needed(self._history, source))]
            return any(map(FORWARD_MODE.search, lines))
        return "needs max_steps" in str(error) and not self.smooth

    def let(self, expression, prefix="v"):
        """Add a line to the program, without offering its value to later recipes."""
        name = self.new_name(prefix)
        source = f"{name} = {expression}"
        self.execute(Statement(name, source))
        if isinstance(self._namespace[name], ng.IndexedSlices):
            return self.let(f"({expression}).to_dense()", prefix)
        value = self._value(name)
        stand_in = self._stand_in(value) if prefix == "v" and value.op.has_value else None
        self.statements.append(Statement(name, source, stand_in))
        return value

    def _value(self, name):
        return Value(name, self._namespace[name])

    def _stand_in(self, value):
        return f"{value} = {self._input_source('fed', value.axes, value.dtype)}"

    def hidden_input(self, axes, dtype, maker):
        return self.let(self._input_source(maker, axes, dtype or self.dtype()), "x")

    def input(self, axes, dtype=None, maker=None):
        """A new placeholder, variable or constant."""
        maker = maker or self.one_of(*["fed"] * (8 if self.smooth else 3), "variable", "constant")
        value = self.hidden_input(axes, dtype, maker)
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

    def small(self, most, rank=0):
        """An operand of at most `most` elements."""
        found = self.existing(lambda value: len(value.axes) >= rank and size(value.axes) <= most)
        if found:
            return found
        names = self.rng.sample("DEFG", max(rank, self.one_of(1, 2)))
        axes = {name: self.lengths.get(name, self.one_of(2, 3)) for name in names}
        require(size(axes) <= most)
        return self.input(axes)

    def real(self, x):
        """`x` in a float dtype. Under finite differences, any but float64 is a staircase."""
        if x.dtype == "float64" or (x.is_float and not self.smooth):
            return x
        return self.let(f"ng.cast({x}, {self.float_dtype()!r})")

    def shaped(self, axes):
        """An operand with `axes` in this order, often cut out of an earlier one."""
        source = self.chance(0.6) and self.existing(lambda value: value.op.axes.size > 3)
        if not source:
            return self.input(axes, self.dtype(whole=0.05))
        count, have = math.prod(axes.values()), source.count
        flat = f"ng.reshape(ng.positional({source}), -1)"
        if type(count) is type(have) is int:
            part = f"[:{count}]" if count <= have else f"[np.arange({count}) % {have}]"
        else:
            part = f"[ng.arange({count}) % {have}]"
        return self.let(f"ng.cast_axes(ng.reshape({flat}{part}, {tuple(axes.values())}), {axes})")

    def named(self, expression):
        """Source for a positional op under names, which are the graph's own where lengths fit."""
        p, axes = self.let(expression, "p"), {}
        require(0 < p.op.ndim <= MOST_AXES)
        for length in p.axes.values():
            fitting = [name for name, n in self.lengths.items() if n == length and name not in axes]
            axes[fitting[0] if fitting else self.unused_name(axes)] = length
        return f"ng.cast_axes({p}, {axes})"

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
        if extra or self.chance(0.3):
            # Sums that feed themselves would soon overflow.
            total = f"ng.sin({total} / {size({name: x.axes[name] for name in extra})})"
        return f"ng.cast(ng.broadcast({total}, {self.shuffled(like.axes)}), {like.dtype!r})"

    def _weight(self, recipe):
        is_favoured = recipe.write.__module__.rpartition(".")[2] in self._theme
        nests = recipe.nests and self.depth
        return recipe.weight * (FAVOUR if is_favoured else 1) * (NESTING if nests else 1)

    def grow(self, count):
        """Apply `count` recipes."""
        may_write = self.may_write and (self.depth or not self.smooth)
        options = [r for r in self.recipes if r.smooth or not self.smooth]
        options = [r for r in options if may_write or not r.effect]
        weights = list(map(self._weight, options))
        while count:
            [recipe] = self.rng.choices(options, weights)
            count -= self.attempt(recipe.write)

    def attempt(self, write):
        """Apply one recipe, and tell whether it suited."""
        uses = {value: value.uses for value in self.values + self.effects}
        try:
            written = write(self)
            values = list(map(self.let, [written] if isinstance(written, str) else written))
            require(all(size(v.axes) <= MOST_ELEMENTS and len(v.axes) <= MOST_AXES for v in values))
        except Unsuitable:
            for value, before in uses.items():
                value.uses = before
            return False
        for value in values:
            (self.values if value.op.has_value else self.effects).append(value)
        return True

    def nested(self):
        """A builder for the body of a function, which sees the values of this one."""
        require(self.depth < MOST_DEPTH)
        body = copy.copy(self)
        body.depth, body.values = self.depth + 1, list(self.values)
        body.statements, body.effects, body.first_own = [], [], len(self.values)
        # Derivatives flow through writes only within one trace.
        body.variables = list(self.variables) if self.depth or not self.smooth else []
        return body
