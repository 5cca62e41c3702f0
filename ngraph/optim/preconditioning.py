"""Square matrices that act along one axis of a tensor. Each is an op with two axes of its own."""

from collections.abc import Callable
from typing import Any

import numpy as np

import ngraph.core as ng
from ngraph.core import Axes, Axis, Op
from ngraph.graph.positions import InternalAxis
from ngraph.ops.linalg.contraction import contract
from ngraph.ops.views import relabel
from ngraph.optim.hyper import Scalar, is_known
from ngraph.util.dtypes import computed_in


def diagonal(length: int, value: float, like: Op) -> Op:
    axes = [InternalAxis(length), InternalAxis(length)]
    return ng.constant(np.eye(length) * value, axes, computed_in(like.dtype))


def gram(x: Op, axis: Axis, axes: Axes) -> Op:
    """`x` contracted with itself over all but `axis`, as a matrix on `axes`."""
    return contract(relabel(x, axis, axes[0]), relabel(x, axis, axes[1]), axes)


def applied(matrix: Op, x: Op, axis: Axis, transposed: bool = False) -> Op:
    """`matrix`, or its transpose, times each vector of `x` along `axis`."""
    kept, summed = matrix.axes[::-1] if transposed else matrix.axes
    axes = Axes(kept if own == axis else own for own in x.axes)
    return relabel(contract(matrix, relabel(x, axis, summed), axes), kept, axis)


def every(period: Scalar, n: Op, refresh: Callable[[], Any], old: Any) -> Any:
    """`refresh()` if `period` divides `n`. Otherwise `old`, and the work is skipped."""
    return refresh() if is_known(period, 1) else ng.cond(n % period, lambda: old, refresh)
