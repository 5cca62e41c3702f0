"""Arithmetic, bit operations, comparisons, casts and random draws."""

from collections.abc import Callable
from functools import reduce
from typing import Any

import ngraph.core as ng
from ngraph.frontends.onnx.importing.interpreter import Call
from ngraph.frontends.onnx.importing.registry import (
    Ints,
    Known,
    Like,
    Setting,
    Type,
    choice,
    operator,
)
from ngraph.graph.context import building
from ngraph.graph.op import Op
from ngraph.ops.elementwise import arithmetic, bitwise, floats
from ngraph.ops.elementwise.base import widened
from ngraph.ops.numpy_style import full
from ngraph.util.dtypes import FLOAT32, is_float

operator("Identity")(lambda x: x)
operator("Add")(lambda x, y: x + y)
operator("Sum")(lambda *xs: ng.cast(reduce(ng.add, map(widened, xs)), xs[0].dtype))
operator("Sub")(lambda x, y: x - y)
operator("Mul")(lambda x, y: x * y)
operator("Max")(lambda *xs: reduce(ng.maximum, xs))
operator("Min")(lambda *xs: reduce(ng.minimum, xs))
operator("Not")(ng.logical_not)
operator("IsNaN")(ng.isnan)
operator("Where")(ng.where)
operator("BitwiseAnd")(bitwise.bitwise_and)
operator("BitwiseOr")(bitwise.bitwise_or)
operator("BitwiseXor")(bitwise.bitwise_xor)
operator("BitwiseNot")(bitwise.bitwise_not)


def _comparison(function: Callable[[Op, Op], Op]) -> Callable[[Op, Op], Op]:
    def compare(x: Setting, y: Setting) -> Op:
        return function(x, y)

    return compare


for _name, _function in {
    "Equal": ng.equal,
    "Less": ng.less,
    "LessOrEqual": ng.less_equal,
    "Greater": ng.greater,
    "GreaterOrEqual": ng.greater_equal,
    "And": ng.logical_and,
    "Or": ng.logical_or,
    "Xor": ng.not_equal,
}.items():
    operator(_name)(_comparison(_function))


@operator("Mean")
def mean(*xs: Op) -> Op:
    # Scaling by a power of two is exact, and keeps the sum in range.
    scale = 0.5 ** (len(xs) - 1).bit_length()
    return ng.cast(
        reduce(ng.add, [widened(x) * scale for x in xs]) / (len(xs) * scale), xs[0].dtype
    )


@operator("BitShift")
def shift(x: Op, count: Op, *, direction: str) -> Op:
    choice("direction", direction, "LEFT", "RIGHT")
    return (bitwise.left_shift if direction == "LEFT" else bitwise.right_shift)(x, count)


@operator("Div")
def divide(x: Op, y: Op) -> Op:
    return x / y if is_float(x.dtype) else arithmetic.trunc_divide(x, y)


@operator("Mod")
def remainder(x: Op, y: Op, *, fmod: int = 0) -> Op:
    choice("fmod", fmod, 0, 1)
    return floats.fmod(x, y) if fmod else x % y


@operator("Pow")
def power(x: Op, y: Setting, *, call: Call) -> Op:
    exponent = call.known(y) if y.size == 1 and y.ndim <= x.ndim else None
    if exponent is not None and exponent.item() in (2, 3):
        return x * x if exponent.item() == 2 else x * x * x
    return ng.cast(ng.power(x, y), x.dtype)


@operator("Clip")
def clip(x: Op, min: Setting | None = None, max: Setting | None = None) -> Op:
    return ng.clip(x, min, max)


@operator("IsInf")
def is_infinite(x: Op, *, detect_negative: int = 1, detect_positive: int = 1) -> Op:
    above, below = floats.isposinf(x), floats.isneginf(x)
    return (above & bool(detect_positive)) | (below & bool(detect_negative))


# `saturate` and `round_mode` concern only 8-bit floats, which are refused.
@operator("Cast")
def cast(x: Op, *, to: Type, saturate: int = 1, round_mode: str = "up") -> Op:
    if to is None:
        raise ValueError("it has no type to cast to")
    return ng.cast(x, to)


@operator("CastLike")
def cast_like(x: Op, like: Like, *, saturate: int = 1, round_mode: str = "up") -> Op:
    return ng.cast(x, like.dtype)


def _refuse_seed(seed: float | None) -> None:
    if seed is not None:
        raise NotImplementedError("its seed stands for another library's draws; use ng.seed")


@operator("Dropout", foldable=False)
def dropout(
    x: Op,
    ratio: Known | None = None,
    training_mode: Known | None = None,
    *,
    seed: int | None = None,
) -> tuple[Op, Op]:
    rate = 0.5 if ratio is None else ratio.item()
    if not (training_mode and rate and building.training):
        return x, full(x.shape, True, bool)
    _refuse_seed(seed)
    scale = ng.dropout(widened(full(x.shape, 1, x.dtype)), rate)
    return ng.cast(x * scale, x.dtype), scale > 0


@operator("RandomNormal", foldable=False)
def random_normal(
    *,
    shape: Ints,
    dtype: Type | None = None,
    mean: float = 0,
    scale: float = 1,
    seed: float | None = None,
) -> Op:
    _refuse_seed(seed)
    return ng.normal(full(shape, 0, FLOAT32 if dtype is None else dtype), mean, scale)


@operator("RandomNormalLike", foldable=False, passing_to=[random_normal])
def random_normal_like(x: Like, *, dtype: Type | None = None, **draws: Any) -> Op:
    return random_normal(shape=x.shape, dtype=x.dtype if dtype is None else dtype, **draws)
