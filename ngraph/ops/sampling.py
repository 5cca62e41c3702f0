"""Random ops that are built on uniform draws."""

import math
from typing import Any

import numpy as np

from ngraph.graph.axes import Axes
from ngraph.graph.context import building
from ngraph.graph.errors import value_error
from ngraph.graph.op import Op
from ngraph.graph.storage import is_number
from ngraph.ops.alignment import one_axis
from ngraph.ops.elementwise.base import cast, operands_of, to_float, widened
from ngraph.ops.elementwise.floats import isposinf
from ngraph.ops.elementwise.logic import where
from ngraph.ops.random import GUMBEL, UNIFORM, draw
from ngraph.ops.reductions.basic import MAX, argmax, reduce_over
from ngraph.util.dtypes import FLOAT32, is_half

__all__ = ["categorical", "dropout"]


def dropout(x: Any, rate: Any, training: bool | None = None, *, key: Any = None) -> Op:
    """`x` with each element zeroed with probability `rate`, and the rest scaled to keep the mean.

    It does nothing unless `training`. None follows the module whose method is running, if any.
    """
    x = to_float(x)
    return dropout_over(x, x.axes, rate, training, key)


def dropout_over(x: Op, over: Axes, rate: Any, training: Any, key: Any = None) -> Op:
    """`dropout` of floats, with one draw for all elements that differ only along other axes."""
    if not isinstance(rate, Op) and not np.all(np.greater_equal(rate, 0) & np.less_equal(rate, 1)):
        raise value_error(f"the dropout rate is {rate!r}", [], "give one from 0 to 1")
    is_on = isinstance(training, Op) or (building.training if training is None else training)
    if not is_on or (is_number(rate) and not rate):
        return where(training, x, x) if isinstance(training, Op) else x
    wide = widened(x)
    rate = float(rate) if is_number(rate) else operands_of("dropout", x, rate)[1]
    rate = widened(rate) if isinstance(rate, Op) and is_half(rate.dtype) else rate
    switches = [training] if isinstance(training, Op) else []
    is_kept = draw(UNIFORM, over, FLOAT32, key, rate, *switches) >= rate
    scaled = wide * cast(1 / cast(1 - rate, wide.dtype), wide.dtype)
    dropped = cast(where(is_kept, scaled, 0), x.dtype)
    return where(training, dropped, x) if switches else dropped


def categorical(logits: Any, over: Any = None, *, axis: Any = None, key: Any = None) -> Op:
    """A random position along one axis, with the probabilities `softmax(logits)`."""
    z = widened(to_float(logits))
    classes = one_axis("categorical", z, over, axis, -1)
    # Beside a large logit the noise would be rounded away, so the greatest becomes 0.
    peak = reduce_over(MAX, z, Axes(classes))
    gaps = where(isposinf(z), 0, z - where(peak > -math.inf, peak, 0))
    # The Gumbel-max trick. Noise that stays finite never lifts a logit of minus infinity.
    return argmax(gaps + draw(GUMBEL, z.axes, z.dtype, key), over=classes)
