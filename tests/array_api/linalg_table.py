"""Uses of the products, of `linalg` and of the numerical functions, for either namespace.

Each entry is a function of the namespace and of arrays, and then lists of those arrays' shapes.
The first list has no empty shape, and also serves for derivatives, `vmap` and `cpu`.
"""

import numpy as np

SQUARE = [(2, 3, 3)], [(1, 1)], [(4, 4)], [(2, 1, 2, 2)], [(0, 0)], [(0, 2, 2)], [(2, 0, 0)]
FILLED = [(2, 4, 2)], [(2, 4)], [(3, 3)], [(1, 3)], [(2, 1, 3, 1)], [(0, 2, 3)]
MATRICES = *FILLED, [(0, 3)], [(2, 3, 0)], [(0, 0)]
TENSORS = [(2, 3, 4)], [(1, 1, 1)], [(3, 0, 2)], [(2, 4, 1, 3)]
SIGNALS = [(5,), (2,)], [(4,), (5,)], [(2,), (6,)], [(4,), (4,)], [(3,), (1,)], [(1,), (1,)]
ANY_TWO = [(2, 3), (2,)], [(), (2, 2)], [(3,), ()], [(), ()], [(2, 1, 2), (3, 2)], [(0, 2), (3,)]


def positive(x):
    """A matrix that is not symmetric, and of which either triangle is positive definite."""
    return x / 8 + np.diag(4 + 4 * np.arange(x.shape[-1])).astype(x.dtype)


def squares(arrays):
    """They do not depend on the signs that LAPACK chooses."""
    return [x * x for x in arrays]


def rising(x):
    return (x * x + 0.5).cumsum(0)


def each(name, values, use, *shapes):
    return {
        f"{name}, {value}": (lambda xp, *x, v=value: use(xp, v, *x), *shapes) for value in values
    }


# These take every dtype, and special values.
PRODUCTS = {
    "matmul": (
        lambda xp, x, y: xp.matmul(x, y),
        [(2, 1, 2, 3), (2, 3, 2)],
        [(3,), (3,)],
        [(3,), (2, 3, 1)],
        [(2, 0), (0, 3)],
        [(0, 2, 2), (2,)],
    ),
    "matrix_transpose": (lambda xp, x: xp.matrix_transpose(x), *MATRICES),
    "tensordot": (
        lambda xp, x, y: xp.tensordot(x, y),
        [(2, 3, 2), (3, 2, 2)],
        [(1, 2), (1, 2)],
        [(2, 0, 1), (0, 1)],
    ),
    "tensordot, none": (lambda xp, x, y: xp.tensordot(x, y, axes=0), *ANY_TWO),
    "tensordot, pairs": (
        lambda xp, x, y: xp.tensordot(x, y, ([-1, 0], [0, 2])),
        [(2, 1, 3), (3, 4, 2)],
    ),
    "tensordot, one pair": (
        lambda xp, x, y: xp.linalg.tensordot(x, y, axes=(0, 1)),
        [(2, 3), (4, 2)],
    ),
    "vecdot": (
        lambda xp, x, y: xp.vecdot(x, y),
        [(2, 1, 3), (4, 3)],
        [(1,), (1,)],
        [(2, 0), (0,)],
        [(0, 2), (1, 2)],
    ),
    "vecdot, axis": (lambda xp, x, y: xp.linalg.vecdot(x, y, axis=-2), [(2, 3, 1), (3, 4)]),
    "dot": (
        lambda xp, x, y: xp.dot(x, y),
        [(2, 2, 3), (2, 3, 2)],
        [(3,), (3,)],
        [(2, 0), (0,)],
        *ANY_TWO[1:4],
    ),
    "vdot": (lambda xp, x, y: xp.vdot(x, y), [(2, 3), (3, 2)], [(), (1,)], [(0,), (0, 2)]),
    "inner": (lambda xp, x, y: xp.inner(x, y), [(2, 3), (2, 2, 3)], [(0,), (2, 0)], *ANY_TWO[1:5]),
    "outer": (lambda xp, x, y: xp.outer(x, y), *ANY_TWO),
    "linalg.outer": (lambda xp, x, y: xp.linalg.outer(x, y), [(2,), (3,)], [(0,), (1,)]),
    "kron": (lambda xp, x, y: xp.kron(x, y), *ANY_TWO),
    "einsum": (lambda xp, x, y: xp.einsum("...ij,jk", x, y, optimize=True), [(2, 2, 3), (3, 2)]),
    "einsum, lists": (
        lambda xp, x, y: xp.einsum(x, [..., 30, 1], y, [1, 2], [2, ..., 30]),
        [(2, 2, 3), (3, 4)],
    ),
    "einsum, implicit lists": (lambda xp, x: xp.einsum(x, [27, 0, 1]), *TENSORS[:3]),
    **each("diagonal", (0, 1, -2, 7), lambda xp, k, x: xp.diagonal(x, k, 2, 0), *TENSORS),
    **each("linalg.diagonal", (0, -1), lambda xp, k, x: xp.linalg.diagonal(x, offset=k), *MATRICES),
    "trace": (lambda xp, x: xp.trace(x, 1), *TENSORS),
    "linalg.trace": (lambda xp, x: xp.linalg.trace(x, offset=-1), *MATRICES),
    **each("diag", (0, 2, -1), lambda xp, k, x: xp.diag(x, k), [(3,)], [(3, 4)], [(1,)], [(0,)]),
    "diagflat": (lambda xp, x: xp.diagflat(x, 1), [(2, 2)], [()]),
}

# These take every dtype but bool.
POLYNOMIALS = {
    "cross": (lambda xp, x, y: xp.cross(x, y), [(2, 1, 3), (2, 3)], [(3,), (3,)], [(0, 3), (3,)]),
    "cross, axes": (lambda xp, x, y: xp.cross(x, y, 0, -1, 1), [(3, 2, 4), (4, 3)]),
    "linalg.cross": (lambda xp, x, y: xp.linalg.cross(x, y, axis=-2), [(2, 3, 1), (3, 2)]),
    **each(
        "matrix_power", (0, 1, 2, 5), lambda xp, n, x: xp.linalg.matrix_power(x, n) * x, *SQUARE
    ),
    "multi_dot": (
        lambda xp, x, y: xp.linalg.multi_dot([x, y, y.T, y]),
        [(2, 3), (3, 2)],
        [(3,), (3, 1)],
    ),
    "multi_dot, vectors": (lambda xp, x, y: xp.linalg.multi_dot([x, y, x]), [(3,), (3, 3)]),
    **each(
        "convolve",
        ("full", "same", "valid"),
        lambda xp, mode, x, y: xp.convolve(x, y, mode),
        *SIGNALS,
    ),
    **each(
        "correlate",
        ("full", "same", "valid"),
        lambda xp, mode, x, y: xp.correlate(x, y, mode),
        *SIGNALS,
    ),
    "polyval": (
        lambda xp, p, x: xp.polyval(p, x),
        [(4,), (2, 2)],
        [(1,), ()],
        [(0,), (2,)],
        [(3, 2), (2,)],
    ),
    "vander": (lambda xp, x: xp.vander(x), [(4,)], [(1,)], [(0,)]),
    "vander, rising": (lambda xp, x: xp.vander(x, 3, increasing=True), [(2,)], [(0,)]),
}

# These give floats. What they divide by is far from zero.
QUOTIENTS = {
    **each(
        "cholesky",
        (False, True),
        lambda xp, up, x: xp.linalg.cholesky(positive(x), upper=up),
        *SQUARE,
    ),
    **each("eigh", "LU", lambda xp, side, x: squares(xp.linalg.eigh(positive(x), side)), *SQUARE),
    "eigvalsh": (lambda xp, x: xp.linalg.eigvalsh(x), *SQUARE),
    **each("qr", ("reduced", "r"), lambda xp, mode, x: xp.linalg.qr(x, mode=mode), *MATRICES),
    "qr, wide": (lambda xp, x: xp.linalg.qr(x), [(2, 2, 4)]),
    "qr, complete": (lambda xp, x: xp.linalg.qr(x, mode="complete"), [(2, 3, 2)], *MATRICES),
    "qr, complete and wide": (lambda xp, x: xp.linalg.qr(x, mode="complete"), [(2, 3)]),
    "qr, complete triangle": (lambda xp, x: xp.linalg.qr(x, mode="complete").R, [(4, 2)]),
    "svd": (lambda xp, x: squares(xp.linalg.svd(x, full_matrices=False)), *MATRICES),
    "svd, wide": (lambda xp, x: squares(xp.linalg.svd(x, False)), [(2, 4)]),
    "svd, full": (lambda xp, x: squares(xp.linalg.svd(x)), [(2, 3, 2)], *MATRICES),
    "svd, full and wide": (lambda xp, x: squares(xp.linalg.svd(x)), [(3, 4)]),
    "svd, values": (
        lambda xp, x: [xp.linalg.svd(x).S, xp.linalg.svd(x, compute_uv=False)],
        [(4, 2)],
    ),
    "svd, the square side": (lambda xp, x: xp.linalg.svd(x).Vh ** 2, [(5, 2)]),
    "svdvals": (lambda xp, x: xp.linalg.svdvals(x), *MATRICES),
    "det": (lambda xp, x: xp.linalg.det(x), *SQUARE),
    "slogdet": (lambda xp, x: xp.linalg.slogdet(-positive(x)), *SQUARE),
    "inv": (lambda xp, x: xp.linalg.inv(positive(x)), *SQUARE),
    "solve": (
        lambda xp, x, y: xp.linalg.solve(positive(x), y),
        [(2, 3, 3), (3,)],
        [(2, 1, 2, 2), (3, 2, 1)],
        [(0, 0), (0,)],
        [(2, 2), (2, 0)],
    ),
    "matrix_power, -3": (lambda xp, x: xp.linalg.matrix_power(positive(x) / 4, -3), *SQUARE),
    "pinv": (lambda xp, x: xp.linalg.pinv(x, rtol=1e-5), *FILLED),
    "pinv, wide": (lambda xp, x: xp.linalg.pinv(x, 1e-5), [(2, 4)]),
    "lstsq": (
        lambda xp, x, y: xp.linalg.lstsq(x, y),
        [(5, 2), (5,)],
        [(5, 2), (5, 3)],
        [(2, 4), (2, 1)],
        [(3, 3), (3,)],
        [(0, 2), (0,)],
        [(3, 0), (3,)],
    ),
    "matrix_rank": (lambda xp, x: xp.linalg.matrix_rank(x), *FILLED, [(3,)]),
    **each(
        "cond",
        (None, -2, 1, -np.inf, "fro"),
        lambda xp, p, x: xp.linalg.cond(positive(x), p),
        *SQUARE[:4],
    ),
    **each(
        "matrix_norm",
        ("fro", "nuc", 1, 2, np.inf),
        # All norms of an empty matrix are 0, but before version 2.3 NumPy gives only some.
        lambda xp, p, x: xp.linalg.matrix_norm(x, ord="fro" if xp is np and not x.size else p),
        *MATRICES,
    ),
    **each(
        "matrix_norm",
        (-1, -2, -np.inf),
        lambda xp, p, x: xp.linalg.matrix_norm(x, ord=p, keepdims=True),
        *FILLED,
    ),
    **each(
        "vector_norm",
        (0, 1, 2, 3, 0.5, np.inf),
        lambda xp, p, x: xp.linalg.vector_norm(x, ord=p, axis=(2, 0), keepdims=True),
        *TENSORS,
    ),
    **each(
        "vector_norm",
        (-1, -np.inf),
        lambda xp, p, x: xp.linalg.vector_norm(x, ord=p),
        [(2, 3)],
        [()],
    ),
    "norm": (lambda xp, x: xp.linalg.norm(x), *TENSORS, [()]),
    "norm, one axis": (lambda xp, x: xp.linalg.norm(x, 1, 1), *TENSORS),
    "norm, no axis": (lambda xp, x: xp.linalg.norm(x, 1, keepdims=True), [(2, 3)], [(3,)]),
    **each(
        "norm, two axes",
        (None, 1, 2),
        lambda xp, p, x: xp.linalg.norm(x, p, (2, 0), True),
        *TENSORS,
    ),
    "interp": (
        lambda xp, x, y, z: xp.interp(x * 2, rising(y), z),
        [(2, 4), (4,), (4,)],
        [(), (2,), (2,)],
        [(3,), (1,), (1,)],
        [(0,), (2,), (2,)],
    ),
    "interp, ends": (lambda xp, x, y: xp.interp(x * 3, [-1, 0, 2], y, y[1], 7), [(9,), (3,)]),
    "interp, period": (
        lambda xp, x, y: xp.interp(x * 3, [4.5, -1, 0.25], y, period=-3),
        [(9,), (3,)],
    ),
    **each(
        "gradient", (1, 2), lambda xp, n, x: xp.gradient(x, 0.5, edge_order=n), [(3, 4)], [(3,)]
    ),
    **each(
        "gradient, uneven",
        (1, 2),
        lambda xp, n, x, y: xp.gradient(x, 2, rising(y), axis=(-1, 0), edge_order=n),
        [(4, 1, 3), (4,)],
    ),
    "gradient, short": (lambda xp, x, y: [xp.gradient(x), xp.gradient(x, rising(y))], [(2,), (2,)]),
    "trapezoid": (lambda xp, x: xp.trapezoid(x, dx=0.5), *TENSORS, [(0,)]),
    "trapezoid, coordinates": (
        lambda xp, x, y: xp.trapezoid(x, y, axis=-2),
        [(2, 3, 2), (3,)],
        [(2, 3, 2), (3, 1)],
        [(3, 1), (2, 3, 2)],
    ),
    "cov": (lambda xp, x: xp.cov(x), [(3, 4)], [(4,)], [(1, 3)], [(2, 1)], [(0, 3)]),
    "cov, columns": (
        lambda xp, x, y: xp.cov(x, y, rowvar=False, bias=True),
        [(4, 2), (4,)],
        [(3,), (3, 2)],
    ),
    "cov, weights": (
        lambda xp, x, y: xp.cov(x, ddof=2, fweights=[1, 0, 3, 2], aweights=y * y + 1),
        [(2, 4), (4,)],
    ),
    "corrcoef": (lambda xp, x, y: xp.corrcoef(x, y), [(2, 5), (5,)], [(5,), (5,)]),
    "corrcoef, columns": (lambda xp, x: xp.corrcoef(x, rowvar=False), [(5, 3)], [(5,)]),
}

TABLE = PRODUCTS | POLYNOMIALS | QUOTIENTS


def operands(name, seed=0):
    """Float64 operands of the entry's first shapes, without ties."""
    rng = np.random.default_rng(seed)
    return [rng.standard_normal(shape) for shape in TABLE[name][1]]
