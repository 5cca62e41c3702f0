import operator

import numpy as np
import pytest

import ngraph as ng
import ngraph.numpy as xp
from tests.array_api.oracle import (
    BOOLS,
    DTYPES,
    FLOATS,
    INTEGERS,
    NUMBERS,
    agrees,
    assert_same,
    special_values,
    strictly,
)

OPERATORS = (
    dict.fromkeys(["add", "sub", "mul", "floordiv", "mod", "pow", "lt", "le", "gt", "ge"], NUMBERS)
    | dict.fromkeys(["and", "or", "xor"], BOOLS + INTEGERS)
    | {"truediv": FLOATS, "lshift": INTEGERS, "rshift": INTEGERS, "eq": DTYPES, "ne": DTYPES}
)


def on_ops(function):
    return lambda *given: function(*map(xp.asarray, given))


@pytest.mark.parametrize("name", OPERATORS)
def test_binary_operators_follow_the_standard(name):
    function = getattr(operator, f"__{name}__")
    in_place = getattr(operator, f"__i{name}__", function)
    for dtype in OPERATORS[name]:
        x, y = np.meshgrid(special_values(dtype), special_values(dtype))
        if name in ("pow", "lshift", "rshift") and dtype in INTEGERS:
            x, y = (x if name == "pow" else np.maximum(x, 0)), np.maximum(y, 0)
        number = True if dtype in BOOLS else 3

        def uses(x, y, number=number):
            own = x.__array_namespace__().asarray(x, copy=True)
            return function(x, y), function(x, number), function(number, y), in_place(own, y)

        agrees(on_ops(uses), strictly(uses), x, y, jit=dtype in ("bool", "uint8", "float32"))


@pytest.mark.parametrize(
    ("function", "dtypes"),
    [
        (abs, NUMBERS),
        (operator.neg, NUMBERS),
        (operator.pos, NUMBERS),
        (operator.inv, OPERATORS["or"]),
    ],
)
def test_unary_operators_follow_the_standard(function, dtypes):
    for dtype in dtypes:
        agrees(on_ops(function), strictly(function), special_values(dtype), signed_zeros=True)


@pytest.mark.parametrize("name", [*OPERATORS, "divmod"])
def test_an_array_or_a_traced_number_may_stand_on_either_side(name):
    function = divmod if name == "divmod" else getattr(operator, f"__{name}__")
    x, y = np.int8([1, 2, 5]), np.uint8([3, 2, 1])

    def uses(x, number):
        return function(x, y), function(y, x), function(x, number), function(number, x)

    assert_same(uses(xp.asarray(x), 2), uses(x, 2))
    with ng.transformers.allocate_transformer("numpy").as_default():
        assert_same(ng.jit(uses)(x, 2), uses(x, 2))


def test_an_in_place_operator_leaves_other_names_alone():
    x = y = xp.ones(2)
    y += 1
    assert (x.tolist(), y.tolist()) == ([1, 1], [2, 2])


@pytest.mark.parametrize("function", [operator.add, operator.and_, operator.lshift])
def test_a_number_that_does_not_fit_is_refused(function):
    with pytest.raises(ValueError, match="300 does not fit in uint8"):
        function(xp.ones(2, xp.uint8), 300)
