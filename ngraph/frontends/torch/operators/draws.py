"""Random draws. They take the keys of the trace, so their values are not PyTorch's."""

from collections.abc import Callable, Sequence
from typing import Any

import ngraph.core as ng
import ngraph.numpy as xp
from ngraph.frontends.torch.operators.casting import working
from ngraph.frontends.torch.registry import DECOMPOSED, Call, operator
from ngraph.graph.keys import KEY
from ngraph.graph.op import Op
from ngraph.graph.positions import positional_axes
from ngraph.ops.complex_numbers import pair
from ngraph.ops.elementwise.base import widened
from ngraph.ops.random import BITS, draw
from ngraph.ops.requirements import required
from ngraph.util.dtypes import DType, is_complex, real_of

DECOMPOSED += ["cauchy", "geometric", "log_normal"]

Draw = Callable[..., Op]


def _drawing(*names: str) -> Callable[[Draw], Draw]:
    """Register a function of the result's dtype and the positional arguments."""

    def register(function: Draw) -> Draw:
        @operator(*names)
        def drawn(*args: Any, call: Call, dtype: Any = None, generator: Any = None) -> Op:
            if generator is not None:
                raise NotImplementedError("`generator` cannot be used; seed with `ng.seed`")
            return function(call.dtype, *args)

        return function

    return register


def _shape(like: Op | Sequence[int]) -> tuple[int, ...]:
    return tuple(like.shape if isinstance(like, Op) else like)


def _bits(shape: Sequence[int]) -> Op:
    return ng.positional(draw(BITS, positional_axes(shape), KEY, None))


@_drawing("rand", "rand_like", "uniform")
def uniform(dtype: DType, like: Any, low: float = 0.0, high: float = 1.0) -> Op:
    if is_complex(dtype):
        return pair(*(uniform(real_of(dtype), like, low, high) for _ in range(2)))
    return ng.positional(ng.uniform(xp.zeros(_shape(like), dtype), low, high))


@_drawing("randn", "randn_like", "normal_functional")
def normal(dtype: DType, like: Any, mean: Any = 0.0, std: Any = 1.0) -> Op:
    if is_complex(dtype):
        return pair(*(normal(real_of(dtype), like, mean, std * 0.5**0.5) for _ in range(2)))
    return ng.positional(ng.normal(xp.zeros(_shape(like), dtype), mean, std))


@_drawing("normal")
def normal_around(dtype: DType, mean: Any, std: Any, shape: Any = None) -> Op:
    mean, std = working(mean, dtype), working(std, dtype)
    shape = xp.broadcast_shapes(mean.shape, std.shape) if shape is None else shape
    std = required(std, ~(std >= 0), "the `std` of a normal draw is negative")
    return ng.stop_gradient(normal(mean.dtype, shape, mean, std))


@_drawing("exponential")
def exponential(dtype: DType, like: Op, rate: float = 1.0) -> Op:
    # A draw of 0 would be infinite under the logarithm in `gumbel_softmax`.
    unit = uniform(widened(like).dtype, like)
    return xp.maximum(-xp.log1p(-unit) / rate, float(xp.finfo(dtype).smallest_normal))


@_drawing("bernoulli")
def bernoulli(dtype: DType, like: Op, probability: Any = None) -> Op:
    probability = like if probability is None else probability
    return xp.less(uniform(xp.dtype("float32"), like), probability)


@_drawing("randint")
def randint(dtype: DType, *arguments: Any) -> Op:
    *_, low, high, shape = 0, *arguments
    span = xp.asarray(high - low, xp.int64).astype(KEY)
    return xp.add((_bits(shape) % span).astype(xp.int64), low)


@_drawing("randint_like", "random.to", "random.from")
def randint_like(dtype: DType, like: Op, *bounds: Any) -> Op:
    if bounds[-1] is None:
        raise NotImplementedError("`to` must be given")
    return randint(dtype, *bounds, like.shape)


@_drawing("randperm")
def randperm(dtype: DType, length: int) -> Op:
    return xp.argsort(_bits([length]))


@_drawing("multinomial")
def multinomial(dtype: DType, weights: Op, count: int, replacement: bool) -> Op:
    weights = widened(weights)
    is_valid = xp.all(xp.isfinite(weights) & (weights >= 0), -1) & xp.any(weights, -1)
    weights = required(
        weights, ~is_valid, "the weights of a draw are negative, all 0 or not finite"
    )
    if not replacement:
        # The order of arrival in a race of exponential clocks.
        return ng.top_k(weights / exponential(weights.dtype, weights), count)[1]
    shape = (*weights.shape[:-1], count, weights.shape[-1])
    return ng.categorical(xp.broadcast_to(xp.log(weights)[..., None, :], shape))
