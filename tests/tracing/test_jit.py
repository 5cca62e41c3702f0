"""When `jit` traces, and what reaches the function."""

import collections
import types
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import numpy as np
import pytest

import ngraph as ng
from tests.tracing.helpers import assert_close, counted, normal, variable

pytestmark = pytest.mark.usefixtures("default")

N, F = ng.make_axis(name="N"), ng.make_axis(name="F")
Pair = collections.namedtuple("Pair", "left right")


def test_trees_go_in_and_come_out():
    @ng.jit
    def f(pair, *, extra):
        return {"sum": [pair.left + extra["x"]], "pair": Pair(pair.right, None), "note": "text"}

    result = f(Pair(np.ones(2), np.arange(3)), extra={"x": np.full(2, 2.0)})

    assert_close(result["sum"][0], [3, 3])
    assert_close(result["pair"].left, [0, 1, 2])
    assert (result["pair"].right, result["note"]) == (None, "text")


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64, np.int8, np.uint32])
def test_an_array_keeps_its_dtype_beside_a_python_number(dtype):
    result = ng.jit(lambda x, k: x * k + 1)(np.arange(3, dtype=dtype), 2)

    assert result.dtype == dtype
    assert_close(result, [1, 3, 5])


def test_new_values_never_retrace():
    w = variable(1.0)
    f = counted(lambda x, rate, count, flag: x * rate * w + ng.where(flag, count, 0))
    jitted = ng.jit(f)

    for n in range(3):
        w.value = n + 1
        result = jitted(np.full(2, n + 1.0), n / 2, n, n == 1)
        assert_close(result, [(n + 1) ** 2 * n / 2 + (n == 1)] * 2)
    assert f.calls == 1


@pytest.mark.parametrize(
    "other",
    [
        [np.ones(3)],
        [np.ones((1, 2))],
        [np.ones(2, np.float32)],
        (np.ones(2),),
        {0: np.ones(2)},
        [ng.tensor(np.ones(2), [F])],
    ],
    ids=["length", "rank", "dtype", "tuple", "dict", "names"],
)
def test_each_kind_of_argument_is_traced_once(other):
    f = counted(lambda tree: tree[0] * 2)
    jitted = ng.jit(f)

    for tree in [[np.ones(2)], other] * 2:
        assert (jitted(tree) == 2).all()
    assert f.calls == 2


@pytest.mark.parametrize(
    "options", [{"static_argnums": 1}, {"static_argnums": [-1]}, {"static_argnames": "count"}]
)
def test_a_static_argument_is_a_python_value_however_it_is_passed(options):
    @counted
    def head(x, count):
        return x[:count] if count else -x

    jitted, x = ng.jit(**options)(head), np.arange(4.0)

    assert_close(jitted(x, 2), [0, 1])
    assert_close(jitted(x, 0), -x)
    assert_close(jitted(x + 1, 2), [1, 2])
    assert head.calls == 2
    assert_close(jitted(x, count=3), [0, 1, 2])


def test_static_values_that_compare_equal_are_told_apart():
    describe = ng.jit(lambda value: repr(value), static_argnums=0)
    values = [1, 1.0, True, 0.0, -0.0, (1,), (1.0,), np.float32(0), np.float32(-0.0)]

    assert [describe(value) for value in values] == [repr(value) for value in values]


def test_bad_static_arguments_are_named():
    with pytest.raises(ValueError, match="'size' cannot be static"):
        ng.jit(lambda x: x, static_argnames="size")
    with pytest.raises(ValueError, match="hashable"):
        ng.jit(lambda x: x, static_argnums=0)(np.ones(2))
    with pytest.raises(ValueError, match="static_argnums"):
        ng.jit(lambda x: x)(object())


@pytest.mark.parametrize("conversion", [bool, np.asarray, float, int])
def test_a_traced_op_has_no_python_value(conversion):
    with pytest.raises(TypeError, match=r"ng\.cond.*static argument"):
        ng.jit(lambda x: conversion(x))(1)


def test_a_traced_comparison_is_not_silently_false():
    with pytest.raises(TypeError, match=r"ng\.cond"):
        ng.jit(lambda x: x if x == 1 else -x)(1.0)


def test_axes_give_names_and_the_arguments_give_lengths():
    f = ng.jit(lambda x, w: ng.dot(x, w), axes=([N, F], [F]))

    for rows, columns in [(2, 3), (4, 5)]:
        x, w = normal(rows, columns), normal(columns)
        assert_close(f(x, w), x @ w)
    assert N.length is F.length is None


def test_axes_are_a_tree_in_which_none_stays_positional():
    def f(batch, scale):
        return ng.sum(batch["x"], over="F"), scale[::-1], batch["y"].T

    x = normal(2, 3)
    sums, flipped, turned = ng.jit(f, axes=({"x": ["N", "F"], "y": None}, None))(
        {"x": x, "y": x}, x[0]
    )

    assert_close(sums, x.sum(1))
    assert_close(flipped, x[0, ::-1])
    assert_close(turned, x.T)


def test_axes_follow_arguments_given_by_keyword_or_left_to_their_defaults():
    f = ng.jit(lambda x, w, k=1.0: ng.dot(x, w) * k, axes=([N, F], [F], None))
    x, w = normal(2, 3), normal(3)

    assert_close(f(x, w), x @ w)
    assert_close(f(k=2.0, w=w, x=x), x @ w * 2)


def test_the_axes_of_a_lone_argument_need_no_tuple():
    assert ng.jit(lambda x: ng.sum(x, over=F), axes="F")(np.ones(3)) == 3
    assert ng.jit(lambda x: ng.sum(x["a"], over=F), axes={"a": [F]})({"a": np.ones(3)}) == 3


def test_an_integer_beyond_int64_is_an_error_on_later_calls_too():
    f = ng.jit(lambda n: n)

    assert [f(1), f(-(2**63)), f(2**63 - 1)] == [1, -(2**63), 2**63 - 1]
    with pytest.raises(ValueError, match="does not fit"):
        f(2**63)


def test_a_result_that_hides_ops_is_an_error():
    with pytest.raises(ValueError, match="SimpleNamespace"):
        ng.jit(lambda x: types.SimpleNamespace(y=x * 2))(1.0)


def test_axes_of_the_wrong_rank_are_an_error():
    with pytest.raises(ValueError, match="one axis for each"):
        ng.jit(lambda x, y: x, axes=([N, F], None))(np.ones(2), 1.0)


def test_names_are_given_and_dropped_inside_and_results_keep_their_axis_order():
    x = normal(2, 3)
    turn = ng.jit(lambda x: ng.axes_with_order(x, x.axes[::-1]))

    assert_close(turn(ng.tensor(x, [N, F])), x.T)
    assert_close(ng.jit(lambda x: ng.positional(turn(ng.cast_axes(x, [N, F])))[0])(x), x[:, 0])


def test_named_and_positional_axes_mix_only_as_scalars():
    named = ng.tensor(np.ones(3), [F])

    assert_close(ng.jit(lambda a, b: a + b.sum())(named, np.ones(3)), [4, 4, 4])
    with pytest.raises(ng.IncompatibleAxesError, match=r"(?s)cast_axes.*positional"):
        ng.jit(lambda a, b: a + b)(named, np.ones(3))


POSITIONAL = {
    "stretch": lambda m, x: x[:, :1] * x[0] + np.arange(3.0),
    "matmul": lambda m, x: m.matmul(x.T, x) @ x[0],
    "reshape": lambda m, x: m.squeeze(x.reshape(3, 1, -1)) + x[:, 0],
    "keepdims": lambda m, x: x - m.sum(x, axis=1, keepdims=True),
    "join": lambda m, x: m.stack(m.split(m.concatenate([x, -x], axis=1), 3, axis=1), axis=1),
    "einsum": lambda m, x: m.tril(m.einsum("ij,kj->ik", x, m.transpose(x.T))),
    "gather": lambda m, x: m.take_along_axis(x, np.array([[2], [0]]), axis=1),
    "dtypes": lambda m, x: (x > 0).sum(axis=0) / 2,
}


@pytest.mark.parametrize("f", POSITIONAL.values(), ids=POSITIONAL)
def test_positional_ops_follow_numpy(f):
    x = normal(2, 3)
    result, expected = ng.jit(lambda x: f(ng, x))(x), f(np, x)

    assert result.dtype == expected.dtype
    assert_close(result, expected)


def test_given_ops_it_gives_ops(default):
    x = ng.placeholder({"F": 2})
    y = ng.jit(lambda x, k: x * k)(x, 3.0)

    assert y.axes == x.axes
    assert_close(default.computation(y, x)([1, 2]), [3, 6])


def test_jitted_functions_nest():
    inner = ng.jit(lambda x, count: x[:count] * 2, static_argnums=1)

    assert_close(ng.jit(lambda x: inner(inner(x, 2), 1))(np.arange(1.0, 4)), [4])


def test_results_belong_to_the_caller():
    w, x, fixed = variable([1.0]), np.ones(1), np.ones(1)
    f = ng.jit(lambda x: (x, w, fixed))

    for result in f(x):
        result += 1
    assert [float(a[0]) for a in (x, fixed, *f(x))] == [1] * 5


def test_a_failed_trace_leaves_no_trace_open_and_writes_nothing():
    w = variable(1.0)

    def fails(x):
        w.value = x
        raise KeyError("from the function")

    with pytest.raises(KeyError):
        ng.jit(fails)(5.0)
    assert_close(w.value, 1)


def test_an_op_that_escapes_its_trace_is_an_error():
    escaped = []
    ng.jit(lambda x: escaped.append(x * 2))(np.ones(2))

    with pytest.raises(ValueError, match="traced function"):
        ng.jit(lambda x: x + escaped[0])(np.ones(2))


def test_threads_share_a_jitted_function(default):
    total = variable(0.0)

    @ng.jit
    def add(x):
        total.value += x.sum()

    def work(length):
        with default.as_default():
            for _ in range(20):
                add(np.ones(length))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, [1, 2, 1, 2]))
    assert_close(total.value, 120)


@pytest.mark.parametrize(
    ("transform", "expected"),
    [(ng.jit, 12), (ng.remat, 12), (ng.grad, 12), (ng.jacobian, 12), (ng.hessian, 6)],
)
def test_dyn_vars_is_ignored(transform, expected):
    w = variable(3.0)

    assert_close(transform(lambda x: x * x * w, dyn_vars={})(2.0), expected)


@pytest.mark.parametrize(("axes", "dtype"), [(["A"], np.float32), (None, np.float64)])
def test_a_numpy_number_promotes_a_scalar_as_it_does_the_tensor_that_was_reduced(axes, dtype):
    scaled = ng.jit(lambda x: (x * np.sqrt(2), ng.sum(x) * np.sqrt(2)), axes=axes)

    with pytest.warns(UserWarning, match="promotes") if axes is None else nullcontext():
        assert [y.dtype for y in scaled(np.ones(3, np.float32))] == [dtype, dtype]


def test_keeping_results_on_the_device_changes_no_value():
    f = ng.jit(keep_on_device=True)(lambda x: (x * 2, x.sum()))

    doubled, total = f(f(np.array([1.0, 2.0]))[0])

    assert (np.asarray(doubled).tolist(), float(total)) == ([4, 8], 6)
    with pytest.raises(ValueError, match="keep_on_device"):
        ng.jit(f, keep_on_device="gpu")
