"""Derivatives of ops."""

import ngraph as ng
from tests.random_graphs.builder import require
from tests.random_graphs.recipes.table import recipe


def _op_count(ops):
    """How many ops these take, with those in the bodies of loops and branches."""
    ops = ng.Op.ordered_ops(ops)
    bodies = [body for op in ops for body in op.params.get("bodies", ())]
    return len(ops) + sum(_op_count(body.outputs) for body in bodies)


def _dependence(g, most_ops, y=None):
    """A value, and one or two that it depends on."""
    y = y or g.tensor()
    sources = set(ng.Op.ordered_ops([y.op])) - {y.op}

    def is_real(value):
        # A float32 derivative would be a staircase under finite differences.
        return value.dtype == "float64" if g.smooth else value.is_float

    values = g.values
    if g.unrolled and g.depth:
        # Written out, a carry would depend on outer values and on inputs.
        values = [x for x in values[g.first_own :] if x.name.startswith("v") or x in g.parameters]
    options = [x for x in dict.fromkeys(values) if x.op in sources and is_real(x)]
    # Each derivative multiplies the size of the graph, and that of `prod` adds much of its own.
    require(options and is_real(y) and _op_count([y.op]) < most_ops)
    return y, g.rng.sample(options, min(len(options), g.one_of(1, 1, 2)))


def _like(g, xs):
    return [g.exactly(x.axes, x.dtype) for x in xs]


def _each(g, expression, xs):
    results = g.let(expression, "t")
    return [f"{results}[{n}]" for n in range(len(xs))]


@recipe(5)
def deriv(g):
    y, [x, *_] = _dependence(g, 200)
    if g.chance(0.5):
        return f"ng.deriv({y}, {x}, {g.exactly(y.axes, y.dtype)})"
    return f"ng.deriv(ng.sum(ng.square({y}), out_axes=()), {x})"


@recipe(0.4, smooth=False)
def stop_gradient(g):
    return f"ng.stop_gradient({g.tensor()})"


@recipe(3)
def forward(g):
    y, xs = _dependence(g, 200)
    return f"ng.{g.one_of('jvp', 'Rop')}({y}, {xs}, {_like(g, xs)})"


@recipe(1.5)
def backward(g):
    y, xs = _dependence(g, 200)
    return _each(g, f"ng.{g.one_of('vjp', 'Lop')}([{y}], {xs}, {_like(g, [y])})", xs)


@recipe(2)
def curvature(g):
    y, xs = _dependence(g, 90)
    cost = f"ng.sum(ng.cos({y}), out_axes=())"
    call = g.one_of(f"ng.hvp({cost}", f"ng.gnvp({cost}, {y}")
    return _each(g, f"{call}, {xs}, {_like(g, xs)})", xs)


@recipe(1.5)
def fisher(g):
    y, xs = _dependence(g, 50, g.tensor(1))
    require(all(y.axes.values()))
    name = g.one_of(*y.axes)
    kind, held = g.one_of(
        ("categorical", f"ng.softmax(ng.tanh({y}), over={name!r})"),
        ("bernoulli", f"ng.sigmoid(ng.tanh({y}))"),
        *((kind, y) for kind in ("logits", "gaussian", "energy")),
    )
    if g.is_small(y, 24):
        return _each(g, f"ng.fisher_diag({held}, {xs}, {kind!r}, {name!r})", xs)
    return _each(g, f"ng.fvp({held}, {xs}, {_like(g, xs)}, {kind!r}, {name!r})", xs)
