"""Activations, softmax and dropout."""

from collections.abc import Callable
from typing import Any

import ngraph.core as ng
from ngraph.frontends.torch.operators.backward import pulled_back
from ngraph.frontends.torch.registry import DECOMPOSED, Call, operator
from ngraph.graph.op import Op
from ngraph.nn.functions import activations as functional
from ngraph.ops.elementwise import activations
from ngraph.ops.elementwise.base import ones_like
from ngraph.ops.nn.normalization import normalized
from ngraph.ops.random import key_or_fresh

for _name in "relu gelu silu celu leaky_relu softplus mish hardswish hardsigmoid glu".split():  # noqa: SIM905
    operator(_name)(getattr(functional, _name))
operator("log_sigmoid")(ng.log_sigmoid)
operator("_prelu_kernel")(activations.leaky_relu)


@operator("hardtanh")
def hardtanh(x: Op, low: float, high: float) -> Op:
    return ng.clip(x, *(map(int, (low, high)) if x.dtype.kind in "iu" else (low, high)))


@operator("elu")
def elu(x: Op, alpha: float, scale: float, input_scale: float) -> Op:
    if input_scale <= 0:
        raise NotImplementedError(f"input_scale={input_scale} is not supported")
    if input_scale != 1:
        x, alpha, scale = x * input_scale, alpha * input_scale, scale / input_scale
    return activations.elu(x, alpha) if scale == 1 else activations.selu(x, alpha, scale)


def _along(function: Callable[..., Op], x: Op, dim: int) -> Op:
    """PyTorch lets a scalar have a dim."""
    return function(x, dim) if x.ndim else function(x.reshape(1), 0).reshape(())


@operator("_softmax")
def softmax(x: Op, dim: int, half_to_float: bool, *, call: Call) -> Op:
    return _along(functional.softmax, ng.cast(x, call.dtype), dim)


@operator("_log_softmax")
def log_softmax(x: Op, dim: int, half_to_float: bool, *, call: Call) -> Op:
    return _along(functional.log_softmax, ng.cast(x, call.dtype), dim)


@operator("_safe_softmax")
def safe_softmax(x: Op, dim: int, dtype: Any, *, call: Call) -> Op:
    def or_zeros(x: Op, dim: int) -> Op:
        return normalized(x, x.axes[dim:][:1], may_be_empty=True)

    return _along(or_zeros, ng.cast(x, call.dtype), dim)


@operator("native_dropout")
def dropout(x: Op, p: float, train: bool | None, *, call: Call) -> tuple[Op, Op | None]:
    is_on = train is not False and p != 0
    key = key_or_fresh(None) if is_on else None
    mask = ng.dropout(ones_like(x), p, is_on, key=key) != 0 if call.is_used(1) else None
    return ng.dropout(x, p, is_on, key=key), mask


@operator("silu_backward")
def silu_backward(cotangent: Op, x: Op) -> Op:
    return pulled_back(functional.silu, cotangent, x)[0]


@operator("mish_backward")
def mish_backward(cotangent: Op, x: Op) -> Op:
    return pulled_back(functional.mish, cotangent, x)[0]


@operator("hardshrink_backward", "softshrink_backward")
def shrink_backward(cotangent: Op, x: Op, bound: float) -> Op:
    return ng.where(abs(x) <= bound, 0, cotangent)


DECOMPOSED.extend(["rrelu_with_noise_functional", "rrelu_with_noise_backward"])
