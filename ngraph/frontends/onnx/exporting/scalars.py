"""The scalar functions of `Map` nodes, in ONNX operators."""

import math

from ngraph.frontends.onnx.exporting.builder import Builder, compute_dtype
from ngraph.util.dtypes import BOOL, FLOAT32, FLOAT64, INT32, DType, extremes, is_float, is_integer

_SAME_NAME = "neg abs sign sqrt exp log sin cos tanh floor ceil round add sub mul div pow"
_DIRECT = {name: name.title() for name in (*_SAME_NAME.split(), "max", "min")} | {
    "eq": "Equal",
    "lt": "Less",
    "le": "LessOrEqual",
    "select": "Where",
    "and": "BitwiseAnd",
    "or": "BitwiseOr",
    "xor": "BitwiseXor",
}
_LOGICAL = {"and": "And", "or": "Or", "xor": "Xor", "eq": "Equal", "ne": "Xor"}


def cast(b: Builder, x: str, old: DType, new: DType) -> str:
    if not (is_float(old) and is_integer(new)):
        return b.cast(b.cast(x, compute_dtype(old), new), new, compute_dtype(new))
    # ONNX leaves it open what becomes of NaN, and of what does not fit.
    x, (low, high) = b.cast(x, compute_dtype(old), FLOAT64), extremes(new)
    inside = b(
        "Where", b("IsNaN", x), b.constant(0, FLOAT64), b("Max", x, b.constant(low, FLOAT64))
    )
    too_large = b("GreaterOrEqual", x, b.constant(high, FLOAT64))
    return b(
        "Where",
        too_large,
        b.constant(high, compute_dtype(new)),
        b.cast(inside, FLOAT64, compute_dtype(new)),
    )


def apply(b: Builder, function: str, dtype: DType, *operands: str) -> str:
    """`dtype` is that of the last operand, and a `compute_dtype`."""

    def number(value: float) -> str:
        return b.constant(value, dtype)

    def is_zero(x: str) -> str:
        return b("Equal", x, number(0))

    if dtype == BOOL:
        if function in _LOGICAL:
            return b(_LOGICAL[function], *operands)
        # The condition of "select" stays a truth value.
        first = 1 if function == "select" else 0
        wide = [*operands[:first], *(b.cast(x, BOOL, INT32) for x in operands[first:])]
        result = apply(b, function, INT32, *wide)
        return result if function in ("lt", "le") else b.cast(result, INT32, BOOL)
    x, y = operands[0], operands[-1]
    match function:
        case "ne":
            return b("Not", b("Equal", x, y))
        case "absorbing_mul":
            return b("Where", b("Or", is_zero(x), is_zero(y)), number(0), b("Mul", x, y))
        case "erf":
            # ONNX Runtime has none for float64.
            return b.cast(b("Erf", b.cast(x, dtype, FLOAT32)), FLOAT32, dtype)
        case "erfc":
            return b("Sub", number(1), apply(b, "erf", dtype, x))
        case "expm1":
            return b("Mul", b("Tanh", b("Mul", x, number(0.5))), b("Add", b("Exp", x), number(1)))
        case "log1p":
            # The factor undoes the rounding of 1 + x.
            rounded = b("Sub", total := b("Add", x, number(1)), number(1))
            value = b("Mul", b("Log", total), b("Div", x, rounded))
            return b("Where", b("Or", is_zero(rounded), b("Equal", x, number(math.inf))), x, value)
        case "shl" | "shr":
            return apply(
                b, "mul" if function == "shl" else "floordiv", dtype, x, b("Pow", number(2), y)
            )
        case "mod" | "floordiv" if is_integer(dtype):
            # A runtime may crash on a division by 0, or on that of the least integer by -1.
            is_awkward = b("Or", is_zero(y), b("Equal", y, number(-1)))
            rest = b("Mod", x, safe := b("Where", is_awkward, number(1), y))
            if function == "mod":
                return rest
            quotient = b("Div", x, safe)
            rounds_up = b("And", b("Not", is_zero(rest)), _differ_in_sign(b, x, safe, dtype))
            floor = b("Sub", quotient, b.cast(rounds_up, BOOL, dtype))
            return b("Where", is_awkward, b("Mul", x, y), floor)
        case "mod" | "floordiv":
            rest = b("Mod", x, y, fmod=1)
            rounds_up = b("And", b("Not", is_zero(rest)), _differ_in_sign(b, rest, y, dtype))
            if function == "mod":
                return b("Where", rounds_up, b("Add", rest, y), rest)
            quotient = b("Round", b("Div", b("Sub", x, rest), y))
            floor = b("Sub", quotient, b.cast(rounds_up, BOOL, dtype))
            return b("Where", is_zero(y), b("Div", x, y), floor)
    return b(_DIRECT[function], *operands)


def _differ_in_sign(b: Builder, x: str, y: str, dtype: DType) -> str:
    return b("Xor", *(b("Less", side, b.constant(0, dtype)) for side in (x, y)))
