"""Random ops that are built on uniform draws."""

from typing import Any

from ngraph.graph.axes import Axes
from ngraph.graph.context import building
from ngraph.graph.errors import value_error
from ngraph.graph.op import Op
from ngraph.graph.storage import is_number, operand
from ngraph.ops.alignment import one_axis
from ngraph.ops.elementwise.arithmetic import maximum
from ngraph.ops.elementwise.base import cast, to_float, widened
from ngraph.ops.elementwise.functions import log
from ngraph.ops.elementwise.logic import where
from ngraph.ops.random import UNIFORM, draw
from ngraph.ops.reductions.basic import argmax
from ngraph.util.dtypes import FLOAT32

__all__ = ["categorical", "dropout"]


def dropout(x: Any, rate: Any, training: bool | None = None, *, key: Any = None) -> Op:
    """`x` with each element zeroed with probability `rate`, and the rest scaled to keep the mean.

    It does nothing unless `training`. None follows the module whose method is running, if any.
    """
    x = to_float(x)
    return dropout_over(x, x.axes, rate, training, key)


def dropout_over(x: Op, over: Axes, rate: Any, training: Any, key: Any = None) -> Op:
    """`dropout` of floats, with one draw for all elements that differ only along other axes."""
    if not isinstance(rate, Op) and not 0 <= rate <= 1:
        raise value_error(f"the dropout rate is {rate!r}", [], "give one from 0 to 1")
    if isinstance(training, Op):
        return where(training, dropout_over(x, over, rate, True, key), x)
    if not (building.training if training is None else training) or (is_number(rate) and not rate):
        return x
    wide = widened(x)
    rate = operand(rate) if isinstance(rate, Op) else float(rate)
    is_kept = draw(UNIFORM, over, FLOAT32, key) >= rate
    scaled = wide * cast(1 / cast(1 - rate, wide.dtype), wide.dtype)
    return cast(where(is_kept, scaled, 0), x.dtype)


def categorical(logits: Any, over: Any = None, *, axis: Any = None, key: Any = None) -> Op:
    """A random position along one axis, with the probabilities `softmax(logits)`."""
    z = widened(to_float(logits))
    classes = one_axis("categorical", z, over, axis, -1)
    # The Gumbel-max trick. Noise that stays finite never lifts a logit of minus infinity.
    noise = -log(-log(maximum(draw(UNIFORM, z.axes, z.dtype, key), 1e-30)))
    return argmax(z + noise, over=classes)
