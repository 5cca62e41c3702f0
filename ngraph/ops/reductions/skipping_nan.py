"""Reductions that leave out NaN. Axes are chosen as for `sum`."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ngraph.graph.axes import Axes
from ngraph.graph.op import Op
from ngraph.ops.elementwise.arithmetic import maximum
from ngraph.ops.elementwise.base import cast, rounded_once
from ngraph.ops.elementwise.functions import sqrt
from ngraph.ops.elementwise.logic import equal, isfinite, isnan, where
from ngraph.ops.reductions import basic
from ngraph.ops.reductions.basic import SUM, Reduction, reduce_over
from ngraph.ops.reductions.statistics import average, count, doubled, rescaled, squared_size
from ngraph.ops.reductions.truth import all_of
from ngraph.util.dtypes import is_inexact, real_of


def nan_replaced(x: Op, value: float) -> Op:
    return where(isnan(x), value, x) if is_inexact(x.dtype) else x


def _extreme(reduce: Callable[..., Op], neutral: float, x: Op, over: Any, **kw: Any) -> Op:
    found = reduce(nan_replaced(x, neutral), over, **kw)
    return where(all_of(isnan(x), over, **kw), np.nan, found) if is_inexact(x.dtype) else found


def nanmax(x: Op, over: Any = None, **kw: Any) -> Op:
    return _extreme(basic.max, -np.inf, x, over, **kw)


def nanmin(x: Op, over: Any = None, **kw: Any) -> Op:
    return _extreme(basic.min, np.inf, x, over, **kw)


def _count(x: Op, over: Axes) -> Op:
    return reduce_over(SUM, equal(x, x, dtype=real_of(x.dtype)), over)


def _mean(x: Op, over: Axes) -> Op:
    terms, numbers = nan_replaced(x, 0), _count(x, over)
    plain = reduce_over(SUM, terms, over) / numbers
    # This rounds more often, but has no sum that could overflow.
    rescued = average(terms, over) * (count(over, numbers.dtype) / numbers)
    return cast(where(isfinite(plain), plain, rescued), x.dtype)


@rounded_once
def nanmean(x: Op, over: Any = None, **kw: Any) -> Op:
    reduction = Reduction.parse("nanmean", x, over, None, kw)
    return reduction.finish(_mean(x, reduction.over))


def _variance(x: Op, over: Axes, ddof: float) -> Op:
    deviations = where(isnan(x), 0, x - _mean(x, over))
    squares = reduce_over(SUM, squared_size(deviations), over)
    divisor = maximum(_count(x, over) - ddof, 0)
    return where(divisor > 0, squares / divisor, np.nan)


def nanvar(x: Op, over: Any = None, *, ddof: float = 0, **kw: Any) -> Op:
    reduction = Reduction.parse("nanvar", x, over, None, kw)
    return reduction.finish(cast(_variance(doubled(x), reduction.over, ddof), real_of(x.dtype)))


def nanstd(x: Op, over: Any = None, *, ddof: float = 0, **kw: Any) -> Op:
    reduction = Reduction.parse("nanvar", x, over, None, kw)
    _, scale = rescaled(nan_replaced(x, 0), reduction.over)
    result = sqrt(_variance(doubled(x) * scale, reduction.over, ddof)) / scale
    return reduction.finish(cast(result, real_of(x.dtype)))
