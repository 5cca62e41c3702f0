"""Reductions and running totals."""

from collections.abc import Callable
from typing import Any

import ngraph.core as ng
import ngraph.numpy as xp
from ngraph.frontends.torch.operators.casting import converted, working
from ngraph.frontends.torch.registry import DECOMPOSED, Call, operator
from ngraph.graph.op import Op
from ngraph.ops.accumulation import running
from ngraph.ops.elementwise.base import widened

DECOMPOSED += ["dist"]

Function = Callable[..., Any]


def _axes(x: Op, dims: Any) -> Any:
    """No dims mean all, and a scalar takes the dims 0 and -1."""
    if not x.ndim or dims is None or dims == []:
        return None
    return dims if isinstance(dims, int) else tuple(dims)


def _reducing(function: Function) -> Function:
    return lambda x, dims=None, keep=False: function(x, axis=_axes(x, dims), keepdims=keep)


def _in_result_dtype(function: Function) -> Function:
    def reduce(x: Op, *args: Any, dtype: Any = None, call: Call) -> Any:
        return function(widened(converted(x, call.dtype)), *args)

    return reduce


def on_vectors(function: Function) -> Function:
    """`function(x, dim, ...)`, for which a scalar is a vector of one element."""

    def lifted(x: Op, *args: Any) -> Any:
        if x.ndim:
            return function(x, *args)
        return ng.tree.map(lambda y: y.reshape(()), function(x[None], *args))

    return lifted


for _name, _function in {"sum": xp.sum, "prod": xp.prod, "mean": xp.mean}.items():
    operator(_name)(_in_result_dtype(_reducing(_function)))
operator("logsumexp")(_in_result_dtype(_reducing(ng.logsumexp)))
operator("amax", "max.default")(_reducing(xp.max))
operator("amin", "min.default")(_reducing(xp.min))
operator("argmax")(_reducing(xp.argmax))
operator("argmin")(_reducing(xp.argmin))
operator("cumsum")(_in_result_dtype(on_vectors(xp.cumsum)))
operator("cumprod")(_in_result_dtype(on_vectors(xp.cumprod)))
operator("logcumsumexp", "_logcumsumexp")(
    _in_result_dtype(on_vectors(lambda x, dim: running(xp.logaddexp, x, dim)))
)


def _testing(function: Function) -> Function:
    """Here an empty list of dims reduces nothing."""
    reduce = _reducing(function)
    return lambda x, dims=None, keep=False: x != 0 if dims == [] else reduce(x, dims, keep)


operator("any", "_is_any_true")(_testing(xp.any))
operator("all", "_is_all_true")(_testing(xp.all))


def picked(x: Op, indices: Op, dim: int, keep: bool = True) -> tuple[Op, Op]:
    """The elements at `indices`, which alone get the slope at a tie, and those indices."""
    values = xp.take_along_axis(x, indices, dim)
    return (values, indices) if keep else (xp.squeeze(values, dim), xp.squeeze(indices, dim))


def _extreme(locate: Function) -> Function:
    return on_vectors(lambda x, dim, keep: picked(x, locate(x, dim, keepdims=True), dim, keep))


def _running_extreme(better: Function) -> Function:
    def extreme(x: Op, dim: int) -> tuple[Op, Op]:
        is_record = (x == running(better, x, dim)) | xp.isnan(x)
        steps = xp.arange(x.shape[dim])[(..., *[None] * (x.ndim - 1 - dim % x.ndim))]
        return picked(x, running(xp.maximum, xp.where(is_record, steps, 0), dim), dim)

    return on_vectors(extreme)


operator("max.dim")(_extreme(xp.argmax))
operator("min.dim")(_extreme(xp.argmin))
operator("cummax")(_running_extreme(xp.maximum))
operator("cummin")(_running_extreme(xp.minimum))


@operator("var.correction")
def var(x: Op, dims: Any, *, correction: Any, keepdim: bool) -> Op:
    correction = 1 if correction is None else correction
    return xp.var(x, axis=_axes(x, dims), correction=correction, keepdims=keepdim)


@operator("std.correction")
def std(x: Op, dims: Any, **options: Any) -> Any:
    variance = var(widened(x), dims, **options)
    # Equal elements have the slope 0.
    return xp.where(variance == 0, 0, xp.sqrt(variance))


def _with_mean(spread: Function) -> Function:
    return lambda x, dims, **options: (
        spread(x, dims, **options),
        xp.mean(x, _axes(x, dims), keepdims=options["keepdim"]),
    )


operator("var_mean.correction")(_with_mean(var))
operator("std_mean.correction")(_with_mean(std))


@operator("linalg_vector_norm")
def vector_norm(x: Op, order: float, dims: Any, keep: bool, *, dtype: Any) -> Op:
    x = working(x, x.dtype if dtype is None else dtype)
    return xp.linalg.vector_norm(x, axis=_axes(x, dims), keepdims=keep, ord=order)
