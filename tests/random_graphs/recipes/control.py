"""Loops and branches."""

from tests.random_graphs.builder import require
from tests.random_graphs.recipes.functions import Type, function, shared_storage
from tests.random_graphs.recipes.table import recipe


def carried(g):
    x = g.small(2000)
    return g.real(x) if x.is_float or g.chance(0.5) else x


def carries(g):
    """Often of one type, so that a body can swap or repeat them."""
    first = carried(g)
    values = [first]
    for _ in range(g.one_of(0, 1, 1, 2)):
        values.append(g.exactly(first.axes, first.dtype) if g.chance(0.65) else carried(g))
    return values


def sequences(g):
    """The name and the length of a short axis, and operands that have it."""
    x = carried(g)
    short = [(name, n) for name, n in x.axes.items() if n <= 5]
    if short and g.chance(0.7):
        name, length = g.one_of(*short)
    else:
        name, length = g.unused_name(x.axes), g.length(0, 1, 2, 2, 3, 3, 4)
        x = g.real(g.shaped(g.shuffled(g.some(x.axes) | {name: length})))
    others = [g.exactly(g.some(x.axes) | {name: length}) for _ in range(g.one_of(0, 0, 1))]
    return name, length, [x, *others]


def without(x, name):
    return Type({other: n for other, n in x.axes.items() if other != name}, x.dtype)


def _flag(g, x):
    return f"ng.sin(ng.sum({x}, out_axes=()) * 3) > {g.one_of(-0.5, 0.1)}"


def _some_of(g, expressions):
    """Results that nothing uses let the compiler prune."""
    return g.rng.sample(expressions, g.rng.randint(1, len(expressions)))


@recipe(3, nests=True)
def scan(g):
    init, (name, length, xs) = carries(g), sequences(g)
    axis = repr(name)
    if g.chance(0.2):
        xs, axis = [], f"ng.make_axis({length}, {name!r})"
    elif g.chance(0.1):
        init = []
    ys = [without(g.one_of(*init, *xs), name) for _ in range(g.one_of(0, 1, 1, 2))]
    require(init or ys)
    parts, count = [without(x, name) for x in xs], len(init)
    step = function(g, [*init, *parts], [*init, *ys], shared_storage(g))
    body = f"lambda c, x: parted({step}(*c, *x), {count})"
    options = f"axis={axis}, reverse={g.chance(0.35)}"
    pair = g.let(f"ng.scan({body}, tuple({init}), {xs}, {options})", "t")
    stacked = [f"{pair}[1][{n}]" for n in range(len(ys))]
    return _some_of(g, [*(f"{pair}[0][{n}]" for n in range(count)), *stacked])


@recipe(1.7, nests=True)
def while_loop(g):
    init, storage = carries(g), shared_storage(g)
    step = function(g, init, init, storage)
    total = f"ng.sum({g.small(2000)}, out_axes=())"
    test = f"c[0] < {g.one_of(0, 1, 2, 3, 3, g.indices(total, 4), g.indices(total, 4))}"
    if g.chance(0.25):
        test = f"ng.logical_and({test}, {_flag(g, g.one_of('c[1]', *storage))})"
    elif g.chance(0.15):
        scalar = function(g, init, [Type({}, g.float_dtype())], storage)
        test = f"ng.logical_and({test}, {scalar}(*c[1:])[0] > -0.5)"
    limit = g.one_of(0, 1, 2, 3, 3, 4) if g.smooth or g.chance(0.6) else None
    body = f"lambda c: (c[0] + 1, *{step}(*c[1:]))"
    last = g.let(f"ng.while_loop(lambda c: {test}, {body}, (0, *{init}), {limit})", "t")
    return _some_of(g, [f"{last}[{n + 1}]" for n in range(len(init))])


@recipe(2, nests=True)
def cond(g):
    operands, storage = carries(g), shared_storage(g)
    sides = [function(g, operands, operands, storage) for _ in range(g.one_of(1, 2))]
    sides = g.rng.sample([*sides, "lambda *same: same"][:2], 2)
    flag = _flag(g, g.small(2000)) if g.chance(0.9) else g.one_of(True, False)
    chosen = g.let(f"ng.cond({flag}, {', '.join(sides)}, *{operands})", "t")
    return _some_of(g, [f"{chosen}[{n}]" for n in range(len(operands))])


@recipe(0.6, nests=True)
def positional_loops(g):
    """Integer axes, trees, and Python numbers that take their dtype from the body."""
    require(not g.unrolled)
    name, _, [x, *_] = sequences(g)
    require(x.is_float and len(x.axes) > 1 and all(without(x, name).axes.values()))
    part, axis = without(x, name), list(x.axes).index(name)
    f = function(g, [part], [part])
    inner = f"ng.axes_with_order({f}(ng.cast_axes(x, {part.axes}))[0], {part.axes})"
    whole, step = f"ng.positional({x})", f"(lambda x: ng.positional({inner}))"
    if g.chance(0.4):
        return g.named(f"ng.vmap({step}, {axis}, {g.one_of(0, 1, -1)})({whole})")
    carry = "{'sum': c['sum'] * 0.5 + ng.mean(x * x + 1), 'count': c['count'] + 1}"
    body = f"lambda c, x: ({carry}, {step}(x) * c['sum'] + c['count'])"
    init = {"sum": g.one_of(0, 0.5), "count": 0}
    return g.named(f"ng.scan({body}, {init}, {whole}, None, {axis}, {g.chance(0.5)})[1]")
