"""Ops whose positions come from data."""

from tests.random_graphs.builder import MOST_ELEMENTS, require, size
from tests.random_graphs.recipes.table import recipe


def _places(g):
    """An operand, one of its axes, source for indices into that, and the axes of a lookup."""
    x = g.tensor(1)
    name, length = g.one_of(*x.axes.items())
    rest = {other: n for other, n in x.axes.items() if other != name}
    source = g.partner(x) if g.chance(0.6) else g.input(g.extended(g.some(rest), 1))
    require(all(rest.get(other, n) == n for other, n in source.axes.items()))
    require(size(rest | source.axes) <= MOST_ELEMENTS)
    return x, name, g.indices(source, length), rest | source.axes


@recipe(1.5)
def take(g):
    x, name, indices, _ = _places(g)
    return f"ng.take({x}, {name!r}, {indices})"


@recipe(1.5)
def put(g):
    x, name, indices, axes = _places(g)
    return f"ng.put({g.real(x) if g.smooth else x}, {name!r}, {indices}, {g.within(axes)})"


@recipe(0.6)
def lookuptable(g):
    table = g.existing(lambda value: len(value.axes) == 2) or g.input(g.extended({}, 2))
    require(len(table.axes) == 2)
    name, count = g.one_of(*table.axes), g.length(1, 3, 9, 20)
    new = g.unused_name(table.axes)
    indices = g.indices(g.shaped({new: count}), table.axes[name])
    axes = dict((new, count) if own == name else (own, n) for own, n in table.axes.items())
    option = "" if g.smooth else g.one_of("", ", pad_idx=0", ", update=False")
    return f"ng.lookuptable({table}, {indices}, {axes}{option})"


@recipe(1.2)
def ordered(g):
    x = g.tensor(1)
    name, length = g.one_of(*x.axes.items())
    top = f"ng.top_k({x}, {g.rng.randint(min(length, 1), length)}, {name!r})[{g.one_of(0, 0, 1)}]"
    return g.one_of(f"ng.sort({x}, {name!r})", f"ng.argsort({x}, {name!r})", top)
