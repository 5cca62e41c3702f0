"""Affine quantization: the integer `q` stands for `(q - zero_point) * scale`."""

from ngraph.graph.op import Op
from ngraph.ops.elementwise.base import cast, widened
from ngraph.ops.elementwise.functions import round
from ngraph.util.dtypes import FLOAT32, INT32


def to_integers(steps: Op, zero_point: Op) -> Op:
    """`steps`, in units of the scale, rounded to even and saturated in the zero point's dtype."""
    return cast(round(widened(steps)) + zero_point, zero_point.dtype)


def to_steps(q: Op, zero_point: Op) -> Op:
    """The inverse of `to_integers`, in int32."""
    return cast(q, INT32) - cast(zero_point, INT32)


def quantize(x: Op, scale: Op, zero_point: Op) -> Op:
    """The integers that stand for the numbers nearest to `x`."""
    return to_integers(x / scale, zero_point)


def dequantize(q: Op, scale: Op, zero_point: Op) -> Op:
    """The numbers that `q` stands for, in at least float32."""
    return cast(to_steps(q, zero_point), FLOAT32) * scale
