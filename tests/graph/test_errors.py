import inspect

import numpy as np
import pytest

import ngraph as ng


@pytest.mark.parametrize("combine", [ng.add, ng.less, ng.dot])
def test_an_axis_error_says_where_what_and_how_to_fix(combine):
    line = inspect.currentframe().f_lineno
    h = ng.placeholder({"batch": 32, "hidden": 128})
    skip = ng.placeholder({"batch": 32, "hidden": 64})
    with pytest.raises(ng.IncompatibleAxesError) as caught:
        combine(h, skip)
    problem, where, left, right, fix = str(caught.value).splitlines()
    assert "'hidden' is both 128 and 64" in problem
    assert f"{__file__}:{line + 4}    combine(h, skip)" in where
    assert f"float32[batch=32, hidden=128]  made at {__file__}:{line + 1}" in left
    assert f"float32[batch=32, hidden=64]  made at {__file__}:{line + 2}" in right
    assert fix.startswith("Fix: ")


def test_a_raw_array_beside_a_named_op_suggests_a_constant():
    x = ng.placeholder({"A": 2})
    for operands in [(x, np.ones(2)), (np.ones(2), x), (x, [1, 2])]:
        with pytest.raises(ng.IncompatibleAxesError, match=r"ng\.constant\(array, axes\)"):
            operands[0] * operands[1]


@pytest.mark.parametrize("operand", [None, "text"])
def test_an_operand_must_be_a_number(operand):
    with pytest.raises(ValueError, match="must hold numbers"):
        ng.placeholder(()) + operand


def test_a_number_too_large_for_the_integer_dtype_is_refused():
    with pytest.raises(ValueError, match="does not fit in int32"):
        ng.placeholder((), np.int32) + 2**40


def test_an_op_is_no_array():
    with pytest.raises(TypeError, match="transformer"):
        np.asarray(ng.placeholder(()))


@pytest.mark.parametrize(
    "combine",
    [
        ng.add,
        ng.dot,
        lambda x, y: ng.take(x, "B", y),
        lambda x, y: ng.concat_along_axis([x[:, :1], ng.broadcast(y, [*y.axes, x.axes[1]])], "B"),
    ],
)
def test_an_error_from_a_late_length_still_names_the_line_that_built_the_op(backend, combine):
    late = ng.make_axis(name="A")
    x, y = ng.variable({"A": 2, "B": 2}), ng.variable([late])
    result = combine(x, y)
    late.length = 3
    with pytest.raises(ng.IncompatibleAxesError) as caught:
        backend.computation(result)
    problem, where, *operands, fix = str(caught.value).splitlines()
    assert "'A' is both" in problem and fix.startswith("Fix: ")
    assert __file__ in where and "backend.computation" not in where
    assert "[A=2" in operands[0] and "[A=3" in operands[1]


def test_a_dtype_error_says_where_what_and_how_to_fix():
    counts = ng.placeholder({"A": 2}, np.int32)
    with pytest.raises(ValueError) as caught:
        counts & counts
    problem, where, left, _, fix = str(caught.value).splitlines()
    assert "truth values" in problem and __file__ in where and "counts & counts" in where
    assert "int32[A=2]" in left and fix.startswith("Fix: ")
