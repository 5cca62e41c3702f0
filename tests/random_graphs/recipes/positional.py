"""NumPy's functions. Operands lose their names, and results get new ones."""

import math

from tests.random_graphs.builder import MOST_ELEMENTS, require
from tests.random_graphs.recipes.table import recipe


def _operand(g, rank=1):
    """Source for a positional op, and its shape."""
    x = g.tensor(rank)
    return f"ng.positional({x})", tuple(x.axes.values())


def _with_shape(g, shape):
    require(math.prod(shape) <= MOST_ELEMENTS)
    return f"ng.positional({g.shaped(dict(zip('ABCDEFG', shape)))})"


def _position(g, shape):
    return g.rng.randrange(-len(shape), len(shape))


@recipe(1.5)
def rearranged(g):
    x, shape = _operand(g)
    order = g.rng.sample(range(len(shape)), len(shape))
    axis, diagonal = _position(g, shape), g.one_of(0, 1, -2)
    require(len(shape) > 1 or shape[0] ** 2 <= MOST_ELEMENTS)
    return g.named(
        g.one_of(
            f"ng.reshape({x}, {[shape[n] for n in order]})",
            f"ng.transpose({x}, {order})",
            f"ng.swapaxes({x}, {axis}, {_position(g, shape)})",
            f"ng.squeeze({x}[..., None])",
            f"ng.broadcast_to({x}[..., None], {(*shape, 2)})",
            f"ng.tril({x}, {diagonal})",
            f"ng.triu({x}, {diagonal})",
        )
    )


@recipe(0.8)
def joined(g):
    x, shape = _operand(g)
    axis = _position(g, shape)
    if g.chance(0.5):
        parts = f"ng.split({x}, [{shape[axis] // 3}, {shape[axis] // 2}], {axis})"
        return g.named(f"ng.concatenate({parts}[::-1], {axis})")
    return g.named(f"ng.{g.one_of('stack', 'concatenate')}([{x}, {_with_shape(g, shape)}], {axis})")


@recipe(0.8)
def stretched(g):
    x, shape = _operand(g)
    axis = _position(g, shape)
    if shape[axis] and g.chance(0.5):
        y = f"ng.{g.one_of('sum', 'mean', 'max')}({x}, axis={axis}, keepdims=True)"
    else:
        y = _with_shape(g, [g.one_of(n, 1) for n in shape[axis:]])
    return g.named(f"ng.{g.one_of('add', 'multiply', 'maximum')}({x}, {y})")


@recipe()
def subscripted(g):
    x, shape = _operand(g)
    require(all(shape))
    count = g.one_of(1, 3, 6)

    def item(length):
        listed = [g.rng.randrange(-length, length) for _ in range(count)]
        return str(g.one_of(":", ":", "::-1", "::-2", "1:", "None, :", listed[0], listed))

    if g.chance(0.7):
        return g.named(f"{x}[{', '.join(map(item, shape))}]")
    axis = _position(g, shape)
    lengths = [count if n == axis % len(shape) else g.one_of(m, 1) for n, m in enumerate(shape)]
    indices = f"ng.cast(ng.sin({_with_shape(g, lengths)}) * 99, 'int32') % {shape[axis]}"
    return g.named(f"ng.take_along_axis({x}, {indices}, {axis})")


@recipe()
def multiplied(g):
    x, shape = _operand(g)
    x = f"ng.cast({x}, {g.float_dtype()!r})"
    columns, last = g.length(1, 3, 17), shape[-1]
    y = _with_shape(g, [*shape[g.rng.randint(0, len(shape)) : -2], last, columns])
    if g.chance(0.5):
        return g.named(f"ng.matmul({x}, {y})")
    square = _with_shape(g, [columns, columns])
    subscripts = g.one_of("...j,...jk,kk->...k", "...j,...jk,kl->l...", "...j,...jk,ll->...k")
    require(len(shape) < 3)
    return g.named(f"ng.einsum({subscripts!r}, {x}, {y}, {square})")
