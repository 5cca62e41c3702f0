from tests.random_graphs.builder import MOST_ELEMENTS, require
from tests.random_graphs.recipes.table import recipe
from tests.random_graphs.recipes.views import subscript


def _target(g, rank=0):
    options = [w for w in g.variables if len(w.axes) >= rank]
    if options and g.chance(0.8):
        return g.one_of(*options)
    return g.input(g.shuffled(g.tensor(rank).axes), maker="variable")


def _effects(g):
    require(g.effects)
    chosen = g.rng.sample(g.effects, min(len(g.effects), g.one_of(1, 2, 3)))
    for effect in chosen:
        effect.uses += 1
    return chosen


@recipe(2, effect=True)
def assign(g):
    w = _target(g)
    x = g.within(w.axes)
    return f"ng.assign({w}, {g.one_of(x, f'{w} - 0.5 * {x}')})"


@recipe(1.5, effect=True)
def assign_to_slice(g):
    w = _target(g, 1)
    index = subscript(g, w.axes)
    x = g.within(g.let(f"{w}{index}").axes)
    return g.one_of(
        f"ng.assign({w}{index}, {x})",
        f"ng.assign({w}{index}, {w}{index} + {x})",
        f"ng.set_item({w}, np.s_{index}, {x})",
        f"ng.fill({w}{index}, {g.one_of(0, 1, 3)})",
    )


@recipe(effect=True)
def assign_shifted(g):
    """In place, this would read what it has just written."""
    w = _target(g, 1)
    lead = ":, " * g.rng.randrange(len(w.axes))
    step = g.one_of(1, 1, 2, 17)
    to, source = g.rng.sample([f"{w}[{lead}{step}:]", f"{w}[{lead}:-{step}]"], 2)
    return f"ng.assign({to}, {g.one_of(source, f'{source} + {to}', f'{source} * 2')})"


@recipe(effect=True)
def assign_from_itself(g):
    """Each element depends on others of the same variable."""
    name, length = g.one_of(*g.lengths.items())
    require(length**2 <= MOST_ELEMENTS)
    other = g.unused_name([name])
    w = g.input(g.shuffled({name: length, other: length}), maker="variable")
    turned = f"ng.rename({w}, { ({name: other, other: name}) })"
    product = f"ng.dot(ng.rename({w}, {{{other!r}: 'K'}}), ng.rename({w}, {{{name!r}: 'K'}}))"
    row = f"{w}[0]" if length else w
    change = g.one_of(turned, turned, product, row, f"ng.max({w}, over={name!r})")
    return f"ng.assign({w}, {g.one_of(change, f'{change} - {w} * {g.within(w.axes)}')})"


@recipe(0.5, effect=True)
def swap(g):
    a = _target(g)
    b = g.input(g.shuffled(a.axes), a.dtype, "variable")
    return f"ng.doall([ng.assign({a}, {b}), ng.assign({b}, {a})])"


@recipe(1.5, effect=True)
def descend(g):
    # Written out, a carry would depend on the weights.
    require(not g.unrolled)
    y = g.tensor()
    variables = y.op.variables()
    weights = [w for w in g.variables if w.is_float and w.op in variables]
    require(weights)
    cost = g.let(f"ng.sum(ng.tanh({y}), out_axes=())")
    updates = [f"ng.assign({w}, {w} - 0.125 * ng.deriv({cost}, {w}))" for w in weights]
    return f"ng.doall([{', '.join(updates)}])"


@recipe(effect=True)
def group(g):
    return f"ng.{g.one_of('doall', 'sequential')}({_effects(g)})"


@recipe(3, effect=True)
def read_after_writes(g):
    effects = _effects(g)
    w = _target(g)
    last = g.one_of(w, f"ng.value_of({w})", f"{w} + {g.partner(w)}")
    return f"ng.sequential([{', '.join(map(str, effects))}, {last}])"


@recipe(0.7, effect=True)
def scatter_add(g):
    w = _target(g, 1)
    place, (name, length) = g.one_of(*enumerate(w.axes.items()))
    rows = {g.unused_name(w.axes): g.length(1, 3, 6)}
    values = g.shaped(g.shuffled({a: n for a, n in w.axes.items() if a != name} | rows))
    indices = g.indices(g.shaped(rows), length)
    return f"ng.scatter_add({w}, ng.IndexedSlices({values}, {indices}, axis={place}))"
