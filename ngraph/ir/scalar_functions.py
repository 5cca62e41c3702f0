"""The functions of `Map` nodes, each defined by its NumPy form.

All inputs share one dtype, apart from the boolean condition of `select`. Only `cast` and `select`
see 16-bit floats.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ngraph.util.dtypes import Array, DType, convert, extremes


def _by_element(function: Callable[[float], float]) -> Callable[[Array], Array]:
    return lambda x: np.asarray(np.frompyfunc(function, 1, 1)(x), x.dtype)


def _absorbing_product(x: Array, y: Array) -> Array:
    return np.where((x == 0) | (y == 0), x.dtype.type(0), x * y)


def _power(x: Array, y: Array) -> Array:
    if x.dtype.kind == "f":
        # NumPy takes a square root for a lone exponent of 0.5, which differs at -inf and -0.
        x = np.where((y == 0.5) & ((x == 0) | (x == -np.inf)), np.abs(x), x)
        return np.asarray(np.power(x, y))
    # A negative exponent gives the truncated reciprocal.
    odd_or_even = np.where(np.abs(x) == 1, np.power(x, y & 1), x.dtype.type(0))
    return np.where(y < 0, odd_or_even, np.power(x, np.maximum(y, 0)))


NUMPY_FORMS: dict[str, Callable[..., Any]] = {
    "neg": np.negative,
    "abs": np.absolute,
    "sign": np.sign,
    "sqrt": np.sqrt,
    "exp": np.exp,
    "expm1": np.expm1,
    "log": np.log,
    "log1p": np.log1p,
    "sin": np.sin,
    "cos": np.cos,
    "tanh": np.tanh,
    "erf": _by_element(math.erf),
    "erfc": _by_element(math.erfc),
    "floor": np.floor,
    "ceil": np.ceil,
    "round": np.rint,
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "absorbing_mul": _absorbing_product,
    "div": np.divide,
    "floordiv": np.floor_divide,
    "mod": np.mod,
    "pow": _power,
    "max": np.maximum,
    "min": np.minimum,
    "eq": np.equal,
    "ne": np.not_equal,
    "lt": np.less,
    "le": np.less_equal,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    # Shift counts are constants below the width.
    "shl": np.left_shift,
    "shr": np.right_shift,
    "select": np.where,
}
COMPARISONS = frozenset({"eq", "ne", "lt", "le"})
TRANSCENDENTAL = frozenset(
    {"exp", "expm1", "log", "log1p", "sin", "cos", "tanh", "erf", "erfc", "pow"}
)


def evaluate(function: str, operands: Sequence[Array], dtype: DType) -> Array:
    if function == "cast":
        return convert(operands[0], dtype)
    with np.errstate(all="ignore"):
        return np.asarray(NUMPY_FORMS[function](*operands))


def neutral_element(function: str, dtype: DType) -> float:
    """What a reduction gives for no elements."""
    low, high = extremes(dtype)
    return {"add": 0, "mul": 1, "max": low, "min": high}[function]
