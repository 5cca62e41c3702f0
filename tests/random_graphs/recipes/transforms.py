"""Functions of functions."""

from tests.random_graphs.builder import require
from tests.random_graphs.recipes.control import carried, carries, sequences, without
from tests.random_graphs.recipes.functions import Type, function, shared_storage
from tests.random_graphs.recipes.table import recipe


@recipe(0.3, nests=True)
def repeated_function(g):
    x = carried(g)
    step = function(g, [x], [x])
    return f"{step}(ng.axes_with_order({step}({x})[0], {x.axes}))[0]"


@recipe(1.2, nests=True)
def wrapped(g):
    xs = carries(g)
    f = function(g, xs, xs, shared_storage(g))
    results = g.let(f"ng.{g.one_of('jit', 'remat', 'remat')}({f})(*{xs})", "t")
    return [f"{results}[{n}]" for n in range(len(xs))]


@recipe(1.7, nests=True)
def vmap(g):
    name, _, xs = sequences(g)
    shared = [carried(g) for _ in range(g.one_of(0, 1))]
    parts = [*(without(x, name) for x in xs), *shared]
    ys = [without(g.one_of(*parts), name) for _ in range(g.one_of(1, 2))]
    f = function(g, parts, ys)
    in_axes = (*[name] * len(xs), *[None] * len(shared))
    results = g.let(f"ng.vmap({f}, {in_axes}, {g.one_of(0, -1)})(*{xs + shared})", "t")
    return [f"{results}[{n}]" for n in range(len(ys))]


@recipe(nests=True)
def grad(g):
    xs, storage = [g.real(x) for x in carries(g)], shared_storage(g)
    f = function(g, xs, [Type({}, xs[0].dtype), xs[0]], storage)
    weights = [w for w in storage if w.is_float]
    options = f"{weights or None}, {tuple(range(len(xs)))}, has_aux=True, return_value=True"
    results = g.let(f"ng.grad({f}, {options})(*{xs})", "t")
    by_argument = f"{results}[0][1]" if weights else f"{results}[0]"
    others = [f"{results}[1]", f"{results}[2]", *[f"{results}[0][0][0]"] * len(weights)]
    return [*(f"{by_argument}[{n}]" for n in range(len(xs))), g.one_of(*others)]


@recipe(0.7, nests=True)
def jacobian(g):
    x = g.real(g.small(16, 1))
    require(len(x.axes) <= 2)
    if not g.depth and g.chance(0.3):
        name, y = "hessian", Type({}, x.dtype)
    else:
        name, y = "jacobian", Type(g.some(x.axes), x.dtype)
    return f"ng.{name}(lambda x: {function(g, [x], [y], shared_storage(g))}(x)[0])({x})"


@recipe(0.6)
def custom_jvp(g):
    """The value comes from Python or from ops, and the derivative from the rule alone."""
    x = g.real(g.tensor())
    value = g.one_of("ng.stop_gradient(a * b)", "ng.callback(np.negative, a, -a) * b")
    f = f"lambda a, b: ({value}, lambda da, db: da * b + a * db)"
    return f"ng.custom_jvp({f})({x}, {g.exactly(x.axes, x.dtype)})"


@recipe(0.6)
def custom_gradient(g):
    """Finite differences need the true gradient."""
    x = g.real(g.tensor())
    gradients = "e * ng.cos(a) * b, e * ng.sin(a)"
    if not g.smooth and g.chance(0.5):
        gradients = "ng.clip(e, -0.5, 0.5), None"
    f = f"lambda a, b: (ng.sin(a) * b, lambda e: ({gradients}))"
    return f"ng.custom_gradient({f})({x}, {g.exactly(x.axes, x.dtype)})"
