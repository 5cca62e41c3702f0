"""A use of every differentiable public op, in groups that compile together.

A label starts with the op's name under `ng`. Its entry takes that op, `x[A, B]` and `y[B, A]`,
which lie in (0, 1).
"""

from functools import partial
from operator import attrgetter

import numpy as np

import ngraph as ng

A, B, P, Q = ng.make_axes({"A": 2, "B": 3, "P": 2, "Q": 3})
# Exact in bfloat16, and away from ties and jumps.
X = np.array([[20, 53, 37], [45, 15, 27]]) / 64
Y = np.array([[33, 10], [24, 58], [49, 18]]) / 64

LEGACY = dict.fromkeys(["str_c", "str_d", "str_h", "dil_d", "dil_h", "dil_w", "J", "T", "R"], 1)
LEGACY |= {"pad_c": 0, "pad_d": 0, "pad_h": 0, "pad_w": 1, "str_w": 2, "S": 2}


def each(names, use):
    return dict.fromkeys(names.split(), use)


def of_product(f, x, y):
    return f(x * y)


def of_sum(f, x, y):
    return f((x + y) / 2)


def special(names):
    return " ".join(f"special.{name}" for name in names.split())


def indices(values, axes):
    return ng.constant(values, axes, np.int32)


def five(*lengths):
    return dict(zip("CDHWN", lengths))


def image(x, *lengths):
    return ng.cast_axes(ng.positional(x).reshape(lengths), five(*lengths))


def positive_definite(x, y):
    diagonal = ng.constant(np.diag([1, 2, 3]), [B, Q], x.dtype)
    return diagonal + 0.25 * ng.dot(x, ng.rename(x + y, {B: Q}))


def by_position(uses):
    def adapted(use, f, x, y):
        return use(f, ng.positional(x), ng.positional(y))

    return {label: partial(adapted, use) for label, use in uses.items()}


GROUPS = {
    "powers": each("negative square sqrt rsqrt reciprocal exp expm1 log log1p safelog", of_product),
    "curves": {
        **each("sin cos tanh erf sigmoid softplus log_sigmoid silu gelu", of_product),
        "gelu, approximate": lambda f, x, y: f(x - y, approximate=True),
    },
    "arithmetic": each("add subtract multiply divide power mod", lambda f, x, y: f(x, y)),
    "pieces": {
        **each("maximum minimum", lambda f, x, y: f(x, y)),
        **each("absolute relu", lambda f, x, y: f(x - y)),
        "clip": lambda f, x, y: f(x, 0.4, y + 0.3),
        "where": lambda f, x, y: f(x > y, x * x, y[0]),
        "cast": lambda f, x, y: f(f(x, np.float64) * y, x.dtype),
        "value_of": lambda f, x, y: f(x) * y,
        "sequential": lambda f, x, y: f([x, x * y]),
    },
    "folds": each(
        "sum prod max min mean variance std norm logsumexp", lambda f, x, y: f(x - y, over=B)
    ),
    "norms": {
        **each("squared_L2 L1_norm L2_norm", of_product),
        **each("softmax log_softmax layer_norm rms_norm", lambda f, x, y: f(x - y, over=B)),
    },
    "order": {
        **each("cumsum flip sort", lambda f, x, y: f(x - y, over=B)),
        "top_k": lambda f, x, y: f(x - y, 2, over=B)[0],
        "take": lambda f, x, y: f(x * y, B, indices([[2, 2], [0, 1]], [A, P])),
        "take, by computed indices": lambda f, x, y: f(x, B, ng.argmax(y, over=B)),
        "put": lambda f, x, y: f(x, B, indices([1, 0, 1], [Q]), ng.rename(y, {B: Q})),
        "put, by computed indices": lambda f, x, y: f(x, B, ng.argmax(y, over=B), y[0]),
        "lookuptable": lambda f, x, y: f(y * x, indices([1, 1, 0], [Q]), [Q, B]),
    },
    "views": {
        "broadcast": lambda f, x, y: f(x, [B, P, A]) * y,
        "expand_dims": lambda f, x, y: f(y, P, 1) * x,
        "axes_with_order": lambda f, x, y: f(x, [B, A]) * y,
        **each("cast_axes cast_role tensor", lambda f, x, y: f(y * x, [P, Q])),
        **each("map_roles rename", lambda f, x, y: f(x * y, {"A": "B", "B": "A"})),
        "positional": of_product,
    },
    "regrouping": {
        "flatten": of_product,
        "flatten_at": lambda f, x, y: f(x * ng.rename(y[0], {A: P}), 2),
        "unflatten": lambda f, x, y: f(ng.flatten(x)) * y,
        "merge_axes": lambda f, x, y: f(x * y, [A, B], "M"),
        "split_axis": lambda f, x, y: f(ng.flatten(x * y), (x * y).axes.flatten(), [P, Q]),
    },
    "parts": {
        "tensor_slice": lambda f, x, y: f(x, [-1, slice(0, 3, 2)]) * y[1:],
        "slice_along_axis": lambda f, x, y: f(x * y, B, 1),
        "pad": lambda f, x, y: f(x * y, [(1, 0), 1]),
        "stack": lambda f, x, y: f([x, y, x], Q, 1),
        "concat_along_axis": lambda f, x, y: f([x[:, 1:], y], B),
    },
    "losses": {
        **each("cross_entropy_multi cross_entropy_binary", lambda f, x, y: f(x, y)),
        "cross_entropy_multi, fused": lambda f, x, y: f(ng.softmax(x), y),
        "cross_entropy_binary_inner": lambda f, x, y: f(ng.sigmoid(x), y),
        "softmax_cross_entropy": lambda f, x, y: f(x * y, indices([2, 0], [A]), B),
    },
    "ctc": {
        "ctc": lambda f, x, y: f(
            ng.broadcast(x * ng.rename(y, {B: Q}), [B, A, Q]),
            indices([1, 2, 2], {"L": 3}),
            indices([100, 70], [A]),
            indices([2, 1], [A]),
        ),
    },
    "random": {
        "dropout": lambda f, x, y: f(x * y, 0.5, True, key=ng.key(1)),
        # Draws depend on the dtype, so theirs is fixed.
        **each(
            "uniform normal",
            lambda f, x, y: ng.cast(f(ng.zeros([A, B], np.float64), x, y, key=ng.key(2)), x.dtype),
        ),
    },
    "draws": {
        "truncated_normal": lambda f, x, y: f(x, x, y + 1, key=ng.key(3)),
        "exponential": lambda f, x, y: f(x, x * y, key=ng.key(4)),
        "permutation": lambda f, x, y: f(x * y, B, key=ng.key(5)),
    },
    "special": {
        **each(special("gammaln digamma erf erfc erfinv ndtr log_ndtr"), of_sum),
        **each(special("ndtri logit expit i0e i1e"), of_sum),
        **each(special("betaln xlogy xlog1py"), lambda f, x, y: f(x, y)),
        "special.polygamma": lambda f, x, y: f(1, x + y + 1),
    },
    "products": {
        "dot": lambda f, x, y: f(x, ng.rename(y, {A: P})),
        "dot, batched": lambda f, x, y: f(x, y, over=B),
        "attention": lambda f, x, y: f(
            ng.rename(x, {B: Q}),
            y,
            ng.rename(x * y, {A: P}),
            key_axis=B,
            feature_axis=A,
            mask=ng.arange(B) < ng.arange(Q),
        ),
    },
    "convolutions": {
        "conv": lambda f, x, y: f(
            x, ng.rename(y[1:], {B: P}), over=A, window={B: P}, stride=2, padding=2, dilation=2
        ),
        "convolution": lambda f, x, y: f(
            LEGACY, image(x, 2, 1, 1, 3, 1), image(y, 2, 1, 1, 3, 1), five(1, 1, 1, 2, 1)
        ),
        "deconvolution": lambda f, x, y: f(
            LEGACY, image(x, 2, 1, 1, 3, 1), image(y, 1, 1, 1, 3, 2), five(1, 1, 1, 5, 1)
        ),
    },
    "pools": {
        **each("max_pool avg_pool", lambda f, x, y: f(x - y, {B: 2}, stride=1, padding=1)),
        "pooling": lambda f, x, y: f(
            LEGACY | {"op": "max"}, image(x - y, 1, 1, 1, 6, 1), five(1, 1, 1, 4, 1)
        ),
    },
    "factorizations": {
        "linalg.eigh, values": lambda f, x, y: f(positive_definite(x, y))[0],
        # Squares do not depend on the signs that LAPACK chooses.
        "linalg.eigh, vectors": lambda f, x, y: ng.square(f(positive_definite(x, y))[1]),
        "linalg.cholesky": lambda f, x, y: f(positive_definite(x, y)),
    },
    "systems": {
        "linalg.qr, columns": lambda f, x, y: f(x - y)[0],
        "linalg.qr, triangle": lambda f, x, y: f(x - y)[1],
        **each(
            "linalg.solve linalg.solve_triangular linalg.cho_solve",
            lambda f, x, y: f(positive_definite(x, y), y),
        ),
    },
    "inverses": {
        **each("linalg.det linalg.inv", lambda f, x, y: f(positive_definite(x, y))),
        "linalg.slogdet": lambda f, x, y: f(positive_definite(x, y))[1],
        "linalg.expm": lambda f, x, y: f(positive_definite(x, y) / 4),
        "linalg.lstsq": lambda f, x, y: f(positive_definite(x, y), y)[0],
        "linalg.pinv": lambda f, x, y: f(x - y),
        "linalg.svd, values": lambda f, x, y: f(x - y)[1],
        "linalg.svd, vectors": lambda f, x, y: ng.square(f(x - y)[2]),
    },
    "positional shapes": by_position(
        {
            "reshape": lambda f, x, y: f(x, (3, 2)) * y,
            "broadcast_to": lambda f, x, y: f(x[:1] * y[0, 0], (2, 2, 3)),
            "transpose": lambda f, x, y: f(x) * y,
            "swapaxes": lambda f, x, y: f(x, 0, -1) * y,
            "squeeze": lambda f, x, y: f(x[:1] * y[:, 0]),
            "concatenate": lambda f, x, y: f([x, y.T], -1),
            "split": lambda f, x, y: f(x, [1], 1)[1] * f(y, 3)[2],
            **each("tril triu", lambda f, x, y: f(x * y.T)),
        }
    ),
    "positional products": by_position(
        {
            "matmul": lambda f, x, y: f(x, y),
            "einsum": lambda f, x, y: f("ij,jk,kk->i", x, y, x[:, 1:]),
            "take_along_axis": lambda f, x, y: f(x, ng.argsort(y.T), 1),
            "Op.__getitem__": lambda f, x, y: f(x * y.T, ([1, 1, 0], None, [-1, 2, 0])),
            "conv, in groups": lambda f, x, y: f(x[None], y.T[:, None, 1:], padding=1),
        }
    ),
}


def uses(group):
    """Each entry of `group` as a function of `x` and `y`."""
    return {
        label: partial(use, attrgetter(label.split(",")[0])(ng))
        for label, use in GROUPS[group].items()
    }
