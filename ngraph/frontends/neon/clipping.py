"""Limits on gradients and weights. A limit of None does nothing."""

from collections.abc import Iterable
from typing import Any

import ngraph.core as ng
from ngraph.core import Op
from ngraph.ops.indexing.rows import as_rows
from ngraph.optim.hyper import norm_clip_factor
from ngraph.util.dtypes import FLOAT32, FLOAT64


def _elements(gradient: Op) -> Op:
    if (rows := as_rows(gradient)) is None:
        return gradient
    rows, is_distinct = rows.summed()
    return ng.where(is_distinct, rows.values, 0)


def clip_gradient_norm(grad_list: Iterable[Op], clip_norm: Any = None) -> Any:
    """The factor, at most 1, that brings the joint L2 norm of the gradients within `clip_norm`."""
    gradients = list(ng.as_ops(grad_list))
    if clip_norm is None or not gradients:
        return 1
    factor = norm_clip_factor(list(map(_elements, gradients)), clip_norm)
    is_wide = all(gradient.dtype == FLOAT64 for gradient in gradients)
    return ng.cast(factor, FLOAT64 if is_wide else FLOAT32)


def clip_gradient_value(grad: Op, clip_value: Any = None) -> Op:
    """`grad`, clamped to within `abs(clip_value)` of 0."""
    return clip_weight_value(grad, clip_value)


def clip_weight_value(weight: Op, clip_value: Any = None, min_value_override: Any = None) -> Op:
    """`weight`, clamped to within `abs(clip_value)` of 0, or from `min_value_override` up."""
    if clip_value is None:
        return weight
    low = -abs(clip_value) if min_value_override is None else min_value_override
    return ng.clip(weight, low, abs(clip_value))
