"""Scalar functions, casts, constants and random bits."""

import itertools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

import ngraph.core as ng
from ngraph.testing.backend_suite import base
from ngraph.testing.backend_suite.base import Base, for_each, require_equal, sample
from ngraph.util.dtypes import Array, dtype_named

_SPECIAL = [0.0, -0.0, 0.5, -1.5, 2.5, -3.0, 7.0, np.inf, -np.inf, np.nan]
_ERF = np.vectorize(math.erf)


def _named(names: str, operands: int) -> dict[str, Callable[..., Any]]:
    def case(name: str) -> Callable[..., Any]:
        return lambda module, *xs: getattr(module, name)(*xs[:operands])

    return {name: case(name) for name in names.split()}


_EXACT = {
    **_named("negative absolute sign square", 1),
    **_named("add subtract multiply maximum minimum", 2),
    **_named("equal not_equal less less_equal greater greater_equal logical_and logical_or", 2),
    "where": lambda module, x, y: module.where(x < y, x, y),
}
_DIVISIONS = {"//": lambda _, x, y: x // y, "%": lambda _, x, y: x % y}


def _pairs(values: list[Any], dtype: str) -> Array:
    """Two rows, with each value against each."""
    return np.array(list(zip(*itertools.product(values, values))), dtype_named(dtype))


class Elementwise(Base):
    @for_each(*base.FLOATS)
    def test_float_arithmetic_with_infinities_and_nan(self, dtype: str) -> None:
        cases = _EXACT | _named("floor ceil round sqrt isnan isfinite", 1) | _named("divide", 2)
        self._check_like_numpy(cases, *_pairs(_SPECIAL, dtype))

    @for_each("float32", "float64")
    def test_floored_division(self, dtype: str) -> None:
        self._check_like_numpy(_DIVISIONS, *_pairs([0.0, 0.5, -1.5, 2.5, -3.0, 7.0], dtype))

    @for_each(*base.INTEGERS)
    def test_integer_arithmetic_wraps_and_divides_by_zero(self, dtype: str) -> None:
        low, high = int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)
        values = [0, 1, 2, 7, high, high - 1, *([-1, -7, low] if low else [])]
        cases = _EXACT | _DIVISIONS | {"**": lambda _, x, y: x ** (y % 5)}
        self._check_like_numpy(cases, *_pairs(values, dtype))

    def test_logic(self) -> None:
        cases = _named("logical_and logical_or equal not_equal", 2) | _named("logical_not", 1)
        self._check_like_numpy(cases, *_pairs([False, True], "bool"))

    @for_each(*base.FLOATS)
    def test_transcendental_functions(self, dtype: str) -> None:
        x = np.array([*np.linspace(-9, 9, 61), 1e-3, -1e-3, *_SPECIAL]).astype(dtype_named(dtype))
        wide, names = x.astype(np.float64), ["exp", "expm1", "log", "log1p", "sin", "cos", "tanh"]
        with np.errstate(all="ignore"):
            cases = {name: (getattr(ng, name), getattr(np, name)(wide)) for name in names}
            cases["erf"] = ng.erf, _ERF(wide)
            cases["power"] = lambda x: abs(x) ** (x / 4), np.abs(wide) ** (wide / 4)
        # A 16-bit result is a float32 one, rounded once.
        ulps = 1 if x.itemsize == 2 else 4
        self._check({k: (f, y.astype(x.dtype)) for k, (f, y) in cases.items()}, x, ulps=ulps)

    def test_the_far_tail_of_gelu_is_accurate(self) -> None:
        x = np.array([-8.0, -3.0, 0.5])
        expected = np.array([v * math.erfc(-v * 0.5**0.5) / 2 for v in x])
        self._check({"gelu": (ng.gelu, expected)}, x, ulps=16)

    def test_a_zero_error_absorbs_an_infinite_slope(self) -> None:
        slope = ng.grad(lambda x: ng.where(x > 0, ng.sqrt(x), x).sum())
        self._check({"slope": (slope, np.array([1, 1, 0.25]))}, np.array([-1.0, 0.0, 4.0]))

    @for_each(*base.DTYPES)
    def test_casts_from(self, dtype: str) -> None:
        x = np.array([0, 1, 2, 3, 100, 127]).astype(dtype_named(dtype))
        casts = {to: operator.methodcaller("astype", dtype_named(to)) for to in base.DTYPES}
        self._check({to: (cast, cast(x)) for to, cast in casts.items()}, x)

    def test_casts_truncate_saturate_and_round_to_even(self) -> None:
        x = np.array([-1e30, -1.9, 2.9, 257, 259, np.inf, np.nan], np.float32)
        expected: dict[str, list[Any]] = {
            "int32": [-(2**31), -1, 2, 257, 259, 2**31 - 1, 0],
            "int64": [-(2**63), -1, 2, 257, 259, 2**63 - 1, 0],
            "uint8": [0, 0, 2, 255, 255, 255, 0],
            "bfloat16": [-1e30, -1.8984375, 2.90625, 256, 260, np.inf, np.nan],
            "bool": [True] * 7,
        }
        cases = {
            to: (operator.methodcaller("astype", to), np.array(values, dtype_named(to)))
            for to, values in expected.items()
        }
        self._check(cases, x)

    @for_each("float16", "bfloat16")
    def test_each_step_rounds_in(self, dtype: str) -> None:
        x, y = (np.array([value], dtype_named(dtype)) for value in (4096, 1))
        self._check({"(x + y) - x": (lambda x, y: (x + y) - x, np.zeros_like(x))}, x, y)

    def test_a_multiply_and_an_add_round_separately(self) -> None:
        x = np.linspace(1.1, 1.9, 17, dtype=np.float32)
        self._check({"x * x - y * y": (lambda x, y: x * x - y * y, np.zeros_like(x))}, x, x)

    @for_each((), (0,), (3, 0), (1, 1), (67,), (5, 1, 33), (257, 263))
    def test_broadcasting_at_shape(self, shape: tuple[int, ...]) -> None:
        x, row = sample(shape), sample(shape[-1:], seed=1)
        self._check_like_numpy({"x * row + 1": lambda _, x, row: x * row + 1}, x, row)

    def test_constants_and_ranges(self) -> None:
        table = sample((3, 5))
        cases = {
            "a table": (lambda x: x + table, 2 * table),
            "ones": (lambda x: ng.ones((2, 3), np.int8), np.ones((2, 3), np.int8)),
            "a range": (lambda x: ng.arange(37), np.arange(37, dtype=np.int32)),
            "a range of floats": (lambda x: ng.arange(5, np.float64), np.arange(5.0)),
        }
        self._check(cases, table)

    def test_random_bits_are_those_of_threefry(self) -> None:
        # Threefry-2x32 of a zero key and counter starts with the word 0x6B200159.
        expected = np.array([(0x6B200159 >> 8) / 2**24], np.float32)
        self._check({"uniform": (lambda k: ng.uniform((1,), key=k), expected)}, np.uint64(0))

    def test_each_call_draws_afresh(self) -> None:
        draw = self._transformer.computation(ng.uniform(ng.make_axis(1001, "A")))
        first, second = draw(), draw()
        require_equal(np.asarray((first == second).mean() < 0.01), True, "the draws differ")
        np.testing.assert_allclose(np.sort(first), np.linspace(0, 1, 1001), atol=0.15)
