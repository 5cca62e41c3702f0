"""Random functions, as for the bodies of loops and branches."""

from typing import NamedTuple

from tests.random_graphs.program import Definition
from tests.random_graphs.recipes.effects import assign, assign_to_slice


class Type(NamedTuple):
    axes: dict
    dtype: str


def shared_storage(g):
    """At times a variable, for the functions of one call to write."""
    if not (g.may_write and g.chance(0.35)):
        return []
    axes, dtype = g.shuffled(g.small(2000).axes), g.dtype(whole=0.1)
    if g.smooth and not g.depth:
        return [g.hidden_input(axes, dtype, "variable")]
    if g.variables and g.chance(0.6):
        return [g.one_of(*g.variables)]
    return [g.input(axes, dtype, "variable")]


def _end(body, like, parameters, storage):
    """Source for one result. Some are parameters or outer values as they are."""

    def alike(values):
        return [v for v in values if (v.axes, v.dtype) == (like.axes, like.dtype)]

    ready = alike(parameters if body.chance(0.7) else body.values)
    if ready and body.chance(0.3):
        return str(body.one_of(*ready))
    unused = [value for value in body.values if not value.uses]
    x = unused[-1] if unused else body.one_of(*body.values[-4:])
    x.uses += 1
    end = body.conformed(x, like)
    if "float" in like.dtype:
        if (own := alike(parameters)) and body.chance(0.6):
            end = f"{end} {body.one_of('*', '+ 0.5 *')} {body.one_of(*own)}"
        if storage and body.chance(0.7):
            end = f"{end} + {body.conformed(body.one_of(*storage), like)}"
    return str(body.let(end))


def function(g, parameters, returns, storage=None):
    """Define a function from values like `parameters` to a tuple like `returns`; give its name.

    It may use the values around it. With a list of `storage`, it may write that and more.
    """
    body = g.nested()
    body.may_write = g.may_write and storage is not None
    own = [body.input(like.axes, like.dtype, "fed") for like in parameters]
    body.statements.clear()
    body.parameters = own
    for parameter in own:
        parameter.uses = 0
    body.values[:0] = storage or []
    body.first_own += len(storage or [])
    body.variables += (storage or []) * 3
    for _ in range(g.one_of(1, 2, 2, 3)):
        body.grow(1)
        if storage and g.chance(0.5):
            body.attempt(g.one_of(assign, assign_to_slice))
    ends = []
    for like in returns:
        twins = [end for end, earlier in zip(ends, returns) if earlier.axes == like.axes]
        twins = [end for end in twins if returns[ends.index(end)].dtype == like.dtype]
        repeats = twins and g.chance(0.15)
        ends.append(g.one_of(*twins) if repeats else _end(body, like, own, storage))
    # Storage is made once, outside, however often the body runs.
    g.statements += [s for s in body.statements if s.name.startswith("x")]
    lines = tuple(s for s in body.statements if not s.name.startswith("x"))
    effects = tuple(map(str, body.effects))
    definition = Definition(g.new_name("f"), tuple(map(str, own)), lines, effects, tuple(ends))
    g.execute(definition)
    g.statements.append(definition)
    return definition.name
