"""Products with sparse matrices."""

from tests.random_graphs.builder import MOST_ELEMENTS, require
from tests.random_graphs.recipes.table import recipe


@recipe(0.8)
def sparse_product(g):
    x = g.tensor(1)
    name, columns = g.one_of(*x.axes.items())
    rows, count = g.one_of(1, 3, 9), g.one_of(1, 4, 17)
    require(type(columns) is int and columns > 0 and x.count * rows <= MOST_ELEMENTS * columns)
    places = tuple([g.rng.randrange(n) for _ in range(count)] for n in (rows, columns))
    pattern = f"scipy.sparse.coo_array((np.ones({count}), {places}), {(rows, columns)})"
    axes = {g.unused_name(x.axes): rows, name: columns}
    a = f"ng.SparseMatrix({pattern}, {axes}).with_values({g.real(g.shaped({'A': count}))})"
    return g.one_of(f"ng.dot({a}, {x})", f"ng.dot({x}, {a}.T)")
