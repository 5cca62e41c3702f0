"""Arithmetic, comparisons, casts and random draws."""

from collections.abc import Callable
from functools import reduce

import numpy as np

import ngraph.core as ng
from ngraph.frontends.onnx.importing.interpreter import Call
from ngraph.frontends.onnx.importing.operators.common import constant, full, widened
from ngraph.frontends.onnx.importing.registry import (
    Ints,
    Known,
    Like,
    Setting,
    Type,
    choice,
    operator,
)
from ngraph.graph.op import Op
from ngraph.util.dtypes import FLOAT32, is_float

operator("Identity")(lambda x: x)
operator("Add", "Sum")(lambda *xs: reduce(ng.add, xs))
operator("Sub")(lambda x, y: x - y)
operator("Mul")(lambda x, y: x * y)
operator("Max")(lambda *xs: reduce(ng.maximum, xs))
operator("Min")(lambda *xs: reduce(ng.minimum, xs))
operator("Mean")(lambda *xs: reduce(ng.add, xs) / len(xs))
operator("Not")(lambda x: ng.logical_not(x))
operator("IsNaN")(lambda x: ng.isnan(x))
operator("Where")(lambda condition, x, y: ng.where(condition, x, y))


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


@operator("Div")
def divide(x: Op, y: Op) -> Op:
    if is_float(x.dtype):
        return x / y
    # Integers are rounded towards zero.
    return x // y + ng.cast(ng.not_equal(x % y, 0) & ng.not_equal(x < 0, y < 0), x.dtype)


@operator("Mod")
def remainder(x: Op, y: Op, *, fmod: int = 0) -> Op:
    choice("fmod", fmod, 0, 1)
    if not fmod:
        return x % y
    if not is_float(x.dtype):
        return x - divide(x, y) * y
    size = abs(x) % abs(y)
    return ng.where(x < 0, -size, size)


@operator("Pow")
def power(x: Op, y: Setting, *, call: Call) -> Op:
    exponent = call.peek(y) if y.size == 1 and y.ndim <= x.ndim else None
    if exponent is not None and exponent.item() in (2, 3):
        return x * x if exponent.item() == 2 else x * x * x
    return ng.cast(ng.power(x, y), x.dtype)


@operator("Clip")
def clip(x: Op, min: Setting | None = None, max: Setting | None = None) -> Op:
    return ng.clip(x, min, max)


@operator("IsInf")
def is_infinite(x: Op, *, detect_negative: int = 1, detect_positive: int = 1) -> Op:
    above, below = ng.equal(x, np.inf), ng.equal(x, -np.inf)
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


@operator("Dropout", folds=False)
def dropout(
    x: Op,
    ratio: Known | None = None,
    training_mode: Known | None = None,
    *,
    seed: int | None = None,
) -> tuple[Op, Op]:
    rate = 0.5 if ratio is None else ratio.item()
    if not (training_mode and rate):
        return x, full(x.shape, True, bool)
    _refuse_seed(seed)
    scale = ng.dropout(widened(full(x.shape, 1, x.dtype)), rate)
    return ng.cast(x * scale, x.dtype), scale > 0


@operator("RandomNormal", folds=False)
def random_normal(
    *,
    shape: Ints,
    dtype: Type | None = None,
    mean: float = 0,
    scale: float = 1,
    seed: float | None = None,
) -> Op:
    _refuse_seed(seed)
    draws = ng.normal(ng.broadcast_to(constant(0, FLOAT32), shape), mean, scale)
    return ng.cast(draws, FLOAT32 if dtype is None else dtype)


@operator("RandomNormalLike", folds=False)
def random_normal_like(
    x: Like,
    *,
    dtype: Type | None = None,
    mean: float = 0,
    scale: float = 1,
    seed: float | None = None,
) -> Op:
    own = x.dtype if dtype is None else dtype
    return random_normal(shape=x.shape, dtype=own, mean=mean, scale=scale, seed=seed)
