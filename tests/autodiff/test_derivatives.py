import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ngraph as ng

A, B, P, Q = ng.make_axes({"A": 2, "B": 3, "P": 2, "Q": 3})
# Inside (0, 1), and away from ties and jumps.
X = np.array([[0.31, 0.83, 0.57], [0.69, 0.23, 0.43]])
Y = np.array([[0.52, 0.14], [0.37, 0.91], [0.76, 0.28]])


def of_product(*functions):
    return {f.__name__: lambda x, y, f=f: f(x * y) for f in functions}


def of_both(*functions):
    return {f.__name__: f for f in functions}


# Functions of x[A, B] and y[B, A], in groups that compile together.
GROUPS = {
    "powers": of_product(ng.negative, ng.square, ng.sqrt, ng.rsqrt, ng.reciprocal),
    "logarithms": of_product(ng.exp, ng.expm1, ng.log, ng.log1p, ng.safelog),
    "curves": of_product(ng.sin, ng.cos, ng.tanh, ng.erf, ng.sigmoid, ng.softplus, ng.log_sigmoid),
    "arithmetic": of_both(ng.add, ng.subtract, ng.multiply, ng.divide, ng.power, ng.mod),
    "pieces": {
        **of_both(ng.maximum, ng.minimum),
        "absolute": lambda x, y: abs(x - y),
        "relu": lambda x, y: ng.relu(x - y),
        "clip": lambda x, y: ng.clip(x, 0.4, y + 0.3),
        "where": lambda x, y: ng.where(x > y, x * x, y[0]),
        "steps": lambda x, y: (
            x * (x // y + ng.floor(3 * y) + ng.ceil(y) + ng.round(y) + ng.sign(x))
        ),
    },
    "folds": {
        f.__name__: lambda x, y, f=f: f(x - y, reduction_axes=[B])
        for f in (ng.sum, ng.prod, ng.max, ng.min, ng.mean, ng.variance)
    },
    "norms": {
        **of_product(ng.squared_L2, ng.L1_norm, ng.L2_norm, ng.prod, ng.softmax),
        "softmax over one axis": lambda x, y: ng.softmax(x * y, normalization_axes=[B]),
    },
    "products": {
        "inner": ng.dot,
        "batched": lambda x, y: ng.dot(x, y, over=B),
        "matrix": lambda x, y: ng.dot(x, ng.rename(y, {A: P})),
        "outer": lambda x, y: ng.dot(x[0], y[0]),
        "with itself": lambda x, y: ng.dot(x, x) * y[0, 0],
    },
    "views": {
        "broadcast": lambda x, y: ng.broadcast(x, [B, P, A]) + ng.expand_dims(y, P, 0),
        "relabel": lambda x, y: ng.cast_axes(x, [P, Q]) + ng.cast_role(y, [Q, P]),
        "swap names": lambda x, y: ng.map_roles(x * y, {"A": "B", "B": "A"}),
        "flatten": lambda x, y: ng.flatten(x) + ng.flatten(y, [[A, B]]),
        "unflatten": lambda x, y: ng.unflatten(ng.flatten(x)) * y,
        "regroup": lambda x, y: ng.split_axis(ng.merge_axes(x * y, [A, B], "M"), "M", [Q, P]),
        "snapshot": lambda x, y: ng.value_of(x) * ng.sequential([x, y]),
    },
    "parts": {
        "slice": lambda x, y: x[-1, 1:] * y[:2, 0],
        "stride": lambda x, y: x[:, ::2] * y[1:],
        "pad": lambda x, y: ng.pad(x * y, [(1, 0), 2]),
        "stack": lambda x, y: ng.stack([x, y, x], Q, 1),
        "concatenate": lambda x, y: ng.concat_along_axis([x[:, 1:], y, x[:, :0]], B),
    },
    "losses": {
        **of_both(ng.cross_entropy_multi, ng.cross_entropy_binary),
        "fused multi": lambda x, y: ng.cross_entropy_multi(ng.softmax(x), y),
        "fused binary": lambda x, y: ng.cross_entropy_binary_inner(ng.sigmoid(x), y),
    },
}


def central_differences(function, point, step=1e-6):
    """The slopes of each result of `function`, with the entries of `point` last."""
    columns = [
        (np.array(function(point + move)) - np.array(function(point - move))) / (2 * step)
        for move in step * np.eye(point.size)
    ]
    return np.stack(columns, -1)


@pytest.mark.parametrize("group", GROUPS)
def test_first_and_second_derivatives_match_finite_differences(backend, group):
    random = np.random.RandomState(0)

    def weighted(op):
        weights = ng.constant(random.uniform(0.5, 1.5, op.axes.lengths), op.axes, np.float64)
        return ng.sum(op * weights, out_axes=())

    x, y = ng.placeholder([A, B], np.float64), ng.placeholder([B, A], np.float64)
    scalars, gradients = [], []
    for build in GROUPS[group].values():
        # The sine makes the error depend on the inputs, even under a linear op.
        value = weighted(ng.sin(build(x, y)))
        slope = weighted(ng.deriv(value, x)) + weighted(ng.deriv(value, y))
        scalars += [value, slope]
        gradients += [ng.deriv(f, by) for f in (value, slope) for by in (x, y)]
    compute = backend.computation(scalars + gradients, x, y)

    numeric = central_differences(
        lambda point: compute(point[:6].reshape(2, 3), point[6:].reshape(3, 2))[: len(scalars)],
        np.concatenate([X.ravel(), Y.ravel()]),
    )
    exact = np.concatenate([g.ravel() for g in compute(X, Y)[len(scalars) :]]).reshape(-1, 12)
    labels = [f"{name}, order {order}" for name in GROUPS[group] for order in (1, 2)]
    for label, got, expected in zip(labels, exact, numeric, strict=True):
        assert_allclose(got, expected, rtol=1e-6, atol=1e-7, err_msg=label)


def test_derivatives_nest_to_any_order(run):
    x = ng.placeholder(())
    orders = [x**4]
    for _ in range(5):
        orders.append(ng.deriv(orders[-1], x))
    assert run(orders, {x: 2}) == (16, 32, 48, 48, 24, 0)


def test_the_error_is_matched_by_name(run):
    x, error = ng.placeholder([A, B]), ng.placeholder([B, A])
    assert_allclose(run(ng.deriv(2 * x, x, error), {x: X, error: Y}), 2 * Y.T, 1e-6)


def test_each_error_gets_its_own_derivative(run):
    x = ng.variable(())
    y = 2 * x
    assert run([ng.deriv(y, x), ng.deriv(y, x, 3), ng.deriv(y, x, ng.constant(5))]) == (2, 6, 10)


@pytest.mark.parametrize("error", [None, ng.ones([A]), ng.ones([A, B, P]), 1.0])
def test_a_tensor_needs_an_error_with_its_axes(error):
    x = ng.placeholder([A, B])
    with pytest.raises(ValueError, match="error"):
        ng.deriv(x * x, x, error)


def test_any_op_is_an_independent(run):
    x, c = ng.variable((), initial_value=2), ng.constant(3)
    middle = x * c
    y = middle * middle
    assert run([ng.deriv(y, by) for by in (x, c, middle, y)] + [ng.deriv(x, x)]) == (
        36,
        24,
        12,
        1,
        1,
    )


def test_unconnected_storage_gives_zeros(run):
    assert run(ng.deriv(ng.variable(()) * 2, ng.variable([B]))).tolist() == [0, 0, 0]


def test_an_unconnected_intermediate_draws_a_warning():
    x = ng.variable(())
    with pytest.warns(UserWarning, match="no part of"):
        ng.deriv(x * 2, x + 1)


def test_steps_and_draws_have_no_slope(run):
    x = ng.placeholder([B])
    flat = [x > 1, x == 1, ng.sign(x), ng.argmax(x), ng.one_hot(x, Q), ng.cast(x, np.int32)]
    flat += [ng.stop_gradient(x), ng.uniform(x), ng.normal(x), x // 2]
    got = run([ng.deriv(ng.sum(op), x) for op in flat], {x: [0, 1, 2]})
    assert_array_equal(got, np.zeros((len(flat), 3)))


def test_a_gradient_has_the_dtype_of_its_independent(run):
    x = ng.placeholder(())
    got = run(ng.deriv(ng.cast(x, np.float64) ** 2, x), {x: 3})
    assert (got, got.dtype) == (6, np.float32)


def test_slopes_at_zero_are_finite(run):
    x = ng.placeholder(())
    slopes = [ng.deriv(y, x) for y in (x / 4, x**2, x**1, x**0, abs(x), ng.relu(x))]
    assert run([*slopes, ng.deriv(slopes[1], x)], {x: 0}) == (0.25, 0, 1, 0, 0, 0, 2)


@pytest.mark.parametrize("extreme", [ng.maximum, ng.minimum])
def test_tied_operands_share_unless_one_is_constant(run, extreme):
    x, y, c = ng.placeholder(()), ng.placeholder(()), ng.constant(1)
    pairs = [(extreme(x, y), x), (extreme(x, y), y), (extreme(x, x), x), (extreme(1, x), x)]
    slopes = [ng.deriv(*pair) for pair in [*pairs, (extreme(x, c), x), (extreme(x, c), c)]]
    assert run(slopes, {x: 1, y: 1}) == (0.5, 0.5, 1, 0, 0, 1)


def test_prod_is_exact_with_zeros(backend):
    x = ng.placeholder([B])
    slope = ng.deriv(ng.prod(x), x)
    compute = backend.computation([slope, ng.deriv(slope[0], x)], x)
    assert_array_equal(compute([2, 0, 5]), [[0, 10, 0], [0, 5, 0]])
    assert_array_equal(compute([0, 0, 5]), [[0, 0, 0], [0, 5, 0]])


def test_a_zero_error_does_not_hide_a_second_derivative(run):
    x = ng.placeholder(())
    assert run(ng.deriv(ng.deriv(ng.sin(x) ** 2, x), x), {x: 0}) == 2


def test_a_loop_sums_the_gradients_of_a_slice_of_a_lookup(default):
    def cost(x):
        def step(carry):
            rows = ng.cast_axes(x[[1], 1:, :], {"A": 1, "B": 2, "C": 3})
            return carry[0] + 1, carry[1] + ng.sum(ng.square(rows), out_axes=())

        return ng.while_loop(lambda c: c[0] < 2, step, (0, ng.zeros((), "float64")), 3)[1]

    x = np.arange(27.0).reshape(3, 3, 3)
    expected = np.zeros_like(x)
    expected[1, 1:] = 4 * x[1, 1:]

    np.testing.assert_allclose(ng.grad(cost)(x), expected)
