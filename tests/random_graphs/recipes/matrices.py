"""Linear algebra, on matrices whose diagonal keeps them far from singular."""

from tests.random_graphs.recipes.table import recipe


def _matrix(g, extra_rows=0):
    """By Gershgorin's theorem, the eigenvalues lie within 1 of 3, 6, 9 and so on."""
    side = g.one_of(1, 2, 3, 3, 5, 9)
    batch = {"A": g.length(1, 2, 3)} if g.chance(0.4) else {}
    x = g.real(g.shaped(batch | {"F": side + extra_rows, "G": side}))
    rows, columns = (f"ng.arange({x}.axes[{n}], {x.dtype!r})" for n in (-2, -1))
    diagonal = f"ng.where({rows} - {columns}, 0, 3 + 3 * {rows})"
    return g.let(f"ng.broadcast(ng.sin({x}) / {side + extra_rows} + {diagonal}, {x.axes})")


@recipe(0.4)
def solve(g):
    a = _matrix(g)
    axes = g.some({"A": a.axes.get("A", 2), "H": 4}) | {"F": a.axes["F"]}
    on_failure = g.one_of("raise", "nan")
    return f"ng.linalg.solve({a}, {g.shaped(g.shuffled(axes))}, on_failure={on_failure!r})"


@recipe(0.4)
def triangular(g):
    a, trans, lower = _matrix(g), g.chance(0.3), g.chance(0.5)
    given = "G" if trans else "F"
    b = g.shaped(g.shuffled(g.some({"A": a.axes.get("A", 2), "H": 4}) | {given: a.axes[given]}))
    if not trans and g.chance(0.4):
        return f"ng.linalg.cho_solve(({a}, {lower}), {b})"
    options = f"lower={lower}, trans={int(trans)}, unit_diagonal={g.chance(0.3)}"
    return f"ng.linalg.solve_triangular({a}, {b}, {options})"


@recipe(0.8)
def factorized(g):
    name = g.one_of("cholesky", "qr", "eigh")
    factors = g.let(f"ng.linalg.{name}({_matrix(g, g.one_of(0, 2) * (name == 'qr'))})", "t")
    if name == "cholesky":
        return str(factors)
    if name == "qr":
        return f"{factors}[{g.one_of(0, 1)}]"
    # An eigenvector may have either sign.
    return g.one_of(f"{factors}[0]", f"ng.square({factors}[1])")


@recipe(0.4)
def inverted(g):
    name = g.one_of("det", "slogdet", "inv", "pinv")
    result = f"ng.linalg.{name}({_matrix(g, g.one_of(0, 2) * (name == 'pinv'))})"
    return f"{g.let(result, 't')}[1]" if name == "slogdet" else result


@recipe(0.3)
def least_squares(g):
    a = _matrix(g, g.one_of(1, 2))
    axes = g.some({"A": a.axes.get("A", 2), "H": 4}) | {"F": a.axes["F"]}
    fit = g.let(f"ng.linalg.lstsq({a}, {g.shaped(g.shuffled(axes))})", "t")
    return f"{fit}[{g.one_of(0, 0, 1, 3)}]"


@recipe(0.3)
def exponential(g):
    return f"ng.linalg.expm({_matrix(g)} * {g.one_of(0.02, -0.2, 0.1)})"


@recipe(0.3)
def singular_values(g):
    factors = g.let(f"ng.linalg.svd({_matrix(g, g.one_of(0, 2))})", "t")
    return g.one_of(f"{factors}[1]", f"ng.square({factors}[0])", f"ng.square({factors}[2])")
