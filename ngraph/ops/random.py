"""Random ops. Each is a pure function of a key, so every back end draws the same bits."""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from ngraph.graph.axes import Axes, Axis
from ngraph.graph.context import building
from ngraph.graph.errors import require_real, value_error
from ngraph.graph.keys import KEY, derived_key, fold_in, key_from, untraced_key
from ngraph.graph.op import NONE, Kind, Op
from ngraph.graph.origins import as_eager, is_eager
from ngraph.graph.positions import has_positional
from ngraph.graph.rules import filled, shape_of, spread
from ngraph.graph.storage import constant, op_or_array, operand
from ngraph.ir import Node, build
from ngraph.ops.elementwise.arithmetic import clip
from ngraph.ops.elementwise.base import (
    cast,
    combine,
    operands_of,
    stop_gradient,
    widened,
    zeros,
)
from ngraph.ops.elementwise.floats import nextafter
from ngraph.ops.elementwise.formulas import real_function
from ngraph.ops.elementwise.logic import isfinite, where
from ngraph.ops.indexing.gather import arange
from ngraph.ops.views import broadcast
from ngraph.util import dtypes
from ngraph.util.dtypes import FLOAT32, FLOAT64, INT64, UINT32, DType

__all__ = ["key", "normal", "split_key", "uniform"]


def _require_key(key: Any) -> None:
    if getattr(key, "dtype", None) != KEY or key.ndim:
        raise value_error(
            f"{key!r} is not a random key", [], "make one with ng.key or ng.split_key"
        )


def key_or_fresh(key: Any) -> Op:
    if key is None:
        return untraced_key() if building.trace is None else building.trace.fresh_key()
    _require_key(key)
    return operand(key) if isinstance(key, Op) else constant(key, dtype=KEY)


def key(seed: Any) -> Any:
    """A key that makes a random op pure: a uint64 scalar, as an op if `seed` is one."""
    if not isinstance(seed, Op):
        return np.asarray(key_from(seed[()] if isinstance(seed, np.ndarray) else seed), KEY)
    if seed.axes or not dtypes.is_integer(seed.dtype):
        raise value_error("a seed must be one integer", [seed], "cast it to int64")
    return fold_in(operand(seed), 0)


def split_key(key: Any, n: int | Axis = 2) -> Any:
    """`n` independent keys: an array, or an op if `key` is one or `n` is an axis."""
    _require_key(key)
    if not isinstance(n, Axis) and not (hasattr(n, "__index__") and n >= 0):
        raise value_error(f"cannot make {n!r} keys", [], "give a count from 0 up")
    if isinstance(key, Op) or isinstance(n, Axis):
        return fold_in(key_or_fresh(key), arange(n, INT64))
    return np.array([derived_key(int(key), i) for i in range(n)], KEY)


def _halves(word: Node) -> list[Node]:
    return [build.cast(word, UINT32), build.cast(build.apply("shr", word, 32), UINT32)]


def threefry(key: Node, counter: Node) -> list[Node]:
    """Threefry-2x32 with 20 rounds (Salmon et al., 2011). Low halves of the words come first."""
    k = _halves(key)
    k.append(build.apply("xor", build.apply("xor", *k), 0x1BD11BDA))
    x, y = (build.apply("add", word, part) for word, part in zip(_halves(counter), k))
    for block in range(1, 6):
        for turn in (13, 15, 26, 6) if block % 2 else (17, 29, 16, 24):
            x = build.apply("add", x, y)
            turned = build.apply(
                "or", build.apply("shl", y, turn), build.apply("shr", y, 32 - turn)
            )
            y = build.apply("xor", turned, x)
        x = build.apply("add", x, k[block % 3])
        y = build.apply("add", y, build.apply("add", k[(block + 1) % 3], block))
    return [x, y]


def _joined(low: Node, high: Node) -> Node:
    return build.apply("or", build.cast(low, KEY), build.apply("shl", build.cast(high, KEY), 32))


def _random_words(op: Op, key: Node, stream: int = 0) -> list[Node]:
    own = op.params["over"]
    lengths = shape_of(op, own)
    counter = build.reshape(build.iota((own.size,), 0, KEY), lengths)
    counter = build.apply("add", counter, stream << 62)
    return threefry(spread(key, op.inputs[0].axes, op), spread(counter, own, op))


def _unit(words: list[Node], dtype: DType) -> Node:
    """Uniform in [0, 1), with as many random bits as the dtype holds."""
    if dtype == FLOAT64:
        return build.apply(
            "mul", build.cast(build.apply("shr", _joined(*words), 11), dtype), 2.0**-53
        )
    top = build.cast(build.apply("shr", words[0], 8), np.dtype(np.int32))
    return build.apply("mul", build.cast(top, dtype), 2.0**-24)


def _lower_normal(op: Op, key: Node) -> Node:
    # The Box-Muller transform.
    words = _random_words(op, key)
    second = _random_words(op, key, 1) if op.dtype == FLOAT64 else words[1:]
    log = build.apply("log", build.apply("sub", 1, _unit(words, op.dtype)))
    radius = build.apply("sqrt", build.apply("mul", log, -2))
    angle = build.apply("mul", _unit(second, op.dtype), 2 * math.pi)
    return build.apply("mul", radius, build.apply("cos", angle))


def _lower_gumbel(op: Op, key: Node) -> Node:
    words = _random_words(op, key)
    rest = build.apply("sub", 1, _unit(words, op.dtype))
    if op.dtype != FLOAT64:
        # The greatest of many draws comes from a `rest` near 0, where 24 bits are too few.
        rest = build.apply("sub", rest, build.apply("mul", _unit(words[1:], op.dtype), 2.0**-24))
    # Below 1, the result is finite.
    rest = build.apply("min", rest, 1 - 2.0 ** -dtypes.precision(op.dtype))
    exponential = build.apply("neg", build.apply("log1p", build.apply("neg", rest)))
    return build.apply("neg", build.apply("log", exponential))


UNIFORM = Kind("uniform", lambda op, key: _unit(_random_words(op, key), op.dtype), through=NONE)
NORMAL = Kind("normal", _lower_normal, through=NONE)
GUMBEL = Kind("gumbel", _lower_gumbel, through=NONE)
BITS = Kind("random_bits", lambda op, key: _joined(*_random_words(op, key)), through=NONE)


def draw(kind: Kind, axes: Axes, dtype: DType, key: Any, *parameters: Any) -> Op:
    """Independent draws over `axes`, and over all that broadcasting with `parameters` adds."""
    operands = operands_of(kind.name, filled(0, axes, dtype), *parameters)
    if tensors := [x for x in operands[1:] if isinstance(x, Op) and x.axes]:
        joint = combine(kind, [operands[0], *tensors], dtype).axes
        # The order of the axes decides which element gets which bits.
        axes = joint if has_positional(joint) else axes | joint
    return Op(kind, [key_or_fresh(key)], axes, dtype, over=axes)


def is_shape(x: Any) -> bool:
    """Whether the first argument of a draw is a shape or axes, rather than a tensor."""
    is_list_of_axes = isinstance(x, list) and all(isinstance(a, Axis) for a in x)
    return is_list_of_axes or isinstance(x, tuple | Axes | Axis)


def _like(kind: Kind, x: Any, key: Any, formula: Callable[..., Op], *parameters: Any) -> Op:
    """`formula` of standard draws, the dtype of the result, and the parameters."""
    x = zeros(x) if is_shape(x) else op_or_array(x)
    require_real(kind.name, x)
    dtype = x.dtype if dtypes.is_float(x.dtype) else FLOAT32
    drawn = draw(kind, x.axes, dtypes.computed_in(dtype), key, *parameters)
    _, *operands = operands_of(kind.name, drawn, *parameters)
    operands = [
        widened(p) if isinstance(p, Op) and dtypes.is_half(p.dtype) else p for p in operands
    ]
    result = formula(drawn, dtype, *operands)
    return as_eager(result) if building.trace is None and is_eager(x) else result


@real_function(lambda *_: 1, lambda *_: 0, lambda *_: 0)
def _held(x: Op, least: Op, most: Op) -> Op:
    """This only mends rounding, so derivatives ignore it. Crossed bounds hold nothing."""
    return where(least <= most, clip(x, least, most), x)


def _rounded_towards(end: float, bound: Any, dtype: DType, is_past: Callable[..., Any]) -> Op:
    """`bound` in `dtype`, moved a step towards `end` if that `is_past` it.

    One that overflows stays infinite, and so do the draws that the dtype cannot hold.
    """
    if isinstance(bound, Op):
        bound = stop_gradient(cast(bound, FLOAT64))
        near = cast(bound, dtype)
        return where(is_past(near, bound) & isfinite(near), nextafter(near, end), near)
    # `nextafter` takes dozens of ops, which a number can do without.
    with np.errstate(over="ignore"):
        number = dtype.type(float(bound))
    must_move = is_past(float(number), bound) and np.isfinite(number)
    return filled(np.nextafter(number, dtype.type(end)) if must_move else number, Axes(), dtype)


def rounded_within(x: Op, dtype: DType, low: Any, high: Any, *, includes_high: bool) -> Op:
    """`x` in `dtype`, where rounding does not carry it past `low` or `high`."""
    least = _rounded_towards(math.inf, low, dtype, operator.lt)
    most = _rounded_towards(-math.inf, high, dtype, operator.gt if includes_high else operator.ge)
    return broadcast(_held(cast(x, dtype), least, most), x.axes)


def _between(unit: Op, dtype: DType, low: Any, high: Any) -> Op:
    # Half the width fits wherever the bounds do, and halving is exact.
    value = (unit * (high / 2 - low / 2) + low / 2) * 2
    return rounded_within(value, dtype, low, high, includes_high=False)


def _shifted_and_scaled(standard: Op, dtype: DType, loc: Any, scale: Any) -> Op:
    return cast(standard * scale + loc, dtype)


def uniform(x: Any, low: Any = 0.0, high: Any = 1.0, *, key: Any = None) -> Op:
    """Uniform draws from `low` up to but not including `high`, over the axes of `x`.

    Axes or a shape may stand for `x`. The bounds broadcast with it, and each element is a draw.
    """
    return _like(UNIFORM, x, key, _between, low, high)


def normal(x: Any, loc: Any = 0.0, scale: Any = 1.0, *, key: Any = None) -> Op:
    """Normal draws with mean `loc` and standard deviation `scale`, over the axes of `x`.

    Axes or a shape may stand for `x`. The others broadcast with it, and each element is a draw.
    """
    return _like(NORMAL, x, key, _shifted_and_scaled, loc, scale)
