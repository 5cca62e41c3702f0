import operator

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

import ngraph as ng

A, B, D = ng.make_axes({"A": 2, "B": 3, "D": 4})
X = np.array([-2.5, -1, -0.25, 0, 0.5, 1.5, 3])
Y = np.array([2, -1, 3, 1.5, -2, 1.5, 2])

UNARY = {
    ng.negative: np.negative,
    ng.absolute: np.abs,
    ng.sign: np.sign,
    ng.square: np.square,
    ng.sqrt: np.sqrt,
    ng.reciprocal: np.reciprocal,
    ng.exp: np.exp,
    ng.log: np.log,
    ng.sin: np.sin,
    ng.cos: np.cos,
    ng.tanh: np.tanh,
    ng.sigmoid: special.expit,
    ng.stop_gradient: np.positive,
    ng.rsqrt: lambda x: 1 / np.sqrt(x),
    ng.log1p: np.log1p,
    ng.expm1: np.expm1,
    ng.erf: special.erf,
    ng.floor: np.floor,
    ng.ceil: np.ceil,
    ng.round: np.rint,
    ng.relu: lambda x: np.maximum(x, 0),
    ng.softplus: lambda x: np.logaddexp(x, 0),
    ng.log_sigmoid: special.log_expit,
    ng.logical_not: np.logical_not,
    operator.neg: np.negative,
    operator.pos: np.positive,
    abs: np.abs,
}
BINARY = {
    ng.add: np.add,
    ng.subtract: np.subtract,
    ng.multiply: np.multiply,
    ng.divide: np.divide,
    ng.floordivide: np.floor_divide,
    ng.mod: np.mod,
    ng.power: np.power,
    ng.maximum: np.maximum,
    ng.minimum: np.minimum,
    ng.equal: np.equal,
    ng.not_equal: np.not_equal,
    ng.greater: np.greater,
    ng.less: np.less,
    ng.greater_equal: np.greater_equal,
    ng.less_equal: np.less_equal,
    ng.logical_and: np.logical_and,
    ng.logical_or: np.logical_or,
}
OPERATORS = [
    getattr(operator, name)
    for name in ["add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "lt", "le", "gt", "ge"]
]
PRECISIONS = [(np.float32, 2e-6), (np.float64, 1e-14)]


@pytest.mark.parametrize(("dtype", "rtol"), PRECISIONS)
def test_unary_functions_agree_with_numpy(run, dtype, rtol):
    x = ng.placeholder({"I": 7}, dtype)
    for (function, oracle), got in zip(UNARY.items(), run([f(x) for f in UNARY], {x: X})):
        with np.errstate(all="ignore"):
            assert_allclose(got, oracle(X), rtol, err_msg=function.__name__)


@pytest.mark.parametrize(("dtype", "rtol"), PRECISIONS)
def test_binary_functions_agree_with_numpy(run, dtype, rtol):
    x, y = ng.placeholder({"I": 7}, dtype), ng.placeholder({"I": 7}, dtype)
    values = run([f(x, y) for f in BINARY], {x: X, y: Y})
    for (function, oracle), got in zip(BINARY.items(), values):
        with np.errstate(all="ignore"):
            assert_allclose(got, oracle(X, Y), rtol, err_msg=function.__name__)


def test_operators_take_a_number_on_either_side(run):
    x = ng.placeholder({"I": 7})
    got = run([side for f in OPERATORS for side in (f(x, 2), f(2, x))], {x: Y})
    assert_allclose(got, [side for f in OPERATORS for side in (f(Y, 2), f(2, Y))], 2e-6)


def test_activations_are_accurate_in_the_tails(run):
    x, values = ng.placeholder({"I": 4}), np.array([-80, -1e-10, 1e-10, 80])
    functions = [ng.sigmoid, ng.softplus, ng.log_sigmoid, ng.expm1, ng.tanh]
    got = run([f(x) for f in functions], {x: values})
    assert_allclose(got, [UNARY[f](values) for f in functions], 2e-6)


def test_special_values_are_recognised_and_kept(run):
    x = ng.placeholder([D])
    got = run(
        [ng.isnan(x), ng.isfinite(x), ng.where(x, 1, 2), ng.maximum(x, 1), ng.clip(x, -1, 1)],
        {x: [np.nan, np.inf, -np.inf, 0]},
    )
    expected = [
        [1, 0, 0, 0],
        [0, 0, 0, 1],
        [1, 1, 1, 2],
        [np.nan, np.inf, 1, 1],
        [np.nan, 1, -1, 0],
    ]
    assert_array_equal(got, expected)


def test_safelog_has_a_floor(run):
    x = ng.placeholder([A])
    got = run([ng.safelog(x), ng.safelog(x, limit=-1)], {x: [0, 2]})
    assert_allclose(got, [[-50, np.log(2)], [-1, np.log(2 + np.exp(-1))]], 1e-6)


@pytest.mark.parametrize(
    ("left", "right", "result"),
    [([A], [B, A], "BA"), ([A, B], [B, A], "BA"), ([B, A], [A], "BA"), ([A, B], [D, B], "ABD")],
)
def test_the_order_of_broadcast_axes(left, right, result):
    assert (ng.placeholder(left) + ng.placeholder(right)).axes.names == tuple(result)


def test_broadcasting_is_by_name(run):
    left, right = np.arange(6).reshape(2, 3), np.arange(12).reshape(4, 3)
    x, y = ng.placeholder([A, B]), ng.placeholder([D, B])
    assert_array_equal(run(x - y, {x: left, y: right}), left[:, :, None] - right.T)


def test_a_numpy_value_on_the_left_gives_an_op(run):
    x = ng.constant(3)
    got = run([np.float64(2) * x, np.array(2.0) - x, np.array([1, 2]) * x])
    assert [value.tolist() for value in got] == [6, -1, [3, 6]]


@pytest.mark.parametrize(
    ("function", "left", "right", "result"),
    [
        (ng.add, "float64", 1.5, "float64"),
        (ng.add, "float32", np.float64(1.5), "float32"),
        (ng.add, "float32", "float64", "float64"),
        (ng.add, "float32", "int64", "float32"),
        (ng.add, "float64", "bool", "float64"),
        (ng.add, "int32", 1, "int32"),
        (ng.add, "int32", 1.0, "float32"),
        (ng.multiply, "int32", "int64", "int64"),
        (ng.floordivide, "int32", "int32", "int32"),
        (ng.mod, "int64", 2, "int64"),
        (ng.maximum, "int32", 0, "int32"),
        (lambda x, y: ng.where(x, x, y), "int32", 0, "int32"),
        (ng.divide, "int32", "int32", "float32"),
        (ng.power, "int32", 2, "float32"),
        (ng.dot, "int32", "int32", "float32"),
        (ng.dot, "float32", "float64", "float64"),
        (ng.add, "uint8", "uint8", "float32"),
        (ng.add, "bool", "bool", "float32"),
        (ng.less, "float64", "float64", "float32"),
        (lambda x, y: ng.less(x, y, dtype=bool), "int32", 0, "bool"),
        (lambda x, y: ng.add(x, y, dtype=np.int32), "float32", 1, "int32"),
    ],
)
def test_result_dtypes(function, left, right, result):
    right = ng.placeholder([A], right) if isinstance(right, str) else right
    assert function(ng.placeholder([A], left), right).dtype == result


def test_a_number_keeps_its_precision_beside_float64(run):
    x = ng.placeholder((), np.float64)
    assert run(x + 0.1, {x: 0}) == 0.1


def test_integers_are_exact_and_wrap(run):
    x = ng.placeholder((), np.int32)
    got = run([x + 1, x - 1, x == 2**31 - 2, -x // 10, -x % 10], {x: 2**31 - 1})
    assert got == (-(2**31), 2**31 - 2, 0, -214748365, 3)


def test_small_integers_do_not_wrap(run):
    x = ng.placeholder((), np.uint8)
    assert run([x + x, -x, x < -1], {x: 200}) == (400, -200, 0)


def test_a_cast_to_integers_truncates_and_saturates(run):
    x = ng.placeholder([D])
    assert run(ng.cast(x, np.int8), {x: [-1.9, 1e9, -1e9, np.nan]}).tolist() == [-1, 127, -128, 0]


def test_zeros_ones_and_arange(run):
    got = run([ng.zeros([A]), ng.ones([A]), ng.arange(B)])
    assert [value.tolist() for value in got] == [[0, 0], [1, 1], [0, 1, 2]]
    assert got[2].dtype == np.int32
