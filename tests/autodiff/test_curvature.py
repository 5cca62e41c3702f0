"""Derivative products, against matrices that finite differences give."""

import numpy as np
import pytest

import ngraph as ng
from tests.tracing.helpers import assert_close, differences, normal, second_differences, variable

pytestmark = pytest.mark.usefixtures("default")

X, W, V, U = normal(4, 2), normal(2, 3), normal(2, 3, seed=1), normal(4, 3)
TARGETS = np.eye(3)[[0, 2, 1, 2]]


def logits(m, w):
    return m.sin(X @ w) * 2


def softmax(m, z):
    return m.exp(z) / m.exp(z).sum(axis=-1, keepdims=True)


def sigmoid(m, z):
    return 1 / (1 + m.exp(-z))


def jacobian_of(f):
    return differences(f, W).reshape(-1, W.size)


def times_v(matrix):
    return (matrix.reshape(W.size, W.size) @ V.ravel()).reshape(W.shape)


def test_jvp_and_vjp():
    matrix = differences(lambda w: logits(np, w), W)

    assert (ng.Rop, ng.Lop) == (ng.jvp, ng.vjp)
    assert_close(ng.jit(lambda w: ng.jvp(logits(ng, w), w, V))(W), np.tensordot(matrix, V))
    assert_close(ng.jit(lambda w: ng.vjp(logits(ng, w), w, U))(W), np.tensordot(U, matrix))


def test_products_take_trees_of_variables():
    a, b, unused = variable(2.0), variable(3.0), variable([1.0])
    wrt, v = {"a": a, "rest": [b, unused]}, {"a": 1.0, "rest": [10.0, np.ones(1)]}

    @ng.jit
    def products():
        y = a * a * b
        return ng.jvp([y, a * 1], wrt, v), ng.vjp([y, y], wrt, [1.0, 2.0]), ng.hvp(y, wrt, v)

    assert products() == ([52, 1], {"a": 36, "rest": [12, 0]}, {"a": 46, "rest": [4, 0]})


def test_stop_gradient_gives_zero_in_both_modes():
    def f(x):
        y = ng.stop_gradient(x * x)
        return ng.jvp(y, x, 1.0), ng.vjp(y, x, 1.0)

    assert ng.jit(f)(3.0) == (0, 0)


def test_products_nest_to_any_order():
    def fifth(x):
        y = ng.sin(x)
        for product in (ng.jvp, ng.vjp, ng.hvp, ng.jvp):
            y = product(y, x, 2.0)
        return y

    assert_close(ng.jit(fifth)(np.float64(0.3)), 16 * np.cos(0.3))


def test_hvp_and_gnvp():
    def cost(m, z):
        return (m.exp(z) * U).sum() * z[0, 0]

    @ng.jit
    def products(w):
        z = logits(ng, w)
        return ng.hvp(cost(ng, z), w, V), ng.gnvp(cost(ng, z), z, w, V)

    matrix = jacobian_of(lambda w: logits(np, w))
    inner = second_differences(lambda z: cost(np, z), logits(np, W)).reshape(U.size, U.size)
    whole, gauss_newton = products(W)

    assert_close(whole, times_v(second_differences(lambda w: cost(np, logits(np, w)), W)), 1e-5)
    assert_close(gauss_newton, times_v(matrix.T @ inner @ matrix), 1e-5)


@pytest.mark.parametrize("split_at", ["logits", "probabilities"])
@pytest.mark.parametrize("traced", [False, True], ids=["graph", "traced"])
def test_gnvp_through_the_fused_softmax_and_cross_entropy(default, split_at, traced):
    N, F, K = ng.make_axis(4, "N"), ng.make_axis(2, "F"), ng.make_axis(3, "K")
    w = ng.variable([F, K], np.float64, W)

    def product():
        z = ng.sin(ng.dot(ng.tensor(X, [N, F]), w)) * 2
        y = ng.softmax(z)
        cost = ng.sum(ng.cross_entropy_multi(y, ng.tensor(TARGETS, [N, K])), over=N)
        return ng.gnvp(cost, z if split_at == "logits" else y, w, V)

    q = softmax(np, logits(np, W))
    if split_at == "logits":
        matrix = jacobian_of(lambda w: logits(np, w))
        inner = np.einsum("nm,nkl->nkml", np.eye(4), q[:, :, None] * (np.eye(3) - q[:, None]))
    else:
        matrix = jacobian_of(lambda w: softmax(np, logits(np, w)))
        inner = np.diag((TARGETS / q**2).ravel())
    result = ng.jit(product)() if traced else default.computation(product())()

    assert_close(result, times_v(matrix.T @ inner.reshape(12, 12) @ matrix), 1e-6)


def categorical_kl(p, q):
    return (p * np.log(p / q)).sum() / len(p)


# For each kind: `y` from the logits, and the mean KL divergence between two values of `y`.
KINDS = {
    "categorical": (softmax, categorical_kl),
    "logits": (lambda m, z: z, lambda a, b: categorical_kl(softmax(np, a), softmax(np, b))),
    "bernoulli": (sigmoid, lambda p, q: categorical_kl(p, q) + categorical_kl(1 - p, 1 - q)),
    "gaussian": (lambda m, z: z, lambda a, b: np.square(a - b).sum() / 2 / len(a)),
}


def fisher_products(output, **options):
    def products(w):
        y = output(logits(ng, w))
        return ng.fvp(y, w, V, **options), ng.fisher_diag(y, w, **options)

    return ng.jit(products)(W)


def assert_products_of(matrix, products):
    assert_close(products[0], times_v(matrix), 1e-5)
    assert_close(products[1], np.diag(matrix.reshape(W.size, W.size)).reshape(W.shape), 1e-5)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("axis", [-1, np.int64(0)])
def test_the_fisher_matrix_is_the_hessian_of_the_kl_divergence(kind, axis):
    output, divergence = KINDS[kind]
    frozen = output(np, logits(np, W))
    matrix = second_differences(lambda w: divergence(frozen, output(np, logits(np, w))), W)

    def along_axis(z):
        return output(ng, z) if axis else output(ng, z).T

    assert_products_of(matrix, fisher_products(along_axis, kind=kind, axis=axis, tiny=0))


def test_the_fisher_matrix_of_energies_is_the_covariance_of_their_gradients():
    matrix = np.cov(jacobian_of(lambda w: logits(np, w).sum(1)).T, bias=True)

    assert_products_of(matrix, fisher_products(lambda z: z.sum(axis=1), kind="energy", axis=7))


@pytest.mark.parametrize(
    ("kind", "variance"), [("categorical", lambda y: y), ("bernoulli", lambda y: y * (1 - y))]
)
def test_tiny_is_added_to_the_divisor(kind, variance):
    rows = jacobian_of(lambda w: softmax(np, logits(np, w)))
    weights = 1 / (variance(softmax(np, logits(np, W))).ravel() + 0.5) / len(X)

    assert_products_of(rows.T * weights @ rows, fisher_products(ng.softmax, kind=kind, tiny=0.5))


def test_the_fisher_on_named_axes_with_a_late_length(default):
    N, K = ng.make_axis(name="N"), ng.make_axis(2, "K")
    x, b = ng.placeholder([K, N]), ng.variable([K])
    y = ng.softmax(x + b)
    products = [ng.fvp(y, [b], [np.array([1, 0])], axis=K), ng.fisher_diag(y, [b], axis="K")]
    N.length = 3
    product, diagonal = default.computation([p[0] for p in products], x)(0)

    assert_close(product, [0.25, -0.25], 1e-6)
    assert_close(diagonal, [0.25, 0.25], 1e-6)


def test_misuse_is_named():
    x = ng.placeholder({"F": 2})

    with pytest.raises(ValueError, match="no kind 'poisson'"):
        ng.fvp(x * x, x, x, kind="poisson")
    with pytest.raises(ValueError, match="tangent must have the axes"):
        ng.jvp(x * x, x, ng.placeholder({"G": 2}))
    with pytest.raises(ValueError, match="no entry 'x'"):
        ng.jvp(x * x, {"x": x}, {})
    with pytest.raises(ValueError, match="scalar"):
        ng.hvp(x * x, x, x)


@pytest.mark.parametrize(("product", "role"), [(ng.jvp, "tangent"), (ng.vjp, "error")])
def test_a_vector_of_another_length_is_named_with_both_shapes(product, role):
    with pytest.raises(ValueError, match=rf"(?s)the {role} must have the axes.*\[3\].*\[2\]"):
        ng.jit(lambda w, v: product(w * w, w, v))(np.ones(3), np.ones(2))
