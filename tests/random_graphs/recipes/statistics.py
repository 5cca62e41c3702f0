"""Special functions, and draws from distributions."""

from tests.random_graphs.recipes.elementwise import _key
from tests.random_graphs.recipes.table import recipe


@recipe(1.5)
def special_function(g):
    x = g.tensor()
    size, share = g.positive(x), f"(0.5 + 0.4 * ng.tanh({x}))"
    calls = [f"{name}({x})" for name in ("erf", "erfc", "expit", "ndtr", "log_ndtr")]
    calls += [f"{name}({size})" for name in ("gammaln", "digamma", "i0e", "i1e")]
    calls += [f"{name}({share})" for name in ("erfinv", "ndtri", "logit")]
    return "ng.special." + g.one_of(*calls, f"polygamma(1, {size})")


@recipe(0.4)
def special_function_of_two(g):
    x = g.tensor()
    name = g.one_of("betaln", "xlogy", "xlog1py")
    return f"ng.special.{name}({g.positive(x)}, {g.positive(g.partner(x))})"


@recipe(0.4)
def draw_by_inversion(g):
    x = g.tensor()
    call = g.one_of(
        f"exponential({x}, {g.positive(x)}", f"truncated_normal({x}, -1, 2, {g.bounded(x)}"
    )
    return f"ng.{call}, key={_key(g)})"


# A derivative that holds the quantile is not that of the accepted proposal.
@recipe(0.4, smooth=False)
def draw_by_rejection(g):
    x = g.tensor()
    alpha = g.positive(x)
    return f"ng.{g.one_of('gamma', 'beta')}({x}, {alpha}, 1.5, key={_key(g)})"


@recipe(0.6)
def discrete_draw(g):
    x = g.tensor(1)
    calls = [f"bernoulli({x}, 0.4", f"randint({x}, -3, 4", f"poisson({x}, {g.one_of(2, 12)}"]
    call = g.one_of(*calls, f"permutation({x}, {g.one_of(*x.axes)!r}")
    return f"{x} + ng.{call}, key={_key(g)})"
