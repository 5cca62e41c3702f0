"""Derivatives, and ops that take functions."""

import ngraph as ng
from tests.random_graphs.builder import require
from tests.random_graphs.recipes.table import recipe


@recipe(5)
def deriv(g):
    y = g.tensor()
    sources = set(ng.Op.ordered_ops([y.op])) - {y.op}

    def is_real(value):
        # A float32 derivative would be a staircase under finite differences.
        return value.dtype == "float64" if g.smooth else value.is_float

    options = [x for x in g.values if x.op in sources and is_real(x)]
    # Each derivative multiplies the size of the graph, and that of `prod` adds much of its own.
    require(options and is_real(y) and len(sources) < 120)
    x = g.one_of(*options)
    if g.chance(0.5):
        return f"ng.deriv({y}, {x}, {g.exactly(y.axes, y.dtype)})"
    return f"ng.deriv(ng.sum(ng.square({y}), out_axes=()), {x})"


@recipe(0.4, smooth=False)
def stop_gradient(g):
    return f"ng.stop_gradient({g.tensor()})"


@recipe(0.5)
def repeated_function(g):
    x = g.tensor()
    step = g.function([x], returns=[x])
    return f"{step}(*{step}({x}))[0]"
