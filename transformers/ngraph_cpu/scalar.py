"""The scalar functions of the IR, on vectors."""

import functools
import operator
from collections.abc import Callable, Sequence

from ngraph.ir.scalar_functions import COMPARISONS
from ngraph.util.dtypes import BOOL, DType
from ngraph_cpu import elementary
from ngraph_cpu.casts import cast
from ngraph_cpu.code import Value


def _extreme(greater: bool, x: Value, y: Value) -> Value:
    if x.dtype == BOOL:
        return x | y if greater else x & y
    if y.is_constant:
        x, y = y, x
    # A NaN in y wins by default. The test of x costs nothing if that is a constant.
    result = y.where(x > y if greater else x < y, x)
    return result.where(x.compare("ne", x), x) if x.is_float else result


def _sign(x: Value) -> Value:
    return x.where(x.compare("eq", 0), 0).where(x > 0, 1).where(x < 0, -1)


def _absolute(x: Value) -> Value:
    return x.intrinsic("fabs") if x.is_float else x.where(x < 0, -x)


def _divmod(x: Value, y: Value) -> tuple[Value, Value]:
    """NumPy's floor division and remainder."""
    by_zero = y.compare("eq", 0)
    if x.is_float:
        rest = elementary.from_libm("fmod", x, y)
        quotient = (x - rest) / y
    elif x.dtype.kind == "u":
        divisor = y.where(by_zero, 1)
        return x.binary("udiv", divisor).where(by_zero, 0), x.binary("urem", divisor)
    else:
        # The machine traps on a divisor of 0, and on -1 with the least integer.
        negates = y.compare("eq", -1)
        divisor = y.where(by_zero | negates, 1)
        quotient = x.binary("sdiv", divisor).where(negates, -x).where(by_zero, 0)
        rest = x.binary("srem", divisor)
    exact = rest.compare("eq", 0)
    overshot = ((rest < 0) ^ (y < 0)) & (exact ^ True)
    quotient, rest = quotient.where(overshot, quotient - 1), rest.where(overshot, rest + y)
    if not x.is_float:
        return quotient, rest
    whole = quotient.intrinsic("floor")
    whole = whole.where(quotient - whole > 0.5, whole + 1)
    whole = whole.where(quotient.compare("eq", 0), x.like(0).intrinsic("copysign", x / y))
    return whole.where(by_zero, x / y), rest.where(exact, x.like(0).intrinsic("copysign", y))


def _power(x: Value, y: Value) -> Value:
    if x.is_float:
        return elementary.power(x, y)

    def step(_: Value, carried: list[Value]) -> list[Value]:
        result, square, bits = carried
        return [
            result.where((bits & 1).compare("ne", 0), result * square),
            square * square,
            bits >> 1,
        ]

    result = x.code.loop(0, 8 * x.dtype.itemsize, 1, step, [x.like(1), x, y])[0]
    return result.where((y < 0) & _absolute(x).compare("ne", 1), 0)


_FUNCTIONS: dict[str, Callable[..., Value]] = {
    **{name: getattr(operator, name) for name in ("neg", "add", "sub", "mul", "xor")},
    **{
        name: getattr(elementary, name)
        for name in ("exp", "expm1", "log", "log1p", "tanh", "erf", "erfc", "sin", "cos")
    },
    **{name: operator.methodcaller("intrinsic", name) for name in ("sqrt", "floor", "ceil")},
    "round": operator.methodcaller("intrinsic", "rint"),
    "abs": _absolute,
    "sign": _sign,
    "absorbing_mul": lambda x, y: (x * y).where(x.compare("eq", 0) | y.compare("eq", 0), 0),
    "div": operator.truediv,
    "floordiv": lambda x, y: _divmod(x, y)[0],
    "mod": lambda x, y: _divmod(x, y)[1],
    "pow": _power,
    "max": functools.partial(_extreme, True),
    "min": functools.partial(_extreme, False),
    "and": operator.and_,
    "or": operator.or_,
    "shl": operator.lshift,
    "shr": operator.rshift,
    "select": lambda condition, x, y: y.where(condition, x),
}


def apply(function: str, operands: Sequence[Value], dtype: DType) -> Value:
    if function == "cast":
        return cast(operands[0], dtype)
    if function in COMPARISONS:
        return operands[0].compare(function, operands[1])
    return _FUNCTIONS[function](*operands)
