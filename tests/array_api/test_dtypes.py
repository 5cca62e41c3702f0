import itertools
import subprocess
import sys

import array_api_strict
import ml_dtypes
import numpy as np
import pytest

import ngraph as ng
import ngraph.numpy as xp
from tests.array_api.oracle import DTYPES, FLOATS, HALVES, INTEGERS

KINDS = ["bool", "signed integer", "unsigned integer", "integral", "real floating", "numeric"]
CLASSES = [
    "generic",
    "number",
    "integer",
    "signedinteger",
    "unsignedinteger",
    "inexact",
    "floating",
]


def test_promotion_is_numpys():
    for a, b in itertools.product((*DTYPES, "float16"), repeat=2):
        assert xp.result_type(xp.zeros(1, a), getattr(xp, b)) == np.result_type(a, b)
        assert xp.promote_types(a, b) == np.promote_types(a, b)
        assert xp.can_cast(xp.zeros(1, a), b) == np.can_cast(a, b)
    for a, number in itertools.product(DTYPES, [True, 1, 1.0, np.float32(1)]):
        assert xp.result_type(number, a) == np.result_type(number, a)
    assert xp.result_type(1, 2.0) == np.float64


def test_bfloat16_promotes_as_its_arithmetic_does():
    for other, expected in [("int64", "bfloat16"), ("float16", "float32"), ("float64", "float64")]:
        total = xp.ones(1, xp.bfloat16) + xp.ones(1, other)
        assert xp.result_type(xp.bfloat16, other) == total.dtype == expected


@pytest.mark.parametrize("dtype", FLOATS + HALVES)
def test_finfo(dtype):
    ours, expected = xp.finfo(xp.zeros(1, dtype)), ml_dtypes.finfo(dtype)
    assert (ours.bits, ours.dtype) == (expected.bits, expected.dtype)
    for name in ("eps", "max", "min", "smallest_normal", "smallest_subnormal", "tiny"):
        assert getattr(ours, name) == float(getattr(expected, name))


def test_iinfo():
    for dtype in INTEGERS:
        ours, expected = xp.iinfo(xp.zeros(1, dtype)), np.iinfo(dtype)
        assert (ours.bits, ours.min, ours.max) == (expected.bits, expected.min, expected.max)


def test_kinds_and_classes():
    for dtype, twin in [*zip(DTYPES, DTYPES), ("bfloat16", "float16")]:
        ours, twin = xp.zeros(1, dtype).dtype, np.dtype(twin)
        for kind in [*KINDS, "complex floating", ("bool", xp.int8), xp.float32]:
            assert xp.isdtype(ours, kind) == np.isdtype(twin, kind)
        for name in CLASSES:
            for spelling in (ours, dtype, getattr(xp, dtype)):
                assert xp.issubdtype(spelling, getattr(xp, name)) == np.issubdtype(
                    twin, getattr(np, name)
                )


@pytest.mark.parametrize(
    ("call", "problem"),
    [
        (lambda: xp.finfo(xp.int8), "takes a floating dtype, not int8"),
        (lambda: xp.iinfo(xp.bool), "takes an integer dtype, not bool"),
        (lambda: xp.isdtype(xp.int8, "integer"), "no kind of dtype 'integer'"),
        (xp.result_type, "at least one"),
    ],
)
def test_bad_arguments_are_named(call, problem):
    with pytest.raises(ValueError, match=problem):
        call()


def test_the_namespace_describes_itself():
    ours, strict = xp.__array_namespace_info__(), array_api_strict.__array_namespace_info__()
    x = xp.asarray([1.0])
    assert x.__array_namespace__(api_version=xp.__array_api_version__) is xp
    assert isinstance(x, xp.ndarray) and xp.ndarray is ng.Op
    assert ours.capabilities().keys() == strict.capabilities().keys()
    assert ours.devices() == (ours.default_device(),) == (x.device,)
    assert ours.default_dtypes()["real floating"] == x.dtype
    for kind in [None, *KINDS]:
        assert ours.dtypes(kind=kind).keys() == strict.dtypes(kind=kind).keys()


@pytest.mark.slow
def test_bfloat16_loads_on_first_use():
    program = (
        "import sys, ngraph.numpy as xp; assert 'ml_dtypes' not in sys.modules;"
        "assert xp.ones(1, xp.bfloat16).dtype.name == 'bfloat16'"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
