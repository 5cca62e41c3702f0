from tests.random_graphs.builder import require, size
from tests.random_graphs.recipes.table import recipe


def subscript(g, axes):
    """Source for an index into `axes`, of ints and slices."""

    def item(length):
        if g.chance(0.4):
            return ":"
        if length and g.chance(0.25):
            return str(g.rng.randrange(-length, length))
        start = g.rng.randint(0, length // 3)
        stop = start if g.chance(0.02) else length + g.rng.randint(-(length // 3), 1)
        return f"{start}:{stop}{g.one_of('', '', ':2', ':3')}"

    return f"[{', '.join(map(item, axes.values()))}]"


@recipe(3)
def sliced(g):
    x = g.tensor(1)
    return f"{x}{subscript(g, x.axes)}"


@recipe(0.5)
def slice_along_axis(g):
    x = g.tensor(1)
    name, length = g.one_of(*x.axes.items())
    require(length)
    return f"ng.slice_along_axis({x}, {name!r}, {g.rng.randrange(length)})"


@recipe(1.5)
def pad(g):
    x = g.tensor(1)
    return f"ng.pad({x}, {[g.one_of(0, 0, 1, (0, 2), (3, 0), (2, 5)) for _ in x.axes]})"


@recipe()
def shifted(g):
    """Keeps the lengths, so that the result can meet its operand again."""
    x = g.tensor(1)
    margins = [g.one_of((0, 0), (1, 0), (0, 1), (2, 0)) for _ in x.axes]
    slices = [slice(after, after + n) for (_, after), n in zip(margins, x.axes.values())]
    return f"ng.tensor_slice(ng.pad({x}, {margins}), {slices})"


@recipe(1.5)
def reorder(g):
    x = g.tensor(2)
    return f"ng.axes_with_order({x}, {g.shuffled(x.axes)})"


@recipe(1.5)
def broadcast(g):
    x = g.tensor()
    if g.chance(0.7):
        return f"ng.broadcast({x}, {g.extended(x.axes, g.one_of(1, 2))})"
    name = g.unused_name(x.axes)
    axis = f"ng.make_axis({g.lengths.get(name, 2)}, {name!r})"
    return f"ng.expand_dims({x}, {axis}, {g.rng.randint(0, len(x.axes))})"


@recipe(1.5)
def relabel(g):
    x = g.tensor(1)
    names = g.rng.sample([*x.axes, g.unused_name(x.axes)], len(x.axes))
    axes, mapping = dict(zip(names, x.axes.values())), dict(zip(x.axes, names))
    return g.one_of(
        f"ng.cast_axes({x}, {axes})",
        f"ng.cast_role({x}, {axes})",
        f"ng.rename({x}, {mapping})",
        f"ng.map_roles({x}, {mapping})",
    )


@recipe(1.5)
def flatten(g):
    x = g.tensor(2)
    flat = g.one_of(f"ng.flatten({x})", f"ng.flatten_at({x}, {g.rng.randrange(1, len(x.axes))})")
    if g.chance(0.5):
        return f"ng.unflatten(ng.{g.one_of('negative', 'tanh', 'softmax')}({flat}))"
    return f"ng.cast_axes(ng.flatten({x}), { ({g.unused_name(x.axes): x.count}) })"


@recipe()
def merge_axes(g):
    x = g.tensor(2)
    return f"ng.merge_axes({x}, {list(g.some(x.axes, 2))}, {g.unused_name(x.axes)!r})"


@recipe()
def split_axis(g):
    x = g.tensor(1)
    name, length = g.one_of(*x.axes.items())
    factor = g.one_of(*[n for n in range(2, length) if length % n == 0] or [1])
    parts = g.shuffled({name: length // factor, g.unused_name(x.axes): factor})
    return f"ng.split_axis({x}, {name!r}, {parts})"


@recipe(1.5)
def concat(g):
    x = g.tensor(1)
    name = g.one_of(*x.axes)
    lengths = [g.one_of(x.axes[name], x.axes[name], 0, 1, 5) for _ in range(g.one_of(1, 1, 2))]
    parts = [x, *(g.exactly(x.axes | {name: length}) for length in lengths)]
    g.rng.shuffle(parts)
    return f"ng.concat_along_axis({parts}, {name!r})"


@recipe()
def stack(g):
    x = g.tensor()
    require(size(x.axes) <= 4000)
    parts = [x, *(g.exactly(x.axes) for _ in range(g.one_of(0, 1, 1, 2)))]
    axis = f"ng.make_axis({len(parts)}, {g.unused_name(x.axes)!r})"
    return f"ng.stack({parts}, {axis}, {g.rng.randint(0, len(x.axes))})"


@recipe(0.5)
def through_positions(g):
    x = g.tensor(1)
    return f"ng.tensor(ng.positional({x}), {x.axes})"
