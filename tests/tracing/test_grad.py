"""`grad`, `jacobian`, `hessian`, `remat` and `custom_gradient`."""

import functools

import numpy as np
import pytest

import ngraph as ng
from ngraph.util import trees
from tests.tracing.helpers import (
    assert_close,
    differences,
    normal,
    second_differences,
    variable,
)

pytestmark = pytest.mark.usefixtures("default")


def as_floats(tree):
    return trees.map_leaves(float, tree)


@pytest.mark.parametrize(
    ("choose", "argnums", "expected"),
    [
        (None, None, 2.0),
        (None, 1, 3.0),
        (None, -1, 3.0),
        (None, [1], (3.0,)),
        (None, (1, 0), (3.0, 2.0)),
        (lambda a, b: a, None, 5.0),
        (lambda a, b: [b, a], None, [7.0, 5.0]),
        (lambda a, b: {"b": b}, 0, ({"b": 7.0}, 2.0)),
        (lambda a, b: a, [0, 1], (5.0, (2.0, 3.0))),
        (lambda a, b: [a, a], (0, 0), ([5.0, 5.0], (2.0, 2.0))),
    ],
)
def test_the_shape_of_the_gradient(choose, argnums, expected):
    a, b = variable(2.0), variable(3.0)
    gradient = ng.grad(lambda x, y: a * x + b * y, choose and choose(a, b), argnums)

    assert as_floats(gradient(5.0, 7.0)) == expected


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"return_value": True}, (6.0, 9.0)),
        ({"has_aux": True}, (6.0, {"next": [4.0]})),
        ({"has_aux": True, "return_value": True}, (6.0, 9.0, {"next": [4.0]})),
    ],
)
def test_the_value_and_aux_follow_the_gradient_in_a_flat_tuple(options, expected):
    def f(x):
        return (x * x, {"next": [x + 1]}) if "has_aux" in options else x * x

    assert as_floats(ng.grad(f, **options)(3.0)) == expected


def test_a_gradient_has_the_tree_axes_and_dtype_of_its_input_and_is_zero_if_unused():
    tree = {"half": np.ones(2, np.float16), "unused": [np.ones((2, 1), np.float32)]}
    gradient = ng.grad(lambda t, scale: (t["half"] * scale).sum())(tree, scale=np.arange(2.0))

    assert (gradient["half"].dtype, gradient["unused"][0].dtype) == (np.float16, np.float32)
    assert_close(gradient["half"], [0, 1])
    assert_close(gradient["unused"][0], np.zeros((2, 1)))


def test_a_named_gradient_keeps_the_order_of_its_axes():
    x = normal(2, 3)
    weights = ng.tensor(x.T, ["F", "N"])
    gradient = ng.grad(lambda x: ng.dot(weights, x))(ng.tensor(np.ones((2, 3)), ["N", "F"]))

    assert_close(gradient, x)


def test_any_callable_will_do():
    class Cube:
        def __call__(self, x, scale=1.0):
            return scale * x**3

    assert_close(ng.grad(Cube())(2.0), 12)
    assert_close(ng.grad(functools.partial(Cube(), scale=2.0))(2.0), 24)


def test_the_writes_of_the_function_happen_once():
    calls = variable(0.0)

    def f(x):
        calls.value += 1
        return x**3

    assert_close(ng.jit(ng.grad(ng.grad(f)))(2.0), 12)
    assert calls.value == 1


def test_nested_gradients_keep_their_inputs_apart():
    assert_close(ng.grad(lambda x: x * ng.grad(lambda y: x + y)(x))(1.0), 1)
    assert as_floats(
        ng.jit(lambda x: ng.grad(lambda a, b: a * b * b, argnums=(0, 1))(x, x))(3.0)
    ) == (9, 18)


def test_a_second_gradient_by_a_variable():
    w = variable(2.0)

    assert_close(ng.grad(ng.grad(lambda: w**3, w), w)(), 12)


def test_a_gradient_is_taken_at_the_value_written_before_it():
    w = variable(1.0)

    @ng.jit
    def two_steps():
        for _ in range(2):
            w.value -= 0.25 * ng.grad(lambda: w * w, w)()

    two_steps()
    assert w.value == 0.25


def test_on_graph_ops_it_gives_ops(default):
    x, w = ng.placeholder({"F": 2}), ng.variable({"F": 2}, initial_value=[3, 4])
    by_w, by_x = ng.grad(lambda x: ng.dot(x, w * w), w, 0)(x)

    assert np.array_equal(default.computation([by_w, by_x], x)([1, 2]), [[6, 16], [9, 16]])


@pytest.mark.parametrize(
    ("f", "options", "argument", "message"),
    [
        (lambda x: x, {}, np.ones(2), "float scalar"),
        (lambda x: x, {}, np.ones(1), "float scalar"),
        (lambda x: x.argmax(), {}, np.ones(2), "float scalar"),
        (lambda x: None, {}, 1.0, "float scalar"),
        (lambda x: (x, x), {}, 1.0, "has_aux=True"),
        (lambda x: x, {"has_aux": True}, 1.0, "pair"),
        (lambda x: (x, x, x), {"has_aux": True}, 1.0, "pair"),
        (lambda x: x * 1.0, {}, 1, "argument 0, which is int"),
        (lambda x: x["n"].sum() * 1.0, {}, {"n": np.arange(2)}, "'n', which is int"),
        (lambda x: x, {"argnums": 1}, 1.0, "argnums has 1"),
        (lambda x: x, {"argnums": (0, -2)}, 1.0, "argnums has -2"),
    ],
)
def test_type_errors_come_at_the_call(f, options, argument, message):
    gradient = ng.grad(f, **options)

    with pytest.raises(TypeError, match=message):
        gradient(argument)


@pytest.mark.parametrize("grad_vars", [[], {}, [np.ones(2)]])
def test_grad_vars_must_hold_variables(grad_vars):
    with pytest.raises(ValueError, match="grad_vars"):
        ng.grad(lambda x: x, grad_vars)(1.0)


def mix(m, x):
    return m.tanh(x @ x.T) * x[:, 0]


def test_a_jacobian_has_the_axes_of_the_result_and_then_those_of_the_argument():
    x = normal(2, 3)

    assert_close(ng.jacobian(lambda x: mix(ng, x))(x), differences(lambda x: mix(np, x), x))


def test_a_jacobian_of_trees_by_several_arguments():
    x = normal(2)
    result = ng.jacobian(lambda x, k: {"y": x * k}, argnums=(0, 1))(x, 3.0)

    assert_close(result["y"][0], 3 * np.eye(2))
    assert_close(result["y"][1], x)


def test_a_named_jacobian_primes_a_repeated_axis(default):
    x = ng.placeholder({"F": 2})
    matrix = ng.jacobian(lambda x: x * x[0])(x)

    assert matrix.axes.names == ("F", "F'")
    assert_close(default.computation(matrix, x)([2, 3]), [[4, 0], [3, 2]])


def test_hessian_and_jacobian_compose_with_vmap():
    xs = normal(3, 2, 2)
    hessians = ng.vmap(ng.hessian(lambda x: mix(ng, x).sum()))(xs)
    jacobians = ng.vmap(ng.jacobian(lambda x: mix(ng, x)))(xs)

    assert_close(hessians, [second_differences(lambda x: mix(np, x).sum(), x) for x in xs], 1e-5)
    assert_close(jacobians, [differences(lambda x: mix(np, x), x) for x in xs])


def test_remat_keeps_gradients_and_writes_once():
    w, calls, x = variable(normal(3, 3)), variable(0.0), normal(3)

    @ng.remat
    def block(h):
        calls.value += 1
        return ng.tanh(h @ w)

    by_w, by_x = ng.grad(lambda x: block(block(x)).sum(), w, 0)(x)

    assert_close(by_w, differences(lambda w: np.tanh(np.tanh(x @ w) @ w).sum(), w.value))
    assert_close(by_x, differences(lambda x: np.tanh(np.tanh(x @ w.value) @ w.value).sum(), x))
    assert calls.value == 2


@ng.custom_gradient
def clipped(x, limit=1.0):
    return x, lambda error: ng.clip(error, -limit, limit)


def test_a_custom_gradient_replaces_the_true_one():
    def f(x):
        return (clipped(x, limit=2.0) * np.array([1.0, -5.0])).sum()

    gradient, value = ng.grad(f, return_value=True)(np.ones(2))

    assert_close(value, -4)
    assert_close(gradient, [1, -2])


def test_a_custom_gradient_of_several_arguments_may_give_none():
    @ng.custom_gradient
    def product(x, y):
        return x * y, lambda error: (error * 10 * y, None)

    assert as_floats(ng.grad(product, argnums=(0, 1))(2.0, 3.0)) == (30, 0)


def test_a_custom_gradient_is_differentiated_again_mapped_and_scanned():
    @ng.custom_gradient
    def odd(x):
        return x * x, lambda error: error * x**3

    def twice(x):
        return ng.scan(lambda h, _: (odd(h), None), x, length=2)[0]

    x = np.array([1.0, 2.0])

    assert_close(ng.vmap(ng.grad(ng.grad(odd)))(x), 3 * x**2)
    assert_close(ng.grad(lambda x: ng.vmap(twice)(x).sum())(x), x**9)


def test_a_custom_gradient_on_graph_ops(default):
    x = ng.placeholder([])

    assert default.computation(ng.deriv(clipped(x * 2) * 7, x), x)(1) == 2


def test_a_custom_gradient_refuses_what_it_does_not_define():
    w = variable(1.0)
    closed = ng.custom_gradient(lambda x: (x * w, lambda error: error))

    with pytest.raises(NotImplementedError, match=r"(?s)forward-mode.*use ng\.vjp"):
        ng.jit(lambda x: ng.jvp(clipped(x), x, 1.0))(1.0)
    with pytest.raises(NotImplementedError, match="not its argument"):
        ng.grad(closed, w)(1.0)
    with pytest.raises(ValueError, match="pair"):
        ng.custom_gradient(lambda x: x)(1.0)


def _in_a_scan(f, w, xs):
    return ng.scan(lambda total, x: (total + f(w) * x, None), 0.0 * w, xs)[0]


def _in_a_while_loop(f, w, xs):
    def step(state):
        return state[0] + 1, state[1] + f(w) * xs[state[0]]

    return ng.while_loop(lambda state: state[0] < 3, step, (0, 0.0 * w), max_steps=5)[1]


def _in_lanes(f, w, xs):
    return ng.vmap(lambda x: f(w) * x)(xs).sum()


@pytest.mark.parametrize("repeat", [_in_a_scan, _in_a_while_loop, _in_lanes])
@pytest.mark.parametrize(
    "wrap",
    [
        lambda f: f,
        ng.remat,
        lambda f: lambda w: ng.cond(w > 0, f, ng.negative, w),
        lambda f: lambda w: _in_a_scan(f, w, np.ones(1)),
    ],
)
@pytest.mark.parametrize(
    ("rule", "expected"), [(lambda g: ng.clip(g, -1, 1), 3), (lambda g: g + 1, 18), (abs, 15)]
)
def test_a_custom_gradient_sees_each_use_of_a_shared_weight(default, repeat, wrap, rule, expected):
    f = wrap(ng.custom_gradient(lambda w: (w, rule)))
    xs = np.array([5.0, 5.0, -5.0 if rule is abs else 5.0])

    assert ng.jit(ng.grad(lambda w, xs: repeat(f, w, xs)))(np.array(2.0), xs) == expected


def test_a_linear_custom_gradient_is_still_shared_by_the_lanes(default):
    rounded = ng.custom_gradient(lambda w: (ng.round(w), lambda g: ng.where(abs(w) < 1, 2 * g, 0)))
    f = ng.jit(ng.grad(lambda w, xs: ng.vmap(lambda x: x @ rounded(w))(xs).sum()))
    w, xs = np.full((3, 5), 0.5), np.ones((7, 3))

    assert (f(w, xs) == 14).all()
    assert "[7, 3, 5]" not in str(f.explain(w, xs))
